"""From a reading's best solutions to a fix, or to the reason why there is none."""

import numpy as np

from lifilab.core.fixes import STATUS_DTYPE, Fixes, Status
from lifilab.positioning.calibrated import packing as at
from lifilab.positioning.uncertainty import r95
from lifilab.support.arrays import FloatArray, IntArray

_STATUSES = np.array(
    [Status.OK, Status.TOO_FEW_LEDS, Status.NO_FIT, Status.AMBIGUOUS, Status.BLOCKED], STATUS_DTYPE
)
_OK, _TOO_FEW, _NO_FIT, _AMBIGUOUS, _BLOCKED = range(5)
_RIVAL_SHARE, _RIVAL_GAP2 = 0.15, 50  # A rival this likely, and this many variances away.


def judge(
    solutions: FloatArray, frame: FloatArray, margin_m: float, leds: int, inflation: float
) -> Fixes:
    """A covariance grows with the reading's misfit, and stretches towards a likely rival."""
    best, rival = solutions[:, 0], solutions[:, 1]
    solid = frame[at.HIGH] > frame[at.LOW]
    unknowns = int(solid.sum())
    spare = np.maximum(best[:, at.LIT] - unknowns - best[:, at.DRIFTED], 0)
    scale = inflation * (at.DOF + best[:, at.CHI2]) / (at.DOF + spare)
    covariance = best[:, at.COVARIANCE :] * scale[:, None]
    covariance[:, ::4] += inflation * best[:, at.PLACING, None] * solid
    apart = rival[:, :3] - best[:, :3]
    share = 1 / (1 + np.exp(np.minimum(rival[:, at.COST] - best[:, at.COST], 700)))
    distant = (apart * apart).sum(axis=1) > _RIVAL_GAP2 * covariance[:, ::4].sum(axis=1)
    stretch = share[:, None] * apart * (share[:, None] > 0.02)
    covariance = covariance.reshape(-1, 3, 3) + stretch[..., None] * apart[:, None]

    verdicts = (distant & (share > _RIVAL_SHARE)) * _AMBIGUOUS
    _refuse(verdicts, best, spare, frame[:, :unknowns], margin_m, min(leds, 3))
    refused, positions = verdicts != _OK, best[:, :3].copy()
    positions[refused] = covariance[refused] = np.nan
    return Fixes(positions, covariance, r95(covariance), _STATUSES[verdicts])


def _refuse(
    verdicts: IntArray,
    best: FloatArray,
    spare: FloatArray,
    frame: FloatArray,
    margin_m: float,
    needed: int,
) -> None:
    """Mark the solutions that do not stand. A later cause replaces an earlier one."""
    _, chi2, misfit, lit, agreeing, low, high, drifted = best[:, at.COST : at.PLACING].T
    unknowns, outliers = frame.shape[1], low + high
    places = best[:, :unknowns]
    at_edge = ((places <= frame[at.LOW]) | (places >= frame[at.HIGH])).any(axis=1)
    verdicts[at_edge | ~(misfit < 20 + 4 * spare) | (2 * high > spare) | (outliers > lit)] = _NO_FIT
    short = (agreeing < needed) | (lit < unknowns)
    verdicts[short] = _TOO_FEW
    if drifted.any():
        log_gain = drifted * best[:, 3]
        verdicts[log_gain < -at.MOST_DRIFT] = _BLOCKED
        verdicts[log_gain > at.MOST_DRIFT] = _NO_FIT
    if outliers.any():
        # With LEDs set aside and little left to check against, a chance fit is easy to come by.
        outside = np.maximum(frame[at.AREA_LOW] - places, places - frame[at.AREA_HIGH]).max(axis=1)
        thin = agreeing - drifted <= unknowns + 1
        doubtful = short | (thin & ((drifted > 0) | (chi2 > 12) | (outside > margin_m)))
        verdicts[doubtful & (low > 0)] = _BLOCKED
        verdicts[doubtful & (high > 0)] = _NO_FIT
