"""Tracking on the light itself: several hypotheses, weighed by how well they foresee the RSS."""

import itertools
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from lifilab.core.fixes import Fixes, Status
from lifilab.core.imu import ImuSamples
from lifilab.core.readings import Readings
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.tracking import inertial
from lifilab.positioning.tracking.starts import new_tracks
from lifilab.positioning.tracking.state import MOST_FOLLOWED
from lifilab.positioning.tracking.stretch import Stretch, stretch_of
from lifilab.positioning.tracking.track import HEADINGS, Estimates, Track
from lifilab.positioning.tracking.verdict import LOST_BEYOND_M, blend, fixes_of, no_fixes
from lifilab.positioning.uncertainty import r95
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress, Step, silent

log = logging.getLogger(__name__)

_REVIEW_EVERY_S = 1.0
_MOST_HYPOTHESES = 16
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
        self._rows_done, self._without_imu_s = 0, 0.0

    @property
    def distrusts_imu(self) -> bool:
        """Whether the light has long been followed better without the IMU than with it."""
        return self._without_imu_s > _IMU_TRIAL_S

    def add_imu(self, samples: ImuSamples) -> None:
        self._imu = inertial.joined(self._imu, samples)

    def update(
        self, readings: Readings, fixes: Fixes | None = None, progress: Progress = silent
    ) -> Fixes:
        """Track one or more rows with times. Their own `fixes` save locating any of them again."""
        if readings.imu is not None:
            self.add_imu(inertial.samples_in(readings))
        stretch = stretch_of(self.model.as_trained(readings), self._imu, self._earlier)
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
                self._drop_the_beaten()
                self._follow_the_brightest(stretch.rss[start])
            parts.append(self._follow(stretch.rows(rows), self._singly(readings, fixes, rows)))
            progress(Step("Tracking", stop, len(reviews)))
        if self.distrusts_imu and not distrusted:
            log.warning(
                "The IMU disagrees with the light, so the track does without it; check its axes, "
                "units and clock"
            )
        self._earlier = stretch.rows(slice(-1, None))
        self._imu = inertial.still_needed(self._imu, stretch.time_s[-1])
        return Fixes.joined(parts)

    def _singly(self, readings: Readings, fixes: Fixes | None, rows: slice) -> Callable[[], Fixes]:
        """Each row's own fix. A track seldom needs them, and in a large hall they are slow."""
        if fixes is not None:
            return lambda: fixes.rows(rows)
        return cache(lambda: self.model.locate_readings(readings.rows(rows)))

    def _follow(self, stretch: Stretch, single: Callable[[], Fixes]) -> Fixes:
        """Advance every hypothesis, and start new ones wherever a row's own fix surprises them."""
        before = [hypothesis.log_evidence for hypothesis in self._hypotheses]
        estimates = [self._advance(hypothesis, stretch, 0) for hypothesis in self._hypotheses]
        row = -1
        while (row := _next_surprise(estimates, single, row + 1, len(stretch.time_s))) >= 0:
            before = [each.log_evidence[row - 1] for each in estimates] if row else before
            born = self._start(stretch, single(), row, before)
            self._hypotheses += born
            estimates += [self._advance(hypothesis, stretch, row) for hypothesis in born]
        self._rows_done += len(stretch.time_s)
        if not estimates:
            return no_fixes(single().status)
        self.best = max(self._hypotheses, key=lambda hypothesis: hypothesis.log_evidence)
        if stretch.steps.measured[0] and not self.best.track.system.inertial:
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

    def _start(
        self, stretch: Stretch, single: Fixes, row: int, before: list[float]
    ) -> list[Hypothesis]:
        """New hypotheses at a row's own fix. `before` is the others' evidence up to that row."""
        here, parent, log_weight = stretch.rows(slice(row, row + 1)), self.best, 0.0
        if before:
            parent = self._hypotheses[np.argmax(before)]
            log_weight = max(before) + (_INERTIAL_JUMP if here.steps.measured[0] else _JUMP)
        tracks = new_tracks(self.model, single[row], here, self._columns, log_weight, bool(before))
        parent = parent if self._remember else None
        return [Hypothesis(track, self._rows_done + row, parent) for track in tracks]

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


def _next_surprise(
    estimates: list[Estimates], single: Callable[[], Fixes], first: int, count: int
) -> int:
    """The first row from `first` whose own fix no hypothesis explains, or -1."""
    doubted = np.arange(count) >= first
    if estimates:
        best, _ = blend(estimates)
        doubted &= (best.excess_light > _TOO_BRIGHT) | ~(r95(best.covariance_m2) < LOST_BEYOND_M)
    if not doubted.any() or len(estimates) >= _MOST_HYPOTHESES:
        return -1
    fixes = single()
    doubted &= fixes.located
    for each in estimates:
        apart_m = np.linalg.norm(fixes.position_m - each.position_m, axis=1)
        radius_m = r95(each.covariance_m2)
        doubted &= (apart_m > fixes.r95_m + radius_m + _SAME_PLACE_M) | (radius_m > LOST_BEYOND_M)
    return int(doubted.argmax()) if doubted.any() else -1


def _same_pose(first: Hypothesis, second: Hypothesis) -> bool:
    one, other = first.history[-1], second.history[-1]
    apart_m = np.linalg.norm(one.position_m[-1] - other.position_m[-1])
    cosine = (np.trace(one.rotation[-1] @ other.rotation[-1].T) - 1) / 2
    near_m = _SAME_PLACE_M + r95(other.covariance_m2[-1]) / 2
    alike = first.track.system.inertial == second.track.system.inertial
    return bool(alike and apart_m < near_m and cosine > np.cos(_SAME_ROTATION_RAD))
