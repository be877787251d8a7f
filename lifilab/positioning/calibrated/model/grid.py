"""A regular grid over the room, and interpolation on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from lifilab.positioning.calibrated import constants as const
from lifilab.support.arrays import BoolArray, FloatArray, IntArray

# B-splines: a row for each power of the place within a cell, and a column for each coefficient.
_LINEAR = np.array([[1.0, 0], [-1, 1]])
_CUBIC = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


@dataclass(frozen=True, eq=False)
class Grid:
    """Evenly spaced nodes along x, y and z. A flat grid has one z."""

    x_m: FloatArray
    y_m: FloatArray
    z_m: FloatArray

    @classmethod
    def over(cls, low_m: FloatArray, high_m: FloatArray, step_m: float, leds: int) -> Self:
        """Nodes that cover a box, further apart than `step_m` only if memory demands it."""
        size = high_m - low_m
        while True:  # A cubic needs four nodes.
            counts = np.where(size > 0, np.maximum(np.ceil(size / step_m) + 1, 4), 1).astype(int)
            if counts.prod() * leds <= const.MAX_TABLE_CELLS:
                return cls(*map(np.linspace, low_m, high_m, counts))
            step_m *= 1.1

    @property
    def axes(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        return self.x_m, self.y_m, self.z_m

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @cached_property
    def spans(self) -> BoolArray:
        """(3,): the axes that have more than one node."""
        return np.array(self.shape) > 1

    @cached_property
    def box_m(self) -> FloatArray:
        return np.array([axis[[0, -1]] for axis in self.axes]).T

    @cached_property
    def steps_m(self) -> FloatArray:
        return np.array([axis[1] - axis[0] if len(axis) > 1 else 1.0 for axis in self.axes])

    def nodes_m(self) -> FloatArray:
        return np.stack(np.meshgrid(*self.axes, indexing="ij"), axis=3).reshape(-1, 3)

    def nearest(self, positions_m: FloatArray) -> IntArray:
        """(positions,): the number of the node that is nearest to each."""
        cells = np.round((positions_m - self.box_m[0]) / self.steps_m).astype(int)
        return np.ravel_multi_index(tuple(cells.T), self.shape, "clip")

    def spline(self, values: FloatArray) -> FloatArray:
        """Cubic B-spline coefficients through (nodes, channels), with one more on each side."""
        coefficients = values.reshape(*self.shape, -1)
        for axis, count in enumerate(self.shape):
            if count > 1:
                system = sum(w * np.eye(count, count + 2, k) for k, w in enumerate((1, 4, 1))) / 6
                end = np.pad([1.0, -3.0, 3.0, -1.0], (0, count - 2))  # It ends as a parabola.
                solver = np.linalg.inv(np.vstack([system, end, end[::-1]]))[:, :count]
                coefficients = np.moveaxis(np.tensordot(solver, coefficients, (1, axis)), 0, axis)
        return coefficients

    def positive_spline(self, values: FloatArray) -> FloatArray:
        """The values as their own coefficients, which smooths them a little but never dips."""
        pads = [(int(spans),) * 2 for spans in self.spans]
        return np.pad(values.reshape(*self.shape, -1), [*pads, (0, 0)], "edge")

    def interpolate(self, coefficients: FloatArray, positions_m: FloatArray) -> FloatArray:
        """A spline at (positions, 3), as (positions, channels). It is level outside the grid.

        scipy's splines take longer to import than `lifilab locate` takes to run.
        """
        flat = coefficients.reshape(-1, coefficients.shape[3])
        values = np.empty((len(positions_m), flat.shape[1]))
        step = const.CELLS_AT_ONCE // (4 ** self.spans.sum() * flat.shape[1]) + 1
        for start in range(0, len(values), step):
            nodes, weights = self._stencil(positions_m[start : start + step], _CUBIC)
            values[start : start + step] = np.vecmat(weights, flat.take(nodes, axis=0))
        return values

    def weights(self, positions_m: FloatArray) -> Any:
        """The sparse (positions, nodes) matrix of linear interpolation, level outside."""
        from scipy.sparse import csr_array

        nodes, weights = self._stencil(positions_m, _LINEAR)
        rows = np.arange(len(nodes) + 1) * nodes.shape[1]
        return csr_array((weights.ravel(), nodes.ravel(), rows), (len(nodes), np.prod(self.shape)))

    def _stencil(self, positions_m: FloatArray, basis: FloatArray) -> tuple[IntArray, FloatArray]:
        """The coefficients that make up each position's value, and their weights."""
        count, order = len(positions_m), np.arange(len(basis))
        nodes, weights = np.zeros((count, 1), int), np.ones((count, 1))
        for axis, values in zip(self.axes, positions_m.T, strict=True):
            if len(axis) > 1:
                place = np.interp(values, axis, np.arange(len(axis)))[:, None]
                cell = np.fmin(place, len(axis) - 2).astype(int)
                nodes = nodes[..., None] * (len(axis) + len(basis) - 2) + (cell + order)[:, None]
                weights = weights[..., None] * ((place - cell) ** order @ basis)[:, None]
                nodes, weights = nodes.reshape(count, -1), weights.reshape(count, -1)
        return nodes, weights

    def squared_gradient(self, values: FloatArray) -> FloatArray:
        """Of (nodes, channels), per m²."""
        cube, axes = values.reshape(*self.shape, -1), np.flatnonzero(self.spans).tolist()
        squares = [np.gradient(cube, self.steps_m[axis], axis=axis) ** 2 for axis in axes]
        return np.sum(squares, axis=0).reshape(values.shape)
