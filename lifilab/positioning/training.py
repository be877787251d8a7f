"""Training estimators as the command line and the GUI do it."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.positioning.alignment.lag import remove_lag
from lifilab.positioning.check import fit_check
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.inputs import as_readings
from lifilab.rig.files import load_rig
from lifilab.rig.rig import Rig
from lifilab.storage import load_data, read_leds
from lifilab.storage.data import Data
from lifilab.support.outputs import StrPath
from lifilab.support.progress import Progress, silent


def training_data(
    paths: Sequence[StrPath],
    rig: StrPath | Rig | None = None,
    leds: StrPath | None = None,
    names: Sequence[str] | None = None,
    columns: str | None = None,
    keep_lag: bool = False,
) -> Data:
    """`load_data`, with any lag between a track's true positions and its light taken out.

    With no path, it gives the LEDs and no readings.
    """
    if paths:
        data = load_data(paths, rig, leds, names, columns)
        return data if keep_lag else data._replace(readings=remove_lag(data.readings, data.layout))
    if leds is not None and rig is None:
        layout = read_leds(leds)
    elif rig is not None and leds is None:
        layout = load_rig(rig).layout()
    else:
        raise InputError("give DATA; or, where the LEDs' gains are known, a rig or a table of LEDs")
    return Data(as_readings(None, layout.columns), layout, layout.rig)


def train(model: Estimator, data: Data, progress: Progress = silent) -> Estimator:
    """Fit `model` to the data, under its layout and its rig."""
    try:
        return model.set_params(layout=data.layout).fit_readings(data.readings, progress)
    except InputError as error:
        if len(data.readings):
            raise
        cause = f"give DATA: {model.method} cannot learn from these LEDs alone ({error})"
        raise InputError(cause) from error


def train_together(
    estimators: Mapping[str, Estimator], survey: Readings, progress: Progress = silent
) -> tuple[dict[str, Estimator], dict[str, str]]:
    """A fitted copy of each estimator that can learn from the survey, and why each other cannot.

    Those that are told the same of the bench share one `calibrated` model, which is fitted once.
    """
    models, refusals, checks = dict[str, Estimator](), {}, {}
    for name, estimator in estimators.items():
        bench = estimator.layout, estimator.height_m, estimator.seed
        is_check = estimator.method == "calibrated" and not estimator.get_params()["solve_height"]
        try:
            if (is_check or estimator.needs_check) and bench not in checks:
                checks[bench] = fit_check(*bench, survey, progress)
            if (check := checks.get(bench)) and is_check:
                models[name] = check
            else:
                model = copy.copy(estimator)
                models[name] = model.fit_readings(survey, progress, check=check or False)
        except InputError as error:
            refusals[name] = str(error)
    return models, refusals


def training_facts(model: Estimator) -> dict[str, Any]:
    """What a trained model found, with any warnings about the survey, as plain values."""
    facts = {"method": model.method, "leds": model.names_} | model.summary()
    if model.light_model:
        report = model.light_model.report()
        facts["warnings"] = report.warnings
        if model.light_model is model:
            facts["calibration"] = report.columns()
    return facts
