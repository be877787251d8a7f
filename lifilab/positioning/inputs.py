"""Checking what an estimator is given, so that no method has to."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lifilab.core.fixes import STATUS_DTYPE, Fixes, Status
from lifilab.core.flags import Flag
from lifilab.core.readings import Readings, column_order
from lifilab.errors import InputError
from lifilab.rig.layout import Layout
from lifilab.support.arrays import BoolArray, FloatArray
from lifilab.support.limits import MAX_LEDS, require_within

MIN_LEDS = 3  # The fewest whose distances fix a place on a plane.
# Subtracting a background leaves a dark LED a little below zero: this share of the brightest.
_NEGATIVE_NOISE = 0.01
_ABSURD = 1e30  # No unit makes RSS this large: instruments send such values for an overload.
_DOUBTFUL = int(Flag.TOO_SHORT | Flag.UNSTEADY)
_OVERLOAD = int(Flag.CLIPPED | Flag.SATURATED)


class SenselessSurvey(InputError):
    """Training data that no method should learn from, such as a receiver that never moved."""


def as_readings(
    rss: Any,
    names: Sequence[str] | None,
    positions_m: ArrayLike | None = None,
    time_s: ArrayLike | None = None,
    normals: ArrayLike | None = None,
) -> Readings:
    """Arrays as `Readings`. Columns are in the order of `names`, unless a data frame has those."""
    values = np.empty((0, len(names or ()))) if rss is None else _numbers(rss, "X")
    values = values[None] if values.ndim == 1 else values
    if values.ndim != 2:
        raise InputError(f"X must be (rows, LEDs), not {values.shape}")
    rows, columns = values.shape
    labels = [str(label) for label in getattr(rss, "columns", ())]
    if names is None:
        names = labels or [f"L{number + 1}" for number in range(columns)]
    elif {name.casefold() for name in names} <= {label.casefold() for label in labels}:
        values = values[:, column_order(labels, names)]
    elif columns != len(names):
        raise InputError(f"X has {columns} columns, but there are {len(names)} LEDs")
    times = None if time_s is None else _shaped(time_s, "time_s", (rows,))
    if normals is not None:
        normals = np.broadcast_to(_shaped(normals, "normals", (rows, 3), (3,)), (rows, 3))
    positions = None
    if positions_m is not None:
        given = _shaped(positions_m, "y", (rows, 2), (rows, 3))
        positions = np.full((rows, 3), np.nan)
        positions[:, : given.shape[1]] = given
    return Readings(tuple(names), values, None, positions, times, normals)


def with_faint_tones(readings: Readings, layout: Layout | None) -> Readings:
    """Where LEDs share signals, a tone that is too faint to hear is no fault: it is far away."""
    if readings.flags is None or not (layout and layout.shares_tones):
        return readings
    return replace(readings, flags=readings.flags & ~np.uint8(Flag.TONE_MISSING))


def training_rss(readings: Readings) -> FloatArray:
    """RSS that is NaN or at least 0. Refuses what no detector can have read."""
    require_within(len(readings.names), MAX_LEDS, "LEDs")
    if not readings.names:
        raise InputError("the data has no columns of RSS")
    rss = np.asarray(readings.trusted_rss(), float)
    if (wrong := _impossible(rss)).any():
        row, led = np.argwhere(wrong)[0]
        raise InputError(
            f"reading {row + 1} of LED {readings.names[led]} is {rss[row, led]:g}; RSS must be a "
            "finite amplitude in linear units, not negative and not in dB"
        )
    return np.maximum(rss, 0)


def whole_positions(readings: Readings, height_m: float) -> FloatArray:
    """(rows, 3): `height_m` stands in for a missing z, and a row with no x or y is all NaN."""
    if readings.positions_m is None:
        return np.full((len(readings), 3), np.nan)
    positions = readings.positions_m.astype(float)
    positions[np.isnan(positions[:, 2]), 2] = height_m
    positions[~np.isfinite(positions).all(axis=1)] = np.nan
    return positions


def extent_of(positions_m: FloatArray | None, layout: Layout | None, height_m: float) -> FloatArray:
    """(2, 3): the box around the points or, with none, under the LEDs; NaN if both are unknown."""
    if positions_m is None or np.isnan(positions_m).all():
        positions_m = layout.positions_m.copy() if layout else np.full((1, 3), np.nan)
        positions_m[:, 2] = height_m
    return np.array([np.fmin.reduce(positions_m), np.fmax.reduce(positions_m)])


def screen(readings: Readings, locate: Callable[[Readings], Fixes], weighs_snr: bool) -> Fixes:
    """Call `locate` with what cannot be trusted taken out, and say why in each row's status.

    With `weighs_snr`, a reading that is only doubtful stays in, if its SNR says how doubtful.
    """
    rss, flags = np.asarray(readings.trusted_rss(), float), readings.flags
    if weighs_snr and flags is not None and readings.snr_db is not None:
        weighed = ((flags | _DOUBTFUL) == _DOUBTFUL) & np.isfinite(readings.snr_db)
        rss = np.where(weighed, readings.rss, rss)
    if not len(rss):
        return _timed(make_fixes(np.empty((0, 3))), readings)
    bits = np.zeros(len(rss), int) if flags is None else np.bitwise_or.reduce(flags, axis=1)
    causes = {
        Status.BLOCKED: ~(rss > 0).any(axis=1) & (rss <= 0).any(axis=1),
        Status.BAD_READING: _impossible(rss).any(axis=1),
        Status.CLIPPED: bits & _OVERLOAD != 0,
        Status.GAP: bits & int(Flag.GAP) != 0,
    }
    refused = np.logical_or.reduce(list(causes.values()))
    usable = np.where(refused[:, None], np.nan, np.maximum(rss, 0))
    fixes = locate(replace(readings, rss=usable, flags=None, positions_m=None))
    status = fixes.status.astype(STATUS_DTYPE)
    status[fixes.located & ~np.isfinite(fixes.position_m).all(axis=1)] = Status.NO_FIT.value
    starved = status == Status.TOO_FEW_LEDS.value
    status[starved & (bits & _DOUBTFUL != 0)] = Status.BAD_READING.value
    status[starved & (bits & int(Flag.TONE_MISSING) != 0)] = Status.BLOCKED.value
    for cause, rows in causes.items():
        status[rows] = cause.value
    return _timed(replace(fixes, status=status), readings)


def _timed(fixes: Fixes, readings: Readings) -> Fixes:
    return replace(fixes, time_s=readings.time_s, unix_time_s=readings.unix_time_s)


def make_fixes(position_m: FloatArray, status: NDArray[np.str_] | None = None) -> Fixes:
    """The answer of a method with no measure of its error. A row that is not "ok" becomes NaN."""
    rows = len(position_m)
    if status is None:
        status = all_ok(rows)
    else:
        position_m[status != Status.OK.value] = np.nan
    return Fixes(position_m, np.full((rows, 3, 3), np.nan), np.full(rows, np.nan), status)


def all_ok(rows: int) -> NDArray[np.str_]:
    """(rows,) statuses, all "ok"."""
    return np.full(rows, Status.OK.value, STATUS_DTYPE)


def _impossible(rss: FloatArray) -> BoolArray:
    brightest = np.fmax.reduce(rss, axis=1, keepdims=True)
    return (rss < -_NEGATIVE_NOISE * np.maximum(brightest, 0)) | (rss >= _ABSURD)


def _numbers(values: Any, what: str) -> FloatArray:
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of numbers: {error}") from error


def _shaped(values: ArrayLike, what: str, *shapes: tuple[int, ...]) -> FloatArray:
    array = _numbers(values, what)
    if array.shape not in shapes:
        raise InputError(f"{what} must be {' or '.join(map(str, shapes))}, not {array.shape}")
    return array
