"""Trilateration, MMBP, the LSTM and the baselines, against what a user would write.

Most peers neither check readings nor give error bars, so each method is timed "alone", with no
check. The other rows have the check, as users get them.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Result, best_times, compare, compare_command
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.inputs import as_readings
from lifilab.positioning.methods.mmbp import PRESETS
from lifilab.positioning.methods.registry import make_estimator
from lifilab.rig.layout import Layout
from lifilab.storage import write_table
from lifilab.support.arrays import FloatArray

DROP_M, PITCH_M = 2.2, 1.9


def room(leds: int) -> Layout:
    """A square lattice of LEDs of order 1."""
    side = int(np.ceil(leds**0.5))
    places = PITCH_M * np.indices((side, side)).reshape(2, -1).T[:leds]
    ones, down = np.ones(leds), np.tile([0.0, 0.0, -1.0], (leds, 1))
    names = tuple(f"L{number}" for number in range(leds))
    return Layout(names, np.column_stack([places, DROP_M * ones]), down, ones, ones, ones * np.nan)


def survey(layout: Layout, rows: int, seed: int = 0) -> tuple[FloatArray, FloatArray]:
    random = np.random.default_rng(seed)
    positions = random.uniform(0, layout.positions_m[:, 0].max(), (rows, 2))
    distance2 = ((positions[:, None] - layout.positions_m[:, :2]) ** 2).sum(axis=2) + DROP_M**2
    return DROP_M**2 / distance2**2 * random.lognormal(0, 0.01, distance2.shape), positions


def fit_alone(model: Estimator, rss: FloatArray, positions: FloatArray) -> Estimator:
    return model.fit_readings(
        as_readings(rss, model.layout and model.layout.names, positions), check=False
    )


def numpy_trilateration(layout: Layout, rss: FloatArray) -> FloatArray:
    strongest = np.argsort(-rss, axis=1)[:, :4]
    leds = layout.positions_m[strongest, :2]
    known = (leds**2).sum(axis=2) - DROP_M / np.sqrt(np.take_along_axis(rss, strongest, axis=1))
    left, right = 2 * (leds[:, 1:] - leds[:, :1]), known[:, 1:] - known[:, :1]
    normal = left.swapaxes(1, 2) @ left + 1e-9 * np.eye(2)
    return np.linalg.solve(normal, left.swapaxes(1, 2) @ right[..., None])[..., 0]


def torch_mmbp(rss: FloatArray, positions: FloatArray, preset: str) -> None:
    import torch

    hidden, rate, momentum, iterations, increase, decrease = PRESETS[preset]
    x, y = (torch.tensor((a - a.mean(0)) / a.std(0)).float() for a in (np.log(rss), positions))
    first, second = torch.nn.Linear(x.shape[1], hidden), torch.nn.Linear(hidden, 2)
    weights = [*first.parameters(), *second.parameters()]
    changes, previous = [torch.zeros_like(weight) for weight in weights], np.inf
    rate *= 100 / len(x)
    for _ in range(iterations):
        loss = ((second(torch.tanh(first(x))) - y) ** 2).sum() / 2
        gradients = torch.autograd.grad(loss, weights)
        fell, previous = loss.item() <= previous, loss.item()
        rate *= increase if fell else decrease
        with torch.no_grad():
            for weight, change, gradient in zip(weights, changes, gradients, strict=True):
                weight += change.mul_(momentum * fell).sub_(gradient, alpha=rate * (1 - momentum))


def scikit_learn_peer(method: str) -> tuple[str, Any]:
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, WhiteKernel
    from sklearn.neighbors import KNeighborsRegressor
    from sklearn.neural_network import MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, StandardScaler

    regressor = {
        "mmbp": MLPRegressor(
            hidden_layer_sizes=10, activation="tanh", solver="lbfgs", tol=1e-2, random_state=0
        ),
        "knn": KNeighborsRegressor(3, weights="distance"),
        "gp": GaussianProcessRegressor(
            1.0 * RBF() + WhiteKernel(1e-2, (1e-9, 1)), normalize_y=True
        ),
    }[method]
    pipeline = make_pipeline(FunctionTransformer(np.log), StandardScaler(), regressor)
    return f"scikit-learn {type(regressor).__name__}", pipeline


def torch_lstm() -> Callable[[FloatArray], object]:
    import torch

    lstm, head = torch.nn.LSTM(4, 64, batch_first=True), torch.nn.Linear(64, 2)

    def locate(rss: FloatArray) -> object:
        windows = torch.tensor(np.log(rss)).float().unfold(0, 8, 1).transpose(1, 2)
        with torch.inference_mode():
            return torch.cat([head(lstm(part)[0][:, -1]) for part in windows.split(4096)])

    return locate


def checked_by_least_squares(layout: Layout, regressor: Any, rss: FloatArray) -> list[Any]:
    """As a user would check a regressor: by the misfit and covariance of a Lambertian fit."""
    from scipy.optimize import least_squares

    def misfit(place: FloatArray, logs: FloatArray) -> FloatArray:
        distance2 = ((place - layout.positions_m[:, :2]) ** 2).sum(axis=1) + DROP_M**2
        return np.log(DROP_M**2 / distance2**2) - logs

    guesses = zip(regressor.predict(rss), np.log(rss), strict=True)
    fits = (least_squares(misfit, guess, method="lm", args=(logs,)) for guess, logs in guesses)
    return [(fit.cost, np.linalg.inv(fit.jac.T @ fit.jac)) for fit in fits]


def training() -> Iterator[Result]:
    for leds, points in ((4, 20), (11, 200)):
        data, model = survey(room(leds), points), make_estimator("mmbp", preset="arbitrary")
        ours, theirs = partial(fit_alone, model, *data), partial(torch_mmbp, *data, "arbitrary")
        case = f"{points} points, {leds} LEDs"
        yield compare("train mmbp alone", case, ours, "the same in torch autograd", theirs, 5)
    for points in (50, 500):
        data, case = survey(room(9), points), f"{points} points, 9 LEDs"
        for method in ("knn", "gp"):
            model, (name, peer) = make_estimator(method, room(9)), scikit_learn_peer(method)
            ours, theirs = partial(fit_alone, model, *data), partial(peer.fit, *data)
            yield (alone := compare(f"train {method} alone", case, ours, name, theirs))
        (seconds,) = best_times(partial(model.fit, *data))
        yield Result("train gp", "Python", case, seconds, f"{name}, unchecked", alone.theirs)


def locating() -> Iterator[Result]:
    layout = room(9)
    data = survey(layout, 50)
    peers = {"trilateration": ("vectorised numpy", partial(numpy_trilateration, layout))}
    for method in ("mmbp", "knn", "gp"):
        name, peer = scikit_learn_peer(method)
        peers[method] = name, peer.fit(*data).predict
    for method, (name, predict) in peers.items():
        settings = {"preset": "arbitrary"} if method == "mmbp" else {}
        model = fit_alone(make_estimator(method, layout, **settings), *data)
        for rows in (10_000, 100_000):
            rss = survey(layout, rows, seed=1)[0]
            ours, theirs = partial(model.predict, rss), partial(predict, rss)
            yield compare(f"locate {method} alone", f"{rows:,} readings", ours, name, theirs)
    model = make_estimator("gp", layout).fit(*data)
    for rows in (500, 5000):
        rss = survey(layout, rows, seed=1)[0]
        ours = partial(model.locate, rss)
        theirs = partial(checked_by_least_squares, layout, peer, rss)
        yield compare("locate gp", f"{rows:,} readings", ours, f"{name} and least_squares", theirs)


def lstm() -> Iterator[Result]:
    layout, peer = room(4), torch_lstm()
    model, start = make_estimator("lstm", layout), time.perf_counter()
    fit_alone(model, *survey(layout, 20))
    yield Result("train lstm", "Python", "20 points", time.perf_counter() - start, "a minute", 60)
    for rows in (2000, 20_000):
        rss = survey(layout, rows, seed=1)[0]
        ours, theirs = partial(model.predict, rss), partial(peer, rss)
        yield compare("locate lstm alone", f"{rows:,} frames", ours, "torch LSTM", theirs)


READ_TABLE = "import numpy as np; t = np.loadtxt({!r}, delimiter=',', skiprows=1)\n"
_TRAIN = """from sklearn.neural_network import MLPRegressor; import joblib
network = MLPRegressor(hidden_layer_sizes=10, activation='tanh', solver='lbfgs', max_iter=5000)
joblib.dump(network.fit(np.log(t[:, 2:]), t[:, :2]), {!r})
"""
_LOCATE = """import joblib
np.savetxt({1!r}, joblib.load({0!r}).predict(np.log(t[:, 2:])), '%.6f', ',')
"""


def survey_table(scratch: Path, layout: Layout, rows: int) -> str:
    """The path of a new table of x, y and RSS."""
    rss, positions = survey(layout, rows)
    values = np.hstack([positions, rss]).T.round(7)
    write_table(scratch / f"{rows}.csv", dict(zip(("x", "y", *layout.names), values, strict=True)))
    return str(scratch / f"{rows}.csv")


def commands(scratch: Path) -> Iterator[Result]:
    model, theirs, fixes = (str(scratch / name) for name in ("m.h5", "m.joblib", "fixes.csv"))
    peer = "a scikit-learn script, unchecked"
    for points in (20, 200):
        data = survey_table(scratch, room(4), points)
        words: list[object] = ["train", data, "--method", "mmbp", "--hidden", 10, "-o", model]
        script = READ_TABLE.format(data) + _TRAIN.format(theirs)
        yield compare_command("train mmbp", f"{points} points", [*words, "--force"], peer, script)
    for rows in (10_000, 100_000):
        data = survey_table(scratch, room(4), rows)
        words = ["locate", data, "--model", model, "-o", fixes, "--force"]
        script = READ_TABLE.format(data) + _LOCATE.format(theirs, fixes)
        yield compare_command("locate mmbp", f"{rows:,} readings", words, peer, script)


def run(scratch: Path) -> Iterator[Result]:
    yield from training()
    yield from locating()
    yield from lstm()
    yield from commands(scratch)
