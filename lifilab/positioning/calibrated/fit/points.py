"""A survey as the fit wants it: one entry for each point, with repeated readings averaged."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lifilab.core.readings import Readings
from lifilab.optics.lambertian import UP
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.points import group_means, point_numbers, reading_floors
from lifilab.support.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class SurveyPoints:
    """`rss` and `scatter` are (LEDs, points), and `floors` has one value for each LED.

    `scatter` is the variance of the `counts` readings about their mean, and `rows` holds the first
    row of each point in the survey. `first_rss` is that row by itself.
    """

    positions_m: FloatArray
    normals: FloatArray
    rss: FloatArray
    scatter: FloatArray
    counts: IntArray
    rows: IntArray
    floors: FloatArray
    first_rss: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def censored(self) -> BoolArray:
        """Readings that only say "at most this"."""
        return self.rss <= self.floors[:, None] * (1 + const.FLOOR_TOLERANCE)

    @property
    def lit(self) -> BoolArray:
        return ~self.censored & ~np.isnan(self.rss)

    @property
    def single_rss(self) -> FloatArray:
        """One reading of each point: as noisy as a later frame, which a mean of repeats is not."""
        return self.rss if self.first_rss is None else self.first_rss

    def take(self, index: Any) -> Self:
        return replace(
            self,
            positions_m=self.positions_m[index],
            normals=self.normals[index],
            rss=self.rss[:, index],
            scatter=self.scatter[:, index],
            counts=self.counts[index],
            rows=self.rows[index],
            first_rss=self.single_rss[:, index],
        )

    def of_leds(self, kept: BoolArray, scales: FloatArray) -> Self:
        """Only these LEDs, each divided by its scale."""
        return replace(
            self,
            rss=self.rss[kept] / scales[:, None],
            scatter=self.scatter[kept] / scales[:, None] ** 2,
            floors=self.floors[kept] / scales,
            first_rss=self.single_rss[kept] / scales[:, None],
        )


def surveyed_height(survey: Readings, height_m: float) -> float:
    """The points' median z, or `height_m` where that is as good as the same."""
    assert survey.positions_m is not None
    median_m = float(np.nanmedian(survey.positions_m[:, 2]))
    return median_m if abs(median_m - height_m) > const.SAME_HEIGHT_M else height_m


def is_labelled(readings: Readings) -> bool:
    """Whether any row has a position."""
    return readings.positions_m is not None and not np.isnan(readings.positions_m).all()


def gather(survey: Readings) -> SurveyPoints:
    """The survey's labelled rows, in the order in which their points were first read."""
    assert survey.positions_m is not None
    rows = np.flatnonzero(~np.isnan(survey.positions_m[:, 0]) & (survey.rss > 0).any(axis=1))
    rss, positions = survey.rss[rows], survey.positions_m[rows]
    normals = unit_normals(survey)[rows]
    groups = _combine(point_numbers(positions), point_numbers(normals * const.SAME_FACING))
    groups = _combine(groups, _unlike_the_first(rss, groups))
    _, first, counts = np.unique(groups, return_index=True, return_counts=True)
    means = group_means(rss, groups)
    with np.errstate(invalid="ignore", divide="ignore"):
        scatter = group_means((rss - means[groups]) ** 2, groups).T * counts / (counts - 1)
    poses, floors = (positions[first], normals[first]), reading_floors(rss[first])
    points = SurveyPoints(*poses, means.T, scatter, counts, rows[first], floors, rss[first].T)
    return points.take(np.argsort(first))


def unit_normals(readings: Readings) -> FloatArray:
    """(rows, 3): the receiver's facing, straight up where it is not given."""
    if readings.normals is None:
        return np.tile(UP, (len(readings), 1))
    lengths = np.linalg.norm(readings.normals, axis=1, keepdims=True)
    known = np.isfinite(lengths) & (lengths > 0)
    return np.where(known, readings.normals / np.where(known, lengths, 1), UP)


def representatives(places: FloatArray, count: int, seed: int) -> IntArray:
    """Up to `count` rows that cover the ground evenly, without seeking out every oddity."""
    drawn = np.sort(
        np.random.default_rng(seed).permutation(len(places))[: const.DRAWN_PER_KEPT * count]
    )
    return drawn[spread_evenly(places[drawn], count)]


def spread_evenly(positions_m: FloatArray, count: int) -> IntArray:
    """Up to `count` rows, each as far as can be from those before it."""
    if len(positions_m) <= count:
        return np.arange(len(positions_m))
    columns = np.ascontiguousarray(positions_m.T)
    nearest, chosen = np.full(len(positions_m), np.inf), [0]
    while len(chosen) < count:
        nearest = np.minimum(nearest, np.sum((columns - columns[:, chosen[-1], None]) ** 2, axis=0))
        nearest[chosen[-1]] = -1
        chosen.append(int(nearest.argmax()))
    return np.sort(chosen)


def _combine(first: IntArray, second: IntArray) -> IntArray:
    return np.unique(first * (second.max(initial=0) + 1) + second, return_inverse=True)[1]


def _unlike_the_first(rss: FloatArray, groups: IntArray) -> IntArray:
    """1 for a row that cannot be a repeat of its group's first, as when a typo joins two points."""
    values = np.sqrt(rss)
    first = values[np.unique(groups, return_index=True)[1][groups]]
    gaps = np.sqrt(np.nansum((values - first) ** 2, axis=1) / np.nansum(values**2, axis=1))
    repeats = gaps[gaps > 0]
    usual = np.median(repeats) if len(repeats) >= const.MIN_REPEATS else 0.0
    return (gaps > max(const.DIFFERENT_PLACE, const.DIFFERENT_PLACE_MEDIANS * usual)).astype(int)
