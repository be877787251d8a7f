from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from lifilab.cli.console import print_json, progress_bars, say
from lifilab.cli.options import DEFAULT_RIG, Force, Json, RigOption


def doctor(
    rig: RigOption = DEFAULT_RIG,
    save_traffic: Annotated[
        Path | None,
        typer.Option(metavar="LOG", help="Save every byte exchanged, for a bug report."),
    ] = None,
    replay: Annotated[
        Path | None, typer.Option(metavar="LOG", help="Examine saved traffic instead of a bench.")
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Check a bench's instruments and each of its LEDs, and say what to fix."""
    from lifilab.bench.doctor.examination import examine, examine_traffic
    from lifilab.errors import InputError
    from lifilab.hardware.traffic import TrafficLog
    from lifilab.rig.files import load_rig

    if replay and save_traffic:
        raise InputError("pass either --replay or --save-traffic")
    with progress_bars() as progress, ExitStack() as opened:
        if replay:
            report = examine_traffic(replay, progress)
        else:
            loaded = load_rig(rig)
            log = save_traffic and TrafficLog(save_traffic, loaded, overwrite=force)
            report = examine(loaded, opened.enter_context(log) if log else None, progress)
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
