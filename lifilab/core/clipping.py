"""Whether samples have reached a limit: a converter's, or one that leaves a flat top."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_TOP_CODES = frozenset(2**bits - 1 for bits in range(7, 25))
_BOTTOM_CODES = frozenset(-(2**bits) for bits in range(7, 24))
_LEAST_PILE = 3
_PAIRS_LOOKED_AT = 2048  # For a flat top. They show one that holds 0.5% of the samples.
_LEAST_FLAT_SHARE = 0.005
_LEAST_FLAT_SAMPLES = 6
_FLAT_PILE = 3  # Times any other value's count. A rounded sine's crest has up to 2.4.
_LEAST_BETWEEN = 0.2  # A clean square wave spends less of its time between its two levels.
_MOST_REPEATS = 0.35  # Noise of one code or more repeats a value less often.


def rails_of(samples: NDArray[Any]) -> list[float]:
    """The limits that were reached: an integer type's ends, or a value at which samples pile up."""
    low, high = samples.min().item(), samples.max().item()
    whole = samples.dtype.kind in "iu"
    at_bottom = at_top = False
    if whole:
        span = 1 << 8 * samples.itemsize
        least = -span // 2 if samples.dtype.kind == "i" else 0
        unused = (span - 1) >> 8  # A narrower converter's codes, shifted left.
        at_bottom, at_top = low == least, high >= least + span - 1 - unused
    if not at_top and high in _TOP_CODES:
        at_top = _piles_up(samples, high, high - 1)
    if not at_bottom and (low in _BOTTOM_CODES or (whole and low == 0)):
        at_bottom = _piles_up(samples, low, low + 1)
    at_bottom = at_bottom or _is_flat(samples, low, high)
    at_top = at_top or _is_flat(samples, high, low)
    return [low] * at_bottom + [high] * at_top


def _piles_up(samples: NDArray[Any], rail: float, beside: float) -> bool:
    on_rail = np.count_nonzero(samples == rail)
    return bool(on_rail >= _LEAST_PILE + 2 * np.count_nonzero(samples == beside))


def _is_flat(samples: NDArray[Any], extreme: float, opposite: float) -> bool:
    """Whether samples pile up at an extreme, in a signal that is restless everywhere else.

    Square waves with little noise have a flat top too, but are just as flat at other levels.
    """
    stride = len(samples) // _PAIRS_LOOKED_AT | 1
    some = samples[:-1:stride]
    flat = np.count_nonzero(some == extreme)
    if flat < max(_LEAST_FLAT_SAMPLES, _LEAST_FLAT_SHARE * len(some)):
        return False
    between = (some != extreme) & (some != opposite)
    if between.mean() < _LEAST_BETWEEN:
        return False
    inner, following = some[between], samples[1::stride][between]
    commonest = np.unique(inner, return_counts=True)[1].max()
    return bool(flat >= _FLAT_PILE * commonest and np.mean(inner == following) < _MOST_REPEATS)
