"""The acquisition logic that every SCPI scope shares."""

import logging
import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from lifilab.core.waveform import Waveform
from lifilab.errors import InstrumentError
from lifilab.hardware.dialects.base import Dialect, Scaling
from lifilab.hardware.ranging import AutoRange, Extent, Range
from lifilab.hardware.records import Record, RecordTaker, RecordTooLong
from lifilab.hardware.saturation import SaturationWatch, is_saturated
from lifilab.hardware.traffic import TrafficLog
from lifilab.hardware.visa import VisaLink
from lifilab.rig.rig import Rig
from lifilab.rig.tones import TonePlanner

log = logging.getLogger(__name__)

_MOST_RANGING_RECORDS = 16
_MOST_DEPTHS_TRIED = 3
_ALMOST = 0.99  # A record a few samples short of the screen will do.
_MOST_EXCESS = 15  # Depths often come in tens, so this allows the next one up, and no more.
_HARMLESS_POINTS = 150_000  # Quick to read, and more than any model's least depth.


class _Input:
    """One detector's channel: its range, and what the scope was last told of it."""

    def __init__(self, dialect: Dialect, limit_v: float) -> None:
        self.dialect = dialect
        self.ranger = AutoRange(limit_v, dialect.probe)
        self.watch = SaturationWatch(limit_v)
        self._setting: tuple[str, Range] | None = None
        self._scaling: Scaling | None = None

    def set_up(self, seconds_per_division: float, depth: int) -> None:
        self.dialect.set_up(seconds_per_division, depth)
        self._setting = None

    def set(self, coupling: str, vertical: Range) -> bool:
        """Returns whether that was a change."""
        if self._setting == (coupling, vertical):
            return False
        dialect = self.dialect
        dialect.set_input(coupling, *vertical)
        self._setting, self._scaling = (coupling, vertical), None
        has_coupling, has_probe = dialect.read_input()
        if has_coupling != coupling or not math.isclose(has_probe, dialect.probe, rel_tol=1e-3):
            raise InstrumentError(
                f"channel {dialect.channel} of the scope was set to {coupling!r} coupling and a "
                f"{dialect.probe:g}x probe, but reports {has_coupling[:20]!r} and {has_probe:g}x: "
                "check scope.probe"
            )
        return True

    def require_unchanged(self, scaling: Scaling) -> None:
        """Every record at one setting must have the scales of the first."""
        self._scaling = self._scaling or scaling
        if scaling != self._scaling:
            raise InstrumentError("the scope's settings were changed during the run")


class VisaScope:
    """A `MultiChannelScope`.

    After an error it drops the connection, and the next call sets everything up anew.
    """

    def __init__(
        self,
        rig: Rig,
        choose_dialect: Callable[[str], type[Dialect]],
        traffic: TrafficLog | None = None,
    ) -> None:
        self._rig = rig
        self._settings = rig.scope
        self._limit_v = rig.receiver.saturation_v
        self._choose_dialect = choose_dialect
        self._traffic = traffic
        self._link: VisaLink | None = None
        self._taker = RecordTaker(rig.scope.timeout_s)
        try:
            self._connect()
        except BaseException:
            self.close()
            raise

    def settings(self) -> dict[str, Any]:
        """What the scope is really doing, which may be more than the rig asked for.

        The channel and its range are those of the first detector.
        """
        first = self._inputs[0]
        return {
            "address": self._settings.address,
            "dialect": type(first.dialect).__name__,
            "channel": first.dialect.channel,
            "coupling": self._settings.coupling,
            "probe": self._settings.probe,
            "sample_rate_hz": _rate_hz(self._timing),
            "samples": self._timing.points,
            **first.ranger.range._asdict(),
        }

    def acquire(self) -> Waveform:
        """A new record of the first detector."""
        return self.acquire_all()[0]

    def acquire_all(self) -> tuple[Waveform, ...]:
        """A new record of each of the rig's `channels`, all from one acquisition."""
        try:
            if self._link is None:
                self._connect()
            records = self._take_ranged()
            return tuple(map(_waveform, records, self._judge_saturation(records)))
        except BaseException:  # Ctrl-C, too, can leave a reply half read.
            self.close()
            raise

    def close(self) -> None:
        if self._link:
            self._link.close()
            self._link = None

    def _connect(self) -> None:
        self._link = link = VisaLink(self._settings, self._traffic, paced=self._settings.paced)
        self.identity = link.identify()
        dialect_type = self._choose_dialect(self.identity)
        self._inputs = []
        for channel in self._rig.channels:
            settings = self._settings.model_copy(update={"channel": channel})
            dialect = dialect_type(link, settings, self.identity)
            dialect.channels = self._rig.channels
            self._inputs.append(_Input(dialect, self._limit_v))
        self._set_up(self._inputs[0].dialect)

    def _set_up(self, dialect: Dialect) -> None:
        """Finds the least depth that gives the rig's rate. Only a record shows what one gives."""
        wanted_hz, wanted_s = self._settings.sample_rate_hz, self._settings.whole_record_s
        timebase_s = dialect.timebase_for(wanted_s)
        self._screen_s = timebase_s * dialect.divisions
        offered = [depth // dialect.memory_shares for depth in dialect.depths]
        depths = [depth for depth in offered if depth >= _ALMOST * wanted_hz * self._screen_s]
        depths = depths[:_MOST_DEPTHS_TRIED] or offered[-1:]
        self._most_points = max(_MOST_EXCESS * depths[0], _HARMLESS_POINTS)
        depths = [depth for depth in depths if depth <= self._most_points]
        for depth in depths:
            try:
                self._try_depth(timebase_s, depth)
            except RecordTooLong:  # A model that lacks this depth may have the next.
                if depth == depths[-1]:
                    raise
                continue
            rate_hz = _rate_hz(self._timing)
            length_s = self._timing.points / rate_hz
            if min(rate_hz / wanted_hz, length_s / wanted_s) >= _ALMOST:
                return
        self._make_do(dialect.model, rate_hz, length_s)

    def _try_depth(self, timebase_s: float, depth: int) -> None:
        for channel in self._inputs:
            channel.set_up(timebase_s, depth)
        records = self._take(self._settings.coupling)
        self._timing = records[0].scaling
        self._adapt_ranges(records)

    def _make_do(self, model: str, rate_hz: float, length_s: float) -> None:
        """Accepts less than the rig asks for, if its tones can still be told apart."""
        rig, wanted = self._rig, self._settings
        shortfall = (
            f"the {model} gives {length_s:g} s at {rate_hz:g} Sa/s, and the rig asks for "
            f"{wanted.whole_record_s:g} s at {wanted.sample_rate_hz:g} Sa/s"
        )
        planner = TonePlanner(rate_hz, length_s / wanted.frames_per_record, rig.clock_tolerance)
        tones_hz = rig.tones_hz
        names, firsts = list(rig.signals), rig.signals.values()
        duties = [rig.leds[place].duty for place in firsts]
        if conflicts := planner.conflicts(names, [tones_hz[place] for place in firsts], duties):
            raise InstrumentError(f"{shortfall}: {conflicts[0]}. {planner.advice(duties)}")
        log.warning("%s; the tones allow that", shortfall)

    def _take_ranged(self) -> list[Record]:
        for _ in range(_MOST_RANGING_RECORDS):
            records = self._take(self._settings.coupling)
            if any(record.scaling[:2] != self._timing[:2] for record in records):
                raise InstrumentError("the scope's timebase or depth was changed during the run")
            if not self._adapt_ranges(records):
                break
        return records

    def _adapt_ranges(self, records: list[Record]) -> bool:
        """Returns whether any channel needs another record."""
        pairs = zip(self._inputs, records, strict=True)
        retakes = [channel.ranger.update(record.extent) for channel, record in pairs]
        return any(retakes)

    def _judge_saturation(self, records: list[Record]) -> list[bool]:
        if self._settings.coupling == "dc":
            return [is_saturated(record.extent, self._limit_v) for record in records]
        take_direct = cache(partial(self._take, "dc", widest=True))  # One serves every channel.

        def direct_extent(place: int) -> Extent:
            return take_direct()[place].extent

        return [
            channel.watch.judge(records[place], partial(direct_extent, place))
            for place, channel in enumerate(self._inputs)
        ]

    def _take(self, coupling: str, widest: bool = False) -> list[Record]:
        for channel in self._inputs:
            if channel.set(coupling, channel.ranger.widest if widest else channel.ranger.range):
                self._taker.note_new_settings()
        dialects = [channel.dialect for channel in self._inputs]
        records = self._taker.take(dialects, self._screen_s, self._most_points)
        for channel, record in zip(self._inputs, records, strict=True):
            channel.require_unchanged(record.scaling)
        return records


def _waveform(record: Record, saturated: bool) -> Waveform:
    return Waveform(
        record.codes,
        _rate_hz(record.scaling),
        record.scaling.volts_per_code,
        record.scaling.offset_v,
        clipped=record.extent.clipped,
        saturated=saturated,
    )


def _rate_hz(scaling: Scaling) -> float:
    return float(f"{1 / scaling.interval_s:.12g}")
