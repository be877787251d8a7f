"""One run of the MMBP paper's experiment on the simulated bench."""

import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lifilab.bench.bench import Bench
from lifilab.bench.survey import READINGS_A_POINT, grid_points, take_point
from lifilab.core.readings import Readings, readings_of
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.methods.mmbp import HIDDEN_SIZES, MMBP, PRESETS
from lifilab.positioning.methods.trilateration import Trilateration
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray, IntArray

SIDE = 10
TRAINING_POINTS = 20
SETS = ("even", "arbitrary")
_EVEN_LINES = ((0, 3, 6, 9), (0, 2, 5, 7, 9))  # Of the grid, along x and y.


class Trial(NamedTuple):
    """Misses are (x, y) of the fix less the truth, at each of the 100 points; NaN if not located.

    `trilateration` has the rig's gains, and `fitted_gains` those from the even set. Each dict is
    keyed by training set. `swept` is (hidden sizes, points, 2), with the paper's settings, and
    `chosen` is from the network that chose its own settings on its training points.
    """

    truth_m: FloatArray
    trilateration: FloatArray
    fitted_gains: FloatArray
    training: dict[str, IntArray]
    swept: dict[str, FloatArray]
    chosen: dict[str, FloatArray]
    loss_curves: dict[str, FloatArray]


def take_readings(rig: Rig, seed: int) -> tuple[Readings, Readings]:
    """Five readings of each grid point to train on, and a sixth to test on."""
    points, each = grid_points(rig, SIDE), READINGS_A_POINT + 1
    with Bench(rig, seed=seed) as bench:
        frames = [f for k, point in enumerate(points) for f in take_point(bench, point, k, each)]
    readings = readings_of(frames, rig.columns, None)
    last = np.arange(len(readings)) % each == READINGS_A_POINT
    return readings.rows(~last), readings.rows(last)


def run_trial(rig: Rig, seed: int) -> Trial:
    """The methods run bare, as in the paper: no calibrated model checks their readings."""
    survey, test = take_readings(rig, seed)
    truth, layout = grid_points(rig, SIDE)[:, :2], rig.layout()

    def misses(model: Estimator) -> FloatArray:
        return model.locate_readings(test).position_m[:, :2] - truth

    def fitted(model: Estimator, rows: Readings) -> Any:
        return model.fit_readings(rows, check=False)

    training, nominal = _sets(truth, seed), fitted(Trilateration(layout), survey.rows(slice(0)))
    swept, chosen, loss_curves = {}, {}, {}
    for name, points in training.items():
        rows = _rows_of(survey, points)
        sweep = {n: fitted(MMBP(seed=seed, preset=name, hidden=n), rows) for n in HIDDEN_SIZES}
        swept[name] = np.stack([misses(model) for model in sweep.values()])
        loss_curves[name] = sweep[PRESETS[name].hidden].loss_curve_
        chosen[name] = misses(fitted(MMBP(seed=seed), rows))
    fitted_gains = misses(fitted(Trilateration(layout), _rows_of(survey, training["even"])))
    return Trial(truth, misses(nominal), fitted_gains, training, swept, chosen, loss_curves)


def time_methods(rig: Rig, seed: int) -> dict[tuple[str, str], float]:
    """Seconds to train and to locate the 100 points, the best of five, by (method, stage)."""
    survey, test = take_readings(rig, seed)
    sets = _sets(grid_points(rig, SIDE)[:, :2], seed)
    cases: dict[str, tuple[Estimator, Readings]] = {
        name: (MMBP(preset=name), _rows_of(survey, points)) for name, points in sets.items()
    }
    cases["trilateration"] = Trilateration(rig.layout()), survey.rows(slice(0))
    times: dict[tuple[str, str], float] = {}
    for name, (model, rows) in list(cases.items()) * 5:
        stages = (
            ("training", partial(model.fit_readings, check=False), rows),
            ("locating", model.locate_readings, test),
        )
        for stage, work, readings in stages:
            start = time.perf_counter()
            work(readings)
            times[name, stage] = min(time.perf_counter() - start, times.get((name, stage), np.inf))
    del times["trilateration", "training"]
    return times


def _sets(truth_m: FloatArray, seed: int) -> dict[str, IntArray]:
    """The paper shows its sets only as pictures. Ours are a 4 by 5 lattice, and a random draw."""
    on_line = [
        np.isin(along, np.unique(along)[list(lines)])
        for along, lines in zip(truth_m.T, _EVEN_LINES, strict=True)
    ]
    drawn = np.random.default_rng(seed).choice(len(truth_m), TRAINING_POINTS, replace=False)
    return dict(zip(SETS, (np.flatnonzero(on_line[0] & on_line[1]), drawn), strict=True))


def _rows_of(survey: Readings, points: IntArray) -> Readings:
    return survey.rows(np.isin(np.arange(len(survey)) // READINGS_A_POINT, points))
