"""lifilab gui"""

from pathlib import Path
from typing import Annotated

import typer


def gui(
    recording: Annotated[
        Path | None, typer.Argument(metavar="[DATA]", help="A recording or a table to replay.")
    ] = None,
    rig: Annotated[
        str | None,
        typer.Option(
            "--rig",
            metavar="RIG",
            help="A rig file, or the name of a built-in rig. Default: the one used last.",
        ),
    ] = None,
) -> None:
    """Open the desktop application."""
    from lifilab_gui.app import run

    if rig is not None:
        from lifilab.rig.files import load_rig

        load_rig(rig)
    if recording is not None:
        from lifilab.bench.positions import open_run

        with open_run(recording, {}):
            pass
    run(rig, recording)
