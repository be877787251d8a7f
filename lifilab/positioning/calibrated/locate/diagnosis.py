"""Naming the likely cause of a lasting misfit, and where the receiver then really was."""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from lifilab.core.readings import Readings
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.calibration import Calibration
from lifilab.positioning.calibrated.locate.lasting import (
    SIGNALS,
    TILTS,
    Change,
    Explanation,
    Window,
)
from lifilab.positioning.calibrated.locate.newton import GAIN, Z
from lifilab.positioning.calibrated.locate.search import Solutions, best_of, is_usual
from lifilab.support.arrays import BoolArray, FloatArray, IntArray

_SHIFTS = {"left": 1, "right": -1}
_CAUSES = {
    Change(gain=const.SOLVER.gain_change_sd): "brightness",
    Change(height_m=const.HEIGHT_CHANGE_SD_M): "height",
    Change(each_signal=const.LAMP_CHANGE_SD): "lamps",
    Change(tilt_rad=const.TILT_SD): "tilt",
    Change(sway_rad=const.TILT_SD): "tilt",
}
_PRIORS = (Change(), *_CAUSES)


class Diagnosis(NamedTuple):
    """`cause` is one word, `finding` a sentence, and `sure` whether it may be told to the user.

    For each explanation that remains plausible, `places_m` (explanations, frames, 2) is where it
    puts the receiver, and `margins_m` (explanations, frames) how far off that may be.
    """

    cause: str
    finding: str
    sure: bool
    places_m: FloatArray
    margins_m: FloatArray


def solve_both_ways(calibration: Calibration, frames: Readings) -> Solutions:
    """(frames, 2): each one's best solution, and that with its signals in reverse order.

    A symmetric room fits reversed columns nearly as well, so that only this comparison shows them.
    """
    same = np.arange(len(calibration.live))
    return _best_solutions(calibration, frames, [same, same[::-1]]).T


def signs_of_change(solved: Solutions) -> tuple[BoolArray, BoolArray]:
    """Which frames fit best if something has changed, and which if their columns are reversed."""
    best, backwards = solved.T
    return ~is_usual(best), best["cost"] - backwards["cost"] > const.REVERSED_LOG_ODDS


def diagnose(
    calibration: Calibration, signals: tuple[str, ...], run: Readings, solved: Solutions
) -> Diagnosis | None:
    """From some frames of a run and `solve_both_ways` of them. None if they fit as they should."""
    best, backwards = solved.T
    window = Window(calibration, run, best["state"])
    unchanged, *rough = window.explain(_PRIORS, steps=1)
    evidence = max(each.log_evidence for each in rough)
    changed = evidence - unchanged.log_evidence > const.SUSPECT_LOG_ODDS
    if not (
        changed
        or _is_gross(unchanged)
        or _log_odds(best, backwards, window) > const.SUSPECT_LOG_ODDS
    ):
        return None
    if swapped := _swapped(calibration, signals, window, best, unchanged):
        return swapped

    unchanged, *fitted = window.explain(_PRIORS, const.LASTING_STEPS)
    tried = sorted(zip(_CAUSES.values(), fitted, strict=True), key=lambda at: -at[1].log_evidence)
    cause, likeliest = tried[0]
    if _is_gross(likeliest):
        finding = (
            "the readings do not fit the model: check the columns' names, and whether the LEDs or "
            "the receiver have changed since training"
        )
        margins = np.full((1, len(run)), calibration.table.reach_m)
        return Diagnosis("unknown", finding, True, best["state"][None, :, :2], margins)
    log_odds = likeliest.log_evidence - unchanged.log_evidence
    if log_odds < const.SUSPECT_LOG_ODDS:
        return None
    least = likeliest.log_evidence - const.PLAUSIBLE_LOG_ODDS
    plausible = [(cause, each) for cause, each in tried if each.log_evidence > least]
    sentences = {cause: _sentence(cause, each, window, signals) for cause, each in plausible[::-1]}
    causes = list(dict.fromkeys(cause for cause, _ in plausible))
    local = window.local_part(likeliest.frame_log_evidence - unchanged.frame_log_evidence)
    return Diagnosis(
        cause,
        ", or else ".join(sentences[cause] for cause in causes),
        log_odds - local > const.SURE_LOG_ODDS,
        np.array([each.states[:, :2] for _, each in plausible]),
        np.array([2 * each.spread_m for _, each in plausible]),
    )


def _best_solutions(calibration: Calibration, run: Readings, orders: list[IntArray]) -> Solutions:
    """(orders, frames): each frame's best solution, with its signals taken in each order."""
    columns = np.arange(len(run.names)).reshape(-1, len(orders[0]))
    rows = run.rows(np.tile(np.arange(len(run)), len(orders)))
    rss = np.vstack([run.rss[:, columns[:, order].ravel()] for order in orders])
    solutions = calibration.solver.search(*calibration.inputs(replace(rows, rss=rss, snr_db=None)))
    return solutions.take(best_of(solutions)).reshape(len(orders), -1)


def _log_odds(given: Solutions, other: Solutions, window: Window) -> FloatArray:
    """The log odds of other orders of the signals."""
    return (given["cost"] - other["cost"]) @ (1 / window.near)


def _swapped(
    calibration: Calibration,
    signals: tuple[str, ...],
    window: Window,
    best: Solutions,
    unchanged: Explanation,
) -> Diagnosis | None:
    """Tries the signals reversed, shifted by one, and with two of the worst-fitting exchanged."""
    same = np.arange(len(signals))
    misfits = np.sum(np.log1p(unchanged.residuals**2).reshape(-1, len(signals)), axis=0)
    orders = {"in reverse order": same[::-1]}
    orders |= {f"one place too far {side}": np.roll(same, by) for side, by in _SHIFTS.items()}
    for a, b in combinations(np.sort(np.argsort(-misfits)[: const.SWAP_SUSPECTS]).tolist(), 2):
        order = orders[f"with {signals[a]} and {signals[b]} swapped"] = same.copy()
        order[[a, b]] = b, a
    # A few frames rule out most orders.
    some = slice(None, None, len(best) // const.SWAP_SCREENING_FRAMES + 1)
    rough = _best_solutions(calibration, window.readings.rows(some), list(orders.values()))
    kept = np.array(list(orders))[np.argsort(rough["cost"].sum(axis=1))[: const.SWAPS_KEPT]]
    others = _best_solutions(calibration, window.readings, [orders[name] for name in kept])
    log_odds = _log_odds(best, others, window)
    chosen = others[log_odds.argmax()]
    # Another change may favour an order by chance, but not by much, and not with fewer outliers.
    clear = (
        log_odds.max() > const.SURE_LOG_ODDS
        and chosen["too_bright"].sum() < best["too_bright"].sum()
    )
    sound = (is_usual(chosen) | clear) & (chosen["too_bright"] == 0)
    if log_odds.max() < const.SUSPECT_LOG_ODDS or sound.mean() <= 0.5:
        return None
    finding = f"the LEDs' columns seem to be under the wrong names: {kept[log_odds.argmax()]}"
    places = others[log_odds > log_odds.max() - const.PLAUSIBLE_LOG_ODDS]["state"][..., :2]
    sure = log_odds.max() - window.local_part(best["cost"] - chosen["cost"]) > const.SURE_LOG_ODDS
    # Where the two happen to agree so far, they will not elsewhere.
    return Diagnosis(
        "columns", finding, sure, places, np.full(places.shape[:2], window.table.reach_m)
    )


def _is_gross(explanation: Explanation) -> bool:
    """Whether most frames have a reading far too bright, which no shadow explains."""
    brightest = explanation.residuals.max(axis=1)
    return len(brightest) >= const.MIN_LASTING and np.mean(brightest > const.GROSS_SIGMAS) > 0.5


def _sentence(cause: str, found: Explanation, window: Window, signals: tuple[str, ...]) -> str:
    if cause == "height":
        rise_cm = 100 * found.change[Z]
        side = "higher" if rise_cm > 0 else "lower"
        return f"the receiver's height seems {abs(rise_cm):.0f} cm {side} than in training"
    if cause == "tilt":
        tilt_rad = np.linalg.norm((found.states - window.stated)[:, TILTS], axis=1).mean()
        return (
            f"the receiver seems to have a tilt of {np.degrees(tilt_rad):.0f}° that is not stated"
        )
    if cause == "brightness":
        return f"all the light seems {_as_change(found.change[GAIN])} than in training"
    changes = found.change[SIGNALS] + found.change[GAIN]
    named = np.flatnonzero(np.abs(changes) >= np.abs(changes).max() / 2)[: const.POINTS_NAMED]
    told = ", ".join(f"{signals[led]} is {_as_change(changes[led])}" for led in named.tolist())
    return f"some lamps seem to have aged or changed since training ({told})"


def _as_change(log_gain: float) -> str:
    size = abs(np.expm1(min(log_gain, const.MAX_NAMED_LOG_GAIN)))
    return f"{size:.0%} {'brighter' if log_gain > 0 else 'dimmer'}"
