"""The method `calibrated`, against what a user would write."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from benchmarks.bench_estimators import DROP_M, room, survey
from benchmarks.harness import Result, best_times, compare, compare_command, peak_mb
from lifilab import Fixes, MisfitWatch, Readings
from lifilab.positioning.calibrated import Calibrated
from lifilab.rig.layout import Layout
from lifilab.storage import write_table
from lifilab.storage.models import save_model
from lifilab.support.arrays import FloatArray

PEER = "least_squares a reading"
PEER_ROWS = 40
FRAME_S = 0.02
SCRIPT = """
import numpy as np
from scipy.optimize import least_squares
leds, rss = np.array({leds}), np.loadtxt({table!r}, delimiter=",", skiprows=1, ndmin=2)
def misfit(p, r): return {drop} / (((p - leds) ** 2).sum(1) + {drop} ** 2) - r
found = [least_squares(misfit, r @ leds / r.sum(), args=(r,)).x for r in np.sqrt(rss)]
np.savetxt({out!r}, found, delimiter=",")
"""
GP_SCRIPT = """
import pickle, numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor as GP, kernels as k
table = np.loadtxt({table!r}, delimiter=",", skiprows=1)
model = GP(k.RBF() + k.WhiteKernel(), normalize_y=True).fit(np.log(table[:, 2:]), table[:, :2])
pickle.dump(model, open({out!r}, "wb"))
"""


def solve_each(layout: Layout, rss: FloatArray) -> None:
    """The bare Lambertian with the true parameters, which is less work than our full model."""
    leds = layout.positions_m[:, :2]

    def misfit(place: FloatArray, roots: FloatArray) -> FloatArray:
        distance2 = ((place - leds) ** 2).sum(axis=1) + DROP_M**2
        cosine = DROP_M / np.sqrt(distance2)
        return np.sqrt(layout.gains * cosine**layout.orders * cosine / distance2) - roots

    for reading in rss:
        least_squares(misfit, reading**2 @ leds / (reading @ reading), args=(np.sqrt(reading),))


def fit_gp(rss: FloatArray, positions: FloatArray) -> None:
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    kernel = kernels.RBF() + kernels.WhiteKernel()
    GaussianProcessRegressor(kernel, normalize_y=True).fit(np.log(rss), positions)


def fit_mlp(rss: FloatArray, positions: FloatArray) -> None:
    from sklearn.neural_network import MLPRegressor

    network = MLPRegressor(hidden_layer_sizes=32, activation="tanh", solver="lbfgs", random_state=0)
    network.fit(np.log(rss), positions)


def locating() -> Iterator[Result]:
    cases = ((3, 10_000), (4, 1_000), (4, 10_000), (4, 200_000), (16, 10_000), (64, 10_000))
    for leds, rows in cases:
        layout = room(leds)
        model = Calibrated(layout).fit(*survey(layout, max(20, leds // 2)))
        rss = survey(layout, rows, seed=1)[0]
        model.locate(rss[0])
        ours, theirs = partial(model.locate, rss), partial(solve_each, layout, rss[:PEER_ROWS])
        our_s, their_s = best_times(ours, theirs)
        case, their_s = f"{rows:,} readings of {leds} LEDs", their_s * rows / PEER_ROWS
        yield Result("calibrated: locate", "Python", case, our_s, PEER, their_s, 50, peak_mb(ours))
        if rows == 10_000:
            (our_s,) = best_times(partial(_one_by_one, model, rss[:PEER_ROWS]))
            times = (our_s / PEER_ROWS, "a live frame's 5 ms", 0.005)
            yield Result("calibrated: locate", "Python", f"1 reading of {leds} LEDs", *times, 2)


def _one_by_one(model: Calibrated, rss: FloatArray) -> None:
    for reading in rss:
        model.locate(reading)


def watching() -> Iterator[Result]:
    """A run as `replay` watches it. No peer does this job."""
    layout = room(4)
    model = Calibrated(layout).fit(*survey(layout, 20))
    cases = (("sound", 5_000, 1), ("sound", 50_000, 1), ("aged", 5_000, [0.8, 0.8, 1, 1]))
    for kind, rows, gains in cases:
        run = Readings(layout.names, survey(layout, rows, seed=1)[0] * gains)
        (seconds,) = best_times(partial(_watch, model, run, model.locate_readings(run)))
        case, real_s = f"{rows:,} frames of {kind} lamps", rows * FRAME_S
        yield Result("calibrated: watch", "Python", case, seconds, "real time", real_s, 100)


def _watch(model: Calibrated, run: Readings, fixes: Fixes) -> None:
    MisfitWatch(model).update(run, fixes)


def fitting() -> Iterator[Result]:
    for leds, points in ((4, 20), (16, 20), (64, 20)):
        layout = room(leds)
        work = partial(Calibrated(layout).fit, *survey(layout, points))
        case = f"{points} points, {leds} LEDs"
        (seconds,) = best_times(work)
        yield Result("calibrated: fit", "Python", case, seconds, "a second", 1.0, 1, peak_mb(work))
    layout = room(9)
    # A Gaussian process cannot hold the larger survey.
    for points, peer, fit in (
        (1_000, "scikit-learn GP", fit_gp),
        (50_000, "scikit-learn MLP", fit_mlp),
    ):
        data = survey(layout, points)
        ours, theirs = partial(Calibrated(layout).fit, *data), partial(fit, *data)
        yield compare("calibrated: fit", f"{points:,} points", ours, peer, theirs)


def commands(scratch: Path) -> Iterator[Result]:
    layout, out = room(4), str(scratch / "theirs")
    table, model = scratch / "calibrated-survey.csv", scratch / "calibrated.h5"
    rss, positions = survey(layout, 20)
    write_table(
        table, dict(zip(("x", "y", *layout.names), np.hstack([positions, rss]).T, strict=True))
    )
    script = GP_SCRIPT.format(table=str(table), out=out)
    arguments = ["train", table, "-o", model, "--force"]
    yield compare_command("calibrated: fit", "20 points, no layout", arguments, "GP script", script)
    save_model(Calibrated(layout).fit(rss, positions), model, overwrite=True)
    write_table(table, dict(zip(layout.names, survey(layout, 3_000)[0].T, strict=True)), True)
    leds = layout.positions_m[:, :2].tolist()
    script = SCRIPT.format(leds=leds, table=str(table), drop=DROP_M, out=out)
    arguments = ["locate", table, "--model", model, "-o", scratch / "fixes.csv", "--force"]
    yield compare_command("calibrated: locate", "3,000 readings", arguments, PEER, script)


def run(scratch: Path) -> Iterator[Result]:
    yield from locating()
    yield from watching()
    yield from fitting()
    yield from commands(scratch)
