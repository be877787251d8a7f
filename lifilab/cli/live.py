"""`lifilab live`"""

from pathlib import Path
from typing import Annotated

import typer

from lifilab.cli import capture
from lifilab.cli.console import say
from lifilab.cli.options import DEFAULT_RIG, Json, RigOption, Seed
from lifilab.cli.position_log import Ahead, PositionLog, print_positions


def live(
    model: Annotated[Path, typer.Option(help="A model file from `lifilab train`.")],
    rig: RigOption = DEFAULT_RIG,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also record, to this file.")
    ] = None,
    frames: capture.Frames = None,
    ahead: Ahead = None,
    at: capture.At = None,
    walk: Annotated[float, typer.Option(min=0, max=10, help=capture.WALK_HELP)] = 0.5,
    waveforms: capture.WaveformsOption = capture.Waveforms.decimated,
    unpaced: capture.Unpaced = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Print a position for each frame, until Ctrl-C."""
    from lifilab.bench.bench import Bench
    from lifilab.core.readings import readings_of
    from lifilab.rig.files import load_rig
    from lifilab.storage.recordings.recorder import require_new_recording

    if output:
        require_new_recording(output)
    loaded = load_rig(rig)
    positions = PositionLog(loaded, model, ahead)
    with capture.until_interrupted(frames), Bench(loaded, seed=seed) as bench:
        stream = capture.frames_of(bench, frames, at, walk, unpaced)
        recorder = bench.record_to(output, waveforms.value) if output else None
        for frame in stream:
            kept = [frame] if recorder is None else recorder.append(frame)
            readings = readings_of(kept, loaded.names, loaded.duties)
            print_positions(positions.add(readings), readings, json)
    say(positions.summary())
