"""`lifilab doctor`"""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from lifilab.cli.capture import parse_position
from lifilab.cli.console import print_json, progress_bars, say
from lifilab.cli.options import DEFAULT_RIG, Force, Json, RigOption
from lifilab.errors import InputError
from lifilab.support.progress import silent

_AT_HELP = "Where the receiver is. Give it twice or more, and you are asked to move it to each."


def doctor(
    rig: RigOption = DEFAULT_RIG,
    save_traffic: Annotated[
        Path | None,
        typer.Option(metavar="LOG", help="Save every byte exchanged, for a bug report."),
    ] = None,
    replay: Annotated[
        Path | None, typer.Option(metavar="LOG", help="Examine saved traffic instead of a bench.")
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="MODEL.h5", help="A model of this bench, with which to find swapped leads."
        ),
    ] = None,
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="X,Y[,Z]", help=_AT_HELP),
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Check a bench's instruments and each of its LEDs, and say what to fix."""
    from lifilab.bench.doctor.examination import examine, examine_traffic
    from lifilab.hardware.traffic import TrafficLog
    from lifilab.rig.files import load_rig
    from lifilab.storage import load_model

    if (replay and save_traffic) or ((replay or save_traffic) and (model or at)):
        raise InputError("--replay and --save-traffic go alone, without --model or --at")
    with ExitStack() as opened:
        # A bar would write over the prompt to move the receiver.
        progress = silent if len(at or ()) > 1 else opened.enter_context(progress_bars())
        if replay:
            report = examine_traffic(replay, progress)
        else:
            loaded = load_rig(rig)
            log = save_traffic and TrafficLog(save_traffic, loaded, overwrite=force)
            report = examine(
                loaded,
                opened.enter_context(log) if log else None,
                progress,
                model=load_model(model, "estimator") if model else None,
                at=[parse_position(place, loaded) for place in at or ()],
            )
    width = max(len(finding.subject) for finding in report.findings)
    for finding in report.findings:
        if json:
            print_json(finding._asdict())
        else:
            print(f"{finding.level:8} {finding.subject:{width}}  {finding.message}")
    verdict = "The bench is ready" if report.healthy else "The bench is not ready"
    say(f"{verdict}. Errors: {report.count('error')}, warnings: {report.count('warning')}.")
    if not report.healthy:
        raise typer.Exit(1)
