"""A time of its own for each row, where a logger's clock is coarser than its frames."""

import math

import numpy as np

from lifilab.support.arrays import FloatArray

_SHORTEST_FRAME_S = 2e-4  # Less than a cycle of a tone, so rows any closer were stamped together.
_FIRST_FRAME_S = 0.02  # Assumed until the clock has ticked once.


class RowClock:
    """Spreads rows that share a time, as far apart as those of the tick before were.

    A tracker would otherwise take all the motion within a tick for an error of the light.
    """

    def __init__(self) -> None:
        self._last_s = self._stamp_s = -math.inf
        self._tick_s, self._frame_s, self._repeats = math.inf, _FIRST_FRAME_S, 0

    def spread(self, time_s: FloatArray) -> FloatArray:
        """The times (rows,) of the next rows. It uses no later row."""
        return np.array([self._next(stamp_s) for stamp_s in time_s.tolist()])

    def _next(self, stamp_s: float) -> float:
        repeated, self._last_s = 0 <= stamp_s - self._last_s < _SHORTEST_FRAME_S, stamp_s
        if repeated:
            self._repeats += 1
            return self._stamp_s + min(self._repeats * self._frame_s, self._tick_s - self._frame_s)
        if 0 < (tick_s := stamp_s - self._stamp_s) < math.inf:
            self._tick_s, self._frame_s = tick_s, tick_s / (self._repeats + 1)
        self._stamp_s, self._repeats = stamp_s, 0
        return stamp_s
