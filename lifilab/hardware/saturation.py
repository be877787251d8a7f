"""Noticing a saturated detector, whose level AC coupling removes from the record."""

from collections.abc import Callable

import numpy as np

from lifilab.hardware.ranging import Extent
from lifilab.hardware.records import Record

_SATURATED = 0.97  # Of the detector's limit.
_CLOSE = 0.75
_MOST_RECORDS_UNCHECKED = 25
_SWING_CHANGE = 0.05
_CROWDING_GROWTH = 1.4
_TOP_CODES = 1 / 128  # Of the converter's span.


def is_saturated(direct: Extent, limit_v: float) -> bool:
    """Judges a DC-coupled record."""
    return _peak_v(direct) >= _SATURATED * limit_v


class SaturationWatch:
    """Judges AC-coupled records, by taking a DC-coupled one whenever there is cause.

    Switching the coupling is slow and wears a relay, so a steady signal far from the limit is
    checked only now and then. Saturation shrinks the swing and crowds samples at the top.
    """

    def __init__(self, limit_v: float) -> None:
        self._limit_v = limit_v
        self._unchecked_left = 0
        self._swing_v = self._crowding = 0.0

    def judge(self, record: Record, take_direct: Callable[[], Extent]) -> bool:
        """Whether the detector was saturated. `take_direct` takes a DC-coupled record."""
        swing_v, crowding = record.extent.high_v - record.extent.low_v, _crowding(record)
        steady = abs(swing_v - self._swing_v) < _SWING_CHANGE * self._swing_v
        if self._unchecked_left and steady and crowding < _CROWDING_GROWTH * self._crowding:
            self._unchecked_left -= 1
            return False
        self._unchecked_left = 0
        direct = take_direct()
        if _peak_v(direct) < _CLOSE * self._limit_v:
            self._unchecked_left = _MOST_RECORDS_UNCHECKED
            self._swing_v, self._crowding = swing_v, crowding
        return is_saturated(direct, self._limit_v)


def _peak_v(extent: Extent) -> float:
    return max(extent.high_v, -extent.low_v)


def _crowding(record: Record) -> float:
    """The share of samples at the very top, plus a floor under which it is only noise."""
    codes = record.codes
    top = int(codes.max()) - round(_TOP_CODES * 256**codes.itemsize)
    return np.count_nonzero(codes >= top) / len(codes) + 0.005
