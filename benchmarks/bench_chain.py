"""Start-up, the live chain, recording and replay."""

import itertools
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unittest import mock

import h5py
import numpy as np

import lifilab
from benchmarks.harness import Result, best_times, compare, peak_mb, run_python
from lifilab.bench.recorder import BenchRecorder
from lifilab.bench.replay import remeasured, replay
from lifilab.bench.survey import grid_points, take_point
from lifilab.core.frame import Frame
from lifilab.core.readings import readings_of

SAMPLE = Path(__file__).parents[1] / "datasets" / "sample.h5"
FRAME_S = 0.02
REAL_TIME = "real time at 50 frames/s"
_names = (f"run-{number}.h5" for number in itertools.count())


def start_up() -> Result:
    runs = [
        (run_python("-m", "lifilab", "--help"), run_python("-c", "import numpy")) for _ in range(7)
    ]
    (our_s, peak), (their_s, _) = (min(side) for side in zip(*runs, strict=True))
    return Result("Start-up", "CLI", "--help", our_s, "import numpy", their_s, 1 / 3, peak)


def first_runs(scratch: Path) -> Iterator[Result]:
    """With nothing compiled yet, as after `pip install`, against the same command run again."""
    model = scratch / "first.h5"
    commands = {
        "train": ("train", SAMPLE, "--force", "-o", model),
        "live, after train": ("live", "--model", model, "--frames", 5),
    }
    with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(scratch / "compiled")):
        for case, arguments in commands.items():
            (first_s, peak), (again_s, _) = (run_python("-m", "lifilab", *arguments) for _ in "12")
            yield Result("First run", "CLI", case, first_s, "the second run", again_s, 1 / 3, peak)


def record(path: Path, frames: list[Frame], count: int, waveforms: str = "decimated") -> Path:
    """A recording that walks to and fro over the frames."""
    stream = enumerate(itertools.islice(itertools.cycle(frames + frames[::-1]), count))
    with BenchRecorder.create(path, lifilab.load_rig(), waveforms=waveforms) as recorder:
        while block := list(itertools.islice(stream, 500)):
            recorder.append(*(replace(frame, time_s=k * FRAME_S) for k, frame in block))
    return path


def storing(scratch: Path, frames: list[Frame]) -> Result:
    """Against the usual growing datasets, which are as durable only if a kill is lucky."""

    def ours() -> None:
        with BenchRecorder.create(scratch / next(_names), lifilab.load_rig()) as recorder:
            for frame in frames:
                recorder.append(frame)

    def growing_datasets() -> None:
        with h5py.File(scratch / next(_names), "x") as file:
            for count, frame in enumerate(frames, 1):
                row = {"time_s": np.array(frame.time_s), "rss": frame.rss, "flags": frame.flags}
                row["waveform"] = frame.waveform.samples.reshape(-1, 10).mean(axis=1, dtype="f4")
                for name, value in row.items():
                    if count == 1:
                        shape = value.shape
                        file.create_dataset(name, (0, *shape), value.dtype, maxshape=(None, *shape))
                    file[name].resize(count, axis=0)
                    file[name][-1] = value
                file.flush()
                os.fsync(file.id.get_vfd_handle())

    return compare("Recording", f"{len(frames)} frames", ours, "h5py, synced", growing_datasets)


def live_chain(scratch: Path, frames: list[Frame], model: Path, case: str) -> Result:
    """All that is done with a frame once the instruments have given its samples."""
    rig = lifilab.load_rig()
    locator = lifilab.Locator({"calibrated": lifilab.load_model(model)}, rig)
    with BenchRecorder.create(scratch / next(_names), rig) as recorder:

        def chain() -> None:
            locator.reset()
            for frame in frames:
                locator.update(*recorder.append(remeasured(rig, frame)))

        frame_s, peak = best_times(chain)[0] / len(frames), peak_mb(chain)
    return Result("Live chain", "Python", case, frame_s, "one 20 ms frame", FRAME_S, 4, peak)


def replaying(run: Path, model: Path, source: str) -> Iterator[Result]:
    with lifilab.Recording(run) as recording:
        locator = lifilab.Locator({"calibrated": lifilab.load_model(model)}, recording.rig)

        def work() -> None:
            locator.reset()
            for readings in replay(recording):
                locator.update_many(readings)

        case, made_s = f"{len(recording):,} frames, from {source}", len(recording) * FRAME_S
        yield Result("Replay", "Python", case, *best_times(work), REAL_TIME, made_s, 20)


def repeated(run: Path, times: int) -> Path:
    """A finished recording with no waveforms, end to end. Recording it anew would take minutes."""
    longer = shutil.copy(run, run.with_name(next(_names)))
    with h5py.File(longer, "r+") as file:
        del file["waveforms"]
        for name in list(frames := file["frames"]):
            values = np.concatenate([frames.pop(name)[()]] * times)
            values = np.arange(len(values)) * FRAME_S if name == "time_s" else values
            frames.create_dataset(name, data=values, chunks=(2000, *values.shape[1:]))
        file.flush()
        file.attrs.modify("journal_offset", file.id.get_filesize())
    return longer


def replay_memory(run: Path, model: Path) -> Iterator[Result]:
    """`run` has 1,000 frames."""
    command = ("-m", "lifilab", "replay", "--no-track", "--model", model, "--force", "-o")
    (_, short), (long_s, long) = (
        run_python(*command, run.with_suffix(".csv"), repeated(run, times)) for times in (10, 500)
    )
    case = "500,000 frames, untracked"
    yield Result("Replay", "CLI", case, long_s, REAL_TIME, 500_000 * FRAME_S, 1000, long)
    yield Result("Replay, memory", "CLI", case, long, "10,000 frames", short, 0.9, unit="MB")


def recording_memory(scratch: Path) -> Iterator[Result]:
    command = ("-m", "lifilab", "record", "--unpaced", "--frames")
    (_, short), (long_s, long) = (
        run_python(*command, count, "-o", scratch / next(_names)) for count in (150, 1500)
    )
    case = "1,500 simulated frames"
    yield Result("Recording", "CLI", case, long_s, REAL_TIME, 1500 * FRAME_S, 1, long)
    yield Result("Recording, memory", "CLI", case, long, "150 frames", short, 0.9, unit="MB")


def run(scratch: Path) -> Iterator[Result]:
    yield start_up()
    yield from first_runs(scratch)
    with lifilab.Bench() as bench:
        rig = bench.rig
        survey = [frame for point in grid_points(rig, 5) for frame in take_point(bench, point, 0)]
        bench.scene.walk()
        frames = list(bench.frames(500, paced=False))
    estimator = lifilab.make_estimator("calibrated", rig.layout())
    model = scratch / "model.h5"
    lifilab.save_model(estimator.fit_readings(readings_of(survey, rig.names, None)), model)
    yield storing(scratch, frames)
    yield from recording_memory(scratch)
    yield live_chain(scratch, frames, model, "demodulate, locate, track, record")
    with lifilab.Bench(rig.with_changes(imu={"port": "sim"})) as bench:
        bench.scene.walk()
        carried = list(bench.frames(300, paced=False))
    yield live_chain(scratch, carried, model, "the same, with a 200 Hz IMU")
    yield from replaying(record(scratch / next(_names), frames, 1500), model, "waveforms")
    yield from replaying(record(scratch / next(_names), frames, 3000, "none"), model, "RSS")
    yield from replay_memory(record(scratch / next(_names), frames, 1000, "none"), model)
    our_s, peak = run_python("-m", "lifilab", "demo", "-o", scratch / "demo")
    yield Result("Demo", "CLI", "all six methods", our_s, "a minute", 60, 1, peak)
