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
    """Write a recording as a table, one row a frame: .csv, or .mat for MATLAB."""
    from lifilab.storage.export import export_recording

    say(f"Wrote {export_recording(recording, output, force):,} rows to {output}")
