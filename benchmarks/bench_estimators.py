"""Trilateration, MMBP, the LSTM and the baselines, against what a user would write.

The peers neither check readings nor give error bars. So each method is timed alone, and
`checking` times what the check adds.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Result, best_times, compare, compare_command
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.inputs import as_readings
from lifilab.positioning.methods.mmbp import PRESETS
from lifilab.positioning.methods.registry import make_estimator
from lifilab.rig.layout import Layout
from lifilab.storage import write_table
from lifilab.storage.models import save_model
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


def scikit_learn_peer(method: str) -> tuple[str, object]:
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


def training() -> Iterator[Result]:
    for leds, points, preset in [
        (4, 20, "even"),
        (4, 20, "arbitrary"),
        (11, 2000, "arbitrary"),
        (64, 500, "arbitrary"),
    ]:
        data, model = survey(room(leds), points), make_estimator("mmbp", preset=preset)
        yield compare(
            "train mmbp",
            f"{preset} preset, {points:,} points, {leds} LEDs",
            lambda model=model, data=data: fit_alone(model, *data),
            "the same loop in torch autograd",
            lambda data=data, preset=preset: torch_mmbp(*data, preset),
            target=5,
        )
    for method, points in [("gp", 20), ("gp", 1000), ("knn", 20), ("knn", 50_000)]:
        data, model = survey(room(9), points), make_estimator(method)
        name, peer = scikit_learn_peer(method)
        yield compare(
            f"train {method}",
            f"{points:,} points, 9 LEDs",
            lambda model=model, data=data: fit_alone(model, *data),
            name,
            lambda peer=peer, data=data: peer.fit(*data),
        )


def locating(leds: int, points: int, counts: tuple[int, ...]) -> Iterator[Result]:
    layout = room(leds)
    data = survey(layout, points)
    peers = {"trilateration": ("vectorised numpy", lambda rss: numpy_trilateration(layout, rss))}
    for method in ("mmbp", "knn", "gp"):
        name, peer = scikit_learn_peer(method)
        peers[method] = name, peer.fit(*data).predict
    for method, (name, predict) in peers.items():
        settings = {"preset": "arbitrary"} if method == "mmbp" else {}
        model = fit_alone(make_estimator(method, layout, **settings), *data)
        for rows in counts:
            rss = survey(layout, rows, seed=1)[0]
            yield compare(
                f"locate {method}",
                f"{rows:,} readings, {leds} LEDs",
                lambda model=model, rss=rss: model.predict(rss),
                name,
                lambda predict=predict, rss=rss: predict(rss),
            )


def checking() -> Iterator[Result]:
    layout, peer = room(9), "the same with no check"
    data, rss = survey(layout, 20), survey(layout, 100_000, seed=1)[0]
    checked, alone = (make_estimator("gp", layout) for _ in range(2))
    seconds = best_times(lambda: checked.fit(*data), lambda: fit_alone(alone, *data))
    yield Result("train gp, checked", "Python", "20 points, 9 LEDs", seconds[0], peer, seconds[1])
    seconds = best_times(lambda: checked.locate(rss), lambda: alone.locate(rss))
    yield Result("locate gp, checked", "Python", "100,000 readings", seconds[0], peer, seconds[1])


def lstm() -> Iterator[Result]:
    layout, peer = room(4), torch_lstm()
    model = make_estimator("lstm", layout)
    (seconds,) = best_times(lambda: model.fit(*survey(layout, 20)))
    yield Result("train lstm", "Python", "20 points", seconds, "a minute's budget", 60)
    for rows in (8, 50_000):
        rss = survey(layout, rows, seed=1)[0]
        yield compare(
            "locate lstm",
            f"{rows:,} frames",
            lambda rss=rss: model.predict(rss),
            "torch LSTM of 64 units",
            lambda rss=rss: peer(rss),
        )


_READ = "import numpy as np; t = np.loadtxt({!r}, delimiter=',', skiprows=1)\n"
_TRAIN = """from sklearn.neural_network import MLPRegressor; import joblib
network = MLPRegressor(hidden_layer_sizes=10, activation='tanh', solver='lbfgs', max_iter=5000)
joblib.dump(network.fit(np.log(t[:, 2:]), t[:, :2]), {!r})
"""
_LOCATE = """import joblib; t = np.atleast_2d(t)
np.savetxt({1!r}, joblib.load({0!r}).predict(np.log(t[:, 2:])), '%.6f', ',')
"""
_EVALUATE = """from sklearn import gaussian_process as g, model_selection, neighbors
kernel = 1.0 * g.kernels.RBF() + g.kernels.WhiteKernel(1e-2, (1e-9, 1))
for model in neighbors.KNeighborsRegressor(3), g.GaussianProcessRegressor(kernel, normalize_y=True):
    model_selection.cross_val_predict(model, np.log(t[:, 2:]), t[:, :2])
"""


def commands(scratch: Path) -> Iterator[Result]:
    layout = room(4)
    model, theirs, fixes = (str(scratch / name) for name in ("m.h5", "m.joblib", "fixes.csv"))

    def table(rows: int) -> str:
        rss, positions = survey(layout, rows)
        columns = zip(
            ("x", "y", *layout.names), np.hstack([positions, rss]).T.round(7), strict=True
        )
        write_table(scratch / f"{rows}.csv", dict(columns), overwrite=True)
        return str(scratch / f"{rows}.csv")

    data, peer = table(20), "numpy and scikit-learn script"
    words: list[object] = ["train", data, "--method", "mmbp", "-o", model, "--force"]
    script = _READ.format(data) + _TRAIN.format(theirs)
    yield compare_command("train mmbp", "20 points, choosing its size", words, peer, script)
    save_model(make_estimator("mmbp", layout).fit(*survey(layout, 20)), model, overwrite=True)
    for rows in (1, 100_000):
        data = table(rows)
        words = ["locate", data, "--model", model, "-o", fixes, "--force"]
        script = _READ.format(data) + _LOCATE.format(theirs, fixes)
        yield compare_command("locate mmbp", f"{rows:,} readings", words, peer, script)
    data = table(600)
    words, script = ["evaluate", data, "--method", "knn,gp"], _READ.format(data) + _EVALUATE
    yield compare_command("evaluate", "knn and gp, 600 points", words, peer, script)


def run(scratch: Path) -> Iterator[Result]:
    yield from training()
    yield from locating(4, 20, (100_000,))
    yield from locating(64, 300, (20_000,))
    yield from checking()
    yield from lstm()
    yield from commands(scratch)
