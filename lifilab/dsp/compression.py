"""Noticing a detector or an amplifier at its limit, from how it mixes the tones.

Light adds linearly, so lines at f2 + f1 and f2 - f1 can only come from a gain that falls while
the tone f1 is high. They are sidebands of f2: equal, and in step with both tones. Their size
against f2 is a lower bound on the share of the gain that is lost.
"""

from functools import lru_cache
from itertools import combinations

import numpy as np

from lifilab.dsp.decimation import droop
from lifilab.dsp.interference import HIDDEN_BINS, Sampling
from lifilab.dsp.noise import NOISE_PEAK
from lifilab.dsp.sinusoids import TINY, ComplexArray, hann_response
from lifilab.support.arrays import FloatArray, IntArray

MOST_GAIN_LOST = 0.015  # A detector that surely loses more is saturated.
_STRONGEST = 4  # Of the tones, those that are looked at.
_SIDES = np.array([[1], [-1]])
_CERTAIN = 3  # How many times their disagreement two sidebands must be, to be no coincidence.


def gain_lost(
    transform: ComplexArray,
    phasors: ComplexArray,
    bins: FloatArray,
    noise: FloatArray,
    sampling: Sampling,
) -> float:
    """The share of the gain that compression surely takes, from a record's Hann transform."""
    ranked = np.abs(phasors).argsort()[: -_STRONGEST - 1 : -1]
    ranks, multiples = _mixtures(len(ranked))
    carriers = ranked[ranks]
    places = bins[carriers] + _SIDES * (multiples @ bins[ranked])
    whole = np.minimum(np.rint(np.abs(places)), len(transform) - 1)
    seen = transform[whole.astype(int)]
    least = np.maximum(NOISE_PEAK * noise, MOST_GAIN_LOST / 3 * np.abs(phasors))[carriers]
    usable = (np.abs(seen) > least).all(axis=0)
    # Among the many harmonics of several tones, one pair can agree by chance.
    pairs_needed = 1 if len(ranked) == 2 else 2
    if usable.sum() < pairs_needed:
        return 0.0
    clear = np.abs(np.abs(places)[..., None] - bins).min(axis=2) > HIDDEN_BINS
    usable &= (clear & (np.abs(places) < sampling.length / 2)).all(axis=0)
    gain = hann_response(np.abs(places) - whole) * droop(places / sampling.length, sampling.block)
    in_step = phasors[carriers] * np.exp(1j * _SIDES * (multiples @ np.angle(phasors[ranked])))
    upper, lower = np.where(places < 0, seen.conj(), seen) / (gain * in_step + TINY)
    mean = (upper + lower) / 2
    disagreement = np.hypot(np.abs(upper - lower) / 2, mean.imag)
    usable &= np.abs(mean.real) > _CERTAIN * disagreement
    return float(np.abs(mean.real[usable]).max()) if usable.sum() >= pairs_needed else 0.0


@lru_cache
def _mixtures(tones: int) -> tuple[IntArray, FloatArray]:
    """For each pair of sidebands, its carrier's rank and the multiples of tones that modulate it.

    A limit at one end makes the gain follow a stronger tone. One at both ends makes it follow
    twice that tone, or the sum and the difference of two.
    """
    one, found = np.eye(tones), []
    for carrier in range(tones):
        found += [(carrier, times * one[a]) for a in range(carrier) for times in (1, 2)]
        for a, b in combinations(range(carrier), 2):
            found += [(carrier, one[a] + one[b]), (carrier, one[a] - one[b])]
    return np.array([c for c, _ in found], int), np.reshape([m for _, m in found], (-1, tones))
