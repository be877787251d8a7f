"""Readings as a channel: one detector's RSS, in evenly spaced frames."""

import logging
import math
from typing import NamedTuple

import numpy as np

from lifilab.core.flags import Flag
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.support.arrays import BoolArray, FloatArray, IntArray
from lifilab.support.columns import DETECTOR_MARK

log = logging.getLogger(__name__)

BRIDGED_FRAMES = 25  # Fewer missed frames than this are filled in; more break the track.
_SAME_RATE = 0.05  # Tracks whose frame rates differ by less than this share are not resampled.


class ChannelTrack(NamedTuple):
    """`rss` is (frames, signals), `period_s` apart, with NaN where a reading is not trusted.

    `measured` (frames,) is False for a missed frame, which is interpolated between its neighbours.
    `breaks` are the frames that follow a long gap, or a jump back in time.
    """

    rss: FloatArray
    measured: BoolArray
    period_s: float
    breaks: frozenset[int]

    def every(self, period_s: float) -> FloatArray:
        """The RSS at another frame rate, with NaN at the breaks."""
        rss = self.rss.copy()
        rss[sorted(self.breaks)] = np.nan
        if math.isclose(period_s, self.period_s, rel_tol=_SAME_RATE):
            return rss
        if period_s * BRIDGED_FRAMES < self.period_s:
            raise InputError(
                f"the training track's rows are {self.period_s:.3g} s apart, which is too slow "
                f"to teach anything of frames {period_s:.3g} s apart",
                setting="train",
            )
        wanted = np.arange(0, len(rss) - 1, period_s / self.period_s)
        return _interpolated(wanted, np.arange(len(rss)), rss)


def channel_track(
    readings: Readings, rate_hz: float | None = None, what: str = "the data"
) -> ChannelTrack:
    """The first detector's channel. `rate_hz` is the rows a second of readings with no times."""
    detectors = {name: name.partition(DETECTOR_MARK)[2] for name in readings.names}
    first = detectors[readings.names[0]]
    readings = readings.select([name for name in detectors if detectors[name] == first])
    rss = channel_of(readings)
    heard = np.isfinite(rss).any(axis=0)
    if len(rss) < 2 or not heard.any():
        raise InputError(f"{what} needs at least two rows of trusted readings")
    if not heard.all():
        unheard = ", ".join(np.compress(~heard, readings.names))
        log.warning("Leaving out %s, of which %s has no trusted reading", unheard, what)
    time_s = readings.unix_time_s if readings.time_s is None else readings.time_s
    if time_s is None:
        if rate_hz is None or not 0 < rate_hz < math.inf:
            raise InputError(f"{what} has no time_s; give its rows a second", setting="rate_hz")
        time_s = np.arange(len(rss)) / rate_hz
    period_s = period_of(time_s, what)
    periods = np.diff(time_s) / period_s
    unbroken = (periods >= 0) & (periods <= BRIDGED_FRAMES)
    steps = np.where(unbroken, np.maximum(periods.round(), 1), 1)
    numbers = np.append(0, steps.cumsum()).astype(int)
    frames = np.arange(numbers[-1] + 1)
    breaks = frozenset(numbers[1:][~unbroken].tolist())
    filled = _interpolated(frames, numbers, rss[:, heard])
    return ChannelTrack(filled, np.isin(frames, numbers), period_s, breaks)


def channel_of(readings: Readings) -> FloatArray:
    """RSS (rows, columns), with NaN where it cannot be trusted.

    A tone that is lost in the noise is no fault here: it is a channel of about zero.
    """
    rss = np.where(np.isfinite(readings.rss), readings.rss, np.nan)
    if readings.flags is None:
        return rss
    rss = np.where(readings.flags == Flag.TONE_MISSING, np.nan_to_num(rss), rss)
    return np.where(readings.flags & ~np.uint8(Flag.TONE_MISSING), np.nan, rss)


def period_of(time_s: FloatArray, what: str) -> float:
    """The usual time from one frame to the next."""
    waits_s = np.diff(time_s)
    if (waits_s > 0).mean() <= 0.5:
        raise InputError(f"the times of {what} do not rise from row to row, so it is no track")
    return float(np.median(waits_s[waits_s > 0]))


def _interpolated(wanted: FloatArray | IntArray, known: IntArray, rss: FloatArray) -> FloatArray:
    return np.column_stack([np.interp(wanted, known, signal) for signal in rss.T])
