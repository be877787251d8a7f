"""From a reading's solutions to a fix with an error bar, or to the reason why there is none."""

import numpy as np

from lifilab.core.fixes import STATUS_DTYPE, Fixes, Status
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.locate.newton import GAIN, HEADING, TILT_X, TILT_Y
from lifilab.positioning.calibrated.locate.search import Search, Solutions, best_of
from lifilab.positioning.calibrated.model.receiver import rotations
from lifilab.positioning.calibrated.model.table import LightTable
from lifilab.positioning.inputs import MIN_LEDS
from lifilab.positioning.uncertainty import r95, stretched, widened
from lifilab.support.arrays import BoolArray, FloatArray, IntArray

_STATUSES = np.array(
    [Status.OK, Status.TOO_FEW_LEDS, Status.NO_FIT, Status.AMBIGUOUS, Status.BLOCKED], STATUS_DTYPE
)
_OK, _TOO_FEW, _NO_FIT, _AMBIGUOUS, _BLOCKED = range(5)


def judge(
    solutions: Solutions,
    search: Search,
    least_r95_m: float,
    room_m: FloatArray | None,
    protect: bool,
) -> tuple[Fixes, BoolArray]:
    """Each row's likeliest solution, and whether it set an LED aside as shadowed.

    With `protect`, its r95 allows for the other solutions too.
    """
    table, unknowns, detectors = search.table, search.unknowns, len(search.photodiodes)
    handicaps = const.VAGUE_TILT_HANDICAP * search.is_vaguely_tilted(solutions)
    chosen, spans = best_of(solutions, solutions["cost"] + handicaps), table.grid.spans
    best, rows = solutions.take(chosen), solutions["row"]
    covariances = search.room["inflation"] * _covariances(solutions, spans, unknowns)
    covariance = widened(covariances[chosen], least_r95_m)

    odds = np.exp(best["cost"][rows] - solutions["cost"])
    apart = solutions["state"][:, :3] - best["state"][rows, :3]
    distance2 = np.vecdot(apart, apart)
    distant = distance2 > const.AMBIGUOUS_VARIANCES * np.einsum("nii->n", covariance)[rows]
    distant &= distance2 > (const.AMBIGUOUS_DISTANCE * table.reach_m) ** 2
    verdicts = np.full(len(best), _OK)
    verdicts[rows[distant & (odds > const.AMBIGUOUS_ODDS)]] = _AMBIGUOUS
    if table.sources:
        likely = odds > np.where(distant, const.LOOK_ALIKE_ODDS, const.AMBIGUOUS_ODDS)
        verdicts[rows[likely & (distance2 > table.reach_m**2)]] = _AMBIGUOUS
    _refuse(verdicts, best, search, room_m)
    if protect:
        levels = _protection_levels(odds / (1 + odds), apart[:, :2], covariances)
        levels[chosen] = best["protection"]
        longest = levels[best_of(solutions, -np.vecdot(levels, levels))]
        covariance = stretched(covariance, longest / const.PROTECTED_RADII)

    kept = np.where(verdicts == _OK, 1, np.nan)
    state, covariance = best["state"] * kept[:, None], covariance * kept[:, None, None]
    normal = heading = None
    if search.sees_tilt:
        turned = rotations(state[:, [TILT_X, TILT_Y]], state[:, HEADING])
        normal = turned[..., 2]
        heading = np.arctan2(turned[:, 1, 0], turned[:, 0, 0]) if detectors > 1 else None
    status = _STATUSES[verdicts]
    fixes = Fixes(state[:, :3], covariance, r95(covariance), status, None, None, normal, heading)
    return fixes, best["too_dark"] > 0


def plausible_places(solutions: Solutions, table: LightTable) -> FloatArray:
    """(places, 3): the distinct positions that explain one row about equally well, best first."""
    reach_m = table.reach_m
    least_odds = const.LOOK_ALIKE_ODDS if table.sources else const.SOLVER.integrity_risk
    ranked = solutions.take(np.argsort(solutions["cost"]))
    likely = np.exp(ranked["cost"][0] - ranked["cost"]) > least_odds
    places = ranked["state"][likely, :3]
    near = np.linalg.norm(places[:, None] - places, axis=2) < const.AMBIGUOUS_DISTANCE * reach_m
    return places[~np.tril(near, -1).any(axis=1)]


def spare_readings(solutions: Solutions, unknowns: int) -> IntArray:
    """The degrees of freedom of each solution's chi-square."""
    return np.maximum(solutions["lit"] - unknowns - _freed(solutions), 0)


def _freed(solutions: Solutions) -> IntArray:
    """How many further unknowns each solution's hypothesis has."""
    return (solutions["gain_variance"] > 0) + 2 * (solutions["tilt_variance"] > 0)


def _covariances(solutions: Solutions, spans: BoolArray, unknowns: int) -> FloatArray:
    """Student's t: a covariance grows with the reading's misfit."""
    freedom = const.SOLVER.freedom
    scale = (freedom + solutions["chi2"]) / (freedom + spare_readings(solutions, unknowns))
    covariance = solutions["covariance"] * (scale[:, None, None] * np.outer(spans, spans))
    return covariance + solutions["position_variance"][:, None, None] * np.diag(spans)


def _protection_levels(
    probability: FloatArray, apart_m: FloatArray, covariances: FloatArray
) -> FloatArray:
    """(solutions, 2): how far from the best solution each could put the truth, at our risk."""
    sigmas2 = 2 * np.log(np.maximum(probability / const.SOLVER.integrity_risk, 1))
    angle = np.arctan2(apart_m[:, 1], apart_m[:, 0])
    u, v = np.cos(angle), np.sin(angle)
    along = u * u * covariances[:, 0, 0] + 2 * u * v * covariances[:, 0, 1]
    along += v * v * covariances[:, 1, 1]
    level = (sigmas2 > 0) * (np.hypot(*apart_m.T) + np.sqrt(sigmas2 * along))
    return np.column_stack([level * u, level * v])


def _refuse(verdicts: IntArray, best: Solutions, search: Search, room_m: FloatArray | None) -> None:
    """Mark the solutions that do not stand. A later cause replaces an earlier one."""
    table, unknowns = search.table, search.unknowns
    spans, dark, bright = table.grid.spans, best["too_dark"], best["too_bright"]
    spare, places = spare_readings(best, unknowns), best["state"][:, :3]
    (low, high), log_gain = table.grid.box_m, best["state"][:, GAIN]
    at_edge = (((places <= low) | (places >= high)) & spans).any(axis=1)
    fits = best["tolerant_chi2"] < const.NO_FIT_CHI2 + const.NO_FIT_CHI2_EACH * spare
    verdicts[at_edge | ~fits | (2 * bright > spare) | (dark + bright > best["lit"])] = _NO_FIT
    short = (best["agreeing"] < min(len(table.scales), MIN_LEDS)) | (best["lit"] < unknowns)
    verdicts[short] = _TOO_FEW
    verdicts[~short & (log_gain < -const.MAX_LOG_GAIN)] = _BLOCKED
    verdicts[~short & (log_gain > const.MAX_LOG_GAIN)] = _NO_FIT
    # With LEDs set aside and little left to check against, a chance fit is easy to come by.
    margins = table.outside_m(places).max(axis=1) / table.margin_m
    freed = _freed(best) + const.AGED_UNKNOWNS * (best["led_variance"] > 0)
    strained = (freed > 0) | (best["chi2"] > const.THIN_CHI2) | (margins > 1)
    doubtful = short | (strained & (best["agreeing"] - freed <= unknowns + 1))
    far = margins > const.FAR_OUTSIDE
    # Shadows pass for distance, and far out the model is vague enough to fit them loosely. With no
    # rig, the area is only as large as the survey, and sound readings stray that far.
    if room_m is not None:
        outside = ((places < room_m[0]) | (places > room_m[1]))[:, :2].any(axis=1)
        loose = (freed > 0) | ~search.fits_closely(best)
        verdicts[(verdicts == _OK) & ((outside & (margins > 1)) | (far & loose))] = _NO_FIT
    doubtful |= far
    verdicts[doubtful & (dark > 0)] = _BLOCKED
    verdicts[doubtful & (bright > 0)] = _NO_FIT
