"""Dealing with a square wave's harmonic that lies on another tone.

No fit can separate two lines at one frequency. But a square wave's odd harmonics keep step with
its fundamental, so the ones that can be seen give the size and phase of one that cannot.
"""

import numpy as np

from lifilab.arrays import BoolArray, FloatArray
from lifilab.dsp.decimation import droop
from lifilab.dsp.interference import ORDERS, Interference, Sampling
from lifilab.dsp.sinusoids import ComplexArray, Sinusoids, taper

_ODD, _EVEN = np.concatenate([[1], ORDERS[1::2]]), ORDERS[::2]
_STEPS = np.abs(_ODD[:, None] - _ODD)
_LIKENESS = np.where(_STEPS > 0, 1 / np.maximum(_STEPS, 1) ** 2, 0)
_WORTH_IT = 0.01
_MOST_DOUBT = 0.45


def cancel_hidden_harmonics(
    records: FloatArray,
    tone_bins: FloatArray,
    amplitudes: FloatArray,
    others: Interference,
    sampling: Sampling,
) -> FloatArray:
    """The records without them. Their levels in `others` become what may be left."""
    clear, under, level = map(others.of_harmonics, (others.clear, others.hidden, others.level))
    least = _WORTH_IT * amplitudes.min(axis=1)[:, None, None]
    hidden = under[..., 1::2] & (level[..., 1::2] > least)
    maybe_pulse = clear[..., 1] & (level[..., 1] > amplitudes / 12) & under[..., :6:2].any(axis=2)
    sources = (hidden.any(axis=2) | maybe_pulse).any(axis=0).nonzero()[0]
    if not len(sources):
        return records
    bins = tone_bins[:, sources, None] * _ODD
    lines = Sinusoids(bins.reshape(len(bins), -1), sampling.length)
    seen = lines.project(records * taper(sampling.length)).reshape(bins.shape)

    # An ideal square wave's harmonics, per unit of its fundamental.
    gain = droop(bins / sampling.length, sampling.block) + 1e-12
    ideal = np.exp(1j * _ODD * np.angle(seen[..., :1])) * gain * (-1) ** (_ODD // 2) / _ODD
    ratio = seen / ideal
    evens = _even_harmonics(ratio) * maybe_pulse[:, sources, None] * under[:, sources, ::2]
    level[:, sources, ::2] = np.maximum(level[:, sources, ::2], evens)

    expected, doubt = _from_siblings(ratio, gain**2, clear[:, sources, 1::2])
    sure = hidden[:, sources] & (doubt < _MOST_DOUBT)
    level[:, sources, 1::2] *= np.where(sure, doubt / 2 + 0.02, 1)
    removed = np.zeros_like(seen)
    removed[..., 1:] = expected * ideal[..., 1:] * sure
    return records - lines.synthesise(removed.reshape(len(bins), -1))


def _from_siblings(
    ratio: ComplexArray, weight: FloatArray, clear: BoolArray
) -> tuple[ComplexArray, FloatArray]:
    """Each odd harmonic's ratio going by the others, and how much they disagree.

    They do for a sine, or a duty far from a half. The fundamental alone proves nothing.
    """
    weight[..., 1:] *= clear
    weights, siblings = weight[..., None, :] * _LIKENESS[1:], ratio[..., None, :]
    total = weights.sum(axis=3)
    mean = (weights * siblings).sum(axis=3) / total
    misfit = np.abs(siblings / (mean[..., None] + 1e-100) - 1) ** 2
    doubt = np.sqrt((weights * misfit).sum(axis=3) / total)
    weights /= 0.01 + misfit  # A sibling that another line spoils counts for little.
    expected = (weights * siblings).sum(axis=3) / (weights.sum(axis=3) + 1e-300)
    return expected, np.where(clear.sum(axis=2, keepdims=True) > 1, doubt, 1)


def _even_harmonics(ratio: ComplexArray) -> FloatArray:
    """Those of a pulse, which a third harmonic of the wrong sign gives away. Zero for the rest."""
    fundamental = np.abs(ratio[..., :1])
    third = ratio[..., 1:2].real / (fundamental + 1e-100)
    sine = np.sqrt((3 + third.clip(-2.9, 1)) / 4)  # Of pi times the duty.
    return (third < -0.25) * fundamental * np.abs(np.sin(_EVEN * np.arcsin(sine))) / (_EVEN * sine)
