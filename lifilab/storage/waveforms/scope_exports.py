"""Reading the samples of a scope's text export."""

import io
from collections.abc import Sequence

import numpy as np

from lifilab.core.waveform import Waveform
from lifilab.errors import InputError
from lifilab.storage.sheet import Sheet
from lifilab.storage.waveforms.export_layout import ExportChannel, find_layout
from lifilab.support.arrays import FloatArray
from lifilab.support.limits import MAX_RECORD_SAMPLES, require_within
from lifilab.support.outputs import StrPath

_OVER_RANGE = 1e30  # Scopes write a clipped sample as infinity, or as 9.9e37.
_TIME_PRECISION = 2e-5  # Some write times with five or six digits.


class ScopeExport:
    """A text file of samples. A waveform's rate is NaN where the file does not give it."""

    def __init__(self, path: StrPath) -> None:
        self._sheet = Sheet(path)
        self._layout = find_layout(self._sheet)
        self.channels = [channel.name for channel in self._layout.channels]

    def read(self, places: Sequence[int], rate_hz: float | None) -> list[Waveform]:
        channels = [self._layout.channels[place] for place in places]
        samples = {channel.column: bytearray() for channel in channels}
        clocks = {channel.time_column: _Clock() for channel in channels}
        columns, count = [*samples, *(column for column in clocks if column is not None)], 0
        for block in self._sheet.blocks(self._layout.first, columns, self._layout.width):
            count += len(block)
            require_within(count, MAX_RECORD_SAMPLES, "samples in a record")
            for column, values in zip(columns, block.T, strict=True):
                if column in clocks:
                    clocks[column].add(values)
                else:
                    samples[column] += np.ascontiguousarray(values).data
        self._require_whole(count)
        return [
            self._waveform(c, np.frombuffer(samples[c.column]), clocks[c.time_column], rate_hz)
            for c in channels
        ]

    def _waveform(
        self, channel: ExportChannel, samples: FloatArray, clock: "_Clock", rate_hz: float | None
    ) -> Waveform:
        interval_s, start_s = self._layout.interval_s or np.nan, self._layout.start_s or 0.0
        if clock and not rate_hz and not clock.even():
            raise InputError(
                f"{self._sheet.path}: the samples are not evenly spaced, as the steps in column "
                f"{(channel.time_column or 0) + 1} run from {clock.least:g} to {clock.most:g}; "
                "pass --rate to take them as even"
            )
        if clock and channel.indexed:
            interval_s *= clock.step
            start_s += np.nan_to_num(clock.first * interval_s / (clock.step or 1))
        elif clock:
            interval_s = clock.step * channel.time_scale or interval_s
            start_s = clock.first * channel.time_scale
        # Seven digits drop the rounding in the times.
        rate_hz = rate_hz or float(f"{1 / interval_s if interval_s > 0 else np.nan:.7g}")
        present = ~np.isnan(samples)
        if not present.any():
            raise InputError(f"{self._sheet.path}: channel {channel.name} has no samples")
        first, end = int(present.argmax()), len(samples) - int(present[::-1].argmax())
        samples = samples[first:end]
        start_s += np.nan_to_num(first / rate_hz)
        clipped = _limit(samples)
        return Waveform(samples, rate_hz, channel.volts_per_unit, start_s=start_s, clipped=clipped)

    def _require_whole(self, count: int) -> None:
        with self._sheet.path.open("rb") as file:
            file.seek(-1, io.SEEK_END)
            cut = file.read() not in (b"\n", b"\r")
        if cut and count < (self._layout.length or 0):
            raise InputError(
                f"{self._sheet.path} is truncated: it has {count:,} of its "
                f"{self._layout.length:,.0f} samples"
            )


class _Clock:
    """What matters of a column of times, which is never held whole."""

    def __init__(self) -> None:
        self.first = self.last = np.nan
        self.least, self.least_rise, self.most = np.inf, np.inf, -np.inf
        self._count = 0

    def add(self, times: FloatArray) -> None:
        times = times if np.isfinite(times.sum()) else times[np.isfinite(times)]
        if not len(times):
            return
        steps = np.diff(times, prepend=[self.last] if self._count else [])
        self.first = self.first if self._count else float(times[0])
        self.last, self._count = float(times[-1]), self._count + len(times)
        self.least = steps.min(initial=self.least)
        self.most = steps.max(initial=self.most)
        if self.least <= 0:
            self.least_rise = steps.min(initial=self.least_rise, where=steps > 0)

    def __bool__(self) -> bool:
        return self._count > 0

    @property
    def step(self) -> float:
        return (self.last - self.first) / max(self._count - 1, 1)

    def even(self) -> bool:
        """Whether no row is missing or out of order, given how coarsely times are written."""
        rounding = _TIME_PRECISION * max(abs(self.first), abs(self.last))
        if self.least == 0:
            return bool(self.most <= 1.5 * self.least_rise + 5 * rounding)
        return bool(self.least > 0 and self.most <= 1.9 * self.step)


def _limit(samples: FloatArray) -> bool:
    """Bring over-range marks back to the edge of the range. Were there any?"""
    if max(-np.nanmin(samples), np.nanmax(samples)) < _OVER_RANGE:
        return False
    inside = np.abs(samples) < _OVER_RANGE
    edges = samples[inside] if inside.any() else np.zeros(1)
    samples.clip(edges.min(), edges.max(), out=samples)
    return True
