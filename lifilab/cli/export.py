"""`lifilab export`."""

from pathlib import Path
from typing import Annotated

import typer

from lifilab.cli.console import say
from lifilab.cli.options import Force

_SOURCE_HELP = "A recording. To copy a template, the name of a built-in rig."
_OUTPUT_HELP = (
    "A table (.csv or .mat), the true track (.tum, .mcap or .ros2), a plain copy (.h5) or the "
    "rig (.toml)."
)


def export(
    source: Annotated[Path, typer.Argument(metavar="RECORDING", help=_SOURCE_HELP)],
    output: Annotated[Path, typer.Option("--output", "-o", help=_OUTPUT_HELP)],
    force: Force = False,
) -> None:
    """Write a recording in a form for other tools, or a rig as a file to edit."""
    from lifilab.storage.recordings.export import export_recording, export_rig

    if output.suffix.lower() == ".toml":
        export_rig(source, output, force)
        say(f"Wrote the rig to {output}")
    else:
        say(f"Wrote {export_recording(source, output, force):,} frames to {output}")
