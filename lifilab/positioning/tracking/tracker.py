"""A tracker and a smoother for methods that give only positions."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lifilab.core.fixes import STATUS_DTYPE, Fix, Fixes, Status
from lifilab.errors import InputError
from lifilab.positioning.tracking import filter_bank as bank
from lifilab.positioning.uncertainty import r95
from lifilab.support.arrays import BoolArray, FloatArray, IntArray

MAX_COAST_S = 2.0
# Stands in for a covariance that a method lacks. The filters find its scale, from 4 mm to 45 cm.
_STAND_IN = np.diag([0.2**2, 0.2**2, 0])
_REVERSED = np.array([1.0, -1.0] * 3)
_LAG_ALLOWANCE = 1.3  # The filters expect random pushes, and lag behind a steady turn.
_AGREEMENT = 25.0  # A squared Mahalanobis distance.
_ROWS_AT_ONCE = 8192
_OVERLAP = 512


class _Pass(NamedTuple):
    """For each row, the belief before its fix and after it. `held_*` are the last fix used."""

    forecast: FloatArray
    forecast_covariance: FloatArray
    mean: FloatArray
    covariance: FloatArray
    shares: FloatArray
    outcomes: IntArray
    held_m: FloatArray
    held_m2: FloatArray


class Tracker:
    """A Kalman tracker that learns how the receiver moves and how noisy its fixes are.

    Without a usable fix it coasts for up to `max_coast_s`, with the status "coasting". The third
    fix in a row outside its gate starts a new track. Fixes with no covariance give a track with
    none: their scatter says nothing of their bias.
    """

    def __init__(self, max_coast_s: float = MAX_COAST_S) -> None:
        self.max_coast_s = float(max_coast_s)
        self.reset()

    def reset(self) -> None:
        """Forget the track."""
        self._bank, self._track = bank.Gaussians.zeros(bank.FILTERS), bank.TrackState()
        self._weights = np.full(bank.FILTERS, 1 / bank.FILTERS)
        self._held_m, self._held_m2 = np.full((1, 3), np.nan), np.full((1, 3, 3), np.nan)

    def update(self, time_s: float, fix: Fix) -> Fix:
        """The tracked fix at `time_s`, in seconds, given the estimator's own."""
        status = np.array([fix.status.value], STATUS_DTYPE)
        row = Fixes(fix.position_m[None], fix.covariance_m2[None], np.array([fix.r95_m]), status)
        return self.update_many([time_s], row)[0]

    def update_many(self, time_s: ArrayLike, fixes: Fixes) -> Fixes:
        """The same as `update`, row after row. `time_s` is (rows,), in seconds."""
        times, tracked = checked_times(time_s, len(fixes)), []
        for start in range(0, max(len(fixes), 1), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            part = fixes.rows(rows)
            tracked.append(_as_fixes(self._advance(times[rows], part), part))
        return tracked[0] if len(tracked) == 1 else Fixes.joined(tracked)

    def _advance(self, time_s: FloatArray, fixes: Fixes) -> _Pass:
        rows, given = len(fixes), np.asarray(fixes.covariance_m2, float)
        usable = fixes.located & np.isfinite(fixes.position_m[:, :2]).all(axis=1)
        known = np.isfinite(given[:, :2, :2]).all(axis=(1, 2), keepdims=True)
        before, after = bank.Gaussians.zeros(rows), bank.Gaussians.zeros(rows)
        shares, outcomes = np.zeros(rows), np.empty(rows, np.int8)
        measured = bank.Gaussians(
            np.where(usable[:, None], _zero_nan(fixes.position_m), np.nan).astype(float, "C"),
            np.ascontiguousarray(np.where(known, _zero_nan(given), _STAND_IN)),
        )
        out = bank.Outputs(before, after, shares, outcomes)
        self._track = bank.run_filters(
            self._bank,
            self._weights,
            self._track,
            np.array(time_s),
            measured,
            self.max_coast_s,
            out,
        )
        last = np.maximum.accumulate((outcomes == bank.USED) * np.arange(1, rows + 1))
        held_m = np.concatenate([self._held_m, fixes.position_m])[last]
        held_m2 = np.concatenate([self._held_m2, given])[last]
        if rows:
            self._held_m, self._held_m2 = held_m[-1:], held_m2[-1:]
        return _Pass(*before, *after, shares, outcomes, held_m, held_m2)


def smooth(time_s: ArrayLike, fixes: Fixes, max_coast_s: float = MAX_COAST_S) -> Fixes:
    """Each position from the fixes before and after it: a tracker run each way, then fused.

    `time_s` is (rows,), in seconds.
    """
    times, smoothed = checked_times(time_s, len(fixes)), []
    for start in range(0, max(len(fixes), 1), _ROWS_AT_ONCE):
        lead = min(start, _OVERLAP)
        rows = slice(start - lead, start + _ROWS_AT_ONCE + _OVERLAP)
        part = _smooth(times[rows], fixes.rows(rows), max_coast_s)
        smoothed.append(part.rows(slice(lead, lead + _ROWS_AT_ONCE)))
    return Fixes.joined(smoothed)


def _smooth(time_s: FloatArray, fixes: Fixes, max_coast_s: float) -> Fixes:
    back = slice(None, None, -1)
    forward = Tracker(max_coast_s)._advance(time_s, fixes)
    backward = Tracker(max_coast_s)._advance(-time_s[back], fixes.rows(back))
    backward = _Pass._make(column[back] for column in backward)
    for mean in (backward.forecast, backward.mean):
        mean *= _REVERSED
    for covariance in (backward.forecast_covariance, backward.covariance):
        covariance *= np.outer(_REVERSED, _REVERSED)

    # One pass gives its estimate with the fix, and the other its forecast without it.
    swap = backward.outcomes > forward.outcomes
    leading = _Pass._make(_choose(swap, b, f) for b, f in zip(backward, forward, strict=True))
    other = _Pass._make(_choose(swap, f, b) for b, f in zip(backward, forward, strict=True))
    _fuse(leading, other)
    leading.outcomes[leading.outcomes == bank.REJECTED] = bank.COASTED
    return _as_fixes(leading, fixes)


def _fuse(leading: _Pass, other: _Pass) -> None:
    """Add the other's forecast in place, where it has one and no jump lies between the two."""
    mean, covariance, gap = leading.mean, leading.covariance, other.forecast - leading.mean
    both = covariance + other.forecast_covariance + 1e-14 * np.eye(6)
    solved = np.linalg.solve(both, np.concatenate([covariance, gap[..., None]], axis=2))
    agree = (other.forecast_covariance[:, 0, 0] > 0) & (
        np.vecdot(gap, solved[..., -1]) < _AGREEMENT
    )
    change = (covariance @ solved) * agree[:, None, None]
    mean += change[..., -1]
    covariance -= change[..., :-1]


def _as_fixes(run: _Pass, fixes: Fixes) -> Fixes:
    position, covariance = run.mean[:, ::2].copy(), run.covariance[:, ::2, ::2]
    position[:, 2] = np.where(covariance[:, 2, 2] > 0, position[:, 2], run.held_m[:, 2])
    covariance = _LAG_ALLOWANCE * covariance + (1 - run.shares)[:, None, None] * run.held_m2
    status = np.where(run.outcomes == bank.USED, Status.OK.value, Status.COASTING.value)
    status = status.astype(STATUS_DTYPE)
    if (rejected := run.outcomes == bank.REJECTED).any():
        # The receiver may really have jumped, so r95 reaches the fix.
        jump = _zero_nan(fixes.position_m[rejected] - position[rejected]) / 1.96
        covariance[rejected] += jump[:, :, None] * jump[:, None, :]
    if (lost := run.outcomes == bank.LOST).any():
        position[lost], covariance[lost], status[lost] = np.nan, np.nan, fixes.status[lost]
    return Fixes(position, covariance, r95(covariance), status)


def checked_times(time_s: ArrayLike | None, rows: int) -> FloatArray:
    """(rows,), refusing times that are missing."""
    times = np.asarray(time_s, float)
    if times.shape != (rows,) or not np.isfinite(times).all():
        raise InputError("tracking needs a time_s for every row")
    return times


def _zero_nan(values: FloatArray) -> FloatArray:
    return np.where(np.isfinite(values), values, 0)


def _choose(rows: BoolArray, chosen: NDArray[Any], otherwise: NDArray[Any]) -> NDArray[Any]:
    return np.where(rows.reshape(-1, *[1] * (chosen.ndim - 1)), chosen, otherwise)
