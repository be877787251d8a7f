"""The default demodulator: a joint least-squares fit of the tones and of what leaks into them."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lifilab.arrays import FloatArray, IntArray
from lifilab.dsp.cancellation import cancel_hidden_harmonics
from lifilab.dsp.interference import (
    Interference,
    Sampling,
    find_interference,
    high_harmonics_under,
)
from lifilab.dsp.search import Bands, find_peaks
from lifilab.dsp.sinusoids import ComplexArray, Sinusoids, hann_response, hann_spectra, taper

_SPLIT_BINS = 0.005
_MOST_STEPS = 8
_LIGHT_TAPER = 0.25
_DYNAMIC_RANGE = 1e-5
_RAYLEIGH_MEDIAN = np.sqrt(2 * np.log(2))
_NOISE_REACH = 48


class ToneFit(NamedTuple):
    """Each is (records, tones). `crosstalk` is what the fit could not tell from the tone."""

    amplitude: FloatArray
    bins: FloatArray
    noise: FloatArray
    crosstalk: FloatArray


def fit_tones(records: FloatArray, bands: Bands, sampling: Sampling) -> ToneFit:
    """`records` is (records, samples), with the means removed."""
    spectra = hann_spectra(records)
    bins, amplitudes = find_peaks(spectra, bands)
    floor = _rough_floor(spectra, amplitudes)
    others = find_interference(spectra, bins, amplitudes, floor, sampling)
    suspect = others.under(bins) > 0.4 * amplitudes
    if suspect.any():  # The best peak is another tone's harmonic: is there a second?
        second, height = find_peaks(spectra, bands, shun=bins)
        better = suspect & (height > 2 * bands.threshold * floor)
        bins, amplitudes = np.where(better, second, bins), np.where(better, height, amplitudes)
        others = find_interference(spectra, bins, amplitudes, floor, sampling)
    if cancelled := cancel_hidden_harmonics(records, bins, amplitudes, others, sampling):
        records, left = cancelled
        others = replace(others, level=others.level * left)
    fit = _refine(records, bins, *others.worst(floor), floor, bands, _MOST_STEPS)
    _add_high_harmonics(fit, others, sampling)
    return fit


def local_noise(spectra: FloatArray, bands: Bands, lines: FloatArray) -> FloatArray:
    """The standard error of a Hann amplitude near each tone, from the bins clear of `lines`."""
    records = np.arange(len(spectra))[:, None]
    taken = np.zeros((len(spectra), spectra.shape[1] + 3), bool)
    taken[records[..., None], np.rint(lines).astype(int)[..., None] + np.arange(3)] = True
    around = _noise_bins(bands, spectra.shape[1])
    levels, taken = spectra[:, around], taken[:, around + 1]
    ranked = np.where(taken, levels.max(axis=2, keepdims=True), levels)
    ranked.sort(axis=2)
    middle = (around.shape[1] - taken.sum(axis=2)) // 2
    return ranked[records, np.arange(len(around)), middle] / _RAYLEIGH_MEDIAN


@lru_cache(maxsize=16)
def _noise_bins(bands: Bands, size: int) -> IntArray:
    """Each tone's neighbourhood, and a few bins from all over in case tones fill it."""
    width = min(2 * _NOISE_REACH, size)
    first = (np.rint(bands.nominal).astype(int) - _NOISE_REACH).clip(0, size - width)
    spread = np.tile(np.linspace(0, size - 1, 16).astype(int), (len(first), 1))
    return np.hstack([first[:, None] + np.arange(width), spread])


def _rough_floor(spectra: FloatArray, amplitudes: FloatArray) -> FloatArray:
    some = np.sort(spectra[:, :: max(1, spectra.shape[1] // 64)], axis=1)
    floor = np.maximum(some[:, some.shape[1] * 2 // 5], _DYNAMIC_RANGE * amplitudes.max(axis=1))
    return floor[:, None] + 1e-100


def _refine(
    records: FloatArray,
    bins: FloatArray,
    other_bins: FloatArray,
    levels: FloatArray,
    floor: FloatArray,
    bands: Bands,
    steps: int,
) -> ToneFit:
    """Gauss-Newton steps on the tones' frequencies, for the records that need them.

    A tone is fitted as two lines a hair apart. Their sum is its amplitude, and their difference
    tells how far off its frequency is, so that each step is one linear problem.
    """
    tones, count = bins.shape[1], records.shape[1]
    lines = np.concatenate([bins - _SPLIT_BINS, bins + _SPLIT_BINS, other_bins], axis=1)
    sinusoids = Sinusoids(lines, count)
    fitted, noise_gain, crosstalk = _solve(sinusoids, records, tones, levels, floor)
    below, above = fitted[:, :tones], fitted[:, tones : 2 * tones]
    phasor = below + above
    shift = _SPLIT_BINS * ((above - below) / (phasor + 1e-100)).real
    moved = np.minimum(np.maximum(bins + shift.clip(-0.4, 0.4), bands.low), bands.high)

    residual = records - sinusoids.synthesise(fitted)
    fitted_lines = np.concatenate([bins, other_bins * (levels > 0)], axis=1)
    noise = local_noise(hann_spectra(residual), bands, fitted_lines)
    sharpened, noise_gain = _sharpen(sinusoids, residual, phasor, noise, noise_gain)
    amplitude = np.abs(sharpened) / hann_response(moved - bins)
    least = _DYNAMIC_RANGE * amplitude.max(axis=1, keepdims=True)
    fit = ToneFit(amplitude, moved, np.maximum(noise * noise_gain, least), crosstalk)

    unsettled = amplitude * (moved - bins) ** 2 > np.maximum(fit.noise / 3, 1e-4 * amplitude)
    again = (unsettled & (amplitude > 4 * fit.noise)).any(axis=1)
    if steps > 1 and again.any():
        inputs = (part[again] for part in (records, moved, other_bins, levels, floor))
        for whole, part in zip(fit, _refine(*inputs, bands, steps - 1), strict=True):
            whole[again] = part
    return fit


def _solve(
    sinusoids: Sinusoids, records: FloatArray, tones: int, levels: FloatArray, floor: FloatArray
) -> tuple[ComplexArray, FloatArray, FloatArray]:
    """All lines' amplitudes; and for each tone, how much noise is magnified, and the crosstalk.

    An interfering line is held to about its expected level, so one that lies on a tone takes
    nothing from it, and is counted as crosstalk.
    """
    gram = sinusoids.gram()
    ridge = np.full((len(gram), 1, gram.shape[2]), 1e-10)
    ridge[:, 0, 2 * tones :] += (floor / (levels + 1e-9 * floor)) ** 2
    gram.reshape(len(gram), 2, -1)[..., :: gram.shape[2] + 1] += ridge
    inverse = np.linalg.inv(gram)
    projected = sinusoids.project(records * taper(records.shape[1]))
    fitted = np.matvec(inverse[:, 1], projected.real) + 1j * np.matvec(
        inverse[:, 0], projected.imag
    )

    rows = inverse[:, :, :tones] + inverse[:, :, tones : 2 * tones]
    spread = (rows[..., :tones] + rows[..., tones : 2 * tones]).diagonal(axis1=2, axis2=3)
    held = rows[..., 2 * tones :] ** 2 * ridge[..., None, 2 * tones :]
    held = held.sum(axis=(1, 3)) / 2
    noise_gain = np.sqrt(np.maximum(spread.sum(axis=1) / 2 - held, 1))
    return fitted, noise_gain, np.sqrt(held) * floor


def _sharpen(
    sinusoids: Sinusoids,
    residual: FloatArray,
    phasor: ComplexArray,
    noise: FloatArray,
    noise_gain: FloatArray,
) -> tuple[ComplexArray, FloatArray]:
    """Win back the samples that Hann's taper slights, where the change looks like noise.

    A light taper lets through a quarter less noise power, but more of any line left unfitted.
    """
    change = sinusoids.project(residual * taper(residual.shape[1], _LIGHT_TAPER))
    change = change[:, : phasor.shape[1]]
    trust = 1 / (1 + (np.abs(change) / (1.8 * noise + 1e-100)).clip(max=100) ** 6)
    return phasor + trust * change, np.sqrt(noise_gain**2 - 0.26 * trust)


def _add_high_harmonics(fit: ToneFit, others: Interference, sampling: Sampling) -> None:
    faint = fit.amplitude < fit.amplitude.max(axis=1, keepdims=True) / 12
    for row in np.flatnonzero(faint.any(axis=1)):
        stray = high_harmonics_under(fit.bins[row], others.shape[row], sampling)
        np.hypot(fit.crosstalk[row], stray * faint[row], out=fit.crosstalk[row])
