"""Keeping numba's cache honest."""

import zlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TypeVar

Function = TypeVar("Function", bound=Callable[..., object])


def compiled_from(*modules: ModuleType) -> Callable[[Function], Function]:
    """Goes under `njit(cache=True)`, on a kernel that takes code or constants from `modules`.

    numba watches only the kernel's own file, so it would run old code after an upgrade. It names
    the cache after the function, and this puts a checksum of those modules in that name.
    """

    def renamed(function: Function) -> Function:
        source = b"".join(Path(str(module.__file__)).read_bytes() for module in modules)
        function.__qualname__ += f"_{zlib.crc32(source):08x}"
        return function

    return renamed
