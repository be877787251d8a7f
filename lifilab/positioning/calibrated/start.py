"""A rough, robust first fit by exhaustive search, which also finds what is wrong with the LEDs."""

from dataclasses import dataclass

import numpy as np

from lifilab.arrays import BoolArray, FloatArray, IntArray
from lifilab.optics.lambertian import falloff, link_geometry
from lifilab.positioning.calibrated.lamps import Lamps
from lifilab.positioning.calibrated.points import Points
from lifilab.rig.layout import Layout

DOWN = (0.0, 0.0, -1.0)
_ORDERS = np.geomspace(0.25, 40, 12)
_HEIGHTS_PER_WIDTH = np.geomspace(0.12, 4, 9)
_SITES_PER_SIDE = 21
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

    def lamps(self, height_m: float) -> tuple[Lamps, FloatArray]:
        """The live LEDs, and their units: about what each gives right beneath it."""
        live = ~self.dead
        drop2 = np.median(self.positions_m[live, 2] - height_m) ** 2
        gains = np.full(live.sum(), drop2)
        lamps = Lamps.ideal(gains, self.orders[live], self.positions_m[live], self.axes[live])
        return lamps, self.gains[live] / drop2


class _Match:
    """Weighted least squares of every column against every candidate shape, with a free gain."""

    def __init__(self, points: Points) -> None:
        self.points, self.lit = points, points.lit
        self.roots = np.sqrt(np.nan_to_num(points.rss))
        # Zero says nothing yet: the LED may be blocked, or outside the field of view.
        peaks = np.where(self.lit, self.roots, 0).max(axis=1, keepdims=True)
        self.read = self.roots > 0.03 * peaks
        self.weights = self.read * np.where(self.lit, 1.0, 0.3)

    def shapes(self, sites_m: FloatArray, axes: FloatArray, orders: FloatArray) -> FloatArray:
        """(sites, points), for each of any leading axes of `orders`."""
        poses = self.points.positions_m, self.points.normals
        return np.sqrt(falloff(sites_m[:, None], axes[..., None, :], orders[..., None], *poses))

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


def first_fit(points: Points, layout: Layout, height_m: float) -> Start:
    match, count = _Match(points), len(layout)
    columns = np.arange(count)
    placed = np.isfinite(layout.positions_m).all(axis=1)
    positions = np.nan_to_num(layout.positions_m)
    axes = np.where(np.isfinite(layout.axes), layout.axes, DOWN)
    stated = np.where(layout.orders > 0, layout.orders, 1.0)
    for _ in range(4):
        sources, ratios = columns, stated / np.median(stated)
        order, found, found_costs = _search(match, positions[placed, 2] - height_m, height_m)
        free = ~placed
        if placed.any():
            costs = match.costs(match.shapes(positions, axes, _ORDERS[:, None] * ratios))
            nearest = np.where(placed[:, None], costs, 1).min(axis=1)
            level = match.best_shape(nearest, -(np.log(_ORDERS / np.median(stated)) ** 2) / 2)
            order, sources = _ORDERS[level], _assign(costs[level].T, placed, match.lit)
            own = costs[level, sources, columns]
            free = free | ((own > 0.03 + 8 * found_costs) & (match.lit.sum(axis=1) >= 7))
        sites = np.where(free[:, None], found, positions[sources])
        pointing = np.where(free[:, None], DOWN, axes[sources])
        shapes = match.shapes(sites, pointing, order * ratios[sources])
        misfits = match.reweigh(shapes)
    gains = match.amplitudes(shapes) ** 2
    seen = match.lit.any(axis=1) & (gains > 0)
    usual = float(np.median(gains[seen])) if seen.any() else 1.0
    dead = _dead(match, shapes, gains / usual, usual, free)
    gains = np.where(seen, gains, usual)
    fov_deg = _field_of_view(points, sites, gains[:, None] * shapes**2 * ~dead[:, None], layout)
    orders = order * ratios[sources]
    return Start(gains, orders, sites, pointing, sources, free, dead, misfits, fov_deg)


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
    distant &= highest <= points.floors.min()
    return np.where(match.lit.any(axis=1), erratic & (match.lit.sum(axis=1) >= 4), ~distant)


def _field_of_view(
    points: Points, sites_m: FloatArray, expected: FloatArray, layout: Layout
) -> float:
    """The layout's, or the angle past which every LED goes dark when it should not."""
    cosines = link_geometry(sites_m[:, None], DOWN, points.positions_m, points.normals)[1]
    clear = expected > 4 * points.floors[:, None]
    bright = clear & (points.rss > 0.35 * expected)
    edge = np.quantile(cosines[bright], 0.01) if bright.any() else 0.0
    beyond = clear & (cosines < edge) & ~np.isnan(points.rss)
    if beyond.sum() >= 4 and np.mean(points.rss[beyond] <= 0.3 * expected[beyond]) > 0.7:
        return min(float(np.degrees(np.arccos(edge))), layout.fov_deg)
    return layout.fov_deg
