"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_RIG = "mmbp-cell"

RigOption = Annotated[
    str, typer.Option("--rig", metavar="RIG", help="A rig file, or the name of a built-in rig.")
]
OutputFile = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
OutputFolder = Annotated[Path, typer.Option("--output", "-o", help="The folder to write into.")]
Force = Annotated[
    bool, typer.Option("--force", help="Replace an output, unless it is a recording.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on this Dask cluster, not on the local cores."),
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Seeds whatever is random.")]
