"""The state predictors away from the walks of their paper: other walks, noise, and a real robot.

Training and test walks are always different ones. Intervals are at 95%.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from benchmarks.harness import measured_folder
from lifilab.core.orientation import screen_normal
from lifilab.mobility.gauss_markov import GaussMarkovWalk
from lifilab.mobility.look_ahead import LookAhead
from lifilab.mobility.orwp import Orwp
from lifilab.mobility.state_predictors import held
from lifilab.mobility.states import HISTORY, HORIZONS, POSITION, STEP_S, states_of_track, windows
from lifilab.network.vcsel_link import VcselLink
from lifilab.parallel import run_jobs
from lifilab.rig.files import load_rig
from lifilab.studies.gm_lstm import WALK_STEPS, new_predictors
from lifilab.studies.gm_lstm_trials import prediction_trial, rms_errors
from lifilab.studies.results import confidence_rows
from lifilab.support.arrays import FloatArray
from lifilab.support.registry import STATE_PREDICTOR, method_names

LINK = VcselLink(load_rig("vcsel-room"))
MODEL = GaussMarkovWalk(LINK.rig.room.area_m)
STEADY_HAND = replace(
    MODEL, tilt=replace(MODEL.tilt, jitter=0), azimuth=replace(MODEL.azimuth, jitter=0)
)
STATE_NOISE = (0.02, 0.02, 0.1, *np.radians([5, 2, 2]))
TRAINING_WALKS, EPOCHS, ROBOT_EPOCHS, BATCHES = 2000, 4, 15, 10
Source = Callable[[int, np.random.Generator], tuple[FloatArray, FloatArray]]


def paper(count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    return windows(MODEL.walks(count, WALK_STEPS, seed=rng), stride=2)


def steady_hand(count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    return windows(STEADY_HAND.walks(count, WALK_STEPS, seed=rng), stride=2)


def orwp(count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    poses = Orwp(MODEL.area_m, 1.0, STEP_S).walks(count, WALK_STEPS + 1, rng)
    normals = screen_normal(poses[..., 3], poses[..., 4], poses[..., 5])
    return windows(states_of_track(poses[..., :3], normals), stride=2)


def noisy(count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    past, future = paper(count, rng)
    return rng.normal(past, STATE_NOISE), future


def cell(samples: FloatArray) -> str:
    mean, half_width = confidence_rows("", "", 0, samples, "")
    return f"{mean.value:.2f} ± {half_width.value:.2f}"


def simulated_rows(trained_on: Source, tests: list[Source]) -> list[str]:
    training = trained_on(TRAINING_WALKS, np.random.default_rng(1))
    fitted = {p.method: p.fit(*training) for p in new_predictors(MODEL.area_m, EPOCHS, 0)}
    rows = []
    for test in tests:
        batches = []
        for batch in range(BATCHES):
            past, truth = test(40, np.random.default_rng([2, batch]))
            futures = {name: predictor.predict(past) for name, predictor in fitted.items()}
            batches.append([errors["rmse"] for errors in rms_errors(LINK, futures, truth).values()])
        floors = _floors(STEADY_HAND if test is steady_hand else MODEL)
        for step in (0, HORIZONS - 1):
            cells = [cell(column) for column in np.array(batches)[..., step].T]
            cells.append("" if test is orwp else cell(floors[:, step]))
            names = [test.__name__, trained_on.__name__, f"{100 * (step + 1)}"]
            rows.append(f"| {' | '.join(names + cells)} |")
    return rows


def _floors(model: GaussMarkovWalk) -> FloatArray:
    trials = (prediction_trial(LINK, model, {}, 400, None, [3, k]) for k in range(BATCHES))
    return np.array([trial["floor"]["rmse"] for trial in trials])


def robot_errors_cm(runs_m: list[FloatArray], left_out: int) -> dict[str, FloatArray]:
    """Position RMSE on one run. The data has no clock, so each step stands for one slot."""
    others = runs_m[:left_out] + runs_m[left_out + 1 :]
    cuts = [windows(states_of_track(run)) for run in others]
    training = [np.concatenate(part) for part in zip(*cuts, strict=True)]
    places_m = np.concatenate(others)[:, :2]
    area_m = (tuple(places_m.min(axis=0)), tuple(places_m.max(axis=0)))
    run_m = runs_m[left_out]
    past, truth = windows(states_of_track(run_m))
    futures = {
        predictor.method: predictor.fit(*training).predict(past)
        for predictor in new_predictors(area_m, ROBOT_EPOCHS, 0)
    }
    futures["hold"] = held(past, HORIZONS)
    looks = [LookAhead(STEP_S * step) for step in range(1, HORIZONS + 1)]
    seen = [look.update_many(STEP_S * np.arange(len(run_m)), run_m) for look in looks]
    futures["look-ahead"] = np.stack(seen, axis=1)[HISTORY:-HORIZONS]
    return {
        name: 100 * np.sqrt(np.square(future[..., :2] - truth[..., POSITION]).sum(-1).mean(0))
        for name, future in futures.items()
    }


def robot_table() -> Iterator[str]:
    folder = measured_folder() / "robot"
    if not folder.is_dir():
        yield "The robot's tracks are not in the folder of measured data."
        return
    places_m = np.loadtxt(folder / "points.csv", delimiter=",", skiprows=1, usecols=(0, 1, 2))
    runs_m = np.split(places_m, json.loads((folder / "runs.json").read_text())["first_rows"][1:])
    folds = list(run_jobs(robot_errors_cm, [(runs_m, k) for k in range(len(runs_m))]))
    yield "Measured: position RMSE in cm on each run of the robot, trained on the other four.\n"
    yield f"| Steps ahead | {' | '.join(folds[0])} |"
    yield "|---" * (len(folds[0]) + 1) + "|"
    for step in (0, 2, HORIZONS - 1):
        cells = [cell(np.array([fold[name][step] for fold in folds])) for name in folds[0]]
        yield f"| {step + 1} | {' | '.join(cells)} |"


def main() -> None:
    print("Simulated: channel RMSE in µW/W.\n")
    methods = method_names(STATE_PREDICTOR)
    print(f"| Walks | Trained on | Ahead (ms) | {' | '.join(methods)} | floor |")
    print("|---" * (len(methods) + 4) + "|")
    jobs = [(paper, [paper, orwp, noisy])] + [(kind, [kind]) for kind in (orwp, noisy, steady_hand)]
    for rows in run_jobs(simulated_rows, jobs):
        print(*rows, sep="\n", flush=True)
    print("", *robot_table(), sep="\n")


if __name__ == "__main__":
    # Imported by its name, so that worker processes can find the jobs.
    from benchmarks.accuracy import mobility

    mobility.main()
