"""A rough, robust first fit by exhaustive search, which also finds what is wrong with the LEDs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lifilab.optics.lambertian import falloff, link_geometry
from lifilab.positioning.calibrated.lamps import DIFFUSE, Lamps
from lifilab.positioning.calibrated.points import SurveyPoints
from lifilab.rig.layout import Layout
from lifilab.support.arrays import BoolArray, FloatArray, IntArray

DOWN = (0.0, 0.0, -1.0)
_ORDERS = np.geomspace(0.25, 40, 12)
_DIFFUSE = np.array([0, 0.03, 0.1, 0.25])  # Of the light right under an LED.
_HEIGHTS_PER_WIDTH = np.geomspace(0.12, 4, 9)
_SITES_PER_SIDE = 21
_ROUNDS = 4
_TINY = 1e-30


@dataclass(frozen=True, eq=False)
class Start:
    """A first guess at each column's LED. `sources` says which LED of the layout lights it.

    `free` LEDs were placed from the readings alone. `misfits` is each point's relative error.
    """

    gains: FloatArray
    orders: FloatArray
    positions_m: FloatArray
    axes: FloatArray
    sources: IntArray
    free: BoolArray
    dead: BoolArray
    misfits: FloatArray
    fov_deg: float
    diffuse: float = 0.0

    def lamps(self, height_m: float) -> tuple[Lamps, FloatArray]:
        """The live LEDs, and their units: about what each gives right beneath it."""
        live = ~self.dead
        drop2 = np.median(self.positions_m[live, 2] - height_m) ** 2
        gains = np.full(live.sum(), drop2)
        lamps = Lamps.ideal(gains, self.orders[live], self.positions_m[live], self.axes[live])
        lamps.values[:, DIFFUSE.start] = self.diffuse
        return lamps, self.gains[live] / drop2


class _Match:
    """Weighted least squares of every column against every candidate shape, with a free gain."""

    def __init__(self, points: SurveyPoints) -> None:
        self.points, self.lit = points, points.lit
        self.roots = np.sqrt(np.nan_to_num(points.rss))
        # Zero says nothing yet: the LED may be blocked, or outside the field of view.
        peaks = np.where(self.lit, self.roots, 0).max(axis=1, keepdims=True)
        self.read = self.readable = self.roots > 0.03 * peaks
        self.weights = self.read * np.where(self.lit, 1.0, 0.3)

    def keep_in_view(self, sites_m: FloatArray, placed: BoolArray, fov_deg: float) -> float:
        """Ignore readings outside the field of view: the given one, or a narrower one."""
        poses = self.points.positions_m, self.points.normals
        _, cosines, distance2 = link_geometry(sites_m[:, None], DOWN, *poses)
        edge = _field_of_view(self.points, cosines * placed[:, None], distance2)
        edge = max(edge, np.cos(np.radians(fov_deg)))
        self.read = self.readable & ((cosines > edge) | ~placed[:, None])
        self.weights = self.weights * self.read
        return float(np.degrees(np.arccos(edge)))

    def shapes(
        self, sites_m: FloatArray, axes: FloatArray, orders: FloatArray, diffuse: Any = 0.0
    ) -> FloatArray:
        """(sites, points), for each of any leading axes of `orders` and `diffuse`."""
        poses = self.points.positions_m, self.points.normals
        direct = falloff(sites_m[:, None], axes[..., None, :], orders[..., None], *poses)
        return np.sqrt(direct + diffuse / np.median(sites_m[:, 2] - poses[0][0, 2]) ** 2)

    def costs(self, shapes: FloatArray) -> FloatArray:
        """(..., sites, columns): the share of each column's energy that a shape leaves over."""
        energy = np.sum(self.weights * self.roots**2, axis=1) + _TINY
        overlap = shapes @ (self.weights * self.roots).T
        return np.maximum(1 - overlap**2 / ((shapes**2 @ self.weights.T + _TINY) * energy), 1e-5)

    def amplitudes(self, shapes: FloatArray) -> FloatArray:
        weighted = self.weights * shapes
        return np.sum(weighted * self.roots, axis=1) / (np.sum(weighted * shapes, axis=1) + _TINY)

    def reweigh(self, shapes: FloatArray) -> FloatArray:
        """Trust less the points and readings that these shapes fit badly. Gives the misfits."""
        expected = self.amplitudes(shapes)[:, None] * shapes
        counted = self.read & (self.lit | (expected > self.roots))
        peaks = np.maximum(self.roots.max(axis=1, keepdims=True), _TINY)
        errors2 = counted * ((self.roots - expected) / peaks) ** 2
        energy = np.sum(counted * (self.roots / peaks) ** 2, axis=0) + _TINY
        misfits2 = errors2.sum(axis=0) / energy
        by_point = 1 / (1 + misfits2 / (4 * np.median(misfits2) + 1e-4))
        by_led = 1 / (1 + errors2 / (9 * errors2.mean(axis=1, keepdims=True) + 1e-4))
        self.weights = (counted + 1e-3 * self.read) * by_point * by_led
        return np.sqrt(misfits2)

    def best_shape(self, costs: FloatArray, preference: FloatArray) -> int:
        """Which row of (candidates, columns) costs is likeliest, given a log prior for each."""
        freedom = np.clip(self.lit.sum(axis=1) - 1, 0, 10)
        return int(np.argmin(np.log(costs + 1e-3) @ freedom / 2 - preference))


def first_fit(points: SurveyPoints, layout: Layout, height_m: float) -> Start:
    match, columns = _Match(points), np.arange(len(layout))
    placed = ~np.isnan(layout.positions_m.sum(axis=1))
    positions = np.where(placed[:, None], layout.positions_m, [0, 0, height_m + 1])
    stated = np.where(layout.orders > 0, layout.orders, 1.0)
    ratios, diffuse, free = stated / np.median(stated), 0.0, ~placed
    sources: IntArray = columns
    match.keep_in_view(positions, placed, 90)
    for _ in range(_ROUNDS):
        order, found, found_costs = _search(match, positions[placed, 2] - height_m, height_m)
        if placed.any():
            order, diffuse, costs = _nominal(match, positions, layout.axes, stated, placed)
            sources = _assign(costs, placed, match.lit)
            misplaced = costs[columns, sources] > 0.03 + 8 * found_costs
            free = ~placed | (misplaced & (match.lit.sum(axis=1) >= 7))
        sites = np.where(free[:, None], found, positions[sources])
        axes = np.where(free[:, None], DOWN, layout.axes[sources])
        orders = order * ratios[sources]
        shapes = match.shapes(sites, axes, orders, diffuse)
        misfits = match.reweigh(shapes)
        fov_deg = match.keep_in_view(sites, columns >= 0, layout.fov_deg)
    gains = match.amplitudes(shapes) ** 2
    seen = match.lit.any(axis=1) & (gains > 0)
    usual = float(np.median(gains[seen])) if seen.any() else 1.0
    dead = _dead(match, shapes, gains / usual, usual, free)
    gains = np.where(seen, gains, usual)
    return Start(gains, orders, sites, axes, sources, free, dead, misfits, fov_deg, diffuse)


def _nominal(
    match: _Match, positions_m: FloatArray, axes: FloatArray, stated: FloatArray, placed: BoolArray
) -> tuple[float, float, FloatArray]:
    """The order and diffuse light that suit the layout, and (columns, LEDs) costs with them."""
    usual = np.median(stated)
    orders = _ORDERS[:, None] * stated / usual
    costs = np.concatenate(
        [match.costs(match.shapes(positions_m, axes, orders, share)) for share in _DIFFUSE]
    )
    preference = -(np.log(_ORDERS / usual) ** 2) / 2 - 2 * np.arange(len(_DIFFUSE))[:, None]
    best = match.best_shape(costs[:, placed].min(axis=1), preference.ravel())
    share, order = divmod(best, len(_ORDERS))
    return _ORDERS[order], _DIFFUSE[share], costs[best].T


def _search(
    match: _Match, drops_m: FloatArray, height_m: float
) -> tuple[float, FloatArray, FloatArray]:
    """The order, and each LED's best place and its cost, among downlights over the survey."""
    low, high = np.quantile(match.points.positions_m[:, :2], [0.1, 0.9], axis=0)
    width = max(float(np.max(high - low)), 0.05)
    drops = np.median(drops_m, keepdims=True) if len(drops_m) else width * _HEIGHTS_PER_WIDTH
    steps = np.linspace(-1, 1, _SITES_PER_SIDE)
    offsets = width * steps * (1 + 0.8 * steps**4)
    x, y = np.meshgrid(*((low + high)[:, None] / 2 + offsets))
    base = height_m if len(drops_m) else match.points.positions_m[:, 2].max()
    sites = np.stack(np.broadcast_arrays(x.ravel(), y.ravel(), base + drops[:, None]), axis=2)
    down = np.array(DOWN)
    costs = np.concatenate([match.costs(match.shapes(s, down, _ORDERS[:, None])) for s in sites])
    # Far from the points, an LED has freedom that it does not need.
    costs *= 1 + 0.2 * np.sum((sites[0, :, :2] - (low + high) / 2) ** 2, axis=1)[:, None] / width**2
    best = match.best_shape(costs.min(axis=1), -np.tile(np.log(_ORDERS / 1.5) ** 2, len(drops)) / 2)
    level, order = divmod(best, len(_ORDERS))
    return _ORDERS[order], sites[level, costs[best].argmin(axis=0)], costs[best].min(axis=0)


def _assign(costs: FloatArray, placed: BoolArray, lit: BoolArray) -> IntArray:
    """For each column, the LED that lights it: its own, unless others fit far better."""
    movable = placed & (lit.sum(axis=1) >= 2)
    scores = np.where(movable[:, None] & movable, np.log(costs + 3e-3), 1e3)
    np.fill_diagonal(scores, np.log(np.diag(costs) + 3e-3) - np.log(3))
    if (scores.argmin(axis=1) == np.arange(len(costs))).all():
        return np.arange(len(costs))
    from scipy.optimize import linear_sum_assignment  # Slow to import, and seldom needed.

    return linear_sum_assignment(scores)[1]


def _dead(
    match: _Match, shapes: FloatArray, strengths: FloatArray, usual: float, free: BoolArray
) -> BoolArray:
    """LEDs whose readings do not follow the receiver: absent, stuck or mere noise."""
    points, columns = match.points, np.arange(len(shapes))
    flat = match.costs(np.ones((1, len(points))))[0]
    own = match.costs(shapes)[columns, columns]
    erratic = (own > 0.5 * flat) & (strengths < 0.1) | (own > 4 * flat + 0.01)
    highest = np.fmax.reduce(points.rss, axis=1)
    # One that is only too far from every point to rise above the floor is kept.
    distant = ~free & (usual * np.max(shapes**2, axis=1) < 2 * highest)
    distant &= (highest <= points.floors.min()) & match.lit.any()
    return np.where(match.lit.any(axis=1), erratic & (match.lit.sum(axis=1) >= 4), ~distant)


def _field_of_view(points: SurveyPoints, cosines: FloatArray, distance2: FloatArray) -> float:
    """The cosine of the incidence past which every LED goes dark at once, or 0 if there is none.

    Apart from each LED's gain, log(RSS * distance**2) is about linear in log(cosine). A field of
    view adds a step down.
    """
    peaks = np.fmax.reduce(points.rss, axis=1, keepdims=True)
    known = ~np.isnan(points.rss) & (peaks > points.floors[:, None]) & (cosines > 0.05)
    if known.sum() < 20:
        return 0.0
    leds = np.nonzero(known)[0]
    counts = np.maximum(np.bincount(leds), 1)

    def centred(values: FloatArray) -> FloatArray:
        return values - (np.bincount(leds, values) / counts)[leds]

    levels = centred(np.log(((points.rss + 0.01 * peaks) * distance2)[known]))
    cosines = cosines[known]
    slope = centred(np.log(cosines))
    least = 0.4 * np.sum(np.linalg.lstsq(slope[:, None], levels)[1])
    edge = 0.0
    for cosine in np.quantile(cosines, np.linspace(0.04, 0.9, 60)):
        design = np.column_stack([slope, centred(1.0 * (cosines < cosine))])
        (_, step), left_over, *_ = np.linalg.lstsq(design, levels)
        if step < np.log(0.3) and len(left_over) and left_over[0] < least:
            least, edge = left_over[0], cosine
    return edge
