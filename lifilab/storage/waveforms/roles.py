"""The general reader's rules: which columns are clocks, and what stated settings mean.

Text and arrays share them. Every column becomes a clock or a channel, so none can vanish.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lifilab.errors import InputError
from lifilab.storage.cells import is_number, key_of
from lifilab.storage.units import HERTZ, LINEAR, SECONDS, Label, Units, unit_of
from lifilab.storage.waveforms.traces import Trace

Settings = Mapping[str, Any]
"""Numbers or text, under the `key_of` their names."""

_TIME_NAMES = re.compile(
    r"t|x|xaxis|xvalue|(elapsed|relative|rel|sample)?time(stamp|s)?|zeit|temps|tiempo|tempo|tijd"
)
_INDEX_NAMES = re.compile(r"sequence|index|idx|nr|no|n|samples?(no|number|index)?|points?|id|")
_INTERVAL_KEYS = (
    "increment", "tinc", "xinc", "tinterval", "sampleinterval", "samplinginterval", "timeinterval",
    "sampleperiod", "samplingperiod", "hresolution", "wfincrement", "deltax", "deltat",
    "dt", "ts", "sp",
)  # fmt: skip
_RATE_KEYS = ("samplerate", "samplingrate", "sampleratehz", "samplingfrequency", "fs", "rate")
_START_KEYS = ("start", "t0", "xorg", "tstart", "hoffset", "wfstartoffset", "x0")
_UNIT_KEYS = ("verticalunits", "verticalunit", "yunits", "vunit", "unitstring", "units", "unit")
_RATE_UNITS = HERTZ | {
    hertz.replace("hz", per_s): size
    for hertz, size in HERTZ.items()
    for per_s in ("sa/s", "s/s", "sps", "samples/s")
}
_QUANTITY = re.compile(
    r"(?:[A-Za-z]\w*\s*:\s*)?\(?([-+]?[\d.,]+(?:e[-+]?\d+)?)\s*((?:[^\W\d][^\s):]*)?)(?=[\s)]|$)",
    re.I,
)
_LEAST_RAMP = 8  # Fewer rising values than this may be a signal's.


class Clock(NamedTuple):
    """A column of times in units of `unit_s`, which is NaN if unknown, or of sample numbers."""

    column: int
    unit_s: float
    counts_samples: bool = False


@dataclass(frozen=True)
class SampleColumn:
    """A column of samples. `scale` is None where the label's unit gives it."""

    label: Label
    column: int
    clock: Clock | None
    settings: Settings
    scale: float | None = None

    def trace(self, columns: Mapping[int, NDArray[Any]], path: Path) -> Trace:
        stated_unit = next((str(self.settings[k]) for k in _UNIT_KEYS if k in self.settings), "")
        label = self.label._replace(unit=self.label.unit or unit_of(stated_unit.split(":")[-1]))
        scale = self.scale or label.scale(LINEAR, path)
        rate_hz = quantity(self.settings, _RATE_KEYS, _RATE_UNITS, path)
        interval_s = quantity(self.settings, _INTERVAL_KEYS, SECONDS, path)
        interval_s = interval_s if interval_s > 0 else 1 / rate_hz if rate_hz > 0 else math.nan
        start_s = float(np.nan_to_num(quantity(self.settings, _START_KEYS, SECONDS, path)))
        samples = columns[self.column]
        if self.clock is None:
            return Trace(samples, scale, 0.0, interval_s, start_s)
        times = columns[self.clock.column]
        if self.clock.counts_samples:
            return Trace(samples, scale, 0.0, interval_s, start_s, times, interval_s)
        return Trace(samples, scale, 0.0, interval_s, 0.0, times, self.clock.unit_s)


def find_channels(
    labels: Mapping[int, Label], heads: Mapping[int, NDArray[Any]], settings: Settings, path: Path
) -> list[SampleColumn]:
    """From each column's label and first values. A channel takes the nearest clock on its left."""
    if {"x", "y"} <= {key_of(label.name) for label in labels.values()} and len(labels) > 2:
        raise InputError(f"{path} is a table with coordinates, not a waveform")
    found = (
        _clock(column, label, heads[column], column - 1 not in labels, path)
        for column, label in labels.items()
        if len(labels) > 1 or label.unit in SECONDS
    )
    clocks = {clock.column: clock for clock in found if clock}
    timed = [clock for clock in clocks.values() if clock.unit_s > 0] or list(clocks.values())
    channels: list[SampleColumn] = []
    for column, label in labels.items():
        if column not in clocks:
            clock = next((c for c in timed[::-1] if c.column < column), next(iter(timed), None))
            named = label._replace(name=label.name or str(len(channels) + 1))
            channels.append(SampleColumn(named, column, clock, settings))
    if not channels:
        raise InputError(f"{path} is not a waveform: it has times, but no samples")
    return channels


def names_time(label: Label) -> bool:
    """Whether this is the heading of a column of times."""
    name = key_of(label.name)
    return label.unit in SECONDS or unit_of(name) in SECONDS or bool(_TIME_NAMES.fullmatch(name))


def quantity(settings: Settings, keys: Sequence[str], units: Units, path: Path) -> float:
    """The first of these settings that is a number, such as "0.20uS", in SI units; or NaN."""
    for key in keys:
        match = _QUANTITY.match(str(settings.get(key, "")).strip())
        if match and is_number(match[1]):
            unit = unit_of(match[2].rstrip(".,;"))
            if unit and unit not in units:
                raise InputError(f"{path}: the unit of its {key}, {match[0]!r}, is not known")
            return float(match[1].replace(",", ".")) * units.get(unit, 1.0)
    return math.nan


def _clock(column: int, label: Label, head: NDArray[Any], leads: bool, path: Path) -> Clock | None:
    """`leads` says that no column stands just to the left, which is where unnamed times go."""
    head = head[np.isfinite(head)].astype(float)
    name, steps = key_of(label.name), np.diff(head)
    counts = len(steps) > 0 and (steps == 1).mean() > 0.9 and bool((head % 1 == 0).all())
    rises = len(head) >= _LEAST_RAMP and head[-1] > head[0] and (steps >= 0).mean() > 0.95
    if label.unit == "sequence" or (counts and not label.unit and _INDEX_NAMES.fullmatch(name)):
        return Clock(column, math.nan, counts_samples=True)
    if unit := next((unit for unit in (label.unit, unit_of(name)) if unit in SECONDS), None):
        return Clock(column, SECONDS[unit])
    if names_time(label):
        label.scale(SECONDS, path)
    else:
        even = len(steps) > 1 and np.ptp(steps) < steps.mean() / 2
        if label.unit or not ((rises and even) or (leads and (rises or even))):
            return None
    if counts and name in ("", "x"):
        return Clock(column, math.nan, counts_samples=True)
    # Steps of over a second are a logger's ticks, which may be milliseconds or microseconds.
    seconds = not len(steps) or steps.mean() < 1 or (counts and names_time(label))
    return Clock(column, 1.0 if seconds else math.nan)
