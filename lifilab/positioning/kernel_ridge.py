"""Kernel ridge regression with an RBF kernel: a Gaussian process's mean, held as plain arrays."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from lifilab.positioning.points import squared_distances
from lifilab.support.arrays import FloatArray

_CELLS_AT_ONCE = 1 << 16  # So that a part of the kernel matrix stays in the cache.
_ROWS_A_STEP = 2000  # Bounds the memory that fitting takes.


@dataclass(frozen=True, eq=False)
class KernelRidge:
    """Maps (rows, inputs) to (rows, outputs), by `weights` (centres, outputs) on its kernels."""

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
        if len(inputs) > most:
            return cls.fit_each(inputs, targets, length, [noise], centres, np.ones(len(inputs)))[0]
        among = _rbf(centres, centres, length) + noise * np.eye(len(centres))
        return cls(centres, length, np.linalg.solve(among, targets))

    @classmethod
    def fit_each(
        cls,
        inputs: FloatArray,
        targets: FloatArray,
        length: float,
        noises: Iterable[float],
        centres: FloatArray,
        row_weights: FloatArray,
    ) -> list[Self]:
        """A weighted regression on these centres for each noise, at about the cost of one."""
        # In the kernel's eigenbasis, because a smooth kernel is singular to working precision.
        eigenvalues, vectors = np.linalg.eigh(_rbf(centres, centres, length))
        kept = eigenvalues > 1e-12 * eigenvalues[-1]
        whiten, identity = vectors[:, kept] / np.sqrt(eigenvalues[kept]), np.eye(kept.sum())
        normal, right = 0 * identity, np.zeros((kept.sum(), targets.shape[1]))
        for start in range(0, len(inputs), _ROWS_A_STEP):
            rows = slice(start, start + _ROWS_A_STEP)
            basis = _rbf(inputs[rows], centres, length) @ whiten
            normal += basis.T * row_weights[rows] @ basis
            right += basis.T * row_weights[rows] @ targets[rows]
        solutions = (np.linalg.solve(normal + noise * identity, right) for noise in noises)
        return [cls(centres, length, whiten @ solution) for solution in solutions]

    def __call__(self, inputs: FloatArray) -> FloatArray:
        step = _CELLS_AT_ONCE // len(self.centres)
        parts = (inputs[start : start + step] for start in range(0, len(inputs), step))
        return np.concatenate([_rbf(p, self.centres, self.length) @ self.weights for p in parts])


def _rbf(inputs: FloatArray, centres: FloatArray, length: float) -> FloatArray:
    values = squared_distances(inputs.astype(float), centres)
    values *= -0.5 / length**2
    return np.exp(values, out=values)
