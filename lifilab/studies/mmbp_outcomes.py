"""Trials of the MMBP experiment, scored by the paper's protocol and on held-out points."""

from collections.abc import Sequence

import numpy as np

from lifilab.studies.mmbp_trial import SETS, Trial
from lifilab.support.arrays import FloatArray

PAPER_PROTOCOL, HELD_OUT = "paper-protocol", "held-out"

# As printed in the paper: centimetres, percent and seconds.
PAPER_ERRORS = {
    "trilateration": {"mean": 14.34, "x": 10.14, "y": 8.55, "p80": 19.31, "max": 26.66},
    "even": {"mean": 1.99, "x": 1.49, "y": 0.83, "p80": 2.77, "max": 9.64, "under-5-cm": 95},
    "arbitrary": {"mean": 1.88, "x": 1.42, "y": 0.88, "p80": 2.88, "max": 5, "under-5-cm": 100},
}
PAPER_WORST_SIZE_CM = {"even": 3.35, "arbitrary": 2.64}
PAPER_TIMES_S = {
    ("even", "training"): 2.36,
    ("even", "locating"): 0.007,
    ("arbitrary", "training"): 0.403,
    ("arbitrary", "locating"): 0.005,
    ("trilateration", "locating"): 2.25,
}


def distances(misses: FloatArray) -> FloatArray:
    """The lengths of misses (..., 2)."""
    return np.linalg.norm(misses, axis=-1)


def sweep_errors(trials: Sequence[Trial], name: str, protocol: str) -> FloatArray:
    """(trials, hidden sizes): the mean error with the paper's settings for a training set."""
    means = []
    for trial in trials:
        left_out = trial.training[name] if protocol == HELD_OUT else slice(0)
        means.append(np.nanmean(np.delete(distances(trial.swept[name]), left_out, axis=1), axis=1))
    return np.array(means)


def outcomes(trials: Sequence[Trial], protocol: str) -> dict[str, FloatArray]:
    """Each method's misses, (trials, points, 2).

    The paper tests on all 100 points, and keeps the hidden size that does best on them. Held out,
    the 20 training points are not tested, and the other 80 have no say in any setting.
    """
    found = {"trilateration": np.array([trial.trilateration for trial in trials])}
    for name in SETS:
        if protocol == PAPER_PROTOCOL:
            sizes = sweep_errors(trials, name, protocol).argmin(axis=1)
            misses = [trial.swept[name][size] for trial, size in zip(trials, sizes, strict=True)]
        else:
            misses = [np.delete(trial.chosen[name], trial.training[name], 0) for trial in trials]
        found[name] = np.array(misses)
    if protocol == HELD_OUT:
        fitted = [np.delete(t.fitted_gains, t.training["even"], 0) for t in trials]
        found["trilateration-fitted"] = np.array(fitted)
    return found
