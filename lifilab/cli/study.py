"""`lifilab study`"""

import importlib
from enum import StrEnum
from typing import Annotated

import typer

from lifilab.cli.console import progress_bars, say
from lifilab.cli.options import Force, OutputFolder, Scheduler, Seed


class Study(StrEnum):
    mmbp = "mmbp"
    proactive = "proactive"
    gm_lstm = "gm-lstm"


def study(
    name: Annotated[Study, typer.Argument(metavar="NAME", help="mmbp, proactive or gm-lstm.")],
    output: OutputFolder,
    quick: Annotated[bool, typer.Option("--quick", help="A small run, under a minute.")] = False,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    force: Force = False,
) -> None:
    """Redraw a paper's tables and figures, in simulation."""
    from lifilab.parallel import require_cluster
    from lifilab.studies.results import RESULTS, write_results
    from lifilab.support.outputs import output_folder

    require_cluster(scheduler)
    folder = output_folder(output, [RESULTS], force)
    run = importlib.import_module(f"lifilab.studies.{name.name}").run
    with progress_bars() as progress:
        rows = run(folder, quick=quick, seed=seed, scheduler=scheduler, progress=progress)
    write_results(rows, folder)
    say(f"Wrote {RESULTS} and {len(list(folder.glob('*.png')))} figures to {folder}")
