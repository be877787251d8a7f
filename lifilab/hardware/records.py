"""Taking one record from a scope, and making sure that it is new and arrived intact."""

import math
import time
from collections.abc import Iterator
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


@dataclass(frozen=True, eq=False)
class Record:
    codes: NDArray[Any]
    scaling: Scaling

    @cached_property
    def extent(self) -> Extent:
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


class Freshness:
    """Knows the last record, to tell when a scope hands it over again.

    `sweeps_unseen` says that the last record, at the same settings, was over before the first poll.
    """

    def __init__(self) -> None:
        self._last = b""
        self.sweeps_unseen = False

    def is_new(self, record: Record) -> bool:
        codes = record.codes[:: 1 + len(record.codes) // _FINGERPRINT_POINTS]
        last, self._last = self._last, codes.tobytes()
        # A flat line does repeat, and holds no tone that could be mistaken for a new one.
        return self._last != last or int(codes.max()) - int(codes.min()) <= 1


def take_record(
    dialect: Dialect, freshness: Freshness, screen_s: float, timeout_s: float
) -> Record:
    """Arms, triggers, waits and reads.

    For a while after arming, a scope may still say that it has stopped. That is believed once it
    has said something else, or once that while is over and the data has changed.
    """
    dialect.arm()
    deadline = time.monotonic() + 2 * screen_s + timeout_s
    stale_s = 0 if freshness.sweeps_unseen else min(_LONGEST_STALE_STOP_S, timeout_s / 2)
    doubt_s = screen_s + stale_s
    state, started = State.STOPPED, False
    for waited_s in _pauses():
        state = dialect.state(force=state is State.WAITING)
        started = started or state is not State.STOPPED
        if state is State.FINISHED or (state is State.STOPPED and (started or waited_s > doubt_s)):
            record = read_record(dialect)
            if freshness.is_new(record):
                freshness.sweeps_unseen = not started
                return record
            if started or time.monotonic() > deadline:
                raise InstrumentError("the scope sent its last record again")
        if time.monotonic() > deadline and (started or waited_s > doubt_s):
            break
    raise InstrumentError("the scope did not finish a record in time")


def read_record(dialect: Dialect) -> Record:
    """The record that a stopped scope holds."""
    scaling = dialect.scaling()
    plausible = 0 < scaling.points <= MAX_RECORD_SAMPLES and all(map(math.isfinite, scaling))
    if not (plausible and scaling.interval_s > 0 and scaling.volts_per_code > 0):
        raise InstrumentError(f"the scope holds no usable record: {scaling}")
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
            raise InstrumentError(f"the scope sent {done + count:,} of {points:,} samples")
        codes[done : done + count] = np.frombuffer(page, dialect.code_type)
        done += count
    return codes


def _pauses() -> Iterator[float]:
    """Sleeps ever longer between polls, and yields the total, which a replay can reproduce."""
    yield from [0.0] * _POLLS_WITHOUT_PAUSE
    waited_s = 0.0
    while True:
        pause_s = min(_FIRST_PAUSE_S + waited_s / 10, _LONGEST_PAUSE_S)
        time.sleep(pause_s)
        waited_s += pause_s
        yield waited_s
