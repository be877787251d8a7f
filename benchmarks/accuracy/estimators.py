"""Trilateration, MMBP, the LSTM and the baselines on measured surveys, and on simulated walks."""

import contextlib
import io
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import measured_folder
from lifilab.bench.bench import Bench
from lifilab.cli.main import build_app
from lifilab.core.readings import readings_of
from lifilab.positioning.errors import error_statistics, horizontal_errors
from lifilab.positioning.methods.registry import make_estimator
from lifilab.rig.files import load_rig
from lifilab.studies.mmbp_trial import take_readings
from lifilab.support.arrays import FloatArray

SIZES = (10, 20, 50)
METHODS = ("trilateration", "mmbp", "lstm", "knn", "gp")
FLUCTUATIONS = (0.002, 0.02, 0.05)


def lifilab(*arguments: object) -> None:
    words = [str(argument) for argument in arguments]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        build_app(words)(words, standalone_mode=False)


def split_errors(folder: Path, method: str, points: int, splits: int = 5) -> FloatArray:
    """`lifilab train` on each given split, then `lifilab locate` on every other row."""
    header, *lines = (folder / "points.csv").read_text().splitlines()
    leds = ["--leds", folder / "leds.csv"] if (folder / "leds.csv").exists() else []
    errors = []
    for rows in json.loads((folder / "splits.json").read_text())[str(points)][:splits]:
        with tempfile.TemporaryDirectory() as scratch:
            train, test, model, fixes = (
                Path(scratch, n) for n in ("a.csv", "b.csv", "m.h5", "f.csv")
            )
            train.write_text("\n".join([header, *np.take(lines, rows)]))
            test.write_text("\n".join([header, *np.delete(lines, rows)]))
            lifilab("train", train, *leds, "--method", method, "-o", model)
            lifilab("locate", test, "--model", model, "-o", fixes)
            found, truth = (
                np.genfromtxt(path, delimiter=",", skip_header=1, usecols=(0, 1))
                for path in (fixes, test)
            )
        errors.append(np.linalg.norm(found - truth, axis=1))
    return np.concatenate(errors)


def measured_table() -> Iterator[str]:
    surveys = ("massey", "wuhan", "robot")
    yield f"| Method | {' | '.join(surveys)} | Most not located |\n|---|---|---|---|---|"
    for method in METHODS:
        cells, lost = [], 0.0
        for survey in surveys:
            if (method, survey) == ("trilateration", "robot"):
                cells.append("no LED positions")
                continue
            folder = measured_folder() / survey
            sizes = (20,) if method == "lstm" else SIZES
            found = [error_statistics(split_errors(folder, method, size)) for size in sizes]
            cells.append(" / ".join(f"{100 * each.mean_m:.1f}" for each in found))
            lost = max(lost, *(each.not_located for each in found))
        yield f"| `{method}` | {' | '.join(cells)} | {lost:.1%} |"


def walking_table() -> Iterator[str]:
    yield "| Light fluctuation | Speed | `mmbp` | `lstm` |\n|---|---|---|---|"
    for fluctuation in FLUCTUATIONS:
        rig = load_rig().with_changes(simulation={"fluctuation": fluctuation})
        survey = take_readings(rig, seed=0)[0]
        points = np.random.default_rng(0).choice(100, 20, replace=False)
        survey = survey.rows(np.isin(np.arange(len(survey)) // 5, points))
        models = [make_estimator(m, rig.layout()).fit_readings(survey) for m in ("mmbp", "lstm")]
        for speed in (0.5, 1.5):
            with Bench(rig, seed=1) as bench:
                bench.scene.walk(speed)
                walk = readings_of(list(bench.frames(1500, paced=False)), rig.names, None)
            errors = [horizontal_errors(m.locate_readings(walk), walk.positions_m) for m in models]
            cells = " | ".join(f"{100 * error_statistics(each).mean_m:.2f}" for each in errors)
            yield f"| {fluctuation:.1%} | {speed} m/s | {cells} |"


if __name__ == "__main__":
    print("Simulated: mean error in cm on a walk in mmbp-cell, from 20 random static points.\n")
    print(*walking_table(), sep="\n", flush=True)
    print("\nMeasured: mean error in cm from 10 / 20 / 50 training points (lstm: 20).\n")
    for line in measured_table():
        print(line, flush=True)
