"""Calibrating from readings at unknown places, given the LEDs' positions and the height."""

from dataclasses import replace

import numpy as np

from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.optics.lambertian import falloff
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.calibration import WALK, Calibration
from lifilab.positioning.calibrated.fit import findings
from lifilab.positioning.calibrated.fit.optimise import Fit, fit_lamps
from lifilab.positioning.calibrated.fit.points import SurveyPoints, representatives, unit_normals
from lifilab.positioning.calibrated.fit.sanity import require_placed
from lifilab.positioning.calibrated.fit.start import Start
from lifilab.positioning.calibrated.fit.tabulate import Extent, tabulate
from lifilab.positioning.calibrated.locate.solver import Solver
from lifilab.positioning.calibrated.model.grid import Grid
from lifilab.positioning.calibrated.model.hyperparameters import Hyperparameters
from lifilab.positioning.calibrated.model.lamps import GAIN
from lifilab.positioning.calibrated.model.receiver import Photodiodes
from lifilab.positioning.inputs import MIN_LEDS
from lifilab.positioning.points import reading_floors
from lifilab.rig.layout import Layout
from lifilab.support.arrays import BoolArray, FloatArray, IntArray
from lifilab.support.progress import Progress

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
    if len(photodiodes := Photodiodes.nominal(layout)) > 1:
        raise InputError("several detectors are calibrated from surveyed points, not from a walk")
    points, live = _readings(walk, height_m, seed)
    start, places = _first_guess(points, layout, live, height_m)
    prior, scales = start.lamps(height_m)
    points = replace(points, positions_m=places).of_leds(live, scales)
    hyper = Hyperparameters.usual(prior, height_m, np.zeros(live.sum(), bool))
    hyper.fixed_variance[:, GAIN] = const.WALK_GAIN_SD**2
    fit = fit_lamps(points, prior, hyper, layout.fov_deg, progress, walk=True)
    bias_m = _require_determined(fit)
    extent = Extent.around(fit.points.positions_m, np.array([height_m]), fit, layout, solve_height)
    table = tabulate(fit, extent, scales, layout.fov_deg)
    table = replace(table, position_variance_m2=table.position_variance_m2 + bias_m**2)
    solver = Solver(table, photodiodes, const.WALK_INFLATION)
    return Calibration(WALK, fit, solver, live, len(points), findings.of_unseen_leds(layout, live))


def _readings(walk: Readings, height_m: float, seed: int) -> tuple[SurveyPoints, BoolArray]:
    """The most varied of the readings that see three LEDs, and which LEDs are alive."""
    floor = reading_floors(walk.rss)
    peaks = np.fmax.reduce(walk.rss, axis=0)
    bright = np.quantile(np.nan_to_num(peaks), const.BRIGHT_QUANTILE)
    live = (peaks > const.WALK_ABOVE_FLOOR * floor) & (peaks > const.NEAR_ZERO * bright)
    if 2 * live.sum() <= len(live):
        raise InputError(
            f"the walk does not determine the model: it passes near only {live.sum()} of the "
            f"{len(live)} LEDs; {_ADVICE}"
        )
    usable = np.flatnonzero(np.sum(walk.rss[:, live] > floor[live], axis=1) >= MIN_LEDS)
    if len(usable) < const.MIN_WALK_READINGS:
        raise InputError(
            f"the walk does not determine the model: it needs {const.MIN_WALK_READINGS} different "
            f"readings that each see {MIN_LEDS} LEDs, and has {len(usable)}; {_ADVICE}"
        )
    observed = np.sqrt(np.nan_to_num(walk.rss[usable][:, live] / peaks[live]))
    rows = usable[representatives(observed, const.MAX_WALK_READINGS, seed)]
    normals = unit_normals(walk)[rows]
    rss, places = walk.rss[rows].T, np.tile([0, 0, height_m], (len(rows), 1))
    return SurveyPoints(places, normals, rss, rss * np.nan, np.ones_like(rows), rows, floor), live


def _first_guess(
    points: SurveyPoints, layout: Layout, live: BoolArray, height_m: float
) -> tuple[Start, FloatArray]:
    """For each order, alternate between the best site for each reading and the best gains."""
    leds, axes = layout.positions_m[live], layout.axes[live]
    drop = float(np.median(leds[:, 2]) - height_m)
    low, high = (
        leds.min(axis=0) - const.GRID_PAST_LEDS * drop,
        leds.max(axis=0) + const.GRID_PAST_LEDS * drop,
    )
    low[2] = high[2] = height_m
    step = max(drop / const.WALK_SITES_PER_DROP, np.max(high - low) / const.WALK_SITES_PER_SIDE)
    sites = Grid.over(low, high, step, len(leds)).nodes_m()
    observed = np.sqrt(np.nan_to_num(points.rss[live]))
    weights = np.where(points.lit[live], 1.0, const.WALK_CENSORED_WEIGHT * (observed > 0))
    trials = []
    for order in const.WALK_ORDERS:
        shapes = np.sqrt(falloff(leds[:, None], axes[:, None], order, sites))
        for peaks in (observed.max(axis=1), np.full(len(leds), np.median(observed.max(axis=1)))):
            trials.append(
                (*_alternate(observed, weights, shapes, peaks / shapes.max(axis=1)), order)
            )
    _, amplitudes, chosen, order = min(trials, key=lambda trial: trial[0])
    count, gains = len(layout), np.ones(len(layout))
    gains[live] = amplitudes**2
    start = Start(
        gains, np.full(count, order), layout.positions_m, layout.axes, np.arange(count),
        np.zeros(count, bool), ~live, np.zeros(len(points)), layout.fov_deg,
    )  # fmt: skip
    return start, sites[chosen]


def _alternate(
    observed: FloatArray, weights: FloatArray, shapes: FloatArray, amplitudes: FloatArray
) -> tuple[float, FloatArray, IntArray]:
    for _ in range(const.WALK_START_ROUNDS):
        expected = amplitudes[:, None] * shapes
        chosen = np.argmin(weights.T @ expected**2 - 2 * (weights * observed).T @ expected, axis=1)
        misfits = np.sum(weights * (observed - expected[:, chosen]) ** 2, axis=0)
        scale2 = const.WALK_CAUCHY_MEDIANS * np.median(misfits) + const.TINY
        trusted = weights * shapes[:, chosen] / (misfits + scale2)
        amplitudes = np.sum(trusted * observed, axis=1) / np.sum(
            trusted * shapes[:, chosen], axis=1
        )
    return float(np.sqrt(misfits).sum()), amplitudes, chosen


def _require_determined(fit: Fit) -> float:
    """The error in metres that the model's own uncertainty gives all fixes, if it is small."""
    reach, places = fit.hyper.reach_m, fit.points.positions_m[:, :2]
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
    if across.std() < const.MIN_WALK_WIDTH * reach:
        cause = "it keeps to one spot or one line"
    elif np.sqrt(np.median(scatter2)) > const.MAX_WALK_SCATTER * reach:
        cause = "its readings do not fit these LEDs and this height"
    elif bias > const.MAX_WALK_BIAS * reach:
        cause = f"positions would be uncertain by {100 * bias:.0f} cm"
    else:
        return bias
    raise InputError(f"the walk does not determine the model: {cause}; {_ADVICE}")
