"""`lifilab demod`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lifilab.cli.console import print_json, print_table, progress_bars, say
from lifilab.cli.options import Force, Json
from lifilab.cli.positioning import check_outputs
from lifilab.cli.waveform_options import Channel, Rate
from lifilab.errors import InputError

if TYPE_CHECKING:
    from lifilab.dsp.demodulation import Demodulation
    from lifilab.support.arrays import FloatArray


class Method(StrEnum):
    fit = "fit"
    fft = "fft"


def demod(
    file: Annotated[
        Path, typer.Argument(metavar="CAPTURE", help="A detector's samples, in any waveform file.")
    ],
    tones: Annotated[
        str | None, typer.Option(metavar="F1,F2,...", help="The tones in Hz, named L1, L2, ...")
    ] = None,
    leds: Annotated[
        Path | None, typer.Option(metavar="LEDS.csv", help="Take names and tones from this table.")
    ] = None,
    rig: Annotated[
        str | None, typer.Option("--rig", metavar="RIG", help="Take names and tones from this rig.")
    ] = None,
    rate: Rate = None,
    channel: Channel = None,
    window: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="The length of a reading; by default, the whole record."
        ),
    ] = None,
    hop: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="The time between readings; by default, a window."),
    ] = None,
    method: Annotated[
        Method, typer.Option(help="A least-squares fit, or the plain FFT's peak.")
    ] = Method.fit,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="RSS.csv", help="Write a table that `locate` reads."
        ),
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Measure each LED's RSS in a saved waveform."""
    import numpy as np

    from lifilab.dsp import Demodulation, demodulate_windows
    from lifilab.storage import read_waveform
    from lifilab.support.columns import column_names

    names, tones_hz, settings, detectors = _tones(tones, leds, rig)
    check_outputs([output], [file, leds, rig], force)
    channels = {"": channel} if channel or len(detectors) < 2 else detectors
    results = []
    with progress_bars() as progress:
        for each in channels.values():
            waveform = read_waveform(file, each, rate)
            times, result = demodulate_windows(
                waveform, tones_hz, window, hop, method=method.value, progress=progress, **settings
            )
            results.append(result)
    result = Demodulation(*map(np.hstack, zip(*results, strict=True)))
    names, tones_hz = column_names(names, list(channels)), tones_hz * len(channels)
    if output:
        _write(output, force, names, times, result)
    if json:
        _print_lines(names, times, result)
    elif output or len(times) == 1:
        _print_summary(names, tones_hz, result)
    else:
        _print_windows(names, times, result)


def _tones(
    tones: str | None, leds: Path | None, rig: str | None
) -> tuple[tuple[str, ...], list[float], dict[str, Any], dict[str, Any]]:
    """The signals' names, their tones, the demodulator's settings, and each detector's channel."""
    names: tuple[str, ...] = ()
    tones_hz, settings, detectors = [], {}, {}
    if leds and rig:
        raise InputError("give --rig or --leds, not both")
    if rig:
        from lifilab.rig.files import load_rig

        bench = load_rig(rig)
        names, settings = tuple(bench.signals), {"clock_tolerance": bench.clock_tolerance}
        if not tones:
            led_tones_hz = bench.tones_hz
            tones_hz = [led_tones_hz[led] for led in bench.signals.values()]
        detectors = {detector.name: detector.channel for detector in bench.detectors}
    if leds:
        from lifilab.rig.tones import signal_tones_hz
        from lifilab.storage import read_leds

        layout = read_leds(leds)
        names, tones_hz = layout.signal_names, signal_tones_hz(layout)
        if not tones and not all(tone > 0 for tone in tones_hz):
            raise InputError(f"{leds} lacks an LED's tone_hz; add it, or pass --tones")
    if tones:
        try:
            tones_hz = [float(tone) for tone in tones.replace(",", " ").split()]
        except ValueError:
            raise InputError(f"--tones takes hertz, as in 2200,3000; not {tones!r}") from None
    if not tones_hz:
        raise InputError("give the tones with --tones, --leds or --rig")
    if names and len(names) != len(tones_hz):
        raise InputError(f"there are {len(names)} LEDs, but {len(tones_hz)} tones")
    names = names or tuple(f"L{n + 1}" for n in range(len(tones_hz)))
    return names, tones_hz, settings, detectors


def _write(
    path: Path, force: bool, names: tuple[str, ...], times: "FloatArray", result: "Demodulation"
) -> None:
    from lifilab.core.readings import Readings
    from lifilab.storage import reading_columns, write_table

    snr_db, frequencies_hz = result.snr_db.round(1), result.frequency_hz.round(3)
    columns = reading_columns(
        Readings(names, result.rss, result.flags, time_s=times, snr_db=snr_db)
    )
    columns.update(zip((f"{name}_hz" for name in names), frequencies_hz.T, strict=True))
    write_table(path, columns, force)
    say(f"Wrote {len(times):,} rows to {path}")


def _print_lines(names: tuple[str, ...], times: "FloatArray", result: "Demodulation") -> None:
    from lifilab.core.flags import flag_names

    for time_s, *row, flags in zip(times, *result, strict=True):
        values = [*(column.tolist() for column in row), map(flag_names, flags)]
        named = zip(("rss", "frequency_hz", "snr_db", "flags"), values, strict=True)
        print_json({"time_s": time_s} | {k: dict(zip(names, v, strict=True)) for k, v in named})


def _print_summary(names: tuple[str, ...], tones_hz: list[float], result: "Demodulation") -> None:
    """One row per LED. Over several windows, medians."""
    import numpy as np

    from lifilab.core.flags import Flag, flag_names

    windows, rows = len(result.flags), []
    for name, tone_hz, *columns, flags in zip(names, tones_hz, *(c.T for c in result), strict=True):
        measured = ~np.isnan(columns[0])
        rss, hz, snr_db = (np.median(c[measured]) if measured.any() else np.nan for c in columns)
        counts = {flag_names(flag)[0]: np.count_nonzero(flags & flag.value) for flag in Flag}
        notes = [n if windows == 1 else f"{n} in {count}" for n, count in counts.items() if count]
        rows.append(
            (name, f"{tone_hz:g}", f"{rss:.6g}", f"{hz:.6g}", f"{snr_db:.1f}", ", ".join(notes))
        )
    rss_heading = "rss" if windows == 1 else "median_rss"
    print_table(("led", "tone_hz", rss_heading, "frequency_hz", "snr_db", "flags"), rows)


def _print_windows(names: tuple[str, ...], times: "FloatArray", result: "Demodulation") -> None:
    """Streamed, as a laid-out table of a million rows would take minutes."""
    from lifilab.core.flags import flag_names

    print(*(f"{heading:<12}" for heading in ("time_s", *names)), "flags")
    for time_s, rss, flags in zip(times, result.amplitude, result.flags, strict=True):
        marked = zip(names, flags.tolist(), strict=True)
        notes = [f"{name}:{'+'.join(flag_names(bits))}" for name, bits in marked if bits]
        print(f"{time_s:<12.9g}", *(f"{value:<12.6g}" for value in rss.tolist()), *notes)
