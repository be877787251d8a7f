"""`lifilab plan`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lifilab.cli.console import print_json, print_table, say
from lifilab.cli.options import DEFAULT_RIG, Force, Json, RigOption

if TYPE_CHECKING:
    from lifilab.support.arrays import FloatArray

_FIGURE, _TABLE = "plan.png", "plan.csv"
_LABELS = {
    "illuminance_lx": ("illuminance (lx)", 1),
    "snr_db": ("SNR of the third LED (dB)", 1),
    "bound_m": ("Cramér-Rao bound (cm)", 100),
    "facing_bound_deg": ("bound on the facing (deg)", 1),
    "link_bps": ("link rate (Mb/s)", 1e-6),
}


def plan(
    rig: RigOption = DEFAULT_RIG,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help=f"A folder for {_FIGURE} and {_TABLE}.")
    ] = None,
    height: Annotated[
        float | None, typer.Option(metavar="Z", help="The receiver's height, if not the rig's.")
    ] = None,
    step: Annotated[
        float | None, typer.Option(metavar="M", help="The grid's spacing in metres.")
    ] = None,
    solve_height: Annotated[
        bool, typer.Option("--3d", help="The bound when the height is unknown too.")
    ] = False,
    tilt: Annotated[
        float | None,
        typer.Option(metavar="DEG", help="The bound for an unknown tilt of this size."),
    ] = None,
    tones: Annotated[
        int | None, typer.Option(metavar="N", help="Share this many tones among the LEDs.")
    ] = None,
    write_rig: Annotated[
        Path | None, typer.Option(metavar="RIG.toml", help="Write the rig with those tones.")
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Predict a layout's illuminance, SNR and best possible accuracy, and assign tones."""
    from lifilab.link.prediction import generator_leds, predict_link_bps
    from lifilab.positioning.coverage import predict_coverage
    from lifilab.positioning.tone_plan import assign_tones, look_alike_share
    from lifilab.rig.files import load_rig, save_rig
    from lifilab.support.outputs import output_folder

    bench = load_rig(rig)
    folder = output and output_folder(output, (_FIGURE, _TABLE), force)
    if tones is not None:
        bench = assign_tones(bench, tones)
    if write_rig:
        save_rig(bench, write_rig, overwrite=force)
        say(f"Wrote {write_rig}")
    elif tones is not None:
        say("Pass --write-rig RIG.toml to keep these tones.")
    alike = look_alike_share(bench.layout()) if bench.layout().shares_tones else None
    coverage = predict_coverage(bench, height, step, solve_height, tilt)
    maps = {name: values for name, values in vars(coverage).items() if name in _LABELS}
    maps = {name: values for name, values in maps.items() if values is not None}
    if generator_leds(bench):
        maps["link_bps"] = predict_link_bps(bench, coverage.positions_m)
    ranges = {name: _range(values) for name, values in maps.items()}
    covered = float((coverage.bound_m < float("inf")).mean())
    if json:
        shared = {} if alike is None else {"look_alike": alike}
        print_json({"rig": bench.name, **ranges, "covered": covered} | shared)
    else:
        rows = [
            [label, *(f"{scale * value:.4g}" for value in ranges[name].values())]
            for name, (label, scale) in _LABELS.items()
            if name in ranges
        ]
        print_table(("", "min", "median", "max"), rows)
        print(f"The LEDs determine a position over {covered:.0%} of the work area.")
        if alike is not None:
            print(f"{alike:.1%} of it looks like some distant place.")
    if not folder:
        say("Pass -o FOLDER to draw the maps.")
        return
    from lifilab.positioning.coverage_map import draw_coverage
    from lifilab.storage import write_table
    from lifilab.support.figures import save_figure

    save_figure(draw_coverage(bench, coverage), folder / _FIGURE)
    write_table(
        folder / _TABLE, dict(zip("xyz", coverage.positions_m.T, strict=True)) | maps, force
    )
    say(f"Wrote {folder / _FIGURE} and {folder / _TABLE}")


def _range(values: "FloatArray") -> dict[str, float]:
    ordered = sorted(values.tolist())
    return {"min": ordered[0], "median": ordered[len(ordered) // 2], "max": ordered[-1]}
