"""Waveforms that scopes, sound cards and scripts have saved."""

import math
import re
from pathlib import Path
from typing import Any

from lifilab.core.clipping import rails_of
from lifilab.core.waveform import Waveform
from lifilab.errors import InputError
from lifilab.storage.cells import key_of
from lifilab.storage.kinds import ARRAY_CONTAINERS, container_of
from lifilab.storage.sheet import open_sheet
from lifilab.storage.waveforms.binaries import open_arrays, open_scope_binary, open_wav
from lifilab.storage.waveforms.known_exports import find_layout
from lifilab.storage.waveforms.traces import Capture, to_waveform
from lifilab.support.outputs import StrPath

_ENVELOPE = re.compile("glitch|peakdetect")
_NUMBERED = re.compile(r"(?:sample)?(?:c|ch|chan|channel|kanal)?(\d+)(?:v|voltage)?")
_LETTERED = re.compile(r"^(?:ch|channel|kanal|canal|voie)(?=[a-h]$)")


def read_waveform(
    path: StrPath, channel: str | int | None = None, rate_hz: float | None = None
) -> Waveform:
    """One channel of a file that a scope, a sound card, a logger or a script has saved.

    `channel` is a name or a number from 1; by default, the first that is not a peak detector's
    envelope. `rate_hz` overrides the file's own rate, and takes its samples as evenly spaced.
    """
    capture = _open(Path(path), rate_hz)
    place = _place(capture.channels, channel, path)
    [trace] = capture.read([place])
    waveform = to_waveform(trace, rate_hz, Path(path), capture.channels[place])
    if not waveform.sample_rate_hz > 0:
        raise InputError(f"{path} does not say its sample rate; give it", setting="rate_hz")
    return waveform


def waveform_summary(
    path: StrPath, channel: str | int | None = None, rate_hz: float | None = None
) -> dict[str, Any]:
    """What `lifilab info` shows: one channel's record, and every channel's range."""
    capture = _open(Path(path), rate_hz)
    place = _place(capture.channels, channel, path)
    traces = capture.read(range(len(capture.channels)))
    shown = to_waveform(traces[place], rate_hz, Path(path), capture.channels[place])
    lows, highs = zip(*(trace.extremes() for trace in traces), strict=True)
    return {
        "kind": "waveform",
        "samples": len(shown.samples),
        "sample_rate_hz": shown.sample_rate_hz,
        "duration_s": shown.duration_s,
        "start_s": shown.start_s,
        "channel": capture.channels[place],
        "clipped": shown.clipped or bool(rails_of(shown.samples)),
        "channels": capture.channels,
        "min_v": lows,
        "max_v": highs,
    }


def _open(path: Path, rate_hz: float | None) -> Capture:
    if rate_hz is not None and not 0 < rate_hz < math.inf:
        raise InputError(f"the sample rate must be positive, not {rate_hz:g}")
    container = container_of(path)
    if container == "hdf5":
        from lifilab.support.hdf5 import RECORDING, file_kind

        if kind := file_kind(path):
            advice = "; replaying it demodulates its samples" if kind == RECORDING else ""
            raise InputError(f"{path} is not a waveform, but a lifilab {kind}{advice}")
    if container in ARRAY_CONTAINERS:
        return open_arrays(path)
    if container in ("wav", "scope"):
        return open_wav(path) if container == "wav" else open_scope_binary(path)
    return find_layout(open_sheet(path)).capture()


def _place(names: list[str], wanted: str | int | None, path: StrPath) -> int:
    """A number means the scope's own channel number, or else a place among unnumbered columns."""
    keys = [_channel_key(name) for name in names]
    if wanted is None:
        return next((at for at, key in enumerate(keys) if not _ENVELOPE.search(key)), 0)
    key = _channel_key(str(wanted))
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


def _channel_key(name: str) -> str:
    """PicoScope's "Channel B" is also plain "B"."""
    return _LETTERED.sub("", key_of(name))
