"""The jobs that make and judge a model. They run in a process of their own."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lifilab.bench.desktop.state import CalibrationCard, HeldOut
from lifilab.bench.locator import Locator
from lifilab.errors import InputError
from lifilab.positioning.alignment.lag import remove_lag
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.errors import error_cdf, error_statistics
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.evaluation import held_out_errors
from lifilab.positioning.methods.registry import make_estimator
from lifilab.positioning.training import train
from lifilab.rig.files import load_rig
from lifilab.storage.data import Data
from lifilab.storage.models import load_model, save_model
from lifilab.support.progress import Progress

_SUGGESTIONS = 5
_ANY_AHEAD_S = 0.1


class Recipe(NamedTuple):
    """What to train. `solve_height` applies to the methods that have such a setting."""

    method: str
    data: Data
    height_m: float | None
    solve_height: bool

    def model(self) -> Estimator:
        model = make_estimator(self.method, self.data.layout, height_m=self.height_m)
        if "solve_height" in model.get_params():
            model.set_params(solve_height=self.solve_height)
        return model

    def in_step(self) -> Data:
        """The data, with any lag between a track's true positions and its light taken out."""
        return self.data._replace(readings=remove_lag(self.data.readings, self.data.layout))


def warm_up(progress: Progress) -> None:
    """Load the default method's kernels, or compile them, while the user is still surveying."""
    layout = replace(load_rig().layout(), calibrated=True)
    _rehearse(Calibrated(layout).fit(layout.gains))


def fit(recipe: Recipe, path: Path, progress: Progress) -> CalibrationCard | None:
    save_model(train(recipe.model(), recipe.in_step(), progress), path)
    return inspect(path, progress)


def ready_model(path: Path) -> Estimator:
    """The model in a file, with all that locating, tracking and looking ahead need loaded."""
    model = load_model(path, "estimator")
    _rehearse(model)
    return model


def inspect(path: Path, progress: Progress) -> CalibrationCard | None:
    """Try a model file. Any kernel that it needs is compiled here, rather than beside the bench."""
    model = ready_model(path)
    if not isinstance(model, Calibrated):
        return None
    return CalibrationCard(model.report(), model.suggest(_SUGGESTIONS).round(2))  # For a tape.


def judge(recipe: Recipe, progress: Progress) -> HeldOut | str:
    """The errors at points that a fit did not see, or why there can be none."""
    readings = recipe.in_step().readings
    try:
        errors_m = held_out_errors(recipe.model(), readings, progress=progress)
    except InputError as error:
        return str(error)
    assert readings.positions_m is not None
    errors_m = errors_m[np.isfinite(readings.positions_m[:, :2]).all(axis=1)]
    return HeldOut(error_statistics(errors_m), error_cdf(errors_m))


def _rehearse(model: Estimator) -> None:
    Locator({"": model}, model.rig or model.names_, track=True, ahead_s=_ANY_AHEAD_S)
