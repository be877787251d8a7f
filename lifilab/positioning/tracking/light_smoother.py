"""Smoothing on the light itself: an iterated extended Kalman smoother over the winning track."""

from collections.abc import Iterator

import numpy as np

from lifilab.core.fixes import Fixes, Status
from lifilab.core.imu import ImuSamples
from lifilab.core.readings import Readings
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.tracking import inertial, motion
from lifilab.positioning.tracking import state as at
from lifilab.positioning.tracking.kalman import (
    Beliefs,
    Dynamics,
    run_filter,
    run_smoother,
    smoothed_mode_probabilities,
)
from lifilab.positioning.tracking.light_tracker import Hypothesis, LightTracker
from lifilab.positioning.tracking.observation import linearise_light, poses_of
from lifilab.positioning.tracking.rotations import rotation_matrix
from lifilab.positioning.tracking.state import Nominal
from lifilab.positioning.tracking.stretch import Stretch, stretch_of
from lifilab.positioning.tracking.track import Estimates, System, estimates_of
from lifilab.positioning.tracking.verdict import fixes_of
from lifilab.support.arrays import IntArray, concatenated
from lifilab.support.progress import Progress, Step

_ROWS_AT_ONCE = 2048
_LOOK_AHEAD_ROWS = 512
_MOST_ITERATIONS = 8
_SETTLED_M, _SETTLED_SDS = 0.01, 0.5  # A row has settled once it moves by less than either.
_LONGEST_MOVE_M = 0.3


def smooth_light(
    model: Calibrated, readings: Readings, imu: ImuSamples, progress: Progress
) -> tuple[Fixes, bool]:
    """Each row's pose from the rows before and after it, and whether the IMU was used."""
    tracker = LightTracker(model, remember=True)
    tracker.add_imu(imu)
    own_fixes = model.locate_readings(readings, progress)
    fixes = tracker.update(readings, own_fixes, progress)
    if tracker.distrusts_imu:
        return smooth_light(model, readings, inertial.no_samples(), progress)
    stretch, done = stretch_of(model.as_trained(readings), own_fixes, imu), 0
    for hypothesis, rows in _lineage(tracker.best, len(readings)):
        if fixes.status[rows.stop - 1] == Status.AMBIGUOUS.value:
            continue
        system, start = hypothesis.track.system, rows.start
        filtered = concatenated(hypothesis.history).rows(slice(rows.stop - rows.start))
        for estimates in _windows(system, filtered, stretch.rows(rows)):
            count = len(estimates.state)
            _overwrite(fixes, start, fixes_of(estimates, np.zeros(count, bool)))
            start, done = start + count, done + count
            progress(Step("Smoothing", done, len(readings)))
    return fixes, tracker.uses_imu


def _overwrite(fixes: Fixes, start: int, smoothed: Fixes) -> None:
    """Where the smoother has no position, the tracker's status says why."""
    placed = np.flatnonzero(~np.isnan(smoothed.r95_m))
    for name, column in vars(smoothed).items():
        if column is not None:
            getattr(fixes, name)[start + placed] = column[placed]


def _lineage(last: Hypothesis | None, stop: int) -> Iterator[tuple[Hypothesis, slice]]:
    """The hypothesis that won, then the one that led until it began, and so on, with their rows."""
    while last is not None:
        length = sum(len(part.state) for part in last.history)
        if (stop := min(stop, last.first_row + length)) > last.first_row:
            yield last, slice(last.first_row, stop)
        stop, last = min(stop, last.first_row), last.parent


def _windows(system: System, filtered: Estimates, stretch: Stretch) -> Iterator[Estimates]:
    """Some thousand rows at a time, so that time and memory grow in step with the run."""
    earlier = None
    for start in range(0, len(stretch.time_s), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE + _LOOK_AHEAD_ROWS)
        window = _Window(system, filtered.rows(rows), stretch.rows(rows), earlier)
        yield window.smooth().rows(slice(_ROWS_AT_ONCE))
        earlier = window


class _Window:
    """Rows that are smoothed together. They start from the filter's belief in the `earlier`."""

    def __init__(
        self,
        system: System,
        filtered: Estimates,
        stretch: Stretch,
        earlier: "_Window | None",
    ) -> None:
        self._system, self._stretch = system, stretch
        self._path = filtered.path
        from_start = concatenated([self._path.rows(slice(1)), self._path])
        switching = system.dynamics(from_start, stretch).switching
        self._modes = smoothed_mode_probabilities(
            filtered.mode_probability[:, : switching.shape[1]], switching
        ).argmax(axis=1)
        if not system.inertial:
            tilted_s = stretch.time_s[motion.is_tilted(self._path, stretch.normals, system.freedom)]
            first = np.searchsorted(tilted_s, stretch.time_s - motion.STAYS_TILTING_S)
            stop = np.searchsorted(tilted_s, stretch.time_s + motion.STAYS_TILTING_S)
            self._modes = np.where(first < stop, motion.tilting_modes(self._modes), self._modes)
        self._handover = earlier._handed_over() if earlier else None

    def smooth(self) -> Estimates:
        for _ in range(_MOST_ITERATIONS):
            if self._system.inertial:
                self._follow_clock()
            estimates = self._iterate()
            moves_m = (estimates.state - self._path.state)[:, at.POSITION]
            sds_m = np.sqrt(np.einsum("rii->ri", estimates.covariance_m2))
            self._linearised_at, self._path = self._path, estimates.path
            if (np.abs(moves_m) < np.maximum(_SETTLED_M, _SETTLED_SDS * sds_m)).all():
                break
            # Far from where it was linearised, the light's slopes mean little.
            too_far_m = moves_m - moves_m.clip(-_LONGEST_MOVE_M, _LONGEST_MOVE_M)
            self._path = self._path._replace(
                state=estimates.state - too_far_m @ np.eye(3, estimates.state.shape[1])
            )
        # A row that has not settled is that much less sure.
        unsettled_m2 = moves_m[:, :, None] * moves_m[:, None, :]
        return estimates._replace(covariance_m2=estimates.covariance_m2 + unsettled_m2)

    def _handed_over(self) -> tuple[Nominal, Beliefs, float]:
        """The nominal, the belief and the time at the row before the next window."""
        row = _ROWS_AT_ONCE - 1
        time_s = self._stretch.time_s[row] + self._stretch.shift_s[row]
        belief = Beliefs._make(column[[row + 1]] for column in self._beliefs)
        return self._linearised_at.rows(slice(row, row + 1)), belief, time_s

    def _follow_clock(self) -> None:
        """Move the rows to where the IMU's clock has the readings, so that any offset is exact."""
        stretch, path = self._stretch, self._path
        ends_s = stretch.time_s + path.state[-1, at.CLOCK_OFFSET]
        ends_s = ends_s.clip(*inertial.unbroken_span(stretch.imu, *stretch.time_s[[0, -1]]))
        first_s = ends_s[0] if self._handover is None else self._handover[2]
        ends_s = np.maximum(ends_s, first_s)
        later_s = (ends_s - stretch.time_s - stretch.shift_s)[:, None]
        state = path.state.copy()
        state[:, at.POSITION] += state[:, at.VELOCITY] * later_s
        rotation = path.rotation @ rotation_matrix(stretch.steps.rate * later_s)
        steps = inertial.steps_between(np.append(first_s, ends_s[:-1]), ends_s, stretch.imu)
        self._path = Nominal(state, rotation, path.columns)
        self._stretch = stretch._replace(shift_s=ends_s - stretch.time_s, steps=steps)

    def _iterate(self) -> Estimates:
        path, stretch = self._path, self._stretch
        if self._handover is None:
            start = path.rows(slice(1))
            unknown = start.state * (np.arange(start.state.shape[1]) < at.POSITION.stop)
            prior = self._system.prior(start._replace(state=unknown)).in_mode(self._modes[0])
        else:
            start, prior, _ = self._handover
        dynamics = self._system.dynamics(concatenated([start, path]), stretch)
        # The clock's offset may have moved a row that was parked to where the IMU feels motion.
        possible = dynamics.switching[np.arange(len(self._modes)), self._modes, self._modes] > 0
        dynamics = _in_modes(dynamics, np.where(possible, self._modes, -1))
        # The filter lets the clock's offset wander only to outgrow its first guess.
        dynamics.noise[..., at.CLOCK_OFFSET, at.CLOCK_OFFSET] = at.KNOWN**2
        poses = poses_of(path, stretch)
        light, displaced_m = linearise_light(self._system.model, path, poses, stretch)
        self._beliefs = prior.extended(len(stretch.time_s))
        run_filter(self._beliefs, dynamics, light, path.state, np.full(path.state.shape[1], np.inf))
        mean, covariance = run_smoother(self._beliefs, dynamics)
        smoothed = self._beliefs.rows(slice(1, None))
        smoothed = smoothed._replace(mean=mean[:, None], covariance=covariance[:, None])
        return estimates_of(self._system, path, poses, light, displaced_m, smoothed)


def _in_modes(dynamics: Dynamics, modes: IntArray) -> Dynamics:
    """A single mode, which at each row is the one of `modes` (rows,)."""
    chosen = np.arange(len(modes))[:, None], modes[:, None]
    return dynamics._replace(
        transition=dynamics.transition[chosen],
        offset=dynamics.offset[chosen],
        noise=dynamics.noise[chosen],
        switching=np.ones((len(modes), 1, 1)),
        held_variance=dynamics.held_variance[chosen],
    )
