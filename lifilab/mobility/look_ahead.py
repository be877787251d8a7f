"""Where a receiver will be, from its recent fixes: the GM-LSTM hybrid on the bench."""

import math
from functools import cache
from importlib import resources

import numpy as np
from numpy.typing import ArrayLike

from lifilab.errors import InputError
from lifilab.mobility.state_predictors import StatePredictor
from lifilab.mobility.states import HORIZONS, POSITION, STEP_S, states_of_track
from lifilab.storage.models import load_model
from lifilab.support.arrays import FloatArray

MAX_AHEAD_S = HORIZONS * STEP_S
NODES = 14  # Of the path that is fitted to the fixes, one step apart.
SPAN_S = (NODES - 1) * STEP_S
_VELOCITY_LAG = 2  # The steps over which speed and heading are taken.
_LONGEST_GAP_S = 2.5  # After a longer one, the earlier fixes are forgotten.
_WARM_UP_S = 0.25  # Until then, noise cannot be told from motion, and the fix is held.
_MOST_FIXES = 2000  # Bounds the time that a frame takes.
_SMALLEST_SIZE_M = 1e-6
_MODEL = "look-ahead.h5"

# Light penalties on bends and slopes carry the path across nodes that have no fix near them.
_BENDS, _SLOPES = (np.diff(np.eye(NODES), order, axis=0) for order in (2, 1))
_STIFFNESS = 0.05 * _BENDS.T @ _BENDS + 0.002 * _SLOPES.T @ _SLOPES


class LookAhead:
    """Give it every raw fix, at any rate. It needs no training, and knows nothing of the room."""

    def __init__(self, ahead_s: float) -> None:
        if not 0 < ahead_s <= MAX_AHEAD_S:
            raise InputError(
                f"the look-ahead must be above 0 and at most {MAX_AHEAD_S:g} s, not {ahead_s:g} s"
            )
        self.ahead_s = ahead_s
        self._predictor = _built_in_predictor()
        self._blend = np.maximum(1 - np.abs(np.arange(1, HORIZONS + 1) - ahead_s / STEP_S), 0)
        self.reset()

    def reset(self) -> None:
        """Forget the fixes so far."""
        self._fixes: FloatArray = np.empty((0, 3))

    def update(self, time_s: float, position_m: ArrayLike) -> FloatArray | None:
        """The position (3,) `ahead_s` after this fix, at its height; None if the fix is NaN."""
        x, y, z = np.asarray(position_m, float).tolist()
        if not math.isfinite(time_s + x + y):
            return None
        self._remember(time_s, x, y)
        age_s = time_s - self._fixes[:, 0]
        if age_s[0] >= _WARM_UP_S:
            path_m = fit_path(age_s, self._fixes[:, 1:])
            past, size_m = normalised_past(path_m[None])
            x, y = path_m[-1] + size_m * (
                self._blend @ self._predictor.predict(past)[0, :, POSITION]
            )
        return np.array([x, y, z])

    def update_many(self, time_s: FloatArray, positions_m: FloatArray) -> FloatArray:
        """(rows, 3): `update` for each of the times (rows,) and fixes (rows, 3); NaN for None."""
        # Row by row, because a batch would round otherwise, and a replay must equal the live run.
        ahead_m = np.full((len(time_s), 3), np.nan)
        for row, fix in enumerate(zip(time_s.tolist(), positions_m, strict=True)):
            if (position_m := self.update(*fix)) is not None:
                ahead_m[row] = position_m
        return ahead_m

    def _remember(self, time_s: float, x: float, y: float) -> None:
        if len(self._fixes) and not 0 <= time_s - self._fixes[-1, 0] <= _LONGEST_GAP_S:
            self.reset()
        # One fix from before the span stays, so that there are two at the slowest rate.
        oldest = max(int(self._fixes[:, 0].searchsorted(time_s - SPAN_S, "right")) - 1, 0)
        self._fixes = np.concatenate([self._fixes[oldest:][-_MOST_FIXES:], [(time_s, x, y)]])


def fit_path(age_s: FloatArray, positions_m: FloatArray) -> FloatArray:
    """(NODES, 2): the least-squares polyline through fixes, with a node each step up to now."""
    place = NODES - 1 - age_s / STEP_S
    before = np.clip(place, 0, NODES - 2).astype(int)
    rows, design = np.arange(len(place)), np.zeros((len(place), NODES))
    design[rows, before], design[rows, before + 1] = 1 + before - place, place - before
    offsets_m = design.T @ (positions_m - positions_m[-1])
    return positions_m[-1] + np.linalg.solve(design.T @ design + _STIFFNESS, offsets_m)


def normalised_past(paths_m: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The states of paths (n, NODES, 2), moved to end at the origin and shrunk by their size.

    So one network serves a desk and a hall, and judges the noise by how rough a path is.
    """
    offsets_m = paths_m - paths_m[:, -1:]
    size_m = np.sqrt(np.square(offsets_m).sum(axis=(1, 2)) / NODES) + _SMALLEST_SIZE_M
    return states_of_track(offsets_m / size_m[:, None, None], lag=_VELOCITY_LAG), size_m


@cache
def _built_in_predictor() -> StatePredictor:
    with resources.as_file(resources.files("lifilab_datasets") / _MODEL) as path:
        return load_model(path)
