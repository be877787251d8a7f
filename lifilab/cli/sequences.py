"""`lifilab sequences`, and what `lifilab train` does with its files."""

from pathlib import Path
from typing import Annotated

import typer

from lifilab.cli.console import print_json, print_table, progress_bars, say
from lifilab.cli.options import Force, OutputFile, RigOption, Scheduler, Seed


def sequences(
    output: OutputFile,
    rig: RigOption = "lifi-room",
    count: Annotated[
        int, typer.Option(metavar="N", help="Sequences, each from a new walk.")
    ] = 1_000_000,
    speed: Annotated[float, typer.Option(metavar="M/S", help="Walking speed.")] = 1.0,
    slot: Annotated[float, typer.Option(metavar="SECONDS", help="A slot's length.")] = 0.5,
    pause: Annotated[
        float, typer.Option(metavar="SECONDS", help="The mean pause at a waypoint.")
    ] = 0.0,
    gain_noise: Annotated[
        float, typer.Option(metavar="SHARE", help="The error of each uplink gain: 0.05 is 5%.")
    ] = 0.0,
    blockage: Annotated[
        bool, typer.Option("--blockage", help="Let the user's body cut lines of sight.")
    ] = False,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    force: Force = False,
) -> None:
    """Simulate uplink SNR and poses, to train pose predictors on."""
    from lifilab.mobility.sequences import Scenario, split_counts, write_sequences
    from lifilab.parallel import require_cluster
    from lifilab.rig.files import load_rig
    from lifilab.rig.toml import validate

    walking = {"speed_m_per_s": speed, "slot_s": slot, "mean_pause_s": pause}
    uplink = {"gain_noise": gain_noise, "blockage": blockage}
    scenario = validate(Scenario, {"rig": load_rig(rig), **walking, **uplink}, "the options")
    step_m = scenario.mobility.step_m
    require_cluster(scheduler)
    with progress_bars() as progress:
        write_sequences(
            output, scenario, count, seed, overwrite=force, scheduler=scheduler, progress=progress
        )
    splits = ", ".join(f"{rows:,} {split}" for split, rows in split_counts(count).items())
    say(f"Wrote {splits} sequences at {step_m:g} m per slot to {output}")


def train_pose_predictor(
    data: Path,
    output: Path,
    method: str | None,
    epochs: int | None,
    seed: int,
    force: bool,
    json: bool = False,
) -> None:
    """Train on a sequence set, save the model, and print its errors on the test walks."""
    from lifilab.mobility.pose_methods import mean_errors, train_on_sequences
    from lifilab.storage.models import save_model
    from lifilab.storage.sequence_file import read_sequences

    test = read_sequences(data, "test")
    with progress_bars() as progress:
        predictor = train_on_sequences(data, method or "best", epochs, seed, progress)
    save_model(predictor, output, force)
    errors = mean_errors(predictor, test)
    if json:
        print_json({"method": predictor.method} | errors)
    else:
        rows = [
            [slots, f"{metres:.3f}", *(f"{angle:.1f}" for angle in degrees)]
            for slots, (metres, *degrees) in enumerate(zip(*errors.values(), strict=True), 1)
        ]
        print_table(["L", "position (m)", "yaw (deg)", "pitch (deg)", "roll (deg)"], rows)
    say(f"Mean errors on {len(test.snr):,} test walks. Wrote {output}")
