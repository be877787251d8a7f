"""`lifilab locate`"""

from pathlib import Path
from typing import Annotated

import typer

from lifilab.cli.console import print_json, progress_bars, say
from lifilab.cli.options import Force, Json
from lifilab.cli.positioning import DataFile, check_outputs, print_errors
from lifilab.cli.table_options import Columns


def locate(
    data: DataFile,
    model: Annotated[Path, typer.Option(metavar="MODEL.h5", help="From `lifilab train`.")],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", help="A .csv table, a .tum trajectory, or a .mcap or .ros2 bag."
        ),
    ],
    track: Annotated[
        bool, typer.Option("--track", help="Follow the receiver, using no later row.")
    ] = False,
    smooth: Annotated[
        bool, typer.Option("--smooth", help="Follow the receiver, using every row.")
    ] = False,
    imu: Annotated[
        Path | None,
        typer.Option(metavar="IMU.csv", help="time_s,gx,gy,gz,ax,ay,az in rad/s and m/s²."),
    ] = None,
    columns: Columns = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write x, y, z, r95 and a status for each row of readings.

    Each row is placed by itself, unless you give --track or --smooth.
    """
    import numpy as np

    from lifilab.bench.locating import Mode, locate_file
    from lifilab.errors import InputError
    from lifilab.positioning.errors import error_statistics, horizontal_errors
    from lifilab.storage.models import load_model
    from lifilab.storage.positions import positions_writer

    if track and smooth:
        raise InputError("give --track or --smooth, not both")
    mode: Mode = "smooth" if smooth else "track" if track else "single"
    check_outputs([output], [data, model, imu], force)
    estimator = load_model(model, "estimator")
    with positions_writer(output, force) as write, progress_bars() as progress:
        readings, fixes = locate_file(data, estimator, mode, imu, columns, progress)
        write({"": fixes}, fixes.columns())
    counts, errors = fixes.status_counts(), None
    if (truth := readings.positions_m) is not None and (known := np.isfinite(truth[:, 0])).any():
        errors = error_statistics(horizontal_errors(fixes, truth)[known])
    if json:
        print_json({"rows": len(fixes), "status": counts, "errors": errors and errors._asdict()})
    elif errors:
        print_errors({estimator.method: errors})
    say(f"Wrote {output}: " + ", ".join(f"{count:,} {name}" for name, count in counts.items()))
