"""Position errors, and the statistics that sum them up."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lifilab.core.fixes import Fixes
from lifilab.support.arrays import FloatArray, IntArray

CLOSE_M = 0.05
WRONG_RADII, LEAST_WRONG_M = 2, 0.03
"""A fix is wrong if it is off by more than this many times its `r95`, and this many metres."""
_CDF_STEPS = 1000  # Finer than a figure shows.
_BLOCKS, _RESAMPLES = 30, 2000  # Of the bootstrap: long blocks, yet enough of them to resample.


class ErrorStatistics(NamedTuple):
    """Errors are those of the located rows; the two shares are of all rows."""

    mean_m: float
    median_m: float
    p80_m: float
    p95_m: float
    max_m: float
    under_5_cm: float
    not_located: float
    rows: int

    def __repr__(self) -> str:
        return (
            f"ErrorStatistics(mean {100 * self.mean_m:.3g} cm, "
            f"median {100 * self.median_m:.3g} cm, P95 {100 * self.p95_m:.3g} cm, "
            f"{self.not_located:.1%} of {self.rows:,} not located)"
        )


class ErrorBarStatistics(NamedTuple):
    """How well `r95` held: the share of located rows within it, and of all rows that are wrong."""

    median_r95_m: float
    within_r95: float
    wrong: float


def horizontal_errors(fixes: Fixes, truth_m: FloatArray) -> FloatArray:
    """(rows,) in metres, against `truth_m` (rows, 2 or 3); NaN where a row was not located."""
    return np.hypot(*(fixes.position_m[:, k] - truth_m[:, k] for k in range(2)))


def error_statistics(errors_m: ArrayLike) -> ErrorStatistics:
    """Of errors (rows,) in metres, in which NaN stands for a row that was not located."""
    errors = np.ravel(np.asarray(errors_m, float))
    located, rows = errors[~np.isnan(errors)], len(errors)
    sample = located if len(located) else np.full(1, np.nan)
    median, p80, p95, worst = np.quantile(sample, [0.5, 0.8, 0.95, 1]).tolist()
    close, lost = np.count_nonzero(located < CLOSE_M), rows - len(located)
    shares = float(close / max(rows, 1)), lost / max(rows, 1)
    return ErrorStatistics(float(sample.mean()), median, p80, p95, worst, *shares, rows)


def error_bar_statistics(errors_m: FloatArray, r95_m: FloatArray) -> ErrorBarStatistics:
    """Both are (rows,), in metres."""
    if not (located := ~np.isnan(errors_m)).any():
        return ErrorBarStatistics(np.nan, np.nan, 0.0)
    wrong = errors_m > np.maximum(WRONG_RADII * r95_m, LEAST_WRONG_M)
    within = (errors_m <= r95_m)[located]
    return ErrorBarStatistics(*map(float, (np.median(r95_m[located]), within.mean(), wrong.mean())))


def error_cdf(errors_m: FloatArray) -> tuple[FloatArray, FloatArray]:
    """At most 1,000 errors in rising order, and the share of all rows that are within each."""
    located = np.sort(errors_m[~np.isnan(errors_m)])
    ranks = np.linspace(0, len(located) - 1, min(len(located), _CDF_STEPS)).astype(int)
    return located[ranks], (ranks + 1) / errors_m.size


def confidence_intervals(errors_m: FloatArray, points: IntArray, seed: int = 0) -> dict[str, float]:
    """95% intervals of the mean, median and P95, under keys such as "mean_low_m" and "p95_high_m".

    `points` (rows,) numbers the places in the order that they were visited. Readings of one place
    are not independent, and nor are neighbours along a track. So this is a block bootstrap: it
    resamples up to 30 runs of consecutive places. It covers the choice of test points alone.
    """
    located = ~np.isnan(errors_m)
    errors, places = errors_m[located], np.unique(points[located], return_inverse=True)[1]
    count = min(_BLOCKS, places.max(initial=0) + 1)
    samples = dict.fromkeys(("mean", "median", "p95"), np.full(1, np.nan))
    if count > 1:
        blocks, levels = places * count // (places.max() + 1), error_cdf(errors)[0]
        histograms = np.zeros((count, len(levels)))
        np.add.at(histograms, (blocks, levels.searchsorted(errors)), 1)
        draws = np.random.default_rng(seed).multinomial(count, [1 / count] * count, _RESAMPLES)
        within = draws @ histograms.cumsum(axis=1)
        samples["mean"] = draws @ np.bincount(blocks, errors) / within[:, -1]
        for name, share in (("median", 0.5), ("p95", 0.95)):
            samples[name] = levels[(within >= share * within[:, -1:]).argmax(axis=1)]
    return {
        f"{name}_{end}_m": float(np.quantile(values, share))
        for name, values in samples.items()
        for end, share in (("low", 0.025), ("high", 0.975))
    }
