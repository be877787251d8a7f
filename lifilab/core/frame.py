"""One pass through the chain, from the scope to RSS."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from lifilab.core.waveform import Waveform
from lifilab.support.arrays import FloatArray, IntArray

NO_POINT = -1


def _unknown() -> FloatArray:
    return np.full(3, np.nan)


@dataclass(frozen=True, eq=False)
class Frame:
    """Arrays hold one value per LED, in the rig's order, except the two 3-vectors.

    `rss` is the fundamental's peak in volts. `tone_hz` and `duty` are what the LEDs were set to
    (duty 0 is off), and `frequency_hz` is what was measured. `truth_m` and `normal` are the
    receiver's known position and facing, or NaN. Frames of one survey point share `point`.
    """

    index: int
    time_s: float
    rss: FloatArray
    frequency_hz: FloatArray
    snr_db: FloatArray
    flags: IntArray
    tone_hz: FloatArray
    duty: FloatArray
    truth_m: FloatArray = field(default_factory=_unknown)
    normal: FloatArray = field(default_factory=_unknown)
    point: int = NO_POINT
    waveform: Waveform | None = None

    def without_waveforms(self) -> Self:
        """A copy that is cheap to keep or to send."""
        return replace(self, waveform=None)
