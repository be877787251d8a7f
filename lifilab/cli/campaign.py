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

_MOST_SHOWN = 10
_OUTPUT_HELP = "The recording (.h5) to write. It is needed unless this is a --dry-run."
_PLAN_HELP = (
    "A plan file, or the name of a built-in plan. By default, 20 points clear of the walls."
)


def campaign(
    plan: Annotated[str | None, typer.Argument(metavar="[PLAN]", help=_PLAN_HELP)] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help=_OUTPUT_HELP)
    ] = None,
    rig: Annotated[
        str | None, typer.Option("--rig", metavar="RIG", help="In place of the plan's own rig.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Carry on with the run in -o.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only check the plan, and estimate time and space.")
    ] = False,
    json: Json = False,
) -> None:
    """Survey the points of a plan, by simulator, by hand or with a stage."""
    from lifilab.bench.campaigns.checks import check_campaign
    from lifilab.bench.campaigns.plan import DEFAULT_PLAN
    from lifilab.bench.campaigns.run import check_output, describe_flagged, run_campaign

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
    if tally.flagged:
        say(f"Flagged readings, which training leaves out, are at {len(tally.flagged):,} of them:")
        for line in describe_flagged(checked, output, tally.flagged[:_MOST_SHOWN]):
            say(f"  {line}")
    if stops := sorted({checked.stop_of(point) + 1 for point in tally.skipped}):
        more = f" and {len(stops) - _MOST_SHOWN:,} more" if len(stops) > _MOST_SHOWN else ""
        say(f"Skipped: stop {', '.join(map(str, stops[:_MOST_SHOWN]))}{more}")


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
