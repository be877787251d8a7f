"""Refusing training data that cannot give a sound model, with the cause."""

from dataclasses import replace

import numpy as np

from lifilab.errors import InputError
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.fit.optimise import Fit
from lifilab.positioning.calibrated.fit.points import SurveyPoints
from lifilab.positioning.calibrated.fit.start import LayoutSearch, ShapeMatch, stated_orders
from lifilab.positioning.calibrated.fit.validation import LeftOut
from lifilab.positioning.inputs import MIN_LEDS, SenselessSurvey
from lifilab.positioning.points import squared_distances
from lifilab.rig.layout import Layout
from lifilab.support.arrays import BoolArray, FloatArray, unit

_METRES_IN = {"feet": 0.3048, "inches": 0.0254, "centimetres": 0.01, "millimetres": 0.001}
_NEVER_MOVED = (
    "the readings hardly change from point to point, so the receiver seems never to have moved. "
    "Check the stage, and that the scope takes a new record at each point"
)


def require_enough(points: SurveyPoints, layout: Layout) -> None:
    placed = np.isfinite(layout.positions_m).all()
    least = const.MIN_POINTS if placed else const.MIN_POINTS_WITHOUT_LAYOUT
    places = len(np.unique(points.positions_m.round(3), axis=0))
    if places < least:
        advice = "" if placed else f", or {const.MIN_POINTS} and the LEDs' positions"
        found = f"there are {places}" if places else "no point has a reading above zero"
        raise InputError(f"calibrating needs {least} different points{advice}; {found}")


def require_placed(layout: Layout, height_m: float) -> None:
    if not np.isfinite(layout.positions_m).all():
        raise InputError(
            "with no surveyed points (x and y columns), calibrating needs every LED's position: "
            "give a rig or an LED table"
        )
    require_below(layout, height_m)


def require_below(layout: Layout, height_m: float) -> None:
    if (low := layout.positions_m[:, 2] < height_m + const.MIN_DROP_M).any():
        led = int(low.argmax())
        raise InputError(
            f"LED {layout.names[led]}, at z = {layout.positions_m[led, 2]:g} m, is not above the "
            f"receiver, at z = {height_m:g} m"
        )


def require_light(dead: BoolArray, points: SurveyPoints, layout: Layout) -> None:
    if len(layout) < 2:
        raise InputError("too few LEDs to calibrate: there is only one")
    if np.sum(~dead) < min(len(layout), MIN_LEDS):
        names = ", ".join(np.array(layout.names)[dead])
        _refuse(
            f"too few LEDs to calibrate: the readings of {names} do not follow the receiver", points
        )


def require_moved(points: SurveyPoints) -> None:
    variation = _variation(points.rss)
    if variation < const.FROZEN or (variation < const.STILL and _is_unrelated(points)):
        raise SenselessSurvey(_NEVER_MOVED)


def slips(places: FloatArray) -> dict[str, FloatArray]:
    """Mistakes in a survey's axes or units, each with where its points would then really be."""
    others = {"x and y seem to be exchanged, in the survey or the layout": places[:, [1, 0, 2]]}
    for name, metres in _METRES_IN.items():
        others[f"the survey seems to be in {name}, and the LEDs in metres"] = places * metres
        others[f"the LEDs seem to be in {name}, and the survey in metres"] = places / metres
    return others


def require_sensible(points: SurveyPoints, layout: Layout) -> None:
    """Raise `SenselessSurvey` if the receiver never moved, or its coordinates are not the LEDs'."""
    require_moved(points)
    if not np.isfinite(layout.positions_m).all():
        return
    # Several detectors together read much like one.
    rss = points.rss.reshape(-1, len(layout), len(points)).mean(axis=0)
    points = replace(points, rss=rss, floors=points.floors.reshape(-1, len(layout)).mean(axis=0))
    places, others = points.positions_m, slips(points.positions_m)
    as_given = _layout_costs(points, places, layout)
    costs = {cause: _typical(_layout_costs(points, at, layout)) for cause, at in others.items()}
    cause = min(costs, key=costs.__getitem__)
    rewired = _typical(np.diag(as_given.min(axis=1)))
    # A wrong height by itself is no slip of units, though another unit may mend it.
    level = _layout_costs(points, np.column_stack([places[:, :2], others[cause][:, 2]]), layout)
    before = min(_typical(as_given), _typical(level))
    clear = costs[cause] < min(before / const.CLEARLY_BETTER, const.GOOD_COST)
    if clear and costs[cause] < const.AS_GOOD * rewired:
        if _variation(rss) < const.STILL:  # Shrunk to a dot, any survey fits one reading.
            raise SenselessSurvey(_NEVER_MOVED)
        if rewired < const.AS_GOOD * costs[cause]:
            swapped = np.array(layout.names)[as_given.argmin(axis=1) != np.arange(len(layout))]
            cause += f"; in this symmetric layout, swapping the columns of {', '.join(swapped)} "
            cause += "has the same effect"
        raise SenselessSurvey(f"the survey does not match the LEDs' positions: {cause}")


def require_explained(points: SurveyPoints, fit: Fit, left_out: LeftOut) -> None:
    """Refuse a fit that cannot place its own points."""
    places = points.positions_m[:, :2]
    spread_m = float(np.median(np.linalg.norm(places - np.median(places, axis=0), axis=1)))
    linear_m = float(np.median(np.linalg.norm(fit.posterior.left_out_points()[0], axis=1)))
    errors_m = np.nan_to_num(np.linalg.norm(left_out.errors_m, axis=1), nan=np.inf)
    no_better_than_chance = np.median(errors_m) > const.CHANCE_ERROR * spread_m
    if np.median(errors_m) > const.LINE_ERROR * fit.hyper.reach_m:
        _require_true_line(points, fit.hyper.reach_m)
    suspect = _variation(points.rss) < const.STILL or _is_unrelated(points)
    if not linear_m < const.USELESS_ERROR * fit.hyper.reach_m or (
        no_better_than_chance and suspect
    ):
        _refuse(
            "the readings do not follow the points' coordinates: a fit to the other points cannot "
            "place any one of them. Check the order of the rows, the units and the layout",
            points,
        )


def far_away(positions_m: FloatArray, layout: Layout) -> BoolArray:
    """Points above an LED, or far from the others and the LEDs, as after a slipped decimal."""
    leds = layout.positions_m[np.isfinite(layout.positions_m).all(axis=1)]
    corners = np.vstack([np.quantile(positions_m, const.CORE, axis=0), leds])
    low, high = corners.min(axis=0), corners.max(axis=0)
    outside = np.abs(positions_m - np.clip(positions_m, low, high)).max(axis=1)
    above = positions_m[:, 2] >= leds[:, 2].min(initial=np.inf)
    return above | (outside > const.FAR_AWAY * np.max(high - low))


def _require_true_line(points: SurveyPoints, reach_m: float) -> None:
    """Along a real line, close neighbours read alike. If they do not, a coordinate was lost."""
    places = points.positions_m[:, :2]
    spans_m = np.ptp(places, axis=0)
    dense = spans_m.max() / len(points) < const.DENSE_LINE * reach_m
    most = max(const.LINE_CONTRAST / len(points), const.LEAST_LINE_CONTRAST)
    if spans_m.min() == 0 and dense and _neighbour_contrast(points) > most:
        axis = int(spans_m.argmin())
        raise SenselessSurvey(
            f"every point has {'xy'[axis]} = {places[0, axis]:g} m, but the readings change as if "
            "the receiver had left that line. Check that column of the survey"
        )


def _refuse(message: str, points: SurveyPoints) -> None:
    """The survey is senseless to every method only if that shows without this model."""
    if _variation(points.rss) < const.STILL:
        raise SenselessSurvey(_NEVER_MOVED)
    raise (SenselessSurvey if _is_unrelated(points) else InputError)(message)


def _patterns(rss: FloatArray) -> FloatArray:
    """(points, columns): unit vectors of sqrt(RSS), which a drift of all the light leaves alone."""
    usual = np.ma.median(np.ma.masked_invalid(rss), axis=1).filled(0)
    values = np.sqrt(np.where(np.isnan(rss), usual[:, None], rss)).T
    return unit(values)


def _variation(rss: FloatArray) -> float:
    patterns = _patterns(rss)
    return float(np.median(np.linalg.norm(patterns - np.median(patterns, axis=0), axis=1)))


def _is_unrelated(points: SurveyPoints) -> bool:
    """Whether neighbouring points read no more alike than any two do."""
    return _neighbour_contrast(points) > const.UNRELATED


def _neighbour_contrast(points: SurveyPoints) -> float:
    """The squared difference between neighbours' readings, over that between any two points'."""
    patterns, places = _patterns(points.rss), points.positions_m - points.positions_m[0]
    pairs = ~np.eye(len(points), dtype=bool)
    gaps = squared_distances(patterns, patterns)
    nearest = np.where(pairs, squared_distances(places, places), np.inf).argmin(axis=1)
    return float(gaps[np.arange(len(points)), nearest].mean() / (gaps[pairs].mean() + const.TINY))


def _layout_costs(points: SurveyPoints, places_m: FloatArray, layout: Layout) -> FloatArray:
    """(columns, LEDs): the variance that each LED leaves in each column, with the points here."""
    match, placed = ShapeMatch(replace(points, positions_m=places_m)), np.ones(len(layout), bool)
    match.keep_in_view(layout.positions_m, placed, layout.fov_deg)
    costs = LayoutSearch(match, layout.positions_m, layout.axes, stated_orders(layout)).best(
        placed
    )[2]
    costs /= match.costs(np.ones((1, len(points)))) + const.MODEL_COST
    # With most of its light out of view, a column is not explained, however well the rest fits.
    light = match.observed**2
    costs[2 * np.vecdot(light, match.used) < light.sum(axis=1)] = 1
    return np.where(match.lit.sum(axis=1)[:, None] >= const.MIN_POINTS, costs, np.nan)


def _typical(costs: FloatArray) -> float:
    """The mean cost of each column at its own LED."""
    return float(np.ma.masked_invalid(np.diag(costs)).mean()) + const.MIN_COST
