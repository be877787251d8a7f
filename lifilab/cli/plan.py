"""`lifilab plan`"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lifilab.cli.console import print_json, print_table, say
from lifilab.cli.options import DEFAULT_RIG, Force, Json, RigOption
from lifilab.cli.positioning import FigureFormat, Format

if TYPE_CHECKING:
    from lifilab.positioning.coverage import Coverage


def plan(
    rig: RigOption = DEFAULT_RIG,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for the maps and their table.")
    ] = None,
    height: Annotated[
        float | None, typer.Option(metavar="Z", help="The receiver's height, if not the rig's.")
    ] = None,
    step: Annotated[
        float | None, typer.Option(metavar="METRES", help="The grid's spacing.")
    ] = None,
    solve_height: Annotated[
        bool, typer.Option("--3d", help="Give the accuracy when the height is unknown too.")
    ] = False,
    tilt: Annotated[
        float | None,
        typer.Option(metavar="DEG", help="Give the accuracy under an unknown tilt of this size."),
    ] = None,
    tones: Annotated[
        int | None, typer.Option(metavar="N", help="Share this many tones among the LEDs.")
    ] = None,
    write_rig: Annotated[
        Path | None, typer.Option(metavar="RIG.toml", help="Write the rig with those tones.")
    ] = None,
    figure_format: FigureFormat = Format.png,
    force: Force = False,
    json: Json = False,
) -> None:
    """Predict a layout's illuminance, SNR and best possible accuracy, and assign tones."""
    from lifilab.link.prediction import generator_leds, predict_link_bps
    from lifilab.positioning.coverage import predict_coverage
    from lifilab.positioning.coverage_map import draw_coverage
    from lifilab.positioning.tone_plan import assign_tones, look_alike_share
    from lifilab.rig.files import load_rig, save_rig
    from lifilab.support.figures import save_figure
    from lifilab.support.outputs import output_folder, require_writable

    planned, figure, table = load_rig(rig), f"plan.{figure_format}", "plan.csv"
    folder = output and output_folder(output, (figure, table), force)
    if write_rig:
        require_writable(write_rig, overwrite=force)
    if tones is not None:
        planned = assign_tones(planned, tones)
    coverage = predict_coverage(planned, height, step, solve_height, tilt)
    if generator_leds(planned):
        coverage = replace(coverage, link_bps=predict_link_bps(planned, coverage.positions_m))
    alike = look_alike_share(planned.layout()) if planned.layout().shares_tones else None
    if json:
        shared = {} if alike is None else {"look_alike": alike}
        print_json({"rig": planned.name, **coverage.ranges(), "covered": coverage.covered} | shared)
    else:
        _print_coverage(coverage, alike)
    if write_rig:
        save_rig(planned, write_rig, overwrite=force)
        say(f"Wrote {write_rig}")
    elif tones is not None:
        say("Pass --write-rig RIG.toml to keep these tones.")
    if folder:
        from lifilab.storage import write_table

        save_figure(draw_coverage(planned, coverage), folder / figure)
        write_table(folder / table, coverage.columns(), force)
        say(f"Wrote {folder / figure} and {folder / table}")
    else:
        say("Pass -o FOLDER to draw the maps.")


def _print_coverage(coverage: "Coverage", look_alike: float | None) -> None:
    from lifilab.positioning.coverage import MAP_LABELS

    rows = []
    for name, ends in coverage.ranges().items():
        label, scale = MAP_LABELS[name]
        rows.append([label, *(f"{scale * value:.4g}" for value in ends.values())])
    print_table(("", "min", "median", "max"), rows)
    print(f"The LEDs determine a position over {coverage.covered:.0%} of the work area.")
    if look_alike is not None:
        print(f"{look_alike:.1%} of it looks like some distant place.")
