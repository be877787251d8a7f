"""The whole chain on the simulated cell: survey, train, position live, replay."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lifilab.bench.bench import Bench
from lifilab.bench.campaigns.plan import DEFAULT_PLAN
from lifilab.bench.campaigns.run import run_campaign
from lifilab.bench.live import LiveLoop
from lifilab.bench.locator import Locator
from lifilab.bench.replay import replay
from lifilab.core.fixes import Fixes
from lifilab.core.readings import Readings
from lifilab.errors import StorageError
from lifilab.positioning.error_figures import draw_cdf, draw_tracks
from lifilab.positioning.errors import ErrorStatistics, error_statistics, horizontal_errors
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.evaluation_report import by_column
from lifilab.positioning.methods.registry import make_estimator
from lifilab.positioning.training import train_together
from lifilab.rig.rig import Rig
from lifilab.storage import write_table
from lifilab.storage.models import save_model
from lifilab.storage.recordings.recording import Recording
from lifilab.studies.demo_figures import draw_signal
from lifilab.support.figures import save_figure
from lifilab.support.outputs import output_folder
from lifilab.support.progress import Progress, Step, silent
from lifilab.support.registry import method_names

LIVE_FRAMES = 600
_WALKING_M_PER_S = 0.8


class Demo(NamedTuple):
    """Each method's live errors, and the furthest that a replayed fix is from its live one."""

    errors: dict[str, ErrorStatistics]
    replay_difference_m: float


def run(
    output: Path, seed: int = 0, progress: Progress = silent, figure_format: str = "png"
) -> Demo:
    """Write the recordings, the models, the error table and the figures into a folder."""
    folder = output_folder(output, [])
    survey, walk, table = (folder / name for name in ("survey.h5", "live.h5", "errors.csv"))
    tracks, cdf, signal = (folder / f"{n}.{figure_format}" for n in ("tracks", "cdf", "signal"))
    if taken := [path for path in (survey, walk, table, tracks, cdf, signal) if path.exists()]:
        raise StorageError(f"{taken[0]} exists already; choose another folder")
    run_campaign(DEFAULT_PLAN, survey, progress=progress)
    with Recording(survey) as recording:
        rig, points = recording.rig, recording.readings()
    models = _train_all(points, rig, output_folder(folder / "models", []), seed, progress)
    live = _position_live(models, walk, seed, progress)
    with Recording(walk) as recording:
        truth_m, replayed = recording.column("truth_m"), _replay(models, recording)
        save_figure(draw_signal(recording.frame(0), rig.names), signal)
    errors_m = {name: horizontal_errors(fixes, truth_m) for name, fixes in live.items()}
    errors = {name: error_statistics(values) for name, values in errors_m.items()}
    write_table(table, by_column([{"method": n} | row._asdict() for n, row in errors.items()]))
    save_figure(draw_tracks(truth_m, live), tracks)
    save_figure(draw_cdf(errors_m, "A simulated walk, after 20 survey points"), cdf)
    gaps_m = [horizontal_errors(replayed[name], live[name].position_m) for name in models]
    return Demo(errors, float(np.nanmax(gaps_m)))


def _train_all(
    survey: Readings, rig: Rig, folder: Path, seed: int, progress: Progress
) -> dict[str, Estimator]:
    """Every method that can be trained here: one may need a library that is not installed."""
    fresh = {name: make_estimator(name, rig.layout(), seed=seed) for name in method_names()}
    models, refusals = train_together(fresh, survey, progress)
    for name, reason in refusals.items():
        logging.getLogger(__name__).warning("left out %s: %s", name, reason)
    for name, model in models.items():
        save_model(model, folder / f"{name}.h5", overwrite=True)
    return models


def _position_live(
    models: dict[str, Estimator], path: Path, seed: int, progress: Progress
) -> dict[str, Fixes]:
    with Bench(seed=seed + 1) as bench:
        assert bench.scene
        bench.scene.walk(_WALKING_M_PER_S)
        locator = Locator(models, bench.rig.names, track=False)
        located = []
        for step in LiveLoop(bench, locator, bench.record_to(path)).run(LIVE_FRAMES, paced=False):
            located.append(step.located)
            progress(Step("Positioning live", len(located), LIVE_FRAMES))
    return {name: Fixes.joined(rows[name].fixes for rows in located) for name in models}


def _replay(models: dict[str, Estimator], recording: Recording) -> dict[str, Fixes]:
    locator = Locator(models, recording.names, track=False)
    located = [locator.update_many(readings) for readings in replay(recording)]
    return {name: Fixes.joined(rows[name].fixes for rows in located) for name in models}
