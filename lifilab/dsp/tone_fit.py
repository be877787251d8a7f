"""A joint least-squares fit of the tones and of what leaks into them. Frequencies are in bins."""

from typing import NamedTuple

import numpy as np

from lifilab.dsp.cancellation import cancel_hidden_harmonics
from lifilab.dsp.interference import Interference, Sampling, lowest_high_order
from lifilab.dsp.noise import DYNAMIC_RANGE, MISFIT_BINS, local_noise, misfit_error, rough_floor
from lifilab.dsp.search import Bands, find_peaks
from lifilab.dsp.sinusoids import (
    TINY,
    ComplexArray,
    Sinusoids,
    hann_response,
    hann_transform,
    overlaps,
    taper,
)
from lifilab.support.arrays import BoolArray, FloatArray

SPLIT_BINS = 0.005  # Half the gap between the two lines that stand for a tone.
_LONGEST_STEP_BINS = 0.4  # Within it, the fit is near enough to linear in the frequency.
_MOST_STEPS = 8
_SETTLED_BINS = 0.01
_STRAYED_BINS = 0.2  # A tone that presses this far past its band is some other light.
_MERGED_BINS = 1.0  # Two lines that come nearer can take any amplitudes that cancel.
_CLEAR_SNR = 4  # A weaker tone's frequency is mostly noise.
_MOST_BIAS_BINS = 0.05  # A peak that was further off has misplaced the tone's harmonics.
_MASKING = 0.4  # A line of this share of a tone's peak may be the peak.
_MODEL_ERROR = 0.05  # How far an interfering line is from a steady sinusoid, at worst.
_LIGHT_TAPER = 0.25  # The share of the record that a Tukey window tapers.
_VARIANCE_SAVED = 0.26  # By that taper, against Hann's.
_MOST_CHANGE = 1.8  # In standard errors. Under noise alone, the lighter taper changes about 2/3.
_FAINT = 5  # A tone under this many times an aliased high harmonic could be spoilt by one.


class ToneFit(NamedTuple):
    """The first seven are (tones,), and three of them are parts of the amplitude's standard error.

    `crosstalk` comes from known lines that the fit could not tell from the tone, and `misfit` from
    what it leaves near the tone. A `strayed` tone's peak lies outside its band, and a `merged`
    one has come too near another. `residual` is the Hann transform of what is left.
    """

    phasor: ComplexArray
    bins: FloatArray
    noise: FloatArray
    crosstalk: FloatArray
    misfit: FloatArray
    strayed: BoolArray
    merged: BoolArray
    residual: ComplexArray
    others: Interference

    @property
    def amplitude(self) -> FloatArray:
        return np.abs(self.phasor)


def fit_tones(
    record: FloatArray, spectrum: FloatArray, bands: Bands, sampling: Sampling
) -> ToneFit:
    """Fit a record whose mean is removed, and whose Hann amplitudes are `spectrum`."""
    bins, amplitudes = find_peaks(spectrum, bands)
    floor = rough_floor(spectrum, amplitudes)
    others = Interference(spectrum, bins, amplitudes, floor, bands, sampling)
    if others.hides and (masked := others.under_tones() > _MASKING * amplitudes).any():
        # The best peak may be another tone's harmonic. Is there a second?
        second, height = find_peaks(spectrum, bands, shun=bins)
        if (better := masked & (height > 2 * bands.threshold * floor)).any():
            bins, amplitudes = np.where(better, second, bins), np.where(better, height, amplitudes)
            others = Interference(spectrum, bins, amplitudes, floor, bands, sampling)
    fit = _fit_among(others, record, bands)
    if others.hides and others.level[others.hidden].any():
        biased = np.abs(fit.bins - bins) > _MOST_BIAS_BINS
        if (biased & (fit.amplitude > 2 * bands.threshold * fit.noise)).any():
            others = Interference(spectrum, fit.bins, fit.amplitude, floor, bands, sampling)
            return _fit_among(others, record, bands)
    return fit


def split_lines(bins: FloatArray) -> FloatArray:
    """Two lines a hair apart for each tone, which make its frequency a linear unknown."""
    return np.concatenate([bins - SPLIT_BINS, bins + SPLIT_BINS])


def joined_lines(fitted: ComplexArray) -> tuple[ComplexArray, FloatArray]:
    """From `split_lines`' phasors, each tone's phasor and how far off its frequency is."""
    below, above = fitted.reshape(2, -1)
    phasor = below + above
    shift = SPLIT_BINS * ((above - below) / (phasor + TINY)).real
    return phasor, np.minimum(np.maximum(shift, -_LONGEST_STEP_BINS), _LONGEST_STEP_BINS)


def _fit_among(others: Interference, record: FloatArray, bands: Bands) -> ToneFit:
    """Gauss-Newton steps on the tones' frequencies, then the parts of each amplitude's error."""
    record = cancel_hidden_harmonics(record, others)
    count, tones = len(record), len(bands.nominal)
    other_bins, levels = others.worst()
    tapered, bins = record * taper(count), others.tone_bins
    for _ in range(_MOST_STEPS):
        lines = np.concatenate([split_lines(bins), other_bins])
        sinusoids = Sinusoids(lines, count)
        gram, projected = overlaps(lines, lines, count), sinusoids.project(tapered)
        fitted, variance, crosstalk = _solve(gram, projected, levels, others.floor)
        phasor, shift = joined_lines(fitted[: 2 * tones])
        wanted = bins + shift
        before, bins = bins, bands.confine(wanted)
        step = bins - before
        amplitude = np.abs(phasor)
        clear = amplitude > _CLEAR_SNR * others.floor * np.sqrt(variance)
        # An amplitude errs by about the square of its frequency's error.
        unsettled = clear & (amplitude * (step**2 - _SETTLED_BINS**2 / variance) > others.floor / 3)
        if not unsettled.any():
            break
    else:  # A tone that never settles is trading places with a line on it.
        crosstalk += 2 * amplitude * np.abs(step) * unsettled

    residual = record - sinusoids.synthesise(fitted)
    transform = hann_transform(residual)
    left = np.abs(transform)
    noise = local_noise(left, bands, lines)
    lobes = left.take(np.rint(bins).astype(int)[:, None] + MISFIT_BINS, mode="clip")
    misfit = misfit_error(lobes, noise[:, None]) * np.sqrt(variance)
    change, trust = _lighter_taper(sinusoids, residual, noise)
    phasor = (phasor + trust * change) / hann_response(shift)
    amplitude = np.abs(phasor)
    noise *= np.sqrt(variance - _VARIANCE_SAVED * trust)
    noise = np.maximum(noise, DYNAMIC_RANGE * amplitude.max())

    if others.hides:
        under = np.maximum(crosstalk, others.under_tones())
        crosstalk = np.hypot(crosstalk, _secondary_crosstalk(bins, amplitude, under, bands))
    faint = amplitude < _FAINT * amplitude.max() / lowest_high_order(bands, others.sampling)
    if faint.any():
        crosstalk = np.hypot(crosstalk, others.high_harmonics(bins) * faint)
    beyond = np.abs(wanted - bins) - _STRAYED_BINS
    strayed = beyond * amplitude > 2 * np.hypot(noise, crosstalk)
    gaps = np.abs(bins[:, None] - bins) + np.diag(np.full(tones, np.inf))
    merged = (gaps < _MERGED_BINS) @ (amplitude > _CLEAR_SNR * noise / np.sqrt(variance))
    errors = noise, crosstalk, misfit
    return ToneFit(phasor, bins, *errors, strayed, merged, transform, others)


def _solve(
    gram: FloatArray, projected: ComplexArray, levels: FloatArray, floor: float
) -> tuple[ComplexArray, FloatArray, FloatArray]:
    """All lines' phasors; each tone's variance, relative to a lone tone's; and its crosstalk.

    The interfering lines come last. A ridge holds each to about its expected level, so one that
    lies on a tone takes nothing from it, and counts as crosstalk: at its fitted level, if higher.
    """
    lines = len(projected)
    first = lines - len(levels)
    ridge = (floor / levels) ** 2 + _MODEL_ERROR**2
    gram += np.diag(np.concatenate([np.full(first, 1e-10), ridge]))
    # A column for each tone adds up its two lines, and the last is the data.
    sides = np.zeros((2, lines, first // 2 + 1))
    sides[:, np.arange(first), np.arange(first) % (first // 2)] = 1
    sides[0, :, -1], sides[1, :, -1] = projected.imag, projected.real
    solved = np.linalg.solve(gram, sides)

    fitted = solved[1, :, -1] + 1j * solved[0, :, -1]
    shrunk = (solved[:, first:, :-1] ** 2).sum(axis=0) * ridge[:, None]
    crosstalk = np.sqrt(ridge * np.maximum(levels, np.abs(fitted[first:])) ** 2 @ shrunk / 2)
    variance = np.einsum("plt,plt->t", solved, sides)[:-1] - shrunk.sum(axis=0)
    return fitted, np.maximum(variance / 2, 1), crosstalk


def _lighter_taper(
    sinusoids: Sinusoids, residual: FloatArray, noise: FloatArray
) -> tuple[ComplexArray, FloatArray]:
    """The change in each phasor under a lighter taper, and how far to trust it, from 0 to 1.

    It wins back the samples that Hann's taper slights, but lets in more of any unfitted line, so
    only a change that looks like noise is trusted.
    """
    change = sinusoids.project(residual * taper(len(residual), _LIGHT_TAPER))[: len(noise)]
    return change, 1 / (1 + np.minimum(np.abs(change) / (_MOST_CHANGE * noise + TINY), 100) ** 6)


def _secondary_crosstalk(
    bins: FloatArray, amplitude: FloatArray, under: FloatArray, bands: Bands
) -> FloatArray:
    """A line `under` a tone spoils its phase, and so what is known of the tone's own harmonics."""
    most = np.maximum(amplitude, under) + TINY
    unknown = most * np.minimum(3 * under / most, 1) ** 2
    ratio = bins[:, None] / (bins + TINY)
    order = np.maximum(np.rint(ratio), 2)
    reach = np.minimum(order * np.maximum(bands.high - bands.low, 1), 4)
    return ((np.abs(ratio - order) * bins < reach) / order * unknown).max(axis=1)
