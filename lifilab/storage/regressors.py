"""Fitted scikit-learn objects as plain bytes, through skops, which never unpickles."""

import pkgutil
from collections.abc import Collection
from typing import Any

import numpy as np
import skops.io
from numpy.typing import NDArray

from lifilab.errors import InputError

_TRUSTED_PACKAGES = ("sklearn.", "scipy.interpolate.")  # The second is for splines.


def pack(regressor: Any, trusted: Collection[str]) -> NDArray[np.uint8]:
    """Refuses what `unpack` would refuse, so that no file is written that cannot be read."""
    data = skops.io.dumps(regressor)
    _require_trusted(data, trusted)
    return np.frombuffer(data, np.uint8)


def unpack(packed: NDArray[np.uint8], trusted: Collection[str]) -> Any:
    """Builds only scikit-learn's own classes, and the classes and functions named in `trusted`."""
    data = packed.tobytes()
    return skops.io.loads(data, trusted=_require_trusted(data, trusted))


def types_in(regressor: Any) -> list[str]:
    """The full names of the classes and functions in it that skops does not trust by itself."""
    return list(skops.io.get_untrusted_types(data=skops.io.dumps(regressor)))


def _require_trusted(data: bytes, trusted: Collection[str]) -> list[str]:
    names = list(skops.io.get_untrusted_types(data=data))
    for name in names:
        if name not in trusted and not _is_library_class(name):
            raise InputError(
                f"the regressor holds {name}, which is not part of scikit-learn; if it is safe, "
                "list it in the method's trusted_types"
            )
    return names


def _is_library_class(name: str) -> bool:
    if not name.startswith(_TRUSTED_PACKAGES):
        return False
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return isinstance(found, type) and found.__module__.startswith(_TRUSTED_PACKAGES)
