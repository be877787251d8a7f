"""Where a bench's samples come from: a triggered scope, a continuous stream or a logger of RSS."""

import time
from collections import deque
from typing import Any, NamedTuple, Protocol, runtime_checkable

from lifilab.core.waveform import Waveform
from lifilab.hardware.scope import Scope, acquire_channels, cut_record, open_scope
from lifilab.hardware.traffic import TrafficLog
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray

# A shorter record is timed as it is asked for, since a scope's own delay is no better known.
_MOMENT_S = 0.1


class Clock(Protocol):
    """A run's own time."""

    @property
    def time_s(self) -> float:
        """Seconds since the run began."""

    def wait(self, seconds: float) -> None:
        """Let this much time pass."""

    def reach(self, time_s: float) -> None:
        """A capture lasted until this time. Only a simulated clock needs to be told."""


class RealClock:
    """The computer's steady clock, counted from when this was made."""

    def __init__(self) -> None:
        self._began_s = time.monotonic()

    @property
    def time_s(self) -> float:
        return time.monotonic() - self._began_s

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)

    def reach(self, time_s: float) -> None:
        pass


class Capture(NamedTuple):
    """What one frame is made from, and when it was taken, on the run's clock and the wall clock.

    It has one waveform for each of the rig's `channels` or, from a logger that demodulates by
    itself, one `rss` for each of its `columns`. With neither, it is a gap.

    A stream finds `time_s` by counting samples. Adding `drift_s` gives what the run's clock said.
    """

    time_s: float
    unix_time_s: float
    waveforms: tuple[Waveform, ...] = ()
    rss: FloatArray | None = None
    drift_s: float = 0.0

    @property
    def is_gap(self) -> bool:
        """Whether it holds nothing to measure."""
        return not self.waveforms and self.rss is None


@runtime_checkable
class Source(Protocol):
    """`period_s` is the least time between frames of a paced run: 0 if `read` sets the pace.

    A `continuous` source gives windows of one stream, each placed on it by its `start_s`, so that
    the tones' phases can be carried from one to the next.
    """

    identity: str
    period_s: float
    continuous: bool

    def settings(self) -> dict[str, Any]:
        """Plain values, for a recording to keep."""

    def read(self, clock: Clock) -> Capture:
        """The next frame's samples. After an `InstrumentError`, the next call reconnects."""

    def discard(self) -> None:
        """Forget what was captured before now, since the light or the receiver has changed."""

    def close(self) -> None:
        """Let go of the device. It may be called after any error."""


class ScopeSource:
    """A `Source` that triggers a scope, and cuts each of its records into one or more frames."""

    continuous = False

    def __init__(self, scope: Scope, rig: Rig) -> None:
        self.scope, self.identity, self._rig = scope, scope.identity, rig
        self.period_s = rig.scope.frame_s
        self._unread: deque[Capture] = deque()

    def settings(self) -> dict[str, Any]:
        return self.scope.settings()

    def read(self, clock: Clock) -> Capture:
        if not self._unread:
            time_s, unix_time_s = clock.time_s, time.time()
            try:
                records = acquire_channels(self.scope, self._rig)
            finally:
                clock.reach(time_s + self.period_s * self._rig.scope.frames_per_record)
            cut = (cut_record(record, self._rig.scope) for record in records)
            for pieces in zip(*cut, strict=True):
                into_s = pieces[0].start_s - records[0].start_s
                into_s += pieces[0].duration_s / 2 if records[0].duration_s > _MOMENT_S else 0
                self._unread.append(Capture(time_s + into_s, unix_time_s + into_s, pieces))
        return self._unread.popleft()

    def discard(self) -> None:
        self._unread.clear()

    def close(self) -> None:
        self.scope.close()


def open_source(rig: Rig, traffic: TrafficLog | None = None) -> Source:
    """Connect to the rig's `[scope]`, whose driver gives either a `Scope` or a whole `Source`."""
    if rig.scope.streams and not rig.simulated:
        from lifilab.hardware.streams.sources import open_stream  # It builds on this module.

        return open_stream(rig, traffic)
    device = open_scope(rig, traffic)
    return device if isinstance(device, Source) else ScopeSource(device, rig)
