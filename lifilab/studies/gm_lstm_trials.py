"""The jobs of the GM-LSTM study. Each runs one batch of independent walks from its seed."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from lifilab.mobility.gauss_markov import Crowd, GaussMarkovWalk
from lifilab.mobility.state_predictors import StatePredictor
from lifilab.mobility.states import HISTORY, HORIZONS, POSITION, STEP_S, receiver_normal, windows
from lifilab.network.handover import Policy, Service, serve
from lifilab.network.vcsel_link import VcselLink
from lifilab.support.arrays import FloatArray

Predictors = Mapping[str, StatePredictor]
Scores = dict[str, dict[str, FloatArray]]
"""By series, then by measure."""

_WINDOWS_PER_USER = 5
_TRAINING_STRIDE = 2
_SLOTS_PER_MINUTE = 60 / STEP_S
_PACE_M_PER_S = 1.0


class ServiceCase(NamedTuple):
    """The controller decides each slot from the states of `ahead` steps before."""

    users: int = 4
    blockage: bool = True
    ahead: int = 1
    policy: Policy = Policy()


def fit_on_walks(predictor: StatePredictor, walks: FloatArray) -> StatePredictor:
    """Fit to the windows of walks (users, steps, 6)."""
    return predictor.fit(*windows(walks, stride=_TRAINING_STRIDE))


def rms_errors(link: VcselLink, futures: Mapping[str, FloatArray], truth: FloatArray) -> Scores:
    """At each horizon: of every AP's gain in µW/W, of position in cm, of the normal in degrees."""

    def measures(states: FloatArray) -> dict[str, FloatArray]:
        return {
            "rmse": link.gain(states) * (1e6 / math.sqrt(len(link.rig.leds))),
            "position-rmse": states[..., POSITION] * 100,
            "orientation-rmse": np.degrees(receiver_normal(states)),
        }

    true = measures(truth)
    return {
        series: {
            name: np.sqrt(np.square(values - true[name]).sum(axis=-1).mean(axis=0))
            for name, values in measures(future).items()
        }
        for series, future in futures.items()
    }


def prediction_trial(
    link: VcselLink,
    model: GaussMarkovWalk,
    predictors: Predictors,
    users: int,
    pace_m_per_s: float | None,
    seed: Sequence[int],
) -> Scores:
    """Each predictor's RMS errors, and the floor: those of the best guess that knows all but luck.

    Two futures from one moment differ, in mean square, by twice the variance about that guess.
    """
    rng = np.random.default_rng(seed)
    crowd = Crowd(model, users, pace_m_per_s, rng)
    cuts = [
        (crowd.walk(HISTORY), crowd.twin(rng.spawn(1)[0]).walk(HORIZONS), crowd.walk(HORIZONS))
        for _ in range(_WINDOWS_PER_USER)
    ]
    past, twin, truth = (np.concatenate(part) for part in zip(*cuts, strict=True))
    futures = {name: predictor.predict(past) for name, predictor in predictors.items()}
    scores = rms_errors(link, futures | {"floor": twin}, truth)
    scores["floor"] = {name: error / math.sqrt(2) for name, error in scores["floor"].items()}
    return scores


def run_cases(
    link: VcselLink,
    model: GaussMarkovWalk,
    predictors: Predictors,
    cases: Sequence[ServiceCase],
    slots: int,
    seed: Sequence[int],
) -> dict[str, list[Service]]:
    """Each series' service in each case. All serve the same walks."""
    users, rng = max(case.users for case in cases), np.random.default_rng(seed)
    past, truth = windows(model.walks(users, HISTORY + HORIZONS + slots - 1, _PACE_M_PER_S, rng))
    futures = {name: predictor.predict(past) for name, predictor in predictors.items()}

    @cache
    def gain(series: str, count: int, blockage: bool, ahead: int) -> FloatArray:
        future = truth if series == "perfect" else futures[series]
        states = future[:, ahead - 1].reshape(users, slots, 6)[:count].swapaxes(0, 1)
        if blockage:
            return gain(series, count, False, ahead) * ~link.blocked(states)
        return link.gain(states)

    return {
        series: [
            serve(link, gain("perfect", *view), gain(series, *view), policy)
            for *view, policy in cases
        ]
        for series in (*predictors, "perfect")
    }


def service_trial(
    link: VcselLink,
    model: GaussMarkovWalk,
    predictors: Predictors,
    cases: Sequence[ServiceCase],
    slots: int,
    seed: Sequence[int],
) -> Scores:
    """For each case: a user's throughput in Gbit/s, its spread in time, and counts a minute."""
    scores = {}
    for series, runs in run_cases(link, model, predictors, cases, slots, seed).items():
        scores[series] = {
            "throughput": np.array([run.throughput_bps.mean() for run in runs]) / 1e9,
            "rate-spread": np.array([run.throughput_bps.std(axis=0).mean() for run in runs]) / 1e9,
            "outages": np.array([run.outage.mean() for run in runs]) * _SLOTS_PER_MINUTE,
            "handovers": np.array([run.handover.mean() for run in runs]) * _SLOTS_PER_MINUTE,
        }
    return scores
