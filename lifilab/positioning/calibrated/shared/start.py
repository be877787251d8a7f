"""The first fit of a floor, by exhaustive search: the beam, each lamp's gain, and the walls."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.fit.points import SurveyPoints
from lifilab.positioning.calibrated.fit.start import stated_orders
from lifilab.positioning.calibrated.model.lamps import EXPONENT, ORDER, Lamps
from lifilab.positioning.calibrated.shared import constants as shared
from lifilab.positioning.calibrated.shared.lamps import SharedLamps
from lifilab.positioning.calibrated.shared.walls import Walls, WallSearch
from lifilab.rig.layout import Layout
from lifilab.support.arrays import BoolArray, FloatArray, IntArray


class Beam(NamedTuple):
    """Lamps that all differ alike from nominal. RSS is their `sqrt_rss` squared, times `scale`.

    `cost` is minus the log likelihood of a typical reading.
    """

    lamps: SharedLamps
    scale: float
    cost: float


def nominal_lamps(layout: Layout, height_m: float) -> Beam:
    """As the layout states them, scaled so that `sqrt_rss` is near 1 under a lamp."""
    known = layout.gains > 0
    usual = float(np.median(layout.gains[known])) if known.any() else 1.0
    drop2 = float(np.median(layout.positions_m[:, 2] - height_m)) ** 2
    gains = drop2 * np.where(known, layout.gains / usual, 1)
    ideal = Lamps.ideal(gains, stated_orders(layout), layout.positions_m, layout.axes)
    sharing = layout.signal_of_led, Walls.none(), const.DARKEST**2, layout.fov_deg
    return Beam(
        SharedLamps(ideal.parameters, ideal.sites_m, ideal.axes, *sharing), usual / drop2, 0
    )


def best_beam(points: SurveyPoints, nominal: SharedLamps) -> Beam:
    """The order, receiver exponent and scale that fit best, with no wall known yet."""
    observed, beams = np.sqrt(points.rss), []
    # A signal with no reading at a point is taken as faint there.
    strongest = np.nan_to_num(observed).max(axis=0)
    for factor, exponent in shared.BEAMS:
        step = np.zeros(nominal.parameters.shape[1])
        step[[ORDER, EXPONENT]] = np.log([factor, exponent])
        lamps = nominal.stepped(step)
        expected = lamps.sqrt_rss(points.positions_m, points.normals)
        unit = float(np.median(strongest / expected.max(axis=0)))
        faint = np.nanquantile(observed, shared.NOISE_QUANTILE) / unit
        noise_power = float(np.clip(faint, const.MIN_SQRT_RSS, shared.FAINTEST)) ** 4
        costs = _costs(observed / unit, expected**4 + noise_power)[~np.isnan(observed)]
        lamps = replace(lamps, noise_power=noise_power)
        beams.append(Beam(lamps, unit**2, float(costs.mean() + np.log(unit))))
    return min(beams, key=lambda beam: beam.cost)


def walls_and_gains(
    points: SurveyPoints, lamps: SharedLamps, drop_m: float, seed: int
) -> tuple[Walls, FloatArray]:
    """The walls, and (LEDs,) how far each lamp's log gain seems from the others'.

    A dead lamp looks like one that is walled in, so the two are found in turn.
    """
    rays, random = _Rays(points, lamps), np.random.default_rng(seed)
    search = WallSearch(*rays.ends_m, shared.WALL_STEP * drop_m)
    rays.fit_gains(Walls.none())
    rays.fit_gains(search.walls(rays.votes, 1, random))
    return search.walls(rays.votes, shared.FLOOR_PLANS, random), rays.log_gains


class _Rays:
    """Every pair of a reading and a lamp that is heard in it."""

    def __init__(self, points: SurveyPoints, lamps: SharedLamps) -> None:
        heard = lamps.heard(points.positions_m) & ~np.isnan(points.rss)[lamps.signal_of_led]
        self.lamps, self.positions_m = lamps, points.positions_m
        self.led, self.point = np.nonzero(heard)
        self.leds, self.among_leds = np.unique(self.led, return_inverse=True)
        self.reading = lamps.signal_of_led[self.led] * len(points) + self.point
        self.observed = np.sqrt(points.rss).ravel()[self.reading]
        self.censored = points.censored.ravel()[self.reading]
        light = lamps.alone(self.leds).sqrt_rss(points.positions_m, points.normals)
        light *= lamps.in_view(self.leds, points.positions_m, points.normals)
        self.nominal_power = light[self.among_leds, self.point] ** 4
        self.ends_m = lamps.sites_m[self.led], points.positions_m[self.point]
        self.log_gains = np.zeros(len(lamps.axes))

    def votes(self, crossings: IntArray) -> FloatArray:
        own, others = self._powers(crossings > 0)
        return self._costs(others + own) - self._costs(others + own * shared.THROUGH_WALL**2)

    def fit_gains(self, walls: Walls) -> None:
        clear = walls.clear(self.lamps.sites_m[self.leds], self.positions_m)
        own, others = self._powers(clear[self.among_leds, self.point] == 0)
        own /= np.exp(2 * self.log_gains[self.led])
        costs = [
            np.bincount(self.among_leds, self._costs(others + own * np.exp(2 * log_gain)))
            + _student(log_gain / shared.LOG_GAIN_SD)
            for log_gain in shared.LOG_GAINS
        ]
        self.log_gains[self.leds] = shared.LOG_GAINS[np.argmin(costs, axis=0)]

    def _powers(self, blocked: BoolArray) -> tuple[FloatArray, FloatArray]:
        """(rays,): the power of each ray's lamp, and of all else in its reading."""
        own = self.nominal_power * np.exp(2 * self.log_gains[self.led])
        own *= np.where(blocked, shared.THROUGH_WALL**2, 1)
        others = np.maximum(np.bincount(self.reading, own)[self.reading] - own, 0)
        return own, others + self.lamps.noise_power

    def _costs(self, power: FloatArray) -> FloatArray:
        """A reading at a logger's floor fits any less light equally well."""
        return _costs(self.observed, np.maximum(power, self.censored * self.observed**4))


def _costs(observed: FloatArray, power: FloatArray) -> FloatArray:
    """Minus the log likelihood of `sqrt_rss`, where lamps that are only nominal give this power."""
    expected = power**0.25
    sd = np.polyval(shared.NOMINAL_ERROR, expected)
    return _student((observed - expected) / sd) + np.log(sd)


def _student(sigmas: FloatArray) -> FloatArray:
    return (shared.FREEDOM + 1) / 2 * np.log1p(sigmas**2 / shared.FREEDOM)
