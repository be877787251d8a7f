"""The acquisition logic that every SCPI scope shares."""

import logging
import math
from collections.abc import Callable
from typing import Any

from lifilab.core.waveform import Waveform
from lifilab.errors import InstrumentError
from lifilab.hardware.dialects.base import Dialect, Scaling
from lifilab.hardware.ranging import AutoRange, Extent, Range
from lifilab.hardware.records import Freshness, Record, take_record
from lifilab.hardware.saturation import SaturationWatch, is_saturated
from lifilab.hardware.traffic import TrafficLog
from lifilab.hardware.visa import VisaLink
from lifilab.rig.rig import Rig
from lifilab.rig.tones import TonePlanner

log = logging.getLogger(__name__)

_MOST_RANGING_RECORDS = 16
_MOST_DEPTHS_TRIED = 3
_ALMOST = 0.99  # A record a few samples short of the screen will do.


class VisaScope:
    """A `Scope`. After an error it drops the connection; the next call sets everything up anew."""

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
        self._freshness = Freshness()
        try:
            self._connect()
        except BaseException:
            self.close()
            raise

    def settings(self) -> dict[str, Any]:
        """What the scope is really doing, which may be more than the rig asked for."""
        return {
            "address": self._settings.address,
            "dialect": type(self._dialect).__name__,
            "channel": self._settings.channel,
            "coupling": self._settings.coupling,
            "probe": self._settings.probe,
            "sample_rate_hz": _rate_hz(self._timing),
            "samples": self._timing.points,
            **self._ranger.range._asdict(),
        }

    def acquire(self) -> Waveform:
        try:
            if self._link is None:
                self._connect()
            record = self._take_ranged()
            if self._settings.coupling == "ac":
                saturated = self._watch.judge(record, self._take_direct)
            else:
                saturated = is_saturated(record.extent, self._limit_v)
        except BaseException:  # Ctrl-C, too, can leave a reply half read.
            self.close()
            raise
        return Waveform(
            record.codes,
            _rate_hz(record.scaling),
            record.scaling.volts_per_code,
            record.scaling.offset_v,
            clipped=record.extent.clipped,
            saturated=saturated,
        )

    def close(self) -> None:
        if self._link:
            self._link.close()
            self._link = None

    def _connect(self) -> None:
        self._link = VisaLink(self._settings, self._traffic)
        self.identity = self._link.identify()
        self._dialect = self._choose_dialect(self.identity)(
            self._link, self._settings, self.identity
        )
        self._ranger = AutoRange(self._limit_v, self._settings.probe)
        self._watch = SaturationWatch(self._limit_v)
        self._set_up()

    def _set_up(self) -> None:
        """Finds the least depth that gives the rig's rate. Only a record shows what one gives."""
        wanted, dialect = self._settings, self._dialect
        timebase_s = dialect.timebase_for(wanted.record_s)
        self._screen_s = timebase_s * dialect.divisions
        least = _ALMOST * wanted.sample_rate_hz * self._screen_s
        depths = [depth for depth in dialect.depths if depth >= least] or [dialect.depths[-1]]
        for depth in depths[:_MOST_DEPTHS_TRIED]:
            dialect.set_up(timebase_s, depth)
            self._input: tuple[str, Range] | None = None
            record = self._take(wanted.coupling, self._ranger.range)
            self._timing = record.scaling
            self._ranger.update(record.extent)
            rate_hz = _rate_hz(record.scaling)
            length_s = record.scaling.points / rate_hz
            if min(rate_hz / wanted.sample_rate_hz, length_s / wanted.record_s) >= _ALMOST:
                return
        self._make_do(rate_hz, length_s)

    def _make_do(self, rate_hz: float, length_s: float) -> None:
        """Accepts less than the rig asks for, if its tones can still be told apart."""
        shortfall = (
            f"the {self._dialect.model} gives {length_s:g} s at {rate_hz:g} Sa/s, and the rig asks "
            f"for {self._settings.record_s:g} s at {self._settings.sample_rate_hz:g} Sa/s"
        )
        planner = TonePlanner(rate_hz, length_s, self._rig.clock_tolerance)
        duties = [led.duty for led in self._rig.leds]
        if conflicts := planner.conflicts(self._rig.names, self._rig.tones_hz, duties):
            raise InstrumentError(f"{shortfall}: {conflicts[0]}. {planner.advice(duties)}")
        log.warning("%s; the tones allow that", shortfall)

    def _take_ranged(self) -> Record:
        for _ in range(_MOST_RANGING_RECORDS):
            record = self._take(self._settings.coupling, self._ranger.range)
            if record.scaling[:2] != self._timing[:2]:
                raise InstrumentError("the scope's timebase or depth was changed during the run")
            if not self._ranger.update(record.extent):
                break
        return record

    def _take_direct(self) -> Extent:
        return self._take("dc", self._ranger.widest).extent

    def _take(self, coupling: str, vertical: Range) -> Record:
        changed = self._input != (coupling, vertical)
        if changed:
            self._set_input(coupling, vertical)
        record = take_record(
            self._dialect, self._freshness, self._screen_s, self._settings.timeout_s
        )
        if changed:
            self._scaling = record.scaling
        elif record.scaling != self._scaling:
            raise InstrumentError("the scope's settings were changed during the run")
        return record

    def _set_input(self, coupling: str, vertical: Range) -> None:
        self._dialect.set_input(coupling, *vertical)
        self._input = (coupling, vertical)
        self._freshness.sweeps_unseen = False  # An old record may be redrawn on the new scale.
        has_coupling, has_probe = self._dialect.read_input()
        if has_coupling != coupling or not math.isclose(
            has_probe, self._settings.probe, rel_tol=1e-3
        ):
            raise InstrumentError(
                f"channel {self._settings.channel} of the scope was set to {coupling!r} coupling "
                f"and a {self._settings.probe:g}x probe, but reports {has_coupling[:20]!r} and "
                f"{has_probe:g}x: check scope.probe"
            )


def _rate_hz(scaling: Scaling) -> float:
    return float(f"{1 / scaling.interval_s:.12g}")
