"""`lifilab study mmbp`: the MMBP paper's results, redrawn on the simulated cell."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lifilab.parallel import run_jobs
from lifilab.positioning.evaluation import error_statistics
from lifilab.positioning.methods.mmbp import HIDDEN_SIZES, PRESETS
from lifilab.rig.files import load_rig
from lifilab.studies.mmbp_figures import draw_all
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
from lifilab.studies.results import Row, confidence_rows
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress

TRIALS, QUICK_TRIALS = 30, 3
_PERCENTILES = range(5, 101, 5)
_CURVE_POINTS = 30


def run(
    folder: Path, *, quick: bool, seed: int, scheduler: str | None, progress: Progress
) -> list[Row]:
    """Each trial has the same room, with new noise, first weights and arbitrary points."""
    rig = load_rig("mmbp-cell")
    # First, while nothing else runs. It also compiles the training loop once for every worker.
    times = time_methods(rig, seed)
    seeds = np.random.SeedSequence(seed).generate_state(QUICK_TRIALS if quick else TRIALS)
    jobs = [(rig, int(trial_seed)) for trial_seed in seeds]
    trials = list(run_jobs(run_trial, jobs, scheduler=scheduler, progress=progress, task="Trials"))
    draw_all(trials, times, folder)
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
