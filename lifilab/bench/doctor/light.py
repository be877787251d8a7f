"""Judging the light that arrives with the LEDs off, on one at a time, and all on."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from lifilab.bench.doctor.report import Report
from lifilab.bench.measurement import measure
from lifilab.core.flags import Flag
from lifilab.core.waveform import Waveform
from lifilab.dsp.spectrum import spectrum
from lifilab.rig.rig import Rig
from lifilab.support.arrays import BoolArray, FloatArray

_GOOD_SNR_DB = 30.0
_MOST_CROSSTALK = 0.02
_MOST_SAG = 0.05
_LEAST_HEADROOM = 1.5
_BEYOND_NOISE = 5  # In standard errors.
_STANDS_OUT = 10  # Times the spectrum's median.


class Sample(NamedTuple):
    """Medians over a few records, one value for each LED, and the last record."""

    rss: FloatArray
    frequency_hz: FloatArray
    snr_db: FloatArray
    heard: BoolArray
    record: Waveform

    @classmethod
    def of(cls, rig: Rig, records: Sequence[Waveform]) -> Self:
        results = [measure(rig, record, np.array(rig.tones_hz)) for record in records]
        rss, frequency_hz, snr_db, flags = map(np.array, zip(*results, strict=True))
        heard = (flags & (Flag.TONE_MISSING | Flag.TOO_SHORT) == 0).mean(axis=0) > 0.5
        rss, frequency_hz, snr_db = np.median([rss, frequency_hz, snr_db], axis=1)
        return cls(rss, frequency_hz, snr_db, heard, records[-1])


def judge_led(
    report: Report, rig: Rig, name: str, dark: Sample, alone: Mapping[str, Sample], together: Sample
) -> None:
    """`alone` lacks lamps that run by themselves, which are judged with all else lit."""
    led, subject = rig.names.index(name), f"LED {name}"
    own = alone.get(name, together)
    if not own.heard[led]:
        report.add("error", subject, _why_missing(rig, led, own))
        return
    offset = own.frequency_hz[led] / rig.tones_hz[led] - 1
    facts = (
        f"{own.rss[led] * 1e3:.3g} mV at {own.frequency_hz[led]:.0f} Hz ({offset:+z.2%}), "
        f"SNR {together.snr_db[led]:.0f} dB"
    )
    warnings = []
    if others := {other: sample for other, sample in alone.items() if other != name}:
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


def judge_detector(report: Report, rig: Rig, dark: Sample, together: Sample) -> None:
    limit_v, record = rig.receiver.saturation_v, together.record
    if record.saturated:
        cause = "even with the switched LEDs off" if dark.record.saturated else "with all LEDs lit"
        advice = "dim the room, or fit a neutral filter"
        report.add("error", "detector", f"it saturates {cause}; {advice}")
    elif record.clipped:
        report.add("error", "detector", "the scope clips at its widest range; check scope.probe")
    elif rig.scope.coupling == "ac":
        report.add("ok", "detector", "not saturated; only DC coupling can measure the headroom")
    else:
        peak_v = float(np.abs(record.volts()).max())
        headroom = limit_v / max(peak_v, 1e-6)
        facts = (
            f"peak {peak_v:.3g} V of {limit_v:g} V, headroom {20 * math.log10(headroom):.1f} dB; "
            f"background {dark.record.volts().mean():z.3f} V"
        )
        if headroom < _LEAST_HEADROOM:
            report.add("warning", "detector", f"{facts}. It may saturate nearer an LED")
        else:
            report.add("ok", "detector", facts)


def _switching_faults(rig: Rig, led: int, dark: Sample, own: Sample, together: Sample) -> list[str]:
    faults = []
    change = together.rss[led] / own.rss[led] - 1
    if abs(change) > _bound(_MOST_SAG, together, led) and not together.record.saturated:
        faults.append(f"it reads {change:+.0%} with all LEDs lit; does a shared supply sag?")
    rise_v = own.record.volts().mean() - dark.record.volts().mean()
    if rig.scope.coupling == "dc" and rise_v < -own.rss[led] / 2:
        faults.append("the level falls when it is switched on; is its dimming input inverted?")
    return faults


def _bound(share: float, sample: Sample, led: int) -> float:
    """`share`, or more where noise alone could explain it."""
    return max(share, _BEYOND_NOISE * 10 ** (-float(sample.snr_db[led]) / 20))


def _why_missing(rig: Rig, led: int, sample: Sample) -> str:
    tone_hz = rig.tones_hz[led]
    missing = f"no tone at {tone_hz:g} Hz"
    if sample.record.saturated:
        return f"{missing}, which the saturated detector may hide"
    if stray_hz := _stray_tone_hz(sample, tone_hz):
        return (
            f"{missing}, but there is one near {stray_hz:.0f} Hz; check its tone_hz and its clock"
        )
    wiring = rig.wiring().get(rig.names[led])
    lead = f", the lead from channel {wiring[1]} of modulator {wiring[0]}" if wiring else ""
    return f"{missing}; check its power{lead}, the line of sight and scope.channel"


def _stray_tone_hz(sample: Sample, tone_hz: float) -> float | None:
    """The strongest line within an octave that no LED's tone or harmonic explains."""
    hz, volts = spectrum(sample.record)
    near = (hz > tone_hz / 2) & (hz < 2 * tone_hz)
    hz, volts = hz[near], volts[near]
    for heard_hz in sample.frequency_hz[sample.heard]:
        off_hz = np.abs(hz - heard_hz * np.round(hz / heard_hz))
        volts = np.where(off_hz * sample.record.duration_s < 4, np.nan, volts)
    if np.isnan(volts).all() or np.nanmax(volts) < _STANDS_OUT * np.nanmedian(volts):
        return None
    return float(hz[np.nanargmax(volts)])
