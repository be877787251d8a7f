"""Dealing with one tone's harmonic that lies on another tone.

No fit can separate two lines at one frequency. But a square wave's odd harmonics keep step with
its fundamental, so the ones that can be seen give the size and phase of one that cannot. Any
other harmonic is left in, and its likely size is counted against the tone.
"""

import numpy as np

from lifilab.dsp.decimation import droop
from lifilab.dsp.interference import ORDERS, Interference
from lifilab.dsp.pulses import likely_shapes
from lifilab.dsp.sinusoids import ComplexArray, Sinusoids, taper
from lifilab.support.arrays import BoolArray, FloatArray

_ALL = np.concatenate([[1], ORDERS])
_ODD = _ALL[::2]
_SQUARE_SIGNS = (-1) ** (_ODD // 2)
_STEPS = np.abs(_ODD[:, None] - _ODD)
_LIKENESS = np.where(_STEPS > 0, 1 / np.maximum(_STEPS, 1) ** 2, 0)
_MOST_DOUBT = 0.45


def cancel_hidden_harmonics(records: FloatArray, others: Interference) -> FloatArray:
    """The records without them. Their levels in `others` become what may be left."""
    sources, levels = others.hidden_sources, others.of_harmonics(others.level)
    clear, hidden = others.clear[:, sources], others.of_harmonics(others.hidden)[:, sources]
    bins = others.tone_bins[:, sources, None] * _ALL
    sampling = others.sampling
    lines = Sinusoids(bins.reshape(len(bins), -1), sampling.length)
    seen = lines.project(records * taper(sampling.length)).reshape(bins.shape)

    gain = droop(bins / sampling.length, sampling.block) + 1e-12
    unit = (np.abs(seen[..., :1]) / gain[..., :1] + 1e-50) * gain / _ALL
    in_step = unit * np.exp(1j * _ALL * np.angle(seen[..., :1]))
    shape, unit = seen / in_step, unit[..., 1:]
    likely = likely_shapes(shape[..., 1:], others.floor[..., None] / unit, clear)
    left = np.maximum(levels[:, sources], likely * unit * hidden)

    odd = shape[..., ::2] * _SQUARE_SIGNS
    expected, doubt, error = _from_siblings(odd, gain[..., ::2] ** 2, clear[..., 1::2])
    sure = hidden[..., 1::2] & (doubt < _MOST_DOUBT)
    removed = np.zeros_like(seen)
    removed[..., 2::2] = expected * sure * _SQUARE_SIGNS[1:] * in_step[..., 2::2]
    np.copyto(left[..., 1::2], np.abs(removed[..., 2::2]) * (error + 0.02), where=sure)
    levels[:, sources] = left
    return records - lines.synthesise(removed.reshape(len(bins), -1))


def _from_siblings(
    ratio: ComplexArray, weight: FloatArray, clear: BoolArray
) -> tuple[ComplexArray, FloatArray, FloatArray]:
    """Each odd harmonic's ratio going by the others; how much they disagree; and its error.

    They disagree for a sine, or a duty far from a half. The fundamental alone proves nothing.
    """
    weight[..., 1:] *= clear
    weights, siblings = weight[..., None, :] * _LIKENESS[1:], ratio[..., None, :]
    total = weights.sum(axis=3)
    mean = (weights * siblings).sum(axis=3) / total
    misfit = np.abs(siblings / (mean[..., None] + 1e-100) - 1) ** 2
    doubt = np.sqrt((weights * misfit).sum(axis=3) / total)
    weights /= 0.01 + misfit  # A sibling that another line spoils counts for little.
    weights /= weights.sum(axis=3, keepdims=True) + 1e-300
    doubt = np.where(clear.sum(axis=2, keepdims=True) > 1, doubt, 1)
    return (weights * siblings).sum(axis=3), doubt, np.sqrt((weights * misfit).sum(axis=3)) / 2
