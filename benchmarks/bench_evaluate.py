"""Comparing methods, against cross-validation in scikit-learn.

The peer gives positions alone. `evaluate` also fits a check for each fold, and gives error bars
and confidence intervals.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.bench_estimators import READ_TABLE, room, survey_table
from benchmarks.harness import Result, best_times, compare_command
from lifilab import compare, load_data, make_estimator

PEER = "scikit-learn's cross_val_predict"
_SCRIPT = """from sklearn import gaussian_process as g, model_selection, neighbors
kernel = 1.0 * g.kernels.RBF() + g.kernels.WhiteKernel(1e-2, (1e-9, 1))
for model in neighbors.KNeighborsRegressor(3), g.GaussianProcessRegressor(kernel, normalize_y=True):
    model_selection.cross_val_predict(model, np.log(t[:, 2:]), t[:, :2])
"""


def run(scratch: Path) -> Iterator[Result]:
    for points in (80, 800):
        table = survey_table(scratch, room(4), points)
        case, script = f"knn and gp, {points} points", READ_TABLE.format(table) + _SCRIPT
        methods = {name: make_estimator(name) for name in ("knn", "gp")}
        ours = partial(compare, methods, load_data(table).readings)
        our_s, their_s = best_times(ours, partial(exec, script, {}))
        yield Result("evaluate", "Python", case, our_s, PEER, their_s)
        words: list[object] = ["evaluate", table, "--method", "knn,gp"]
        yield compare_command("evaluate", case, words, PEER, script)
