"""How the light departs from the lamps' model, and the transform that makes that white noise.

Errors have two parts: a smooth map over the room, from reflections and wrongly stated LEDs, and an
AR(1) process in time, from tilt, shadows and noise. A clock offset resembles neither.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.fft import dct, idct
from scipy.spatial.distance import cdist

from lifilab.support.arrays import BoolArray, FloatArray, IntArray

_MAP_SCALE_M = 1.0  # Ceiling lights vary over about half the ceiling's height.
_MOST_BUMPS = 250
_MAP_WEIGHTS = np.append(0, np.logspace(-3, 8, 23))  # The map's variance over the noise's.
_MOST_MEMORY = 0.995


@dataclass(frozen=True)
class Whitener:
    """`memory` is the correlation from one row to the next, except into the rows `gaps`.

    The map is taken out along the orthonormal columns of `directions`, by the shares `removed`.
    """

    memory: float
    gaps: IntArray
    directions: FloatArray
    removed: FloatArray

    @classmethod
    def plain(cls, rows: int) -> Self:
        return cls(0.0, np.zeros(0, int), np.zeros((rows, 0)), np.zeros(0))

    def __call__(self, errors: FloatArray) -> FloatArray:
        innovations = self.innovations(errors)
        along = self.removed[:, None] * (self.directions.T @ innovations)
        return innovations - self.directions @ along

    def innovations(self, errors: FloatArray) -> FloatArray:
        """The filter that whitens AR(1) noise, but without its delay.

        Under a robust loss, the usual one-sided filter turns shadows into a bias of the offset.
        """
        if not self.memory:
            return errors
        stretches = []
        for stretch in np.split(errors, self.gaps):
            half_angles = np.pi / 2 * np.arange(len(stretch))[:, None] / len(stretch)
            gains = np.sqrt((1 - self.memory) ** 2 + 4 * self.memory * np.sin(half_angles) ** 2)
            stretches.append(idct(gains * dct(stretch, axis=0), axis=0))
        return np.concatenate(stretches)


def fit_whitener(
    errors: FloatArray, positions_m: FloatArray, follows: BoolArray
) -> tuple[Whitener, FloatArray]:
    """From errors (rows, signals). Also gives the map's part of them.

    `follows` (rows,) marks each row that comes one step after the row before it.
    """
    bumps = _bumps(positions_m)
    plain = Whitener.plain(len(errors))
    left = errors - _with_map(plain, bumps, errors)[1]
    pairs, squares = (left * np.roll(left, 1, axis=0))[follows].sum(), (left[follows] ** 2).sum()
    memory = float(np.clip(pairs / (squares + 1e-300), 0, _MOST_MEMORY))
    return _with_map(
        replace(plain, memory=memory, gaps=np.flatnonzero(~follows)[1:]), bumps, errors
    )


def _with_map(
    whitener: Whitener, bumps: FloatArray, errors: FloatArray
) -> tuple[Whitener, FloatArray]:
    """Ridge regression on the bumps, along the principal axes of their innovations."""
    design, innovations = whitener.innovations(bumps), whitener.innovations(errors)
    variances, axes = np.linalg.eigh(design.T @ design)
    kept = variances > 1e-10 * variances[-1]
    variances, axes = variances[kept], axes[:, kept] / np.sqrt(variances[kept])
    directions = design @ axes
    along = directions.T @ innovations
    remaining = 1 / (1 + _map_weight(variances, along, innovations) * variances)
    mapped = bumps @ (axes @ ((1 - remaining)[:, None] * along))
    return replace(whitener, directions=directions, removed=1 - np.sqrt(remaining)), mapped


def _map_weight(variances: FloatArray, along: FloatArray, innovations: FloatArray) -> float:
    """The one with the greatest marginal likelihood."""
    growth = 1 + _MAP_WEIGHTS[:, None] * variances
    squares = (innovations**2).sum() - (1 - 1 / growth) @ (along**2).sum(axis=1)
    cost = len(innovations) * np.log(squares.clip(1e-300)) + np.log(growth).sum(axis=1)
    return float(_MAP_WEIGHTS[cost.argmin()])


def _bumps(positions_m: FloatArray) -> FloatArray:
    """(rows, bumps): Gaussians about one position in each cell of a grid that the track visits."""
    scale_m = _MAP_SCALE_M
    while True:
        _, rows = np.unique(np.rint(2 * positions_m / scale_m), axis=0, return_index=True)
        if len(rows) <= _MOST_BUMPS:
            return np.exp(-cdist(positions_m, positions_m[rows], "sqeuclidean") / scale_m**2)
        scale_m *= 1.2
