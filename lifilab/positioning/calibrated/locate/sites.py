"""Where to start from: a rough cost of a reading at every site of a coarse grid."""

import math
from typing import NamedTuple, Self

import numpy as np

from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.constants import SiteSettings
from lifilab.positioning.calibrated.model.table import LightTable
from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.kernels import kernel


class Sites(NamedTuple):
    """`positions` is (3, sites) and `prior_cost` (sites,). The next four are (LEDs, sites).

    `toward_x` and `toward_y` are the tangents of the way to each LED. `floors` is (LEDs,).
    """

    positions: FloatArray
    prior_cost: FloatArray
    expected: FloatArray
    weight: FloatArray
    toward_x: FloatArray
    toward_y: FloatArray
    floors: FloatArray
    spacing: float

    @classmethod
    def of(cls, table: LightTable) -> Self:
        grid, steps = table.grid, table.grid.steps_m
        strides = np.maximum(np.round(table.reach_m / const.SITES_PER_REACH / steps), 1).astype(int)
        chosen = np.arange(len(table.sqrt_rss)).reshape(grid.shape)
        chosen = chosen[tuple(slice(None, None, stride) for stride in strides)].ravel()
        positions, expected = grid.nodes_m()[chosen], table.sqrt_rss[chosen]
        spacing = float(np.max((strides * steps)[:2]))
        between = grid.squared_gradient(table.sqrt_rss) * (const.SITE_MISS * spacing) ** 2
        variance = (between + table.model_variance)[chosen] + table.noise_variance(expected)
        variance += expected**2 * table.gain_variance[chosen, None] / 4
        variance += const.SITE_ERROR**2 + (const.SITE_RELATIVE_ERROR * expected) ** 2
        rays = table.leds_m[table.leds_at(positions)] - positions[:, None]
        toward = rays[..., :2] / np.maximum(rays[..., 2:], const.MIN_COSINE)
        outside2 = np.sum((positions - np.clip(positions, *table.area_m)) ** 2, axis=1)
        prior = np.log1p(outside2 / (table.margin_m**2 + spacing**2))
        prior *= const.SOLVER.area_freedom + 1
        if table.sources:  # Unsurveyed parts of a floor are so uncertain that they fit anything.
            prior += np.log(variance).sum(axis=1)
        arrays = positions.T, prior, expected.T, 1 / variance.T, *toward.T
        singles = (np.ascontiguousarray(array, np.float32) for array in arrays)
        return cls._make([*singles, np.sqrt(table.floors), spacing])


@kernel
def best_sites(
    leds: IntArray,
    observed: FloatArray,
    normals: FloatArray,
    free_gain: bool,
    count: int,
    sites: Sites,
    settings: SiteSettings,
) -> tuple[IntArray, FloatArray]:
    """For each row of (rows, K) readings, up to `count` good sites that are not neighbours.

    Returns (rows, count) of their numbers, -1 where there are no more, and of their log gains.
    """
    numbers, log_gains = np.full((len(leds), count), -1), np.zeros((len(leds), count))
    costs, factors = np.empty_like(sites.prior_cost), np.ones_like(sites.prior_cost)
    x, y, z = sites.positions[0], sites.positions[1], sites.positions[2]
    near2 = np.float32((settings.neighbourhood * sites.spacing) ** 2)
    for row in range(len(leds)):
        if free_gain:
            _fit_factors(leds[row], observed[row], sites, settings, factors, costs)
        _score(leds[row], observed[row], normals[row], factors, sites, settings, costs)
        limit = math.inf
        for rank in range(count):
            site, least = 0, costs[0]
            for other in range(len(costs)):
                if costs[other] < least:
                    site, least = other, costs[other]
            if rank and not least < limit:  # Even an absurd reading gets one start.
                break
            limit = min(limit, least + settings.rival_chi2)
            numbers[row, rank], log_gains[row, rank] = site, -2 * math.log(factors[site])
            here_x, here_y, here_z = x[site], y[site], z[site]
            for other in range(len(costs)):
                dx, dy, dz = x[other] - here_x, y[other] - here_y, z[other] - here_z
                near = dx * dx + dy * dy + dz * dz < near2
                costs[other] = np.float32(math.inf) if near else costs[other]
    return numbers, log_gains


@kernel
def _fit_factors(
    leds: IntArray,
    observed: FloatArray,
    sites: Sites,
    settings: SiteSettings,
    factors: FloatArray,
    scratch: FloatArray,
) -> None:
    """The factor on the readings that fits each site best, by least squares."""
    energy, overlap = 1e-6, scratch
    overlap[:] = 1e-6
    for place, led in enumerate(leds):
        if observed[place] > sites.floors[led]:
            energy += observed[place] ** 2
            for site in range(len(factors)):
                overlap[site] += np.float32(observed[place]) * sites.expected[led, site]
    for site in range(len(factors)):
        factors[site] = max(overlap[site] / energy, settings.least_factor)


@kernel
def _score(
    leds: IntArray,
    observed: FloatArray,
    normal: FloatArray,
    factors: FloatArray,
    sites: Sites,
    settings: SiteSettings,
    costs: FloatArray,
) -> None:
    """A capped chi-square at every site. Single precision doubles the sites that go at once."""
    nx, ny, nz = np.float32(normal[0]), np.float32(normal[1]), np.float32(normal[2])
    dark_cap, bright_cap = np.float32(settings.dark_cap), np.float32(settings.bright_cap)
    zero, bright_slope = np.float32(0), np.float32(settings.bright_slope)
    for site in range(len(costs)):
        costs[site] = sites.prior_cost[site]
    for place in range(len(leds)):
        led = leds[place]
        if math.isnan(observed[place]):
            continue
        value = np.float32(max(observed[place], sites.floors[led]))
        most = zero if observed[place] <= sites.floors[led] else np.float32(math.inf)
        expected, weight = sites.expected[led], sites.weight[led]
        if nz < 1:
            ratios = nz + nx * sites.toward_x[led] + ny * sites.toward_y[led]
            expected = expected * np.sqrt(np.maximum(ratios, zero))
        for site in range(len(costs)):  # With min() in it, this loop would not be vectorised.
            error = value * factors[site] - expected[site]
            error = error if error < most else most
            chi2 = error * error * weight[site]
            cap = dark_cap if error < zero else bright_cap + bright_slope * chi2
            costs[site] += chi2 if chi2 < cap else cap
