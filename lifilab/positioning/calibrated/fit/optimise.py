"""Gauss-Newton steps on the lamps, in turn with marginal-likelihood steps on the priors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lifilab.optics.lambertian import UP, link_geometry
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.fit.points import SurveyPoints
from lifilab.positioning.calibrated.fit.posterior import Design, Posterior
from lifilab.positioning.calibrated.model import lamps as param
from lifilab.positioning.calibrated.model.hyperparameters import Hyperparameters
from lifilab.positioning.calibrated.model.lamps import Lamps
from lifilab.support.arrays import BoolArray, FloatArray
from lifilab.support.progress import Progress, Step


@dataclass(frozen=True, eq=False)
class Fit:
    """The model linearised about `lamps`, which is all that its posterior needs.

    `targets` (LEDs, points) are the readings as `sqrt_rss`. The two extra variances are what takes
    the weight from an outlying reading and from a misplaced point.
    """

    lamps: Lamps
    prior: Lamps
    hyper: Hyperparameters
    points: SurveyPoints
    targets: FloatArray
    extra_variance: FloatArray
    extra_position_variance: FloatArray

    @cached_property
    def posterior(self) -> Posterior:
        design = self.design(self.points.positions_m, self.points.normals)
        return Posterior(design, *self._linearised(design), self.hyper)

    def _linearised(self, design: Design) -> tuple[FloatArray, FloatArray, FloatArray]:
        targets = self.targets - design.sqrt_rss
        targets += design.change(self.lamps.parameters - self.prior.parameters)
        return targets, self.extra_variance, self.extra_position_variance

    def moments(self, design: Design, step: FloatArray) -> tuple[FloatArray, ...]:
        """At new places: the mean after a `step`, its variance, and those of the gain and warp."""
        posterior = self.posterior
        mean = design.sqrt_rss + posterior.fields(design) + design.change(step)
        return mean, posterior.variance(design), *posterior.shared_field_variances(design)

    def residuals(self) -> FloatArray:
        """(LEDs, points): how far a reading is above what all the others predict, as a share."""
        expected = self.targets - self.posterior.left_out_readings()[0]
        shares = self.points.rss / np.maximum(expected, const.MIN_SQRT_RSS) ** 2
        return np.where(self.points.lit, shares - 1, np.nan)

    def design(self, positions_m: FloatArray, normals: FloatArray | None = None) -> Design:
        return Design(positions_m, *self.lamps.linearise(positions_m, normals))

    def newton_step(self) -> FloatArray:
        """(LEDs, PARAMETERS): from `lamps` to the posterior's mean."""
        return self.prior.parameters + self.posterior.parameters() - self.lamps.parameters


def unfitted(prior: Lamps, hyper: Hyperparameters, height_m: float) -> Fit:
    """The prior by itself: a fit to one point at which nothing was read."""
    place = np.append(prior.positions_m[:, :2].mean(axis=0), height_m)[None]
    nothing = np.full_like(prior.sqrt_rss(place), np.nan)
    one, floors = np.ones(1, int), np.zeros(len(nothing))
    points = SurveyPoints(place, np.array([UP]), nothing, nothing, one, one, floors)
    ignored = np.full(nothing.shape, const.IGNORED_VARIANCE)
    return Fit(prior, prior, hyper, points, prior.sqrt_rss(place), ignored, np.zeros(1))


def fit_lamps(
    points: SurveyPoints,
    prior: Lamps,
    hyper: Hyperparameters,
    fov_deg: float | None,
    progress: Progress,
    *,
    walk: bool = False,
    kind: type[Fit] = Fit,
    rounds: int = const.MAX_ROUNDS,
) -> Fit:
    """On a `walk`, the points' (x, y) are only first guesses, and are fitted too.

    `fov_deg` is None where the lamps themselves allow for the field of view.
    """
    ignored = np.isnan(points.rss) | (fov_deg is not None and _out_of_view(points, prior, fov_deg))
    observed, censored, lamps = np.sqrt(np.nan_to_num(points.rss)), points.censored, prior
    fitted = expected = prior.sqrt_rss(points.positions_m, points.normals)
    variance, noise = (np.polyval(sd, expected) ** 2 for sd in const.FIRST_ERROR_AND_NOISE)
    loose = np.full(len(points), walk * (const.WALK_POSITION_SD * hyper.drop_m) ** 2)
    for done in range(rounds):
        errors = np.where(censored, np.minimum(observed - expected, 0), observed - expected)
        extra = _outlier_variance(errors, variance) + const.IGNORED_VARIANCE * ignored
        bounds, bound_variance = _censored_as_gaussian(observed, fitted, noise + extra)
        targets, extra = np.where(censored, bounds, observed), extra + censored * bound_variance
        fit = kind(lamps, prior, hyper, points, targets, extra, loose)
        posterior, step = fit.posterior, fit.newton_step()

        damping = _damping(step, hyper.reach_m)
        lamps, noise = lamps.stepped(damping * step), posterior.noise
        gradient = posterior.likelihood_gradient()
        hyper = hyper.updated(gradient)
        left_out, variance = posterior.left_out_readings()
        expected, variance = targets - left_out, np.maximum(variance - extra, noise)
        fitted = targets - posterior.alpha * (noise + extra)
        if walk:
            limit = const.MAX_WALK_STEP * hyper.reach_m
            moves = np.clip(damping * posterior.displacements()[0], -limit, limit)
            points = replace(points, positions_m=points.positions_m + moves @ np.eye(2, 3))
        else:
            loose = _misplaced_variance(posterior)
        progress(Step("Calibrating", done, const.MAX_ROUNDS))
        if damping == 1 and gradient.gain(hyper.log_sds - fit.hyper.log_sds) < const.CONVERGED:
            break
    progress(Step("Calibrating", const.MAX_ROUNDS, const.MAX_ROUNDS))
    return fit


def _misplaced_variance(posterior: Posterior) -> FloatArray:
    """Frees the position of a point that the others place far from its coordinates."""
    errors, covariances = posterior.left_out_points()
    sigmas = np.sqrt(np.abs(np.einsum("ni,nij,nj->n", errors, np.linalg.inv(covariances), errors)))
    misplaced = sigmas > max(const.MISPLACED_MEDIANS * np.median(sigmas), const.OUTLIER_SIGMAS)
    return misplaced * const.MISPLACED_SD**2 * np.sum(errors**2, axis=1)


def _out_of_view(points: SurveyPoints, lamps: Lamps, fov_deg: float) -> BoolArray:
    poses = points.positions_m, points.normals
    cosines = link_geometry(lamps.positions_m[:, None], lamps.axes[:, None], *poses)[1]
    dim = points.rss < const.CUT_OFF_SHARE * lamps.sqrt_rss(*poses) ** 2
    return dim & (cosines < np.cos(np.radians(fov_deg - const.FOV_MARGIN_DEG)))


def _outlier_variance(errors: FloatArray, variance: FloatArray) -> FloatArray:
    """Extra variance that takes the weight from a reading far from what the others predict."""
    excess = np.maximum(errors**2 / variance - const.OUTLIER_SIGMAS**2, 0)
    return np.minimum(variance * excess / 2, const.IGNORED_VARIANCE)


def _censored_as_gaussian(
    floors: FloatArray, fitted: FloatArray, noise: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The value and extra variance of a plain reading that acts as "at most the floor" does.

    It matches the slope and curvature of a logistic distribution function with the noise's spread.
    """
    scale = np.sqrt(noise) / const.LOGISTIC_SD
    above = (1 + np.tanh((fitted - floors) / (2 * scale))) / 2
    weight = np.maximum(above * (1 - above), above * scale / np.maximum(fitted - floors, scale) / 2)
    weight = np.maximum(weight / scale**2, 1 / const.IGNORED_VARIANCE)
    variance = np.maximum(1 / weight, noise)
    return fitted - above / scale * variance, variance - noise


def _damping(step: FloatArray, reach_m: float) -> float:
    """The share of a step that stays where the linearisation holds."""
    moves = np.abs(step[:, param.POSITION]).max() / (const.MAX_LED_STEP * reach_m)
    powers = np.abs(step[:, [param.ORDER, param.EXPONENT]]).max() / const.MAX_ORDER_STEP
    return 1 / max(1.0, moves, powers, np.abs(step[:, param.TILT]).max() / const.MAX_TILT_STEP_RAD)
