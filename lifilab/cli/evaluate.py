"""`lifilab evaluate`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from lifilab.cli.console import print_json, print_table, progress_bars, say
from lifilab.cli.options import Force, Json, Seed
from lifilab.cli.positioning import (
    ERROR_HEADER,
    DataFiles,
    DataRig,
    FigureFormat,
    Format,
    Height,
    KeepLag,
    Leds,
    check_outputs,
    error_cells,
)
from lifilab.cli.table_options import Columns


def evaluate(
    data: DataFiles,
    rig: DataRig = None,
    leds: Leds = None,
    columns: Columns = None,
    keep_lag: KeepLag = False,
    method: Annotated[
        list[str] | None,
        typer.Option(
            "--method", "--methods", metavar="M,M", help="By default all, or none with --model."
        ),
    ] = None,
    model: Annotated[
        list[Path] | None,
        typer.Option(metavar="MODEL.h5", help="Score this saved model as it is. May be repeated."),
    ] = None,
    height: Height = None,
    points: Annotated[
        int | None,
        typer.Option(metavar="N", help="Train on N random points, in place of five folds."),
    ] = None,
    test: Annotated[
        list[Path] | None,
        typer.Option(metavar="DATA", help="Test on this file, not on held-out points."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A folder for tables and figures."),
    ] = None,
    figure_format: FigureFormat = Format.png,
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Compare methods and saved models on points that they were not trained on."""
    from lifilab.errors import InputError
    from lifilab.positioning.evaluation import compare, load_labelled_models
    from lifilab.positioning.evaluation_report import report_files, write_report
    from lifilab.positioning.methods.registry import make_estimator
    from lifilab.positioning.training import training_data
    from lifilab.support.outputs import output_folder
    from lifilab.support.registry import method_names

    saved = load_labelled_models(model or [])
    only_saved = bool(saved) and not method
    needed = list(dict.fromkeys(name for each in saved.values() for name in each.names_))
    loaded = training_data(data, rig, leds, needed if only_saved else None, columns, keep_lag)
    names = [] if only_saved else ",".join(method or method_names()).split(",")
    fresh = [make_estimator(n.strip(), loaded.layout, height_m=height, seed=seed) for n in names]
    tested = None
    if test:
        tested = training_data(test, rig, leds, loaded.readings.names, columns, keep_lag)
    if output:
        files = report_files(figure_format)
        output_folder(output, files, force)
        inputs = [*data, leds, *(test or []), *(model or [])]
        check_outputs([output / name for name in files], inputs, force)
    with progress_bars() as progress:
        comparison = compare(
            {estimator.method: estimator for estimator in fresh},
            loaded.readings,
            saved=saved,
            test=tested and tested.readings,
            test_rig=(tested and tested.rig) or loaded.rig,
            points=points,
            curve=output is not None,
            seed=seed,
            progress=progress,
        )
    if not comparison.fixes:
        raise InputError(next(iter(comparison.skipped.values())))
    for name, reason in comparison.skipped.items():
        say(f"lifilab: warning: left out {name}: {reason}")
    if json:
        for record in comparison.summary():
            print_json(record)
    else:
        header = ("method", *ERROR_HEADER, "mean's 95% interval", "r95 cm", "within r95")
        print_table(header, map(_cells, comparison.summary()))
    if output:
        say(f"Wrote {', '.join(write_report(comparison, output, figure_format))} to {output}")


def _cells(record: dict[str, Any]) -> list[str]:
    interval = f"{100 * record['mean_low_m']:.2f} to {100 * record['mean_high_m']:.2f}"
    error_bars = f"{100 * record['median_r95_m']:.2f}", f"{record['within_r95']:.1%}"
    return [record["method"], *error_cells(record), interval, *error_bars]
