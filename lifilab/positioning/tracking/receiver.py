"""Following a receiver with any estimator: on the light if it models that, or on its fixes."""

import logging
from dataclasses import replace

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.core.imu import ImuSamples
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.misfit import MisfitWatch, log_finding
from lifilab.positioning.tracking import inertial
from lifilab.positioning.tracking.clock import RowClock
from lifilab.positioning.tracking.light_smoother import smooth_light
from lifilab.positioning.tracking.light_tracker import LightTracker
from lifilab.positioning.tracking.stretch import LONGEST_PAUSE_S
from lifilab.positioning.tracking.tracker import Tracker, checked_times, smooth
from lifilab.support.progress import Progress, silent

log = logging.getLogger(__name__)


class ReceiverTracker:
    """Follows a moving receiver as its readings come, using no later one.

    With the `calibrated` method it works on RSS and on the readings' `imu` samples, and its fixes
    carry the receiver's facing. With any other it blends that method's fixes, as `Tracker` does.
    A misfit that lasts widens r95, unless `watch` is off because the caller has a `MisfitWatch`.
    """

    def __init__(self, model: Estimator, watch: bool = True) -> None:
        model.require_fitted()
        self.model, self._watches = model, watch
        self.reset()

    def reset(self) -> None:
        """Forget the track."""
        model = self.model
        self._tracker = LightTracker(model) if isinstance(model, Calibrated) else Tracker()
        self._watch = MisfitWatch(model) if self._watches else None
        self._clock = RowClock()

    @property
    def misfit(self) -> str | None:
        """The likely cause, where the run has long disagreed with the model."""
        uses_imu = isinstance(self._tracker, LightTracker) and self._tracker.uses_imu
        return _finding(self._watch, uses_imu) if self._watch else None

    def add_imu(self, samples: ImuSamples) -> None:
        """Give it IMU samples that do not come with the readings, before the rows they cover."""
        if isinstance(self._tracker, LightTracker):
            self._tracker.add_imu(samples)

    def update(
        self, readings: Readings, fixes: Fixes | None = None, progress: Progress = silent
    ) -> Fixes:
        """One fix for each of the next rows. How rows are split into calls changes nothing.

        `fixes` are the model's own for these rows, if the caller has them already.
        """
        time_s = self._clock.spread(checked_times(readings.time_s, len(readings)))
        if not len(readings):
            return self.model.locate_readings(readings)
        if isinstance(self._tracker, LightTracker):
            fixes = self._tracker.update(replace(readings, time_s=time_s), fixes, progress)
            fixes = self._tracker.model.calibration_.extrapolated(fixes)
        else:
            fixes = fixes or self.model.locate_readings(readings, progress)
            fixes = self._tracker.update_many(time_s, fixes)
        return _timed(self._watch.update(readings, fixes) if self._watch else fixes, readings)


def track(
    model: Estimator,
    readings: Readings,
    imu: ImuSamples | None = None,
    *,
    smoothed: bool = False,
    progress: Progress = silent,
) -> Fixes:
    """Follow a receiver through a whole run, whose `readings` have times.

    Each fix draws on no later row, unless it is `smoothed`. `imu` takes the place of the readings'
    own samples. Its clock must agree with theirs to about 0.3 s; the rest is estimated.
    """
    time_s = checked_times(readings.time_s, len(readings))
    if len(time_s) > 1 and not 0 <= (step_s := np.median(np.diff(time_s))) <= LONGEST_PAUSE_S:
        log.warning(
            "time_s usually changes by %g from row to row, so each row is a track of its own; "
            "it should be in seconds, and rise",
            step_s,
        )
    if imu is not None:
        if not isinstance(model, Calibrated):
            raise InputError(f"an IMU needs a calibrated model, and this one is {model.method}")
        inertial.require_usable(imu, time_s)
    imu, readings = imu or inertial.samples_in(readings), replace(readings, imu=None)
    if not (smoothed and len(readings)):
        tracker = ReceiverTracker(model)
        tracker.add_imu(imu)
        fixes = tracker.update(readings, progress=progress)
        log_finding(tracker.misfit)
        return fixes
    time_s, uses_imu = RowClock().spread(time_s), False
    if isinstance(model, Calibrated):
        spread = replace(readings, time_s=time_s)
        fixes, uses_imu = smooth_light(model, spread, inertial.joined(imu), progress)
        fixes = model.calibration_.extrapolated(fixes)
    else:
        fixes = smooth(time_s, model.locate_readings(readings, progress))
    watch = MisfitWatch(model)
    fixes = watch.update(readings, fixes)
    log_finding(_finding(watch, uses_imu))
    return _timed(fixes, readings)


def _finding(watch: MisfitWatch, uses_imu: bool) -> str | None:
    """A tilt is no misfit to a track whose IMU measures it."""
    return None if uses_imu and watch.cause == "tilt" else watch.finding


def _timed(fixes: Fixes, readings: Readings) -> Fixes:
    return replace(fixes, time_s=readings.time_s, unix_time_s=readings.unix_time_s)
