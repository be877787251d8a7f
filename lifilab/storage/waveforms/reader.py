"""Waveforms that scopes, sound cards and scripts have saved."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from lifilab.core.clipping import rails_of
from lifilab.core.waveform import Waveform
from lifilab.errors import InputError
from lifilab.storage.cells import key_of
from lifilab.storage.kinds import container_of
from lifilab.storage.waveforms.sample_arrays import SampleArray, open_npy, open_wav
from lifilab.storage.waveforms.scope_exports import ScopeExport
from lifilab.support.outputs import StrPath

_ENVELOPE = re.compile("glitch|peakdetect")
_NUMBERED = re.compile(r"(?:sample)?(?:c|ch|chan|channel)?(\d+)(?:v|voltage)?")


def read_waveform(
    path: StrPath, channel: str | int | None = None, rate_hz: float | None = None
) -> Waveform:
    """One channel of a scope's CSV, a WAV or .npy file, or bare columns of samples.

    `channel` is a name or a number from 1; by default, the first that is not a peak detector's
    envelope. `rate_hz` overrides the file's own rate.
    """
    source = _open(path, rate_hz)
    [waveform] = source.read([_place(source.channels, channel, path)], rate_hz)
    if not waveform.sample_rate_hz > 0:
        raise InputError(f"{path} does not say its sample rate; give it with --rate")
    return waveform


def waveform_summary(
    path: StrPath, channel: str | int | None = None, rate_hz: float | None = None
) -> dict[str, Any]:
    """What `lifilab info` shows: one channel's record, and every channel's range."""
    source = _open(path, rate_hz)
    place = _place(source.channels, channel, path)
    waveforms = source.read(range(len(source.channels)), rate_hz)
    shown, (lows, highs) = waveforms[place], zip(*map(_range, waveforms), strict=True)
    return {
        "kind": "waveform",
        "samples": len(shown.samples),
        "sample_rate_hz": shown.sample_rate_hz,
        "duration_s": shown.duration_s,
        "start_s": shown.start_s,
        "channel": source.channels[place],
        "clipped": shown.clipped or bool(rails_of(shown.samples)),
        "channels": source.channels,
        "min_v": lows,
        "max_v": highs,
    }


def _open(path: StrPath, rate_hz: float | None) -> ScopeExport | SampleArray:
    if rate_hz is not None and not 0 < rate_hz < math.inf:
        raise InputError(f"the sample rate must be positive, not {rate_hz:g}")
    container = container_of(path)
    if container in ("hdf5", "mat"):
        raise InputError(f"{path} is not a waveform; `lifilab replay` demodulates a recording")
    if container == "text":
        return ScopeExport(path)
    return open_wav(Path(path)) if container == "wav" else open_npy(Path(path))


def _place(names: list[str], wanted: str | int | None, path: StrPath) -> int:
    """A number means the scope's own channel number, or else a place among unnumbered columns."""
    keys = [key_of(name) for name in names]
    if wanted is None:
        return next((at for at, key in enumerate(keys) if not _ENVELOPE.search(key)), 0)
    key = key_of(str(wanted))
    if key in keys:
        return keys.index(key)
    numbers = [match and int(match[1]) for match in map(_NUMBERED.fullmatch, keys)]
    if match := _NUMBERED.fullmatch(key):
        number = int(match[1])
        if number in numbers:
            return numbers.index(number)
        if 0 < number <= len(names) and numbers[number - 1] is None:
            return number - 1
    raise InputError(f"{path} has no channel {wanted}; it has {', '.join(names)}")


def _range(waveform: Waveform) -> tuple[float, float]:
    ends = np.fmin.reduce(waveform.samples), np.fmax.reduce(waveform.samples)
    low, high = (float(end) * waveform.volts_per_unit + waveform.offset_v for end in ends)
    return low, high
