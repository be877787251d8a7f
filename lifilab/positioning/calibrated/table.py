"""The fitted light over the room, as a cubic spline that is quick to search."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.positioning.calibrated.polish import Polish
from lifilab.positioning.calibrated.spreads import noise_terms
from lifilab.positioning.calibrated.verdict import judge
from lifilab.support.arrays import FloatArray

_ROWS_AT_ONCE = 20_000
_MOST_CELLS = 3_000_000
_STARTS_PER_REACH = 4.5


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
        while True:
            counts = np.where(size > 0, np.maximum(np.ceil(size / step_m) + 1, 4), 1).astype(int)
            if counts.prod() * leds <= _MOST_CELLS:
                return cls(*map(np.linspace, low_m, high_m, counts))
            step_m *= 1.1

    @property
    def axes(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        return self.x_m, self.y_m, self.z_m

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @property
    def box_m(self) -> FloatArray:
        return np.array([axis[[0, -1]] for axis in self.axes]).T

    @property
    def steps_m(self) -> FloatArray:
        return np.array([axis[1] - axis[0] if len(axis) > 1 else 1.0 for axis in self.axes])

    def nodes_m(self) -> FloatArray:
        return np.stack(np.meshgrid(*self.axes, indexing="ij"), axis=3).reshape(-1, 3)

    def spline(self, values: FloatArray) -> FloatArray:
        """B-spline coefficients through (nodes, channels), with one more on each side."""
        coefficients = values.reshape(*self.shape, -1)
        for axis, count in enumerate(self.shape):
            if count > 1:
                system = sum(w * np.eye(count, count + 2, k) for k, w in enumerate((1, 4, 1))) / 6
                # Both ends continue as parabolas.
                end = np.pad([1.0, -3.0, 3.0, -1.0], (0, count - 2))
                solver = np.linalg.inv(np.vstack([system, end, end[::-1]]))[:, :count]
                coefficients = np.moveaxis(np.tensordot(solver, coefficients, (1, axis)), 0, axis)
        return np.ascontiguousarray(coefficients)

    def weights(self, positions_m: FloatArray) -> Any:
        """The sparse (positions, nodes) matrix of linear interpolation, level past the edges."""
        from scipy.sparse import csr_array

        count = len(positions_m)
        nodes, weights = np.zeros((count, 1), int), np.ones((count, 1))
        for axis, values in zip(self.axes, positions_m.T, strict=True):
            if len(axis) > 1:
                place = np.interp(values, axis, np.arange(len(axis)))[:, None]
                cell = np.minimum(place.astype(int), len(axis) - 2)
                nodes = np.hstack([nodes * len(axis) + cell + side for side in (0, 1)])
                weights = np.hstack([weights * (cell + 1 - place), weights * (place - cell)])
        rows = np.arange(count + 1) * nodes.shape[1]
        return csr_array((weights.ravel(), nodes.ravel(), rows), (count, np.prod(self.shape)))

    def slopes2(self, values: FloatArray) -> FloatArray:
        """The squared gradient of (nodes, channels), per m²."""
        cube = values.reshape(*self.shape, -1)
        solid = [axis for axis, count in enumerate(self.shape) if count > 1]
        squares = [np.gradient(cube, self.steps_m[axis], axis=axis) ** 2 for axis in solid]
        return np.sum(squares, axis=0).reshape(values.shape)


@dataclass(frozen=True, eq=False)
class LightTable:
    """All that locating needs.

    At each node of the grid, `roots` and `doubts` hold every LED's root for an upright receiver and
    the variance of the model's error in it. `shared` holds the variances of a reading's common gain
    and of its displacement. `noise` multiplies `noise_terms`. `area_m` is where the receiver is
    expected to be, and `margin_m` how far from there is no surprise.
    """

    grid: Grid
    roots: FloatArray
    doubts: FloatArray
    shared: FloatArray
    noise: FloatArray
    wobble: float
    units: FloatArray
    floors: FloatArray
    leds_m: FloatArray
    exponent: float
    fov_deg: float
    area_m: FloatArray
    margin_m: float
    reach_m: float
    inflation: float = 1.0
    polish: Polish | None = None

    def locate(self, rss: FloatArray, normals: FloatArray) -> Fixes:
        """`normals` has a unit vector for each row of RSS, or one for all."""
        from lifilab.positioning.calibrated.search import search  # Fitting need not load numba.

        if len(rss) > _ROWS_AT_ONCE:
            facing = np.broadcast_to(normals, (len(rss), 3))
            parts = [
                slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(rss), _ROWS_AT_ONCE)
            ]
            return Fixes.joined([self.locate(rss[rows], facing[rows]) for rows in parts])
        solutions, frame = search(rss, normals, self._packed), self._packed[1]
        fixes = judge(solutions, frame, self.margin_m, len(self.units), self.inflation)
        if self.polish is None:
            return fixes
        # The polish knows only an upright receiver, and leaves rows with NaN alone.
        roots = np.sqrt(np.where(normals[:, 2:] == 1, rss / self.units, np.nan))
        return self.polish.apply(roots, fixes)

    @cached_property
    def _packed(self) -> tuple[Any, ...]:
        """The arguments of the compiled search, laid out as `packing` says."""
        grid = self.grid
        pads = [(1, 1) if count > 1 else (0, 0) for count in grid.shape]
        # Variances are not prefiltered, which smooths them a little and keeps them positive.
        variances = np.hstack([self.doubts, self.shared]).reshape(*grid.shape, -1)
        spline = grid.spline(self.roots), np.pad(variances, [*pads, (0, 0)], "edge")
        frame = np.vstack([grid.box_m, grid.steps_m, self.area_m])
        leds = np.vstack([self.leds_m.T, self.noise, 1 / self.units, np.sqrt(self.floors)])
        cos_view = np.cos(np.radians(self.fov_deg))
        sites, starts, spacing = self._starts()
        numbers = [self.wobble, self.exponent, cos_view, self.margin_m, spacing]
        arrays = np.concatenate(spline, axis=3), frame, leds, np.array(numbers), sites, starts
        return tuple(np.ascontiguousarray(array) for array in arrays)

    def _starts(self) -> tuple[FloatArray, FloatArray, float]:
        """Sites (3 + a prior cost, sites), and (LEDs, root weight slope-x slope-y, sites)."""
        grid, steps = self.grid, self.grid.steps_m
        strides = np.maximum(np.round(self.reach_m / _STARTS_PER_REACH / steps), 1).astype(int)
        chosen = np.arange(len(self.roots)).reshape(grid.shape)
        chosen = chosen[tuple(slice(None, None, stride) for stride in strides)].ravel()
        sites, roots = grid.nodes_m()[chosen], self.roots[chosen]
        spacing = float(np.max((strides * steps)[:2]))
        variance = (grid.slopes2(self.roots) * spacing**2 / 8 + self.doubts)[chosen]
        variance += np.einsum("knl,kl->nl", noise_terms(roots), self.noise)
        variance += roots**2 * (self.shared[chosen, :1] / 4 + 0.02**2) + 1e-5
        rays = self.leds_m - sites[:, None]
        slopes = rays[..., :2] / np.maximum(rays[..., 2:], 1e-3)
        starts = np.dstack([roots, 1 / variance, slopes]).transpose(1, 2, 0).astype(np.float32)
        outside2 = np.sum((sites - np.clip(sites, *self.area_m)) ** 2, axis=1)
        prior = 3 * np.log1p(outside2 / (self.margin_m**2 + spacing**2))
        return np.vstack([sites.T, prior]), starts, spacing
