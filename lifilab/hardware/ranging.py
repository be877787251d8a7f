"""Choosing the vertical scale and offset from what the last record held."""

import math
from typing import NamedTuple

_SCALES_V = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0)

# Divisions either side of mid-screen. Every converter spans the screen's four.
_SCREEN = 4.0
_NEAR_EDGE = 3.7
_AIM = 3.0
_AIM_TO_ZOOM_IN = 2.7  # Less than _AIM, so that a steady signal keeps its range.

# Offset errors on a coarse scale would put the signal off a much finer one.
_MOST_STEPS_IN = 3
_STEPS_OUT = 2


class Range(NamedTuple):
    """A channel's vertical scale, and the volts at mid-screen."""

    volts_per_division: float
    centre_v: float


class Extent(NamedTuple):
    """A record's lowest and highest volts, and those at the middle of the converter's span."""

    low_v: float
    high_v: float
    centre_v: float
    clipped: bool


class AutoRange:
    """`range` is what the scope should be set to. It starts as `widest`, which holds `limit_v`."""

    def __init__(self, limit_v: float, probe: float = 1.0) -> None:
        scales = [scale * probe for scale in _SCALES_V]
        self._scales = scales[: 1 + sum(_NEAR_EDGE * scale < limit_v for scale in scales)]
        self._most_offset_v: dict[float, float] = {}
        self._last_seen = (-limit_v, limit_v)
        self.widest = self.range = Range(self._scales[-1], 0.0)

    def update(self, extent: Extent) -> bool:
        """Adapts `range` to a record that was taken with it. Returns whether to take another."""
        used = self.range
        step = self._scales.index(used.volts_per_division)
        offset_refused = abs(extent.centre_v - used.centre_v) > used.volts_per_division
        if offset_refused:
            self._most_offset_v[used.volts_per_division] = abs(extent.centre_v)
        if extent.clipped:
            if offset_refused:
                self.range = self._fit(*self._last_seen, step + 1, _AIM)
            else:
                self.range = self._fit(used.centre_v, used.centre_v, step + _STEPS_OUT, _AIM)
            return self.range != used

        low_v, high_v = self._last_seen = extent.low_v, extent.high_v
        reach = max(high_v - extent.centre_v, extent.centre_v - low_v) / used.volts_per_division
        finer = self._fit(low_v, high_v, step - _MOST_STEPS_IN, _AIM_TO_ZOOM_IN)
        if finer.volts_per_division < used.volts_per_division:
            self.range = finer
        elif reach > _NEAR_EDGE:
            self.range = self._fit(low_v, high_v, step, _AIM)
        too_coarse = self.range.volts_per_division < used.volts_per_division / 3
        return self.range != used and (too_coarse or reach > _SCREEN)

    def _fit(self, low_v: float, high_v: float, first_step: int, divisions: float) -> Range:
        """The finest range, from `first_step` on, with these volts within `divisions`."""
        for scale in self._scales[max(first_step, 0) : -1]:
            most_v = self._most_offset_v.get(scale, math.inf)
            grain = scale / 5
            centre_v = round(min(max((low_v + high_v) / 2, -most_v), most_v) / grain) * grain
            if max(high_v - centre_v, centre_v - low_v) <= divisions * scale:
                return Range(scale, centre_v)
        return self.widest
