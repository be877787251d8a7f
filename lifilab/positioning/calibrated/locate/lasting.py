"""Fitting a change that lasts through many frames, which no single frame could show.

The unknowns are each frame's state, as in `newton`, and one change for the whole run: an offset to
every state, and a log gain for each signal. The frames' unknowns are eliminated by the Schur
complement, so the cost is linear in their number.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lifilab.core.readings import Readings
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.calibration import Calibration, Light
from lifilab.positioning.calibrated.fit.points import unit_normals
from lifilab.positioning.calibrated.locate.newton import GAIN, HEADING, TILT_X, TILT_Y, UNKNOWNS, Z
from lifilab.positioning.calibrated.model.receiver import rotations, tilts_of
from lifilab.support.arrays import FloatArray

TILTS, SIGNALS = slice(TILT_X, TILT_Y + 1), slice(UNKNOWNS, None)


class Change(NamedTuple):
    """The standard deviations of what may have changed, and of a tilt that varies by the frame."""

    height_m: float = 0.0
    gain: float = 0.0
    tilt_rad: float = 0.0
    each_signal: float = 0.0
    sway_rad: float = 0.0


class Explanation(NamedTuple):
    """`change` is (UNKNOWNS + signals,), and `states` (frames, UNKNOWNS) include it.

    `frame_log_evidence` (frames,) is what each would add to `log_evidence` if it stood alone, and
    `spread_m` what the change's uncertainty does to its position. `residuals` (frames, columns) are
    in standard deviations, and 0 where nothing was read.
    """

    log_evidence: float
    frame_log_evidence: FloatArray
    change: FloatArray
    states: FloatArray
    spread_m: FloatArray
    residuals: FloatArray


class _Step(NamedTuple):
    """Steps of the `states` and the `change`, and how far the states follow a further change.

    `state_covariance` is each frame's, if the change were known.
    """

    states: FloatArray
    change: FloatArray
    state_covariance: FloatArray
    change_covariance: FloatArray
    states_by_change: FloatArray


class Window:
    """Some frames of a run, with a first guess at each one's state."""

    def __init__(self, calibration: Calibration, readings: Readings, states: FloatArray) -> None:
        self.calibration, self.table, self.readings = calibration, calibration.table, readings
        self.detectors = len(calibration.solver.photodiodes)
        # The unknowns that nothing is known of beforehand. The others start as they are stated.
        self.free = np.array([*self.table.grid.spans, False, *[self.detectors > 1] * 3])
        self.stated = np.zeros_like(states)
        self.stated[:, Z], self.stated[:, TILTS] = states[:, Z], tilts_of(unit_normals(readings))
        self.first = np.where(self.free, states, self.stated)
        # Frames at one place, and detectors, share their errors. Together they count as one.
        distance2 = np.sum((states[:, None, :3] - states[:, :3]) ** 2, 2) / self.table.reach_m**2
        lengths = np.reshape(const.SHARED_ERROR_LENGTHS, (-1, 1, 1))
        self.near, around = self.detectors * np.exp(-distance2 / (2 * lengths**2)).sum(axis=2)

        light = self._nudged_light(self.first[None])
        rss, noise_sd, model_sd = (part[: len(states)] for part in light[:3])
        noise2 = noise_sd**2
        if readings.snr_db is not None:
            noise2 = np.fmax(noise2, readings.rss**2 * 10 ** (-np.maximum(readings.snr_db, 0) / 10))
        variances = (noise2 + model_sd**2 * (around / self.near)[:, None]) / (4 * rss)
        sds = np.sqrt(variances * max(calibration.solver.inflation, 1))
        # A reading near the floor says little about a change.
        self.sds = np.where(readings.rss > const.ABOVE_FLOOR * light.floor, sds, np.nan)
        self.gain_sd = light.gain_sd[: len(states)]
        self.scatter = float(np.median(np.fmin.reduce(2 * sds / np.sqrt(rss), axis=1)))
        self._first_linearised = self._linearise(light, np.zeros((1, *rss.shape)))

    def explain(self, priors: Sequence[Change], steps: int) -> list[Explanation]:
        """By Gauss-Newton steps under Student's t. One step gives the answer to first order.

        The priors are fitted side by side, along the first axis of every array.
        """
        own = np.array([self._frame_precisions(prior) for prior in priors])
        shared = np.array([self._change_precisions(prior) for prior in priors])
        errors, jacobian = (part.repeat(len(priors), axis=0) for part in self._first_linearised)
        states, change = self.first, np.zeros_like(shared)
        for done in range(steps):
            if done:
                log_gains = states[..., [GAIN]] + self._by_column(change)
                errors, jacobian = self._linearise(self._nudged_light(states), log_gains)
            slopes, residuals = (own * self._deviations(states, change), shared * change), errors
            for _ in range(const.REWEIGHTINGS):
                step = self._step(errors, jacobian, self._weights(residuals), own, shared, *slopes)
                residuals = errors - np.matvec(jacobian, step.states)
                residuals -= jacobian[..., GAIN] * self._by_column(step.change)
            limit = np.inf if done == steps - 1 else const.SOLVER.max_change
            states = states + np.clip(step.states, -limit, limit)
            change = change + np.clip(step.change, -limit, limit)

        freedom = const.SOLVER.freedom
        misfits = (freedom + 1) * np.log1p(residuals**2 / freedom).sum(axis=2)
        volumes = -np.linalg.slogdet(step.state_covariance)[1] - np.log(own).sum(axis=2)
        deviations2 = np.sum(own * self._deviations(states, change) ** 2, axis=2)
        by_frame = -(misfits + volumes + deviations2 * self.near) / 2
        costs = np.sum(shared * change**2 - np.log(shared), axis=1)
        costs -= np.linalg.slogdet(step.change_covariance)[1]
        moves = step.states_by_change[:, :, :2]
        spreads_m = np.sqrt(np.sum(moves @ step.change_covariance[:, None] * moves, axis=(2, 3)))
        evidence = by_frame @ (1 / self.near) - costs / 2
        return list(map(Explanation, evidence, by_frame, change, states, spreads_m, residuals))

    def local_part(self, log_odds: FloatArray) -> float:
        """How much of the frames' log odds comes from a few places that stand out from the rest.

        A shadow can favour any explanation strongly, but only where it falls.
        """
        weights = 1 / self.near
        unshaded = max(1 - const.SHADED_PLACES / weights.sum(), 0.5)
        usual = np.quantile(log_odds, unshaded, weights=weights, method="inverted_cdf")
        return float(np.maximum(log_odds - usual, 0) @ weights)

    def _step(
        self,
        errors: FloatArray,
        jacobian: FloatArray,
        weights: FloatArray,
        own: FloatArray,
        shared: FloatArray,
        own_slope: FloatArray,
        shared_slope: FloatArray,
    ) -> _Step:
        """Weighted least squares, under priors with these precisions and slopes of their costs.

        A signal's gain acts on its own columns as GAIN does, so its Jacobian is never written out.
        """
        weighted = jacobian.mT * weights[:, :, None]
        by_signal = self._by_signal(weighted * jacobian[:, :, None, :, GAIN])
        cross = np.concatenate([weighted @ jacobian, by_signal], axis=3)
        inverse = np.linalg.inv(cross[..., :UNKNOWNS] + own[..., None] * np.eye(UNKNOWNS))
        gradient, absorbed = np.matvec(weighted, errors), inverse @ cross
        alone = np.matvec(inverse, gradient - own_slope)  # The step if the change stayed as it is.

        count, size = shared.shape
        reduced = -cross.reshape(count, -1, size).mT @ absorbed.reshape(count, -1, size)
        total = cross.sum(axis=1)
        reduced[:, :UNKNOWNS] += total
        reduced[:, SIGNALS, :UNKNOWNS] += total[..., SIGNALS].mT
        diagonal = shared + total[:, GAIN] * (np.arange(size) >= UNKNOWNS)
        covariance = np.linalg.inv(reduced + diagonal[..., None] * np.eye(size))
        gradient = np.concatenate([gradient, self._by_signal(weighted[:, :, GAIN] * errors)], 2)
        change = np.matvec(covariance, (gradient - np.vecmat(alone, cross)).sum(1) - shared_slope)
        follows = np.eye(UNKNOWNS, size) - absorbed
        states = alone + np.matvec(follows, change[:, None])
        return _Step(states, change, inverse, covariance, follows)

    def _weights(self, residuals: FloatArray) -> FloatArray:
        """Student's. Errors that most readings have are no outliers: they are what is fitted."""
        squares = np.sort(residuals[:, ~np.isnan(self.sds)] ** 2, axis=1)
        rank = int(const.USUAL_QUANTILE * squares.shape[1])
        usual = squares[:, :rank].max(axis=1, initial=1)[:, None, None]
        return 1 / (1 + residuals**2 / (const.SOLVER.freedom * usual)) / self.near[:, None]

    def _deviations(self, states: FloatArray, change: FloatArray) -> FloatArray:
        return (states - self.stated - change[:, None, :UNKNOWNS]) * ~self.free

    def _by_column(self, change: FloatArray) -> FloatArray:
        """(priors, 1, columns): the log gain of each column's signal."""
        return np.tile(change[:, None, SIGNALS], self.detectors)

    def _by_signal(self, values: FloatArray) -> FloatArray:
        """(..., columns), summed over the detectors."""
        return values.reshape(*values.shape[:-1], self.detectors, -1).sum(axis=-2)

    def _frame_precisions(self, prior: Change) -> FloatArray:
        """(frames, UNKNOWNS): the inverse variance of each state about the run's."""
        variances = np.full(self.first.shape, const.NUDGE**2)
        variances[:, GAIN] = self.gain_sd**2
        variances[:, TILTS] = self.table.tilt_variance + prior.sway_rad**2
        variances[:, self.free] = self.table.reach_m**2  # It only damps the steps.
        return 1 / (variances * self.near[:, None])

    def _change_precisions(self, prior: Change) -> FloatArray:
        """Any calibration is a little off, so each change has a tolerance even if not suspected."""
        tolerance = const.TOLERATED_GAIN + const.TOLERATED_SCATTER * self.scatter
        sds = np.full(UNKNOWNS + len(self.calibration.live), const.NUDGE)
        sds[Z] = np.hypot(prior.height_m, const.TOLERATED_HEIGHT * tolerance * self.table.reach_m)
        sds[GAIN] = np.hypot(prior.gain, tolerance)
        sds[TILTS] = np.hypot(prior.tilt_rad, const.TOLERATED_TILT * tolerance)
        sds[SIGNALS] = np.hypot(prior.each_signal, const.TOLERATED_AGEING * tolerance)
        sds[:UNKNOWNS][self.free] = const.NUDGE
        return sds**-2

    def _nudged_light(self, states: FloatArray) -> Light:
        """At (priors, frames) states, and then at the same with each unknown nudged in turn."""
        nudges = const.NUDGE * np.eye(UNKNOWNS + 1, UNKNOWNS, -1)
        poses = (states + nudges[:, None, None]).reshape(-1, UNKNOWNS)
        return self.calibration.light(poses[:, :3], rotations(poses[:, TILTS], poses[:, HEADING]))

    def _linearise(self, nudged: Light, log_gains: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The errors in sqrt(RSS) and their Jacobian, both over their standard deviations."""
        rss = nudged.rss.reshape(-1, *log_gains.shape) * np.exp(log_gains)
        expected, *others = np.sqrt(rss)
        slopes = (np.stack(others, axis=3) - expected[..., None]) / const.NUDGE
        slopes[..., GAIN] = expected / 2
        errors = (np.sqrt(self.readings.rss) - expected) / self.sds
        return np.nan_to_num(errors), np.nan_to_num(slopes / self.sds[..., None])
