"""Options of the commands that read a saved waveform."""

from typing import Annotated

import typer

Rate = Annotated[
    float | None,
    typer.Option(metavar="HZ", help="The sample rate, if the file's is absent or wrong."),
]
Channel = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A channel's name or number; by default, the first."),
]
