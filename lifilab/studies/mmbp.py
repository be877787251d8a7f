"""`lifilab study mmbp`: the MMBP paper's results, redrawn on the simulated cell."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lifilab.parallel import run_jobs
from lifilab.positioning.errors import error_statistics
from lifilab.positioning.methods.mmbp import HIDDEN_SIZES, PRESETS
from lifilab.rig.files import load_rig
from lifilab.rig.rig import Rig
from lifilab.sim.instruments import simulated_twin
from lifilab.studies.mmbp_figures import draw_figures
from lifilab.studies.mmbp_outcomes import (
    HELD_OUT,
    PAPER_ERRORS,
    PAPER_PROTOCOL,
    PAPER_TIMES_S,
    distances,
    outcomes,
    sweep_errors,
)
from lifilab.studies.mmbp_trial import SETS, Trial, run_trial, time_methods
from lifilab.studies.results import Row, confidence_rows, save_figures
from lifilab.support.arrays import FloatArray
from lifilab.support.outputs import StrPath
from lifilab.support.progress import Progress, silent

TRIALS, QUICK_TRIALS = 30, 3
_PERCENTILES = range(5, 101, 5)
_CURVE_POINTS = 30


def run(
    folder: Path,
    *,
    rig: StrPath | Rig = "mmbp-cell",
    quick: bool = False,
    seed: int = 0,
    scheduler: str | None = None,
    figure_format: str = "png",
    progress: Progress = silent,
) -> list[Row]:
    """Draw the figures into `folder`, and return their numbers."""
    rig = simulated_twin(load_rig(rig))  # Even a real bench's rig is only simulated.
    # First, while nothing else runs. It also compiles the training loop once for every worker.
    times = time_methods(rig, seed)
    trials = run_trials(rig, QUICK_TRIALS if quick else TRIALS, seed, scheduler, progress)
    save_figures(draw_figures(trials, times), folder, figure_format)
    rows = [*_paper_rows(), *_curve_rows(trials)]
    rows += [Row("time", name, stage, seconds, "s") for (name, stage), seconds in times.items()]
    for protocol in (PAPER_PROTOCOL, HELD_OUT):
        for name, misses in outcomes(trials, protocol).items():
            rows += _error_rows(name, protocol, misses)
        for name in SETS:
            errors_cm = 100 * sweep_errors(trials, name, protocol)
            for size, samples in zip(HIDDEN_SIZES, errors_cm.T, strict=True):
                rows += confidence_rows("hidden-size", f"{name}-{protocol}", size, samples, "cm")
    return sorted(rows, key=lambda row: (row.figure, row.series))


def run_trials(
    rig: Rig, count: int, seed: int = 0, scheduler: str | None = None, progress: Progress = silent
) -> list[Trial]:
    """Each trial has the same room, with new noise, first weights and arbitrary points."""
    jobs = [(rig, int(each)) for each in np.random.SeedSequence(seed).generate_state(count)]
    return list(run_jobs(run_trial, jobs, scheduler=scheduler, progress=progress, task="Trials"))


def _error_rows(name: str, protocol: str, misses: FloatArray) -> Iterator[Row]:
    statistics = [error_statistics(errors) for errors in distances(misses)]
    samples = {
        "mean": [trial.mean_m for trial in statistics],
        "x": np.nanmean(abs(misses[..., 0]), axis=1),
        "y": np.nanmean(abs(misses[..., 1]), axis=1),
        "p80": [trial.p80_m for trial in statistics],
        "max": [trial.max_m for trial in statistics],
        "under-5-cm": [trial.under_5_cm for trial in statistics],
        "not-located": [trial.not_located for trial in statistics],
    }
    for measure, values in samples.items():
        scaled = 100 * np.asarray(values)
        yield from confidence_rows(f"error-{measure}", name, protocol, scaled, _unit(measure))
    for share in _PERCENTILES:
        error_cm = 100 * float(np.nanpercentile(distances(misses), share))
        yield Row("cdf", f"{name}-{protocol}", share, error_cm, "cm")


def _curve_rows(trials: Sequence[Trial]) -> Iterator[Row]:
    for name in SETS:
        curve = np.median([trial.loss_curves[name] for trial in trials], axis=0)
        for iteration in np.unique(np.geomspace(1, len(curve), _CURVE_POINTS).round()).astype(int):
            yield Row("training-curve", name, int(iteration), float(curve[iteration - 1]), "m^2")


def _paper_rows() -> Iterator[Row]:
    for name, measures in PAPER_ERRORS.items():
        for measure, value in measures.items():
            yield Row(f"error-{measure}", name, "paper", value, _unit(measure))
    for name, preset in PRESETS.items():
        yield Row("hidden-size", f"{name}-paper", preset.hidden, PAPER_ERRORS[name]["mean"], "cm")
    for (name, stage), seconds in PAPER_TIMES_S.items():
        yield Row("time", f"{name}-paper", stage, seconds, "s")


def _unit(measure: str) -> str:
    return "%" if measure in ("under-5-cm", "not-located") else "cm"
