"""`lifilab study`"""

import importlib
from enum import StrEnum
from typing import Annotated

import typer

from lifilab.cli.console import progress_bars, say
from lifilab.cli.options import Force, OutputFolder, Scheduler, Seed
from lifilab.cli.positioning import FigureFormat, Format

_STUDIES = (
    "mmbp (positioning with a small network), proactive (precoding for predicted poses) or "
    "gm-lstm (predicting walks under laser access points)."
)


class Study(StrEnum):
    """Each member is named as its module in `lifilab.studies`."""

    mmbp = "mmbp"
    proactive = "proactive"
    gm_lstm = "gm-lstm"


def study(
    name: Annotated[Study, typer.Argument(metavar="NAME", help=_STUDIES)],
    output: OutputFolder,
    rig: Annotated[
        str | None,
        typer.Option(
            "--rig", metavar="RIG", help="mmbp, proactive: simulate this rig, not the paper's."
        ),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A small run, under a minute.")] = False,
    figure_format: FigureFormat = Format.png,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    force: Force = False,
) -> None:
    """Redraw a paper's tables and figures, in simulation."""
    from lifilab.errors import InputError
    from lifilab.parallel import require_cluster
    from lifilab.rig.files import load_rig
    from lifilab.studies.results import RESULTS, write_results
    from lifilab.support.outputs import output_folder

    if rig and name is Study.gm_lstm:
        raise InputError("--rig is for the studies mmbp and proactive")
    options = {"rig": load_rig(rig)} if rig else {}
    require_cluster(scheduler)
    folder = output_folder(output, [RESULTS], force)
    run = importlib.import_module(f"lifilab.studies.{name.name}").run
    with progress_bars() as progress:
        rows = run(
            folder,
            quick=quick,
            seed=seed,
            scheduler=scheduler,
            figure_format=figure_format,
            progress=progress,
            **options,
        )
    write_results(rows, folder)
    figures = len(list(folder.glob(f"*.{figure_format}")))
    say(f"Wrote {RESULTS} and {figures} figures to {folder}")
