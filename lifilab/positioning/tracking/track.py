"""One hypothesis of where the receiver is: an iterated extended Kalman filter."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.tracking import motion
from lifilab.positioning.tracking import state as at
from lifilab.positioning.tracking.kalman import Beliefs, Dynamics, Measurements, run_filter
from lifilab.positioning.tracking.observation import excess_light, linearise_light
from lifilab.positioning.tracking.state import Nominal
from lifilab.positioning.tracking.stretch import Stretch
from lifilab.support.arrays import BoolArray, FloatArray, IntArray, concatenated

_ROWS_AT_ONCE = 16
_MOST_ITERATIONS = 5
# Light is linear to about 0.2% within these distances of the nominal path.
_LINEAR_WITHIN_M = 0.04
_LINEAR_WITHIN_M_PER_S = 0.2
_LINEAR_WITHIN_RAD = 0.03
_LINEAR_WITHIN_S = 0.05


@dataclass(frozen=True)
class System:
    """What the hypotheses of one run share. `heading_sd_rad` is each one's at its start."""

    model: Calibrated
    freedom: motion.Freedom
    inertial: bool
    heading_sd_rad: float

    def dynamics(self, path: Nominal, stretch: Stretch) -> Dynamics:
        """`path` has one row more than `stretch`, at its start."""
        if self.inertial:
            return motion.inertial_dynamics(path, stretch.steps, self.freedom)
        return motion.free_dynamics(path, stretch.steps, stretch.normals, self.freedom)

    def prior(self, start: Nominal) -> Beliefs:
        """One row of beliefs, in every mode, about a receiver that is somewhere near `start`."""
        followed = start.columns.shape[1]
        deviations = [
            at.start_deviations(followed, tilt_rad, self.heading_sd_rad, self.inertial)
            for tilt_rad in motion.start_tilts_rad(self.inertial, self.freedom)
        ]
        modes = len(deviations)
        return Beliefs(
            mean=np.tile(start.state, (1, modes, 1)),
            covariance=np.array([[np.diag(each**2) for each in deviations]]),
            probability=np.full((1, modes), 1 / modes),
            left_out=np.zeros((1, modes, followed), bool),
            log_evidence=np.zeros(1),
        )


class Estimates(NamedTuple):
    """What a track believes at each row.

    The first three make a `Nominal`. `covariance_m2` is that of `position_m`.
    `left_out` (rows, followed) marks the readings that were missing or taken for outliers, and
    `excess_light` is the function of that name.
    """

    state: FloatArray
    rotation: FloatArray
    columns: IntArray
    position_m: FloatArray
    covariance_m2: FloatArray
    heading_sd_rad: FloatArray
    left_out: BoolArray
    excess_light: FloatArray
    mode_probability: FloatArray
    log_evidence: FloatArray

    @property
    def path(self) -> Nominal:
        return Nominal(self.state, self.rotation, self.columns)

    def rows(self, index: slice | IntArray) -> "Estimates":
        return Estimates._make(column[index] for column in self)


def estimates_of(path: Nominal, beliefs: Beliefs, light: Measurements) -> Estimates:
    """From beliefs about `path`, and the light that was linearised about it."""
    mean, covariance = beliefs.merged(at.ATTITUDE.stop)
    likeliest = beliefs.probability.argmax(axis=1)
    return Estimates(
        *path.corrected(mean),
        position_m=mean[:, at.POSITION],
        covariance_m2=covariance[:, at.POSITION, at.POSITION],
        heading_sd_rad=np.sqrt(covariance[:, at.HEADING, at.HEADING]),
        left_out=beliefs.left_out[np.arange(len(mean)), likeliest],
        excess_light=excess_light(light, mean),
        mode_probability=beliefs.probability,
        log_evidence=beliefs.log_evidence,
    )


class Track:
    """Follows the readings from one `start` pose.

    The light is linearised about a path that coasts on, many rows at once. Where the estimate
    strays from that path, the row is linearised again about the estimate.
    """

    def __init__(self, system: System, start: Nominal, log_weight: float) -> None:
        self.system = system
        self._beliefs = system.prior(start)
        self._beliefs.log_evidence[:] = log_weight
        self._nominal = start
        self._tolerance = np.full(start.state.shape[1], np.inf)
        self._tolerance[at.POSITION] = _LINEAR_WITHIN_M
        self._tolerance[at.VELOCITY] = _LINEAR_WITHIN_M_PER_S
        self._tolerance[at.ATTITUDE] = self._tolerance[at.LEAN] = _LINEAR_WITHIN_RAD
        self._tolerance[at.CLOCK_OFFSET] = _LINEAR_WITHIN_S

    def advance(self, stretch: Stretch, columns: IntArray) -> Estimates:
        """Take in the next rows, following these `columns` (followed,) of RSS."""
        parts: list[Estimates] = []
        done, iterations, guess = 0, 1, None
        while done < len(stretch.time_s):
            ahead = stretch.rows(slice(done, done + _ROWS_AT_ONCE))
            path = self._path_ahead(ahead, columns, guess)
            dynamics = self.system.dynamics(concatenated([self._nominal, path]), ahead)
            light = linearise_light(self.system.model, path, ahead)
            beliefs = self._beliefs.extended(len(ahead.time_s))
            kept = run_filter(beliefs, dynamics, light, path.state, self._tolerance)
            beliefs, guess = beliefs.rows(slice(1, None)), None
            if not kept and iterations == _MOST_ITERATIONS:
                kept = 1
            elif kept < len(ahead.time_s):
                likeliest = beliefs.probability[kept].argmax()
                guess = path.rows(slice(kept, kept + 1)).corrected(beliefs.mean[[kept], likeliest])
            if kept:
                path, beliefs = path.rows(slice(kept)), beliefs.rows(slice(kept))
                parts.append(estimates_of(path, beliefs, light))
                self._nominal = path.rows(slice(-1, None))
                self._beliefs = beliefs.rows(slice(-1, None))
                done, iterations = done + kept, 1
            iterations += guess is not None
        return concatenated(parts)

    def _path_ahead(self, ahead: Stretch, columns: IntArray, guess: Nominal | None) -> Nominal:
        """Coasting on from the last row, or from a better `guess` at the first row ahead."""
        if guess is None:
            return motion.coast(self._nominal._replace(columns=columns[None]), ahead.steps)
        return concatenated([guess, motion.coast(guess, ahead.steps.rows(slice(1, None)))])
