"""`lifilab replay`"""

from pathlib import Path
from typing import Annotated

import typer

from lifilab.cli.console import progress_bars, say
from lifilab.cli.options import Force, Json
from lifilab.cli.position_log import MODEL, Ahead, Udp, print_positions
from lifilab.cli.positioning import check_outputs
from lifilab.cli.table_options import Columns
from lifilab.errors import InputError
from lifilab.support.progress import Step

_OUTPUT_HELP = "Write the positions to this file: .csv, .tum, .mcap or .ros2."


def replay(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A recording or a table.")],
    model: Annotated[
        Path | None,
        typer.Option(metavar="MODEL.h5", help="From `lifilab train`. With none, RSS is shown."),
    ] = None,
    speed: Annotated[
        float, typer.Option(min=0, help="Times real time; 0 is as fast as it can go.")
    ] = 0.0,
    stored_rss: Annotated[
        bool, typer.Option("--stored-rss", help="Do not demodulate the waveforms again.")
    ] = False,
    track: Annotated[bool, typer.Option(help="Give a tracked fix beside each frame's own.")] = True,
    ahead: Ahead = None,
    rig: Annotated[
        str | None, typer.Option("--rig", metavar="RIG", help="The rig that a table came from.")
    ] = None,
    columns: Columns = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help=_OUTPUT_HELP)] = None,
    udp: Udp = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Locate a recording or a table frame by frame, as `live` would have."""
    from lifilab.bench.locator import Locator
    from lifilab.bench.positions import PositionLog, open_run
    from lifilab.bench.replay import replay as replayed
    from lifilab.storage import load_model

    if model is None and (output or ahead or udp):
        raise InputError("--output, --udp and --ahead need a --model")
    check_outputs([output], [data, model], force)
    models = {MODEL: load_model(model, "estimator")} if model else {}
    with (
        open_run(data, models, rig, columns) as (run, bench),
        PositionLog([output] if output else [], force, udp) as positions,
        progress_bars() as bar,
    ):
        locator = Locator(models, bench, track, ahead)
        for readings in replayed(run, speed, stored_rss):
            table = positions.add(readings, locator.update_many(readings))
            if json or not output:
                print_positions(table, readings, json)
            if output:
                bar(Step("Replaying", positions.frames, len(run)))
    say(positions.summary())
