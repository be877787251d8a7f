"""What prediction is worth in rate: the paper's Figures 5 to 7."""

import time
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from lifilab.mobility.pose.forecast import slot_of
from lifilab.network.proactive import (
    Outlook,
    cautious_problem,
    robust_problem,
    zero_forcing_problem,
)
from lifilab.network.rates import rates_ignoring_interference, tdma_rates, user_rates
from lifilab.network.zero_forcing import SOLVERS, zero_forcing
from lifilab.optics.phone import PhoneLink
from lifilab.parallel import run_jobs
from lifilab.studies.proactive_models import Case
from lifilab.studies.results import Row, confidence_rows
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress, Step

HORIZON = 2
RATE_UNIT = "nats/s/Hz"
IGNORING = "-ignoring-interference"
_PLAIN = "best-plain"  # Our predictor with the paper's admission, to tell their gains apart.
_USERS = range(2, 9)
_TRIALS_PER_JOB = 100


class _Setting(NamedTuple):
    users: int = 4
    qos_nats: float = 1.0
    peak_w: float = 1.0


_SWEEPS: dict[str, dict[float, _Setting]] = {
    "users": {users: _Setting(users=users) for users in _USERS},
    "qos": {nats: _Setting(qos_nats=nats) for nats in (0.5, 1.0, 2.0, 3.0, 4.0, 5.0)},
    "power": {watts: _Setting(peak_w=watts) for watts in (0.1, 0.3, 1.0, 3.0, 10.0)},
}


def rate_rows(
    case: Case, trials: int, seed: int, scheduler: str | None, progress: Progress
) -> list[Row]:
    """A trial is a group of test walks that no other trial of that setting shares."""
    settings = dict.fromkeys(setting for sweep in _SWEEPS.values() for setting in sweep.values())
    jobs = [
        (_part(case, start * each.users, min(start + _TRIALS_PER_JOB, trials) * each.users), each)
        for each in settings
        for start in range(0, trials, _TRIALS_PER_JOB)
    ]
    seeded = [(*job, (seed, number)) for number, job in enumerate(jobs)]
    results = run_jobs(_serve, seeded, scheduler=scheduler, progress=progress, task="sum rates")
    outcomes: dict[_Setting, list[dict[str, _Outcome]]] = defaultdict(list)
    for (_, setting), result in zip(jobs, results, strict=True):
        outcomes[setting] += result
    return [
        row
        for name, sweep in _SWEEPS.items()
        for x, setting in sweep.items()
        for row in _summary(name, x, outcomes[setting])
    ]


def solver_rows(case: Case, trials: int, progress: Progress) -> list[Row]:
    """Each solver's time on the true channel, and its sum rate's gap to the general one's."""
    channels = case.scenario.link.downlink(case.test.present[: trials * max(_USERS)])
    for solver in SOLVERS:  # So that loading and compiling are not timed.
        zero_forcing(channels[:2], solver=solver)
    rows = []
    for done, users in enumerate(_USERS, 1):
        groups = channels[: trials * users].reshape(trials, users, -1)
        timed = {name: np.array([_timed(each, name) for each in groups]).T for name in SOLVERS}
        for name, (seconds, rates) in timed.items():
            rows += confidence_rows("solver-time", name, users, seconds, "s")
            if name != "general":
                gap = np.abs(rates / timed["general"][1] - 1).max()
                rows.append(Row("solver-gap", name, users, 100 * float(gap), "%"))
        progress(Step("timing solvers", done, len(_USERS)))
    return rows


def _timed(channel: FloatArray, solver: str) -> tuple[float, float]:
    start = time.perf_counter()
    precoder = zero_forcing(channel, solver=solver)
    return time.perf_counter() - start, user_rates(channel, precoder).sum()


class _Outcome(NamedTuple):
    sum_rate: float
    ignoring_interference: float
    users_at_qos: int


def _part(case: Case, start: int, stop: int) -> Case:
    rows = slice(start, stop)
    forecasts = {method: forecast.take(rows) for method, forecast in case.forecasts.items()}
    return Case(case.scenario, case.test.take(rows), forecasts, {})


def _serve(case: Case, setting: _Setting, seed: tuple[int, int]) -> list[dict[str, _Outcome]]:
    link = PhoneLink(case.scenario.rig.with_changes(link={"peak_w": setting.peak_w}))
    rng = np.random.default_rng(seed)
    starts = range(0, len(case.test.snr), setting.users)
    return [_trial(_part(case, k, k + setting.users), link, setting.qos_nats, rng) for k in starts]


def _trial(
    group: Case, link: PhoneLink, qos_nats: float, rng: np.random.Generator
) -> dict[str, _Outcome]:
    channel = link.downlink(group.test.future[:, slot_of(HORIZON)])
    outlooks = {name: Outlook(link, f, HORIZON, rng) for name, f in group.forecasts.items()}
    plain = zero_forcing_problem(qos_nats)
    precoders = {
        "perfect": zero_forcing(channel, qos_nats),
        "stale": zero_forcing(link.downlink(group.test.present), qos_nats),
        "lstm": plain(outlooks["lstm"]),
        "cnn": plain(outlooks["cnn"]),
        _PLAIN: plain(outlooks["best"]),
        "best": cautious_problem(qos_nats)(outlooks["best"]),
        "robust": robust_problem(qos_nats)(outlooks["best"]),
    }
    rates = {
        name: (user_rates(channel, precoder), rates_ignoring_interference(channel, precoder))
        for name, precoder in precoders.items()
    } | {"tdma": (tdma_rates(channel),) * 2}
    return {
        name: _Outcome(counted.sum(), ignoring.sum(), (counted > qos_nats - 1e-6).sum())
        for name, (counted, ignoring) in rates.items()
    }


def _summary(sweep: str, x: float, trials: list[dict[str, _Outcome]]) -> list[Row]:
    rows = []
    perfect = np.array([trial["perfect"].sum_rate for trial in trials])
    for name in trials[0]:
        counted, ignoring, served = np.array([trial[name] for trial in trials]).T
        rows += confidence_rows(f"users-at-qos-vs-{sweep}", name, x, served, "users")
        # These two give up signal to avoid interference, so ignoring it says nothing of them.
        by_paper = {} if name in ("robust", "tdma") else {IGNORING: ignoring}
        for label, rates in ({"": counted} | by_paper).items():
            if name != _PLAIN or label == IGNORING:
                rows += confidence_rows(f"sum-rate-vs-{sweep}{label}", name, x, rates, RATE_UNIT)
            if name != "perfect" and sweep == "users":
                rows += confidence_rows(f"rate-gap{label}", name, x, _gaps(rates, perfect), "%")
    return rows


def _gaps(rates: FloatArray, perfect: FloatArray) -> FloatArray:
    """Samples whose mean is the gap between the two means, and whose spread is that ratio's."""
    ratio = rates.mean() / perfect.mean()
    return 100 * (1 - ratio - (rates - ratio * perfect) / perfect.mean())
