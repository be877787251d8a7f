"""A last correction to fixes, learned from a large survey.

Hundreds of points show what a model of the light cannot: where the receiver tends to be, and how
the errors of different LEDs go together. Kernel ridge regression from a reading to the error of its
fix takes that up. Its length and ridge are chosen on points that were held back.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.kernel_ridge import KernelRidge
from lifilab.positioning.points import squared_distances
from lifilab.support.arrays import BoolArray, FloatArray


@dataclass(frozen=True, eq=False)
class Correction:
    """A reading whose squared distance from every centre is over `range2` is left alone."""

    regression: KernelRidge
    range2: float

    @classmethod
    def learn(
        cls, sqrt_rss: FloatArray, trial_m: FloatArray, final_m: FloatArray, held: BoolArray
    ) -> Self | None:
        """From the errors, truth less fix, of two tables. Rows come in a random order.

        The trial's table was made without the `held` rows.
        """
        usable = ~np.isnan(sqrt_rss.sum(axis=1) + trial_m[:, 0] + final_m[:, 0])
        inputs, held, trial_m = _features(sqrt_rss[usable]), held[usable], trial_m[usable]
        if len(inputs) < const.MIN_CORRECTION_POINTS or held.all() or not held.any():
            return None
        sizes, centres = np.linalg.norm(trial_m, axis=1), inputs[~held][: const.CORRECTION_CENTRES]
        weights = 1 / (1 + (sizes / (const.CORRECTION_CAUCHY * np.median(sizes) + const.TINY)) ** 2)
        distance2 = squared_distances(inputs[held], centres)
        trials, ridges = [], const.CORRECTION_RIDGES
        for length in np.sqrt(np.median(distance2) * const.CORRECTION_LENGTHS2):
            fits = KernelRidge.fit_each(inputs, trial_m, length, ridges, centres, weights * ~held)
            for ridge, fit in zip(ridges, fits, strict=True):
                errors = np.linalg.norm(trial_m[held] - fit(inputs[held]), axis=1)
                trials.append((errors @ weights[held], length, ridge))
        _, length, ridge = min(trials)
        (final,) = KernelRidge.fit_each(inputs, final_m[usable], length, [ridge], centres, weights)
        nearest = np.quantile(distance2.min(axis=1), const.FAMILIAR_QUANTILE)
        return cls(final, const.FAMILIAR_RANGE * float(nearest))

    def apply(self, sqrt_rss: FloatArray, fixes: Fixes) -> Fixes:
        inputs = _features(sqrt_rss)
        shifts = self.regression(inputs)
        limit = const.MAX_CORRECTION * fixes.r95_m / (np.linalg.norm(shifts, axis=1) + const.TINY)
        familiar = squared_distances(inputs, self.regression.centres).min(axis=1) <= self.range2
        shifts = np.where(familiar[:, None], shifts * np.minimum(limit, 1)[:, None], 0)
        return replace(fixes, position_m=fixes.position_m + shifts)


def _features(sqrt_rss: FloatArray) -> FloatArray:
    return np.log(sqrt_rss + const.CORRECTION_PEDESTAL)
