"""`lifilab link`: its commands that work through files. link_bench.py has those for a bench."""

from pathlib import Path
from typing import Annotated

import typer

from lifilab.cli import link_bench
from lifilab.cli.console import print_json, progress_bars, say
from lifilab.cli.link_options import (
    PROFILE_OUTPUT,
    FigureFile,
    FileToSend,
    Modem,
    ProfileFile,
    TargetBer,
    draw,
    show_arrival,
    show_response,
)
from lifilab.cli.options import Force, Json, OutputFile
from lifilab.cli.positioning import check_outputs
from lifilab.cli.waveform_options import Channel, Rate

link = typer.Typer(help="Send data over light.", no_args_is_help=True, rich_markup_mode=None)

Capture = Annotated[
    Path, typer.Argument(metavar="CAPTURE", help="The receiver's samples, in any waveform file.")
]


@link.command()
def probe(
    rate: Annotated[float, typer.Option(metavar="HZ", help="The sample rate to play it at.")],
    output: OutputFile,
    modem: Modem = "dco",
    force: Force = False,
) -> None:
    """Write a waveform (.wav, .csv or .npy) that measures a link."""
    from lifilab.link.probe_files import probe_waveform
    from lifilab.storage.waveforms.writer import write_waveform

    count = write_waveform(output, [probe_waveform(rate, modem)], rate, overwrite=force)
    say(f"Wrote {count:,} samples ({count / rate:.3g} s) to {output}")


@link.command()
def fit(
    capture: Capture,
    output: Annotated[Path, PROFILE_OUTPUT],
    modem: Modem = "dco",
    target_ber: TargetBer = None,
    low_hz: Annotated[
        float,
        typer.Option(min=0, metavar="HZ", help="Leave the band below this to positioning tones."),
    ] = 0,
    probe_rate_hz: Annotated[
        float | None,
        typer.Option(metavar="HZ", help="The probe's sample rate; by default it is found."),
    ] = None,
    rate: Rate = None,
    channel: Channel = None,
    figure: FigureFile = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """From the received probe, write a profile: response, SNR, and each subcarrier's bits."""
    from lifilab.link.probe_files import fit_probe
    from lifilab.storage import read_waveform

    check_outputs([output, figure], [capture], force)
    response = fit_probe(read_waveform(capture, channel, rate), modem, probe_rate_hz)
    show_response(response, response.profile(target_ber, low_hz), output, figure, json)


@link.command()
def encode(
    file: FileToSend,
    profile: ProfileFile,
    output: OutputFile,
    force: Force = False,
) -> None:
    """Write the waveform (.wav, .csv or .npy) that carries a file."""
    from lifilab.link.profile import load_profile
    from lifilab.link.report import si
    from lifilab.link.transfer import encode_file
    from lifilab.storage.waveforms.writer import write_waveform

    check_outputs([output], [file, profile], force)
    loaded = load_profile(profile)
    count = write_waveform(output, encode_file(file, loaded), loaded.rate_hz, overwrite=force)
    seconds = count / loaded.rate_hz
    rate = si(8 * file.stat().st_size / seconds, "b/s")
    say(f"Wrote {count:,} samples to {output}: {seconds:.3g} s at {loaded.rate_hz:g} Sa/s, {rate}")


@link.command()
def decode(
    capture: Capture,
    profile: ProfileFile,
    output: OutputFile,
    rate: Rate = None,
    channel: Channel = None,
    figure: FigureFile = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Recover a file from a capture. It arrives whole, or nothing is written."""
    from lifilab.link.transfer import decode_file
    from lifilab.storage import read_waveform

    check_outputs([output, figure], [capture, profile], force)
    samples = read_waveform(capture, channel, rate)
    with progress_bars() as progress:
        report = decode_file(samples, profile, output, overwrite=force, progress=progress)
    show_arrival(report, output, json)
    draw(report, figure)


@link.command()
def equalize(
    received: Annotated[
        Path,
        typer.Argument(
            metavar="RECEIVED", help="A waveform file, with one or more samples a symbol."
        ),
    ],
    sent: Annotated[
        Path,
        typer.Option(
            "--sent", metavar="SENT", help="The symbols sent, or just the first, to train on."
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.npy", help="The file to write.")
    ],
    kind: Annotated[
        str, typer.Option(metavar="NAME", help="linear, dfe, volterra, or auto for any mix.")
    ] = "auto",
    train_symbols: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="By default all of SENT, or 4,000 if it covers the capture."
        ),
    ] = None,
    samples_per_symbol: Annotated[
        float | None, typer.Option(metavar="N", help="By default it is found.")
    ] = None,
    channel: Channel = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Equalise OOK or PAM: one estimate a symbol, in SENT's units."""
    from lifilab.link import equalizers
    from lifilab.storage import read_waveform

    check_outputs([output], [received, sent], force)
    # Symbols are counted, not timed, so any rate will do.
    samples, symbols = read_waveform(received, channel, 1).samples, read_waveform(sent, None, 1)
    result = equalizers.equalize(samples, symbols.volts(), kind, train_symbols, samples_per_symbol)
    result.save(output, overwrite=force)
    if json:
        print_json(result.summary())
    else:
        print(result)
    say(f"Wrote {output}")


for command in link_bench.COMMANDS:
    link.command(command.__name__.removesuffix("_command"))(command)
