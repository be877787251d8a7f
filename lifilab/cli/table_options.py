"""Options of the commands that read a table."""

from typing import Annotated

import typer

Columns = Annotated[
    str | None,
    typer.Option(
        metavar="MAP",
        help="Say what a table's columns hold: all in order, as in 'x,y,z,L1,L2,L3', or some by "
        "name or number, as in 'x (cm)=East,y (cm)=North,rss=4-7'.",
    ),
]
