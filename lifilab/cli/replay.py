"""`lifilab replay`"""

from pathlib import Path
from typing import Annotated

import typer

from lifilab.cli.console import progress_bars, say
from lifilab.cli.options import Force, Json
from lifilab.cli.position_log import Ahead, PositionLog, print_positions
from lifilab.cli.positioning import check_outputs
from lifilab.errors import InputError
from lifilab.support.progress import Step


def replay(
    run: Annotated[Path, typer.Argument(metavar="RUN.h5", help="A recording.")],
    model: Annotated[Path | None, typer.Option(help="Without a model, RSS is shown.")] = None,
    speed: Annotated[
        float, typer.Option(min=0, help="Times real time; 0 is as fast as it can go.")
    ] = 0.0,
    stored_rss: Annotated[
        bool, typer.Option("--stored-rss", help="Do not demodulate the waveforms again.")
    ] = False,
    ahead: Ahead = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the fixes to this CSV file.")
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Run a recording through the live chain."""
    import numpy as np

    from lifilab.bench.replay import replay as replayed
    from lifilab.storage.recordings.recording import Recording
    from lifilab.storage.tables.csv_tables import write_table

    if model is None and (output or ahead):
        raise InputError("--output and --ahead need a --model")
    check_outputs([output], [run, model], force)
    parts, done = [], 0
    with Recording(run) as recording, progress_bars() as bar:
        if not len(recording):
            raise InputError(f"{run} has no frames")
        positions = PositionLog(recording.rig, model, ahead)
        for readings in replayed(recording, speed, stored_rss):
            columns = positions.add(readings)
            if json or not output:
                print_positions(columns, readings, json)
            if output:
                parts.append(columns)
                bar(Step("Replaying", done := done + len(readings), len(recording)))
    if output:
        table = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        write_table(output, table, overwrite=force)
    say(positions.summary())
