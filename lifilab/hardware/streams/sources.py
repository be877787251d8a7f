"""Frames from a stream: timed by counting, with a gap wherever something was lost."""

import logging
import math
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lifilab.core.waveform import Waveform
from lifilab.errors import InstrumentError
from lifilab.hardware.source import Capture, Clock
from lifilab.hardware.streams.feed import Feed
from lifilab.hardware.streams.serial_logger import LoggerFeed
from lifilab.hardware.streams.sound_card import CardFeed
from lifilab.hardware.streams.timing import Run
from lifilab.hardware.traffic import TrafficLog
from lifilab.rig.instruments import SOUND_CARD, ScopeSettings
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray

log = logging.getLogger(__name__)

_POLL_S, _LONGEST_WAIT_S = 0.002, 0.1
_CATCH_UP_S = 0.25  # Samples that were only held up have all come by then.
_RSS_JITTER_S = 0.05  # A line of RSS is timed by counting for as long as that is this near.
_FAR_BEHIND_S = 2.0
_INSTANT_S = 1e-4  # Keeps times in order, where clocks disagree.


class Arrivals(NamedTuple):
    """By this time on the run's clock, this many rows had come."""

    time_s: float
    rows: int


class Stream(ABC):
    """A `Source` on a `Feed`. It reconnects after an error. `arrivals` shows the device's pace."""

    continuous: bool
    _feed: Feed

    def __init__(self, settings: ScopeSettings, connect: Callable[[], Feed]) -> None:
        self.period_s = 0.0 if settings.paced else settings.frame_s
        self.arrivals = Arrivals(0.0, 0)
        self._settings, self._connect, self._rate_hz = settings, connect, settings.line_rate_hz
        self._arrived: deque[tuple[FloatArray | None, float]] = deque()
        self._waited_s = self._silent_s = 0.0
        self._latest_s = self._fresh_from_s = self._no_gap_before_s = -math.inf
        self._connected = self._discarding = self._warned = False
        self._open()

    def settings(self) -> dict[str, Any]:
        kept = {"driver", "sample_rate_hz", "record_s", "probe", "coupling", "lines"}
        return self._settings.model_dump(include=kept)

    def read(self, clock: Clock) -> Capture:
        if not self._connected:
            self._open()
        if self._discarding:
            self._discarding = False
            self._fresh_from_s = self._no_gap_before_s = clock.time_s + self._feed.latency_s
        try:
            capture = self._capture(clock)
        except InstrumentError:
            self.close()
            raise
        if not capture.is_gap:
            self._no_gap_before_s = -math.inf
        self._latest_s = capture.time_s
        if clock.time_s - self.arrivals.time_s > _FAR_BEHIND_S and not self._warned:
            self._warned = True
            log.warning("Frames are falling behind the stream; if it lasts, lower frame_rate_hz")
        return capture

    def discard(self) -> None:
        self._discarding = True

    def close(self) -> None:
        if self._connected:
            self._connected = False
            self._feed.close()

    @abstractmethod
    def _capture(self, clock: Clock) -> Capture: ...

    def _open(self) -> None:
        """It waits for the first rows, so that a wrong port or baud rate is an error at once."""
        self._feed = self._connect()
        self.identity, self._connected, self._discarding = self._feed.identity, True, True
        try:
            self._silent_s = 0.0
            while all(rows is None for rows in self._feed.take()):
                self._wait(time.sleep, _POLL_S)
        except BaseException:
            self.close()
            raise
        self._arrived = deque([(None, -math.inf)])

    def _next_rows(self, clock: Clock, due_s: float) -> tuple[FloatArray | None, float]:
        """Rows, or None for a loss, and when they ended. None are expected before `due_s`."""
        while not self._arrived:
            self._wait(clock.wait, min(max(due_s - clock.time_s, 0), _LONGEST_WAIT_S))
            pieces, now_s = self._take_up_to_now(), clock.time_s
            if count := _row_count(pieces):
                self.arrivals, self._silent_s = Arrivals(now_s, self.arrivals.rows + count), 0.0
            for rows in pieces:
                count -= 0 if rows is None else len(rows)
                self._arrived.append((rows, now_s - count / self._rate_hz))
            due_s = max(due_s, now_s + _POLL_S)
        return self._arrived.popleft()

    def _take_up_to_now(self) -> list[FloatArray | None]:
        """Rows are timed back from the last, and more arrive while a long backlog is parsed."""
        pieces = self._feed.take()
        latest, before = _row_count(pieces), math.inf
        with suppress(InstrumentError):  # The next take raises it again.
            while self._feed.latency_s * self._rate_hz < latest < before:
                pieces += (more := self._feed.take())
                latest, before = _row_count(more), latest
        return pieces

    def _wait(self, wait: Callable[[float], None], seconds: float) -> None:
        """Only waiting counts against the device, since this program may itself be held up."""
        if self._silent_s > self._settings.timeout_s:
            raise InstrumentError(self._feed.why_silent())
        if seconds > 0:
            wait(seconds)
            self._waited_s += seconds
            self._silent_s += seconds

    def _gap(self, clock: Clock, lost_s: float) -> Capture | None:
        """At most one in a frame's time, and none for what was to be discarded anyway."""
        if lost_s <= self._no_gap_before_s:
            return None
        self._no_gap_before_s = lost_s + self._settings.frame_s
        return Capture(max(lost_s, self._latest_s + _INSTANT_S), _unix_time_s(clock, lost_s))


class SampleStream(Stream):
    """Cuts samples into windows. No window holds samples from both sides of a loss."""

    continuous = True

    def __init__(self, settings: ScopeSettings, connect: Callable[[], Feed]) -> None:
        super().__init__(settings, connect)
        self._length = max(round(settings.record_s * self._rate_hz), 1)
        self._hop = max(round(settings.frame_s * self._rate_hz), 1)
        self._run: Run | None = None
        self._used_to_s = -math.inf
        self._waited_when_punctual_s = 0.0

    def _capture(self, clock: Clock) -> Capture:
        while True:
            due_s = clock.time_s
            if run := self._run:
                run.skip_to(self._fresh_from_s)
                if run.holds(self._length):
                    return self._window(run, clock)
                due_s = run.next_s + run.drift_s + self._length / self._rate_hz
            rows, end_s = self._next_rows(clock, due_s)
            if rows is None or not self._extend(rows, end_s):
                self._run = None
                if gap := self._gap(clock, end_s):
                    return gap

    def _extend(self, rows: FloatArray, end_s: float) -> bool:
        """False if the samples stay overdue, so that some must be missing."""
        if self._run is None:
            # It starts clear of the last window, so that no phase is carried across the loss.
            earliest_s = max(self._used_to_s, self._latest_s) + 2 / self._rate_hz
            self._run = Run(max(end_s - len(rows) / self._rate_hz, earliest_s), self._rate_hz)
        was_overdue = self._run.overdue
        self._run.add(rows, end_s)
        if not was_overdue:
            self._waited_when_punctual_s = self._waited_s
        return not self._run.overdue or self._waited_s - self._waited_when_punctual_s < _CATCH_UP_S

    def _window(self, run: Run, clock: Clock) -> Capture:
        rate_hz, feed, probe = self._rate_hz, self._feed, self._settings.probe
        start_s, length_s = run.next_s, self._length / rate_hz
        window, self._used_to_s = run.cut(self._length, self._hop), start_s + length_s
        waveforms = tuple(
            Waveform(samples, rate_hz, probe, start_s=start_s, clipped=feed.clipped(samples))
            for samples in ([] if feed.damaged(window) else window)
        )
        middle_s = start_s + length_s / 2
        unix_time_s = _unix_time_s(clock, middle_s + run.drift_s)
        return Capture(middle_s, unix_time_s, waveforms, drift_s=run.drift_s)


class RssStream(Stream):
    """Makes a frame of each line. Times are counted, but kept near those at which lines arrive."""

    continuous = False

    def _capture(self, clock: Clock) -> Capture:
        step_s, half_s = 1 / self._rate_hz, self._settings.record_s / 2
        while True:
            rows, end_s = self._next_rows(clock, clock.time_s)
            if rows is None:
                if gap := self._gap(clock, end_s - half_s):
                    return gap
                continue
            if len(rows) > 1:
                self._arrived.appendleft((rows[1:], end_s))
            latest_s = end_s - (len(rows) - 1) * step_s - half_s
            if latest_s - half_s >= self._fresh_from_s:
                counted_s = self._latest_s + step_s
                time_s = counted_s if 0 <= latest_s - counted_s < _RSS_JITTER_S else latest_s
                time_s = max(time_s, self._latest_s + _INSTANT_S)
                rss = np.multiply(rows[0], self._settings.probe)
                return Capture(time_s, _unix_time_s(clock, time_s), rss=rss)


def open_stream(rig: Rig, traffic: TrafficLog | None = None) -> Stream:
    """Connect to the rig's sound card or serial logger, and wait for its first samples."""
    if rig.scope.driver == SOUND_CARD:
        return SampleStream(rig.scope, partial(CardFeed, rig))
    kind = RssStream if rig.scope.lines == "rss" else SampleStream
    return kind(rig.scope, partial(LoggerFeed, rig, traffic))


def _row_count(pieces: list[FloatArray | None]) -> int:
    return sum(len(rows) for rows in pieces if rows is not None)


def _unix_time_s(clock: Clock, time_s: float) -> float:
    return time.time() - (clock.time_s - time_s)
