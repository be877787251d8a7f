"""`lifilab evaluate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lifilab.cli.console import print_json, progress_bars, say
from lifilab.cli.options import Force, Json, Seed
from lifilab.cli.positioning import DataFile, DataRig, Height, Leds, check_outputs, print_errors

if TYPE_CHECKING:
    from lifilab.positioning.evaluation import Comparison, ErrorStatistics

_OUTPUTS = ("errors.csv", "learning-curve.csv", "cdf.png", "error-map.png", "learning-curve.png")


def evaluate(
    data: DataFile,
    rig: DataRig = None,
    leds: Leds = None,
    method: Annotated[
        list[str] | None,
        typer.Option("--method", "--methods", metavar="M,M", help="By default, all of them."),
    ] = None,
    height: Height = None,
    points: Annotated[
        int | None,
        typer.Option(metavar="N", help="Train on N random points, in place of five folds."),
    ] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="DATA", help="Test on this file, not on held-out points.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A folder for tables, CDF, map and learning curve."),
    ] = None,
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Compare methods on points that they were not trained on."""
    from lifilab.errors import InputError
    from lifilab.positioning.evaluation import compare, error_statistics
    from lifilab.positioning.inputs import training_rss
    from lifilab.positioning.methods.registry import METHODS, make_estimator
    from lifilab.storage.data import load_data
    from lifilab.support.outputs import output_folder

    readings, layout, _ = load_data(data, rig, leds)
    training_rss(readings)
    names = [name.strip() for name in ",".join(method or METHODS).split(",")]
    models = [make_estimator(name, layout, height_m=height, seed=seed) for name in names]
    tested = load_data(test, names=readings.names).readings if test else None
    if output:
        output_folder(output, _OUTPUTS, force)
        check_outputs([output / name for name in _OUTPUTS], [data, leds, test], force)
    with progress_bars() as progress:
        comparison = compare(
            {model.method: model for model in models},
            readings,
            test=tested,
            points=points,
            curve=output is not None,
            seed=seed,
            progress=progress,
        )
    if not comparison.errors_m:
        raise InputError(next(iter(comparison.skipped.values())))
    for name, reason in comparison.skipped.items():
        say(f"lifilab: warning: left out {name}: {reason}")
    statistics = {name: error_statistics(errors) for name, errors in comparison.errors_m.items()}
    if json:
        for name, row in statistics.items():
            print_json({"method": name} | row._asdict())
    else:
        print_errors(statistics)
    if output:
        _write(comparison, statistics, output)
        say(f"Wrote {', '.join(_OUTPUTS)} to {output}")


def _write(
    comparison: "Comparison", statistics: dict[str, "ErrorStatistics"], folder: Path
) -> None:
    from lifilab.positioning.error_figures import draw_cdf, draw_error_maps, draw_learning_curves
    from lifilab.storage.tables.csv_tables import write_table
    from lifilab.support.figures import save_figure

    table: list[dict[str, Any]] = [
        {"method": name} | row._asdict() for name, row in statistics.items()
    ]
    curves: list[dict[str, Any]] = [
        {"method": name, "points": points} | curve[points]._asdict()
        for name, curve in comparison.curves.items()
        for points in sorted(curve)
    ]
    for name, rows in zip(_OUTPUTS, (table, curves), strict=False):
        write_table(folder / name, {key: [row[key] for row in rows] for key in rows[0]}, True)
    save_figure(draw_cdf(comparison.errors_m), folder / "cdf.png")
    save_figure(draw_error_maps(comparison.truth_m, comparison.errors_m), folder / "error-map.png")
    save_figure(draw_learning_curves(comparison.curves), folder / "learning-curve.png")
