"""Where to start from: a rough cost of a reading at every site of a coarse grid."""

import math
from typing import NamedTuple, Self

import numpy as np

from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.constants import SiteSettings
from lifilab.positioning.calibrated.model.table import LightTable
from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.kernels import kernel, subkernel


class Sites(NamedTuple):
    """`positions` is (sites, 3) and `prior_cost` (sites,). The next four are (LEDs, sites).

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
        outside2 = np.sum(table.outside_m(positions) ** 2, axis=1)
        prior = np.log1p(outside2 / (table.margin_m**2 + spacing**2))
        prior *= const.SOLVER.area_freedom + 1
        if table.sources:  # Unsurveyed parts of a floor are so uncertain that they fit anything.
            prior += np.log(variance).sum(axis=1)
        arrays = prior, expected.T, 1 / variance.T, *toward.T
        singles = (np.ascontiguousarray(array, np.float32) for array in arrays)
        return cls._make([positions, *singles, np.sqrt(table.floors), spacing])

    def best(
        self,
        leds: IntArray,
        observed: FloatArray,
        normals: FloatArray,
        free_gain: bool,
        count: int,
        settings: SiteSettings,
    ) -> tuple[IntArray, FloatArray]:
        """For each row of (rows, K) readings, up to `count` good sites that are not neighbours.

        Returns (rows, count) of their numbers, -1 where there are no more, and of their log gains.
        """
        numbers, log_gains = np.full((len(leds), count), -1), np.zeros((len(leds), count))
        costs, factors, tilted = np.ones((3, len(self.prior_cost)), np.float32)
        work = _Work(costs, factors, tilted, np.zeros(len(costs), int))
        _search(leds, observed, normals, free_gain, self, settings, work, numbers, log_gains)
        return numbers, log_gains


class _Work(NamedTuple):
    """For each site: its cost, the factor on the readings, and one LED's light if tilted.

    `rivals` has room for the numbers of all the sites that come near the least cost.
    """

    costs: FloatArray
    factors: FloatArray
    tilted: FloatArray
    rivals: IntArray


@kernel
def _search(
    leds: IntArray,
    observed: FloatArray,
    normals: FloatArray,
    free_gain: bool,
    sites: Sites,
    settings: SiteSettings,
    work: _Work,
    numbers: IntArray,
    log_gains: FloatArray,
) -> None:
    """Score every site by a capped chi-square. Single precision doubles those that go at once."""
    costs, factors, tilted, _ = work
    dark_cap, bright_cap = np.float32(settings.dark_cap), np.float32(settings.bright_cap)
    zero, bright_slope = np.float32(0), np.float32(settings.bright_slope)
    for row in range(len(leds)):
        if free_gain:
            _fit_factors(leds[row], observed[row], sites, settings.least_factor, factors)
        for site in range(len(costs)):
            costs[site] = sites.prior_cost[site]
        for place in range(leds.shape[1]):
            led, value = leds[row, place], np.float32(observed[row, place])
            if math.isnan(value):
                continue
            expected, weight, most = sites.expected[led], sites.weight[led], np.float32(math.inf)
            if observed[row, place] <= sites.floors[led]:
                value, most = np.float32(sites.floors[led]), zero
            if normals[row, 2] < 1:
                _tilt(expected, normals[row], sites.toward_x[led], sites.toward_y[led], tilted)
                expected = tilted
            for site in range(len(costs)):  # With min() in it, this loop would not be vectorised.
                error = value * factors[site] - expected[site]
                error = error if error < most else most
                chi2 = error * error * weight[site]
                cap = dark_cap if error < zero else bright_cap + bright_slope * chi2
                costs[site] += chi2 if chi2 < cap else cap
        near2 = (settings.neighbourhood * sites.spacing) ** 2
        for rank in range(_pick(work, sites.positions, near2, settings.rival_chi2, numbers[row])):
            log_gains[row, rank] = -2 * math.log(factors[numbers[row, rank]])


@subkernel
def _fit_factors(
    leds: IntArray, observed: FloatArray, sites: Sites, least: float, factors: FloatArray
) -> None:
    """The factor on the readings that fits each site best, by least squares."""
    energy = 1e-6  # With nothing read, the factor is 1.
    for site in range(len(factors)):
        factors[site] = energy
    for place in range(len(leds)):
        if observed[place] > sites.floors[leds[place]]:
            value, expected = np.float32(observed[place]), sites.expected[leds[place]]
            energy += observed[place] ** 2
            for site in range(len(factors)):
                factors[site] += value * expected[site]
    for site in range(len(factors)):
        factors[site] = factors[site] / energy if factors[site] > least * energy else least


@subkernel
def _tilt(
    level: FloatArray, normal: FloatArray, x: FloatArray, y: FloatArray, tilted: FloatArray
) -> None:
    for site in range(len(level)):
        ratio = normal[2] + normal[0] * x[site] + normal[1] * y[site]
        tilted[site] = level[site] * math.sqrt(ratio if ratio > 0 else 0.0)


@subkernel
def _pick(
    work: _Work, positions: FloatArray, near2: float, rival_chi2: float, numbers: IntArray
) -> int:
    """The cheapest site, and its rivals that are not near one before them. Returns how many."""
    costs, rivals, count = work.costs, work.rivals, 0
    numbers[0], limit = 0, math.inf  # Even an absurd reading gets one start.
    for site in range(len(costs)):
        if costs[site] < limit:
            rivals[count], count = site, count + 1
            if costs[site] + rival_chi2 < limit:
                numbers[0], limit = site, costs[site] + rival_chi2
    for rank in range(1, len(numbers)):
        least = limit
        for site in rivals[:count]:
            if costs[site] < least:
                apart = True
                for earlier in range(rank):
                    distance2 = 0.0
                    for i in range(3):
                        distance2 += (positions[site, i] - positions[numbers[earlier], i]) ** 2
                    apart &= distance2 >= near2
                if apart:
                    numbers[rank], least = site, costs[site]
        if numbers[rank] < 0:
            return rank
    return len(numbers)
