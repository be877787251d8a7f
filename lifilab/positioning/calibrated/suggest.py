"""Where to measure next."""

import numpy as np

from lifilab.positioning.calibrated import spreads as terms
from lifilab.positioning.calibrated.fit import Fit
from lifilab.positioning.calibrated.lamps import ACROSS
from lifilab.positioning.calibrated.spreads import noise_terms
from lifilab.support.arrays import FloatArray


def most_useful(fit: Fit, candidates_m: FloatArray, count: int) -> list[int]:
    """The candidates that most lower the model's share of the squared error over all of them.

    Each is chosen as if those before it had been measured.
    """
    posterior = fit.posterior
    roots, slopes = fit.lamps.linearise(candidates_m)
    covariance = posterior.covariances(candidates_m, roots, slopes)
    noise = np.einsum("kln,kl->ln", noise_terms(roots), fit.spreads.reading_noise())
    noise += 1e4 * (roots**2 <= fit.points.floors[:, None])
    moves = slopes[..., ACROSS]
    weighted = moves / (noise + np.einsum("lnn->ln", covariance))[..., None]
    information = np.einsum("lni,lnj->nij", weighted, moves) + np.eye(2) / fit.spreads.reach_m**2
    # How far a fix moves for an error in each root, squared.
    leverage = np.sum(np.einsum("nij,lnj->lni", np.linalg.inv(information), weighted) ** 2, axis=2)
    flicker, placing, _ = posterior.variances[terms.POINT]
    noise += flicker * roots**2 / 4 + placing * np.sum(moves**2, axis=2)
    chosen: list[int] = []
    for _ in range(count):
        variance = np.einsum("lnn->ln", covariance) + noise
        gains = np.sum(
            np.einsum("ln,lnm,lnm->lm", leverage, covariance, covariance) / variance, axis=0
        )
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        column = covariance[:, :, best]
        covariance = covariance - column[..., None] * (column / variance[:, best, None])[:, None]
    return chosen
