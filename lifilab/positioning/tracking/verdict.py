"""From the tracker's hypotheses to fixes, or to the reason why there are none."""

import numpy as np
from numpy.typing import NDArray

from lifilab.core.fixes import STATUS_DTYPE, Fixes, Status
from lifilab.positioning.tracking.rotations import heading_of
from lifilab.positioning.tracking.track import Estimates
from lifilab.positioning.uncertainty import r95
from lifilab.support.arrays import BoolArray

LOST_BEYOND_M = 1.5
"""A track whose r95 has grown past this gives no position."""
_TEMPERING = 0.5  # Readings are less independent than the model says, so their evidence is halved.
_DISTANT_M = 1.0
_MOST_ELSEWHERE = 0.02
_KNOWN_HEADING_RAD = np.radians(20)


def blend(hypotheses: list[Estimates]) -> tuple[Estimates, BoolArray]:
    """The likeliest hypothesis at each row, moved and widened by those near it.

    Also returns (rows,), whether a distant hypothesis is still likely.
    """
    if len(hypotheses) == 1:
        only = hypotheses[0]
        return only, np.zeros(len(only.state), bool)
    every = Estimates._make(np.stack(column, axis=1) for column in zip(*hypotheses, strict=True))
    likeliest = np.arange(len(every.state)), every.log_evidence.argmax(axis=1)
    best = Estimates._make(column[likeliest] for column in every)
    log_evidence = np.nan_to_num(every.log_evidence)
    weights = np.exp(_TEMPERING * (log_evidence - log_evidence[likeliest][:, None]))
    weights /= weights.sum(axis=1, keepdims=True)
    apart_m = np.linalg.norm(every.position_m - best.position_m[:, None], axis=2)
    distant = apart_m > np.maximum(_DISTANT_M, r95(best.covariance_m2))[:, None]
    ambiguous = (weights * distant).sum(axis=1) > _MOST_ELSEWHERE
    weights = weights * ~distant / (weights * ~distant).sum(axis=1, keepdims=True)

    position_m = np.vecmat(weights, every.position_m)
    off = every.position_m - position_m[:, None]
    spread = every.covariance_m2 + off[..., :, None] * off[..., None, :]
    turn = heading_of(every.rotation @ best.rotation[:, None].mT)
    return best._replace(
        position_m=position_m,
        covariance_m2=np.einsum("rh,rhij->rij", weights, spread),
        heading_sd_rad=np.sqrt(np.vecdot(weights, every.heading_sd_rad**2 + turn**2)),
    ), ambiguous


def fixes_of(estimates: Estimates, ambiguous: BoolArray) -> Fixes:
    """A row that is ambiguous, or whose track is lost, is NaN."""
    radius_m = r95(estimates.covariance_m2)
    lost = ~(radius_m < LOST_BEYOND_M) | np.isinf(estimates.log_evidence)
    status = np.where(estimates.left_out.all(axis=1), Status.COASTING.value, Status.OK.value)
    status = np.select([ambiguous, lost], [Status.AMBIGUOUS.value, Status.NO_FIT.value], status)
    blank = np.where(ambiguous | lost, np.nan, 0)
    known = estimates.heading_sd_rad < _KNOWN_HEADING_RAD
    return Fixes(
        position_m=estimates.position_m + blank[:, None],
        covariance_m2=estimates.covariance_m2 + blank[:, None, None],
        r95_m=radius_m + blank,
        status=status.astype(STATUS_DTYPE),
        normal=estimates.facing[..., 2] + blank[:, None],
        heading_rad=np.where(known, heading_of(estimates.facing), np.nan) + blank,
    )


def no_fixes(status: NDArray[np.str_]) -> Fixes:
    """For rows that come before any track, in the same columns as `fixes_of` gives."""
    vectors, numbers = np.full((2, len(status), 3), np.nan), np.full((2, len(status)), np.nan)
    covariance_m2 = np.full((len(status), 3, 3), np.nan)
    return Fixes(
        vectors[0], covariance_m2, numbers[0], status, normal=vectors[1], heading_rad=numbers[1]
    )
