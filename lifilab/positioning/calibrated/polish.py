"""A last correction to fixes, learned from a large survey.

Hundreds of points show what a model of the light cannot: where the receiver tends to be, and how
the errors of different LEDs go together. Kernel ridge regression from a reading to the error of its
fix takes that up. It is kept only if it helps points that were held back.
"""

from dataclasses import dataclass, replace

import numpy as np

from lifilab.arrays import BoolArray, FloatArray
from lifilab.positioning.fixes import Fixes

_CENTRES = 128
_MOST_POINTS = 10_000
_WIDTHS = (0.3, 1.0, 3.0)  # Squared, in median squared distances between readings.
_RIDGES = (0.02, 0.2, 2.0, 20.0)
_WORTH_IT = 0.99
_LARGEST = 0.6  # Of a fix's r95.


@dataclass(frozen=True, eq=False)
class Polish:
    """A reading further than `range2` (squared) from every centre is unfamiliar, and left alone."""

    centres: FloatArray
    weights: FloatArray
    width2: float
    range2: float

    def apply(self, roots: FloatArray, fixes: Fixes) -> Fixes:
        distance2 = _distances2(np.ascontiguousarray(roots), self.centres)
        shifts = np.einsum("nc,kc->nk", np.exp(-distance2 / self.width2), self.weights)
        sizes = np.sqrt(np.einsum("nk,nk->n", shifts, shifts))
        shifts *= np.minimum(_LARGEST * fixes.r95_m / (sizes + 1e-30), 1)[:, None]
        familiar = distance2.min(axis=1, keepdims=True) <= self.range2
        return replace(fixes, position_m=fixes.position_m + np.where(familiar, shifts, 0))


def learn_polish(roots: FloatArray, errors_m: FloatArray, held: BoolArray) -> Polish | None:
    """`errors_m` is truth less fix. Rows come in a random order."""
    usable = np.flatnonzero(~np.isnan(roots.sum(axis=1) + errors_m[:, 0]))[:_MOST_POINTS]
    roots, errors, held = roots[usable], errors_m[usable], held[usable]
    if held.sum() < 25:
        return None
    centres = np.ascontiguousarray(roots[~held][:_CENTRES])
    distance2, sizes = _distances2(roots, centres), np.linalg.norm(errors, axis=1)
    trust = 1 / (1 + (sizes / (4 * np.median(sizes) + 1e-12)) ** 2)

    def solve(width2: float, ridge: float, rows: BoolArray) -> FloatArray:
        features = np.exp(-distance2[rows] / width2)
        prior = np.exp(-_distances2(centres, centres) / width2) + 1e-6 * np.eye(len(centres))
        weighted = features.T * trust[rows]
        return np.linalg.solve(weighted @ features + ridge * prior, weighted @ errors[rows])

    def left_over(width2: float, ridge: float) -> float:
        shifts = np.exp(-distance2[held] / width2) @ solve(width2, ridge, ~held)
        return float(np.linalg.norm(errors[held] - shifts, axis=1) @ trust[held])

    usual2 = float(np.median(distance2))
    error, width2, ridge = min(
        (left_over(w * usual2, r), w * usual2, r) for w in _WIDTHS for r in _RIDGES
    )
    if error > _WORTH_IT * sizes[held] @ trust[held]:
        return None
    range2 = 1.5 * float(np.quantile(distance2[held].min(axis=1), 0.98))
    return Polish(centres, solve(width2, ridge, sizes >= 0).T.copy(), width2, range2)


def _distances2(roots: FloatArray, centres: FloatArray) -> FloatArray:
    """Not by a matrix product, whose rounding would depend on how a batch was split."""
    table = -2 * np.einsum("nl,cl->nc", roots, centres)
    table += np.einsum("nl,nl->n", roots, roots)[:, None]
    return table + np.einsum("cl,cl->c", centres, centres)
