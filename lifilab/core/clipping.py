"""Whether raw codes have reached a converter's limits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_TOP_CODES = frozenset(2**bits - 1 for bits in range(7, 25))
_BOTTOM_CODES = frozenset(-(2**bits) for bits in range(7, 24))
_LEAST_PILE = 3


def rails_of(samples: NDArray[Any]) -> list[float]:
    """The rails that were reached: an integer type's ends, or a code like 4095 that piles up."""
    low, high = samples.min().item(), samples.max().item()
    whole = samples.dtype.kind in "iu"
    at_bottom = at_top = False
    if whole:
        span = 1 << 8 * samples.itemsize
        least = -span // 2 if samples.dtype.kind == "i" else 0
        slack = (span - 1) >> 8  # A narrower converter's codes, shifted left.
        at_bottom, at_top = low == least, high >= least + span - 1 - slack
    if not at_top and high in _TOP_CODES:
        at_top = _piles_up(samples, high, high - 1)
    if not at_bottom and (low in _BOTTOM_CODES or (whole and low == 0)):
        at_bottom = _piles_up(samples, low, low + 1)
    return [low] * at_bottom + [high] * at_top


def _piles_up(samples: NDArray[Any], rail: float, beside: float) -> bool:
    on_rail = np.count_nonzero(samples == rail)
    return bool(on_rail >= _LEAST_PILE + 2 * np.count_nonzero(samples == beside))
