"""The `lifilab link` commands that use a bench, or its recordings."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lifilab.cli.console import print_json, print_table, progress_bars, say
from lifilab.cli.link_options import (
    PROFILE_OUTPUT,
    FigureFile,
    FileToSend,
    Modem,
    TargetBer,
    draw,
    show_arrival,
    show_response,
)
from lifilab.cli.options import Force, Json, OutputFile, OutputFolder, RigOption, Seed
from lifilab.cli.positioning import FigureFormat, Format, check_outputs
from lifilab.errors import InstrumentError
from lifilab.support.progress import Step

if TYPE_CHECKING:
    from lifilab.bench import Bench
    from lifilab.bench.link import LinkUpdate

_RIG = "link-bench"

Tones = Annotated[bool, typer.Option("--tones", help="Keep the positioning tones under the data.")]
OptionalProfile = Annotated[
    Path | None,
    typer.Option(
        "--profile",
        metavar="PROFILE.toml",
        help="Sets the modem and the tones. By default it is measured first.",
    ),
]
Records = Annotated[
    int, typer.Option(min=1, metavar="N", help="How many of the scope's records to take.")
]
RecordingFile = Annotated[Path, typer.Argument(metavar="RECORDING", help="A recording.")]


def response(
    rig: RigOption = _RIG,
    output: Annotated[Path | None, PROFILE_OUTPUT] = None,
    modem: Modem = "dco",
    tones: Tones = False,
    target_ber: TargetBer = None,
    figure: FigureFile = None,
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Measure an LED's frequency response, its SNR, and its light against drive."""
    from lifilab.bench.link import LinkBench

    check_outputs([output, figure], [Path(rig)], force)
    with _open_bench(rig, seed) as bench, LinkBench(bench, tones) as link:
        say(f"Probing LED {link.led}")
        measured = link.response(modem)
    show_response(measured, measured.profile(target_ber), output, figure, json)


def run(
    rig: RigOption = _RIG,
    profile: OptionalProfile = None,
    modem: Modem = "dco",
    tones: Tones = False,
    records: Records = 10,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="RECORDING", help="Store the run in this recording."
        ),
    ] = None,
    figure: FigureFile = None,
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Send random bits, and report the BER, EVM and rates."""
    from lifilab.bench.link import run_link

    check_outputs([figure], [], force)
    with _open_bench(rig, seed) as bench:
        updates = run_link(
            bench, profile, modem=modem, tones=tones, records=records, output=output, seed=seed
        )
        with closing(updates):
            _follow(updates, records, figure, json)


def send(
    file: FileToSend,
    output: OutputFile,
    rig: RigOption = _RIG,
    profile: OptionalProfile = None,
    modem: Modem = "dco",
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Send a file over a bench. It arrives whole, or nothing is written."""
    from lifilab.bench.link import send_file

    check_outputs([output], [file], force)
    with _open_bench(rig, seed) as bench, progress_bars() as progress:
        report = send_file(
            bench, file, output, profile, modem=modem, overwrite=force, progress=progress
        )
    show_arrival(report, output, json)


def together(
    rig: RigOption = _RIG,
    modem: Modem = "dco",
    records: Records = 5,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Measure what positioning tones and data cost each other."""
    from lifilab.bench.link import measure_sharing
    from lifilab.link.report import si

    with _open_bench(rig, seed) as bench:
        sharing = measure_sharing(bench, modem, records)
    if json:
        print_json(sharing.summary())
        return
    data = sharing.data_alone, sharing.data_together
    rows = [
        ("Gross rate", *(si(report.gross_bps, "b/s") for report in data)),
        ("Net rate", *(si(report.net_bps, "b/s") for report in data)),
        ("BER", *(f"{report.ber:.1e}" for report in data)),
        *(
            (f"SNR of {name}", *(f"{snr_db:.1f} dB" for snr_db in pair))
            for name, pair in zip(sharing.signals, sharing.tone_snr_db.T, strict=True)
        ),
        ("Position's noise", *(f"{1000 * noise_m:.2g} mm" for noise_m in sharing.position_noise_m)),
    ]
    print_table(("", "alone", "together"), rows)


def replay(
    recording: RecordingFile, figure: FigureFile = None, force: Force = False, json: Json = False
) -> None:
    """Decode a recorded `link run` again, from its samples."""
    from lifilab.bench.link import replay_link

    check_outputs([figure], [], force)
    _follow(replay_link(recording), 0, figure, json)


def map_command(
    recording: RecordingFile,
    output: OutputFolder,
    figure_format: FigureFormat = Format.png,
    force: Force = False,
) -> None:
    """Draw a campaign's measured rate and BER beside the predicted rate."""
    from lifilab.bench.link.survey import draw_link_map, read_link_map
    from lifilab.storage import write_table
    from lifilab.support.figures import save_figure
    from lifilab.support.outputs import output_folder

    link_map = read_link_map(recording)
    names = f"link.{figure_format}", "link.csv"
    folder = output_folder(output, names, force)
    figure, table = (folder / name for name in names)
    save_figure(draw_link_map(link_map), figure)
    write_table(table, link_map.columns(), force)
    say(f"Wrote {figure} and {table}")


def _open_bench(rig: str, seed: int) -> "Bench":
    from lifilab.bench import Bench
    from lifilab.bench.link import link_rig

    return Bench(link_rig(rig), seed=seed)


def _follow(updates: Iterable["LinkUpdate"], count: int, figure: Path | None, json: bool) -> None:
    """With `--json`, each line has the totals so far."""
    last = None
    try:
        with progress_bars() as progress:
            for last in updates:
                progress(Step("records", last.records, count))
                if json:
                    print_json(last.summary())
    finally:
        if last and last.total and not json:
            print(last)
    if not (last and last.total):
        raise InstrumentError("no record held a frame of data: is the profile this link's?")
    draw(last.total, figure)


COMMANDS = (response, run, send, together, replay, map_command)
