"""`lifilab export`."""

from pathlib import Path
from typing import Annotated

import typer

from lifilab.cli.console import say
from lifilab.cli.options import Force

_OUTPUT_HELP = (
    "A table (.csv or .mat), the true track (.tum, .mcap or .ros2) or a plain copy (.h5)."
)


def export(
    recording: Annotated[
        Path, typer.Argument(metavar="RECORDING", help="The recording to export.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help=_OUTPUT_HELP)],
    force: Force = False,
) -> None:
    """Write a recording as a table, a true track or plain HDF5, for other tools."""
    from lifilab.storage.recordings.export import export_recording

    say(f"Wrote {export_recording(recording, output, force):,} frames to {output}")
