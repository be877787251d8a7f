"""Fitting the lamps and the spreads together: Gauss-Newton steps on one, evidence on the other."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lifilab.optics.lambertian import UP, link_geometry
from lifilab.positioning.calibrated import lamps as col
from lifilab.positioning.calibrated.lamps import Lamps
from lifilab.positioning.calibrated.points import SurveyPoints
from lifilab.positioning.calibrated.posterior import Posterior
from lifilab.positioning.calibrated.spreads import Spreads
from lifilab.support.arrays import BoolArray, FloatArray
from lifilab.support.progress import Progress, Step

FOV_MARGIN_DEG = 4.0
_ROUNDS = 30
_SETTLED = 0.03
_OUTLIER = 3.0
_IGNORED = 1e4
_ASTRAY = 4.0  # Times the median point's error.
_WALK_SLACK = 5.0  # In LED heights: as good as no knowledge of where a point is.


@dataclass(frozen=True, eq=False)
class Fit:
    """The model linearised about `lamps`, which is all that its posterior needs."""

    lamps: Lamps
    prior: Lamps
    spreads: Spreads
    points: SurveyPoints
    targets: FloatArray
    doubt: FloatArray
    slack: FloatArray

    @cached_property
    def posterior(self) -> Posterior:
        positions = self.points.positions_m
        roots, slopes = self.lamps.linearise(positions, self.points.normals)
        targets = self.targets - roots
        targets += np.einsum("lnk,lk->ln", slopes, self.lamps.values - self.prior.values)
        return Posterior(positions, roots, slopes, targets, self.doubt, self.slack, self.spreads)

    def remaining_step(self) -> FloatArray:
        return self.prior.values + self.posterior.parameters() - self.lamps.values

    def left_out_sigmas(self) -> FloatArray:
        """How many standard deviations each point is from where the others place it."""
        errors, covariances = self.posterior.left_out_points()
        sizes2 = np.sum(errors * np.linalg.solve(covariances, errors[..., None])[..., 0], axis=1)
        return np.sqrt(np.abs(sizes2))


def unfitted(prior: Lamps, spreads: Spreads, height_m: float) -> Fit:
    """The prior by itself: a fit to one point at which nothing was read."""
    nothing = np.full((len(prior.axes), 1), np.nan)
    place = np.append(prior.positions_m[:, :2].mean(axis=0), height_m)[None]
    one, floors = np.ones(1, int), np.zeros(len(nothing))
    points = SurveyPoints(place, np.array([UP]), nothing, nothing, one, one, floors)
    doubt = np.full(nothing.shape, _IGNORED)
    return Fit(prior, prior, spreads, points, prior.roots(place), doubt, np.zeros(1))


def fit_lamps(
    points: SurveyPoints,
    prior: Lamps,
    spreads: Spreads,
    fov_deg: float,
    progress: Progress,
    *,
    walk: bool = False,
) -> Fit:
    """On a `walk`, the points' (x, y) are only first guesses, and are fitted too."""
    ignored = np.isnan(points.rss) | _out_of_view(points, prior, fov_deg)
    observed, dark, lamps = np.sqrt(np.nan_to_num(points.rss)), points.dark, prior
    fitted = expected = prior.roots(points.positions_m, points.normals)
    variance, noise = (0.02 + 0.08 * expected) ** 2, (0.01 + 0.03 * expected) ** 2
    slack = np.full(len(points), walk * (_WALK_SLACK * spreads.drop_m) ** 2)
    for done in range(_ROUNDS):
        errors = np.where(dark, np.minimum(observed - expected, 0), observed - expected)
        doubt = _outlier_doubt(errors, variance) + _IGNORED * ignored
        bounds, floor_doubt = _below_floor(observed, fitted, noise + doubt)
        targets, doubt = np.where(dark, bounds, observed), doubt + dark * floor_doubt
        fit = Fit(lamps, prior, spreads, points, targets, doubt, slack)
        posterior, step = fit.posterior, fit.remaining_step()

        share = _safe_share(step, spreads)
        lamps, spreads, noise = (
            lamps.moved(share * step),
            posterior.better_spreads(),
            posterior.noise,
        )
        left_out, variance = posterior.left_out_readings()
        expected, variance = targets - left_out, np.maximum(variance - doubt, noise)
        fitted = targets - posterior.pull * (noise + doubt)
        if walk:
            points = _walked(points, share * posterior.displacements()[0], spreads)
        else:
            slack = _slack_for_strays(fit)
        progress(Step("Calibrating", done, _ROUNDS))
        if share == 1 and np.abs(spreads.logs - fit.spreads.logs).max() < _SETTLED:
            break
    progress(Step("Calibrating", _ROUNDS, _ROUNDS))
    return fit


def _walked(points: SurveyPoints, moves_m: FloatArray, spreads: Spreads) -> SurveyPoints:
    limit = 0.1 * spreads.reach_m
    moves = np.pad(np.clip(moves_m, -limit, limit), ((0, 0), (0, 1)))
    return replace(points, positions_m=points.positions_m + moves)


def _slack_for_strays(fit: Fit) -> FloatArray:
    """Set loose a point that the others place far from its coordinates."""
    sigmas = fit.left_out_sigmas()
    errors = fit.posterior.left_out_points()[0]
    astray = sigmas > max(_ASTRAY * float(np.median(sigmas)), _OUTLIER)
    return astray * 25 * np.sum(errors**2, axis=1)


def _out_of_view(points: SurveyPoints, lamps: Lamps, fov_deg: float) -> BoolArray:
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
