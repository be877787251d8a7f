"""`lifilab campaign`"""

from contextlib import nullcontext
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lifilab.cli.console import print_frame, print_json, progress_bars, say
from lifilab.cli.options import Json
from lifilab.errors import Cancelled, InputError
from lifilab.support.progress import silent

if TYPE_CHECKING:
    from lifilab.bench.campaigns.checks import Campaign

_POINTS_SHOWN = 10
_PLAN_HELP = (
    "A plan file, or the name of a built-in plan. By default, 20 points clear of the walls."
)


def campaign(
    plan: Annotated[str | None, typer.Argument(help=_PLAN_HELP)] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The recording to write.")
    ] = None,
    rig: Annotated[
        str | None, typer.Option("--rig", metavar="RIG", help="In place of the plan's own rig.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Carry on where a run ended.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only check the plan, and estimate time and space.")
    ] = False,
    json: Json = False,
) -> None:
    """Survey the points of a plan, by simulator, by hand or with a stage."""
    from lifilab.bench.campaigns.checks import check_campaign
    from lifilab.bench.campaigns.plan import DEFAULT_PLAN
    from lifilab.bench.campaigns.run import check_output, run_campaign

    checked = check_campaign(DEFAULT_PLAN if plan is None else plan, rig)
    if dry_run:
        if output:
            check_output(checked, output, resume)
        _print_estimate(checked, json)
        return
    if output is None:
        raise InputError("name the recording with -o, or pass --dry-run")
    on_frame = partial(print_frame, names=checked.rig.columns) if json else None
    try:
        # A person's prompts give the time left themselves, and a bar would write over them.
        with nullcontext(silent) if checked.mover == "person" else progress_bars() as bars:
            tally = run_campaign(checked, output, resume=resume, on_frame=on_frame, progress=bars)
    except (KeyboardInterrupt, Cancelled) as stop:
        say(f"Stopped ({str(stop) or 'interrupted'}). Add --resume to carry on.")
        raise typer.Exit(130) from None
    say(f"{output} is complete, with {len(tally.recorded):,} of {checked.points:,} points")
    for what, points in (("Flagged", tally.flagged), ("Skipped", tally.skipped)):
        if points:
            more = f" and {len(points) - _POINTS_SHOWN:,} more" * (len(points) > _POINTS_SHOWN)
            say(f"{what}: point {', '.join(map(str, points[:_POINTS_SHOWN]))}{more}")


def _print_estimate(checked: "Campaign", json: bool) -> None:
    duration_s, disk_bytes = checked.duration_s(), checked.disk_bytes()
    if json:
        counts = {"stops": checked.stops, "points": checked.points, "frames": checked.frames}
        print_json(
            {"mover": checked.mover, **counts, "duration_s": duration_s, "disk_bytes": disk_bytes}
        )
        return
    print(f"The plan suits {checked.rig.name}. The {checked.mover} moves the receiver.")
    print(f"{checked.stops:,} stops, {checked.points:,} points, {checked.frames:,} frames")
    unpaced = " on a real bench; the simulator does not wait" * checked.rig.simulated
    print(f"Time: about {timedelta(seconds=round(duration_s))}{unpaced}")
    print(f"Disk: about {disk_bytes / 1e6:,.1f} MB")
