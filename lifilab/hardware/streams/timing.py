"""An unbroken run of samples: when each was taken, and whether any went missing unannounced."""

import math

import numpy as np

from lifilab.support.arrays import FloatArray

_MOST_DRIFT = 0.02  # Of a device's clock against the computer's. An RC oscillator is within 1%.
_MOST_JITTER_S = 0.1  # Samples that come later than this may follow a pause in the device.


class Run:
    """Holds samples until they are cut into windows. Sample n was taken at `began_s + n / rate`.

    `drift_s` is what to add to such a time to get the computer's own. It is found from the samples
    that arrive soonest. The run is `overdue` while they arrive much later than that.
    """

    def __init__(self, began_s: float, rate_hz: float) -> None:
        self.began_s = math.ceil(began_s * rate_hz) / rate_hz  # So that times round to indices.
        self.drift_s, self.overdue = math.inf, False
        self._rate_hz, self._arrived_s = rate_hz, began_s
        self._blocks: list[FloatArray] = []
        self._count = self._first_held = self._next = 0

    @property
    def next_s(self) -> float:
        """The time of the next window's first sample."""
        return self.began_s + self._next / self._rate_hz

    def add(self, rows: FloatArray, arrived_s: float) -> None:
        """(rows, columns), the last of which was there by `arrived_s` on the computer's clock."""
        self._blocks.append(rows)
        self._count += len(rows)
        late_s = arrived_s - self.began_s - self._count / self._rate_hz
        allowed_s = _MOST_DRIFT * max(arrived_s - self._arrived_s, 0)
        self.drift_s, self._arrived_s = min(late_s, self.drift_s + allowed_s), arrived_s
        self.overdue = late_s - self.drift_s > _MOST_JITTER_S

    def skip_to(self, time_s: float) -> None:
        """Let no window begin before this time on the computer's clock."""
        if time_s > self.next_s + self.drift_s:
            self._next = math.ceil((time_s - self.drift_s - self.began_s) * self._rate_hz)

    def holds(self, length: int) -> bool:
        """Whether the next window can be cut."""
        return self._count >= self._next + length and not self.overdue

    def cut(self, length: int, hop: int) -> FloatArray:
        """(columns, length): the next window. The one after it begins `hop` samples later."""
        held = np.concatenate(self._blocks) if len(self._blocks) > 1 else self._blocks[0]
        held = held[self._next - self._first_held :]
        self._blocks, self._first_held = [held[length:]], self._next + length
        self._next += hop
        return held[:length].T.copy()
