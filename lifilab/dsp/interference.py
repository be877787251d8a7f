"""What else is in a record: the tones' harmonics, mains flicker and a drifting baseline."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lifilab.arrays import BoolArray, FloatArray
from lifilab.dsp.decimation import droop
from lifilab.dsp.sinusoids import fold

ORDERS = np.arange(2.0, 24.0)
_HIGH_ORDERS = np.arange(24.0, 1024.0)
_STEPS = np.abs(ORDERS[:, None] - ORDERS)
# A harmonic is judged by those near it that are odd or even as it is.
_LIKENESS = np.where((_STEPS > 0) & (_STEPS % 2 == 0), 1 / np.maximum(_STEPS, 1) ** 3, 0)
_MAINS_HZ = np.array([100.0, 120.0, 200.0, 240.0, 300.0, 360.0])
_BASELINE_BINS = np.array([0, 0.5, 1.25, 2, 2.75, 3.5])
_LOBE_BINS = 2.5
_SPARE_LINES = 12
_MOST_SHAPE = 3.0  # A 10% pulse's third harmonic is 2.6 times a square wave's.


class Sampling(NamedTuple):
    """Records of `count` samples, each of which stands for `block` of the scope's."""

    count: int
    rate_hz: float
    block: int


@dataclass(frozen=True, eq=False)
class Interference:
    """Lines at `bins`, (records, lines), of about `level`, `distance` bins from the nearest tone.

    `shape` is (records, tones, orders): a harmonic's amplitude times its order, which is the
    fundamental's amplitude for a square wave and zero for a sine.
    """

    bins: FloatArray
    level: FloatArray
    distance: FloatArray
    shape: FloatArray

    @property
    def clear(self) -> BoolArray:
        return self.distance > _LOBE_BINS

    def of_harmonics(self, values: NDArray[Any]) -> NDArray[Any]:
        """A (records, tones, orders) view of the harmonics' part of (records, lines)."""
        return values[:, : self.shape[0].size].reshape(self.shape.shape)

    def worst(self, floor: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The bins and levels of the lines that leak most into a tone. Padding has level zero."""
        leak = self.level / (1 + self.distance + self.distance**3 / 6)
        matters = leak > floor / 3
        count = min(matters.sum(axis=1).max(), _SPARE_LINES + self.shape.shape[1])
        pick = np.arange(len(leak))[:, None], (-leak).argsort(axis=1)[:, :count]
        return self.bins[pick], (self.level * matters)[pick]

    def under(self, tone_bins: FloatArray) -> FloatArray:
        """The level of the strongest line within a bin of each tone."""
        near = np.abs(self.bins[:, None, :] - tone_bins[..., None]) < 1
        return (near * self.level[:, None, :]).max(axis=2)


def find_interference(
    spectra: FloatArray,
    tone_bins: FloatArray,
    amplitudes: FloatArray,
    floor: FloatArray,
    sampling: Sampling,
) -> Interference:
    """Levels are read from the spectra. One that a tone hides is inferred from its siblings."""
    count, records = sampling.count, np.arange(len(spectra))[:, None]
    harmonics = tone_bins[..., None] * ORDERS
    mains = _MAINS_HZ * (count / sampling.rate_hz)
    steady = np.concatenate([mains[mains > _BASELINE_BINS[-1]], _BASELINE_BINS])
    bins = np.empty((len(spectra), harmonics[0].size + len(steady)))
    bins[:, : -len(steady)] = harmonics.reshape(len(spectra), -1)
    bins[:, -len(steady) :] = steady
    bins = fold(bins, count)
    places = np.minimum(np.rint(bins).astype(int), count // 2)
    level = np.maximum(spectra[records, places] - 3 * floor, 0)
    distance = np.abs(bins[:, None, :] - tone_bins[..., None]).min(axis=1)
    clear = distance > _LOBE_BINS

    def of_harmonics(values: FloatArray) -> FloatArray:
        return values[:, : -len(steady)].reshape(harmonics.shape)

    gain = droop(harmonics / count, sampling.block)
    witness = of_harmonics(clear) * gain**2
    witness[..., ::2] *= _free_of_odd(of_harmonics(places), spectra.shape)
    most = _MOST_SHAPE * amplitudes[..., None]
    seen = np.minimum(of_harmonics(level) * ORDERS / (gain + 1e-9), most)
    shape = (seen * witness) @ _LIKENESS / (witness @ _LIKENESS + 1e-12)

    inferred = np.zeros_like(level)
    inferred[:, : -len(steady)] = (shape * gain / ORDERS).reshape(len(spectra), -1)
    level[:, -len(_BASELINE_BINS) :] = spectra[:, :3].max(axis=1, keepdims=True)
    return Interference(bins, np.where(clear, level, np.minimum(level, inferred)), distance, shape)


def high_harmonics_under(
    tone_bins: FloatArray, shape: FloatArray, sampling: Sampling
) -> FloatArray:
    """The level at each of one record's tones of harmonics too high to fit, aliases included."""
    bins = fold(tone_bins[:, None] * _HIGH_ORDERS, sampling.count * sampling.block).ravel()
    near = np.flatnonzero(bins < tone_bins.max() + 2)
    source, order = np.divmod(near, len(_HIGH_ORDERS))
    level = shape[:, -12:].reshape(len(shape), -1, 2).mean(axis=1)[source, order % 2]
    power = (level / _HIGH_ORDERS[order]) ** 2
    return np.sqrt((np.abs(bins[near] - tone_bins[:, None]) < 1.5) @ power)


def _free_of_odd(places: FloatArray, size: tuple[int, ...]) -> FloatArray:
    """Whether each even harmonic's bin is clear of odd ones, as tones an octave apart are not."""
    records = np.arange(size[0])[:, None, None]
    taken = np.zeros((size[0], size[1] + 2), bool)
    taken[records, places[..., 1::2] + 1] = True
    return ~(taken[:, :-2] | taken[:, 1:-1] | taken[:, 2:])[records, places[..., ::2]]
