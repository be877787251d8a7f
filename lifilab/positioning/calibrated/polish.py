"""A last correction to fixes, learned from a large survey.

Hundreds of points show what a model of the light cannot: where the receiver tends to be, and how
the errors of different LEDs go together. Kernel ridge regression from a reading to the error of its
fix takes that up. Its width and strength are chosen by leaving out each point in turn.
"""

from dataclasses import dataclass, replace

import numpy as np

from lifilab.arrays import FloatArray
from lifilab.positioning.fixes import Fixes

_CENTRES = 384
_LEAST_POINTS, _MOST_POINTS = 100, 6000
_WIDTHS = np.array([0.3, 1.0, 3.0])  # Squared, in median squared distances between readings.
_RIDGES = (0.02, 0.2, 2.0, 30.0, 1000.0)  # The last amounts to no correction.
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


def learn_polish(roots: FloatArray, errors_m: FloatArray) -> Polish | None:
    """`errors_m` is truth less fix. Rows come in a random order."""
    usable = np.flatnonzero(~np.isnan(roots.sum(axis=1) + errors_m[:, 0]))[:_MOST_POINTS]
    if len(usable) < _LEAST_POINTS:
        return None
    levels, errors = _levels(roots[usable]), errors_m[usable]
    count = min(_CENTRES, 2 * len(levels) // 3)
    distance2, sizes = _distances2(levels, levels[:count]), np.linalg.norm(errors, axis=1)
    trust = 1 / (1 + (sizes / (4 * np.median(sizes) + 1e-12)) ** 2)
    range2 = 1.5 * float(np.quantile(distance2[count:].min(axis=1), 0.98))
    least, best = np.inf, None
    for width2 in np.median(distance2) * _WIDTHS:
        features = np.exp(-distance2 / width2)
        weighted = features.T * trust
        gram, prior = weighted @ features, features[:count] + 1e-6 * np.eye(count)
        for ridge in _RIDGES:
            solver = np.linalg.solve(gram + ridge * prior, weighted)
            weights, leverage = solver @ errors, np.einsum("nc,cn->n", features, solver)
            left_out = np.linalg.norm(errors - features @ weights, axis=1) / (1 - leverage)
            if left_out @ trust < least:
                least = left_out @ trust
                best = Polish(levels[:count], weights.T.copy(), float(width2), range2)
    return best


def _levels(roots: FloatArray) -> FloatArray:
    return np.ascontiguousarray(np.log(roots + 0.05))


def _distances2(levels: FloatArray, centres: FloatArray) -> FloatArray:
    """Not by a matrix product, whose rounding would depend on how a batch was split."""
    table = -2 * np.einsum("nl,cl->nc", levels, centres)
    table += np.einsum("nl,nl->n", levels, levels)[:, None]
    return table + np.einsum("cl,cl->c", centres, centres)
