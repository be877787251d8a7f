"""A recording, through the live chain again."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lifilab.bench.measurement import measure
from lifilab.core.flags import Flag
from lifilab.core.frame import Frame
from lifilab.core.readings import FRAME_FIELDS, Readings, frame_readings, readings_of
from lifilab.errors import InputError
from lifilab.rig.rig import Rig
from lifilab.storage.recordings.recording import Recording

_STORED_ROWS_AT_ONCE = 16_384
_WAVEFORMS_AT_ONCE = 256


def remeasured(rig: Rig, frame: Frame) -> Frame:
    """The frame with its RSS taken afresh from its waveform, if that was kept."""
    if frame.waveform is None:
        return frame
    heard = measure(rig, frame.waveform, frame.tone_hz)
    return replace(
        frame,
        rss=heard.rss,
        frequency_hz=heard.frequency_hz,
        snr_db=heard.snr_db,
        flags=heard.flags | (frame.flags & np.uint8(Flag.UNSTEADY)),
    )


def replay(
    recording: Recording, speed: float | None = None, stored_rss: bool = False
) -> Iterator[Readings]:
    """Every frame, for a `Locator`: in blocks as fast as can be, or singly at `speed`."""
    if speed is not None and not speed >= 0:
        raise InputError(f"the speed cannot be {speed}")
    from_rss = stored_rss or recording.waveforms == "none"
    blocks = _stored(recording) if from_rss else _demodulated(recording)
    return _paced(blocks, speed) if speed else blocks


def _stored(recording: Recording) -> Iterator[Readings]:
    for start in range(0, len(recording), _STORED_ROWS_AT_ONCE):
        columns = recording.columns(FRAME_FIELDS, slice(start, start + _STORED_ROWS_AT_ONCE))
        yield frame_readings(recording.names, recording.rig.duties, columns)


def _demodulated(recording: Recording) -> Iterator[Readings]:
    rig = recording.rig
    frames = (replace(remeasured(rig, frame), waveform=None) for frame in recording.frames())
    while block := list(itertools.islice(frames, _WAVEFORMS_AT_ONCE)):
        yield readings_of(block, rig.names, rig.duties)


def _paced(blocks: Iterator[Readings], speed: float) -> Iterator[Readings]:
    origin = None
    for block in blocks:
        assert block.time_s is not None
        for row, due in enumerate(block.time_s / speed):
            origin = time.monotonic() - due if origin is None else origin
            time.sleep(max(origin + due - time.monotonic(), 0))
            yield block.rows(slice(row, row + 1))
