"""The positions that a plan asks for."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from lifilab.bench.campaigns.plan import Plan
from lifilab.errors import InputError
from lifilab.hardware.stage import spelled
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray
from lifilab.support.limits import MAX_CAMPAIGN_POINTS, require_within

_SLACK = 1e-9  # So that 1.8 / 0.2 counts as nine whole steps.
_DECIMALS = 9
_WALL_CLEARANCE_M = 0.5  # A receiver has a body, and a wall's reflection dominates nearer to it.
_TAPE_MARKS_M = (0.1, 0.05, 0.01, 0.001)
_LEAST_MARKS_A_STEP = 4  # So that rounding leaves the grid nearly even.


def plan_points(plan: Plan, rig: Rig) -> FloatArray:
    """(points, 3) in the order of visiting, with every height and repeat."""
    places = _places(plan, rig)
    has_height = ~np.isnan(places[:, 2])
    if plan.heights_m and has_height.any():
        raise InputError("heights_m cannot go with points that have a z of their own")
    heights_m = plan.heights_m or (rig.receiver.height_m,)
    require_few_enough(len(places) * len(heights_m) * plan.repeats)
    layers = np.tile(places, (len(heights_m), 1, 1))
    layers[:, ~has_height, 2] = np.array(heights_m)[:, None]
    points = layers.reshape(-1, 3)
    for end in (*points.argmin(axis=0), *points.argmax(axis=0)):
        if not rig.room.contains(tuple(points[end])):
            raise InputError(
                f"point {end + 1}, {spelled(points[end])}, is outside the room, which spans "
                f"{spelled(rig.room.origin_m)} to {spelled(rig.room.far_corner_m)} m"
            )
    return np.tile(points.round(_DECIMALS), (plan.repeats, 1))


def require_few_enough(count: float) -> None:
    """Refuse more points than a campaign may have, before any memory is spent on them."""
    require_within(count, MAX_CAMPAIGN_POINTS, "campaign points")


def _places(plan: Plan, rig: Rig) -> FloatArray:
    """z is NaN where the plan leaves it to the heights."""
    points = plan.points
    low, high = area_m = np.array(points.area_m or rig.room.area_m)
    if points.tape_grid:
        return _grid(_tape_marks, *_clear_of_walls(area_m, rig), points.tape_grid)
    if points.grid:
        return _grid(_evenly_spaced, low, high, points.grid)
    if points.spacing_m:
        steps = np.floor((high - low) / points.spacing_m + _SLACK)
        return _grid(_evenly_spaced, low, low + steps * points.spacing_m, steps + 1)
    if points.random:
        require_few_enough(points.random)
        drawn = np.random.default_rng(plan.seed).uniform(low, high, (points.random, 2))
        return _padded(drawn.round(3))  # To a millimetre, for whoever holds the tape.
    if points.path and points.step_m:
        return _padded(_along(np.array(points.path), points.step_m))
    if points.file:
        from lifilab.storage import read_points

        return read_points(points.file)
    if points.model and points.suggest:
        from lifilab.positioning.calibrated import Calibrated
        from lifilab.storage import load_model

        model = load_model(points.model, "estimator").for_rig(rig)
        if not isinstance(model, Calibrated):
            raise InputError(f"{points.model} is {model.method}; only calibrated suggests points")
        return model.suggest(points.suggest).round(3)
    return np.array([(*place, np.nan)[:3] for place in points.at or ()])


def _grid(
    spread: Callable[[float, float, int], FloatArray],
    low: FloatArray,
    high: FloatArray,
    counts: ArrayLike,
) -> FloatArray:
    """`spread` places the points along one axis. Rows go back and forth, so each move is a step."""
    counts = np.broadcast_to(np.array(counts, float), 2)
    require_few_enough(counts.prod())
    rows = np.stack(np.meshgrid(*map(spread, low, high, counts.astype(int))), axis=-1)
    rows[1::2] = rows[1::2, ::-1]
    return _padded(rows.reshape(-1, 2))


def _evenly_spaced(low: float, high: float, count: int) -> FloatArray:
    return np.linspace(low, high, count) if count > 1 else np.array([(low + high) / 2])


def _tape_marks(low_m: float, high_m: float, count: int) -> FloatArray:
    """Nearly even places, on the coarsest marks of a tape measure that allow that."""
    if low_m == high_m:  # As along an axis that the stage lacks.
        return np.array([low_m])
    most_m = (high_m - low_m) / max(count - 1, 1) / _LEAST_MARKS_A_STEP
    mark_m = next((mark for mark in _TAPE_MARKS_M if mark <= most_m + _SLACK), _TAPE_MARKS_M[-1])
    first, last = math.ceil(low_m / mark_m - _SLACK), math.floor(high_m / mark_m + _SLACK)
    return mark_m * _evenly_spaced(first, last, count).round()


def _clear_of_walls(area_m: FloatArray, rig: Rig) -> tuple[FloatArray, FloatArray]:
    """The corners of the part of an area that is clear of the walls, and in the stage's reach."""
    low, high = area_m.clip(*np.array(rig.stage.reach_m)[:, :2]) if rig.stage else area_m
    clearance_m = np.minimum(_WALL_CLEARANCE_M, np.divide(rig.room.size_m[:2], 4))
    quarter = (high - low) / 4  # An area keeps its middle half, however near a wall is.
    return (
        np.clip(rig.room.origin_m[:2] + clearance_m, low, low + quarter),
        np.clip(rig.room.far_corner_m[:2] - clearance_m, high - quarter, high),
    )


def _along(corners: FloatArray, step_m: float) -> FloatArray:
    """Every corner, with equal steps of at most `step_m` between each and the next."""
    steps = np.ceil(np.linalg.norm(np.diff(corners, axis=0), axis=1) / step_m - _SLACK)
    require_few_enough(steps.sum() + 1)
    corner_at = np.append(0, steps.cumsum())
    wanted = np.arange(corner_at[-1] + 1)
    return np.column_stack([np.interp(wanted, corner_at, axis) for axis in corners.T])


def _padded(places: FloatArray) -> FloatArray:
    return np.pad(places, ((0, 0), (0, 3 - places.shape[1])), constant_values=np.nan)
