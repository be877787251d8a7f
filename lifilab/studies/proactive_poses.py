"""How well poses are predicted: the paper's Table II and Figures 3 and 4, and the angles too."""

import numpy as np

from lifilab.mobility.floor import floor_positions
from lifilab.parallel import run_jobs
from lifilab.studies.proactive_models import Case
from lifilab.studies.results import Row, confidence_rows
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress

ANGLES = ("yaw", "pitch", "roll")
_WALKS_PER_JOB = 1000
_PERCENTS = (1, *range(5, 100, 5), 97, 99)


def floor_errors(case: Case, seed: int, scheduler: str | None, progress: Progress) -> FloatArray:
    """(test walks, 4), in metres."""
    walk, test = case.scenario.mobility, case.test
    jobs = [
        (walk, test.take(slice(start, start + _WALKS_PER_JOB)), seed + start)
        for start in range(0, len(test.snr), _WALKS_PER_JOB)
    ]
    guesses = run_jobs(floor_positions, jobs, scheduler=scheduler, progress=progress, task="floor")
    return np.linalg.norm(np.concatenate(list(guesses)) - test.future[..., :3], axis=-1)


def loss_rows(case: Case) -> list[Row]:
    """Each epoch's loss for the paper's two networks."""
    return [
        Row("training-loss", f"{method}-{split}", epoch, loss, "mse")
        for method in ("lstm", "cnn")
        for split, losses in case.losses[method].items()
        for epoch, loss in enumerate(losses, 1)
    ]


def cdf_rows(case: Case, floor_m: FloatArray) -> list[Row]:
    """x is the share of the errors, in percent, that are below the value."""
    return [
        Row(f"error-cdf-{horizon}", method, percent, float(error_m), "m")
        for method, errors_m in _position_errors(case, floor_m).items()
        for horizon, column in enumerate(errors_m.T, 1)
        for percent, error_m in zip(_PERCENTS, np.percentile(column, _PERCENTS), strict=True)
    ]


def error_rows(suffix: str, case: Case, floor_m: FloatArray) -> list[Row]:
    """By horizon: the errors of position and of each angle, and how often `r95` held."""
    rows, truth = [], case.test.future
    for method, errors_m in _position_errors(case, floor_m).items():
        rows += _by_horizon(f"position-error{suffix}", method, errors_m, "m")
    for method, forecast in case.forecasts.items():
        errors_deg = forecast.angle_errors_deg(truth)
        for axis, angle in enumerate(ANGLES):
            rows += _by_horizon(f"{angle}-error{suffix}", method, errors_deg[..., axis], "deg")
        if forecast.r95_m is not None:
            held = np.linalg.norm((forecast.poses - truth)[..., :2], axis=-1) <= forecast.r95_m
            rows += _by_horizon(f"r95-coverage{suffix}", method, 100.0 * held, "%")
    return rows


def _position_errors(case: Case, floor_m: FloatArray) -> dict[str, FloatArray]:
    errors_m = {name: f.position_errors_m(case.test.future) for name, f in case.forecasts.items()}
    return errors_m | {"floor": floor_m}


def _by_horizon(figure: str, series: str, samples: FloatArray, unit: str) -> list[Row]:
    return [
        row
        for horizon, column in enumerate(samples.T, 1)
        for row in confidence_rows(figure, series, horizon, column, unit)
    ]
