"""What else is in a record: the tones' harmonics, mains flicker and a drifting baseline."""

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lifilab.dsp.decimation import droop
from lifilab.dsp.search import Bands
from lifilab.dsp.sinusoids import fold
from lifilab.support.arrays import BoolArray, FloatArray

ORDERS = np.arange(2.0, 24.0)
_HIGH_ORDERS = np.arange(24.0, 1024.0)
_STEPS = np.abs(ORDERS[:, None] - ORDERS)
# A harmonic is judged by those near it that are odd or even as it is.
_LIKENESS = np.where((_STEPS > 0) & (_STEPS % 2 == 0), 1 / np.maximum(_STEPS, 1) ** 3, 0)
_LOWER = np.tri(len(ORDERS), k=-1, dtype=bool)
_MAINS_HZ = np.array([100.0, 120.0, 200.0, 240.0, 300.0, 360.0])
_BASELINE_BINS = np.array([0, 0.5, 1.25, 2, 2.75, 3.5])
_LOBE_BINS = 2.5
_HIDDEN_BINS = 1.75
_SPARE_LINES = 12
_MOST_SHAPE = 3.0  # A 10% pulse's third harmonic is 2.6 times a square wave's.
_LEAST_GAIN = 0.02


class Sampling(NamedTuple):
    """Records of `length` samples, each of which stands for `block` of the scope's."""

    length: int
    rate_hz: float
    block: int


class Interference:
    """Lines at `bins`, (records, lines), of about `level`. A `hidden` one is on a tone.

    Levels are read from the spectra. That of a hidden harmonic is inferred from its siblings.
    """

    def __init__(
        self,
        spectra: FloatArray,
        tone_bins: FloatArray,
        amplitudes: FloatArray,
        floor: FloatArray,
        bands: Bands,
        sampling: Sampling,
    ) -> None:
        self.tone_bins, self._amplitudes, self.floor = tone_bins, amplitudes, floor
        self.sampling, self.spectra = sampling, spectra
        steady, self.gain, passed = _expected_lines(bands, sampling)
        bins = steady.repeat(len(spectra), axis=0)
        np.multiply(tone_bins[..., None], ORDERS, out=self.of_harmonics(bins))
        self.bins = fold(bins, sampling.length)
        self._places = (self.bins + 0.499).astype(int)
        self._distance = np.abs(self.bins[:, None, :] - tone_bins[..., None]).min(axis=1)
        self.hidden: BoolArray = self._distance < _HIDDEN_BINS
        self._seen = spectra[np.arange(len(spectra))[:, None], self._places] - 3 * floor
        self._seen[:, -len(_BASELINE_BINS) :] = spectra[:, :3].max(axis=1, keepdims=True)
        np.maximum(self._seen, 0, out=self._seen)
        self.level = self._seen * ~self.hidden
        hidden = self.of_harmonics(self._seen - self.level) * passed
        self.hidden_sources = hidden.any(axis=(0, 2)).nonzero()[0]
        self.hides = len(self.hidden_sources) > 0
        if self.hides:
            self.of_harmonics(self.level)[...] += np.minimum(
                hidden, self._shape * self.gain / ORDERS
            )

    @cached_property
    def clear(self) -> BoolArray:
        """The harmonics that touch no tone's lobe, and do not alias onto a lower sibling."""
        bins = self.of_harmonics(self.bins)
        on_sibling = (np.abs(bins[..., None] - bins[..., None, :]) < 1) & _LOWER
        return self.of_harmonics(self._distance > _LOBE_BINS) & ~on_sibling.any(axis=3)

    def of_harmonics(self, values: NDArray[Any]) -> NDArray[Any]:
        """A (records, tones, orders) view of the harmonics' part of (records, lines)."""
        return values[:, : self.gain.size].reshape(len(values), *self.gain.shape)

    def worst(self) -> tuple[FloatArray, FloatArray]:
        """The bins and levels of the lines that leak most into a tone. Padding has level zero."""
        distance = self._distance
        leak = self.level / (1 + distance * (1 + distance * distance / 6))
        matters = leak > self.floor / 3
        count = min(matters.sum(axis=1).max(), _SPARE_LINES + len(self.gain))
        pick = np.arange(len(leak))[:, None], (-leak).argsort(axis=1)[:, :count]
        return self.bins[pick], (self.level * matters)[pick]

    def under_tones(self) -> FloatArray:
        """The level of the strongest line within 1.5 bins of each tone."""
        near = np.abs(self.bins[:, None, :] - self.tone_bins[..., None]) < 1.5
        return (near * self.level[:, None, :]).max(axis=2)

    def high_harmonics(self, record: int, tone_bins: FloatArray) -> FloatArray:
        """The level at each tone of harmonics too high to fit, which fast edges alias anywhere."""
        scope_length = self.sampling.length * self.sampling.block
        bins = fold(tone_bins[:, None] * _HIGH_ORDERS, scope_length).ravel()
        near = np.flatnonzero(bins < tone_bins.max() + 2)
        source, order = np.divmod(near, len(_HIGH_ORDERS))
        last_even_and_odd = self._shape[record, :, -12:].reshape(-1, 6, 2).mean(axis=1)
        power = (last_even_and_odd[source, order % 2] / _HIGH_ORDERS[order]) ** 2
        higher_still = (last_even_and_odd.max() / _HIGH_ORDERS[-1]) ** 2
        return np.sqrt((np.abs(bins[near] - tone_bins[:, None]) < 1.5) @ power + higher_still)

    @cached_property
    def _shape(self) -> FloatArray:
        """Each harmonic's amplitude times its order, going by its siblings. Zero for a sine."""
        witness = self.clear * self.gain**2
        witness[..., ::2] *= self._even_free_of_odd()
        most = _MOST_SHAPE * self._amplitudes[..., None]
        seen = np.minimum(self.of_harmonics(self._seen) * ORDERS / self.gain, most)
        return (seen * witness) @ _LIKENESS / (witness @ _LIKENESS + 1e-12)

    def _even_free_of_odd(self) -> BoolArray:
        """With tones an octave apart, one's even harmonics lie on another's odd ones."""
        places = self.of_harmonics(self._places)
        records = np.arange(len(places))[:, None, None]
        taken = np.zeros((len(places), self.spectra.shape[1] + 2), bool)
        taken[records, places[..., 1::2] + 1] = True
        return ~(taken[:, :-2] | taken[:, 1:-1] | taken[:, 2:])[records, places[..., ::2]]


@lru_cache(maxsize=16)
def lowest_high_order(bands: Bands, sampling: Sampling) -> float:
    """The lowest of the harmonics too high to fit that can reach a tone."""
    top = bands.high.max()
    if bands.low.min() * _HIGH_ORDERS[0] < top:
        return float(_HIGH_ORDERS[0])
    return float(np.clip(sampling.length * sampling.block / top - 1, *_HIGH_ORDERS[[0, -1]]))


@lru_cache(maxsize=16)
def _expected_lines(bands: Bands, sampling: Sampling) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Every line's nominal bin; the harmonics' gain in decimation; and which it lets through."""
    harmonics = bands.nominal[:, None] * ORDERS
    mains = _MAINS_HZ * (sampling.length / sampling.rate_hz)
    bins = np.concatenate([harmonics.ravel(), mains[mains > _BASELINE_BINS[-1]], _BASELINE_BINS])
    gain = droop(harmonics / sampling.length, sampling.block) + 1e-9
    return bins[None], gain, gain > _LEAST_GAIN
