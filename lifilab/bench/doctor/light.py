"""Judging the light that arrives with the LEDs off, on one at a time, and all on."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lifilab.bench.doctor.report import Report
from lifilab.bench.measurement import measure, shares_tones
from lifilab.core.flags import Flag
from lifilab.core.waveform import Waveform
from lifilab.dsp.demodulation import Demodulation
from lifilab.dsp.spectrum import spectrum
from lifilab.hardware.source import Capture
from lifilab.positioning.inputs import MIN_LEDS
from lifilab.rig.instruments import SOUND_CARD
from lifilab.rig.rig import Rig
from lifilab.rig.room import Led
from lifilab.support.arrays import BoolArray, FloatArray

_GOOD_SNR_DB = 30.0  # An amplitude is then within about 3%.
_MOST_CROSSTALK = 0.02  # Of an LED's own RSS.
_MOST_SAG = 0.05  # Of an LED's RSS, when the others are lit.
_LEAST_HEADROOM = 1.5  # The peak may be this much higher under an LED.
BEYOND_NOISE = 5  # In standard errors.
STANDS_OUT = 10  # Times the spectrum's median.
_UNHEARD = Flag.TONE_MISSING | Flag.TOO_SHORT | Flag.GAP


class Observation(NamedTuple):
    """One detector's medians over a few frames, with a value for each signal, and its last record.

    A logger that gives RSS has no record.
    """

    rss: FloatArray
    frequency_hz: FloatArray
    snr_db: FloatArray
    heard: BoolArray
    record: Waveform | None

    @property
    def saturated(self) -> bool:
        """Whether the detector itself was at its limit."""
        return self.record is not None and self.record.saturated


def measure_all(rig: Rig, captures: Sequence[Capture]) -> Demodulation:
    """(captures, columns) of each value, at the tones that the rig gives."""
    tones_hz = np.take(rig.tones_hz, rig.column_leds)
    heard = [measure(rig, capture.waveforms, tones_hz, capture.rss) for capture in captures]
    return Demodulation._make(map(np.array, zip(*heard, strict=True)))


def never_beats(rig: Rig) -> BoolArray:
    """(signals,): false for one that several LEDs share, since their clocks run apart."""
    return np.asarray(np.bincount(rig.layout().signal_of_led) == 1)


def observations_of(rig: Rig, captures: Sequence[Capture]) -> list[Observation]:
    """An `Observation` for each detector."""
    detectors = len(rig.channels)
    rss, frequency_hz, snr_db, flags = measure_all(rig, captures)
    medians = np.median([rss, frequency_hz, snr_db], axis=1).reshape(3, detectors, -1)
    heard = (flags & _UNHEARD == 0).mean(axis=0).reshape(detectors, -1) > 0.5
    records = captures[-1].waveforms or [None] * detectors
    return list(map(Observation, *medians, heard, records))


def judge_led(
    report: Report,
    rig: Rig,
    name: str,
    dark: Observation,
    alone: Mapping[str, Observation],
    together: Observation,
) -> None:
    """Judge one signal. `alone` lacks lamps that run by themselves, which are judged all lit."""
    led, subject = list(rig.signals).index(name), f"LED {name}"
    own = alone.get(name, together)
    in_hall = shares_tones(rig) and np.count_nonzero(together.snr_db >= _GOOD_SNR_DB) >= MIN_LEDS
    if in_hall and not together.snr_db[led] >= _GOOD_SNR_DB:
        report.add("ok", subject, "too faint to judge from here; try again nearer to its lamps")
        return
    if not own.heard[led]:
        report.add("error", subject, _why_missing(rig, rig.leds[rig.signals[name]], own))
        return
    facts = f"it reads {own.rss[led]:.3g}"
    if own.record:
        offset = own.frequency_hz[led] / rig.tones_hz[rig.signals[name]] - 1
        facts = (
            f"{own.rss[led] * 1e3:.3g} mV at {own.frequency_hz[led]:.0f} Hz ({offset:+z.2%}), "
            f"SNR {together.snr_db[led]:.0f} dB"
        )
    warnings = []
    if others := {other: seen for other, seen in alone.items() if other != name}:
        # A lamp cannot be switched off, so what leaks into it shows as a change.
        base = 0 if name in alone else dark.rss[led]
        leaks = {other: abs(s.rss[led] - base) / own.rss[led] for other, s in others.items()}
        worst = max(leaks, key=leaks.__getitem__)
        facts += f", cross-talk {20 * math.log10(leaks[worst] + 1e-6):.0f} dB or less"
        if leaks[worst] > _bound(_MOST_CROSSTALK, own, led) and not dark.heard[led]:
            warnings.append(f"{worst} shows at its tone; space the tones, or part their wiring")
    if name in alone:
        if dark.heard[led] and dark.rss[led] > _MOST_CROSSTALK * own.rss[led]:
            report.add("error", subject, "its tone arrives while it is off; find the other source")
        warnings += _switching_faults(rig, led, dark, own, together)
    if together.snr_db[led] < _GOOD_SNR_DB:
        warnings.append("it is weak; raise scope.record_s or the light, or shade the detector")
    report.add("ok", subject, facts)
    for warning in warnings:
        report.add("warning", subject, warning)


def judge_detector(
    report: Report, rig: Rig, subject: str, dark: Observation, together: Observation
) -> None:
    """Judge whether light reaches one detector, and how near to its limits that takes it."""
    limit_v, record = rig.receiver.saturation_v, together.record
    if len(rig.channels) > 1 and not together.heard.any():
        report.add("error", subject, "no tone reaches it; check its channel, power and lead")
    elif record is None or dark.record is None:
        report.add("ok", subject, "a logger's RSS does not show its headroom")
    elif record.saturated:
        cause = "even with the switched LEDs off" if dark.saturated else "with all LEDs lit"
        advice = "dim the room, or fit a neutral filter"
        report.add("error", subject, f"it saturates {cause}; {advice}")
    elif record.clipped and rig.scope.streams:
        report.add("error", subject, "its input clips; turn the input's gain or the light down")
    elif record.clipped:
        report.add("error", subject, "the scope clips at its widest range; check scope.probe")
    elif rig.scope.driver == SOUND_CARD:
        peak = float(np.abs(record.samples).max())
        facts = f"peak {peak:.3g} of the card's full scale"
        if peak * _LEAST_HEADROOM > 1:
            report.add("warning", subject, f"{facts}. It may clip nearer an LED")
        else:
            report.add("ok", subject, f"{facts}; a card cannot see the detector's own headroom")
    elif rig.scope.streams and np.abs(record.volts()).max() > limit_v:
        report.add("ok", subject, "not clipped; to measure the headroom, set scope.probe to volts")
    elif rig.scope.coupling == "ac":
        report.add("ok", subject, "not saturated; only DC coupling can measure the headroom")
    else:
        peak_v = float(np.abs(record.volts()).max())
        headroom = limit_v / max(peak_v, 1e-6)
        facts = (
            f"peak {peak_v:.3g} V of {limit_v:g} V, headroom {20 * math.log10(headroom):.1f} dB; "
            f"background {dark.record.volts().mean():z.3f} V"
        )
        if headroom < _LEAST_HEADROOM:
            report.add("warning", subject, f"{facts}. It may saturate nearer an LED")
        else:
            report.add("ok", subject, facts)


def _switching_faults(
    rig: Rig, led: int, dark: Observation, own: Observation, together: Observation
) -> list[str]:
    faults = []
    change = together.rss[led] / own.rss[led] - 1
    changed = abs(change) > _bound(_MOST_SAG, together, led)
    if changed and never_beats(rig)[led] and not together.saturated:
        causes = "does a shared supply sag, or did" if change < 0 else "did"
        faults.append(f"it reads {change:+.0%} with all LEDs lit; {causes} someone walk past?")
    direct = rig.scope.coupling == "dc" and rig.scope.driver != SOUND_CARD
    if direct and own.record and dark.record:
        rise_v = own.record.volts().mean() - dark.record.volts().mean()
        if rise_v < -own.rss[led] / 2:
            faults.append("the level falls when it is switched on; is its dimming input inverted?")
    return faults


def _bound(share: float, seen: Observation, led: int) -> float:
    """`share`, or more where noise alone could explain it."""
    return max(share, BEYOND_NOISE * 10 ** (-float(seen.snr_db[led]) / 20))


def _why_missing(rig: Rig, led: Led, seen: Observation) -> str:
    tone_hz = led.tone_hz or math.nan
    missing = f"no tone at {tone_hz:g} Hz"
    if seen.saturated:
        return f"{missing}, which the saturated detector may hide"
    if stray_hz := _stray_tone_hz(seen, tone_hz):
        return (
            f"{missing}, but there is one near {stray_hz:.0f} Hz; check its tone_hz and its clock"
        )
    wiring = rig.wiring().get(led.name)
    lead = f", the lead from channel {wiring[1]} of modulator {wiring[0]}" if wiring else ""
    return f"{missing}; check its power{lead}, the line of sight and scope.channel"


def _stray_tone_hz(seen: Observation, tone_hz: float) -> float | None:
    """The strongest line within an octave that no LED's tone or harmonic explains."""
    if seen.record is None:
        return None
    hz, volts = spectrum(seen.record)
    near = (hz > tone_hz / 2) & (hz < 2 * tone_hz)
    hz, volts = hz[near], volts[near]
    for heard_hz in seen.frequency_hz[seen.heard]:
        off_hz = np.abs(hz - heard_hz * np.round(hz / heard_hz))
        volts = np.where(off_hz * seen.record.duration_s < 4, np.nan, volts)
    if np.isnan(volts).all() or np.nanmax(volts) < STANDS_OUT * np.nanmedian(volts):
        return None
    return float(hz[np.nanargmax(volts)])
