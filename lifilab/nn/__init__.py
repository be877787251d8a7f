"""Training and running neural networks. `training` and `lstm` import torch; the rest do not."""

from importlib.util import find_spec

from lifilab.errors import InputError
from lifilab.support.registry import NEEDS_TORCH


def require_torch(purpose: str) -> None:
    """Raise `InputError` if torch is not installed. `purpose` is what needs it."""
    if find_spec("torch") is None:
        raise InputError(f"{purpose} {NEEDS_TORCH}")
