"""`lifilab align`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lifilab.cli.console import print_json, print_table, say
from lifilab.cli.options import Force, Json
from lifilab.cli.positioning import check_outputs
from lifilab.cli.table_options import Columns

_FINDINGS = (("offset", "s"), ("rotation", "deg"), ("shift", "m"), ("lever_arm", "m"))


def align(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A recording, or a table of readings with times.")
    ],
    truth: Annotated[
        Path,
        typer.Option(metavar="LOG", help="A table, a TUM file, or a Motive, Vicon or QTM export."),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="OUT.csv", help="The readings with their positions."
        ),
    ],
    leds: Annotated[
        Path | None, typer.Option(metavar="LEDS.csv", help="Where the LEDs are.")
    ] = None,
    rig: Annotated[
        str | None, typer.Option("--rig", metavar="RIG", help="Take the LEDs from this rig.")
    ] = None,
    body: Annotated[
        str | None, typer.Option(metavar="NAME", help="The receiver, if the log has several.")
    ] = None,
    frame: Annotated[
        bool, typer.Option("--frame", help="Also find the rotation and shift to the LEDs' frame.")
    ] = False,
    lever_arm: Annotated[
        bool, typer.Option("--lever-arm", help="Also find where the photodiode is on the body.")
    ] = False,
    within: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="The most that the clocks can differ by."),
    ] = None,
    columns: Columns = None,
    truth_columns: Annotated[
        str | None, typer.Option(metavar="MAP", help="As --columns, for a plain log.")
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Give readings the positions in a tracker's log, which has its own clock and frame."""
    from lifilab.errors import InputError
    from lifilab.positioning.alignment import join
    from lifilab.storage import load_data, read_truth_log, reading_columns, write_table

    check_outputs([output], [path for path in (data, truth, leds) if path], force)
    readings, layout, _ = load_data(data, rig, leds, columns=columns)
    try:
        log = read_truth_log(truth, body, truth_columns)
    except InputError as error:
        error.setting = "truth_columns" if error.setting == "columns" else error.setting
        raise
    found = join.align(readings, log, layout, frame=frame, lever_arm=lever_arm, within_s=within)
    write_table(output, reading_columns(found.readings), force)
    summary = found.summary()
    if json:
        print_json(summary)
    else:
        rows = [
            (f"{name}_{unit}", _text(value), _text(summary[f"{name}_sd_{unit}"]))
            for name, unit in _FINDINGS
            if (value := summary.get(f"{name}_{unit}")) is not None
        ]
        print_table(("found", "value", "standard deviation"), rows)
    say(f"Wrote {output}: {summary['rows_with_position']:,} of {len(readings):,} rows are placed")


def _text(value: Any) -> str:
    parts = [value] if isinstance(value, float) else value
    return " ".join(f"{part:.3f}" for part in parts)
