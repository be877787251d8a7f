"""What a long stretch of light shows beside its tones, which a short window cannot resolve.

`ratio` is the stretch's length over a window's. Frequencies are in the stretch's bins.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lifilab.dsp.cancellation import predict_harmonics
from lifilab.dsp.interference import HIDDEN_BINS, ORDERS
from lifilab.dsp.noise import NOISE_PEAK
from lifilab.dsp.search import LEAST_CYCLES, interpolate_peaks
from lifilab.dsp.sinusoids import (
    ComplexArray,
    Sinusoids,
    by_layers,
    fold,
    hann_response,
    hann_transform,
    overlaps,
    taper,
)
from lifilab.dsp.tone_fit import ToneFit
from lifilab.support.arrays import BoolArray, FloatArray, IntArray

_NEAR_BINS = 12  # From further off, a harmonic leaks under 0.1% into the bins that are read.
_LEAST_PRIOR = 0.1  # Of what is seen at a harmonic: room for a light that is no train of pulses.
_MOTION_BINS = 1.5  # A moving receiver or a shadow gives a tone sidebands within this reach.
_MOST_GROWTH = 2.0  # Of any line below the tones, before it counts as a new light.
_NEW_LIGHT_SHARE = 0.02  # Of the strongest tone, whose own skirts may reach this high.


class Harmonics(NamedTuple):
    """Each is (harmonics,). A harmonic is `shape` * a * exp(i * `order` * phase) of its `source`.

    `level` is its amplitude in the stretch, and `error` that of its shape, as a share.
    """

    source: IntArray
    order: FloatArray
    shape: ComplexArray
    level: FloatArray
    error: FloatArray


def lines_near_tones(
    record: FloatArray, fit: ToneFit, heard: BoolArray, ratio: float
) -> tuple[Harmonics, FloatArray, FloatArray]:
    """The `heard` tones' harmonics, and the frequencies and levels of other steady lines."""
    count, listed = len(record), len(heard)
    rest = record - Sinusoids(fit.bins[:listed], count).synthesise(fit.phasor[:listed])
    source, order, phasors, errors = _harmonics(record, rest, fit, heard, _NEAR_BINS * ratio)
    rest -= Sinusoids(fit.bins[source] * order, count).synthesise(phasors)
    in_step = fit.amplitude[source] * np.exp(1j * order * np.angle(fit.phasor[source]))
    level = np.abs(phasors)
    harmonics = Harmonics(source, order, phasors / in_step, level, errors / level)
    return harmonics, *_steady_lines(rest, fit, listed, ratio)


def _harmonics(
    record: FloatArray, rest: FloatArray, fit: ToneFit, heard: BoolArray, reach: float
) -> tuple[IntArray, FloatArray, ComplexArray, FloatArray]:
    """The sources, orders, phasors and errors of the harmonics within `reach` of a tone.

    What its siblings predict is each one's prior. `rest`, the record without its tones, refines
    that, unless the harmonic is hidden on a tone.
    """
    count, tones = len(rest), fit.bins[: len(heard)]
    bins = tones[:, None] * ORDERS
    distance = np.abs(fold(bins, count)[..., None] - tones).min(axis=2)
    present = fit.others.of_harmonics(fit.others.level)[: len(heard)] > 0
    near = (distance < reach) & present & heard[:, None]
    sources = near.any(axis=1).nonzero()[0]
    bins, distance, near = bins[sources], distance[sources], near[sources]
    row, column = near.nonzero()
    phasors, errors = (a[near] for a in predict_harmonics(record, fit.others, sources, fit.bins))
    free, noise = distance[near] >= HIDDEN_BINS, np.median(fit.noise) + 1e-30
    bins = bins[near][free]
    gram = overlaps(bins, bins, count)
    surprise = Sinusoids(bins, count).project(rest * taper(count)) - by_layers(gram, phasors[free])
    prior = np.hypot(errors[free], np.maximum(_LEAST_PRIOR * np.abs(surprise), noise / 10))
    inverse = np.linalg.inv(gram + np.diag((noise / prior) ** 2 + 1e-6))
    phasors[free] += by_layers(inverse, surprise)
    errors[free] = noise * np.sqrt(np.abs(np.diagonal(inverse, axis1=1, axis2=2)).sum(axis=0))
    kept = np.abs(phasors) > noise
    return sources[row[kept]], ORDERS[column[kept]], phasors[kept], errors[kept]


def hidden_levels(fit: ToneFit, listed: int) -> FloatArray:
    """For each tone, the level of what lies on it and cannot be taken out of a window."""
    others = fit.others
    foreign_bins = others.of_harmonics(others.bins)[listed:].ravel()
    on_tone = np.abs(foreign_bins - fit.bins[:, None]) < HIDDEN_BINS
    foreign = on_tone @ others.expected_harmonics[listed:].ravel()
    return np.max([fit.crosstalk, others.under_tones(HIDDEN_BINS), foreign], axis=0)[:listed]


def _steady_lines(
    rest: FloatArray, fit: ToneFit, listed: int, ratio: float
) -> tuple[FloatArray, FloatArray]:
    """The frequencies and levels of the peaks near the tones, in a record without the tones."""
    spectrum, tones = np.abs(hann_transform(rest)), fit.bins[:listed]
    inner = spectrum[1:-1]
    peaks = (
        (inner > spectrum[:-2]) & (inner >= spectrum[2:]) & (inner > NOISE_PEAK * fit.noise.min())
    )
    bins, levels = interpolate_peaks(spectrum, peaks.nonzero()[0] + 1)
    nearest = tones[np.abs(bins[:, None] - tones).argmin(axis=1)]
    distance = np.abs(bins - nearest)
    # A tone's own changes of amplitude give it equal sidebands; another light is on one side only.
    opposite = spectrum.take(np.rint(2 * nearest - bins).astype(int), mode="clip")
    levels = levels - (distance < _MOTION_BINS * ratio) * opposite / hann_response(np.array(0.5))
    kept = (levels > 0) & (distance > HIDDEN_BINS) & (distance < _NEAR_BINS * ratio)
    return bins[kept], levels[kept]


def ceiling(fit: ToneFit, ratio: float, read: IntArray) -> FloatArray:
    """For each bin up to the tones, the level past which a window holds some new light."""
    edges = (np.arange(read[-1] + 1) * ratio).astype(int).clip(0, len(fit.others.spectrum) - 1)
    highest = np.maximum.reduceat(fit.others.spectrum[: edges[-1] + 1], edges)
    nearby = sliding_window_view(np.pad(highest, 2), 5).max(axis=1)
    least = max(
        _NEW_LIGHT_SHARE * fit.amplitude.max(), 2 * NOISE_PEAK * fit.noise.max() * ratio**0.5
    )
    ceiling = _MOST_GROWTH * nearby + least
    ceiling[read] = ceiling[: int(LEAST_CYCLES)] = np.inf
    return ceiling
