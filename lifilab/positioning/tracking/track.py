"""One hypothesis of where the receiver is: an iterated extended Kalman filter."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.tracking import motion
from lifilab.positioning.tracking import state as at
from lifilab.positioning.tracking.kalman import Beliefs, Dynamics, Measurements, run_filter
from lifilab.positioning.tracking.observation import (
    Poses,
    check_against_light,
    linearise_light,
    poses_of,
)
from lifilab.positioning.tracking.rotations import rotation_matrix
from lifilab.positioning.tracking.state import Nominal
from lifilab.positioning.tracking.stretch import Stretch
from lifilab.support.arrays import BoolArray, FloatArray, IntArray, concatenated

HEADINGS = 4
"""How many headings to start from, since the filter finds one that is within about 45°."""
_ROWS_AT_ONCE = 50
_MOST_ITERATIONS = 5
# Light is linear to about 0.2% within these distances of the nominal path.
_LINEAR_WITHIN_M = 0.04
_LINEAR_WITHIN_M_PER_S = 0.2
_LINEAR_WITHIN_RAD = 0.03
_LINEAR_WITHIN_S = 0.05


@dataclass(frozen=True)
class System:
    """What a track assumes: the light, what that can show, and whether an IMU gives the motion."""

    model: Calibrated
    freedom: motion.Freedom
    inertial: bool

    @property
    def has_heading(self) -> bool:
        return self.inertial or self.freedom.heading

    def dynamics(self, path: Nominal, stretch: Stretch) -> Dynamics:
        """`path` has one row more than `stretch`, at its start."""
        if self.inertial:
            return motion.inertial_dynamics(path, stretch.steps, self.freedom)
        return motion.free_dynamics(path, stretch, self.freedom)

    def prior(self, start: Nominal) -> Beliefs:
        """One row of beliefs, in every mode, about a receiver that is somewhere near `start`."""
        followed = start.columns.shape[1]
        heading_rad = np.pi / HEADINGS if self.has_heading else at.KNOWN
        deviations = [
            at.start_deviations(followed, tilt_rad, heading_rad, self.inertial)
            for tilt_rad in motion.start_tilts_rad(self.inertial, self.freedom)
        ]
        modes = len(deviations)
        return Beliefs(
            mean=np.tile(start.state, (1, modes, 1)),
            covariance=np.array([[np.diag(each**2) for each in deviations]]),
            probability=motion.start_probabilities(self.inertial)[None],
            left_out=np.zeros((1, modes, followed), bool),
            log_evidence=np.zeros(1),
        )


class Estimates(NamedTuple):
    """What a track believes at each row.

    The first three make a `Nominal`. `position_m`, its `covariance_m2` and `facing`, a rotation,
    are the photodiodes' at the reading's time. `left_out` (rows, followed) marks the readings that
    were missing or taken for outliers, and `excess_light` is the most by which one was too bright,
    in standard deviations. `mode_probability` is padded with zeros to the most modes there are.
    """

    state: FloatArray
    rotation: FloatArray
    columns: IntArray
    position_m: FloatArray
    covariance_m2: FloatArray
    facing: FloatArray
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


def estimates_of(
    system: System,
    path: Nominal,
    poses: Poses,
    light: Measurements,
    displaced_m: FloatArray,
    beliefs: Beliefs,
) -> Estimates:
    """From `beliefs` about `path`, and the poses and the light that were linearised about it."""
    mean, covariance = beliefs.merged(at.COMMON_GAIN)
    change, move = mean - path.state, poses.move[..., : at.COMMON_GAIN]
    left_out = beliefs.left_out[np.arange(len(mean)), beliefs.probability.argmax(axis=1)]
    excess_light, move_m = check_against_light(light, mean, left_out)
    # A track that the light contradicts reaches as far as the light's own place.
    doubt_m2 = move_m[:, :, None] * move_m[:, None, :] / 2
    doubt_m2 += displaced_m[:, None, None] ** 2 * np.diag([1, 1, 0])
    heading_sd_rad = np.sqrt(covariance[:, at.HEADING, at.HEADING])
    return Estimates(
        *path.corrected(mean),
        position_m=poses.position_m + np.matvec(poses.move, change),
        covariance_m2=move @ covariance @ move.mT + doubt_m2,
        facing=rotation_matrix(np.matvec(poses.turn, change)) @ poses.rotation,
        heading_sd_rad=np.where(system.has_heading, heading_sd_rad, np.pi),
        left_out=left_out,
        excess_light=excess_light,
        mode_probability=beliefs.probability @ np.eye(beliefs.mean.shape[1], motion.MOST_MODES),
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
        self._tilting_until_s = -np.inf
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
            tilted = motion.is_tilted(path, ahead.normals, self.system.freedom)
            if not self.system.inertial:
                motion.forbid_level(dynamics, tilted | (ahead.time_s < self._tilting_until_s))
            poses = poses_of(path, ahead)
            light, displaced_m = linearise_light(self.system.model, path, poses, ahead)
            beliefs = self._beliefs.extended(len(ahead.time_s))
            kept = run_filter(beliefs, dynamics, light, path.state, self._tolerance)
            beliefs, guess = beliefs.rows(slice(1, None)), None
            if not kept and iterations == _MOST_ITERATIONS:
                kept = 1
            elif kept < len(ahead.time_s):
                likeliest = beliefs.probability[kept].argmax()
                guess = path.rows(slice(kept, kept + 1)).corrected(beliefs.mean[[kept], likeliest])
            if kept:
                parts.append(
                    estimates_of(self.system, path, poses, light, displaced_m, beliefs).rows(
                        slice(kept)
                    )
                )
                self._nominal = path.rows(slice(kept - 1, kept))
                self._beliefs = beliefs.rows(slice(kept - 1, kept))
                if tilted[kept - 1]:
                    self._tilting_until_s = ahead.time_s[kept - 1] + motion.STAYS_TILTING_S
                done, iterations = done + kept, 1
            iterations += guess is not None
        return concatenated(parts)

    def _path_ahead(self, ahead: Stretch, columns: IntArray, guess: Nominal | None) -> Nominal:
        """Coasting on from the last row, or from a better `guess` at the first row ahead."""
        if guess is None:
            return motion.coast(self._nominal._replace(columns=columns[None]), ahead.steps)
        return concatenated([guess, motion.coast(guess, ahead.steps.rows(slice(1, None)))])
