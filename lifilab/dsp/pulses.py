"""How large a light's harmonics can be, going by the ones that can be seen.

A light is a sine or a train of pulses. Harmonic k of a pulse keeps step with the fundamental,
and is sin(k pi duty) / (k sin(pi duty)) of it. That ratio times k is called its shape here.
"""

import numpy as np

from lifilab.dsp.interference import ORDERS
from lifilab.dsp.sinusoids import ComplexArray
from lifilab.support.arrays import BoolArray, FloatArray

_ANGLES = np.pi * np.linspace(0.1, 0.9, 81)[:, None]
_SHAPES = np.vstack([0 * ORDERS, np.sin(ORDERS * _ANGLES) / np.sin(_ANGLES)])
_SHAPE_ERROR = 0.2 + 0.02 * ORDERS  # Edges are not sharp, and the fundamental's phase errs.
# A light is a sine until a harmonic shows otherwise, and then most likely a square wave.
_PRIOR = np.append(1e4, np.where(np.isclose(_ANGLES, np.pi / 2), 20, 1))
_LOG_ODDS = 3  # Against a light, for each misfit of a harmonic.


def likely_shapes(seen: ComplexArray, noise: FloatArray, clear: BoolArray) -> FloatArray:
    """The RMS of each shape over the lights that fit the `clear` ones. All are (..., orders).

    A misfit counts once however large, as another light's harmonic may be its cause. So where
    nothing can be seen, every duty stays in doubt.
    """
    seen, slack = seen[..., None, :], (_SHAPE_ERROR**2 + 2 * noise**2)[..., None, :]
    in_step = (seen.real - _SHAPES) ** 2 + seen.imag**2
    in_size = (np.abs(seen) - np.abs(_SHAPES)) ** 2  # This holds even if the phase is spoilt.
    misfit = in_step / (in_step + slack) + in_size / (in_size + slack)
    odds = _PRIOR * np.exp(-_LOG_ODDS * (misfit @ clear[..., None])[..., 0])
    return np.sqrt(odds @ _SHAPES**2 / odds.sum(axis=-1, keepdims=True))
