"""`lifilab sim`."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from lifilab.cli.console import say
from lifilab.cli.options import DEFAULT_RIG, Force, OutputFile, RigOption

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
    output: OutputFile,
    rig: RigOption = DEFAULT_RIG,
    scope: ScopeOption = None,
    force: Force = False,
) -> None:
    """Serve a rig's instruments on loopback until Ctrl-C, and write a rig that reaches them."""
    from lifilab.errors import InputError
    from lifilab.rig.files import load_rig, save_rig
    from lifilab.sim.instruments import SimulatedInstruments, simulated_twin
    from lifilab.sim.scene import Scene
    from lifilab.support.outputs import require_writable

    require_writable(output, overwrite=force)
    if output.exists() and Path(rig).exists() and output.samefile(rig):
        raise InputError(f"{output} is the rig itself; choose another name for the served one")
    simulated = simulated_twin(load_rig(rig))
    with (
        suppress(KeyboardInterrupt),
        SimulatedInstruments(simulated, Scene(simulated), scope) as served,
    ):
        save_rig(served.rig, output, overwrite=force)
        say(f"Serving a scope at {served.rig.scope.address}. Use --rig {output}; Ctrl-C stops.")
        while True:
            time.sleep(1)
