"""Compiling numeric kernels with numba."""

import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

log = logging.getLogger(__name__)

# Sums may be reordered, which lets them be vectorised. NaN and infinity are respected.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, without the GIL, and keep the result on disk where that is possible.

    numba renews its cache only when the kernel's own file changes, so the functions and constants
    that a kernel uses belong in that file.
    """
    try:
        return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither the installation nor the home folder can be written.
        return numba.njit(nogil=True, **_OPTIONS)(function)


def subkernel(function: Callable[..., Any]) -> Any:
    """For a function that only kernels call. It compiles sooner, but Python cannot call it."""
    return numba.njit(**_OPTIONS, **_NO_WRAPPERS)(function)


class _CompileNotice(event.Listener):
    """Logs the first compilation, since the pause could be taken for a hang."""

    given = False

    def on_start(self, _: event.Event) -> None:
        if not self.given:
            self.given = True
            log.info("Compiling numerical code. This is needed once, and takes a few seconds.")

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
