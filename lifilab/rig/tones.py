"""Which tones can share a detector, and a set that can."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lifilab.errors import InputError
from lifilab.rig.layout import Layout
from lifilab.support.arrays import BoolArray, FloatArray

CLOCK_TOLERANCE = 0.01  # An STM32's internal oscillator.
FILTERING_DRIVERS = ("soundcard",)  # Values of scope.driver that filter before they sample.
PASSBAND = 0.45  # Of the sample rate: what such a filter lets through unharmed.
_GUARD_BINS = 1.5  # Lines nearer than this share the main lobe of a Hann window.
_MIN_CYCLES = 4  # With fewer, a tone cannot be told from a drifting baseline.
_HARMONICS = np.arange(1, 16)
_WEAKEST_HARMONIC = 0.06  # Of the fundamental: a 50% square wave's odd ones, up to the 15th.
_USUAL_BAND_HZ = (2200.0, 5000.0)


def signal_tones_hz(layout: Layout) -> list[float]:
    """The tone of each of `layout.signal_names`; NaN where none of its LEDs states one."""
    found = []
    for signal, name in enumerate(layout.signal_names):
        stated = layout.tones_hz[(layout.signal_of_led == signal) & (layout.tones_hz > 0)]
        if len(tones := np.unique(stated)) > 1:
            raise InputError(
                f"the LEDs of signal {name} have both {tones[0]:g} and {tones[1]:g} Hz"
            )
        found.append(float(tones[0]) if len(tones) else math.nan)
    return found


@dataclass(frozen=True)
class TonePlanner:
    """Judges square-wave tones for records of this rate and length.

    `filtered` says that an anti-aliasing filter comes before the converter, as in a sound card.
    Harmonics above half the rate then vanish, instead of folding back among the tones.
    """

    sample_rate_hz: float
    record_s: float
    clock_tolerance: float = CLOCK_TOLERANCE
    filtered: bool = False

    def conflicts(
        self, names: Sequence[str], tones_hz: Sequence[float], duties: Sequence[float]
    ) -> list[str]:
        """One sentence for each way in which the tones would spoil each other."""
        tones = np.asarray(tones_hz, float)
        labels = [f"{name} ({tone:g} Hz)" for name, tone in zip(names, tones, strict=True)]
        found = []
        for source, (label, tone, duty) in enumerate(zip(labels, tones, duties, strict=True)):
            if tone * self.record_s < _MIN_CYCLES:
                found.append(f"{label} has under {_MIN_CYCLES} cycles in {self.record_s:g} s")
                continue
            if self.filtered and tone * (1 + self.clock_tolerance) > PASSBAND * self.sample_rate_hz:
                found.append(f"{label} is cut off by the filter at {self.sample_rate_hz:g} Sa/s")
                continue
            if tone * (1 + self.clock_tolerance) + self._guard_hz > self.sample_rate_hz / 2:
                found.append(f"{label} aliases at {self.sample_rate_hz:g} Sa/s")
                continue
            strength = np.abs(np.sin(np.pi * duty * _HARMONICS)) / _HARMONICS
            harmonics = _HARMONICS[strength >= _WEAKEST_HARMONIC * strength[0]]
            if self.filtered:
                harmonics = harmonics[harmonics * tone < self.sample_rate_hz / 2]
            for row, victim in np.argwhere(self._overlaps(harmonics * tone, tones)):
                harmonic = harmonics[row]
                if harmonic == 1 and source < victim:
                    found.append(f"{label} is too close to {labels[victim]}")
                elif harmonic > 1:
                    verb = "aliases onto" if harmonic * tone > self.sample_rate_hz / 2 else "hits"
                    found.append(f"harmonic {harmonic} of {label} {verb} {labels[victim]}")
        return found

    def propose(self, duties: Sequence[float]) -> list[float] | None:
        """A tone for each duty, with no conflict, near the usual band; None if none is found."""
        count = len(duties)
        low, high = _USUAL_BAND_HZ
        shifts = sorted(np.geomspace(0.005, 50, 161), key=lambda shift: abs(math.log(shift)))
        for shift in shifts:
            # Under an octave, no harmonic of any duty reaches another tone.
            for top in (high, 2.8 * low, 1.9 * low):
                tones = [float(f"{tone:.3g}") for tone in shift * np.linspace(low, top, count)]
                if self._spaced(tones) and not self.conflicts([""] * count, tones, duties):
                    return tones
        return None

    def advice(self, duties: Sequence[float]) -> str:
        """A sentence with tones that work for these duties, or with what to change."""
        if tones := self.propose(duties):
            return f"These work: {', '.join(f'{tone:g}' for tone in tones)} Hz"
        return "No set fits: raise scope.record_s or scope.sample_rate_hz, or lower clock_tolerance"

    @property
    def _guard_hz(self) -> float:
        return _GUARD_BINS / self.record_s

    def _spaced(self, tones_hz: list[float]) -> bool:
        tones = np.array(tones_hz)
        return bool(self._overlaps(tones, tones).sum() <= len(tones))

    def _overlaps(self, lines_hz: FloatArray, tones_hz: FloatArray) -> BoolArray:
        """(lines, tones): whether a line, once sampled, can fall on a tone."""
        lines = lines_hz[:, None]
        sampled = np.abs(lines - self.sample_rate_hz * np.round(lines / self.sample_rate_hz))
        guard = self._guard_hz + self.clock_tolerance * (lines + tones_hz)
        return np.abs(sampled - tones_hz) < guard
