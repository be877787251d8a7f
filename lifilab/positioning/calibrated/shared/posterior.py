"""The posterior of one room, extended to readings that are sums of lamps.

A signal's own covariance is the sum over its lamps, each weighted by its share of the reading. It
gains three terms: fields that belong to one lamp, beats, and the uncertain edges of shadows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from lifilab.positioning.calibrated.fit.optimise import Fit
from lifilab.positioning.calibrated.fit.posterior import Design, Posterior
from lifilab.positioning.calibrated.model import hyperparameters as term
from lifilab.positioning.calibrated.model.hyperparameters import (
    Gradient,
    Hyperparameters,
    scoring_step,
)
from lifilab.positioning.calibrated.model.lamps import PARAMETERS
from lifilab.positioning.calibrated.shared import constants as shared
from lifilab.positioning.calibrated.shared.lamps import Mixture, SharedLamps
from lifilab.support.arrays import FloatArray

USUAL_LOG_SDS = np.log([shared.BEAT_SD, *[shared.LAMP_FIELD_SD] * len(shared.LAMP_FIELD_LENGTHS)])
_USED = np.array([not any(word in name for word in shared.UNUSED_TERMS) for name in term.NAMES])
_LEAST_EXPONENT = -30  # Subnormal numbers are slow.


@dataclass(frozen=True, eq=False)
class SharedHyperparameters(Hyperparameters):
    """`floor_log_sds` are those of the beats, and then of each of a lamp's own fields.

    Lamps differ from each other as Student's t has it: `fixed_variance` grows for one that fits
    badly, which frees it without loosening the rest.
    """

    floor_log_sds: FloatArray

    @property
    def variances(self) -> FloatArray:
        return super().variances * _USED

    @property
    def beat_variance(self) -> float:
        return float(np.exp(2 * self.floor_log_sds[0]))

    @property
    def lamp_field_variances(self) -> FloatArray:
        return np.exp(2 * self.floor_log_sds[1:])

    def updated(self, gradient: Gradient) -> Self:
        before, width = self.floor_log_sds, shared.LOG_SD_WIDTH
        log_sds = scoring_step(before, gradient.floor_terms, USUAL_LOG_SDS, width)
        usual = self.variances @ term.OWN
        return replace(
            super().updated(gradient),
            fixed_variance=np.maximum(gradient.mean_squares - usual, 0) / shared.FREEDOM,
            floor_log_sds=log_sds,
        )


@dataclass(frozen=True, eq=False)
class SharedDesign(Design):
    """A `Design` for the signals, which also holds (lamps, points, ...) for the lamps heard.

    The lamps' own fields live on `bearings` (unit vectors) and `log_ranges`, and have `amplitudes`.
    """

    mixture: Mixture
    beat_variance: FloatArray
    lamp_jacobian: FloatArray
    bearings: FloatArray
    log_ranges: FloatArray
    amplitudes: FloatArray

    @classmethod
    def of(
        cls, lamps: SharedLamps, positions_m: FloatArray, normals: FloatArray | None, drop_m: float
    ) -> Self:
        mixture = lamps.mixture(positions_m, normals)
        heard = lamps.alone(mixture.leds)
        jacobian = heard.linearise(positions_m, normals)[1] * mixture.slopes[..., None]
        offsets = (positions_m[:, :2] - heard.sites_m[:, None, :2]) / drop_m
        ranges2 = np.vecdot(offsets, offsets)
        ranges = np.sqrt(ranges2) + np.finfo(float).eps
        onset = ranges2 / (ranges2 + shared.LAMP_FIELD_ONSET**2)
        amplitudes = mixture.shares * (mixture.members.T @ mixture.sqrt_rss) * onset
        fields = offsets / ranges[..., None], np.log1p(ranges), amplitudes
        return cls(
            positions_m,
            mixture.sqrt_rss,
            np.tensordot(mixture.members, jacobian, 1),
            mixture,
            mixture.beat_variance,
            jacobian,
            *(each.astype(np.float32) for each in fields),  # It halves the work of the kernels.
        )

    def change(self, step: FloatArray) -> FloatArray:
        mixture = self.mixture
        return mixture.members @ np.matvec(self.lamp_jacobian, step[mixture.leds])


class SharedPosterior(Posterior):
    """Where the base class has a row for each LED, this has one for each signal."""

    design: SharedDesign
    hyper: SharedHyperparameters
    field_lengths = shared.FIELD_LENGTHS
    _latest: tuple[SharedDesign, FloatArray] | None = None

    def parameters(self) -> FloatArray:
        own = self.hyper.own()
        return own * self._by_lamp(self._projected_alpha) + self.shared_mean[-PARAMETERS:]

    def parameter_variances(self) -> FloatArray:
        """(LEDs, PARAMETERS). The parts that are a lamp's own and shared count as independent."""
        return self._own_variances() + np.diag(self.shared_covariance)[-PARAMETERS:]

    def likelihood_gradient(self) -> Gradient:
        outer, own = self.alpha[..., None] * self.alpha[:, None], self.hyper.own()
        beats = self.hyper.beat_variance * self.design.beat_variance
        fields = self._lamp_fields(self.design)
        floor = [
            np.append(np.einsum("snn,sn->", part, beats), np.tensordot(fields, part, 3))
            for part in (outer, self.precision)
        ]
        means = own * self._by_lamp(self._projected_alpha)
        common, squares = super().likelihood_gradient(), means**2 + self._own_variances()
        return Gradient(common.terms, common.led_noise, np.array(floor), squares)

    def fields(self, new: Any) -> FloatArray:
        own = np.vecmat(self.alpha, self._lamp_fields(new).sum(axis=0))
        return super().fields(new) + own

    def frame_variance(self, new: SharedDesign) -> FloatArray:
        """(signals, places): what beats and the edges of shadows add to one frame's error."""
        return self.hyper.beat_variance * new.beat_variance + new.mixture.edge_variance

    def _own_prior_variance(self, new: Any) -> FloatArray:
        each = np.matvec(new.lamp_jacobian**2, self.hyper.own()[new.mixture.leds])
        each += self.hyper.lamp_field_variances.sum() * new.amplitudes**2
        return new.mixture.members @ each

    def _parameter_covariance(self, first: Any, second: Any) -> FloatArray:
        """With all else that belongs to one lamp. `first` is always the survey's own design."""
        leds, one, other = _common_lamps(first, second)
        weighted = first.lamp_jacobian[one] * self.hyper.own()[leds, None]
        each = weighted @ second.lamp_jacobian[other].mT
        covariance = np.tensordot(first.mixture.members[:, one], each, 1)
        covariance += self._lamp_fields(second).sum(axis=0)
        if first is second:
            rough = self.frame_variance(first)
            covariance += rough[..., None] * np.eye(rough.shape[1])
        return covariance

    def _parameter_traces(self, blocks: FloatArray) -> FloatArray:
        return self._lamp_traces(blocks).sum(axis=0)

    def _lamp_traces(self, blocks: FloatArray) -> FloatArray:
        """(lamps heard, PARAMETERS): the diagonal of J' B J, where B is its signal's block."""
        jacobian, signals = self.design.lamp_jacobian, self.design.mixture.members.argmax(axis=0)
        return np.sum(jacobian * (blocks[signals] @ jacobian), axis=1)

    def _lamp_fields(self, new: SharedDesign) -> FloatArray:
        """(fields, signals, points, places): their covariance, kept since it is needed twice."""
        if self._latest is None or self._latest[0] is not new:
            variances = self.hyper.lamp_field_variances[:, None, None, None]
            self._latest = new, variances * _lamp_field_kernels(self.design, new)
        return self._latest[1]

    @cached_property
    def _projected_alpha(self) -> FloatArray:
        return np.vecmat(self.design.mixture.members.T @ self.alpha, self.design.lamp_jacobian)

    def _own_variances(self) -> FloatArray:
        own = self.hyper.own()
        return np.maximum(own - own**2 * self._by_lamp(self._lamp_traces(self.precision)), 0)

    def _by_lamp(self, heard: FloatArray) -> FloatArray:
        """(LEDs, PARAMETERS), with zeros for the lamps that no point hears."""
        every = np.zeros_like(self.hyper.fixed_variance)
        every[self.design.mixture.leds] = heard
        return every


@dataclass(frozen=True, eq=False)
class SharedFit(Fit):
    lamps: SharedLamps
    prior: SharedLamps
    hyper: SharedHyperparameters

    @cached_property
    def posterior(self) -> SharedPosterior:
        design = self.design(self.points.positions_m, self.points.normals)
        # The mean of repeated readings has averaged their beats.
        design = replace(design, beat_variance=design.beat_variance / self.points.counts)
        return SharedPosterior(design, *self._linearised(design), self.hyper)

    def design(self, positions_m: FloatArray, normals: FloatArray | None = None) -> SharedDesign:
        return SharedDesign.of(self.lamps, positions_m, normals, self.hyper.drop_m)


def _lamp_field_kernels(first: SharedDesign, second: SharedDesign) -> FloatArray:
    """(fields, signals, first, second): squared exponentials in bearing and log range."""
    _, one, other = _common_lamps(first, second)
    turned = 1 - first.bearings[one] @ second.bearings[other].mT
    apart2 = (first.log_ranges[one, :, None] - second.log_ranges[other, None]) ** 2 / 2
    sizes = first.amplitudes[one, :, None] * second.amplitudes[other, None]
    members, kernels = first.mixture.members[:, one].astype(np.float32), []
    for angle, length in shared.LAMP_FIELD_LENGTHS:
        kernel = sizes * np.exp(
            np.maximum(-turned / angle**2 - apart2 / length**2, _LEAST_EXPONENT)
        )
        kernels.append(np.tensordot(members, kernel, 1))
    return np.array(kernels)


def _common_lamps(first: SharedDesign, second: SharedDesign) -> tuple[Any, Any, Any]:
    """The lamps that both hear, and where they are in each."""
    return np.intersect1d(first.mixture.leds, second.mixture.leds, True, return_indices=True)
