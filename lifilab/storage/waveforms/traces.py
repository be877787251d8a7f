"""What every reader of waveforms gives, and the checks that hold in every format."""

import math
import mmap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lifilab.core.waveform import Waveform
from lifilab.errors import InputError

_OVER_RANGE = 1e30  # Scopes write a clipped sample as infinity, or as 9.9e37.
_JITTER = 0.25  # How far a time may stray from an even grid, in steps, beyond its rounding.
_SKIP = 1.9  # A step this many times the usual one means that a row is missing.
_FITTED_TIMES = 20_000  # Enough to fit a line to.
_BLOCK = 1 << 20
_LEAST_TICKS = 20  # Times rounded to fewer values than this leave the rate over 0.1% in doubt.


@dataclass(frozen=True)
class Trace:
    """One channel as its file has it, with volts = samples * scale + offset.

    `times` (samples,) is its column of times or of sample numbers, in units of `time_unit_s`
    after `start_s`. That unit, and `interval_s`, are NaN where the file does not state them.
    """

    samples: NDArray[Any]
    scale: float = 1.0
    offset: float = 0.0
    interval_s: float = math.nan
    start_s: float = 0.0
    times: NDArray[Any] | None = None
    time_unit_s: float = 1.0
    clipped: bool = False

    def extremes(self) -> list[float]:
        """The least and the greatest volts that are in range; NaN if there are none."""
        inside = np.abs(self.samples) < _OVER_RANGE
        if not inside.any():
            return [math.nan, math.nan]
        some = self.samples[inside.argmax()]
        ends = (end(where=inside, initial=some) for end in (self.samples.min, self.samples.max))
        return sorted(float(end) * self.scale + self.offset for end in ends)


class Capture(NamedTuple):
    """A file's channels by name, and a function that reads those at the given places."""

    channels: list[str]
    read: Callable[[Sequence[int]], list[Trace]]


def release_pages(samples: NDArray[Any]) -> None:
    """Give back the memory behind samples that are mapped from a file. They stay readable."""
    owner: Any = samples
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        owner.madvise(mmap.MADV_DONTNEED)


def peak_of(samples: NDArray[Any]) -> float:
    """The largest magnitude; NaN if there is no number."""
    return float(np.fmax.reduce([np.fmax.reduce(np.abs(block)) for block in _blocks(samples)]))


def _blocks(values: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Parts that overlap by one value, so that a long record needs little memory."""
    for at in range(0, max(len(values) - 1, 1), _BLOCK):
        yield values[at : at + _BLOCK + 1]
        release_pages(values)


def to_waveform(trace: Trace, rate_hz: float | None, path: Path, channel: str) -> Waveform:
    """The rate is NaN if the file gives none. With `rate_hz`, the times are not checked."""
    trace = _merge_peak_pairs(trace)
    samples, first, clipped = trace.samples, 0, trace.clipped
    if samples.dtype.kind == "f":
        if not len(samples) or math.isnan(peak := peak_of(samples)):
            raise InputError(f"{path}: channel {channel} has no samples")
        if np.isnan(samples[[0, -1]]).any():
            present = ~np.isnan(samples)
            first = int(present.argmax())
            samples = samples[first : len(samples) - int(present[::-1].argmax())]
        if peak >= _OVER_RANGE:
            samples, clipped = _within_range(samples), True
    interval_s, start_s = trace.interval_s, trace.start_s + first * np.nan_to_num(trace.interval_s)
    if trace.times is not None:
        times = trace.times[first : first + len(samples)]
        start_s = trace.start_s + np.nan_to_num(float(times[0]) * trace.time_unit_s)
        if not rate_hz and len(times) > 1:
            step = _even_step(times, interval_s / trace.time_unit_s, path)
            interval_s = interval_s if math.isnan(trace.time_unit_s) else step * trace.time_unit_s
    # Seven digits drop the rounding in the times.
    rate_hz = rate_hz or float(f"{1 / interval_s if interval_s > 0 else math.nan:.7g}")
    return Waveform(samples, rate_hz, trace.scale, trace.offset, float(start_s), clipped=clipped)


def _merge_peak_pairs(trace: Trace) -> Trace:
    """In peak-detect mode, each time comes twice: with the least value, then the greatest."""
    times, samples = trace.times, trace.samples
    if times is None or len(times) < 4 or len(times) % 2 or not times[0] == times[1] < times[2]:
        return trace
    low, high = samples[::2], samples[1::2]
    if (times[::2] != times[1::2]).any() or not ((low <= high).all() or (low >= high).all()):
        return trace
    return replace(trace, samples=low / 2 + high / 2, times=times[::2])


def _within_range(samples: NDArray[Any]) -> NDArray[Any]:
    """Bring over-range marks back to the edge of the range."""
    inside = np.abs(samples) < _OVER_RANGE
    edges = samples[inside] if inside.any() else np.zeros(1)
    return samples.clip(edges.min(), edges.max())


def _even_step(times: NDArray[Any], stated: float, path: Path) -> float:
    """The step between times that are even but for rounding: `stated`, if they bear it out."""
    steps = (np.diff(block.astype(float, copy=False)) for block in _blocks(times))
    ends = np.array([(block.min(), block.max()) for block in steps])
    least, most = ends[:, 0].min(), ends[:, 1].max()
    uneven = InputError(
        f"{path}: the samples are not evenly spaced, as the steps between their times run from "
        f"{least:g} to {most:g}; give the sample rate to take them as even",
        setting="rate_hz",
    )
    if not math.isfinite(least + most):
        raise InputError(f"{path}: sample {np.isfinite(times).argmin() + 1} has no time")
    if least < 0:
        raise uneven
    rows = np.linspace(0, len(times) - 1, min(len(times), _FITTED_TIMES)).round()
    picked = times[rows.astype(int)].astype(float)
    tick = max(_last_digit(picked), float(np.spacing(np.abs(times[[0, -1]]).max())))
    elapsed = picked - picked[0]
    fitted = float(np.polyfit(rows, elapsed, 1)[0])

    def fits(step: float) -> bool:
        no_skip = most <= max(_SKIP * step, 1.01 * tick if least == 0 else 0)
        return bool(no_skip and np.ptp(elapsed - step * rows) <= tick + 2 * _JITTER * step)

    if fits(stated):
        return stated
    if least == 0 and elapsed[-1] < _LEAST_TICKS * tick:
        raise InputError(
            f"{path}: its times are rounded to {tick:g}, too coarsely to tell the sample rate",
            setting="rate_hz",
        )
    if not fits(fitted):
        raise uneven
    if least > 0:
        return fitted
    # Rounded times leave the rate in doubt by part of a step over the record. Scopes' are round.
    rounded = (1 / float(f"{1 / fitted:.{digits}g}") for digits in range(1, 8))
    return next((s for s in rounded if abs(s / fitted - 1) * len(times) < _JITTER), fitted)


def _last_digit(times: NDArray[Any]) -> float:
    """The place value of the last digit that the largest times were written with."""
    largest = np.abs(times).max()
    if not largest:
        return 0.0
    leading = 10.0 ** math.floor(math.log10(largest))
    large = times[np.abs(times) >= leading / 10]
    top = large[np.abs(large) >= leading]
    # A lone 1.00 at the end says nothing of the digits; then the decade below it does.
    values = top if len(np.unique(top)) > 1 else large
    places = (leading / 10**digits for digits in range(13))
    return next((p for p in places if np.abs(values / p - np.rint(values / p)).max() < 1e-3), 0.0)
