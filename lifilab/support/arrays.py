"""Array types for annotations, and small operations that numpy lacks."""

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


def unit(vectors: FloatArray) -> FloatArray:
    """Each vector along the last axis, scaled to a length of 1. One of zeros stays as it is."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths == 0, 1, lengths)
