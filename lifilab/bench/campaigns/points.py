"""The positions that a plan asks for."""

import numpy as np

from lifilab.bench.campaigns.plan import Plan, Points
from lifilab.errors import InputError
from lifilab.hardware.stage import spelled
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray
from lifilab.support.limits import MAX_CAMPAIGN_POINTS, require_within

_SLACK = 1e-9  # So that 1.8 / 0.2 counts as nine whole steps.
_DECIMALS = 9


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
    require_within(count, MAX_CAMPAIGN_POINTS, "campaign points")


def _places(plan: Plan, rig: Rig) -> FloatArray:
    """z is NaN where the plan leaves it to the heights."""
    points = plan.points
    low, high = np.array(points.area_m or rig.room.area_m)
    if points.grid or points.spacing_m:
        return _grid(points, low, high)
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


def _grid(points: Points, low: FloatArray, high: FloatArray) -> FloatArray:
    """Rows go back and forth, so that each move is one step."""
    if points.spacing_m:
        counts = np.floor((high - low) / points.spacing_m + _SLACK) + 1
        high = low + (counts - 1) * points.spacing_m
    else:
        counts = np.broadcast_to(np.array(points.grid, float), 2)
    require_few_enough(counts.prod())
    across, up = (
        np.linspace(start, end, int(count)) if count > 1 else [(start + end) / 2]
        for start, end, count in zip(low, high, counts, strict=True)
    )
    rows = np.stack(np.meshgrid(across, up), axis=-1)
    rows[1::2] = rows[1::2, ::-1]
    return _padded(rows.reshape(-1, 2))


def _along(corners: FloatArray, step_m: float) -> FloatArray:
    """Every corner, with equal steps of at most `step_m` between each and the next."""
    steps = np.ceil(np.linalg.norm(np.diff(corners, axis=0), axis=1) / step_m - _SLACK)
    require_few_enough(steps.sum() + 1)
    corner_at = np.append(0, steps.cumsum())
    wanted = np.arange(corner_at[-1] + 1)
    return np.column_stack([np.interp(wanted, corner_at, axis) for axis in corners.T])


def _padded(places: FloatArray) -> FloatArray:
    return np.pad(places, ((0, 0), (0, 3 - places.shape[1])), constant_values=np.nan)
