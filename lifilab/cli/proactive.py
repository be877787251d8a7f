"""`lifilab proactive`"""

from pathlib import Path
from typing import Annotated

import typer

from lifilab.cli.console import print_json, print_table, progress_bars
from lifilab.cli.options import Json, Seed
from lifilab.cli.positioning import DataFile
from lifilab.cli.table_options import Columns


def proactive(
    data: DataFile,
    noise: Annotated[float, typer.Option(help="The noise's deviation, in the units of the RSS.")],
    train: Annotated[
        Path | None, typer.Option(metavar="TRACK", help="Another track, to learn from first.")
    ] = None,
    users: Annotated[int, typer.Option(min=1, help="Cut the track into this many users.")] = 4,
    ahead: Annotated[float, typer.Option(help="How far to look ahead, in seconds.")] = 0.5,
    qos: Annotated[float, typer.Option(help="The least rate worth serving, in nats/s/Hz.")] = 1.0,
    slots: Annotated[int, typer.Option(min=1, help="Score at most this many slots.")] = 400,
    rate: Annotated[
        float | None, typer.Option(help="Rows a second, for a table with no time_s.")
    ] = None,
    columns: Columns = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Precode ahead over measured channels, and print the sum rate of each forecast."""
    from lifilab.network.measured import precode_track
    from lifilab.storage.data import load_data

    track = load_data(data, columns=columns).readings
    training = load_data(train, columns=columns).readings if train else None
    with progress_bars() as progress:
        scores = precode_track(
            track, users, ahead, noise, training,
            rate_hz=rate, qos_nats=qos, slots=slots, seed=seed, progress=progress,
        )  # fmt: skip
    if json:
        for score in scores.values():
            print_json(score._asdict())
        return
    print_table(
        ("series", "sum rate (nats/s/Hz)", "loss", "users served", "users at QoS"),
        (
            (name, f"{rate:.2f}", f"{loss:.1%}", f"{served:.2f}", f"{at_qos:.2f}")
            for name, rate, loss, served, at_qos, _ in scores.values()
        ),
    )
