"""Smooth random functions of place, direction or time."""

import numpy as np

from lifilab.support.arrays import FloatArray

_WAVES = 24  # Enough that their sum is close to normal, and does not visibly repeat.


class RandomField:
    """`count` independent functions of `dimensions` variables, each with mean 0 and variance 1.

    Each is a sum of random plane waves (random Fourier features), so the correlation between
    points r apart is about exp(-r² / (2 length²)).
    """

    def __init__(
        self, count: int, dimensions: int, length: float, random: np.random.Generator
    ) -> None:
        self._wavenumbers = random.normal(0, 1 / length, (count, dimensions, _WAVES))
        self._phases = random.uniform(0, 2 * np.pi, (count, _WAVES))

    def __call__(self, points: FloatArray) -> FloatArray:
        """(rows, count), at points that are (rows, count, dimensions) or (rows, 1, dimensions)."""
        angles = points.swapaxes(0, 1) @ self._wavenumbers + self._phases[:, None]
        return np.cos(angles).sum(axis=2).T * np.sqrt(2 / _WAVES)
