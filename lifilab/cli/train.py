"""`lifilab train`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lifilab.cli.console import print_json, print_table, progress_bars, say
from lifilab.cli.options import Force, Json, Seed
from lifilab.cli.positioning import DataRig, Height, KeepLag, Leds, check_outputs
from lifilab.cli.table_options import Columns

if TYPE_CHECKING:
    from lifilab.positioning.calibrated import Calibrated
    from lifilab.positioning.estimator import Estimator

_METHODS = (
    "calibrated (the default), trilateration, mmbp, lstm, knn, gp or a plug-in's. "
    "For a file from `lifilab sequences`: best (the default), lstm or cnn."
)


def train(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL.h5", help="The model file to write.")
    ],
    data: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="DATA...", help="Recordings or tables. Not needed if the LEDs' gains are known."
        ),
    ] = None,
    rig: DataRig = None,
    leds: Leds = None,
    columns: Columns = None,
    keep_lag: KeepLag = False,
    method: Annotated[str | None, typer.Option(metavar="M", help=_METHODS)] = None,
    height: Height = None,
    solve_height: Annotated[
        bool, typer.Option("--3d", help="calibrated: solve for the height too.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="CSV", help="calibrated: write each LED's fit.")
    ] = None,
    residual_map: Annotated[
        Path | None,
        typer.Option(metavar="FIGURE", help="calibrated: map the residuals (.png, .pdf or .svg)."),
    ] = None,
    write_rig: Annotated[
        Path | None, typer.Option(metavar="TOML", help="calibrated: write the fitted rig.")
    ] = None,
    suggest: Annotated[
        int, typer.Option(metavar="N", min=0, max=200, help="calibrated: points to measure next.")
    ] = 0,
    rig_gains: Annotated[
        bool, typer.Option("--rig-gains", help="trilateration: keep the rig's gains, unfitted.")
    ] = False,
    preset: Annotated[
        str | None, typer.Option(metavar="even|arbitrary", help="mmbp: take the paper's settings.")
    ] = None,
    hidden: Annotated[
        int | None,
        typer.Option(metavar="N", help="mmbp: the hidden layer's size. By default it is chosen."),
    ] = None,
    epochs: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Passes over the data: 5 for lstm, 8 for a sequence set."
        ),
    ] = None,
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Fit a position estimator, and save it as a model file."""
    from lifilab.errors import InputError
    from lifilab.positioning import training
    from lifilab.positioning.methods.registry import DEFAULT_METHOD, make_estimator
    from lifilab.storage.models import save_model
    from lifilab.support.figures import require_figure_name
    from lifilab.support.hdf5 import file_kind

    data = data or []
    check_outputs([output, report, residual_map, write_rig], [*data, rig, leds], force)
    if len(data) == 1 and file_kind(data[0]) == "sequence-set":
        from lifilab.cli.sequences import train_pose_predictor

        for_rss = (rig, leds, columns, height, report, residual_map, write_rig, preset, hidden)
        if any(option is not None for option in for_rss) or solve_height or suggest or rig_gains:
            raise InputError("a sequence set takes only --method, --epochs and --seed")
        train_pose_predictor(data[0], output, method, epochs, seed, force, json)
        return
    model: Any = make_estimator(method or DEFAULT_METHOD, height_m=height, seed=seed)
    extras = [("--report", report), ("--residual-map", residual_map), ("--write-rig", write_rig)]
    calibrated = model.light_model is model
    if not calibrated and (given := [n for n, v in [*extras, ("--suggest", suggest)] if v]):
        raise InputError(f"{given[0]} needs the method calibrated, not {model.method}")
    if residual_map:
        require_figure_name(residual_map)
    _apply(model, "--3d", "solve_height", solve_height or None)
    _apply(model, "--rig-gains", "fit_gains", False if rig_gains else None)
    _apply(model, "--preset", "preset", preset)
    _apply(model, "--hidden", "hidden", hidden)
    _apply(model, "--epochs", "epochs", epochs)
    loaded = training.training_data(data, rig, leds, columns=columns, keep_lag=keep_lag)
    with progress_bars() as progress:
        training.train(model, loaded, progress)
    save_model(model, output, force)
    facts = training.training_facts(model)
    facts["rows"] = len(loaded.readings)
    for warning in facts.get("warnings", ()):
        say(f"lifilab: warning: {warning}")
    if calibrated:
        _write_calibration(model, report, residual_map, write_rig, force)
        facts["suggested_m"] = model.suggest(suggest).tolist() if suggest else []
    if json:
        print_json(facts)
    elif calibrated:
        _print_calibration(model, facts["suggested_m"])
    elif model.summary():
        _print_summary(model.summary(), model.names_)
    source = f"{len(loaded.readings):,} readings" if data else "the stated gains"
    say(f"Trained {model.method} on {source}, and wrote {output}")


def _apply(model: "Estimator", option: str, setting: str, value: object) -> None:
    from lifilab.errors import InputError

    if value is not None:
        if setting not in model.get_params():
            raise InputError(f"{option} is not an option of the method {model.method}")
        model.set_params(**{setting: value})


def _write_calibration(
    model: "Calibrated",
    report: Path | None,
    residual_map: Path | None,
    rig: Path | None,
    force: bool,
) -> None:
    if report:
        from lifilab.storage import write_table

        write_table(report, model.report().columns(), force)
    if residual_map:
        from lifilab.positioning.calibrated.residual_map import draw_residual_map
        from lifilab.support.figures import save_figure

        save_figure(draw_residual_map(model), residual_map)
    if rig:
        from lifilab.rig.files import save_rig

        save_rig(model.to_rig(model.rig), rig, overwrite=force)


def _print_calibration(model: "Calibrated", suggested_m: list[list[float]]) -> None:
    report = model.report()
    print_table(report.header, report.rows())
    print(report.summary)
    for point in suggested_m:
        print("Measure next at x = {:.2f}, y = {:.2f}, z = {:.2f}".format(*point))


def _print_summary(summary: dict[str, Any], names: tuple[str, ...]) -> None:
    """With a row for each LED, if all that was learned is of the LEDs."""
    if all(isinstance(values, list) and len(values) == len(names) for values in summary.values()):
        rows = zip(names, *summary.values(), strict=True)
        print_table(("LED", *summary), [list(map(_text, row)) for row in rows])
    else:
        print_table(("learned", "value"), [(name, _text(v)) for name, v in summary.items()])


def _text(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(_text, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)
