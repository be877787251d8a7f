"""The slow steps of making a model, which run beside the bench: in the worker, or on a thread."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lifilab.bench.desktop.state import CalibrationCard, HeldOut
from lifilab.bench.locator import Locator
from lifilab.errors import InputError
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.errors import error_cdf, error_statistics
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.evaluation import held_out_errors
from lifilab.positioning.methods.registry import make_estimator
from lifilab.positioning.training import train, training_data, training_facts
from lifilab.rig.files import load_rig
from lifilab.rig.rig import Rig
from lifilab.storage.data import Data
from lifilab.storage.models import load_model, save_model
from lifilab.support.progress import Progress

_SUGGESTIONS = 5
_ANY_AHEAD_S = 0.1
_TAPE_DECIMALS = 2  # A tape measure finds a place to a centimetre.


class Recipe(NamedTuple):
    """What to train. `solve_height` applies to the methods that have such a setting."""

    method: str
    data: Data
    height_m: float | None
    solve_height: bool

    def model(self) -> Estimator:
        """A new, unfitted model."""
        model = make_estimator(self.method, self.data.layout, height_m=self.height_m)
        if "solve_height" in model.get_params():
            model.set_params(solve_height=self.solve_height)
        return model


class LoadedModel(NamedTuple):
    """A model with its report if it is a calibration, or else with any warnings of its survey."""

    model: Estimator
    calibration: CalibrationCard | None
    warnings: Sequence[str]


def warm_up(progress: Progress) -> None:
    """Load the default method's kernels, or compile them, before the user asks for a model."""
    layout = replace(load_rig().layout(), calibrated=True)
    _rehearse(Calibrated(layout).fit(layout.gains))


def read(
    path: Path, rig: Rig | None, leds: Path | None, columns: str | None, progress: Progress
) -> Data:
    """The data to train on, as `lifilab train` reads it."""
    return training_data([path], rig, leds, columns=columns)


def fit(recipe: Recipe, path: Path, progress: Progress) -> None:
    """Train a model and save it. Its kernels are compiled here, rather than beside the bench."""
    model = train(recipe.model(), recipe.data, progress)
    save_model(model, path)
    _rehearse(model)


def load(path: Path) -> LoadedModel:
    """The model in a file, with its kernels loaded."""
    model = load_model(path, "estimator")
    _rehearse(model)
    if not isinstance(model, Calibrated):
        return LoadedModel(model, None, training_facts(model).get("warnings", ()))
    suggested_m = model.suggest(_SUGGESTIONS).round(_TAPE_DECIMALS)
    return LoadedModel(model, CalibrationCard(model.report(), suggested_m), ())


def cross_validate(recipe: Recipe, progress: Progress) -> HeldOut | str:
    """The errors at points that a fit did not see, or why there can be none."""
    readings = recipe.data.readings
    try:
        errors_m = held_out_errors(recipe.model(), readings, progress=progress)
    except InputError as error:
        return str(error)
    assert readings.positions_m is not None
    errors_m = errors_m[np.isfinite(readings.positions_m[:, :2]).all(axis=1)]
    return HeldOut(error_statistics(errors_m), error_cdf(errors_m))


def _rehearse(model: Estimator) -> None:
    """A locator tries its model on a few frames as it is made, which loads every kernel."""
    Locator({"": model}, model.rig or model.names_, track=True, ahead_s=_ANY_AHEAD_S)
