"""Demodulating a long record, one window after another."""

import math
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from lifilab.core.clipping import rails_of
from lifilab.core.flags import Flag
from lifilab.core.waveform import Waveform
from lifilab.dsp.decimation import block_size, triangular_means
from lifilab.dsp.demodulation import Demodulation, Method, checked_tones, demodulate_records
from lifilab.errors import InputError
from lifilab.rig.tones import CLOCK_TOLERANCE
from lifilab.support.arrays import BoolArray, FloatArray, IntArray
from lifilab.support.limits import require_within
from lifilab.support.progress import Progress, Step, silent
from lifilab.support.threads import in_threads

MAX_WINDOWS = 10_000_000
_VALUES_AT_ONCE = 150_000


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

    The window is the whole record by default, and the hop one window.
    """
    tones, rate_hz = checked_tones(waveform, tones_hz), waveform.sample_rate_hz
    length, starts = _windows(waveform, window_s, hop_s)
    block = 1 if waveform.block > 1 else block_size(length, rate_hz, tones)
    source = replace(
        waveform, sample_rate_hz=rate_hz / block, block=waveform.block * block, clipped=False
    )
    samples = triangular_means(waveform.samples, block)
    count = length if block == 1 else length // block - 1
    records = sliding_window_view(samples, count)

    shape = len(starts), len(tones)
    result = Demodulation._make(np.empty(shape, kind) for kind in (float, float, float, np.uint8))
    step = max(1, _VALUES_AT_ONCE // (count + 12 * len(tones) ** 2))

    def fill(first: int) -> int:
        rows = slice(first, first + step)
        at = starts[rows] // block
        batch = records[at] if step > 1 else records[at[0], None]
        part = demodulate_records(source, batch, tones, method, clock_tolerance)
        for whole, values in zip(result, part, strict=True):
            whole[rows] = values
        return first + len(at)

    for done in in_threads(fill, range(0, len(starts), step)):
        progress(Step("Demodulating", done, len(starts)))
    result.flags[_clipped(waveform, starts, length)] |= Flag.CLIPPED.value
    return (starts + length / 2) / rate_hz, result


def _windows(
    waveform: Waveform, window_s: float | None, hop_s: float | None
) -> tuple[int, IntArray]:
    """Their length and their starts, in samples."""
    total, rate_hz = len(waveform.samples), waveform.sample_rate_hz
    if window_s is None and hop_s is not None:
        raise InputError("a hop needs a window; pass --window too")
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
    rails = rails_of(samples)
    if waveform.clipped and (waveform.block > 1 or len(starts) == 1):
        return np.ones(len(starts), bool)
    if waveform.clipped and not rails:
        rails = [np.nanmin(samples), np.nanmax(samples)]
    places = np.flatnonzero(np.isin(samples, rails)) if rails else np.empty(0)
    return np.searchsorted(places, starts + length) > np.searchsorted(places, starts)
