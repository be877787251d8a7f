"""Calibrating from readings at unknown places, given the LEDs' positions and the height."""

from dataclasses import replace

import numpy as np

from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.optics.lambertian import falloff
from lifilab.positioning.calibrated import findings
from lifilab.positioning.calibrated.build import room_grid, tabulate
from lifilab.positioning.calibrated.calibration import WALK, Calibration, extent_of, require_placed
from lifilab.positioning.calibrated.fit import Fit, fit_lamps
from lifilab.positioning.calibrated.lamps import GAIN
from lifilab.positioning.calibrated.points import (
    SurveyPoints,
    floors,
    representatives,
    unit_normals,
)
from lifilab.positioning.calibrated.spreads import Spreads
from lifilab.positioning.calibrated.start import Start
from lifilab.positioning.calibrated.table import Grid
from lifilab.rig.layout import Layout
from lifilab.support.arrays import BoolArray, FloatArray, IntArray
from lifilab.support.progress import Progress

_LEAST_READINGS, _MOST_READINGS = 20, 130
_ORDERS = np.geomspace(0.3, 20, 10)
_GAIN_SPREAD = 0.3
# Shares of an LED's reach: the walk's width across, and the error that the model may be left with.
_LEAST_WIDTH, _MOST_BIAS, _MOST_SCATTER = 0.08, 0.09, 0.15
_ADVICE = "walk all over the area under the LEDs, or survey a few points"


def from_walk(
    walk: Readings,
    layout: Layout,
    height_m: float,
    solve_height: bool,
    seed: int,
    progress: Progress,
) -> Calibration:
    require_placed(layout, height_m)
    points, live = _readings(walk, height_m, seed)
    start, places = _first_guess(points, layout, live, height_m)
    prior, units = start.lamps(height_m)
    points = replace(points, positions_m=places).of_leds(live, units)
    spreads = Spreads.usual(prior, height_m, np.zeros(live.sum(), bool))
    spreads.extra[:, GAIN] = _GAIN_SPREAD**2  # Assuming equal gains would hide a poor walk.
    fit = fit_lamps(points, prior, spreads, layout.fov_deg, progress, walk=True)
    bias_m = _require_determined(fit)
    extent = extent_of(fit, layout, fit.points.positions_m, np.array([height_m]), solve_height)
    table = tabulate(fit, room_grid(fit, extent), extent, units, layout.fov_deg)
    table = replace(table, shared=table.shared + np.array([0, bias_m**2]), inflation=1.5)
    warnings = findings.of_unseen_leds(layout, live)
    return Calibration(WALK, fit, table, live, start.sources, len(points), warnings)


def _readings(walk: Readings, height_m: float, seed: int) -> tuple[SurveyPoints, BoolArray]:
    """The most varied of the readings that see three LEDs, and which LEDs are alive."""
    floor = floors(walk.rss)
    peaks = np.fmax.reduce(walk.rss, axis=0)
    live = (peaks > 1.5 * floor) & (peaks > 0.03 * np.quantile(np.nan_to_num(peaks), 0.75))
    if 2 * live.sum() <= len(live):
        raise InputError(
            f"the walk does not determine the model: it passes near only {live.sum()} of the "
            f"{len(live)} LEDs; {_ADVICE}"
        )
    usable = np.flatnonzero(np.sum(walk.rss[:, live] > floor[live], axis=1) >= 3)
    if len(usable) < _LEAST_READINGS:
        raise InputError(
            f"the walk does not determine the model: it needs {_LEAST_READINGS} different readings "
            f"that each see 3 LEDs, and has {len(usable)}; {_ADVICE}"
        )
    roots = np.sqrt(np.nan_to_num(walk.rss[usable][:, live] / peaks[live]))
    rows = usable[representatives(roots, _MOST_READINGS, seed)]
    normals = np.broadcast_to(unit_normals(walk), (len(walk), 3))[rows]
    rss, places = walk.rss[rows].T, np.tile([0, 0, height_m], (len(rows), 1))
    return SurveyPoints(places, normals, rss, rss * np.nan, np.ones_like(rows), rows, floor), live


def _first_guess(
    points: SurveyPoints, layout: Layout, live: BoolArray, height_m: float
) -> tuple[Start, FloatArray]:
    """For each order, alternate between the best site for each reading and the best gains."""
    leds, axes = layout.positions_m[live], layout.axes[live]
    drop = float(np.median(leds[:, 2]) - height_m)
    low, high = leds.min(axis=0) - 0.6 * drop, leds.max(axis=0) + 0.6 * drop
    low[2] = high[2] = height_m
    sites = Grid.over(low, high, max(drop / 20, np.max(high - low) / 80), len(leds)).nodes_m()
    roots = np.sqrt(np.nan_to_num(points.rss[live]))
    weights = np.where(points.lit[live], 1.0, 0.1 * (roots > 0))
    trials = []
    for order in _ORDERS:
        shapes = np.sqrt(falloff(leds[:, None], axes[:, None], order, sites))
        for peaks in (roots.max(axis=1), np.full(len(leds), np.median(roots.max(axis=1)))):
            trials.append((*_alternate(roots, weights, shapes, peaks / shapes.max(axis=1)), order))
    _, amplitudes, chosen, order = min(trials, key=lambda trial: trial[0])
    count, gains = len(layout), np.ones(len(layout))
    gains[live] = amplitudes**2
    start = Start(
        gains, np.full(count, order), layout.positions_m, layout.axes, np.arange(count),
        np.zeros(count, bool), ~live, np.zeros(len(points)), layout.fov_deg,
    )  # fmt: skip
    return start, sites[chosen]


def _alternate(
    roots: FloatArray, weights: FloatArray, shapes: FloatArray, amplitudes: FloatArray
) -> tuple[float, FloatArray, IntArray]:
    for _ in range(10):
        expected = amplitudes[:, None] * shapes
        chosen = np.argmin(weights.T @ expected**2 - 2 * (weights * roots).T @ expected, axis=1)
        misfits = np.sum(weights * (roots - expected[:, chosen]) ** 2, axis=0)
        trusted = weights * shapes[:, chosen] / (misfits + 3 * np.median(misfits) + 1e-30)
        amplitudes = np.sum(trusted * roots, axis=1) / np.sum(trusted * shapes[:, chosen], axis=1)
    return float(np.sqrt(misfits).sum()), amplitudes, chosen


def _require_determined(fit: Fit) -> float:
    """The error in metres that the model's own uncertainty gives all fixes, if it is small."""
    reach, places = fit.spreads.reach_m, fit.points.positions_m[:, :2]
    covariance = fit.posterior.displacements()[1]
    scatter2 = np.diag(covariance).reshape(2, -1).sum(axis=0)
    # What points have in common shows in the covariance between neighbours along the walk's track.
    distance2 = np.sum((places[:, None] - places) ** 2, axis=2) + np.diag(
        np.full(len(places), np.inf)
    )
    each, nearest, count = np.arange(len(places)), distance2.argmin(axis=1), len(places)
    common2 = covariance[each, nearest] + covariance[each + count, nearest + count]
    bias = float(np.sqrt(max(np.median(common2), 0)))
    across = places @ np.linalg.eigh(np.cov(places.T))[1][:, 0]
    if across.std() < _LEAST_WIDTH * reach:
        cause = "it keeps to one spot or one line"
    elif np.sqrt(np.median(scatter2)) > _MOST_SCATTER * reach:
        cause = "its readings do not fit these LEDs and this height"
    elif bias > _MOST_BIAS * reach:
        cause = f"positions would be uncertain by {100 * bias:.0f} cm"
    else:
        return bias
    raise InputError(f"the walk does not determine the model: {cause}; {_ADVICE}")
