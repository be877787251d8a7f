"""`lifilab export`."""

from pathlib import Path
from typing import Annotated

import typer

from lifilab.cli.console import say
from lifilab.cli.options import Force, OutputFile


def export(
    recording: Annotated[Path, typer.Argument(help="The recording to export.")],
    output: OutputFile,
    force: Force = False,
) -> None:
    """Write a recording as a table (.csv or .mat), its true track (.tum) or a plain copy (.h5)."""
    from lifilab.storage.recordings.export import export_recording

    say(f"Wrote {export_recording(recording, output, force):,} frames to {output}")
