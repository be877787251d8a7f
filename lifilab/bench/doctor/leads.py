"""Finding two swapped leads, which light the right tones in the wrong places."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from lifilab.bench.doctor.report import Report
from lifilab.bench.measurement import by_signal, nominal_rss
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.positioning.estimator import Estimator
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray

SUBJECT = "leads"
# Standard deviations of log RSS. With no model: of an LED's gain, and of all else.
_NOMINAL_ERRORS = (0.25, 0.08)
_DRIFT = 0.04  # Since a model was trained, as the lamps are warmer or colder.
_SHARED_ERROR = 0.2  # All the light may have changed together, as with a dusty detector.
_FAINT = 0.03  # Of the brightest signal. Below this, reflections matter more than the LED does.
_DECISIVE = 12.0  # A difference in chi-squared that makes one wiring 400 times as likely.
_MOST_SIGNALS = 12  # The brightest, since pairs grow with the square.
_CANDIDATES_A_SIDE = 120
_PAIRS_SHOWN = 4


def judge_leads(
    report: Report,
    rig: Rig,
    rss: FloatArray,
    places_m: Sequence[FloatArray],
    model: Estimator | None,
) -> None:
    """Compare the wiring as stated with each swap of two signals.

    `rss` is (places, columns). With no `places_m` it has one row, which the model may place
    wherever it fits best.
    """
    names, spots_m = list(rig.signals), np.array(places_m) if len(places_m) else _floor(rig)
    expected, errors = nominal_rss(rig, spots_m), _NOMINAL_ERRORS
    if model:
        expected, error = _modelled_rss(rig, model, spots_m)
        errors = 0.0, math.hypot(error, _DRIFT)
    expected = expected.reshape(-1, len(rss), len(names))
    measured = by_signal(rig, rss)
    known = np.flatnonzero(np.isfinite(measured).all(axis=0) & np.isfinite(expected[0]).all(axis=0))
    used = np.sort(known[np.argsort(-measured.max(axis=0)[known])][:_MOST_SIGNALS])
    if len(used) < 2:
        return
    measured, expected = _log(measured[:, used]), _log(expected[..., used])
    weights = np.linalg.inv(_covariance(len(measured), len(used), *errors))

    def misfit(order: Sequence[int]) -> float:
        residuals = (measured[:, order] - expected).reshape(len(expected), -1)
        return float(((residuals @ weights) * residuals).sum(axis=1).min())

    stated, gains = misfit(range(len(used))), {}
    for first, second in itertools.combinations(range(len(used)), 2):
        order = list(range(len(used)))
        order[first], order[second] = second, first
        gains[f"{names[used[first]]} and {names[used[second]]}"] = stated - misfit(order)
    best = max(gains.values())
    # A shadow fits no wiring well, and must not pass for the one that it happens to be nearest.
    if best > _DECISIVE * max((stated - best) / (len(used) - 1), 1):
        likely = [pair for pair, gain in gains.items() if gain > best - _DECISIVE / 2]
        report.add("error", SUBJECT, f"the leads of {', or of '.join(likely)} seem to be swapped")
    elif stated > measured.size + 2 * _DECISIVE:
        advice = "check the places, the LEDs' positions and their leads"
        report.add("warning", SUBJECT, f"the light is not as expected here; {advice}")
    elif alike := [pair for pair, gain in gains.items() if gain > -_DECISIVE / 2]:
        report.add(
            "warning",
            SUBJECT,
            f"a swap of {', or of '.join(alike[:_PAIRS_SHOWN])} would look the same from here; "
            "give a known place that is nearer to one of them",
        )
    else:
        report.add("ok", SUBJECT, "each tone comes from the LED that the rig gives it")


def _floor(rig: Rig) -> FloatArray:
    x, y = np.meshgrid(*np.linspace(*rig.room.area_m, _CANDIDATES_A_SIDE).T)
    return np.column_stack([x.ravel(), y.ravel(), np.full(x.size, rig.receiver.height_m)])


def _modelled_rss(rig: Rig, model: Estimator, places_m: FloatArray) -> tuple[FloatArray, float]:
    """(places, signals) in the rig's own volts, and their usual error as a share of them.

    A signal that the model lacks is NaN.
    """
    if (calibrated := model.light_model) is None:
        raise InputError(f"this {model.method} model knows no LED positions", setting="model")
    light, columns = calibrated.predict_light(places_m), rig.layout().columns
    scale = calibrated.as_trained(Readings(columns, np.ones((1, len(columns))))).rss
    known = dict(zip(map(str.casefold, calibrated.names_), (light.rss / scale).T, strict=True))
    rss = [known.get(name.casefold(), np.full(len(places_m), np.nan)) for name in columns]
    error = np.sqrt(np.nanmean((light.model_sd / np.exp(_log(light.rss))) ** 2))
    return np.reshape(rss, (-1, len(rig.signals), len(places_m))).sum(axis=0).T, float(error)


def _log(rss: FloatArray) -> FloatArray:
    return np.log(rss + _FAINT * np.nanmax(rss, axis=-1, keepdims=True) + np.finfo(float).tiny)


def _covariance(places: int, signals: int, gain_error: float, other_error: float) -> FloatArray:
    """Of log RSS, flattened from (places, signals). A gain's error is the same at every place."""
    same_signal = np.kron(np.ones((places, places)), np.eye(signals))
    same_place = np.kron(np.eye(places), np.ones((signals, signals)))
    own = np.eye(places * signals)
    return gain_error**2 * same_signal + _SHARED_ERROR**2 * same_place + other_error**2 * own
