"""The default demodulator: a joint least-squares fit of the tones and of what leaks into them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lifilab.dsp.cancellation import cancel_hidden_harmonics
from lifilab.dsp.interference import Interference, Sampling, lowest_high_order
from lifilab.dsp.noise import DYNAMIC_RANGE, local_noise, rough_floor
from lifilab.dsp.search import Bands, find_peaks
from lifilab.dsp.sinusoids import ComplexArray, Sinusoids, hann_response, hann_spectra, taper
from lifilab.support.arrays import FloatArray, IntArray

MOST_CROSSTALK = 0.1
_SPLIT_BINS = 0.005
_LONGEST_STEP_BINS = 0.4
_MOST_STEPS = 8
_MOST_PULL_BINS = 0.05
_LIGHT_TAPER = 0.25
_MODEL_ERROR = 0.05  # How far a line is from a steady sinusoid, at worst.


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
    fit = _fit_among(others, records, bands)
    if others.hides and len(rows := _misplaced(fit, others)):
        peaks = spectra[rows], fit.bins[rows], fit.amplitude[rows], floor[rows]
        second_fit = _fit_among(Interference(*peaks, bands, sampling), records[rows], bands)
        for whole, part in zip(fit, second_fit, strict=True):
            whole[rows] = part
    return fit


def _misplaced(fit: ToneFit, others: Interference) -> IntArray:
    """The records in which a harmonic pulled a tone's peak, and so misplaced the tone's own."""
    pulled = np.abs(fit.bins - others.tone_bins) > _MOST_PULL_BINS
    pulled &= fit.amplitude > 10 * fit.noise
    return (pulled.any(axis=1) & (others.level * others.hidden).any(axis=1)).nonzero()[0]


def _fit_among(others: Interference, records: FloatArray, bands: Bands) -> ToneFit:
    if others.hides:
        records = cancel_hidden_harmonics(records, others)
    problem = _Problem(records, others.spectra, others.tone_bins, *others.worst(), others.floor)
    fit = _refine(problem, bands, _MOST_STEPS)
    if others.hides:
        _spread_doubt(fit, others.under_tones(), bands)

    reach = 5 / lowest_high_order(bands, others.sampling)  # Where one could add a fifth.
    faint = fit.amplitude < reach * fit.amplitude.max(axis=1, keepdims=True)
    for row in faint.any(axis=1).nonzero()[0]:
        stray = others.high_harmonics(row, fit.bins[row]) * faint[row]
        fit.crosstalk[row] = np.hypot(fit.crosstalk[row], stray)
    return fit


def _spread_doubt(fit: ToneFit, under: FloatArray, bands: Bands) -> None:
    """A line `under` a tone spoils its phase, and so what is known of the tone's own harmonics."""
    under = np.maximum(fit.crosstalk, under)
    most = np.maximum(fit.amplitude, under) + 1e-100
    doubt = most * np.minimum(3 * under / most, 1) ** 2
    ratio = fit.bins[:, :, None] / (fit.bins[:, None, :] + 1e-100)
    order = np.maximum(np.rint(ratio), 2)
    reach = np.minimum(order * np.maximum(bands.high - bands.low, 1), 4)
    near = np.abs(ratio - order) * fit.bins[:, None, :] < reach
    np.hypot(fit.crosstalk, (near / order * doubt[:, None, :]).max(axis=2), out=fit.crosstalk)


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
    if steps == 1:
        # A tone that never settles is trading places with a line on it.
        crosstalk += 2 * amplitude * np.abs(shift) * unsettled
    elif unsettled.any():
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
    nothing from it, and is counted as crosstalk: at its fitted level, if that is higher.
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

    pulls = solved[:, :, 2 * tones :, :-1] ** 2
    held = (pulls[:, 0] + pulls[:, 1]) * ridge.swapaxes(1, 2)
    fitted = solved[:, 1, :, -1] + 1j * solved[:, 0, :, -1]
    levels = np.maximum(levels, np.abs(fitted[:, None, 2 * tones :]))
    crosstalk = np.sqrt(((ridge * levels**2) @ held)[:, 0] / 2)
    variance = np.einsum("rplt,rplt->rt", solved, sides)[:, :-1] - held.sum(axis=1)
    return fitted, np.maximum(variance / 2, 1), crosstalk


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
