"""`lifilab live`"""

from pathlib import Path
from typing import Annotated

import typer

from lifilab.cli import capture
from lifilab.cli.console import say
from lifilab.cli.options import Force, Json, Seed
from lifilab.cli.position_log import MODEL, Ahead, Udp, print_positions
from lifilab.errors import InputError

_OUTPUT_HELP = (
    "Also write this file: a recording (.h5) or the positions (.csv, .tum, .mcap or .ros2). "
    "It may be given more than once."
)


def live(
    model: Annotated[
        Path, typer.Option(metavar="MODEL.h5", help="A model file from `lifilab train`.")
    ],
    rig: Annotated[
        str | None,
        typer.Option("--rig", metavar="RIG", help="By default, the rig that the model trained on."),
    ] = None,
    output: Annotated[
        list[Path] | None, typer.Option("--output", "-o", metavar="FILE", help=_OUTPUT_HELP)
    ] = None,
    udp: Udp = None,
    frames: capture.Frames = None,
    ahead: Ahead = None,
    at: capture.At = None,
    walk: capture.Walk = 0.5,
    waveforms: capture.WaveformsOption = capture.Waveforms.decimated,
    unpaced: capture.Unpaced = False,
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Print a position for each frame, until Ctrl-C."""
    from lifilab.bench import Bench, LiveLoop, Locator, PositionLog
    from lifilab.bench.live import own_rig
    from lifilab.rig.files import load_rig
    from lifilab.storage import load_model
    from lifilab.storage.positions import POSITION_SUFFIXES
    from lifilab.storage.recordings.recorder import require_new_recording

    files = [path for path in output or () if path.suffix.lower() in POSITION_SUFFIXES]
    recordings = [require_new_recording(path) for path in output or () if path not in files]
    if len(recordings) > 1:
        raise InputError("a run has one recording", setting="output")
    estimator = load_model(model, "estimator")
    loaded = own_rig(estimator) if rig is None else load_rig(rig)
    locator = Locator({MODEL: estimator}, loaded, ahead_s=ahead)
    with (
        capture.until_interrupted(frames),
        PositionLog(files, force, udp, keep_partial=True) as positions,
        Bench(loaded, seed=seed) as bench,
    ):
        truth_m = capture.set_going(bench, at, walk)
        recorder = bench.record_to(recordings[0], waveforms.value) if recordings else None
        try:
            for step in LiveLoop(bench, locator, recorder).run(frames, not unpaced, truth_m):
                print_positions(positions.add(step.readings, step.located), step.readings, json)
        finally:
            say(positions.summary())
