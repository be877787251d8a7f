"""What else is in a record: the tones' harmonics, mains flicker and a drifting baseline.

A harmonic's envelope is its amplitude times its order. It is flat for a square wave's odd
harmonics, and zero for a sine's.
"""

import math
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lifilab.dsp.decimation import droop
from lifilab.dsp.search import Bands
from lifilab.dsp.sinusoids import fold
from lifilab.support.arrays import BoolArray, FloatArray

ORDERS = np.arange(2.0, 24.0)  # The harmonics that are fitted.
HIDDEN_BINS = 1.75  # A line nearer than this to a tone cannot be read off the spectrum.
SIBLING_MARGIN = 2.0  # How far a harmonic may exceed what the others of its light suggest.
_HIGH_ORDERS = np.arange(24.0, 1024.0)  # These are only allowed for.
_STEPS = np.abs(ORDERS[:, None] - ORDERS)
# A harmonic is judged by its siblings: those near it that are odd or even as it is.
_LIKENESS = np.where((_STEPS > 0) & (_STEPS % 2 == 0), 1 / np.maximum(_STEPS, 1) ** 3, 0)
_LOWER = np.tri(len(ORDERS), k=-1, dtype=bool)
_MAINS_HZ = np.array([100.0, 120.0, 200.0, 240.0, 300.0, 360.0])
_BASELINE_BINS = np.array([0, 0.5, 1.25, 2, 2.75, 3.5])
_FLICKER_DECAY = 1.8  # A rectified sine's harmonics fall with about the square of their order.
_LOBE_BINS = 2.5  # Hann's main lobe, and a margin.
_ON_TONE_BINS = 1.5
_SPARE_LINES = 12  # Fitted beyond one for each tone.
_MOST_ENVELOPE = 3.0  # Of the fundamental. A 10% pulse's third harmonic has 2.6.
_LEAST_GAIN = 0.02  # Decimation as good as removes a harmonic of which it passes less.
_WITNESSES = 5  # A light's first few aliases, most of which are absent behind a filter.
_ABSENT_ENVELOPE = 0.15  # Of the fundamental. Few of any pulse's odd harmonics have less.
_NOISE_FLOORS = 3  # What noise may add to a level that is read off the spectrum.


class Sampling(NamedTuple):
    """A record of `length` samples, each of which stands for `block` of the scope's."""

    length: int
    rate_hz: float
    block: int


class Interference:
    """Lines at `bins`, (lines,), of about `level`. A `hidden` one is on a tone.

    Levels are read off the Hann `spectrum`, and a hidden harmonic's is inferred from its siblings.
    `hidden_sources` lists the tones that may have one. `floor` is the noise's rough level.
    `possible` is (tones, orders), and false for harmonics that a filter has evidently removed.
    """

    def __init__(
        self,
        spectrum: FloatArray,
        tone_bins: FloatArray,
        amplitudes: FloatArray,
        floor: float,
        bands: Bands,
        sampling: Sampling,
    ) -> None:
        self.tone_bins, self._amplitudes, self.floor = tone_bins, amplitudes, floor
        self.sampling, self.spectrum = sampling, spectrum
        steady_bins, self.gain = _expected_lines(bands, sampling)
        harmonics = (tone_bins[:, None] * ORDERS).ravel()
        self.bins = fold(np.concatenate([harmonics, steady_bins]), sampling.length)
        self._places = (self.bins + 0.499).astype(int)
        self._distance = np.abs(self.bins - tone_bins[:, None]).min(axis=0)
        self.hidden: BoolArray = self._distance < HIDDEN_BINS
        self._seen = np.maximum(spectrum[self._places] - _NOISE_FLOORS * floor, 0)
        self._seen[-len(_BASELINE_BINS) :] = spectrum[:3].max()
        self.level = self._seen * ~self.hidden
        self.possible = self._not_filtered_out()
        at_most = (
            self.possible * self.of_harmonics(self._seen - self.level) * (self.gain > _LEAST_GAIN)
        )
        self.hidden_sources = at_most.any(axis=1).nonzero()[0]
        self.hides = len(self.hidden_sources) > 0
        if self.hides:
            self.of_harmonics(self.level)[...] += np.minimum(at_most, self.expected_harmonics)

    def of_harmonics(self, values: NDArray[Any]) -> NDArray[Any]:
        """A (tones, orders) view of the harmonics' part of (lines,)."""
        return values[: self.gain.size].reshape(self.gain.shape)

    @cached_property
    def clear(self) -> BoolArray:
        """The harmonics that touch no tone's lobe, and do not alias onto a lower sibling."""
        bins = self.of_harmonics(self.bins)
        on_sibling = (np.abs(bins[..., None] - bins[:, None]) < 1) & _LOWER
        return self.of_harmonics(self._distance > _LOBE_BINS) & ~on_sibling.any(axis=2)

    @property
    def expected_harmonics(self) -> FloatArray:
        """(tones, orders): each harmonic's level, going by its siblings."""
        return self._envelope * self.gain / ORDERS

    @property
    def high_envelope(self) -> FloatArray:
        """(tones, 2): the envelope of the last few even harmonics, and of the odd ones."""
        return self._envelope[:, -12:].reshape(-1, 6, 2).mean(axis=1)

    def harmonic_bounds(self) -> FloatArray:
        """(tones, orders): the most that each harmonic can plausibly be."""
        aliased = self.tone_bins[:, None] * ORDERS > self.sampling.length / 2
        any_pulse = _MOST_ENVELOPE * self._amplitudes[:, None] * self.gain / ORDERS
        return np.where(aliased, SIBLING_MARGIN * self.expected_harmonics, any_pulse)

    def flicker_bound(self, count: int) -> FloatArray:
        """The most that the baseline and a smooth flicker put in each of the first `count` bins."""
        low, high = (_MAINS_HZ[:2] * (self.sampling.length / self.sampling.rate_hz)).tolist()
        level = SIBLING_MARGIN * self.spectrum[int(low) : int(high) + 2].max(initial=0)
        bound = level * (high / np.maximum(np.arange(-1, count - 1), high)) ** _FLICKER_DECAY
        bound[: math.ceil(_BASELINE_BINS[-1])] = np.inf
        return bound

    def worst(self) -> tuple[FloatArray, FloatArray]:
        """The bins and levels of the lines that leak most into a tone."""
        distance = self._distance
        leak = self.level / (1 + distance * (1 + distance * distance / 6))  # Bounds Hann's skirt.
        count = min(np.count_nonzero(leak > self.floor / 3), _SPARE_LINES + len(self.gain))
        pick = (-leak).argsort()[:count]
        return self.bins[pick], self.level[pick]

    def under_tones(self, reach: float = _ON_TONE_BINS) -> FloatArray:
        """(tones,): the level of the strongest line within `reach` bins of each tone."""
        near = np.abs(self.bins - self.tone_bins[:, None]) < reach
        return (near * self.level).max(axis=1)

    def high_harmonics(self, tone_bins: FloatArray) -> FloatArray:
        """The level at each tone of harmonics too high to fit, which fast edges alias anywhere."""
        scope_length = self.sampling.length * self.sampling.block
        bins = fold(tone_bins[:, None] * _HIGH_ORDERS, scope_length).ravel()
        near = np.flatnonzero(bins < tone_bins.max() + _LOBE_BINS)
        source, order = np.divmod(near, len(_HIGH_ORDERS))
        envelope = self.high_envelope
        power = (envelope[source, order % 2] / _HIGH_ORDERS[order]) ** 2
        higher_still = (envelope.max() / _HIGH_ORDERS[-1]) ** 2
        on_tone = np.abs(bins[near] - tone_bins[:, None]) < _ON_TONE_BINS
        return np.sqrt(on_tone @ power + higher_still)

    def _not_filtered_out(self) -> BoolArray:
        """Behind a sound card's filter, the harmonics that would alias are absent."""
        aliased = self.tone_bins[:, None] * ORDERS > self.sampling.length * self.sampling.block / 2
        if not aliased.any():
            return ~aliased
        square = self._amplitudes[:, None] * self.gain / ORDERS
        visible = self.clear & (ORDERS % 2 == 1) & (square > 2 * _NOISE_FLOORS * self.floor)
        absent = self.of_harmonics(self._seen) < _ABSENT_ENVELOPE * square
        witness = visible & aliased
        witness &= witness.cumsum(axis=1) <= _WITNESSES
        lacks_aliases = (witness & absent).sum(axis=1) > _WITNESSES / 2
        # A sine lacks them too. But a light that has its lower harmonics speaks for the instrument.
        filtered = (lacks_aliases & (visible & ~aliased & ~absent).any(axis=1)).any()
        has_aliases = (witness & ~absent).sum(axis=1) > _WITNESSES / 2
        return ~(aliased & (lacks_aliases | (filtered & ~has_aliases))[:, None])

    @cached_property
    def _envelope(self) -> FloatArray:
        """(tones, orders), going by each harmonic's siblings."""
        weight = self.clear * self.possible * self.gain**2
        # With tones an octave apart, one's even harmonics lie on another's odd ones.
        places = self.of_harmonics(self._places)
        odd = np.zeros(len(self.spectrum) + 2, bool)
        odd[places[:, 1::2, None] + np.arange(3)] = True
        weight[:, ::2] *= ~odd[places[:, ::2] + 1]
        most = _MOST_ENVELOPE * self._amplitudes[:, None]
        seen = np.minimum(self.of_harmonics(self._seen) * ORDERS / self.gain, most)
        return self.possible * ((seen * weight) @ _LIKENESS) / (weight @ _LIKENESS + 1e-12)


@lru_cache(maxsize=32)
def lowest_high_order(bands: Bands, sampling: Sampling) -> float:
    """The lowest of the harmonics too high to fit that can reach a tone."""
    top = bands.high.max()
    if bands.low.min() * _HIGH_ORDERS[0] < top:
        return float(_HIGH_ORDERS[0])
    return float(np.clip(sampling.length * sampling.block / top - 1, *_HIGH_ORDERS[[0, -1]]))


@lru_cache(maxsize=32)
def _expected_lines(bands: Bands, sampling: Sampling) -> tuple[FloatArray, FloatArray]:
    """The bins of the mains and the baseline, and each harmonic's gain in decimation."""
    mains = _MAINS_HZ * (sampling.length / sampling.rate_hz)
    gain = droop(bands.nominal[:, None] * ORDERS / sampling.length, sampling.block) + 1e-9
    return np.concatenate([mains[mains > _BASELINE_BINS[-1]], _BASELINE_BINS]), gain
