"""`lifilab proactive`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lifilab.cli import capture
from lifilab.cli.console import print_json, print_table, progress_bars, say
from lifilab.cli.options import Json, Seed
from lifilab.cli.table_options import Columns
from lifilab.errors import InputError

if TYPE_CHECKING:
    from lifilab.bench.proactive_bench import BenchPrecoding
    from lifilab.network.measured import Score
    from lifilab.rig.rig import Rig

_USERS = 4
_SLOTS_PER_LINE = 100
_NOISE_HELP = "The noise's deviation, in the units of the RSS. A live run defaults to the rig's."


def proactive(
    data: Annotated[
        Path | None, typer.Argument(metavar="DATA", help="A recording or a table.")
    ] = None,
    train: Annotated[
        Path | None, typer.Option(metavar="TRACK", help="Another track, to learn from first.")
    ] = None,
    users: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help=f"Cut DATA into this many users; {_USERS} by default."
        ),
    ] = None,
    ahead: Annotated[float, typer.Option(metavar="SECONDS", help="How far to look ahead.")] = 0.5,
    noise: Annotated[float | None, typer.Option(metavar="RSS", help=_NOISE_HELP)] = None,
    qos: Annotated[
        float, typer.Option(metavar="NATS", help="The least rate worth serving, in nats/s/Hz.")
    ] = 1.0,
    slots: Annotated[
        int, typer.Option(min=1, metavar="N", help="Score at most this many moments of DATA.")
    ] = 400,
    rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="Rows a second, for a table with no time_s.")
    ] = None,
    columns: Columns = None,
    rig: Annotated[
        str | None,
        typer.Option("--rig", metavar="RIG", help="In place of DATA: run live, on its receivers."),
    ] = None,
    frames: capture.Frames = None,
    walk: capture.Walk = 0.5,
    unpaced: capture.Unpaced = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Precode ahead over measured channels, and print the sum rate of each forecast."""
    from lifilab.network.measured import precode_track
    from lifilab.storage.data import load_data

    if (data is None) == (rig is None):
        raise InputError("give DATA, or --rig to run live, but not both")
    training = load_data(train, columns=columns).readings if train else None
    if rig is not None:
        from lifilab.bench.proactive_bench import BenchPrecoding
        from lifilab.rig.files import load_rig

        loaded = load_rig(rig)
        live = BenchPrecoding(loaded, ahead, noise, training, rate_hz=rate, qos_nats=qos, seed=seed)
        if users not in (None, len(live.users)):
            raise InputError(f"live, the users are the rig's {len(live.users)} receivers")
        _run_live(live, loaded, frames, walk, not unpaced, seed)
        _print_scores(live.board.scores(), json)
    elif data is not None:
        if noise is None:
            raise InputError("give the noise's deviation, in the units of the RSS", setting="noise")
        track = load_data(data, columns=columns).readings
        with progress_bars() as progress:
            scores = precode_track(
                track, users or _USERS, ahead, noise, training,
                rate_hz=rate, qos_nats=qos, slots=slots, seed=seed, progress=progress,
            )  # fmt: skip
        _print_scores(scores, json)


def _run_live(
    live: "BenchPrecoding", rig: "Rig", frames: int | None, walk: float, paced: bool, seed: int
) -> None:
    """Says each reason for an unscored frame once, and the mean rates now and then."""
    from lifilab.bench import Bench, LiveLoop

    reason, said = None, set()
    with capture.until_interrupted(frames), Bench(rig, seed=seed) as bench:
        capture.set_going(bench, None, walk)
        for step in LiveLoop(bench).run(frames, paced):
            slot = live.update(step.readings)
            if (reason := slot.reason) and not slot.sum_rates and reason not in said:
                said.add(reason)
                say(reason)
            if slot.sum_rates and live.board.slots % _SLOTS_PER_LINE == 0:
                means = (f"{name} {bits / 1e6:.1f}" for name, bits in live.mean_bits_per_s.items())
                say(f"{slot.time_s:.1f} s: {', '.join(means)} Mb/s")
    if not any(live.mean_bits_per_s.values()):
        raise InputError(f"the run ended with no rate to report. {reason or ''}")


def _print_scores(scores: "dict[str, Score]", json: bool) -> None:
    if json:
        for score in scores.values():
            print_json(score._asdict())
        return
    print_table(
        ("series", "sum rate (nats/s/Hz)", "loss", "users served", "users at QoS"),
        (
            (name, f"{rate:.2f}", f"{loss:z.1%}", f"{served:.2f}", f"{at_qos:.2f}")
            for name, rate, loss, served, at_qos, _ in scores.values()
        ),
    )
