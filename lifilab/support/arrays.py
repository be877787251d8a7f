"""Array types for annotations, and named tuples of arrays."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
Columns = TypeVar("Columns", bound=tuple[Any, ...])


def concatenated(parts: Sequence[Columns]) -> Columns:
    """Named tuples of arrays, joined row after row."""
    if len(parts) == 1:
        return parts[0]
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))
