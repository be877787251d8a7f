"""What `record` and `live` share."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from lifilab.errors import InputError

if TYPE_CHECKING:
    from lifilab.bench.bench import Bench
    from lifilab.rig.rig import Rig


class Waveforms(StrEnum):
    """The choices of `--waveforms`."""

    decimated = "decimated"
    raw = "raw"
    none = "none"


Walk = Annotated[
    float,
    typer.Option(
        min=0, max=10, metavar="SPEED", help="How fast a simulated receiver wanders, in m/s."
    ),
]
WaveformsOption = Annotated[Waveforms, typer.Option(help="How each frame's samples are stored.")]
Frames = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Stop after this many frames.")
]
At = Annotated[
    str | None, typer.Option(metavar="X,Y[,Z]", help="Where the receiver rests, in metres.")
]
Unpaced = Annotated[bool, typer.Option("--unpaced", help="Ignore the rig's frame rate.")]


def set_going(bench: "Bench", at: str | None, walk: float) -> tuple[float, ...] | None:
    """Put the receiver where `--at` says and return that place, or else let it `--walk`."""
    if at is not None:
        bench.truth.place(position_m := parse_position(at, bench.rig))
        return position_m
    if walk:
        bench.truth.wander(walk)
    return None


@contextmanager
def until_interrupted(count: int | None) -> Iterator[None]:
    """Ctrl-C is how a run with no frame count is meant to end."""
    try:
        yield
    except KeyboardInterrupt:
        if count is not None:
            raise


def parse_position(text: str, rig: "Rig") -> tuple[float, ...]:
    """The "X,Y" or "X,Y,Z" of `--at`, which must be in the room."""
    try:
        position_m = tuple(map(float, text.split(",")))
    except ValueError:
        position_m = ()
    if len(position_m) not in (2, 3):
        raise InputError(f"--at takes X,Y or X,Y,Z in metres, not {text!r}")
    if not rig.room.contains(position_m):
        raise InputError(f"--at {text} is outside the room")
    return position_m
