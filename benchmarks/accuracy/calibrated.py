"""The method `calibrated` on measured surveys, and in simulated rooms.

Give the folder of measured data, and then the names of tables to print only those.
"""

import json
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor

from benchmarks.harness import measured_folder
from lifilab.core.readings import Readings
from lifilab.dsp.windows import demodulate_windows
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.calibrated.fit.points import spread_evenly
from lifilab.positioning.coverage import accuracy_bound_m
from lifilab.positioning.evaluation import horizontal_errors
from lifilab.rig.files import load_rig
from lifilab.rig.layout import Layout
from lifilab.rig.rig import Rig
from lifilab.storage import read_leds, read_table
from lifilab.storage.waveforms.reader import read_waveform
from lifilab.studies.mmbp_trial import take_readings
from lifilab.support.arrays import FloatArray, IntArray

SURVEYS = ("massey", "wuhan", "robot")
SEEDS = range(5)
grid_readings = cache(take_readings)


def load(name: str) -> tuple[Readings, Layout | None]:
    leds = measured_folder() / name / "leds.csv"
    return read_table(measured_folder() / name / "points.csv"), read_leds(
        leds
    ) if leds.exists() else None


def truth(readings: Readings) -> FloatArray:
    assert readings.positions_m is not None
    return readings.positions_m


def score(model: Calibrated, test: Readings) -> FloatArray:
    """Mean error in cm, the percentage of fixes that r95 holds, and the percentage not located."""
    fixes = model.locate_readings(test)
    errors = horizontal_errors(fixes, truth(test))[fixes.located]
    held = errors <= fixes.r95_m[fixes.located]
    return 100 * np.array([errors.mean(), held.mean(), 1 - fixes.located.mean()])


def split_score(readings: Readings, layout: Layout | None, rows: IntArray) -> FloatArray:
    model = Calibrated(layout).fit_readings(readings.rows(rows))
    return score(model, readings.rows(np.delete(np.arange(len(readings)), rows)))


def line(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def header(*cells: str) -> str:
    return line(*cells) + "\n" + "|---" * len(cells) + "|"


def summary(scores: list[FloatArray]) -> list[str]:
    error, held, lost = np.mean(scores, axis=0)
    return [f"{error:.2f}", f"{held:.1f}%", f"{lost:.1f}%"]


def splits() -> Iterator[str]:
    """Measured: the given splits."""
    yield header("Survey", "Points", "Mean error (cm)", "Within r95", "Not located")
    for name in SURVEYS:
        readings, layout = load(name)
        for count, lists in json.loads(
            (measured_folder() / name / "splits.json").read_text()
        ).items():
            yield line(name, count, *summary([split_score(readings, layout, r) for r in lists]))


def large() -> Iterator[str]:
    """Measured: mean error in cm from large random training sets, beside scikit-learn."""
    peers = {
        "GP": GaussianProcessRegressor(ConstantKernel() * RBF(3) + WhiteKernel(), normalize_y=True),
        "MLP": MLPRegressor(hidden_layer_sizes=32, activation="tanh", solver="lbfgs", max_iter=600),
        "5 neighbours": KNeighborsRegressor(weights="distance"),
        "Extra trees": ExtraTreesRegressor(min_samples_leaf=2),
    }
    yield header("Survey", "Points", "`calibrated`", "Within r95", "Not located", *peers)
    for name in ("massey", "robot"):
        readings, layout = load(name)
        logs = (np.log(readings.rss) - np.log(readings.rss).mean(0)) / np.log(readings.rss).std(0)
        order, places = np.random.default_rng(0).permutation(len(readings)), truth(readings)[:, :2]
        for count in (200, 1000):
            train, test = order[:count], order[count:]
            model = Calibrated(layout).fit_readings(readings.rows(train))
            ours = summary([score(model, readings.rows(test))])
            # The peers are scored on the same rows, so that refusing hard ones is no advantage.
            test = test[model.locate_readings(readings.rows(test)).located]
            np.random.seed(0)  # noqa: NPY002 (scikit-learn's default generator)
            found = [
                clone(p).fit(logs[train], places[train]).predict(logs[test]) for p in peers.values()
            ]
            errors = 100 * np.linalg.norm(found - places[test], axis=2).mean(axis=1)
            yield line(name, count, *ours, *(f"{error:.2f}" for error in errors))


def walks() -> Iterator[str]:
    """Measured: calibrated from up to 200 random readings, with no positions."""
    yield header("Survey", "Mean error (cm)", "Within r95", "Not located")
    for name in ("massey", "wuhan"):
        readings, layout = load(name)
        scores = []
        for seed in SEEDS[: 3 if len(readings) > 200 else 1]:
            rows = np.random.default_rng(seed).permutation(len(readings))[:200]
            model = Calibrated(layout, height_m=float(truth(readings)[0, 2]))
            scores.append(score(model.fit(readings.rss[rows]), readings))
        yield line(name, *summary(scores))


def waveform() -> Iterator[str]:
    """Measured: raw samples to 3-D positions with the authors' calibration, 1 s every 0.1 s."""
    folder = measured_folder() / "waveform"
    layout = read_leds(folder / "leds.csv")
    samples = read_waveform(folder / "samples.csv", rate_hz=2000)
    times, result = demodulate_windows(samples, layout.tones_hz, 1.0, 0.1)
    track = np.loadtxt(folder / "truth.csv", delimiter=",", skiprows=1)
    places = np.column_stack([np.interp(times, track[:, 0], axis) for axis in track[:, 1:].T])
    readings = Readings(layout.names, result.rss, result.flags, places, snr_db=result.snr_db)
    readings = readings.rows((track[0, 0] <= times) & (times <= track[-1, 0]))
    model = Calibrated(layout).fit_readings(replace(readings, positions_m=None))
    errors = np.linalg.norm(model.locate_readings(readings).position_m - truth(readings), axis=1)
    yield header("Mean 3-D error (cm)", "Horizontal (cm)", "Within r95", "Not located")
    yield line(f"{100 * np.nanmean(errors):.1f}", *summary([score(model, readings)]))


def suggestions() -> Iterator[str]:
    """Measured: mean error in cm on massey, as points are added to the same four random ones."""
    readings, layout = load("massey")
    places, counts = truth(readings), (6, 10, 20)
    errors: dict[str, list[list[float]]] = {"Suggested": [], "Evenly spread": [], "Random": []}
    for seed in range(10):
        order = np.random.default_rng(seed).permutation(len(readings))
        chosen = list(order[:4])
        while len(chosen) < counts[-1]:
            model = Calibrated(layout).fit_readings(readings.rows(chosen))
            point = model.suggest(among=np.delete(places, chosen, axis=0))
            chosen.append(np.linalg.norm(places - point, axis=1).argmin())
        even = list(order[:4])
        while len(even) < counts[-1]:
            even.append(np.linalg.norm(places[:, None] - places[even], axis=2).min(axis=1).argmax())
        for name, rows in zip(errors, (chosen, even, list(order)), strict=True):
            errors[name].append(
                [split_score(readings, layout, np.array(rows[:n]))[0] for n in counts]
            )
    yield header("Points chosen", *map(str, counts))
    for name, table in errors.items():
        means, doubts = np.mean(table, axis=0), np.std(table, axis=0, ddof=1) / len(table) ** 0.5
        yield line(name, *(f"{m:.1f} ± {d:.1f}" for m, d in zip(means, doubts, strict=True)))


def _cell_fit(rig: Rig, seed: int, count: int, even: bool) -> tuple[Calibrated, Readings]:
    survey, test = grid_readings(rig, seed)
    points = np.random.default_rng(seed).permutation(len(test))
    points = points[spread_evenly(truth(test)[points], count)] if even else points[:count]
    rows = np.isin(np.arange(len(survey)) // (len(survey) // len(test)), points)
    model = Calibrated(rig.layout()).fit_readings(survey.rows(rows))
    return model, test.rows(np.delete(np.arange(len(test)), points))


def cell() -> Iterator[str]:
    """Simulated: 10 of mmbp-cell's 100 grid points, through the instruments, tested on the rest."""
    rig = load_rig("mmbp-cell")
    yield header("Room", "Points", "Mean error (cm)", "Within r95", "Not located", "Worst run (cm)")
    others = [rig.with_changes(simulation={"seed": 100 + seed}) for seed in SEEDS]
    for room, rigs in (("mmbp-cell", [rig] * len(SEEDS)), ("other draws of its flaws", others)):
        for even in (True, False):
            scores = [score(*_cell_fit(each, seed, 10, even)) for seed, each in enumerate(rigs)]
            worst = max(each[0] for each in scores)
            yield line(room, "spread" if even else "random", *summary(scores), f"{worst:.2f}")


def bound() -> Iterator[str]:
    """Simulated: RMS error against the Cramér-Rao bound in mmbp-cell with no flaws."""
    rig = load_rig("mmbp-cell")
    flawless = rig.with_changes(
        simulation=dict.fromkeys(rig.simulation.model_fields_set - {"seed"}, 0)
    )
    black = flawless.with_changes(room={"walls": 0, "floor": 0, "ceiling": 0})
    yield header("Room", "Points", "RMS error (mm)", "Bound (mm)", "Ratio")
    for room, each in (("black", black), ("with its walls", flawless)):
        for count in (10, 20, 50):
            errors, bounds = [], []
            for seed in SEEDS:
                model, test = _cell_fit(each, seed, count, True)
                errors.append(horizontal_errors(model.locate_readings(test), truth(test)))
                bounds.append(accuracy_bound_m(each, truth(test)))
            error, least = (1000 * np.sqrt(np.mean(np.square(v))) for v in (errors, bounds))
            yield line(room, count, f"{error:.2f}", f"{least:.2f}", f"{error / least:.2f}")


def print_tables(*tables: Callable[[], Iterator[str]]) -> None:
    for table in tables:
        if table.__name__ in sys.argv[2:] or len(sys.argv) <= 2:
            print(f"{table.__doc__}\n", *table(), "", sep="\n", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # The peers' optimisers complain.
    print_tables(cell, bound, splits, large, walks, waveform, suggestions)
