"""The GM-LSTM paper's Figures 2a, 2b and 3, and what prediction is worth to several users."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lifilab.mobility.gauss_markov import GaussMarkovWalk
from lifilab.mobility.hybrid import LstmAlone
from lifilab.mobility.state_predictors import StatePredictor
from lifilab.mobility.states import HORIZONS, STEP_S, Area
from lifilab.network.handover import Policy
from lifilab.network.vcsel_link import VcselLink
from lifilab.nn import require_torch
from lifilab.parallel import require_cluster, run_jobs
from lifilab.rig.files import load_rig
from lifilab.studies.gm_lstm_figures import draw_figures
from lifilab.studies.gm_lstm_trials import (
    Predictors,
    Scores,
    ServiceCase,
    fit_on_walks,
    prediction_trial,
    run_cases,
    service_trial,
)
from lifilab.studies.results import Row, confidence_rows, save_figures
from lifilab.support.progress import Progress, silent
from lifilab.support.registry import STATE_PREDICTOR, method_class, method_names


class Size(NamedTuple):
    """Confidence intervals are over `batches`, each of `users` walks or one room for `slots`."""

    training_walks: int
    epochs: int
    batches: int
    users: int
    slots: int


FULL = Size(training_walks=4000, epochs=5, batches=20, users=200, slots=1200)
QUICK = Size(training_walks=1000, epochs=3, batches=6, users=100, slots=200)
WALK_STEPS = 120
TRACE_SLOTS = 150
HORIZONS_S = tuple(round(STEP_S * step, 6) for step in range(1, HORIZONS + 1))
SPEEDS_M_PER_S = (0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6)
CLEAR = ServiceCase(blockage=False)
SWEEPS: dict[str, dict[Any, ServiceCase]] = {
    "": {"clear": CLEAR, "blockage": ServiceCase()},
    "-vs-horizon": {s: ServiceCase(ahead=steps) for steps, s in enumerate(HORIZONS_S, 1)},
    "-vs-margin": {db: CLEAR._replace(policy=Policy(margin_db=db)) for db in (0, 0.5, 1, 2, 3, 6)},
    "-vs-hysteresis": {
        db: ServiceCase(policy=Policy(hysteresis_db=db)) for db in (0, 3, 6, 12, 20)
    },
    "-vs-users": {users: ServiceCase(users) for users in (1, 2, 4, 8)},
}
UNITS = {
    "rmse": "uW/W",
    "position-rmse": "cm",
    "orientation-rmse": "deg",
    "throughput": "Gbit/s",
    "rate-spread": "Gbit/s",
    "outages": "slots per user-minute",
    "handovers": "per user-minute",
}
# Each part draws from a stream of its own, so no test walk is a training walk.
_TRAINING, _PREDICTION, _SERVICE, _TRACE = range(4)


def run(
    folder: Path,
    *,
    quick: bool = False,
    seed: int = 0,
    scheduler: str | None = None,
    figure_format: str = "png",
    progress: Progress = silent,
) -> list[Row]:
    """Draw the figures into `folder`, and return their numbers."""
    require_torch("the gm-lstm study")
    require_cluster(scheduler)
    size, link = QUICK if quick else FULL, VcselLink(load_rig("vcsel-room"))
    model = GaussMarkovWalk(link.rig.room.area_m)
    stream = np.random.default_rng([seed, _TRAINING])
    walks = model.walks(size.training_walks, WALK_STEPS, seed=stream)
    # Always here: a worker with another processor or a GPU would train another network.
    jobs = [(predictor, walks) for predictor in new_predictors(model.area_m, size.epochs, seed)]
    fitted = run_jobs(fit_on_walks, jobs, progress=progress, task="training")
    predictors = {predictor.method: predictor for predictor in fitted}

    study = _Study(link, model, predictors, size, seed, scheduler, progress)
    rows = [*study.prediction_rows(), *study.trace_rows(), *study.service_rows()]
    save_figures(draw_figures(rows), folder, figure_format)
    return rows


def new_predictors(area_m: Area, epochs: int, seed: int) -> list[StatePredictor]:
    """One unfitted state predictor of each method."""
    kinds = [method_class(STATE_PREDICTOR, name) for name in method_names(STATE_PREDICTOR)]
    return [
        kind(area_m, seed, epochs=epochs) if issubclass(kind, LstmAlone) else kind(area_m, seed)
        for kind in kinds
    ]


@dataclass(frozen=True)
class _Study:
    link: VcselLink
    model: GaussMarkovWalk
    predictors: Predictors
    size: Size
    seed: int
    scheduler: str | None
    progress: Progress

    def prediction_rows(self) -> Iterator[Row]:
        cases = [(self.size.users, pace) for pace in (None, *SPEEDS_M_PER_S)]
        mixed, *by_speed = self._batches(prediction_trial, cases, _PREDICTION, "predicting")
        for column, horizon_s in enumerate(HORIZONS_S):
            yield from _error_rows("-vs-horizon", horizon_s, mixed, column)
            suffix = f"-vs-speed-{1000 * horizon_s:.0f}ms" if column else "-vs-speed"
            for speed, batches in zip(SPEEDS_M_PER_S, by_speed, strict=True):
                yield from _error_rows(suffix, speed, batches, column)

    def trace_rows(self) -> Iterator[Row]:
        services = run_cases(
            self.link, self.model, self.predictors, [CLEAR], TRACE_SLOTS, [self.seed, _TRACE]
        )
        for series, (service,) in services.items():
            for slot, rate_bps in enumerate(service.throughput_bps[:, 0].tolist()):
                yield Row("rate-vs-time", series, round(slot * STEP_S, 6), rate_bps / 1e9, "Gbit/s")

    def service_rows(self) -> Iterator[Row]:
        cases = list(dict.fromkeys(s for sweep in SWEEPS.values() for s in sweep.values()))
        (batches,) = self._batches(
            service_trial, [(cases, self.size.slots)], _SERVICE, "serving users"
        )
        for suffix, sweep in SWEEPS.items():
            for x, case in sweep.items():
                yield from _mean_rows(suffix, x, batches, cases.index(case))

    def _batches(
        self, trial: Callable[..., Scores], cases: Sequence[tuple[Any, ...]], stream: int, task: str
    ) -> list[list[Scores]]:
        """For each case, the scores of each batch."""
        count = self.size.batches
        jobs = [
            (self.link, self.model, self.predictors, *case, [self.seed, stream, number, batch])
            for number, case in enumerate(cases)
            for batch in range(count)
        ]
        scores = list(
            run_jobs(trial, jobs, scheduler=self.scheduler, progress=self.progress, task=task)
        )
        return [scores[start : start + count] for start in range(0, len(scores), count)]


def _mean_rows(suffix: str, x: float | str, batches: list[Scores], column: int) -> Iterator[Row]:
    for series, measures in batches[0].items():
        for measure in measures:
            samples = [batch[series][measure][column] for batch in batches]
            yield from confidence_rows(measure + suffix, series, x, samples, UNITS[measure])


def _error_rows(suffix: str, x: float, batches: list[Scores], column: int) -> Iterator[Row]:
    yield from _mean_rows(suffix, x, batches, column)
    # All series see the same walks, so their ratio is known far better than either.
    for series in batches[0]:
        ratios = [batch[series]["rmse"][column] / batch["gm"]["rmse"][column] for batch in batches]
        yield from confidence_rows("rmse-ratio" + suffix, series, x, ratios, "of gm")
