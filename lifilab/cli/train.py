"""`lifilab train`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lifilab.cli.console import print_json, print_table, progress_bars, say
from lifilab.cli.options import Force, Json, OutputFile, Seed
from lifilab.cli.positioning import DataRig, Height, Leds, check_outputs

if TYPE_CHECKING:
    from lifilab.positioning.calibrated import Calibrated
    from lifilab.positioning.estimator import Estimator
    from lifilab.storage.data import Data

_METHODS = (
    "calibrated (the default), trilateration, mmbp, lstm, knn or gp. "
    "For a file from `lifilab sequences`: best (the default), lstm or cnn."
)


def train(
    output: OutputFile,
    data: Annotated[
        Path | None,
        typer.Argument(metavar="DATA", help="A recording or a table. Known gains need none."),
    ] = None,
    rig: DataRig = None,
    leds: Leds = None,
    method: Annotated[str | None, typer.Option(metavar="M", help=_METHODS)] = None,
    height: Height = None,
    solve_height: Annotated[
        bool, typer.Option("--3d", help="calibrated: solve for the height too.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="CSV", help="calibrated: write each LED's fit.")
    ] = None,
    residual_map: Annotated[
        Path | None, typer.Option(metavar="PNG", help="calibrated: draw what the fit leaves.")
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
        str | None, typer.Option(help="mmbp: the paper's settings, even or arbitrary.")
    ] = None,
    hidden: Annotated[int | None, typer.Option(help="mmbp: the hidden layer's size.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="lstm: passes over its data.")] = None,
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Fit a position estimator, and save it as a model file."""
    from lifilab.errors import InputError
    from lifilab.positioning.methods.registry import DEFAULT_METHOD, make_estimator
    from lifilab.storage.models import save_model
    from lifilab.support.hdf5 import file_kind

    check_outputs([output, report, residual_map, write_rig], [data, rig, leds], force)
    if data and file_kind(data) == "sequence-set":
        from lifilab.cli.sequences import train_pose_predictor

        train_pose_predictor(data, output, method, epochs, seed, force, json)
        return
    model: Any = make_estimator(method or DEFAULT_METHOD, height_m=height, seed=seed)
    extras = [("--report", report), ("--residual-map", residual_map), ("--write-rig", write_rig)]
    if model.method != "calibrated" and (
        given := [n for n, v in [*extras, ("--suggest", suggest)] if v]
    ):
        raise InputError(f"{given[0]} needs the method calibrated, not {model.method}")
    if residual_map and residual_map.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"{residual_map}: a figure's name must end in .png, .pdf or .svg")
    _apply(model, "--3d", "solve_height", solve_height or None)
    _apply(model, "--rig-gains", "fit_gains", False if rig_gains else None)
    _apply(model, "--preset", "preset", preset)
    _apply(model, "--hidden", "hidden", hidden)
    _apply(model, "--epochs", "epochs", epochs)
    loaded = _load(data, rig, leds)
    if not (
        data or model.method == "trilateration" or (loaded.layout and loaded.layout.calibrated)
    ):
        raise InputError(f"give DATA: {model.method} cannot learn from these LEDs alone")
    model.set_params(layout=loaded.layout)
    with progress_bars() as progress:
        model.fit_readings(loaded.readings, progress)
    save_model(model, output, force)
    facts = {"method": model.method, "rows": len(loaded.readings), "leds": model.names_}
    facts |= model.summary()
    if model.method == "calibrated":
        _write_calibration(model, loaded, report, residual_map, write_rig, force)
        facts |= _calibration_facts(model, suggest, json)
    elif not json and model.summary():
        print_table(("learned", "value"), [(k, _text(v)) for k, v in model.summary().items()])
    if json:
        print_json(facts)
    source = f"{len(loaded.readings):,} readings" if data else "the stated gains"
    say(f"Trained {model.method} on {source}, and wrote {output}")


def _apply(model: "Estimator", option: str, setting: str, value: object) -> None:
    from lifilab.errors import InputError

    if value is not None:
        if setting not in model.get_params():
            raise InputError(f"{option} is not an option of the method {model.method}")
        model.set_params(**{setting: value})


def _load(data: Path | None, rig: str | None, leds: Path | None) -> "Data":
    from lifilab.errors import InputError
    from lifilab.positioning.inputs import as_readings
    from lifilab.storage.data import Data, load_data
    from lifilab.storage.tables.csv_tables import read_leds

    if data is not None:
        return load_data(data, rig, leds)
    if (rig is None) == (leds is None):
        raise InputError("give DATA; or, where the LEDs' gains are known, one of --rig and --leds")
    if leds is not None:
        layout, bench = read_leds(leds), None
    else:
        from lifilab.rig.files import load_rig

        bench = load_rig(str(rig))
        layout = bench.layout()
    return Data(as_readings(None, layout.names), layout, bench)


def _write_calibration(
    model: "Calibrated",
    data: "Data",
    report: Path | None,
    residual_map: Path | None,
    rig: Path | None,
    force: bool,
) -> None:
    if report:
        from lifilab.storage.tables.csv_tables import write_table

        write_table(report, model.report().columns(), force)
    if residual_map:
        from lifilab.positioning.calibrated.residual_map import draw_residual_map
        from lifilab.support.figures import save_figure

        save_figure(draw_residual_map(model), residual_map)
    if rig:
        from lifilab.rig.files import save_rig

        save_rig(model.to_rig(data.rig), rig, overwrite=force)


def _calibration_facts(model: "Calibrated", suggest: int, quiet: bool) -> dict[str, Any]:
    report = model.report()
    points = model.suggest(suggest).tolist() if suggest else []
    for warning in report.warnings:
        say(f"lifilab: warning: {warning}")
    if not quiet:
        print_table(report.header, report.rows())
        print(report.summary)
        for point in points:
            print("Measure next at x = {:.2f}, y = {:.2f}, z = {:.2f}".format(*point))
    return {"calibration": report.columns(), "warnings": report.warnings, "suggested_m": points}


def _text(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(_text, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)
