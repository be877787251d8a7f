"""Taking one record from a scope, and making sure that it is new and arrived intact."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lifilab.errors import InstrumentError
from lifilab.hardware.dialects.base import Dialect, Scaling, State
from lifilab.hardware.ranging import Extent
from lifilab.support.limits import MAX_RECORD_SAMPLES

_POLLS_WITHOUT_PAUSE = 4
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.001, 0.02
_LONGEST_STALE_STOP_S = 0.5
_FINGERPRINT_POINTS = 16_384
# A block has no checksum. Past this length, a burst of wrong bytes barely moves an amplitude.
_READ_TWICE_POINTS = 150_000


class RecordNotReady(InstrumentError):
    """The scope says that it has stopped, but does not hold the new record yet."""


class RecordTooLong(InstrumentError):
    """The scope ignored the depth, and reading what it holds would make every frame crawl."""


@dataclass(frozen=True, eq=False)
class Record:
    """One channel's samples, as the converter's codes."""

    codes: NDArray[Any]
    scaling: Scaling

    @cached_property
    def extent(self) -> Extent:
        """The volts that the samples span, and whether they reach the converter's ends."""
        _, _, volts_per_code, offset_v = self.scaling
        span = np.iinfo(self.codes.dtype)
        low, high = int(self.codes.min()), int(self.codes.max())
        margin = (span.max - span.min) // 255  # Some makers clip one 8-bit code short of the end.
        low_v, high_v, centre_v = (
            code * volts_per_code + offset_v for code in (low, high, (span.min + span.max) / 2)
        )
        return Extent(
            low_v, high_v, centre_v, low <= span.min + margin or high >= span.max - margin
        )


class RecordTaker:
    """Takes records, and remembers the last ones, to tell when a scope hands them over again."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._fingerprints: dict[int, bytes] = {}
        self._sweeps_unseen = False  # The last one, at these settings, ended before the first poll.

    def note_new_settings(self) -> None:
        """A scope may redraw its old record on a new scale, which would then pass for a new one."""
        self._sweeps_unseen = False

    def take(self, dialects: Sequence[Dialect], screen_s: float, most_points: int) -> list[Record]:
        """Arms, triggers and waits once, and reads each dialect's channel.

        For a while after arming, a scope may still say that it has stopped. That is believed once
        it has said something else, or once that while is over. Even then, a record that is empty
        or is the last one again means that the scope needs longer.
        """
        first = dialects[0]
        first.arm()
        deadline = time.monotonic() + 2 * screen_s + self._timeout_s
        stale_s = 0 if self._sweeps_unseen else min(_LONGEST_STALE_STOP_S, self._timeout_s / 2)
        state, started = State.STOPPED, False
        failure = InstrumentError("the scope did not finish a record in time")
        for waited_s in _pauses(first.gap_s):
            state = first.state(force=state is State.WAITING)
            started = started or state is not State.STOPPED
            believed = started or waited_s > screen_s + stale_s
            if believed and state in (State.STOPPED, State.FINISHED):
                try:
                    records = [self._read_new(dialect, most_points) for dialect in dialects]
                except RecordNotReady as error:
                    failure = error
                else:
                    self._fingerprints = {
                        dialect.channel: _fingerprint(record)
                        for dialect, record in zip(dialects, records, strict=True)
                    }
                    self._sweeps_unseen = not started
                    return records
            if believed and time.monotonic() > deadline:
                break
        raise failure

    def _read_new(self, dialect: Dialect, most_points: int) -> Record:
        record = read_record(dialect, most_points)
        repeated = _fingerprint(record) == self._fingerprints.get(dialect.channel)
        # A flat line does repeat, and holds no tone that could be mistaken for a new one.
        if repeated and int(record.codes.max()) - int(record.codes.min()) > 1:
            raise RecordNotReady("the scope sent its last record again")
        return record


def read_record(dialect: Dialect, most_points: int = MAX_RECORD_SAMPLES) -> Record:
    """The record of the dialect's channel that a stopped scope holds."""
    dialect.select()
    scaling = dialect.scaling()
    if not (scaling.points and scaling.interval_s):
        raise RecordNotReady(f"the scope holds no usable record: {scaling}")
    if not (all(map(math.isfinite, scaling)) and min(scaling[:3]) > 0):
        raise InstrumentError(f"the scope holds no usable record: {scaling}")
    if scaling.points > min(most_points, MAX_RECORD_SAMPLES):
        raise RecordTooLong(
            f"the scope took {scaling.points:,} samples, far more than it was asked for; turn off "
            "its other channels, and take its memory depth off automatic"
        )
    codes = _read_codes(dialect, scaling.points)
    twice = scaling.points <= _READ_TWICE_POINTS
    if twice and not np.array_equal(codes, _read_codes(dialect, scaling.points)):
        raise InstrumentError("a record was damaged on its way from the scope")
    # This also shows that the blocks held neither more nor less than they announced.
    if dialect.scaling() != scaling:
        raise InstrumentError("the scope gave two different scales for one record")
    return Record(codes, scaling)


def _read_codes(dialect: Dialect, points: int) -> NDArray[Any]:
    codes = np.empty(points, np.dtype(dialect.code_type).newbyteorder("="))
    done = 0
    while done < points:
        page = dialect.page(done, min(dialect.page_points, points - done))
        count, odd_bytes = divmod(len(page), codes.itemsize)
        if odd_bytes or not 0 < count <= points - done:
            error = InstrumentError if page else RecordNotReady
            raise error(f"the scope sent {done + count:,} of {points:,} samples")
        codes[done : done + count] = np.frombuffer(page, dialect.code_type)
        done += count
    return codes


def _fingerprint(record: Record) -> bytes:
    return record.codes[:: 1 + len(record.codes) // _FINGERPRINT_POINTS].tobytes()


def _pauses(gap_s: float) -> Iterator[float]:
    """Sleeps ever longer between polls, and yields the total, which a replay can reproduce.

    The link keeps polls at least `gap_s` apart, so no pause counts for less.
    """
    waited_s = 0.0
    for poll in itertools.count():
        yield waited_s
        if poll >= _POLLS_WITHOUT_PAUSE - 1:
            pause_s = min(_FIRST_PAUSE_S + waited_s / 10, _LONGEST_PAUSE_S)
            time.sleep(pause_s)
            waited_s += max(pause_s, gap_s)
