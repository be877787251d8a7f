"""Walls that cut a lamp's light off, found from the readings that they darken.

A wall is upright, runs along x or y, and is crossed by the rays from some lamps to some points.
Each ray votes, wherever it passes, with how much better its reading would fit without its lamp.
The run of cells with the most votes becomes a wall, and so on until no run pays for itself.
A survey leaves open where exactly a wall stands and ends, so several floor plans are drawn.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.shared import constants as shared
from lifilab.support.arrays import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Walls:
    """The walls of several floor `plans`. `plan` (walls,) says which one each belongs to.

    `across` (walls,) is 0 for a wall of constant x and 1 for one of constant y. `places_m`
    (walls, 3) holds that constant, and then where the wall starts and ends along the other axis.
    """

    plans: int
    plan: IntArray
    across: IntArray
    places_m: FloatArray

    @classmethod
    def none(cls) -> Self:
        return cls(1, np.empty(0, int), np.empty(0, int), np.empty((0, 3)))

    def clear(self, leds_m: FloatArray, positions_m: FloatArray) -> FloatArray:
        """(LEDs, positions): the share of the plans in which no wall stands between the two."""
        blocked = np.zeros((self.plans, len(leds_m), len(positions_m)), bool)
        for plan, across, (at, start, end) in zip(
            self.plan, self.across, self.places_m, strict=True
        ):
            share, along = _crossings(leds_m[:, None], positions_m, across, at)
            blocked[plan] |= (share > 0) & (share < 1) & (along >= start) & (along <= end)
        return 1 - blocked.mean(axis=0)


class WallSearch:
    """Rays from `leds_m` to `positions_m`, both (rays, 3), over a grid of cells `step_m` wide."""

    def __init__(self, leds_m: FloatArray, positions_m: FloatArray, step_m: float) -> None:
        ends = np.vstack([leds_m, positions_m])[:, :2]
        self.step_m = max(step_m, float(np.ptp(ends, axis=0).max()) / shared.MAX_WALL_CELLS)
        # Off the round numbers, on which lamps and points often lie.
        self.low_m = ends.min(axis=0) - self.step_m * (shared.WALL_OVERHANG_CELLS + 1 / np.pi)
        self.side = int((ends - self.low_m).max() / self.step_m) + shared.WALL_OVERHANG_CELLS
        starts, stops = ((each[:, :2] - self.low_m) / self.step_m for each in (leds_m, positions_m))
        rays, cells, lines = [], [], np.arange(self.side)[:, None]
        for across in (0, 1):
            share, along = _crossings(starts, stops, across, lines)
            line, ray = np.nonzero((share > 0) & (share < 1))
            rays.append(ray)
            cells.append((across * self.side + line) * self.side + along[line, ray].astype(int))
        self.count, self.rays, self.cells = len(leds_m), np.hstack(rays), np.hstack(cells)

    def walls(
        self, votes: Callable[[IntArray], FloatArray], plans: int, random: np.random.Generator
    ) -> Walls:
        """Given how many walls each ray crosses already, `votes` says what the log likelihood
        would gain by cutting it off. Both are (rays,).
        """
        found = [(plan, *run) for plan in range(plans) for run in self._plan(votes, random)]
        plan, first, stop = np.array(found, int).reshape(-1, 3).T
        across, line, start = np.unravel_index(first, (2, self.side, self.side))
        origins = self.low_m[np.column_stack([across, 1 - across, 1 - across])]
        cells = np.column_stack([line, start, start + stop - first])
        return Walls(plans, plan, np.asarray(across), origins + cells * self.step_m)

    def _plan(
        self, votes: Callable[[IntArray], FloatArray], random: np.random.Generator
    ) -> list[tuple[int, int]]:
        """Runs of cells. Each ray has a random weight, as in the Bayesian bootstrap."""
        weights = (1 + random.exponential(size=self.count)) / 2
        crossings, runs = np.zeros(self.count, int), []

        def add_best() -> bool:
            run, gain = self._best_run(weights * votes(crossings) * (crossings == 0), random)
            if gain > shared.WALL_COST:
                runs.append(run)
                crossings[self._rays_through(*run)] += 1
            return gain > shared.WALL_COST

        while len(runs) < shared.MAX_WALLS and add_best():
            pass
        for _ in range(len(runs)):  # The first walls were placed before the others were known.
            crossings[self._rays_through(*runs.pop(0))] -= 1
            add_best()
        return runs

    def _best_run(
        self, votes: FloatArray, random: np.random.Generator
    ) -> tuple[tuple[int, int], float]:
        """The maximum subarray over every line of cells."""
        sums = random.normal(*shared.EMPTY_CELL_VOTE, (2 * self.side, self.side))
        sums += np.bincount(self.cells, votes[self.rays], sums.size).reshape(sums.shape)
        before = sums.cumsum(axis=1) - sums
        gains = before + sums - np.minimum.accumulate(before, axis=1)
        line, last = divmod(int(gains.argmax()), self.side)
        first = line * self.side + int(before[line, : last + 1].argmin())
        return (first, line * self.side + last + 1), float(gains[line, last])

    def _rays_through(self, first: int, stop: int) -> IntArray:
        return self.rays[(self.cells >= first) & (self.cells < stop)]


def _crossings(
    starts: FloatArray, stops: FloatArray, across: int, at: FloatArray | IntArray
) -> tuple[FloatArray, FloatArray]:
    """How far along each ray it meets a line, as a share of its length, and where on that line."""
    share = (at - starts[..., across]) / (stops[..., across] - starts[..., across] + const.TINY)
    first, last = starts[..., 1 - across], stops[..., 1 - across]
    return share, first + share * (last - first)
