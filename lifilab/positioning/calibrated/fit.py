"""Fitting the lamps and the spreads together: Gauss-Newton steps on one, evidence on the other."""

from dataclasses import dataclass

import numpy as np

from lifilab.arrays import BoolArray, FloatArray
from lifilab.optics.lambertian import link_geometry
from lifilab.positioning.calibrated import lamps as col
from lifilab.positioning.calibrated.lamps import Lamps
from lifilab.positioning.calibrated.points import Points
from lifilab.positioning.calibrated.posterior import Posterior
from lifilab.positioning.calibrated.spreads import Spreads
from lifilab.progress import Progress, Step

FOV_MARGIN_DEG = 4.0
_ROUNDS = 30
_SETTLED = 0.03
_OUTLIER = 3.0
_IGNORED = 1e4


@dataclass(frozen=True, eq=False)
class Fit:
    lamps: Lamps
    posterior: Posterior
    points: Points


def fit_lamps(
    points: Points, prior: Lamps, spreads: Spreads, fov_deg: float, progress: Progress
) -> Fit:
    lamps, observed = prior, np.sqrt(points.rss)
    poses = points.positions_m, points.normals
    ignored = np.isnan(observed) | _out_of_view(points, prior, fov_deg)
    observed, dark = np.nan_to_num(observed), points.dark
    expected = prior.roots(*poses)
    variance, noise = (0.02 + 0.08 * expected) ** 2, (0.01 + 0.03 * expected) ** 2
    fitted = expected
    for done in range(_ROUNDS):
        roots, slopes = lamps.linearise(*poses)
        errors = np.where(dark, np.minimum(observed - expected, 0), observed - expected)
        doubt = _outlier_doubt(errors, variance) + _IGNORED * ignored
        values, floor_doubt = _below_floor(observed, fitted, noise + doubt)
        targets = np.where(dark, values, observed) - roots
        targets += np.einsum("lnk,lk->ln", slopes, lamps.values - prior.values)
        doubt += dark * floor_doubt
        posterior = Posterior(points.positions_m, roots, slopes, targets, doubt, spreads)

        change = prior.values + posterior.parameters() - lamps.values
        lamps = lamps.moved(change * _safe_share(change, spreads))
        left_out, variance = posterior.left_out_readings()
        values, noise = np.where(dark, values, observed), posterior.noise
        expected, variance = values - left_out, np.maximum(variance - doubt, noise)
        fitted = values - posterior.pull * (noise + doubt)
        before, spreads = spreads, posterior.better_spreads()
        progress(Step("Calibrating", done + 1, _ROUNDS))
        if np.abs(spreads.logs - before.logs).max() < _SETTLED:
            break
    progress(Step("Calibrating", _ROUNDS, _ROUNDS))
    return Fit(lamps, posterior, points)


def _out_of_view(points: Points, lamps: Lamps, fov_deg: float) -> BoolArray:
    poses = points.positions_m, points.normals
    cosines = link_geometry(lamps.positions_m[:, None], lamps.axes[:, None], *poses)[1]
    dim = points.rss < 0.5 * lamps.roots(*poses) ** 2
    return dim & (cosines < np.cos(np.radians(fov_deg - FOV_MARGIN_DEG)))


def _outlier_doubt(errors: FloatArray, variance: FloatArray) -> FloatArray:
    """Extra variance that takes the pull out of a reading far from what the others predict."""
    excess = np.maximum(errors**2 / variance - _OUTLIER**2, 0)
    return np.minimum(variance * excess / 2, _IGNORED)


def _below_floor(
    floors: FloatArray, fitted: FloatArray, noise: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The value and extra variance of a plain reading that acts as "at most the floor" does.

    It matches the slope and curvature of a logistic distribution function with the noise's spread.
    """
    scale = np.sqrt(noise) / 1.7
    above = 1 / (1 + np.exp(np.clip((floors - fitted) / scale, -30, 30)))
    weight = np.maximum(above * (1 - above), above * scale / np.maximum(fitted - floors, scale) / 2)
    weight = np.maximum(weight / scale**2, 1 / _IGNORED)
    variance = np.maximum(1 / weight, noise)
    return fitted - above / scale * variance, variance - noise


def _safe_share(change: FloatArray, spreads: Spreads) -> float:
    """How much of a step stays where the linearisation holds."""
    moves = np.abs(change[:, col.PLACE]).max() / (0.15 * spreads.reach_m)
    turns = np.abs(change[:, [col.ORDER, col.EXPONENT]]).max() / 0.4
    return 1 / max(1.0, moves, turns, np.abs(change[:, col.TILT]).max() / 0.15)
