"""Training an estimator from files, as the command line and the GUI do it."""

from collections.abc import Sequence
from typing import Any

from lifilab.errors import InputError
from lifilab.positioning.alignment.lag import remove_lag
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.inputs import as_readings
from lifilab.rig.files import load_rig
from lifilab.storage import load_data, read_leds
from lifilab.storage.data import Data
from lifilab.support.outputs import StrPath
from lifilab.support.progress import Progress, silent


def training_data(
    paths: Sequence[StrPath],
    rig: StrPath | None = None,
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


def training_facts(model: Estimator) -> dict[str, Any]:
    """What a trained model found, with any warnings about the survey, as plain values."""
    facts = {"method": model.method, "leds": model.names_} | model.summary()
    if model.light_model:
        report = model.light_model.report()
        facts["warnings"] = report.warnings
        if model.light_model is model:
            facts["calibration"] = report.columns()
    return facts
