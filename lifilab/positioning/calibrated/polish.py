"""A last correction to fixes, learned from a large survey.

Hundreds of points show what a model of the light cannot: where the receiver tends to be, and how
the errors of different LEDs go together. Kernel ridge regression from a reading to the error of its
fix takes that up. Its width and strength are chosen on points that were held back.
"""

from dataclasses import dataclass, replace

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.support.arrays import BoolArray, FloatArray

_CENTRES = 384
_LEAST_POINTS = 100
_WIDTHS = np.array([0.3, 1.0, 3.0])  # Squared, in median squared distances between readings.
_RIDGES = np.reshape([0.02, 0.2, 2, 30, 1000], (-1, 1, 1))  # The last amounts to no correction.
_LARGEST = 0.6  # Of a fix's r95.


@dataclass(frozen=True, eq=False)
class Polish:
    """A reading further than `range2` (squared) from every centre is unfamiliar, and left alone."""

    centres: FloatArray
    weights: FloatArray
    width2: float
    range2: float

    def apply(self, roots: FloatArray, fixes: Fixes) -> Fixes:
        distance2 = _distances2(_levels(roots), self.centres)
        shifts = np.einsum("nc,kc->nk", np.exp(-distance2 / self.width2), self.weights)
        sizes = np.sqrt(np.einsum("nk,nk->n", shifts, shifts))
        shifts *= np.minimum(_LARGEST * fixes.r95_m / (sizes + 1e-30), 1)[:, None]
        familiar = distance2.min(axis=1, keepdims=True) <= self.range2
        return replace(fixes, position_m=fixes.position_m + np.where(familiar, shifts, 0))


def learn_polish(
    roots: FloatArray, trial_errors_m: FloatArray, final_errors_m: FloatArray, held: BoolArray
) -> Polish | None:
    """Errors are truth less fix. The trial's are from a table made without the `held` rows.

    Rows come in a random order.
    """
    usable = ~np.isnan(roots.sum(axis=1) + trial_errors_m[:, 0] + final_errors_m[:, 0])
    levels, held = _levels(roots[usable]), held[usable]
    trial, final = trial_errors_m[usable], final_errors_m[usable]
    if len(levels) < _LEAST_POINTS or not held.any():
        return None
    centres = np.flatnonzero(~held)[:_CENTRES]
    distance2, sizes = _distances2(levels, levels[centres]), np.linalg.norm(trial, axis=1)
    trust = 1 / (1 + (sizes / (4 * np.median(sizes) + 1e-12)) ** 2)

    def fitted(width2: float, errors: FloatArray, counted: FloatArray) -> FloatArray:
        """(ridges, centres, 3)"""
        features = np.exp(-distance2 / width2)
        weighted, prior = features.T * counted, features[centres] + 1e-6 * np.eye(len(centres))
        return np.linalg.solve(weighted @ features + _RIDGES * prior, weighted @ errors)

    def losses(width2: float) -> FloatArray:
        shifts = np.exp(-distance2[held] / width2) @ fitted(width2, trial, trust * ~held)
        return np.linalg.norm(trial[held] - shifts, axis=2) @ trust[held]

    widths2 = np.median(distance2) * _WIDTHS
    width, ridge = divmod(int(np.argmin([losses(each) for each in widths2])), len(_RIDGES))
    weights = fitted(widths2[width], final, trust)[ridge]
    range2 = 1.5 * float(np.quantile(distance2[held].min(axis=1), 0.98))
    return Polish(levels[centres], weights.T.copy(), float(widths2[width]), range2)


def _levels(roots: FloatArray) -> FloatArray:
    return np.ascontiguousarray(np.log(roots + 0.05))


def _distances2(levels: FloatArray, centres: FloatArray) -> FloatArray:
    """Not by a matrix product, whose rounding would depend on how a batch was split."""
    table = -2 * np.einsum("nl,cl->nc", levels, centres)
    table += np.einsum("nl,nl->n", levels, levels)[:, None]
    return table + np.einsum("cl,cl->c", centres, centres)
