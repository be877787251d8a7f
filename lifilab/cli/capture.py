"""What `record` and `live` share."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from lifilab.errors import InputError

if TYPE_CHECKING:
    from lifilab.bench.bench import Bench
    from lifilab.core.frame import Frame


class Waveforms(StrEnum):
    decimated = "decimated"
    raw = "raw"
    none = "none"


WALK_HELP = "How fast a simulated receiver wanders, in m/s."
WaveformsOption = Annotated[Waveforms, typer.Option(help="What a recording keeps of each record.")]
Frames = Annotated[int | None, typer.Option(min=1, help="Stop after this many frames.")]
At = Annotated[
    str | None, typer.Option(metavar="X,Y[,Z]", help="Where the receiver rests, in metres.")
]
Unpaced = Annotated[bool, typer.Option("--unpaced", help="Ignore the rig's frame rate.")]


def frames_of(
    bench: "Bench", count: int | None, at: str | None, walk: float, unpaced: bool
) -> Iterator["Frame"]:
    position_m = None if at is None else _position(at, bench)
    if bench.scene and position_m:
        bench.scene.move_to(position_m)
    elif bench.scene and walk:
        bench.scene.walk(walk)
    return bench.frames(count, not unpaced, position_m)


@contextmanager
def until_interrupted(count: int | None) -> Iterator[None]:
    """Ctrl-C is how a run with no frame count is meant to end."""
    try:
        yield
    except KeyboardInterrupt:
        if count is not None:
            raise


def _position(text: str, bench: "Bench") -> tuple[float, ...]:
    try:
        position_m = tuple(map(float, text.split(",")))
    except ValueError:
        position_m = ()
    if len(position_m) not in (2, 3):
        raise InputError(f"--at takes X,Y or X,Y,Z in metres, not {text!r}")
    if not bench.rig.room.contains(position_m):
        raise InputError(f"--at {text} is outside the room")
    return position_m
