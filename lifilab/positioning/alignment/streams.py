"""The light and the log, smoothed alike so that they can be compared at any clock offset."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from lifilab.core.flags import Flag
from lifilab.core.readings import Readings
from lifilab.core.truth_log import TruthLog
from lifilab.errors import InputError
from lifilab.support.arrays import BoolArray, FloatArray
from lifilab.support.columns import DETECTOR_MARK
from lifilab.support.limits import require_within

LEAST_ROWS = 12
_FINEST_STEP_S = 0.05  # Receivers do not change course faster than this.
_MOST_STEPS = 4000  # Longer runs are compared in longer steps.
_SMOOTHING = 12**-0.5  # In steps: a Gaussian as wide as an average over one step.
_GAP_SAMPLES = 3.5  # A pause of more samples than this, and longer than _GAP_S, is a gap.
_GAP_S = 0.5
_TRAVEL_S = 0.2  # The direction of travel is smoothed over this.
_STOPPED = 0.1  # Of a high speed for the run.
_MOST_SAMPLES = 5_000_000


@dataclass(frozen=True)
class Series:
    """`values` (samples, columns) at even `time_s`. They are interpolated where not `known`."""

    time_s: FloatArray
    values: FloatArray
    known: BoolArray

    def at(self, time_s: FloatArray) -> FloatArray:
        """(..., columns), holding the first and last values beyond the ends."""
        place = self._place(time_s).clip(0, len(self.time_s) - 1)
        before = np.minimum(place.astype(int), len(self.time_s) - 2)
        share = (place - before)[..., None]
        return (1 - share) * self.values[before] + share * self.values[before + 1]

    def known_at(self, time_s: FloatArray) -> BoolArray:
        place = np.rint(self._place(time_s))
        inside = (place >= 0) & (place < len(self.time_s))
        return self.known[np.where(inside, place, 0).astype(int)] & inside[..., None]

    def _place(self, time_s: FloatArray) -> FloatArray:
        return (time_s - self.time_s[0]) / (self.time_s[1] - self.time_s[0])


@dataclass(frozen=True)
class Streams:
    """Both clocks start at zero, and `origins_s` is the light's first time less the log's.

    `light` is the square root of each of `signals`, whose noise then varies least with its size.
    `track` is the position about `centre_m`, then the nine terms of the rotation or, if that is
    unknown, the direction of travel.
    """

    light: Series
    track: Series
    signals: tuple[str, ...]
    step_s: float
    origins_s: float
    centre_m: FloatArray
    has_height: bool

    @property
    def has_rotations(self) -> bool:
        return self.track.values.shape[1] == 12

    def shared_times(self, offset_s: float) -> FloatArray:
        """Times on the log's clock, a step apart, at which both are known."""
        last_s = min(self.track.time_s[-1], self.light.time_s[-1] - offset_s)
        time_s = np.arange(max(0, -offset_s), last_s, self.step_s)
        lit = self.light.known_at(time_s + offset_s).any(axis=1)
        return time_s[lit & self.track.known_at(time_s)[:, 0]]


def streams_of(readings: Readings, time_s: FloatArray, log: TruthLog) -> Streams:
    """`time_s` (rows,) rises. A receiver's several detectors count as one."""
    if min(len(np.unique(time_s)), len(log)) < LEAST_ROWS:
        raise InputError(f"the readings and the log each need at least {LEAST_ROWS} times")
    rss = readings.rss
    if readings.flags is not None:  # A tone too weak to find still says that its LED is far.
        rss = np.where(readings.flags & ~np.uint8(Flag.TONE_MISSING), np.nan, rss)
    owners = np.array([name.partition(DETECTOR_MARK)[0] for name in readings.names])
    means = {name: rss[:, owners == name].mean(axis=1) for name in dict.fromkeys(owners.tolist())}
    means = {name: mean for name, mean in means.items() if np.isfinite(mean).sum() >= LEAST_ROWS}
    if not means:
        raise InputError("too few of the readings can be trusted")
    light = np.sqrt(np.column_stack(list(means.values())).clip(0))
    centre_m = np.nan_to_num(log.positions_m).mean(axis=0)
    track = np.nan_to_num(log.positions_m) - centre_m
    if log.rotations is not None:
        track = np.hstack([track, log.rotations.reshape(-1, 9)])
    shorter_s = min(np.ptp(time_s), np.ptp(log.time_s))
    step_s = max(_interval(time_s), _interval(log.time_s), _FINEST_STEP_S, shorter_s / _MOST_STEPS)
    smooth_track = _smoothed(log.time_s - log.time_s[0], track, step_s)
    return Streams(
        _smoothed(time_s - time_s[0], light, step_s),
        _with_travel(smooth_track) if log.rotations is None else smooth_track,
        tuple(means),
        step_s,
        float(time_s[0] - log.time_s[0]),
        centre_m,
        bool(np.isfinite(log.positions_m[:, 2]).all()),
    )


def is_covered(time_s: FloatArray, sampled_s: FloatArray) -> BoolArray:
    """Whether each time lies among the rising times `sampled_s`, and in none of their gaps."""
    after = np.searchsorted(sampled_s, time_s).clip(1, len(sampled_s) - 1)
    bridged = np.diff(sampled_s)[after - 1] <= max(_GAP_SAMPLES * _interval(sampled_s), _GAP_S)
    return bridged & (time_s >= sampled_s[0]) & (time_s <= sampled_s[-1])


def _with_travel(track: Series) -> Series:
    """Add the direction of travel, which is kept through a stop, as a robot's facing is."""
    fine_s = track.time_s[1]
    velocity = gaussian_filter1d(track.values, max(_TRAVEL_S / fine_s, 1), axis=0, order=1) / fine_s
    speed = np.linalg.norm(velocity, axis=1, keepdims=True).clip(1e-300)
    moving = speed[:, 0] >= _STOPPED * np.quantile(speed, 0.95)
    directions = (velocity / speed)[moving].T
    travel = [np.interp(track.time_s, track.time_s[moving], axis) for axis in directions]
    return replace(track, values=np.column_stack([track.values, *travel]))


def _interval(time_s: FloatArray) -> float:
    steps = np.diff(time_s)
    return float(np.median(steps[steps > 0])) if steps.any() else 0.0


def _smoothed(time_s: FloatArray, values: FloatArray, step_s: float) -> Series:
    fine_s = np.clip(_interval(time_s), step_s / 16, step_s / 4)
    require_within(time_s[-1] / fine_s, _MOST_SAMPLES, "steps from the first time to the last")
    even_s = np.linspace(0, time_s[-1], 2 + int(time_s[-1] / fine_s))
    columns = [(time_s[np.isfinite(c)], c[np.isfinite(c)]) for c in values.T]
    even = np.column_stack([np.interp(even_s, *column) for column in columns])
    known = np.column_stack([is_covered(even_s, sampled_s) for sampled_s, _ in columns])
    even = gaussian_filter1d(even, _SMOOTHING * step_s / even_s[1], axis=0, mode="nearest")
    return Series(even_s, even, known)
