"""Tracking on the light itself: several hypotheses, weighed by how well they foresee the RSS."""

import itertools
import logging
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from lifilab.core.fixes import Fix, Fixes, Status
from lifilab.core.imu import ImuSamples
from lifilab.core.readings import Readings
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.tracking import inertial
from lifilab.positioning.tracking.observation import on_floor
from lifilab.positioning.tracking.starts import Place, new_tracks
from lifilab.positioning.tracking.state import MOST_FOLLOWED
from lifilab.positioning.tracking.stretch import Stretch, stretch_of
from lifilab.positioning.tracking.track import HEADINGS, Estimates, Track
from lifilab.positioning.tracking.verdict import LOST_BEYOND_M, blend, fixes_of, no_fixes
from lifilab.positioning.uncertainty import r95
from lifilab.support.arrays import BoolArray, FloatArray
from lifilab.support.progress import Progress, Step, silent

log = logging.getLogger(__name__)

_REVIEW_EVERY_S = 1.0
_MOST_HYPOTHESES = 40
_MOST_LOOK_ALIKES = 32
_LOOK_ALIKE_R95_M = 0.3
_TOO_BRIGHT = 4.0  # Standard deviations. Shadows only take light away, so more casts doubt.
_IMU_TRIAL_S = 5.0
_SAME_PLACE_M = 0.05
_SAME_ROTATION_RAD = 0.3
# Logarithms of odds.
_JUMP = -10.0  # That the receiver is suddenly elsewhere, or that the track was wrong.
_INERTIAL_JUMP = -20.0
_HOPELESS = -40.0


@dataclass(eq=False)
class Hypothesis:
    """A track, the row at which it began, and the likeliest hypothesis before that row."""

    track: Track
    first_row: int
    parent: "Hypothesis | None"
    history: list[Estimates] = field(default_factory=list)

    @property
    def log_evidence(self) -> float:
        return float(self.history[-1].log_evidence[-1])


class LightTracker:
    """Follows a receiver from its RSS, using no later row.

    With `remember`, the `best` hypothesis keeps its history and its parents, for the smoother.
    """

    def __init__(self, model: Calibrated, remember: bool = False) -> None:
        self.model, self._remember = model, remember
        self.best: Hypothesis | None = None
        self._hypotheses: list[Hypothesis] = []
        self._imu = inertial.no_samples()
        self._columns = np.arange(min(len(model.names_), MOST_FOLLOWED))
        self._earlier: Stretch | None = None
        self._sought_look_alikes = False
        self._rows_done, self._without_imu_s = 0, 0.0

    @property
    def distrusts_imu(self) -> bool:
        """Whether the light has long been followed better without the IMU than with it."""
        return self._without_imu_s > _IMU_TRIAL_S

    @property
    def uses_imu(self) -> bool:
        """Whether an IMU gives the motion of the likeliest track."""
        return self.best is not None and self.best.track.system.inertial

    def add_imu(self, samples: ImuSamples) -> None:
        self._imu = inertial.joined(self._imu, samples)

    def update(
        self, readings: Readings, fixes: Fixes | None = None, progress: Progress = silent
    ) -> Fixes:
        """Track one or more rows with times. Their own `fixes` save locating any of them again."""
        if readings.imu is not None:
            self.add_imu(inertial.samples_in(readings))
        if on_floor(self.model):
            fixes = fixes or self.model.locate_readings(readings)
        stretch = stretch_of(self.model.as_trained(readings), fixes, self._imu, self._earlier)
        earlier = self._earlier or stretch.rows(slice(1))
        measured = stretch.steps.measured
        restarts = ~stretch.continues | np.diff(measured, prepend=earlier.steps.measured)
        periods = np.append(earlier.time_s, stretch.time_s) // _REVIEW_EVERY_S
        reviews = restarts | (np.diff(periods) != 0)
        parts, distrusted = [], self.distrusts_imu
        for start, stop in itertools.pairwise([0, *np.flatnonzero(reviews[1:]) + 1, len(reviews)]):
            rows = slice(start, stop)
            if restarts[start]:
                self._hypotheses = []
            if reviews[start]:
                self._sought_look_alikes = False
                self._drop_the_beaten()
                self._follow_the_brightest(stretch.rss[start])
            parts.append(
                self._follow(stretch.rows(rows), readings.rows(rows), fixes and fixes.rows(rows))
            )
            progress(Step("Tracking", stop, len(reviews)))
        if self.distrusts_imu and not distrusted:
            log.warning(
                "The IMU disagrees with the light, so the track does without it; check its axes, "
                "units and clock"
            )
        self._earlier = stretch.rows(slice(-1, None))
        self._imu = inertial.still_needed(self._imu, stretch.time_s[-1])
        return Fixes.joined(parts)

    def _follow(self, stretch: Stretch, readings: Readings, fixes: Fixes | None) -> Fixes:
        """Advance every hypothesis, and start new ones wherever a row's own fix surprises them."""
        # In a room, a track seldom needs each row's own fix.
        single = cache(lambda: fixes or self.model.locate_readings(readings))
        before = [hypothesis.log_evidence for hypothesis in self._hypotheses]
        estimates = [self._advance(hypothesis, stretch, 0) for hypothesis in self._hypotheses]
        doubted = _doubted(estimates, len(readings))
        for row in range(len(readings)):
            if not doubted[row] or len(estimates) >= _MOST_HYPOTHESES:
                continue
            places = self._places(readings.rows([row]), single()[row])
            places = [p for p in places if not any(_explains(each, row, p) for each in estimates)]
            if places:
                before = [each.log_evidence[row - 1] for each in estimates] if row else before
                born = self._start(stretch, row, places, before)
                self._hypotheses += born
                estimates += [self._advance(hypothesis, stretch, row) for hypothesis in born]
                doubted = _doubted(estimates, len(readings))
        self._rows_done += len(stretch.time_s)
        if not estimates:
            return no_fixes(single().status)
        self.best = max(self._hypotheses, key=lambda hypothesis: hypothesis.log_evidence)
        if stretch.steps.measured[0] and not self.uses_imu:
            self._without_imu_s += float(stretch.steps.duration_s.sum())
        tracked = fixes_of(*blend(estimates))
        if (lost := tracked.status == Status.NO_FIT.value).any():
            causes = single().status[lost]
            tracked.status[lost] = np.where(causes == Status.OK.value, Status.NO_FIT.value, causes)
        return tracked

    def _advance(self, hypothesis: Hypothesis, stretch: Stretch, first: int) -> Estimates:
        """Estimates for the whole stretch, which have no weight before the row `first`."""
        estimates = hypothesis.track.advance(stretch.rows(slice(first, None)), self._columns)
        if not self._remember:
            hypothesis.history.clear()
        hypothesis.history.append(estimates)
        if first:
            estimates = estimates.rows(np.arange(-first, len(estimates.state)).clip(0))
            estimates.log_evidence[:first] = -np.inf
        return estimates

    def _places(self, reading: Readings, fix: Fix) -> list[Place]:
        """Where one row could be by itself. Look-alikes are sought once between two reviews."""
        if fix.status == Status.OK:
            return [Place(fix.position_m, fix.r95_m, fix.heading_rad)]
        if fix.status != Status.AMBIGUOUS or self._sought_look_alikes:
            return []
        self._sought_look_alikes = True
        candidates = self.model.candidate_places(reading)[:_MOST_LOOK_ALIKES]
        return [Place(position_m, _LOOK_ALIKE_R95_M) for position_m in candidates]

    def _start(
        self, stretch: Stretch, row: int, places: list[Place], before: list[float]
    ) -> list[Hypothesis]:
        """New hypotheses at a row's places. `before` is the others' evidence up to that row."""
        here, parent, log_weight = stretch.rows(slice(row, row + 1)), self.best, 0.0
        if before:
            parent = self._hypotheses[np.argmax(before)]
            log_weight = max(before) + (_INERTIAL_JUMP if here.steps.measured[0] else _JUMP)
        return [
            Hypothesis(track, self._rows_done + row, parent if self._remember else None)
            for place in places
            for track in new_tracks(
                self.model, place, here, self._columns, log_weight, bool(before)
            )
        ]

    def _drop_the_beaten(self) -> None:
        """Keep the hypotheses that still have a chance, and are not a likelier one's twin."""
        ranked = sorted(self._hypotheses, key=lambda hypothesis: -hypothesis.log_evidence)
        self._hypotheses = []
        for hypothesis in ranked[: _MOST_HYPOTHESES - HEADINGS]:
            is_twin = any(_same_pose(hypothesis, kept) for kept in self._hypotheses)
            if hypothesis.log_evidence > ranked[0].log_evidence + _HOPELESS and not is_twin:
                self._hypotheses.append(hypothesis)

    def _follow_the_brightest(self, rss: FloatArray) -> None:
        """A column that is still followed keeps its place, and with it its model error."""
        if len(rss) > len(self._columns) and not np.isnan(rss).all():
            brightest = np.argsort(-np.nan_to_num(rss))[: len(self._columns)]
            faded, newcomers = (
                ~np.isin(self._columns, brightest),
                np.setdiff1d(brightest, self._columns),
            )
            self._columns = self._columns.copy()
            self._columns[faded] = newcomers


def _doubted(estimates: list[Estimates], count: int) -> BoolArray:
    """(rows,): where there is no track, or the best is lost or gets far too much light."""
    if not estimates:
        return np.ones(count, bool)
    best, _ = blend(estimates)
    return (best.excess_light > _TOO_BRIGHT) | ~(r95(best.covariance_m2) < LOST_BEYOND_M)


def _explains(estimates: Estimates, row: int, place: Place) -> bool:
    radius_m = r95(estimates.covariance_m2[row])
    apart_m = np.linalg.norm(place.position_m - estimates.position_m[row])
    return bool(radius_m < LOST_BEYOND_M and apart_m < place.r95_m + radius_m + _SAME_PLACE_M)


def _same_pose(first: Hypothesis, second: Hypothesis) -> bool:
    one, other = first.history[-1], second.history[-1]
    apart_m = np.linalg.norm(one.position_m[-1] - other.position_m[-1])
    cosine = (np.trace(one.rotation[-1] @ other.rotation[-1].T) - 1) / 2
    near_m = _SAME_PLACE_M + r95(other.covariance_m2[-1]) / 2
    alike = first.track.system.inertial == second.track.system.inertial
    return bool(alike and apart_m < near_m and cosine > np.cos(_SAME_ROTATION_RAD))
