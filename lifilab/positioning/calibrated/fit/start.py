"""A rough, robust first fit by exhaustive search, which also finds what is wrong with the LEDs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lifilab.optics.lambertian import falloff, link_geometry
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.constants import TINY
from lifilab.positioning.calibrated.fit.points import SurveyPoints
from lifilab.positioning.calibrated.model.lamps import DIFFUSE, Lamps
from lifilab.rig.layout import Layout
from lifilab.support.arrays import BoolArray, FloatArray, IntArray

DOWN = (0.0, 0.0, -1.0)


@dataclass(frozen=True, eq=False)
class Start:
    """A first guess at each column's LED. `sources` says which LED of the layout lights it.

    `unplaced` LEDs were found from the readings alone. `misfits` is each point's relative error.
    """

    gains: FloatArray
    orders: FloatArray
    positions_m: FloatArray
    axes: FloatArray
    sources: IntArray
    unplaced: BoolArray
    dead: BoolArray
    misfits: FloatArray
    fov_deg: float
    diffuse: float = 0.0

    def lamps(self, height_m: float) -> tuple[Lamps, FloatArray]:
        """The live LEDs, and their scales: about the RSS that each gives right beneath it."""
        live = ~self.dead
        drop2 = np.median(self.positions_m[live, 2] - height_m) ** 2
        gains = np.full(live.sum(), drop2)
        lamps = Lamps.ideal(gains, self.orders[live], self.positions_m[live], self.axes[live])
        lamps.parameters[:, DIFFUSE.start] = self.diffuse
        return lamps, self.gains[live] / drop2


class ShapeMatch:
    """Weighted least squares of every column against every candidate shape, with a free gain.

    A shape is an ideal LED's `sqrt_rss` at the points. Its cost for a column is the share of the
    column's energy that it leaves unexplained.
    """

    def __init__(self, points: SurveyPoints) -> None:
        self.points, self.lit = points, points.lit
        self.observed = np.sqrt(np.nan_to_num(points.rss))
        # Zero says nothing yet: the LED may be blocked, or outside the field of view.
        peaks = np.where(self.lit, self.observed, 0).max(axis=1, keepdims=True)
        self.used = self.usable = self.observed > const.NEAR_ZERO * peaks
        self.weights = self.used * np.where(self.lit, 1.0, const.CENSORED_WEIGHT)

    def keep_in_view(self, sites_m: FloatArray, placed: BoolArray, fov_deg: float) -> float:
        """Ignore readings outside the field of view: the given one, or a narrower one."""
        poses = self.points.positions_m, self.points.normals
        _, cosines, distance2 = link_geometry(sites_m[:, None], DOWN, *poses)
        edge = _field_of_view(self.points, cosines * placed[:, None], distance2)
        edge = max(edge, np.cos(np.radians(fov_deg)))
        self.used = self.usable & ((cosines > edge) | ~placed[:, None])
        self.weights = self.weights * self.used
        return float(np.degrees(np.arccos(edge)))

    def shapes(
        self, sites_m: FloatArray, axes: FloatArray, orders: FloatArray, diffuse: Any = 0.0
    ) -> FloatArray:
        """(sites, points), for each of any leading axes of `orders` and `diffuse`."""
        poses = self.points.positions_m, self.points.normals
        direct = falloff(sites_m[:, None], axes[..., None, :], orders[..., None], *poses)
        return np.sqrt(direct + diffuse / (np.median(sites_m[:, 2] - poses[0][0, 2]) ** 2 + TINY))

    def costs(self, shapes: FloatArray) -> FloatArray:
        """(..., columns, sites)."""
        energy = np.sum(self.weights * self.observed**2, axis=1, keepdims=True) + TINY
        overlap = (self.weights * self.observed / np.sqrt(energy)) @ shapes.mT
        explained = overlap**2 / (self.weights @ (shapes**2).mT + TINY)
        return np.maximum(1 - explained, const.MIN_COST)

    def amplitudes(self, shapes: FloatArray) -> FloatArray:
        weighted = self.weights * shapes
        return np.vecdot(weighted, self.observed) / (np.vecdot(weighted, shapes) + TINY)

    def reweigh(self, shapes: FloatArray) -> FloatArray:
        """Give Cauchy weights to the points and to the readings. Returns the points' misfits."""
        expected = self.amplitudes(shapes)[:, None] * shapes
        counted = self.used & (self.lit | (expected > self.observed))
        peaks = np.maximum(self.observed.max(axis=1, keepdims=True), TINY)
        errors2 = counted * ((self.observed - expected) / peaks) ** 2
        energy = np.sum(counted * (self.observed / peaks) ** 2, axis=0) + TINY
        misfits2, least = errors2.sum(axis=0) / energy, const.MIN_CAUCHY_SCALE**2
        by_point = misfits2 / (const.POINT_CAUCHY_SCALE**2 * np.median(misfits2) + least)
        by_led = errors2 / (const.OUTLIER_SIGMAS**2 * errors2.mean(axis=1, keepdims=True) + least)
        self.weights = (counted + const.IGNORED_WEIGHT * self.used) / (1 + by_point) / (1 + by_led)
        return np.sqrt(misfits2)

    def likeliest(self, costs: FloatArray, log_prior: FloatArray) -> int:
        """Which row of (candidates, columns) costs is likeliest."""
        freedom = np.clip(self.lit.sum(axis=1) - 1, 0, const.MAX_START_FREEDOM)
        return int(np.argmin(np.log(costs + const.MODEL_COST) @ freedom / 2 - log_prior))


class LayoutSearch:
    """The LEDs where a layout has them, at every order and share of diffuse light."""

    def __init__(
        self, match: ShapeMatch, sites_m: FloatArray, axes: FloatArray, stated_orders: FloatArray
    ) -> None:
        self.match, usual = match, np.median(stated_orders)
        diffuse = np.reshape(const.DIFFUSE_SHARES, (-1, 1, 1, 1))
        shapes = match.shapes(sites_m, axes, const.ORDERS[:, None] * stated_orders / usual, diffuse)
        self.shapes = shapes.reshape(-1, *shapes.shape[2:])
        penalties = const.DIFFUSE_PENALTY * np.arange(len(diffuse))[:, None]
        self.log_prior = (-(np.log(const.ORDERS / usual) ** 2) / 2 - penalties).ravel()

    def best(self, placed: BoolArray) -> tuple[float, float, FloatArray]:
        """The order and diffuse light that suit best, and (columns, LEDs) costs with them."""
        costs = self.match.costs(self.shapes)
        best = self.match.likeliest(costs[..., placed].min(axis=2), self.log_prior)
        share, order = divmod(best, len(const.ORDERS))
        return const.ORDERS[order], const.DIFFUSE_SHARES[share], costs[best]


class FreeSearch:
    """Downlights of every order over the survey: at the median of `drops_m`, or else at many."""

    def __init__(self, match: ShapeMatch, drops_m: FloatArray, height_m: float) -> None:
        self.match, places = match, match.points.positions_m
        low, high = np.quantile(places[:, :2], const.BULK, axis=0)
        width, middle = max(float(np.max(high - low)), const.MIN_WIDTH_M), (low + high) / 2
        drops = np.median(drops_m, keepdims=True) if len(drops_m) else width * const.DROPS
        x, y = np.meshgrid(*(middle[:, None] + width * const.SITE_OFFSETS))
        heights = drops[:, None] + (height_m if len(drops_m) else places[:, 2].max())
        self.sites = np.stack(np.broadcast_arrays(x.ravel(), y.ravel(), heights), axis=2)
        self.shapes = [match.shapes(at, np.array(DOWN), const.ORDERS[:, None]) for at in self.sites]
        remoteness = np.sum((self.sites[0, :, :2] - middle) ** 2, axis=1) / width**2
        self.penalties = 1 + const.REMOTE_PENALTY * remoteness
        self.log_prior = np.tile(-(np.log(const.ORDERS / const.USUAL_ORDER) ** 2) / 2, len(drops))

    def best(self) -> tuple[float, FloatArray, FloatArray]:
        """The order, and each LED's best place and its cost."""
        costs = np.concatenate([self.match.costs(each) for each in self.shapes]) * self.penalties
        best = self.match.likeliest(costs.min(axis=2), self.log_prior)
        level, order = divmod(best, len(const.ORDERS))
        return const.ORDERS[order], self.sites[level, costs[best].argmin(1)], costs[best].min(1)


def stated_orders(layout: Layout) -> FloatArray:
    return np.where(layout.orders > 0, layout.orders, 1.0)


def first_fit(points: SurveyPoints, layout: Layout, height_m: float) -> Start:
    match, columns = ShapeMatch(points), np.arange(len(layout))
    placed = ~np.isnan(layout.positions_m.sum(axis=1))
    positions = np.where(placed[:, None], layout.positions_m, [0, 0, height_m + 1])
    stated, diffuse, unplaced = stated_orders(layout), 0.0, ~placed
    sources: IntArray = columns
    match.keep_in_view(positions, placed, 90)
    anywhere = FreeSearch(match, positions[placed, 2] - height_m, height_m)
    as_stated = LayoutSearch(match, positions, layout.axes, stated)
    for _ in range(const.START_ROUNDS):
        order, found, found_costs = anywhere.best()
        if placed.any():
            order, diffuse, costs = as_stated.best(placed)
            sources = _assign(costs, placed, match.lit)
            moved = costs[columns, sources] > np.polyval(const.MOVED_LED_COST, found_costs)
            unplaced = ~placed | (moved & (match.lit.sum(axis=1) >= const.MIN_POINTS_TO_MOVE_LED))
        sites = np.where(unplaced[:, None], found, positions[sources])
        axes = np.where(unplaced[:, None], DOWN, layout.axes[sources])
        orders = order * stated[sources] / np.median(stated)
        shapes = match.shapes(sites, axes, orders, diffuse)
        misfits = match.reweigh(shapes)
        fov_deg = match.keep_in_view(sites, columns >= 0, layout.fov_deg)
    gains = match.amplitudes(shapes) ** 2
    seen = match.lit.any(axis=1) & (gains > 0)
    usual = float(np.median(gains[seen])) if seen.any() else 1.0
    dead = _dead(match, shapes, gains / usual, usual, unplaced)
    gains = np.where(seen, gains, usual)
    return Start(gains, orders, sites, axes, sources, unplaced, dead, misfits, fov_deg, diffuse)


def _assign(costs: FloatArray, placed: BoolArray, lit: BoolArray) -> IntArray:
    """For each column, the LED that lights it: its own, unless others fit far better."""
    movable, own = placed & (lit.sum(axis=1) >= 2), np.eye(len(costs), dtype=bool)
    scores = np.log(costs + const.SWAP_COST) - own * np.log(const.SWAP_RATIO)
    scores[~own & ~(movable[:, None] & movable)] = np.inf
    if (scores.argmin(axis=1) == np.arange(len(costs))).all():
        return np.arange(len(costs))
    from scipy.optimize import linear_sum_assignment  # Slow to import, and seldom needed.

    return linear_sum_assignment(scores)[1]


def _dead(
    match: ShapeMatch, shapes: FloatArray, strengths: FloatArray, usual: float, unplaced: BoolArray
) -> BoolArray:
    """LEDs whose readings do not follow the receiver: absent, stuck or mere noise."""
    points = match.points
    flat, own = match.costs(np.ones((1, len(points))))[:, 0], np.diag(match.costs(shapes))
    noise = (own > const.NOISE_COST_SHARE * flat) & (strengths < const.WEAK_LED)
    erratic = noise | (own > np.polyval(const.STUCK_LED_COST, flat))
    erratic &= match.lit.sum(axis=1) >= const.MIN_POINTS_TO_CONDEMN_LED
    highest = np.fmax.reduce(points.rss, axis=1)
    # One that is only too far from every point to rise well above the floor is kept.
    distant = ~unplaced & (usual * np.max(shapes**2, axis=1) < const.ABOVE_FLOOR * highest)
    distant &= (highest <= points.floors.min()) & match.lit.any()
    return np.where(match.lit.any(axis=1), erratic, ~distant)


def _field_of_view(points: SurveyPoints, cosines: FloatArray, distance2: FloatArray) -> float:
    """The cosine of the incidence past which every LED goes dark at once, or 0 if there is none.

    Apart from each LED's gain, log(RSS * distance**2) is about linear in log(cosine). A field of
    view adds a step down.
    """
    peaks = np.fmax.reduce(points.rss, axis=1, keepdims=True)
    known = ~np.isnan(points.rss) & (peaks > points.floors[:, None])
    known &= cosines > const.FOV_MIN_COSINE
    if known.sum() < const.FOV_MIN_READINGS:
        return 0.0
    leds, cosines = np.nonzero(known)[0], cosines[known]
    members = leds[:, None] == np.unique(leds)

    def centred(values: FloatArray) -> FloatArray:
        return values - values @ members / members.sum(axis=0) @ members.T

    levels = centred(np.log(((points.rss + const.FOV_PEDESTAL * peaks) * distance2)[known]))
    edges, slope = np.quantile(cosines, const.FOV_QUANTILES), centred(np.log(cosines))
    steps = centred(1.0 * (cosines < edges[:, None]))
    # With the slope projected out of both, each edge's step is a regression of its own.
    levels -= slope * (levels @ slope) / (slope @ slope + TINY)
    steps -= np.outer(steps @ slope, slope) / (slope @ slope + TINY)
    heights = steps @ levels / (np.vecdot(steps, steps) + TINY)
    explained = heights * (steps @ levels) * (heights < np.log(const.FOV_STEP))
    found = explained.max() > const.FOV_EXPLAINED * (levels @ levels)
    return float(edges[explained.argmax()]) if found else 0.0
