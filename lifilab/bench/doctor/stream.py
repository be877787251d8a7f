"""Finding what spoils a stream: a wrong rate, lost samples, and a card that adjusts its level."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from lifilab.bench.doctor.light import (
    BEYOND_NOISE,
    STANDS_OUT,
    Observation,
    measure_all,
    never_beats,
)
from lifilab.bench.doctor.report import Report
from lifilab.core.flags import Flag
from lifilab.core.waveform import Waveform
from lifilab.dsp.spectrum import spectrum
from lifilab.errors import InstrumentError
from lifilab.hardware.source import Capture, Clock, Source
from lifilab.hardware.streams.sources import Arrivals, Stream
from lifilab.rig.instruments import SOUND_CARD
from lifilab.rig.rig import Rig

SUBJECT = "stream"
_WATCH_S = 4.0  # WebRTC's noise suppressor lets a new tone through for nearly three seconds.
_PARTS = 15  # Of the watch. Each one's median is a point on the level's course.
_LEAST_FRAMES = 4
_MOST_GAPS = 50  # In a row.
_WRONG_PACE, _ODD_PACE = 0.03, 0.01  # The watch measures a rate to a few tenths of a percent.
_WIDEST_RATIO = 4.5  # As of 192 kSa/s to 44.1.
_STEADY_SNR_DB = 25.0  # A weaker tone's noise could pass for a change of gain.
_ODD_WANDER, _MOST_WANDER = 0.04, 0.12  # An LED that warms up may pass the first, but no more.
_ODD_SHARED_GAIN, _MOST_SHARED_GAIN = 0.05, 0.2  # Perfect control takes 0.29 off two equal tones.
_SUPPRESSED = 4.0  # 12 dB. Suppressors take more off a steady tone, and gain control seldom does.
_SWITCH_OFF = (
    "switch off automatic gain control, noise suppression and all other enhancements of this "
    "input, or use a line input"
)


def read_whole(source: Source, clock: Clock) -> Capture:
    """The next capture that is not a gap."""
    for _ in range(_MOST_GAPS):
        if not (capture := source.read(clock)).is_gap:
            return capture
    raise InstrumentError("no frame comes whole; check the cable, scope.sample_rate_hz and baud")


def judge_stream(report: Report, rig: Rig, source: Stream, clock: Clock) -> None:
    """Watch for a few seconds. Call it as soon as every LED has been switched on."""
    source.discard()
    end_s, captures, arrivals = clock.time_s + _WATCH_S, list[Capture](), []
    while len(captures) < _LEAST_FRAMES or clock.time_s < end_s:
        captures.append(source.read(clock))
        arrivals.append(source.arrivals)
    whole, findings = [each for each in captures if not each.is_gap], len(report.findings)
    rate_hz = _judge_pace(report, rig, arrivals)
    if gaps := len(captures) - len(whole):
        advice = "close other programs, or check the cable and the rates"
        report.add("warning", SUBJECT, f"{gaps} of {len(captures)} frames were gaps; {advice}")
    if whole and whole[0].waveforms:
        _judge_tones(report, rig, whole[0].waveforms)
    if whole and rig.scope.driver == SOUND_CARD:
        _judge_level(report, rig, whole)
    if len(report.findings) == findings:
        pace = f"{rate_hz:,.0f} {_rows(rig)} a second, with " if math.isfinite(rate_hz) else ""
        report.add("ok", SUBJECT, f"{pace}no gap in {_WATCH_S:g} s")


def judge_shared_gain(
    report: Report, rig: Rig, alone: dict[str, list[Observation]], together: list[Observation]
) -> None:
    """Gain control too quick to be watched still changes each tone when the others are lit."""
    if rig.scope.driver != SOUND_CARD:
        return
    changes = []
    for signal, name in itertools.compress(enumerate(rig.signals), never_beats(rig)):
        for own, lit in zip(alone.get(name, ()), together, strict=False):
            if own.heard[signal] and lit.record and not lit.record.clipped:
                change = lit.rss[signal] / own.rss[signal] - 1
                noise = 10 ** (-min(own.snr_db[signal], lit.snr_db[signal]) / 20)
                changes.append(change if abs(change) > BEYOND_NOISE * noise else 0.0)
    if abs(worst := max(changes, key=abs, default=0.0)) > _ODD_SHARED_GAIN:
        report.add(
            "error" if abs(worst) > _MOST_SHARED_GAIN else "warning",
            SUBJECT,
            f"a tone changes by {worst:+.0%} when the other LEDs are lit, as under automatic gain "
            f"control; {_SWITCH_OFF}. If they are off, the detector may be near saturation",
        )


def _judge_pace(report: Report, rig: Rig, arrivals: Sequence[Arrivals]) -> float:
    """The rows a second by the computer's clock, or NaN if too few deliveries were seen."""
    time_s, rows = np.array(sorted(set(arrivals))).T
    if (half := len(rows) // 2) == 0:
        return math.nan
    rate_hz = float(np.median((rows[-half:] - rows[:half]) / (time_s[-half:] - time_s[:half])))
    stated_hz = rig.scope.line_rate_hz
    if (error := abs(rate_hz / stated_hz - 1)) > _ODD_PACE:
        key = "frame_rate_hz" if rig.scope.lines == "rss" else "sample_rate_hz"
        remedy = "the card's own rate" if rig.scope.driver == SOUND_CARD else "scope.baud"
        report.add(
            "error" if error > _WRONG_PACE else "warning",
            SUBJECT,
            f"the rate is wrong: about {rate_hz:,.0f} {_rows(rig)} come in a second, and "
            f"scope.{key} is {stated_hz:,.0f}; correct that, or {remedy}",
        )
    return rate_hz


def _judge_tones(report: Report, rig: Rig, waveforms: Sequence[Waveform]) -> None:
    """At a wrong rate, all tones seem to be off by one ratio."""
    tones_hz, spectra = np.unique(rig.tones_hz), [spectrum(waveform) for waveform in waveforms]
    hz, heights = spectra[0][0], np.sum([heights for _, heights in spectra], axis=0)
    span, step = math.log(_WIDEST_RATIO), hz[1] / tones_hz.max() / 8
    ratios = np.exp(np.arange(-span, span, max(step, 1e-4)))
    floor = STANDS_OUT * np.median(heights) + 1e-3 * heights.max() + 1e-30
    found = np.interp(np.outer(ratios, tones_hz), hz, heights, right=0) / floor
    best = np.log1p(found).sum(axis=1).argmax()
    slack = rig.clock_tolerance + hz[1] / tones_hz.max() / 2
    if (found[best] > 1).all() and abs(ratios[best] - 1) > slack:
        stated_hz = rig.scope.sample_rate_hz
        report.add(
            "error",
            SUBJECT,
            f"every tone is {ratios[best] - 1:+.1%} off, so the sample rate seems to be wrong: "
            f"about {stated_hz / ratios[best]:,.0f}, where scope.sample_rate_hz is "
            f"{stated_hz:,.0f}. If the rate is right, check the LEDs' clock",
        )


def _judge_level(report: Report, rig: Rig, captures: Sequence[Capture]) -> None:
    """The light is steady, so a change that the tones share is the card's."""
    rss, _, snr_db, flags = measure_all(rig, captures)
    clear = ((snr_db > _STEADY_SNR_DB) & (flags & Flag.TONE_MISSING == 0)).sum(axis=0)
    usable = (clear > len(rss) / _PARTS) & np.tile(never_beats(rig), len(rig.channels))
    if not usable.any():
        return
    levels = np.median(rss[:, usable] / rss[:, usable].max(axis=0), axis=1) + 1e-6
    parts = np.array_split(levels, min(_PARTS, len(levels)))
    course = np.array([np.median(part) for part in parts])
    # The median step between frames is about one frame's noise, whatever slow change there is.
    noise = np.median(np.abs(np.diff(np.log(levels)))) / math.sqrt(len(parts[-1]))
    fall = course[: len(course) // 2 + 1].max() / course[-1]
    wander = course.max() / course.min() - 1
    if fall > _SUPPRESSED:
        symptom = f"fade by {20 * math.log10(fall):.0f} dB, as under noise suppression"
    elif wander > _ODD_WANDER + BEYOND_NOISE * noise:
        symptom = f"change by {wander:.0%}, as under automatic gain control"
    else:
        return
    report.add(
        "error" if wander > _MOST_WANDER else "warning",
        SUBJECT,
        f"steady tones {symptom}. Keep the receiver still, and {_SWITCH_OFF}",
    )


def _rows(rig: Rig) -> str:
    return "lines" if rig.scope.lines == "rss" else "samples"
