"""Noticing a detector or an amplifier at its limit, from how it mixes the tones.

Light adds linearly, so lines at f2 + f1 and f2 - f1, in step with both tones, can only come from
a gain that falls while the tone f1 is high. Their size against the weaker tone f2 is a lower
bound on the share of the gain that is lost. A limit at both ends gives third-order products.

A bend in the gain gives all the intermodulation products of one family at once, in known
proportions and phases. So each family has one real unknown, which is found by regression, as in
Tukey's test for non-additivity.
"""

from functools import lru_cache
from itertools import combinations, permutations, product

import numpy as np

from lifilab.dsp.interference import HIDDEN_BINS
from lifilab.dsp.sinusoids import TINY, ComplexArray, hann_response
from lifilab.support.arrays import BoolArray, FloatArray, IntArray

MOST_GAIN_LOST = 0.08  # More is saturation. A sound bench can show 5%, which only lowers the SNR.
_STRONGEST = 4  # Of the tones, those that are looked at.
_LEAST_SNR = 10  # The products of a weaker tone are lost in noise.
_LEAST_SHARE = 0.005  # A smaller product does no harm.
_LEAST_IN_STEP = 0.2  # The share of a family's products, for it to be worth a regression.
_FALSE_ALARMS = 0.01  # How often other lines, in the products' places, may pass for them.
_REWEIGHTINGS = 3


def gain_lost(
    transform: ComplexArray, phasors: ComplexArray, bins: FloatArray, noise: FloatArray
) -> float:
    """The share of the gain that compression surely takes, from a record's Hann transform."""
    amplitudes = np.abs(phasors)
    ranked = amplitudes.argsort()[: -_STRONGEST - 1 : -1]
    ranked = ranked[amplitudes[ranked] > _LEAST_SNR * noise[ranked]]
    if len(ranked) < 2:
        return 0.0
    multiples, weakest, families = _products(len(ranked))
    signed, carriers = multiples @ bins[ranked], ranked[weakest]
    places = np.abs(signed)
    whole = (places + 0.5).astype(int)
    seen, in_band = transform.take(whole, mode="clip"), whole < len(transform) - 1
    present = in_band & (np.abs(seen) > np.maximum(2 * noise, _LEAST_SHARE * amplitudes)[carriers])
    if np.count_nonzero(present) < 2:
        return 0.0
    phases = np.sign(signed) * (multiples @ np.angle(phasors[ranked]))
    in_step = np.abs(families @ (present * np.cos(np.angle(seen) - phases)))

    lost = 0.0
    for family in families[in_step > _LEAST_IN_STEP * families.sum(axis=1)] & in_band:
        clear = np.abs(whole[:, None] - np.append(bins, 0)).min(axis=1) > HIDDEN_BINS
        read = np.unique(whole[family & clear])
        if len(read) > 1:
            sizes = np.prod(amplitudes[ranked] ** np.abs(multiples[family]), axis=1)
            sizes /= sizes.max()
            lines = sizes * np.exp(1j * phases[family])
            pattern = hann_response(read[:, None] - places[family]) @ lines
            factor = _significant_factor(transform[read], pattern, noise[ranked].mean())
            shares = abs(factor) * sizes / amplitudes[carriers[family]]
            lost = max(lost, float(np.average(shares, weights=sizes)))
    return lost


def _significant_factor(seen: ComplexArray, pattern: ComplexArray, noise: float) -> float:
    """The real factor that takes `pattern` to `seen`, or zero if chance could fit as well.

    Other lights' lines spoil some bins, so a bin that fits badly counts for less.
    """
    power, cross = np.abs(pattern) ** 2 + TINY, (seen * pattern.conj()).real
    variances = np.abs(seen) ** 2 + np.abs(seen).mean() ** 2 + noise**2
    for _ in range(_REWEIGHTINGS):
        weights = 1 / variances
        factor = weights @ cross / (weights @ power)
        misfit = np.abs(seen - factor * pattern) ** 2 + noise**2
        variances = misfit + factor**2 * power.mean()
    information = weights * power
    freedom = 2 * information.sum() ** 2 / (information @ information) - 1
    unexplained, explained = information @ (weights * misfit), factor**2 * information @ information
    # That of a random vector lying as close to a given line, with so many other dimensions.
    chance = (unexplained / (unexplained + explained)) ** (freedom / 2)
    return float(factor) if chance < _FALSE_ALARMS else 0.0


@lru_cache
def _products(tones: int) -> tuple[FloatArray, IntArray, BoolArray]:
    """Each product's multiple of each tone; its weakest tone; and (families, products).

    The families are f2 ± f1, f3 ± f2 ± f1 and f2 ± 2 f1. Square waves lack the last.
    """
    one, signs = np.eye(tones), (1, -1)
    families = [
        [b + s * a for (a, b), s in product(combinations(one, 2), signs)],
        [c + s * a + t * b for (a, b, c), s, t in product(combinations(one, 3), signs, signs)],
        [b + 2 * s * a for (a, b), s in product(permutations(one, 2), signs)],
    ]
    counts = [len(family) for family in families if family]
    multiples = np.vstack([family for family in families if family])
    weakest = ((multiples != 0) * np.arange(tones)).max(axis=1)
    return multiples, weakest, np.repeat(np.eye(len(counts), dtype=bool), counts, axis=1)
