"""What the `lifilab link` commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lifilab.cli.console import print_json, say

if TYPE_CHECKING:
    from lifilab.link import LinkReport, LinkResponse, Profile


def _figure_name(path: Path | None) -> Path | None:
    """Refuses a wrong suffix before the work is done."""
    from lifilab.support.figures import require_figure_name

    if path:
        require_figure_name(path)
    return path


Modem = Annotated[str, typer.Option(metavar="NAME", help="dco, aco, ook, pam4, pam8 or pam16.")]
ProfileFile = Annotated[
    Path,
    typer.Option("--profile", metavar="PROFILE.toml", help="From `link fit` or `link response`."),
]
PROFILE_OUTPUT = typer.Option(
    "--output", "-o", metavar="PROFILE.toml", help="The profile to write."
)
FigureFile = Annotated[
    Path | None,
    typer.Option(
        "--figure", metavar="FIGURE", help="Draw it in a .png, .pdf or .svg.", callback=_figure_name
    ),
]
TargetBer = Annotated[
    float | None,
    typer.Option(metavar="BER", help="The BER to load for; 2e-3 by default. Lower leaves margin."),
]
FileToSend = Annotated[Path, typer.Argument(metavar="FILE", help="Any file.")]


def show_response(
    response: "LinkResponse",
    profile: "Profile",
    output: Path | None,
    figure: Path | None,
    json: bool,
) -> None:
    """Print a response, and save its profile and its figure."""
    from lifilab.link.figures import draw_response
    from lifilab.link.profile import save_profile
    from lifilab.link.report import si
    from lifilab.support.figures import save_figure

    if json:
        print_json(response.summary() | profile.summary())
    else:
        rates = profile.summary()
        print(response)
        if response.curve:
            bias, swing = response.curve.best_drive(response.modem)
            print(f"Best drive: bias {bias:.2f} and swing ±{swing:.2f}, on a range of 0 to 1")
        gross, net = (si(rates[name], "b/s") for name in ("gross_bps", "net_bps"))
        print(f"{profile.modem} at {si(profile.rate_hz, 'Sa/s')}: {gross} gross, {net} net")
    if output:
        save_profile(profile, output, overwrite=True)
        say(f"Wrote {output}")
    if figure:
        save_figure(draw_response(response, profile), figure)


def show_arrival(report: "LinkReport", output: Path, json: bool) -> None:
    """Print the report of a file that has arrived whole."""
    if json:
        print_json(report.summary())
    else:
        print(report)
    say(f"Wrote {output.stat().st_size:,} bytes to {output}; its checksum is right")


def draw(report: "LinkReport", figure: Path | None) -> None:
    from lifilab.link.figures import draw_report
    from lifilab.support.figures import save_figure

    if figure:
        save_figure(draw_report(report), figure)
