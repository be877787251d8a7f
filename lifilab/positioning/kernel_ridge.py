"""Regression on Gaussian bumps: the mean of a Gaussian process, held as plain arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lifilab.positioning.points import squared_distances
from lifilab.support.arrays import FloatArray

_CELLS_AT_ONCE = 1 << 16
_ROWS_A_STEP = 2000


@dataclass(frozen=True, eq=False)
class KernelRidge:
    centres: FloatArray
    length: float
    weights: FloatArray

    @classmethod
    def fit(
        cls, inputs: FloatArray, targets: FloatArray, length: float, noise: float, most: int
    ) -> Self:
        """Exact up to `most` rows. Past that, the first `most` are the centres for all of them.

        `noise` is a share of the signal's variance.
        """
        centres = inputs[:most].astype(float)
        among = _bumps(centres, centres, length)
        if len(inputs) <= most:
            weights = np.linalg.solve(among + noise * np.eye(len(among)), targets)
            return cls(centres, length, weights)
        # In the kernel's eigenbasis, because a smooth kernel is singular to working precision.
        eigenvalues, vectors = np.linalg.eigh(among)
        kept = eigenvalues > 1e-12 * eigenvalues[-1]
        whiten = vectors[:, kept] / np.sqrt(eigenvalues[kept])
        normal, right = noise * np.eye(kept.sum()), np.zeros((kept.sum(), targets.shape[1]))
        for start in range(0, len(inputs), _ROWS_A_STEP):
            basis = _bumps(inputs[start : start + _ROWS_A_STEP], centres, length) @ whiten
            normal += basis.T @ basis
            right += basis.T @ targets[start : start + _ROWS_A_STEP]
        return cls(centres, length, whiten @ np.linalg.solve(normal, right))

    def __call__(self, inputs: FloatArray) -> FloatArray:
        step = _CELLS_AT_ONCE // len(self.centres)
        parts = (inputs[start : start + step] for start in range(0, len(inputs), step))
        return np.concatenate([_bumps(p, self.centres, self.length) @ self.weights for p in parts])


def _bumps(inputs: FloatArray, centres: FloatArray, length: float) -> FloatArray:
    bumps = squared_distances(inputs.astype(float), centres)
    bumps *= -0.5 / length**2
    return np.exp(bumps, out=bumps)
