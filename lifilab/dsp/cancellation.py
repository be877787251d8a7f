"""Dealing with one tone's harmonic that lies on another tone.

No fit can separate two lines at one frequency. But a square wave's odd harmonics keep step with
its fundamental, so the ones that can be seen give the size and phase of one that cannot. Any
other harmonic is left in, and its likely size is counted against the tone.

A light is a sine or a train of pulses. Harmonic k of a pulse is sin(k pi duty) / (k sin(pi duty))
of its fundamental. That ratio times k is called its shape here.
"""

import numpy as np

from lifilab.dsp.decimation import droop
from lifilab.dsp.interference import ORDERS, Interference
from lifilab.dsp.sinusoids import TINY, ComplexArray, Sinusoids, taper
from lifilab.support.arrays import BoolArray, FloatArray, IntArray

_ALL = np.concatenate([[1], ORDERS])
_ODD = _ALL[::2]
_SQUARE_SIGNS = (-1) ** (_ODD // 2)
_STEPS = np.abs(_ODD[:, None] - _ODD)
_LIKENESS = np.where(_STEPS > 0, 1 / np.maximum(_STEPS, 1) ** 2, 0)
_MOST_DISAGREEMENT = 0.45  # Among siblings. Beyond it, the light is no square wave.
_LEAST_LEFT = 0.02  # The share of a cancelled harmonic that may remain at best.
_OUTLIER_MISFIT = 0.01  # A sibling whose squared misfit passes this counts for less.

_DUTY_ANGLES = np.pi * np.linspace(0.1, 0.9, 81)[:, None]
_SHAPES = np.vstack([0 * ORDERS, np.sin(ORDERS * _DUTY_ANGLES) / np.sin(_DUTY_ANGLES)])
_SHAPE_ERROR = 0.2 + 0.02 * ORDERS  # Edges are not sharp, and the fundamental's phase errs.
# A light is a sine until a harmonic shows otherwise, and then most likely a square wave.
_PRIOR_ODDS = np.append(1e4, np.where(np.isclose(_DUTY_ANGLES, np.pi / 2), 20, 1))
_LOG_ODDS = 3  # Against a light, for each misfit of a harmonic.


def cancel_hidden_harmonics(record: FloatArray, others: Interference) -> FloatArray:
    """The record without them. Their levels in `others` become what may be left."""
    if not others.hides:
        return record
    sources, levels = others.hidden_sources, others.of_harmonics(others.level)
    hidden = others.of_harmonics(others.hidden)[sources]
    phasors, errors = predict_harmonics(record, others, sources, others.tone_bins)
    left = np.where(phasors == 0, np.maximum(errors, levels[sources]), errors)
    levels[sources] = np.where(hidden, left, levels[sources])
    lines = Sinusoids((others.tone_bins[sources, None] * ORDERS)[hidden], len(record))
    return record - lines.synthesise(phasors[hidden])


def predict_harmonics(
    record: FloatArray, others: Interference, sources: IntArray, tone_bins: FloatArray
) -> tuple[ComplexArray, FloatArray]:
    """(sources, orders): each harmonic's phasor going by its siblings alone, and its error.

    Where the light is no square wave the phasor is zero, and the error is the likely size.
    """
    possible, bins = others.possible[sources], tone_bins[sources, None] * _ALL
    clear = others.clear[sources] & possible
    lines = Sinusoids(bins.ravel(), len(record))
    seen = lines.project(record * taper(len(record))).reshape(bins.shape)
    gain = droop(bins / len(record), others.sampling.block) + 1e-12
    unit = (np.abs(seen[:, :1]) / gain[:, :1] + 1e-50) * gain / _ALL
    in_step = unit * np.exp(1j * _ALL * np.angle(seen[:, :1]))
    shape, unit = seen / in_step, unit[:, 1:]
    errors = unit * _likely_shapes(shape[:, 1:], others.floor / unit, clear)

    odd = shape[:, ::2] * _SQUARE_SIGNS
    expected, disagreement, error = _from_siblings(odd, gain[:, ::2] ** 2, clear[:, 1::2])
    sure = disagreement < _MOST_DISAGREEMENT
    phasors = np.zeros(errors.shape, complex)
    phasors[:, 1::2] = expected * sure * _SQUARE_SIGNS[1:] * in_step[:, 2::2]
    np.copyto(errors[:, 1::2], np.abs(phasors[:, 1::2]) * (error + _LEAST_LEFT), where=sure)
    return phasors * possible, errors * possible


def _likely_shapes(seen: ComplexArray, noise: FloatArray, clear: BoolArray) -> FloatArray:
    """The posterior RMS of each shape, given the `clear` ones. All are (lights, orders).

    A misfit counts once however large, as another light's harmonic may be its cause. So where
    nothing can be seen, every duty stays in doubt.
    """
    seen, variance = seen[:, None], (_SHAPE_ERROR**2 + 2 * noise**2)[:, None]
    in_step = (seen.real - _SHAPES) ** 2 + seen.imag**2
    in_size = (np.abs(seen) - np.abs(_SHAPES)) ** 2  # This holds even if the phase is spoilt.
    misfit = in_step / (in_step + variance) + in_size / (in_size + variance)
    odds = _PRIOR_ODDS * np.exp(-_LOG_ODDS * (misfit @ clear[..., None])[..., 0])
    return np.sqrt(odds @ _SHAPES**2 / odds.sum(axis=1, keepdims=True))


def _from_siblings(
    ratio: ComplexArray, weight: FloatArray, clear: BoolArray
) -> tuple[ComplexArray, FloatArray, FloatArray]:
    """Each odd harmonic's ratio to a square wave's, going by the others; their spread; its error.

    They disagree for a sine, or a duty far from a half. The fundamental alone proves nothing.
    """
    weight[:, 1:] *= clear
    weights, siblings = weight[:, None] * _LIKENESS[1:], ratio[:, None]
    total = weights.sum(axis=2)
    mean = (weights * siblings).sum(axis=2) / total
    misfit = np.abs(siblings / (mean[..., None] + TINY) - 1) ** 2
    spread = np.sqrt((weights * misfit).sum(axis=2) / total)
    weights /= _OUTLIER_MISFIT + misfit
    weights /= weights.sum(axis=2, keepdims=True) + TINY**3
    spread = np.where(clear.sum(axis=1, keepdims=True) > 1, spread, 1)
    return (weights * siblings).sum(axis=2), spread, np.sqrt((weights * misfit).sum(axis=2)) / 2
