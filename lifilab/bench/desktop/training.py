"""The jobs that make and judge a model. They run in a process of their own."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lifilab.bench.desktop.state import CalibrationCard, HeldOut
from lifilab.bench.locator import Locator
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.evaluation import error_statistics, held_out_errors
from lifilab.rig.files import load_rig
from lifilab.storage.models import load_model, save_model
from lifilab.support.progress import Progress

_CDF_POINTS = 500
_SUGGESTIONS = 5


def warm_up() -> None:
    """Load the default method's kernel, or compile it, while the user is still surveying."""
    layout = replace(load_rig().layout(), calibrated=True)
    Calibrated(layout).fit(layout.gains).locate(layout.gains)


def fit(
    model: Estimator, readings: Readings, path: Path, progress: Progress
) -> CalibrationCard | None:
    save_model(model.fit_readings(readings, progress), path)
    return inspect(path, progress)


def ready_model(path: Path) -> Estimator:
    """The model in a file, with the kernels that locating and tracking need already loaded."""
    model = load_model(path, "estimator")
    Locator({"": model}, model.names_, track=True)
    return model


def inspect(path: Path, progress: Progress) -> CalibrationCard | None:
    """Try a model file. Any kernel that it needs is compiled here, rather than beside the bench."""
    model = ready_model(path)
    if not isinstance(model, Calibrated):
        return None
    report = model.report()
    return CalibrationCard(
        summary=report.summary,
        header=report.header,
        rows=report.rows(),
        warnings=report.warnings,
        leds_m=report.position_m,
        points_m=report.points_m,
        errors_m=report.errors_m,
        suggested_m=model.suggest(_SUGGESTIONS).round(2),  # For whoever holds the tape.
    )


def judge(model: Estimator, readings: Readings, progress: Progress) -> HeldOut | str:
    """The errors at points that a fit did not see, or why there can be none."""
    try:
        errors_m = held_out_errors(model, readings, progress=progress)
    except InputError as error:
        return str(error)
    assert readings.positions_m is not None
    errors_m = errors_m[np.isfinite(readings.positions_m[:, :2]).all(axis=1)]
    found = error_statistics(errors_m)
    located_m = np.sort(errors_m[np.isfinite(errors_m)])
    kept = np.linspace(0, len(located_m) - 1, min(len(located_m), _CDF_POINTS)).astype(int)
    cdf = located_m[kept], (kept + 1) / len(errors_m)
    return HeldOut(found.mean_m, found.median_m, found.p95_m, found.max_m, found.not_located, cdf)
