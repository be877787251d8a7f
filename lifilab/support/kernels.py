"""Compiling numeric kernels with numba."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, without the GIL, and keep the result on disk where that is possible.

    numba renews its cache only when the kernel's own file changes, so the functions and constants
    that a kernel uses belong in that file. Sums may be reordered; NaN and infinity are respected.
    """
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"reassoc", "contract"},
    }
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the installation nor the home folder can be written.
        return numba.njit(**options)(function)
