"""Fitting a change that lasts through many frames, which no single frame could show.

The unknowns are each frame's state, as in `newton`, and one change for the whole run: an offset to
every state, and a log gain for each signal. The frames' unknowns are eliminated by the Schur
complement, so the cost is linear in their number.
"""

from typing import NamedTuple

import numpy as np

from lifilab.core.readings import Readings
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.calibration import Calibration, Light
from lifilab.positioning.calibrated.fit.points import unit_normals
from lifilab.positioning.calibrated.locate.newton import GAIN, HEADING, TILT_X, TILT_Y, UNKNOWNS, Z
from lifilab.positioning.calibrated.model.receiver import rotations, tilts_of
from lifilab.positioning.points import squared_distances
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

    `spread_m` (frames,) is what its uncertainty does to their positions. `residuals` (frames,
    columns) are in standard deviations, and 0 where nothing was read.
    """

    log_evidence: float
    change: FloatArray
    states: FloatArray
    spread_m: FloatArray
    residuals: FloatArray


class Window:
    """Some frames of a run, with a first guess at each one's state."""

    def __init__(self, calibration: Calibration, readings: Readings, states: FloatArray) -> None:
        self.calibration, self.table, self.readings = calibration, calibration.table, readings
        detectors = len(calibration.solver.photodiodes)
        self.signals = np.tile(np.eye(len(calibration.live)), (detectors, 1))
        # The unknowns that nothing is known of beforehand. The others start as they are stated.
        self.free = np.array([*self.table.grid.spans, False, *[detectors > 1] * 3])
        self.stated = np.zeros_like(states)
        self.stated[:, Z], self.stated[:, TILTS] = states[:, Z], tilts_of(unit_normals(readings))
        self.first = np.where(self.free, states, self.stated)
        # Frames at one place, and detectors, share their errors. Together they count as one.
        distance2 = squared_distances(states[:, :3], states[:, :3]) / self.table.reach_m**2
        lengths = np.reshape(const.SHARED_ERROR_LENGTHS, (-1, 1, 1))
        self.near, around = detectors * np.exp(-distance2 / (2 * lengths**2)).sum(axis=2)

        light = self._light(self.first)
        noise2 = light.noise_sd**2
        if readings.snr_db is not None:
            noise2 = np.fmax(noise2, readings.rss**2 * 10 ** (-np.maximum(readings.snr_db, 0) / 10))
        variances = (noise2 + light.model_sd**2 * (around / self.near)[:, None]) / (4 * light.rss)
        sds = np.sqrt(variances * max(calibration.solver.inflation, 1))
        # A reading near the floor says little about a change.
        self.sds = np.where(readings.rss > const.ABOVE_FLOOR * light.floor, sds, np.nan)
        self.gain_sd = light.gain_sd
        self.scatter = float(np.median(np.fmin.reduce(2 * sds / np.sqrt(light.rss), axis=1)))
        self._first_linearised = self._linearise(self.first, np.zeros(len(calibration.live)))

    def explain(self, prior: Change, steps: int) -> Explanation:
        """By Gauss-Newton steps under Student's t. One step gives the answer to first order."""
        states, change = self.first, np.zeros(UNKNOWNS + len(self.calibration.live))
        own, shared = self._frame_precisions(prior), self._change_precisions(prior)
        freedom, (errors, jacobian) = const.SOLVER.freedom, self._first_linearised
        for step in range(steps):
            if step:
                errors, jacobian = self._linearise(states, change[SIGNALS])
            deviations, residuals = (states - self.stated - change[:UNKNOWNS]) * ~self.free, errors
            for _ in range(const.REWEIGHTINGS):
                # Errors that most readings have are no outliers: they are what is being fitted.
                usual = np.quantile(np.append(residuals[errors != 0], 0) ** 2, const.USUAL_QUANTILE)
                weights = 1 / (1 + residuals**2 / (freedom * max(usual, 1))) / self.near[:, None]
                weighted = jacobian.mT * weights[:, None]
                information, gradient = weighted @ jacobian, np.matvec(weighted, errors)
                cross = information[:, :UNKNOWNS]
                frame = cross[..., :UNKNOWNS] + own[..., None] * np.eye(UNKNOWNS)
                inverse = np.linalg.inv(frame)
                alone = np.matvec(inverse, gradient[:, :UNKNOWNS] - own * deviations)
                follows = np.eye(UNKNOWNS, len(change)) - inverse @ cross
                reduced = np.sum(information - cross.mT @ inverse @ cross, axis=0) + np.diag(shared)
                covariance = np.linalg.inv(reduced)
                slope = np.sum(gradient - np.vecmat(alone, cross), axis=0) - shared * change
                change_step = covariance @ slope
                state_steps = alone + follows @ change_step
                residuals = errors - np.matvec(jacobian[..., :UNKNOWNS], state_steps)
                residuals -= jacobian[..., SIGNALS] @ change_step[SIGNALS]
            limit = np.inf if step == steps - 1 else const.SOLVER.max_change
            states = states + np.clip(state_steps, -limit, limit)
            change = change + np.clip(change_step, -limit, limit)

        deviations = (states - self.stated - change[:UNKNOWNS]) * ~self.free
        misfit = (freedom + 1) * np.log1p(residuals**2 / freedom).sum(axis=1)
        volumes = np.linalg.slogdet(frame)[1] - np.log(own).sum(axis=1)
        cost = np.sum((misfit + volumes) / self.near) + np.sum(own * deviations**2)
        cost += shared @ change**2 + np.linalg.slogdet(reduced)[1] - np.log(shared).sum()
        spread_m = np.sqrt(np.sum(follows[:, :2] @ covariance * follows[:, :2], axis=(1, 2)))
        return Explanation(-cost / 2, change, states, spread_m, residuals)

    def _frame_precisions(self, prior: Change) -> FloatArray:
        """(frames, UNKNOWNS): the inverse variance of each state about the run's."""
        variances = np.full(self.first.shape, const.NUDGE**2)
        variances[:, GAIN] = self.gain_sd**2
        variances[:, TILTS] = self.table.tilt_variance + prior.sway_rad**2
        variances[:, self.free] = self.table.reach_m**2  # It only damps the steps.
        return 1 / (variances * self.near[:, None])

    def _change_precisions(self, prior: Change) -> FloatArray:
        """Any calibration is a little off, so each change has a tolerance even if not suspected."""
        tolerance = np.polyval(const.TOLERANCE, self.scatter)
        sds = np.full(UNKNOWNS + len(self.calibration.live), const.NUDGE)
        sds[Z] = np.hypot(prior.height_m, const.TOLERATED_HEIGHT * tolerance * self.table.reach_m)
        sds[GAIN] = np.hypot(prior.gain, tolerance)
        sds[TILTS] = np.hypot(prior.tilt_rad, const.TOLERATED_TILT * tolerance)
        sds[SIGNALS] = np.hypot(prior.each_signal, const.TOLERATED_AGEING * tolerance)
        sds[:UNKNOWNS][self.free] = const.NUDGE
        return sds**-2

    def _light(self, states: FloatArray) -> Light:
        turns = rotations(states[:, TILTS], states[:, HEADING])
        return self.calibration.light(states[:, :3], turns)

    def _linearise(
        self, states: FloatArray, log_gains: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The errors in sqrt(RSS) and their Jacobian, both over their standard deviations."""
        nudges = const.NUDGE * np.eye(UNKNOWNS + 1, UNKNOWNS, -1)
        nudged = np.vstack([states + nudge for nudge in nudges])
        rss = self._light(nudged).rss * np.exp(nudged[:, [GAIN]] + self.signals @ log_gains)
        expected, *others = np.split(np.sqrt(rss), UNKNOWNS + 1)
        slopes = (np.stack(others, axis=2) - expected[..., None]) / const.NUDGE
        jacobian = np.concatenate([slopes, expected[..., None] * self.signals / 2], axis=2)
        errors = (np.sqrt(self.readings.rss) - expected) / self.sds
        return np.nan_to_num(errors), np.nan_to_num(jacobian / self.sds[..., None])
