"""Where to measure next."""

import numpy as np

from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.fit.optimise import Fit
from lifilab.positioning.calibrated.model.hyperparameters import POINT, noise_shapes
from lifilab.positioning.calibrated.model.lamps import XY
from lifilab.support.arrays import FloatArray


def most_useful(fit: Fit, candidates_m: FloatArray, count: int) -> list[int]:
    """The candidates that most lower the model's share of the squared error over all of them.

    Each is chosen as if those before it had been measured.
    """
    posterior = fit.posterior
    design = fit.design(candidates_m)
    light, covariance = design.sqrt_rss, posterior.covariance(design)
    noise = np.einsum("kln,kl->ln", noise_shapes(light), fit.hyper.reading_noise())
    noise += const.IGNORED_VARIANCE * (light**2 <= fit.points.floors[:, None])
    moves = design.jacobian[..., XY]
    weighted = moves / (noise + np.einsum("lnn->ln", covariance))[..., None]
    information = np.einsum("lni,lnj->nij", weighted, moves) + np.eye(2) / fit.hyper.reach_m**2
    # How far a fix moves for an error in each reading, squared.
    leverage = np.sum(np.einsum("nij,lnj->lni", np.linalg.inv(information), weighted) ** 2, axis=2)
    gain, position, _ = posterior.variances[POINT]
    noise += gain * light**2 / 4 + position * np.sum(moves**2, axis=2)
    chosen: list[int] = []
    for _ in range(count):
        variance = np.einsum("lnn->ln", covariance) + noise
        benefits = np.sum(
            np.einsum("ln,lnm,lnm->lm", leverage, covariance, covariance) / variance, axis=0
        )
        benefits[chosen] = -1
        chosen.append(best := int(benefits.argmax()))
        column = covariance[:, :, best]
        covariance = covariance - column[..., None] * (column / variance[:, best, None])[:, None]
    return chosen
