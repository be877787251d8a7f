"""The exact Gaussian posterior of the linearised model.

A root is the lamps' value, plus smooth fields and noise that belong to its LED, plus terms that
all LEDs share: common parameters, and at each point a gain, a displacement and a wobble. Given the
shared terms the LEDs are independent, so the cost is linear in the number of LEDs.
"""

from typing import Any

import numpy as np

from lifilab.positioning.calibrated import spreads as terms
from lifilab.positioning.calibrated.lamps import COLUMNS, GAIN, LEAN, PLACE
from lifilab.positioning.calibrated.spreads import FIELD_SCALES, Spreads, noise_terms
from lifilab.support.arrays import FloatArray

# The columns whose slopes a point's own gain, displacement (with the sign turned) and wobble have.
_POINT_COLUMNS = [GAIN, PLACE.start, PLACE.start + 1, LEAN.start, LEAN.start + 1]
_KINDS = len(_POINT_COLUMNS)


def field_kernels(first_m: FloatArray, second_m: FloatArray, reach_m: float) -> FloatArray:
    """(scales, first, second) correlations."""
    distance2 = sum((first_m[:, None, k] - second_m[:, k]) ** 2 for k in range(3))
    return np.exp(-distance2 / (2 * (reach_m * FIELD_SCALES[:, None, None]) ** 2))


class Posterior:
    """`targets` (LEDs, points) are the readings less the prior mean.

    `doubt` is extra variance in each reading, and `slack` extra variance in each point's place.
    """

    def __init__(
        self,
        positions_m: FloatArray,
        roots: FloatArray,
        slopes: FloatArray,
        targets: FloatArray,
        doubt: FloatArray,
        slack: FloatArray,
        spreads: Spreads,
    ) -> None:
        self.positions_m, self.roots, self.slopes = positions_m, roots, slopes
        self.spreads, self.variances, self.slack = spreads, spreads.variances, slack
        self.kernels = field_kernels(positions_m, positions_m, spreads.reach_m)
        self.noise_parts = spreads.reading_noise()[..., None] * noise_terms(roots)
        self.noise = self.noise_parts.sum(axis=0)
        leds, count = roots.shape
        own = self._own_covariance(self.kernels, roots, slopes)
        own += (self.noise + doubt)[..., None] * np.eye(count)
        self.own_inverse = np.linalg.inv(own)

        # Woodbury's identity adds the shared terms.
        self.loads = slopes[..., _POINT_COLUMNS]
        per_point = self.own_inverse[:, :, None] * self.loads.transpose(0, 2, 1)[:, None]
        self.weighted = np.concatenate(
            [per_point.reshape(leds, count, -1), self.own_inverse @ slopes], axis=2
        )
        gram, prior = self._project(self.weighted), self._shared_prior()
        shrink = np.linalg.inv(np.eye(len(prior)) + prior @ gram)
        self.shared_covariance, self.shared_precision = shrink @ prior, gram @ shrink
        self.shared_mean = self.shared_covariance @ np.tensordot(targets, self.weighted, 2)
        self.shared_pull = shrink.T @ np.tensordot(targets, self.weighted, 2)
        self.pull = (self.own_inverse @ targets[..., None])[
            ..., 0
        ] - self.weighted @ self.shared_mean
        flat = self.weighted.reshape(leds * count, -1)
        self.explained = (flat @ self.shared_covariance).reshape(self.weighted.shape)
        self.precision = self.own_inverse - self.explained @ self.weighted.mT

    def parameters(self) -> FloatArray:
        """(LEDs, COLUMNS): the parameters' mean, less their prior mean."""
        own = self.spreads.own() * np.einsum("lnk,ln->lk", self.slopes, self.pull)
        return own + self.shared_mean[-COLUMNS:]

    def parameter_covariance(self) -> FloatArray:
        """(LEDs, COLUMNS, COLUMNS)."""
        own = self.spreads.own()
        cross = (self.slopes * own[:, None]).mT
        through = -cross @ self.weighted
        through[..., -COLUMNS:] += np.eye(COLUMNS)
        alone = own[:, None] * np.eye(COLUMNS) - cross @ self.own_inverse @ cross.mT
        return alone + through @ self.shared_covariance @ through.mT

    def left_out_readings(self) -> tuple[FloatArray, FloatArray]:
        """Each reading's error when all the others predict it, and that error's variance."""
        variance = 1 / np.maximum(np.diagonal(self.precision, axis1=1, axis2=2), 1e-12)
        return self.pull * variance, variance

    def left_out_points(self) -> tuple[FloatArray, FloatArray]:
        """Each point's (x, y) error when the others locate it, and that error's covariance."""
        moves = -self.slopes[..., PLACE][..., :2]
        alone = np.einsum("lni,ln,lnj->nij", moves, np.einsum("lnn->ln", self.own_inverse), moves)
        weighted, explained = (
            moves.transpose(1, 2, 0) @ part.transpose(1, 0, 2)
            for part in (self.weighted, self.explained)
        )
        precision = alone - explained @ weighted.mT + np.eye(2) / (30 * self.spreads.reach_m) ** 2
        covariance = np.linalg.inv(precision)
        pull = np.einsum("lni,ln->ni", moves, self.pull)
        errors = (covariance @ pull[..., None])[..., 0]
        return errors, covariance - self.slack[:, None, None] * np.eye(2)

    def displacements(self) -> tuple[FloatArray, FloatArray]:
        """How far each point seems from its given (x, y), and the covariance of all x, then y."""
        both = slice(len(self.slack), 3 * len(self.slack))
        return -self.shared_mean[both].reshape(2, -1).T, self.shared_covariance[both, both]

    def better_spreads(self) -> Spreads:
        outer = self.pull[..., None] * self.pull[:, None]
        seen = self._sizes(outer, np.outer(self.shared_pull, self.shared_pull))
        expected = self._sizes(self.precision, self.shared_precision)
        by_led = [np.einsum("lnn,ln->l", part, self.noise) for part in (outer, self.precision)]
        return self.spreads.learn(seen, np.maximum(expected, 0), np.array(by_led))

    def fields(self, positions_m: FloatArray, roots: FloatArray, slopes: FloatArray) -> FloatArray:
        """(LEDs, places): what the fields add to the lamps' roots."""
        kernels = field_kernels(self.positions_m, positions_m, self.spreads.reach_m)
        relative, absolute, common, warp = (
            np.tensordot(self.variances[part], kernels, 1)
            for part in (terms.RELATIVE, terms.ABSOLUTE, terms.COMMON, terms.WARP)
        )
        gain, x, y = self.shared_pull[:-COLUMNS].reshape(_KINDS, -1)[:3]
        shared = np.stack([gain @ common, x @ warp, y @ warp], axis=1)
        own = roots * ((self.pull * self.roots) @ relative) + self.pull @ absolute
        return own + np.sum(slopes[..., _POINT_COLUMNS[:3]] * shared, axis=2)

    def doubts(
        self, positions_m: FloatArray, roots: FloatArray, slopes: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The variance that is left in each root, and in the shared gain and warp: (2, places)."""
        kernels = field_kernels(self.positions_m, positions_m, self.spreads.reach_m)
        cross = self._own_covariance(kernels, roots, slopes)
        prior = np.einsum("lnk,lk->ln", slopes**2, self.spreads.own())
        prior += (
            self.variances[terms.RELATIVE].sum() * roots**2 + self.variances[terms.ABSOLUTE].sum()
        )
        own = prior - np.sum(cross * (self.own_inverse @ cross), axis=1)
        through = slopes - cross.mT @ self.weighted[..., -COLUMNS:]
        own += np.sum(through @ self.shared_covariance[-COLUMNS:, -COLUMNS:] * through, axis=2)
        shared = []
        for kind, part in enumerate((terms.COMMON, terms.WARP)):
            cross = np.tensordot(self.variances[part], kernels, 1)
            known = np.sum(cross * (self.shared_precision[self._block(kind)] @ cross), axis=0)
            shared.append(self.variances[part].sum() - known)
        return np.maximum(own, 0), np.maximum(shared, 0)

    def covariances(
        self, positions_m: FloatArray, roots: FloatArray, slopes: FloatArray
    ) -> FloatArray:
        """(LEDs, places, places): how the errors that are left in the roots go together."""
        reach = self.spreads.reach_m
        cross = self._own_covariance(
            field_kernels(self.positions_m, positions_m, reach), roots, slopes
        )
        kernels = field_kernels(positions_m, positions_m, reach)
        prior = self._own_covariance(kernels, roots, slopes, (roots, slopes))
        through = slopes - cross.mT @ self.weighted[..., -COLUMNS:]
        shared = through @ self.shared_covariance[-COLUMNS:, -COLUMNS:] @ through.mT
        return prior - cross.mT @ self.own_inverse @ cross + shared

    def _own_covariance(
        self,
        kernels: FloatArray,
        roots: FloatArray,
        slopes: FloatArray,
        first: tuple[FloatArray, FloatArray] | None = None,
    ) -> FloatArray:
        """Each LED's prior between the `first` places (by default the survey's) and these."""
        first_roots, first_slopes = first or (self.roots, self.slopes)
        covariance = (first_slopes * self.spreads.own()[:, None]) @ slopes.mT
        relative = np.tensordot(self.variances[terms.RELATIVE], kernels, 1)
        covariance += first_roots[..., None] * relative * roots[:, None]
        return covariance + np.tensordot(self.variances[terms.ABSOLUTE], kernels, 1)

    def _shared_prior(self) -> FloatArray:
        count = len(self.positions_m)
        white = np.repeat(self.variances[terms.POINT][[0, 1, 1, 2, 2]], count)
        white[count : 3 * count] += np.tile(self.slack, 2)
        prior = np.diag(np.concatenate([white, self.spreads.shared()]))
        for kind, part in enumerate((terms.COMMON, terms.WARP, terms.WARP)):
            prior[self._block(kind)] += np.tensordot(self.variances[part], self.kernels, 1)
        return prior

    def _block(self, kind: int) -> Any:
        count = len(self.positions_m)
        return (slice(kind * count, (kind + 1) * count),) * 2

    def _project(self, values: FloatArray) -> FloatArray:
        """The shared terms' slopes, transposed, times (LEDs, points, any)."""
        per_point = (self.loads.transpose(1, 2, 0) @ values.transpose(1, 0, 2)).transpose(1, 0, 2)
        common = self.slopes.reshape(-1, COLUMNS).T @ values.reshape(-1, values.shape[2])
        return np.concatenate([per_point.reshape(-1, values.shape[2]), common])

    def _sizes(self, own: FloatArray, shared: FloatArray) -> FloatArray:
        """For each term, the trace of its covariance times a matrix given by these blocks."""
        sizes = terms.OWN @ np.sum(self.slopes * (own @ self.slopes), axis=(0, 1))
        sizes += terms.ALL @ np.diag(shared)[-COLUMNS:]
        scaled = np.sum(self.roots[..., None] * own * self.roots[:, None], axis=0)
        gain, x, y, pitch, roll = (shared[self._block(kind)] for kind in range(_KINDS))
        kernels = self.kernels.reshape(len(FIELD_SCALES), -1)
        sizes[terms.RELATIVE] = kernels @ scaled.ravel()
        sizes[terms.ABSOLUTE] = kernels @ own.sum(axis=0).ravel()
        sizes[terms.COMMON], sizes[terms.WARP] = kernels @ gain.ravel(), kernels @ (x + y).ravel()
        sizes[terms.POINT] = np.trace(gain), np.trace(x + y), np.trace(pitch + roll)
        sizes *= self.variances
        sizes[terms.READING] = np.einsum("lnn,kln->k", own, self.noise_parts)
        return sizes
