"""How long work reports on itself."""

from collections.abc import Callable
from typing import NamedTuple


class Step(NamedTuple):
    """`done` of `total` units of `task` are finished. Training also gives its `loss`."""

    task: str
    done: int
    total: int
    loss: float | None = None


Progress = Callable[[Step], None]
"""Called as work advances. It may raise `Cancelled` to end the work."""


def silent(step: Step) -> None:
    """The default `Progress`: reports to nobody."""
