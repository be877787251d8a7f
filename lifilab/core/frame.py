"""One pass through the chain, from the detectors to RSS."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from lifilab.core.imu import ImuSamples
from lifilab.core.waveform import Waveform
from lifilab.support.arrays import FloatArray, IntArray

NO_POINT = -1
PER_COLUMN = ("rss", "frequency_hz", "snr_db", "flags", "tone_hz", "duty")


def unknown_vector() -> FloatArray:
    """(3,) of NaN: a position or a direction that is not known."""
    return np.full(3, np.nan)


@dataclass(frozen=True, eq=False)
class Frame:
    """What a bench measured at one moment.

    `time_s` is when the light was captured, on the run's own clock, and `unix_time_s` is that
    moment on the wall clock. The six arrays from `rss` to `duty` have one value for each of the
    rig's `columns`: in the simplest rig, for each LED. `rss` is the fundamental's peak in volts.
    `tone_hz` and `duty` are what the LEDs were set to (duty 0 is off), and `frequency_hz` is what
    was measured. `snr_db` compares the RSS with its standard error, and `flags` holds `Flag` bits.

    `truth_m` and `normal` are (3,): the receiver's known position and facing, or NaN. Frames of
    one survey point share `point`. `waveforms` has one record for each detector, or none. `imu`
    holds the samples that arrived since the frame before, and `extras` the values of any columns
    that a recording declares beyond these.
    """

    index: int
    time_s: float
    rss: FloatArray
    frequency_hz: FloatArray
    snr_db: FloatArray
    flags: IntArray
    tone_hz: FloatArray
    duty: FloatArray
    truth_m: FloatArray = field(default_factory=unknown_vector)
    normal: FloatArray = field(default_factory=unknown_vector)
    point: int = NO_POINT
    waveforms: tuple[Waveform, ...] = ()
    unix_time_s: float = math.nan
    imu: ImuSamples | None = None
    extras: Mapping[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        counts = f"{len(self.rss):,} columns, {np.count_nonzero(self.flags):,} flagged"
        return f"Frame({self.index} at {self.time_s:.3f} s, {counts})"

    @property
    def waveform(self) -> Waveform | None:
        """The first detector's record, or None if there is none."""
        return self.waveforms[0] if self.waveforms else None

    def without_waveforms(self) -> Self:
        """A copy that is cheap to keep or to send."""
        return replace(self, waveforms=())
