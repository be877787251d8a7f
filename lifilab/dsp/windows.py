"""Demodulating continuous light one window after another, from a record or from a stream."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lifilab.core.clipping import rails_of
from lifilab.core.waveform import Waveform
from lifilab.dsp.decimation import decimate, triangular_means
from lifilab.dsp.demodulation import (
    Demodulation,
    Method,
    check_samples,
    checked_tones,
    demodulate_waveform,
)
from lifilab.dsp.phase_lock import PhaseLock, learn_lock
from lifilab.dsp.sinusoids import fast_length
from lifilab.errors import InputError
from lifilab.rig.tones import CLOCK_TOLERANCE
from lifilab.support.arrays import BoolArray, FloatArray, IntArray
from lifilab.support.limits import require_within
from lifilab.support.progress import Progress, Step, silent

MAX_WINDOWS = 10_000_000
_STRETCH_WINDOWS = 10  # A lock is learned from this many windows' length, or from as few as
_LEAST_STRETCH_WINDOWS = 4  # these. A shorter stretch resolves little more than one window does.
_LONGEST_STRETCH_S = 4.0  # Lamps' clocks wander, and receivers move far, in a longer one.
# A lock that still fits is renewed each second, or less often where samples make that costly.
_RENEWAL_S, _LONGEST_RENEWAL_S = 1.0, 5.0
_CHEAP_STRETCH = 10_000  # Samples.
_GLITCH = 2.0  # A stretch that is this many times noisier than the last may hold a glitch.
_LEAST_SAMPLES = 16  # In a window that a lock can read.
_WINDOWS_A_STEP = 200  # Of the progress report.


class StreamDemodulator:
    """Measures successive windows of one detector's continuous signal, using no later sample.

    It remembers the last few windows, and so knows each tone's frequency, phase and harmonics far
    better than one window could. Whenever that no longer fits, it measures the window by itself,
    as `demodulate_waveform` does, and learns afresh. Use one for each detector, and a new one when
    the tones change.
    """

    def __init__(self, tones_hz: ArrayLike, clock_tolerance: float = CLOCK_TOLERANCE) -> None:
        self._follower = _Follower(np.asarray(tones_hz, float), "fit", clock_tolerance)
        self._recent: list[NDArray[Any]] = []
        self._end = 0
        self._format: tuple[float, ...] = ()

    def measure(self, window: Waveform) -> Demodulation:
        """(tones,) for the next window, whose `start_s` places it on the stream's sample clock.

        Windows may overlap. After a gap between two, or a change of length, rate or scale, it
        forgets the past.
        """
        samples, start = window.samples, round(window.start_s * window.sample_rate_hz)
        new = start + len(samples) - self._end
        layout = (len(samples), window.sample_rate_hz, window.volts_per_unit, window.offset_v)
        if layout != self._format or not 0 < new <= len(samples):
            check_samples(window)
            self._follower.forget()
            self._recent, self._format, new = [], layout, len(samples)
        self._recent.append(samples[-new:].copy())
        self._end, kept = start + len(samples), _stretch_length(window)
        held = sum(map(len, self._recent))
        while len(self._recent) > 1 and held - len(self._recent[0]) >= kept:
            held -= len(self._recent.pop(0))
        if self._follower.wants_stretch(window, start, min(held, kept)):
            self._follower.learn(window, start, np.concatenate(self._recent)[-kept:])
        return self._follower.measure(window, start)


def demodulate_windows(
    waveform: Waveform,
    tones_hz: ArrayLike,
    window_s: float | None = None,
    hop_s: float | None = None,
    *,
    method: Method = "fit",
    clock_tolerance: float = CLOCK_TOLERANCE,
    progress: Progress = silent,
) -> tuple[FloatArray, Demodulation]:
    """The time of each window's middle, from the record's start, and a (windows, tones) result.

    The window is the whole record by default, and the hop one window. As in `StreamDemodulator`,
    phases are carried from window to window, but here the light ahead is learned from.
    """
    check_samples(waveform)
    tones = checked_tones(tones_hz, waveform.sample_rate_hz)
    samples, (length, starts) = waveform.samples, _windows(waveform, window_s, hop_s)
    follower = _Follower(tones, method, clock_tolerance)
    shape = len(starts), len(tones)
    result = Demodulation._make(np.empty(shape, kind) for kind in (float, float, float, np.uint8))
    clipped = _clipped(waveform, starts, length)
    for row, start in enumerate(starts.tolist()):
        window = replace(waveform, samples=samples[start : start + length], clipped=clipped[row])
        span = min(_stretch_length(window), len(samples))
        if follower.wants_stretch(window, start, span):
            first = min(start, len(samples) - span)
            follower.learn(window, start, samples[first : first + span])
        for whole, values in zip(result, follower.measure(window, start), strict=True):
            whole[row] = values
        if (row + 1) % _WINDOWS_A_STEP == 0 or row + 1 == len(starts):
            progress(Step("Demodulating", row + 1, len(starts)))
    return (starts + length / 2) / waveform.sample_rate_hz, result


class _Follower:
    """Reads windows through a phase lock where it has one, and says when it needs a new one."""

    def __init__(self, tones_hz: FloatArray, method: Method, clock_tolerance: float) -> None:
        self._tones_hz, self._method, self._clock_tolerance = tones_hz, method, clock_tolerance
        self.forget()

    def forget(self) -> None:
        self._lock: PhaseLock | None = None
        self._learned_at, self._learned_from = -math.inf, 0
        self._fits = self._extended = False

    def wants_stretch(self, window: Waveform, start: int, span: int) -> bool:
        """Whether to learn now from a stretch of `span` samples."""
        length = len(window.samples)
        if self._method != "fit" or not _LEAST_SAMPLES <= length <= span / _LEAST_STRETCH_WINDOWS:
            return False
        settled = self._fits and span <= self._learned_from
        renewal_s = min(_RENEWAL_S * max(span / _CHEAP_STRETCH, 1), _LONGEST_RENEWAL_S)
        due = max(span, renewal_s * window.sample_rate_hz) if settled else span / 2
        return start - self._learned_at >= due

    def learn(self, window: Waveform, start: int, stretch: NDArray[Any]) -> None:
        tones_hz = checked_tones(self._tones_hz, window.sample_rate_hz)
        slow = decimate(window, tones_hz)
        block = slow.block // window.block
        slow_stretch = replace(slow, samples=triangular_means(stretch, block))
        count = fast_length(len(slow.samples))
        lock = learn_lock(slow_stretch, count, tones_hz, self._clock_tolerance)
        old = self._lock if self._fits and not self._extended else None
        self._extended = bool(old and lock and lock.noise > _GLITCH * old.noise)
        self._lock = old if self._extended else lock
        self._learned_at, self._learned_from = start, len(stretch)

    def measure(self, window: Waveform, start: int) -> Demodulation:
        result = None
        if self._lock:
            slow = decimate(window, self._tones_hz)
            result = self._lock.read(slow, start * window.block / slow.block)
        self._fits = result is not None
        return result or demodulate_waveform(
            window, self._tones_hz, method=self._method, clock_tolerance=self._clock_tolerance
        )


def _stretch_length(window: Waveform) -> int:
    longest = int(_LONGEST_STRETCH_S * window.sample_rate_hz)
    return min(_STRETCH_WINDOWS * len(window.samples), longest)


def _windows(
    waveform: Waveform, window_s: float | None, hop_s: float | None
) -> tuple[int, IntArray]:
    """Their length and their starts, in samples."""
    total, rate_hz = len(waveform.samples), waveform.sample_rate_hz
    if window_s is None and hop_s is not None:
        raise InputError("a hop needs a window", setting="window")
    for name, seconds in (("window", window_s), ("hop", hop_s)):
        if seconds is not None and not 0.999 <= seconds * rate_hz < math.inf:
            raise InputError(f"the {name} must be at least one sample, {1 / rate_hz:g} s")
    length = total if window_s is None else round(window_s * rate_hz)
    if length > total:
        raise InputError(
            f"the window of {window_s:g} s is longer than the record, {waveform.duration_s:g} s"
        )
    hop = length if hop_s is None else hop_s * rate_hz
    count = int((total - length) / hop + 1e-6) + 1
    require_within(count, MAX_WINDOWS, "windows")
    return length, np.minimum(np.rint(np.arange(count) * hop).astype(int), total - length)


def _clipped(waveform: Waveform, starts: IntArray, length: int) -> BoolArray:
    """The windows with a sample on a rail. A clipped record's extremes are its rails."""
    samples = waveform.samples
    if waveform.block > 1 or len(starts) == 1:
        return np.full(len(starts), waveform.clipped)
    rails = rails_of(samples)
    if waveform.clipped and not rails:
        rails = [np.nanmin(samples), np.nanmax(samples)]
    places = np.flatnonzero(np.isin(samples, rails)) if rails else np.empty(0)
    return np.searchsorted(places, starts + length) > np.searchsorted(places, starts)
