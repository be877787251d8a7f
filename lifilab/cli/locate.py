"""`lifilab locate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lifilab.cli.console import print_json, progress_bars, say
from lifilab.cli.options import Force, Json, OutputFile
from lifilab.cli.positioning import DataFile, check_outputs, print_errors

if TYPE_CHECKING:
    from lifilab.core.fixes import Fixes


def locate(
    data: DataFile,
    model: Annotated[Path, typer.Option(metavar="MODEL.h5", help="From `lifilab train`.")],
    output: OutputFile,
    smooth: Annotated[
        bool, typer.Option("--smooth", help="Smooth the track, and ride out short blockages.")
    ] = False,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write x, y, z, r95 and a status for each row of readings."""
    import numpy as np

    from lifilab.errors import InputError
    from lifilab.positioning.evaluation import error_statistics, horizontal_errors
    from lifilab.storage.data import load_data
    from lifilab.storage.models import load_model
    from lifilab.storage.tables.csv_tables import write_table

    check_outputs([output], [data, model], force)
    estimator = load_model(model)
    readings = load_data(data, names=estimator.names_).readings
    if smooth and readings.time_s is None:
        raise InputError(f"--smooth needs each row's time, and {data} has no column time_s")
    with progress_bars() as progress:
        fixes = estimator.locate_readings(readings, progress)
    counts = _status_counts(fixes)
    if not counts or np.isnan(readings.rss).all():
        raise InputError(f"{data} has no readings")
    if counts.keys() == {"bad-reading"} and readings.flags is None:
        raise InputError(f"every row of {data} has negative or infinite RSS; is it in dB?")
    if smooth and readings.time_s is not None:
        from lifilab.positioning.tracking import tracker as tracking

        fixes = tracking.smooth(readings.time_s, fixes)
        counts = _status_counts(fixes)
    write_table(output, fixes.columns(), force)
    errors = None
    if (truth := readings.positions_m) is not None and (known := np.isfinite(truth[:, 0])).any():
        errors = error_statistics(horizontal_errors(fixes, truth)[known])
    if json:
        print_json({"rows": len(fixes), "status": counts, "errors": errors and errors._asdict()})
    elif errors:
        print_errors({estimator.method: errors})
    say(f"Wrote {output}: " + ", ".join(f"{count:,} {name}" for name, count in counts.items()))


def _status_counts(fixes: "Fixes") -> dict[str, int]:
    from collections import Counter

    located = fixes.located
    counts = Counter(ok=int(located.sum())) + Counter(fixes.status[~located].tolist())
    return dict(counts)
