"""One LED of a bench as a transmitter, and the bench's detector as its receiver."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np

from lifilab.bench.bench import Bench
from lifilab.bench.survey import STEADINESS
from lifilab.core.frame import Frame
from lifilab.core.waveform import Waveform
from lifilab.errors import InputError, InstrumentError
from lifilab.link.ofdm import SYMBOL
from lifilab.link.prediction import data_leds, generator_leds, holds_samples, link_rate_hz
from lifilab.link.probe import OVERHEAD_SYMBOLS, SYMBOLS, Probe
from lifilab.link.profile import Profile, load_profile
from lifilab.link.response import LinkResponse
from lifilab.rig.files import load_rig
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray
from lifilab.support.outputs import StrPath

_TRIES = 5
_PROBE_RECORDS = 2
_RSS_RECORDS = 4
_TONE_LOOP_SAMPLES = 4096  # Rounding the loop's length then moves its tone by 0.01% at most.
_FEWEST_PROBE_SYMBOLS = 4
_SYMBOLS_IN_A_LONG_RECORD = 80  # A whole probe, and room to round a tone's cycles.
_TONE_CLEARANCE = 2  # Data starts this many times above the highest tone that is lit.
_RECORD_SHARE = 0.49  # A record of two loops holds a whole frame, wherever it starts.


class NoLink(InstrumentError):
    """The instruments answer, but the light carries nothing that can be decoded."""


class LinkBench:
    """Borrows a bench's LEDs for data, and gives them back as they were when it is closed.

    With `tones`, the other LEDs keep theirs, and the sending LED plays its own under the data.
    Without, every other wired LED is switched off. `led` is the one that sends.
    """

    def __init__(self, bench: Bench, tones: bool = False) -> None:
        self.bench, self.tones = bench, tones
        rig, lights = bench.rig, bench.lights
        self._outputs = lights.outputs
        columns = {name: self._column_of(name) for name in data_leds(rig)}
        plain = np.nan_to_num(self.capture().rss)
        self.led = max(columns, key=lambda name: plain[columns[name]])
        self._plain_rss = self._steady_rss() if tones else np.full_like(plain, np.nan)
        self._limits = lights.play_limits(self.led)
        self._clock_ratio = 1.0
        self._playing = [self.led]
        if tones:
            self._smooth_other_tones()
        else:
            others = rig.wiring().keys() - {self.led}
            lights.apply({name: replace(self._outputs[name], on=False) for name in others})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def close(self) -> None:
        """Stop sending, and give every LED its earlier setting."""
        for name in self._playing:
            self.bench.lights.stop_playing(name)
        self.bench.lights.apply(self._outputs)
        self.bench.wait(0)

    def response(self, modem: str = "dco") -> LinkResponse:
        """Probe the LED's whole range for its curve, and again at its best bias and swing."""
        rig = self.bench.rig
        rate_hz = min(link_rate_hz(rig), self._limits.fastest_hz)
        share = rig.modem.tone_share if self.tones else 0.0
        symbols = min(self._room(rate_hz) // SYMBOL - OVERHEAD_SYMBOLS, SYMBOLS)
        if symbols < _FEWEST_PROBE_SYMBOLS:
            raise InputError(self._too_short(rate_hz))
        probe = Probe(rate_hz, modem, self._low_hz(), symbols)
        whole = self._probe(probe, 0.5, 0.5, 0.0)
        bias, swing = whole.curve.best_drive(probe.modem) if whole.curve else (0.5, 0.5)
        return replace(self._probe(probe, bias, swing, share), curve=whole.curve)

    def fitted(self, profile: Profile) -> Profile:
        """The profile, with frames that fit this bench's generator and record."""
        room = min(self._room(profile.rate_hz), profile.frame_samples or math.inf)
        return profile.model_copy(update={"frame_samples": max(room, 1)})

    def play(self, samples: FloatArray, levels: Profile | LinkResponse) -> None:
        """Repeat (samples,) between -1 and 1, at the rate, bias, swing and tone of `levels`."""
        self._play(samples, levels.rate_hz, levels.bias, levels.swing, levels.tone_share)

    def capture(self) -> Frame:
        """A frame that has samples."""
        for _ in range(_TRIES):
            if (frame := self.bench.capture()).waveform is not None:
                return frame
        raise InstrumentError(self.bench.fault or "the link needs samples, and this rig gives RSS")

    def record_of(self, frame: Frame) -> Waveform:
        """The frame's samples, timed by the rate that the generator was asked for."""
        record = frame.waveforms[0]
        return replace(record, sample_rate_hz=record.sample_rate_hz / self._clock_ratio)

    def rss_scales(self) -> FloatArray:
        """(columns,): what brings RSS back to what the plain tones give, while the receiver rests.

        A sine is weaker than the square wave that a calibration knows, and under data far weaker.
        The scale is NaN for a tone that was not steady, and for all if there are no tones.
        """
        if not self.tones:
            return self._plain_rss
        rig = self.bench.rig
        ratios = (self._plain_rss / self._steady_rss())[: len(rig.signals)]
        changed = np.isin(range(len(ratios)), [self._column_of(name) for name in self._playing])
        return np.tile(np.where(changed, ratios, 1), len(rig.channels))

    def _smooth_other_tones(self) -> None:
        """A square wave's harmonics reach far into the data's band, so generators play sines."""
        rig, lights = self.bench.rig, self.bench.lights
        for name in generator_leds(rig):
            if name != self.led and self._outputs[name].on:
                rate_hz = min(link_rate_hz(rig), lights.play_limits(name).fastest_hz)
                tone = _whole_cycles(rate_hz / self._outputs[name].tone_hz, _TONE_LOOP_SAMPLES)
                lights.play(name, (1 + tone) / 2, rate_hz)
                self._playing.append(name)

    def _steady_rss(self) -> FloatArray:
        """(columns,): the mean of a few frames, or NaN where they are flagged or disagree."""
        frames = [self.capture() for _ in range(_RSS_RECORDS)]
        rss = np.array([np.where(frame.flags, np.nan, frame.rss) for frame in frames])
        return np.where(np.ptp(rss, axis=0) < STEADINESS * rss[0], rss.mean(axis=0), np.nan)

    def _probe(self, probe: Probe, bias: float, swing: float, share: float) -> LinkResponse:
        self._play(probe.samples(), probe.rate_hz, bias, swing, share)
        response = probe.measure(self.record_of(self.capture()) for _ in range(_PROBE_RECORDS))
        if response is None:
            raise NoLink(
                f"the receiver does not hear the probe from LED {self.led}: check that its light "
                "reaches the detector, or lower modem.sample_rate_hz"
            )
        if holds_samples(self.bench.rig):
            staircase = np.sinc(response.frequencies_hz / probe.rate_hz)
            response = replace(response, gain=response.gain / staircase)
        return replace(response, bias=bias, swing=swing, tone_share=share)

    def _play(
        self, samples: FloatArray, rate_hz: float, bias: float, swing: float, share: float
    ) -> None:
        if share:
            tone = _whole_cycles(rate_hz / self._outputs[self.led].tone_hz, len(samples))
            samples = np.pad(samples, (0, len(tone) - len(samples)), "mean")
            samples = (1 - share) * samples + share * tone
        drive = np.clip(bias + swing * samples, 0, 1)
        self._clock_ratio = self.bench.lights.play(self.led, drive, rate_hz) / rate_hz
        self.bench.wait(0)

    def _room(self, rate_hz: float) -> int:
        """The most samples in a frame."""
        in_record = _RECORD_SHARE * self.bench.rig.scope.record_s * rate_hz
        tone_period = rate_hz / self._outputs[self.led].tone_hz
        return math.floor(min(in_record, self._limits.most_points) - self.tones * tone_period)

    def _too_short(self, rate_hz: float) -> str:
        needed = (OVERHEAD_SYMBOLS + _FEWEST_PROBE_SYMBOLS) * SYMBOL
        return (
            f"the probe needs {needed:,} samples at {rate_hz:g} Sa/s, and there is room for "
            f"{max(self._room(rate_hz), 0):,}: the generator must hold them, and scope.record_s "
            "must hold them twice"
        )

    def _low_hz(self) -> float:
        outputs = self.bench.lights.outputs
        lit = [
            o.tone_hz for name, o in outputs.items() if o.on and (self.tones or name != self.led)
        ]
        return _TONE_CLEARANCE * max(lit, default=0.0)

    def _column_of(self, name: str) -> int:
        return int(self.bench.rig.layout().signal_of_led[self.bench.rig.names.index(name)])


def link_rig(source: StrPath | Rig) -> Rig:
    """The rig, with longer records if those that suit its tones are too short for a probe."""
    rig = load_rig(source)
    symbol_s = SYMBOL / link_rate_hz(rig) / _RECORD_SHARE
    if rig.scope.record_s >= 2 * OVERHEAD_SYMBOLS * symbol_s:
        return rig
    return rig.with_changes(scope={"record_s": _SYMBOLS_IN_A_LONG_RECORD * symbol_s})


def _whole_cycles(period: float, least_samples: int) -> FloatArray:
    """A sine that can be looped."""
    cycles = math.ceil(least_samples / period)
    count = round(cycles * period)
    return np.sin(2 * np.pi * cycles * np.arange(count) / count)


@contextmanager
def open_link(
    bench: Bench, profile: StrPath | Profile | None, modem: str = "dco", tones: bool = False
) -> Iterator[tuple[LinkBench, Profile, LinkResponse | None]]:
    """A link, a profile that fits it, and its response if that had to be measured.

    A given profile names its own modem, and says whether there are tones.
    """
    given = None if profile is None else load_profile(profile)
    with LinkBench(bench, bool(given.tone_share) if given else tones) as link:
        if given:
            yield link, link.fitted(given), None
        else:
            response = link.response(modem)
            yield link, link.fitted(response.profile()), response
