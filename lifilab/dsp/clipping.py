"""Whether raw codes have reached a converter's limits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_TOP_CODES = frozenset(2**bits - 1 for bits in range(7, 25))
_BOTTOM_CODES = frozenset(-(2**bits) for bits in range(7, 24))
_LEAST_PILE = 3


def at_rails(samples: NDArray[Any]) -> bool:
    """True at the ends of an integer type, or where codes pile up on a rail such as 4095."""
    low, high = samples.min().item(), samples.max().item()
    whole = samples.dtype.kind in "iu"
    if whole:
        limits = np.iinfo(samples.dtype)
        slack = (limits.max - limits.min) >> 8  # A narrower converter's codes, shifted left.
        if low == limits.min or high >= limits.max - slack:
            return True
    if high in _TOP_CODES and _piles_up(samples, high, high - 1):
        return True
    return (low in _BOTTOM_CODES or (whole and low == 0)) and _piles_up(samples, low, low + 1)


def _piles_up(samples: NDArray[Any], rail: float, beside: float) -> bool:
    on_rail = np.count_nonzero(samples == rail)
    return bool(on_rail >= _LEAST_PILE + 2 * np.count_nonzero(samples == beside))
