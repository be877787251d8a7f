"""The default demodulator: a joint least-squares fit of the tones and of what leaks into them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lifilab.arrays import FloatArray
from lifilab.dsp.cancellation import cancel_hidden_harmonics
from lifilab.dsp.interference import Interference, Sampling, lowest_high_order
from lifilab.dsp.noise import DYNAMIC_RANGE, local_noise, rough_floor
from lifilab.dsp.search import Bands, find_peaks
from lifilab.dsp.sinusoids import ComplexArray, Sinusoids, hann_response, hann_spectra, taper

MOST_CROSSTALK = 0.15
_SPLIT_BINS = 0.005
_LONGEST_STEP_BINS = 0.4
_MOST_STEPS = 8
_LIGHT_TAPER = 0.25
_MODEL_ERROR = 0.02  # How far a line is from a steady sinusoid, at worst.


class ToneFit(NamedTuple):
    """Each is (records, tones). `crosstalk` is what the fit could not tell from the tone."""

    amplitude: FloatArray
    bins: FloatArray
    noise: FloatArray
    crosstalk: FloatArray


class _Problem(NamedTuple):
    records: FloatArray
    spectra: FloatArray
    bins: FloatArray
    other_bins: FloatArray
    other_levels: FloatArray
    floor: FloatArray


def fit_tones(records: FloatArray, bands: Bands, sampling: Sampling) -> ToneFit:
    """`records` is (records, samples), with the means removed."""
    spectra = hann_spectra(records)
    bins, amplitudes = find_peaks(spectra, bands)
    floor = rough_floor(spectra, amplitudes)
    others = Interference(spectra, bins, amplitudes, floor, bands, sampling)
    if others.hides and (suspect := others.under_tones() > 0.4 * amplitudes).any():
        # The best peak may be another tone's harmonic. Is there a second?
        second, height = find_peaks(spectra, bands, shun=bins)
        if (better := suspect & (height > 2 * bands.threshold * floor)).any():
            bins, amplitudes = np.where(better, second, bins), np.where(better, height, amplitudes)
            others = Interference(spectra, bins, amplitudes, floor, bands, sampling)
    if others.hides:
        records = cancel_hidden_harmonics(records, bins, amplitudes, others, sampling)
    fit = _refine(_Problem(records, spectra, bins, *others.worst(), floor), bands, _MOST_STEPS)
    if others.hides:
        _spread_doubt(fit)

    strongest = fit.amplitude.max(axis=1, keepdims=True)
    faint = fit.amplitude < strongest * (3 / lowest_high_order(bands, sampling))
    for row in faint.any(axis=1).nonzero()[0]:
        stray = others.high_harmonics(row, fit.bins[row]) * faint[row]
        fit.crosstalk[row] = np.hypot(fit.crosstalk[row], stray)
    return fit


def _spread_doubt(fit: ToneFit) -> None:
    """A tone lost under a harmonic hides its own shape, so tones at its multiples are unsure."""
    lost = fit.crosstalk > MOST_CROSSTALK * fit.amplitude
    if lost.any():
        ratio = fit.bins[:, :, None] / (fit.bins[:, None, :] + 1e-100)
        order = np.rint(ratio).clip(2, None)
        near = np.abs(ratio - order) * fit.bins[:, None, :] < order
        stray = (near / order * (lost * fit.crosstalk)[:, None, :]).max(axis=2)
        np.hypot(fit.crosstalk, stray, out=fit.crosstalk)


def _refine(problem: _Problem, bands: Bands, steps: int) -> ToneFit:
    """Gauss-Newton steps on the tones' frequencies, for the records that need them.

    A tone is fitted as two lines a hair apart. Their sum is its amplitude, and their difference
    tells how far off its frequency is, so that each step is one linear problem.
    """
    records, spectra, bins, other_bins, levels, floor = problem
    tones = bins.shape[1]
    lines = np.concatenate([bins - _SPLIT_BINS, bins + _SPLIT_BINS, other_bins], axis=1)
    sinusoids = Sinusoids(lines, records.shape[1])
    fitted, variance, crosstalk = _solve(sinusoids, records, tones, levels, floor)
    below, above = fitted[:, :tones], fitted[:, tones : 2 * tones]
    phasor = below + above
    shift = _SPLIT_BINS * ((above - below) / (phasor + 1e-100)).real
    shift = np.minimum(np.maximum(shift, -_LONGEST_STEP_BINS), _LONGEST_STEP_BINS)
    moved = bands.confine(bins + shift)
    shift = moved - bins

    fitted_lines = np.concatenate([bins, other_bins * (levels > 0)], axis=1)
    if bands.roomy:  # The noise shows between the tones, which saves a long record's second FFT.
        noise = local_noise(spectra, bands, fitted_lines)
    else:
        residual = sinusoids.synthesise(-fitted)
        residual += records
        noise = local_noise(hann_spectra(residual), bands, fitted_lines)
        change, variance_saved = _sharpening(sinusoids, residual, noise)
        phasor, variance = phasor + change, variance - variance_saved
    amplitude = np.abs(phasor) / hann_response(shift)
    least = DYNAMIC_RANGE * amplitude.max(axis=1, keepdims=True)
    noise = np.maximum(noise * np.sqrt(variance), least)
    fit = ToneFit(amplitude, moved, noise, crosstalk)

    unsettled = (amplitude * (shift * shift - 1e-4) > noise / 3) & (amplitude > 4 * noise)
    if steps > 1 and unsettled.any():
        again = unsettled.any(axis=1)
        rest = _Problem(*(part[again] for part in problem._replace(bins=moved)))
        for whole, part in zip(fit, _refine(rest, bands, steps - 1), strict=True):
            whole[again] = part
    return fit


def _solve(
    sinusoids: Sinusoids, records: FloatArray, tones: int, levels: FloatArray, floor: FloatArray
) -> tuple[ComplexArray, FloatArray, FloatArray]:
    """All lines' amplitudes; each tone's variance, relative to a lone tone's; and its crosstalk.

    An interfering line is held to about its expected level, so one that lies on a tone takes
    nothing from it, and is counted as crosstalk.
    """
    gram = sinusoids.gram()
    lines = gram.shape[2]
    levels = levels[:, None] + 1e-9 * floor[:, None]
    ridge = (floor[:, None] / levels) ** 2 + _MODEL_ERROR**2
    diagonal = gram.reshape(len(gram), 2, -1)[..., :: lines + 1]
    diagonal += 1e-10
    diagonal[..., 2 * tones :] += ridge
    projected = sinusoids.project(records * taper(records.shape[1]))
    sides = _pair_sums(tones, lines).repeat(len(gram), axis=0)
    sides[:, 0, :, -1], sides[:, 1, :, -1] = projected.imag, projected.real
    solved = np.linalg.solve(gram, sides)

    influence = solved[..., :-1]
    pulls = influence[:, :, 2 * tones :] ** 2
    held = (pulls[:, 0] + pulls[:, 1]) * ridge.swapaxes(1, 2)
    crosstalk = np.sqrt(((ridge * levels**2) @ held)[:, 0] / 2)
    variance = np.maximum(
        ((influence * sides[..., :-1]).sum(axis=(1, 2)) - held.sum(axis=1)) / 2, 1
    )
    return solved[:, 1, :, -1] + 1j * solved[:, 0, :, -1], variance, crosstalk


@lru_cache(maxsize=64)
def _pair_sums(tones: int, lines: int) -> FloatArray:
    """Columns that each add up one tone's two lines, and a spare one."""
    sums = np.zeros((1, 2, lines, tones + 1))
    sums[:, :, : 2 * tones, :tones] = np.tile(np.eye(tones), (2, 1))
    return sums


def _sharpening(
    sinusoids: Sinusoids, residual: FloatArray, noise: FloatArray
) -> tuple[ComplexArray, FloatArray]:
    """Win back the samples that Hann's taper slights, where the change looks like noise.

    A light taper lets through 26% less noise power, but more of any line left unfitted. Under
    noise alone the change is about two thirds of `noise`.
    """
    change = sinusoids.project(residual * taper(residual.shape[1], _LIGHT_TAPER))
    change = change[:, : noise.shape[1]]
    trust = 1 / (1 + np.minimum(np.abs(change) / (1.8 * noise + 1e-100), 100) ** 6)
    return trust * change, 0.26 * trust
