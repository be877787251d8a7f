"""Taking out a square wave's harmonic that lies on another tone.

No fit can separate two lines at one frequency. But a square wave's odd harmonics keep step with
its fundamental, so the ones that can be seen give the size and phase of one that cannot.
"""

import numpy as np

from lifilab.arrays import FloatArray
from lifilab.dsp.decimation import droop
from lifilab.dsp.interference import ORDERS, Interference, Sampling
from lifilab.dsp.sinusoids import Sinusoids, taper

_ODD = np.concatenate([[1], ORDERS[1::2]])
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
) -> tuple[FloatArray, FloatArray] | None:
    """The records without them, and the share of each line that may be left. None if none hide."""
    clear = others.of_harmonics(others.clear)[..., 1::2]
    level = others.of_harmonics(others.level)[..., 1::2]
    hidden = ~clear & (level > _WORTH_IT * amplitudes.min(axis=1)[:, None, None])
    sources = np.flatnonzero(hidden.any(axis=(0, 2)))
    if not len(sources):
        return None
    bins = tone_bins[:, sources, None] * _ODD
    lines = Sinusoids(bins.reshape(len(bins), -1), sampling.count)
    seen = lines.project(records * taper(sampling.count)).reshape(bins.shape)

    # An ideal square wave's harmonics, per unit of its fundamental.
    gain = droop(bins / sampling.count, sampling.block) + 1e-12
    ideal = np.exp(1j * _ODD * np.angle(seen[..., :1])) * gain * (-1) ** (_ODD // 2) / _ODD
    ratio, weight = seen / ideal, gain**2
    weight[..., 1:] *= clear[:, sources]
    total = weight @ _LIKENESS
    expected = (ratio * weight) @ _LIKENESS / total
    power = (np.abs(ratio) ** 2 * weight) @ _LIKENESS / total
    doubt = np.sqrt(np.abs(power / (np.abs(expected) ** 2 + 1e-300) - 1))
    # The siblings disagree for a sine, or a duty far from a half. One alone proves nothing.
    sure = (doubt < _MOST_DOUBT) & (clear[:, sources].sum(axis=2, keepdims=True) > 1)
    sure[..., 0] = False
    sure[..., 1:] &= hidden[:, sources]
    if not sure.any():
        return None
    left = np.ones_like(others.level)
    others.of_harmonics(left)[:, sources, 1::2] = np.where(sure, doubt / 2 + 0.02, 1)[..., 1:]
    return records - lines.synthesise((expected * ideal * sure).reshape(len(bins), -1)), left
