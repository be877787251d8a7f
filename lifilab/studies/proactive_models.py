"""The proactive study's data sets and models, each made once and then kept."""

import zlib
from pathlib import Path
from typing import NamedTuple

from lifilab import __version__
from lifilab.core.sequences import Sequences
from lifilab.mobility.pose.forecast import Forecast
from lifilab.mobility.pose_methods import train_on_sequences
from lifilab.mobility.sequences import Scenario, write_sequences
from lifilab.parallel import run_jobs
from lifilab.storage.models import load_model, save_model
from lifilab.storage.sequence_file import read_header, read_sequences
from lifilab.support.outputs import output_folder
from lifilab.support.progress import Progress

METHODS = ("lstm", "cnn", "best")


class Case(NamedTuple):
    """A scenario's test walks and, by method, the forecasts for them and the training losses."""

    scenario: Scenario
    test: Sequences
    forecasts: dict[str, Forecast]
    losses: dict[str, dict[str, list[float]]]


def trained_cases(
    cache: Path,
    scenarios: dict[str, Scenario],
    walks: int,
    epochs: int,
    seed: int,
    scheduler: str | None,
    progress: Progress,
) -> dict[str, Case]:
    """A `Case` for each scenario. Only what the folder `cache` lacks is simulated or trained."""
    for unfinished in output_folder(cache, []).glob(".sequences*.part.h5"):
        unfinished.unlink()
    sets = {}
    for name, scenario in scenarios.items():
        key = zlib.crc32(f"{__version__} {walks} {seed} {scenario.model_dump_json()}".encode())
        sets[name] = path = cache / f"sequences{name}-{key:08x}.h5"
        if not path.exists():
            write_sequences(path, scenario, walks, seed, scheduler=scheduler, progress=progress)

    # Training stays on this machine, which has the files. The slowest go first.
    models = {
        (name, method): data.with_name(f"{data.stem}-{method}-{epochs}-epochs.h5")
        for method in ("lstm", "best", "cnn")
        for name, data in sets.items()
    }
    jobs = [(sets[name], method, epochs, path) for (name, method), path in models.items()]
    untrained = [job for job in jobs if not job[-1].exists()]
    list(run_jobs(_train, untrained, progress=progress, task="models"))
    return {
        name: _case(scenarios[name], data, {method: models[name, method] for method in METHODS})
        for name, data in sets.items()
    }


def _train(data: Path, method: str, epochs: int, model: Path) -> None:
    save_model(train_on_sequences(data, method, epochs, read_header(data).seed), model)


def _case(scenario: Scenario, data: Path, models: dict[str, Path]) -> Case:
    test = read_sequences(data, "test")
    predictors = {method: load_model(path) for method, path in models.items()}
    forecasts = {method: predictor.predict(test.snr) for method, predictor in predictors.items()}
    return Case(scenario, test, forecasts, {method: p.losses for method, p in predictors.items()})
