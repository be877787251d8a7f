"""`lifilab record`"""

from pathlib import Path
from typing import Annotated

import typer

from lifilab.cli import capture
from lifilab.cli.console import print_frame, progress_bars, say
from lifilab.cli.options import DEFAULT_RIG, Json, RigOption, Seed
from lifilab.support.progress import Step

_OUTPUT_HELP = "The recording (.h5) to write. It is never replaced."


def record(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help=_OUTPUT_HELP)],
    rig: RigOption = DEFAULT_RIG,
    frames: capture.Frames = None,
    at: capture.At = None,
    walk: capture.Walk = 0.0,
    waveforms: capture.WaveformsOption = capture.Waveforms.decimated,
    unpaced: capture.Unpaced = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Record frames until there are enough, or until Ctrl-C."""
    from lifilab.bench.bench import Bench
    from lifilab.bench.live import LiveLoop
    from lifilab.bench.measurement import faults_of
    from lifilab.storage.recordings.recorder import require_new_recording

    require_new_recording(output)
    flagged = 0
    with capture.until_interrupted(frames), Bench(rig, seed=seed) as bench, progress_bars() as bar:
        truth_m = capture.set_going(bench, at, walk)
        recorder = bench.record_to(output, waveforms.value)
        say(f"Recording to {output}; Ctrl-C stops")
        try:
            for frame, *_ in LiveLoop(bench, recorder=recorder).run(frames, not unpaced, truth_m):
                flagged += bool(faults_of(bench.rig, frame.flags, frame.duty).any())
                if json:
                    print_frame(frame, bench.rig.columns)
                bar(Step("Recording", len(recorder), frames or 0))
        finally:
            say(f"Stored {len(recorder):,} frames, {flagged:,} of them flagged")
