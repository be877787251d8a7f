"""The exact Gaussian posterior of the linearised model.

A reading is the lamps' value, plus smooth fields and noise that belong to its LED, plus terms that
all LEDs share: common parameters, and at each point a gain, a displacement and a tilt. Its
covariance is K = B + U S U', where B has one block for each LED, S is the shared terms' prior and U
their Jacobian. Woodbury's identity inverts it at a cost that is linear in the number of LEDs.
The names follow Rasmussen and Williams, Gaussian Processes for Machine Learning: alpha is K⁻¹ y.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.model import hyperparameters as term
from lifilab.positioning.calibrated.model.hyperparameters import (
    Gradient,
    Hyperparameters,
    noise_shapes,
)
from lifilab.positioning.calibrated.model.lamps import GAIN, LEAN, PARAMETERS, XY
from lifilab.support.arrays import FloatArray

# A point's own gain, displacement (with the sign turned) and tilt act as these parameters do.
_POINT_TERMS = [GAIN, XY.start, XY.start + 1, LEAN.start, LEAN.start + 1]
_COMMON = slice(-PARAMETERS, None)  # The common parameters follow every point's terms.


@dataclass(frozen=True, eq=False)
class Design:
    """The lamps linearised at (points, 3): `sqrt_rss` is (LEDs, points), and has this Jacobian."""

    positions_m: FloatArray
    sqrt_rss: FloatArray
    jacobian: FloatArray

    def change(self, step: FloatArray) -> FloatArray:
        """Of `sqrt_rss`, to first order, for a step (LEDs, PARAMETERS)."""
        return np.matvec(self.jacobian, step)


class Posterior:
    """`targets` (LEDs, points) are the readings less the prior mean.

    `extra_variance` adds to each reading's noise, and `extra_position_variance` to each point's.
    """

    field_lengths = const.FIELD_LENGTHS

    def __init__(
        self,
        design: Design,
        targets: FloatArray,
        extra_variance: FloatArray,
        extra_position_variance: FloatArray,
        hyper: Hyperparameters,
    ) -> None:
        self.design, self.hyper, self.variances = design, hyper, hyper.variances
        self.extra_position_variance = extra_position_variance
        leds, count = targets.shape
        self.kernels = self._kernels(design, design)
        self.noise_parts = hyper.reading_noise()[..., None] * noise_shapes(design.sqrt_rss)
        self.noise = self.noise_parts.sum(axis=0)
        blocks = self._own_covariance(design, design, self.kernels)
        blocks += (self.noise + extra_variance)[..., None] * np.eye(count)
        self.own_inverse = np.linalg.inv(blocks)  # B⁻¹

        per_point = self.own_inverse[:, :, None] * design.jacobian[..., _POINT_TERMS].mT[:, None]
        self.weighted = np.concatenate(  # B⁻¹ U
            [per_point.reshape(leds, count, -1), self.own_inverse @ design.jacobian], axis=2
        )
        gram = self._project(self.weighted)
        shrinkage = np.linalg.inv(np.eye(len(gram)) + self._prior_times(gram))
        self.shared_covariance = self._prior_times(shrinkage.T)
        # The diagonal blocks of U' K⁻¹ U, which are all that is needed of it.
        self.point_precision = self._by_kind(gram) @ self._by_kind(shrinkage.T).mT
        self.common_precision = np.vecdot(gram[_COMMON], shrinkage.T[_COMMON])
        self.shared_alpha = targets.ravel() @ self.weighted.reshape(targets.size, -1) @ shrinkage
        self.shared_mean = self._prior_times(self.shared_alpha[:, None])[:, 0]  # S U' alpha
        self.alpha = np.matvec(self.own_inverse, targets) - self.weighted @ self.shared_mean
        flat = self.weighted.reshape(leds * count, -1)
        self.explained = (flat @ self.shared_covariance).reshape(self.weighted.shape)
        self.precision = self.own_inverse - self.explained @ self.weighted.mT  # Blocks of K⁻¹

    def parameters(self) -> FloatArray:
        """(LEDs, PARAMETERS): the parameters' mean, less their prior mean."""
        own = self.hyper.own() * np.einsum("lnk,ln->lk", self.design.jacobian, self.alpha)
        return own + self.shared_mean[_COMMON]

    def parameter_covariance(self) -> FloatArray:
        """(LEDs, PARAMETERS, PARAMETERS)."""
        own = self.hyper.own()
        cross = (self.design.jacobian * own[:, None]).mT
        through = -cross @ self.weighted
        through[..., _COMMON] += np.eye(PARAMETERS)
        alone = own[:, None] * np.eye(PARAMETERS) - cross @ self.own_inverse @ cross.mT
        return alone + through @ self.shared_covariance @ through.mT

    def left_out_readings(self) -> tuple[FloatArray, FloatArray]:
        """Each reading's error when all the others predict it, and that error's variance."""
        variance = 1 / np.maximum(np.einsum("lnn->ln", self.precision), const.TINY)
        return self.alpha * variance, variance

    def left_out_points(self) -> tuple[FloatArray, FloatArray]:
        """Each point's (x, y) error when the others locate it, and that error's covariance.

        This is to first order, with the same hyperparameters: it flatters a small survey.
        """
        moves = -self.design.jacobian[..., XY]
        alone = np.einsum("lni,lnn,lnj->nij", moves, self.own_inverse, moves)
        weighted, explained = (
            moves.transpose(1, 2, 0) @ part.transpose(1, 0, 2)
            for part in (self.weighted, self.explained)
        )
        vague = np.eye(2) / (const.VAGUE_POSITION_SD * self.hyper.reach_m) ** 2
        covariance = np.linalg.inv(alone - explained @ weighted.mT + vague)
        errors = np.matvec(covariance, np.einsum("lni,ln->ni", moves, self.alpha))
        return errors, covariance - self.extra_position_variance[:, None, None] * np.eye(2)

    def displacements(self) -> tuple[FloatArray, FloatArray]:
        """How far each point seems from its given (x, y), and the covariance of all x, then y."""
        count = len(self.design.positions_m)
        both = slice(count, 3 * count)
        return -self.shared_mean[both].reshape(2, -1).T, self.shared_covariance[both, both]

    def likelihood_gradient(self) -> Gradient:
        """alpha' C alpha and tr(K⁻¹ C) for each C."""
        outer = self.alpha[..., None] * self.alpha[:, None]
        kinds, common = self._by_kind(self.shared_alpha), self.shared_alpha[_COMMON]
        fitted = self._traces(outer, kinds[..., None] * kinds[:, None], common**2)
        expected = self._traces(self.precision, self.point_precision, self.common_precision)
        by_led = [np.einsum("lnn,ln->l", part, self.noise) for part in (outer, self.precision)]
        return Gradient(np.array([fitted, np.maximum(expected, 0)]), np.array(by_led))

    def fields(self, new: Design) -> FloatArray:
        """(LEDs, places): what the residual fields add to the lamps at new places."""
        kernels = self._kernels(self.design, new)
        relative, absolute, common, warp = (
            self._field(part, kernels)
            for part in (term.RELATIVE, term.ABSOLUTE, term.COMMON, term.WARP)
        )
        gain, x, y = self._by_kind(self.shared_alpha)[:3]
        shared = np.stack([gain @ common, x @ warp, y @ warp], axis=1)
        own = new.sqrt_rss * ((self.alpha * self.design.sqrt_rss) @ relative)
        return own + self.alpha @ absolute + np.vecdot(new.jacobian[..., _POINT_TERMS[:3]], shared)

    def variance(self, new: Design) -> FloatArray:
        """(LEDs, places): the diagonal of `covariance`, for more places than that could hold."""
        prior = self._own_prior_variance(new) + self.variances[term.ABSOLUTE].sum()
        prior += self.variances[term.RELATIVE].sum() * new.sqrt_rss**2
        cross, through, common = self._predictive_parts(new)
        known = np.sum(cross * (self.own_inverse @ cross), axis=1)
        return np.maximum(prior - known + np.vecdot(through @ common, through), 0)

    def covariance(self, new: Design) -> FloatArray:
        """(LEDs, places, places): of the error left in each LED's own light."""
        prior = self._own_covariance(new, new, self._kernels(new, new))
        cross, through, common = self._predictive_parts(new)
        return prior - cross.mT @ self.own_inverse @ cross + through @ common @ through.mT

    def shared_field_variances(self, new: Design) -> FloatArray:
        """(2, places): the variance that is left in the common gain, and in the warp."""
        kernels, left = self._kernels(self.design, new), []
        for kind, part in enumerate((term.COMMON, term.WARP)):
            cross = self._field(part, kernels)
            known = np.sum(cross * (self.point_precision[kind] @ cross), axis=0)
            left.append(self.variances[part].sum() - known)
        return np.maximum(left, 0)

    def _predictive_parts(self, new: Design) -> tuple[FloatArray, FloatArray, FloatArray]:
        cross = self._own_covariance(self.design, new, self._kernels(self.design, new))
        through = new.jacobian - cross.mT @ self.weighted[..., _COMMON]
        return cross, through, self.shared_covariance[_COMMON, _COMMON]

    def _kernels(self, first: Design, second: Design) -> FloatArray:
        """(lengths, first, second): squared exponential correlations."""
        distance2 = sum(
            (first.positions_m[:, None, k] - second.positions_m[:, k]) ** 2 for k in range(3)
        )
        lengths = self.hyper.reach_m * np.reshape(self.field_lengths, (-1, 1, 1))
        return np.exp(-distance2 / (2 * lengths**2))

    def _field(self, part: slice, kernels: FloatArray) -> FloatArray:
        return np.einsum("k,knm->nm", self.variances[part], kernels)

    def _own_covariance(self, first: Design, second: Design, kernels: FloatArray) -> FloatArray:
        """(LEDs, first, second): the prior of each LED's own parameters and fields."""
        covariance = self._parameter_covariance(first, second)
        relative = self._field(term.RELATIVE, kernels)
        covariance += first.sqrt_rss[..., None] * relative * second.sqrt_rss[:, None]
        return covariance + self._field(term.ABSOLUTE, kernels)

    def _parameter_covariance(self, first: Design, second: Design) -> FloatArray:
        return (first.jacobian * self.hyper.own()[:, None]) @ second.jacobian.mT

    def _own_prior_variance(self, new: Design) -> FloatArray:
        return np.matvec(new.jacobian**2, self.hyper.own())

    def _parameter_traces(self, blocks: FloatArray) -> FloatArray:
        return np.sum(self.design.jacobian * (blocks @ self.design.jacobian), axis=(0, 1))

    @cached_property
    def _point_prior(self) -> FloatArray:
        """(kinds, points, points): the blocks of S for the points' terms."""
        gain, position, tilt = self.variances[term.POINT]
        moved = position + self.extra_position_variance
        white = np.array(np.broadcast_arrays(gain, moved, moved, tilt, tilt))
        prior = white[..., None] * np.eye(len(moved))
        prior[0] += self._field(term.COMMON, self.kernels)
        prior[1:3] += self._field(term.WARP, self.kernels)
        return prior

    def _prior_times(self, matrix: FloatArray) -> FloatArray:
        """S times (shared terms, any), block by block."""
        by_point = (self._point_prior @ self._by_kind(matrix)).reshape(-1, matrix.shape[1])
        return np.concatenate([by_point, self.hyper.shared()[:, None] * matrix[_COMMON]])

    @staticmethod
    def _by_kind(values: FloatArray) -> FloatArray:
        """(shared terms, ...) as (kinds, points, ...), without the common parameters."""
        return values[:-PARAMETERS].reshape(len(_POINT_TERMS), -1, *values.shape[1:])

    def _project(self, values: FloatArray) -> FloatArray:
        """U' times (LEDs, points, any)."""
        jacobian, width = self.design.jacobian, values.shape[2]
        per_point = jacobian[..., _POINT_TERMS].transpose(1, 2, 0) @ values.transpose(1, 0, 2)
        common = jacobian.reshape(-1, PARAMETERS).T @ values.reshape(-1, width)
        return np.concatenate([per_point.transpose(1, 0, 2).reshape(-1, width), common])

    def _traces(self, own: FloatArray, by_kind: FloatArray, common: FloatArray) -> FloatArray:
        """For each term, the trace of its covariance times a matrix given by these blocks."""
        sqrt_rss, traces = self.design.sqrt_rss, term.OWN @ self._parameter_traces(own)
        traces += term.SHARED @ common
        scaled = np.einsum("ln,lnm,lm->nm", sqrt_rss, own, sqrt_rss)
        gain, x, y, tilt_x, tilt_y = by_kind
        fields = (term.RELATIVE, scaled), (term.ABSOLUTE, own.sum(axis=0)), (term.COMMON, gain)
        for part, matrix in (*fields, (term.WARP, x + y)):
            traces[part] = np.einsum("knm,nm->k", self.kernels, matrix)
        traces[term.POINT] = np.trace(gain), np.trace(x + y), np.trace(tilt_x + tilt_y)
        traces *= self.variances
        traces[term.READING] = np.einsum("lnn,kln->k", own, self.noise_parts)
        return traces
