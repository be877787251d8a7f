"""`lifilab sim`."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from lifilab.cli.capture import At, parse_position
from lifilab.cli.console import say
from lifilab.cli.options import DEFAULT_RIG, Force, RigOption
from lifilab.errors import InputError

sim = typer.Typer(help="Simulated instruments.", no_args_is_help=True, rich_markup_mode=None)

ScopeOption = Annotated[
    str | None,
    typer.Option(
        metavar="DIALECT",
        help="rigol, keysight, tektronix, siglent or siglent-hd; or the model rigol-mso5000, "
        "rigol-dho, tektronix-tds or tektronix-mso. By default, the rig's simulation.scope.",
    ),
]


@sim.command()
def serve(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The rig file to write.")
    ],
    rig: RigOption = DEFAULT_RIG,
    scope: ScopeOption = None,
    at: At = None,
    force: Force = False,
) -> None:
    """Serve a rig's instruments on loopback until Ctrl-C, and write a rig that reaches them.

    Type X,Y or X,Y,Z to move the receiver. Run again with the same output, it keeps its ports.
    """
    from lifilab.rig.files import load_rig
    from lifilab.sim.serving import ServedBench

    if output.exists() and Path(rig).exists() and output.samefile(rig):
        raise InputError(f"{output} is the rig itself; choose another name for the served one")
    loaded = load_rig(rig)
    start_m = None if at is None else parse_position(at, loaded)
    with (
        suppress(KeyboardInterrupt),
        ServedBench(loaded, output, scope, start_m, overwrite=force) as served,
    ):
        say(f"Serving the bench at {served.rig.scope.address}. Use --rig {output}; Ctrl-C stops.")
        say("Type X,Y or X,Y,Z to move the receiver.")
        for line in _typed_lines():
            try:
                served.scene.move_to(
                    parse_position(",".join(line.replace(",", " ").split()), loaded)
                )
                say("The receiver is at {:g}, {:g}, {:g}.".format(*served.scene.pose()[0]))
            except InputError:
                say(f"{line.strip()!r} is not X,Y or X,Y,Z in metres, or is outside the room.")
        while True:
            time.sleep(1)


def _typed_lines() -> Iterator[str]:
    """Lines that are not blank. A job in the background gets none, rather than being stopped."""
    if hasattr(signal, "SIGTTIN"):
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)
    with suppress(OSError, UnicodeError):
        yield from filter(str.strip, sys.stdin or ())
