"""Noticing a detector or an amplifier at its limit, from how it mixes the tones.

Light adds linearly, so lines at f2 + f1 and f2 - f1, in step with both tones, can only come from
a gain that falls while the tone f1 is high. Their size against the weaker tone f2 is a lower
bound on the share of the gain that is lost. A limit at both ends mixes three tones instead.
"""

from functools import lru_cache
from itertools import combinations, product

import numpy as np

from lifilab.dsp.decimation import droop
from lifilab.dsp.interference import HIDDEN_BINS, Sampling
from lifilab.dsp.sinusoids import ComplexArray, hann_response
from lifilab.support.arrays import FloatArray, IntArray

MOST_GAIN_LOST = 0.08  # More is saturation. A sound bench can show 3%, which only lowers the SNR.
_LEAST_SHARE = 0.005  # A smaller product is not looked at.
_STRONGEST = 4  # Of the tones, those that are looked at.
_LEAST_SNR = 10  # The products of a weaker tone are lost in noise.
_LEAST_AGREEING, _LEAST_PRODUCTS = 0.33, 3  # As a share of a family of products, and in number.
_TOLERANCE = 0.4  # How far products may differ, and still agree.
_TOLERANCE_OF_FEW = 0.15  # A few lines agree by chance more easily.


def gain_lost(
    transform: ComplexArray,
    phasors: ComplexArray,
    bins: FloatArray,
    noise: FloatArray,
    sampling: Sampling,
) -> float:
    """The share of the gain that compression surely takes, from a record's Hann transform."""
    amplitudes = np.abs(phasors)
    ranked = amplitudes.argsort()[: -_STRONGEST - 1 : -1]
    ranked = ranked[amplitudes[ranked] > _LEAST_SNR * noise[ranked]]
    if len(ranked) < 2:
        return 0.0
    multiples, weakest, families = _products(len(ranked))
    signed = multiples @ bins[ranked]
    places = np.abs(signed)
    whole = np.minimum(np.rint(places), len(transform) - 1)
    seen, carriers = transform[whole.astype(int)], ranked[weakest]
    present = np.abs(seen) > np.maximum(2 * noise, _LEAST_SHARE * amplitudes)[carriers]
    if (families @ present < _LEAST_AGREEING * families.sum(axis=1)).all():
        return 0.0

    gain = hann_response(places - whole) * droop(places / sampling.length, sampling.block)
    in_step = amplitudes[carriers] * np.exp(1j * (multiples @ np.angle(phasors[ranked])))
    shares = np.where(signed < 0, seen.conj(), seen) / (gain * in_step)
    clear = np.abs(places[:, None] - np.append(bins, 0)).min(axis=1) > HIDDEN_BINS
    usable = present & clear & (places < sampling.length / 2)
    return max(_agreed_share(shares[usable & (row > 0)], row.sum()) for row in families)


def _agreed_share(shares: ComplexArray, family_size: float) -> float:
    """The real value that enough of a family's products share, or zero. Other lines spoil some."""
    needed = max(_LEAST_AGREEING * family_size, _LEAST_PRODUCTS)
    tolerance = _TOLERANCE
    if family_size < 2 * _LEAST_PRODUCTS:
        needed, tolerance = max(family_size - 1, 2), _TOLERANCE_OF_FEW
    values = shares.real[:, None]
    agreeing = (np.abs(shares - values) < tolerance * np.abs(values)).sum(axis=1)
    agreed = shares.real[agreeing >= needed]
    return float(np.abs(agreed).mean()) if len(agreed) else 0.0


@lru_cache
def _products(tones: int) -> tuple[FloatArray, IntArray, FloatArray]:
    """Each product's multiple of each tone; its weakest tone; and (2, products), its family.

    The products of a family have one sign. The first mixes two tones, and the second three or,
    where there are only two, the stronger one twice with the other.
    """
    one = np.eye(tones)
    pairs = [one[b] + s * one[a] for a, b in combinations(range(tones), 2) for s in (1, -1)]
    triples = [
        one[c] + s * one[a] + t * one[b]
        for (a, b, c), s, t in product(combinations(range(tones), 3), (1, -1), (1, -1))
    ] or [one[1] + s * one[0] for s in (2, -2)]
    multiples = np.array(pairs + triples)
    weakest = ((multiples != 0) * np.arange(tones)).max(axis=1)
    return multiples, weakest, np.repeat(np.eye(2), [len(pairs), len(triples)], axis=1)
