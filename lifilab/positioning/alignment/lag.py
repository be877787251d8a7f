"""Noticing that a track's own positions run ahead of its light, or behind it."""

import logging
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from lifilab.core.readings import Readings
from lifilab.core.truth_log import TruthLog
from lifilab.errors import InputError
from lifilab.rig.layout import Layout
from lifilab.support.arrays import FloatArray, unit

if TYPE_CHECKING:
    from lifilab.positioning.alignment.join import Alignment

_LEAST_ROWS = 12
_LONGEST_LAG_S = 5.0
_LEAST_DEVIATIONS = 3  # A lag must be this sure before anyone's truth is changed.
_LEAST_EFFECT_M = 0.01  # And it must matter: the RMS of how far it moves the positions.
_LONGEST_STRIDE = 0.25  # Of a track's extent. Longer steps are a survey's jumps.


def remove_lag(readings: Readings, layout: Layout | None = None) -> Readings:
    """The readings, with their true positions moved in time to match the light.

    Each run between restarts of the clock is taken alone, and a warning is logged for each that is
    changed. A survey, or a track with no sure lag, comes back as it is. Rows that the moved track
    no longer covers lose their positions.
    """
    if readings.time_s is None or readings.positions_m is None:
        return readings
    time_s, positions_m, changed = readings.time_s, readings.positions_m.copy(), False
    normals = None if readings.normals is None else readings.normals.copy()
    edges = [0, *np.flatnonzero(~(np.diff(time_s) >= 0)) + 1, len(readings)]
    for run in (slice(*pair) for pair in pairwise(edges) if pair[1] - pair[0] >= _LEAST_ROWS):
        if (found := find_lag(readings.rows(run), layout)) is None:
            continue
        logging.getLogger(__name__).warning(
            "the true positions%s are out of step with the light: "
            "%+.3f ± %.3f s was added to their times",
            f" in rows {run.start + 1} to {run.stop}" if len(edges) > 2 else "",
            found.offset_s,
            found.offset_sd_s,
        )
        positions_m[run] = found.readings.positions_m
        if normals is not None:
            normals[run] = _later(normals[run], time_s[run], found.offset_s)
        changed = True
    return replace(readings, positions_m=positions_m, normals=normals) if changed else readings


def find_lag(readings: Readings, layout: Layout | None = None) -> "Alignment | None":
    """One run's lag, as `align` gives it; None unless it is sure and it matters."""
    time_s, positions_m = readings.time_s, readings.positions_m
    if time_s is None or positions_m is None:
        return None
    known = np.isfinite(positions_m[:, :2]).all(axis=1) & (np.diff(time_s, prepend=-np.inf) > 0)
    if np.isfinite(positions_m[:, 2]).any():
        known &= np.isfinite(positions_m[:, 2])
    if not _is_track(positions_m[known, :2]):
        return None
    from lifilab.positioning.alignment.join import align  # A survey need not wait for it to load.

    try:
        log = TruthLog(time_s[known], positions_m[known])
        found = align(readings, log, layout, within_s=_LONGEST_LAG_S)
    except InputError:
        return None
    squares = ((np.asarray(found.readings.positions_m) - positions_m)[:, :2] ** 2).sum(axis=1)
    matters = np.nanmean(squares) > _LEAST_EFFECT_M**2
    sure = abs(found.offset_s) > _LEAST_DEVIATIONS * found.offset_sd_s
    return found if sure and matters else None


def _is_track(points_m: FloatArray) -> bool:
    """Whether the receiver was read on the move, and not at one stop after another."""
    strides_m = np.linalg.norm(np.diff(points_m, axis=0), axis=1)
    moving = strides_m > 0
    if np.count_nonzero(moving[1:] & moving[:-1]) < _LEAST_ROWS:
        return False
    return bool(np.median(strides_m[moving]) < _LONGEST_STRIDE * np.ptp(points_m, axis=0).max())


def _later(normals: FloatArray, time_s: FloatArray, offset_s: float) -> FloatArray:
    moved = np.column_stack([np.interp(time_s - offset_s, time_s, axis) for axis in normals.T])
    return unit(moved)
