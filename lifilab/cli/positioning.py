"""What `train`, `locate` and `evaluate` share."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lifilab.cli.console import print_table

if TYPE_CHECKING:
    from lifilab.positioning.errors import ErrorStatistics

DataFile = Annotated[Path, typer.Argument(metavar="DATA", help="A recording or a table.")]
DataFiles = Annotated[
    list[Path], typer.Argument(metavar="DATA...", help="Recordings or tables, joined in order.")
]
DataRig = Annotated[
    str | None,
    typer.Option(
        "--rig", metavar="RIG", help="A rig file or a built-in rig. A recording carries its own."
    ),
]
Leds = Annotated[
    Path | None,
    typer.Option(metavar="LEDS.csv", help="In place of a rig: a table of name, x, y and z."),
]
Height = Annotated[
    float | None, typer.Option(metavar="Z", help="The z to locate at, in m. By default, DATA's.")
]
KeepLag = Annotated[
    bool, typer.Option("--keep-lag", help="Do not move a track's true positions in time.")
]
ERROR_HEADER = ("mean cm", "median cm", "P80 cm", "P95 cm", "max cm", "under 5 cm", "not located")


class Format(StrEnum):
    png = "png"
    pdf = "pdf"
    svg = "svg"


FigureFormat = Annotated[Format, typer.Option("--format", help="The figures' file format.")]


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[object], force: bool) -> None:
    """Even with --force, an output never replaces an input or another output."""
    from lifilab.errors import StorageError
    from lifilab.support.outputs import require_writable

    taken = {Path(str(path)).resolve() for path in inputs if path is not None}
    for output in filter(None, outputs):
        if require_writable(output, overwrite=force).resolve() in taken:
            raise StorageError(f"cannot write {output}: it is an input, or another output")
        taken.add(output.resolve())


def print_errors(statistics: Mapping[str, "ErrorStatistics"]) -> None:
    rows = [(name, *error_cells(row._asdict())) for name, row in statistics.items()]
    print_table(("method", *ERROR_HEADER), rows)


def error_cells(record: Mapping[str, Any]) -> list[str]:
    """The cells under `ERROR_HEADER`."""
    lengths = [f"{100 * record[f'{key}_m']:.2f}" for key in ("mean", "median", "p80", "p95", "max")]
    return [*lengths, *(f"{record[key]:.1%}" for key in ("under_5_cm", "not_located"))]
