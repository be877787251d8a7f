"""A recording or a table, through the live chain again."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lifilab.bench.measurement import measure
from lifilab.core.flags import Flag
from lifilab.core.frame import Frame
from lifilab.core.readings import Readings, readings_of
from lifilab.errors import InputError
from lifilab.rig.rig import Rig
from lifilab.storage.recordings.recording import Recording

_STORED_ROWS_AT_ONCE = 4096
_WAVEFORMS_AT_ONCE = 256


def remeasured(rig: Rig, frame: Frame) -> Frame:
    """The frame with its RSS taken afresh from its waveforms, if those were kept."""
    if not frame.waveforms:
        return frame
    heard = measure(rig, frame.waveforms, frame.tone_hz)
    flags = heard.flags | (frame.flags & np.uint8(Flag.UNSTEADY))
    return replace(frame, **heard._replace(flags=flags)._asdict())


def replay(
    run: Recording | Readings, speed: float | None = None, stored_rss: bool = False
) -> Iterator[Readings]:
    """Every frame, for a `Locator`: in blocks as fast as can be, or singly at `speed`.

    A recording's waveforms are demodulated again, unless `stored_rss` is set. Those of a
    continuous stream never are: its live run measured each window with the help of earlier ones.
    """
    if speed is not None and not speed >= 0:
        raise InputError(f"the speed cannot be {speed}", setting="speed")
    if isinstance(run, Readings) or stored_rss or not _can_remeasure(run):
        read = run.rows if isinstance(run, Readings) else run.readings
        starts = range(0, len(run), _STORED_ROWS_AT_ONCE)
        blocks: Iterator[Readings] = (read(slice(s, s + _STORED_ROWS_AT_ONCE)) for s in starts)
    else:
        blocks = _demodulated(run)
    return _paced(blocks, speed) if speed else blocks


def _can_remeasure(recording: Recording) -> bool:
    continuous = recording.instruments.get("scope", {}).get("continuous")
    return recording.waveforms != "none" and not continuous


def _demodulated(recording: Recording) -> Iterator[Readings]:
    rig = recording.rig
    frames = (remeasured(rig, frame).without_waveforms() for frame in recording.frames())
    while block := list(itertools.islice(frames, _WAVEFORMS_AT_ONCE)):
        yield readings_of(block, recording.names, rig.column_duties)


def _paced(blocks: Iterator[Readings], speed: float) -> Iterator[Readings]:
    origin = None
    for block in blocks:
        if block.time_s is None or not np.isfinite(block.time_s).all():
            raise InputError("replaying at a speed needs a time_s for every row", setting="speed")
        for row, due in enumerate(block.time_s / speed):
            origin = time.monotonic() - due if origin is None else origin
            time.sleep(max(origin + due - time.monotonic(), 0))
            yield block.rows(slice(row, row + 1))
