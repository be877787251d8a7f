"""A coarse map of the light that a survey saw, to judge new readings and fill their gaps.

A regressor answers any input with a position. This map is what lets it say "that reading belongs
nowhere in this room". It needs to be told nothing of the LEDs.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lifilab.core.fixes import Status
from lifilab.positioning.inputs import MIN_LEDS, all_ok
from lifilab.positioning.light_field import light_field
from lifilab.positioning.points import group_means, pool_points, reading_floor, squared_distances
from lifilab.support.arrays import FloatArray, IntArray

_SIDE = 64
_MARGIN = 0.2
_REACH = 1.0
_MOST_POINTS = 110
_PEDESTAL = 0.03
_LEAST_SPREAD = 0.06
_LIMITS = (3.5, 6.0)
_RANGE = 5.0
_PLAUSIBLE_CHI2 = 8.0
_STRAY_SHARE = 0.08
_AMBIGUOUS_SHARE = 0.15
_ROWS_AT_ONCE = 64
_ROWS_FOR_LIMIT = 500


@dataclass(frozen=True, eq=False)
class LightMap:
    """The level, log(RSS + pedestal), that each LED has in each cell of a grid, and its spread.

    `level` and `spread` are (cells, LEDs). A reading fits a cell if no LED is more than `limit`
    spreads away, and its strongest LED is between `darkest` and `brightest`.
    """

    corner_m: FloatArray
    cell_m: FloatArray
    span_m: float
    level: FloatArray
    spread: FloatArray
    pedestal: float
    least: float
    floor: float
    darkest: float
    brightest: float
    limit: float

    @classmethod
    def of_survey(cls, rss: FloatArray, positions_m: FloatArray) -> Self:
        strongest, places = np.fmax.reduce(rss, axis=1), positions_m[:, :2]
        pedestal = _PEDESTAL * float(np.median(strongest))
        low, extent = places.min(axis=0), np.ptp(places, axis=0)
        span = max(extent.max(), 1e-3)
        levels, groups = np.log(rss + pedestal), pool_points(places, _MOST_POINTS)
        corner_m, cell_m = low - _MARGIN * span, (extent + 2 * _MARGIN * span) / (_SIDE - 1)
        pooled = group_means(levels, groups)
        centres = corner_m + _cell_steps() * cell_m
        surveyed, wanted = group_means(places - low, groups) / span, (centres - low) / span
        field = light_field(surveyed, pooled, pedestal, wanted)
        scatter = np.nanmean((levels - field.mean[_cells(places, corner_m, cell_m)]) ** 2)
        # Outside the survey, doubt excuses nothing: else any blocked reading would fit there.
        reach_m = extent / 2 + _REACH * span / np.sqrt(len(pooled))
        inside = (abs(centres - low - extent / 2) <= reach_m).all(axis=1, keepdims=True)
        spread = np.sqrt(np.maximum(field.variance * inside, scatter) + _LEAST_SPREAD**2)
        darkest = float(np.quantile(strongest, 0.02)) / _RANGE
        light = cls(
            corner_m,
            cell_m,
            float(span),
            field.mean.astype(np.float32),
            spread.astype(np.float32),
            pedestal,
            float(np.nanmin(rss)),
            reading_floor(rss),
            darkest,
            _RANGE * float(strongest.max()),
            _LIMITS[0],
        )
        sample = slice(None, None, len(rss) // _ROWS_FOR_LIMIT + 1)
        misfit = np.abs(light._misfit(rss[sample], light.cells(positions_m[sample]))).max(axis=1)
        return replace(light, limit=float(np.clip(1.2 * np.quantile(misfit, 0.99), *_LIMITS)))

    def cells(self, positions_m: FloatArray) -> IntArray:
        return _cells(positions_m, self.corner_m, self.cell_m)

    def expected_rss(self, positions_m: FloatArray) -> FloatArray:
        return self._rss(self.level[self.cells(positions_m)])

    def complete(self, rss: FloatArray) -> tuple[FloatArray, NDArray[np.str_]]:
        """RSS with each gap filled from the row's other LEDs, and a status for each row."""
        status, by_led = all_ok(len(rss)), rss.T.copy()
        strongest, weakest = np.fmax.reduce(by_led), np.fmin.reduce(by_led)
        if np.isnan(rss.min()):
            rss, present = rss.copy(), (rss >= 0).sum(axis=1)
            enough = present >= min(MIN_LEDS, rss.shape[1])
            status[~enough] = Status.TOO_FEW_LEDS.value
            rss[~enough] = self.pedestal
            for rows in _in_batches(np.flatnonzero(enough & (present < rss.shape[1]))):
                rss[rows], status[rows] = self._fill(rss[rows])
        if self.least > self.pedestal / 3:
            status[weakest < self.least / _RANGE] = Status.BLOCKED.value
        status[strongest <= max(self.darkest, self.floor)] = Status.BLOCKED.value
        status[strongest > self.brightest] = Status.NO_FIT.value
        return np.minimum(rss, self.brightest), status

    def judge(self, rss: FloatArray, positions_m: FloatArray, status: NDArray[np.str_]) -> None:
        """Set the status of rows that fit no cell. Most fit where they were located."""
        suspects, cells = np.arange(len(rss)), self.cells(positions_m)
        for again in (True, True, False):
            misfit = self._misfit(rss[suspects] if len(suspects) < len(rss) else rss, cells)
            if np.abs(misfit).max() <= self.limit:
                return
            far = (np.abs(misfit) > self.limit) @ np.ones(rss.shape[1], np.float32) > 0
            suspects, cells = suspects[far], cells[far]
            if again:
                cells = self._downhill(cells, misfit[far])
        for rows in _in_batches(suspects[status[suspects] == Status.OK.value]):
            centres = self.corner_m + _cell_steps() * self.cell_m
            apart2 = squared_distances(positions_m[rows, :2], centres)
            costs = self._costs(rss[rows]) + apart2 / (_STRAY_SHARE * self.span_m) ** 2
            misfit = self._misfit(rss[rows], costs.argmin(axis=1))
            too_dark, too_bright = -misfit.min(axis=1), misfit.max(axis=1)
            status[rows[too_bright > self.limit]] = Status.NO_FIT.value
            status[rows[too_dark > np.maximum(too_bright, self.limit)]] = Status.BLOCKED.value

    def _downhill(self, cells: IntArray, misfit: FloatArray) -> IntArray:
        """A short Gauss-Newton step along each axis, far cheaper than trying every cell."""
        steps = _cell_steps()[cells]
        for axis, slopes in enumerate(self._slopes):
            slope = slopes[cells]
            step = np.einsum("ij,ij->i", slope, misfit) / (
                np.einsum("ij,ij->i", slope, slope) + 1e-6
            )
            reach = 2 * _STRAY_SHARE * self.span_m / self.cell_m[axis]
            steps[:, axis] += step.clip(-reach, reach)
        return _cells(steps, np.zeros(2), np.ones(2))

    @cached_property
    def _slopes(self) -> list[FloatArray]:
        slopes = np.gradient(self.level.reshape(_SIDE, _SIDE, -1), axis=(0, 1))
        return [slope.reshape(self.level.shape) / self.spread for slope in slopes]

    def _levels(self, rss: FloatArray) -> FloatArray:
        return np.log((rss + self.pedestal).astype(np.float32))

    def _rss(self, levels: FloatArray) -> FloatArray:
        return np.maximum(np.exp(levels) - self.pedestal, self.least)

    def _misfit(self, rss: FloatArray, cells: IntArray) -> FloatArray:
        """In spreads; 0 for a missing reading."""
        misfit = (self._levels(rss) - self.level.take(cells, 0)) / self.spread.take(cells, 0)
        misfit[np.isnan(misfit)] = 0
        return misfit

    @cached_property
    def _cost_terms(self) -> FloatArray:
        level, weight = self.level.astype(float), self.spread.astype(float) ** -2
        return np.hstack([weight, -2 * weight * level, weight * level**2 - np.log(weight)]).T.copy()

    def _costs(self, rss: FloatArray) -> FloatArray:
        """Minus twice the log likelihood of each row in each cell."""
        levels = np.nan_to_num(self._levels(rss)).astype(float)
        return np.hstack([levels**2, levels, rss >= 0]) @ self._cost_terms

    def _fill(self, rss: FloatArray) -> tuple[FloatArray, NDArray[np.str_]]:
        costs = self._costs(rss)
        weights = np.maximum(costs.min(axis=1, keepdims=True) + _PLAUSIBLE_CHI2 - costs, 0)
        weights /= weights.sum(axis=1, keepdims=True)
        steps = _cell_steps()
        variance = weights @ (steps**2).sum(axis=1) - ((weights @ steps) ** 2).sum(axis=1)
        vague = variance > (_AMBIGUOUS_SHARE * _SIDE) ** 2
        filled = np.where(np.isnan(rss), self._rss(weights @ self.level), rss)
        return filled, np.where(vague, Status.AMBIGUOUS.value, Status.OK.value)


def _cells(positions_m: FloatArray, corner_m: FloatArray, cell_m: FloatArray) -> IntArray:
    column, row = (
        np.rint((positions_m[:, k] - corner_m[k]) / cell_m[k]).clip(0, _SIDE - 1) for k in range(2)
    )
    return (column * _SIDE + row).astype(np.intp)


@cache
def _cell_steps() -> FloatArray:
    return np.indices((_SIDE, _SIDE), dtype=float).reshape(2, -1).T


def _in_batches(rows: IntArray) -> list[IntArray]:
    return [rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE)]
