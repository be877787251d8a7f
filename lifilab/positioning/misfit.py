"""Watching a run for a misfit that lasts, which no single frame could show."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.inputs import MIN_LEDS
from lifilab.positioning.uncertainty import r95, widened
from lifilab.support.arrays import BoolArray, FloatArray, IntArray

log = logging.getLogger(__name__)

_LONGEST_STEP = 12  # Frames between two samples: a quarter of a second of a live run.
_SAMPLES_OF_A_FILE = 1000  # More would take longer than locating all of a large file.
_SHORTEST_GAP, _LONGEST_GAP = 4, 12  # Samples between two looks.
_GROWTH = 12  # Steps and gaps are this fraction of the time so far, so a bad start shows at once.
_SUDDEN = 0.4  # A jump in the share of odd samples that calls for a look: two of the latest four.
# How many samples back each one in a look lies: all recent ones, and some from other places.
_AGES = np.concatenate([np.arange(12), np.arange(12, 72, 3)])
_OFFSET_QUANTILE, _OFFSET_MARGIN = 0.9, 1.2  # A few offsets are shadows, and new places add more.


class _Samples(NamedTuple):
    """Frames of a run, oldest first, and `diagnosis.solve_both_ways` of them.

    `fixes_m` (frames, series, 2) is where the caller's fixes put them, `changed` says which of
    them fit best with something changed since training, and `odd` adds those that fit in reverse.
    """

    frames: Readings
    solved: Any
    fixes_m: FloatArray
    changed: BoolArray
    odd: BoolArray

    def rows(self, index: IntArray | slice) -> Self:
        arrays: list[Any] = [part[index] for part in self[1:]]
        return type(self)(self.frames.rows(index), *arrays)

    def followed_by(self, later: Self) -> Self:
        arrays: list[Any] = [np.concatenate(two) for two in zip(self[1:], later[1:], strict=True)]
        return type(self)(self.frames.followed_by(later.frames), *arrays)


class MisfitWatch:
    """Widens the error bars of a run whose readings no longer fit the model, and names the cause.

    Make one for each run of a fitted `model`. It samples at least one frame in `longest_step`, and
    looks at its samples together: often at first, seldom while the outcome stays the same, and at
    once when they start to fit differently.

    While all is well, `cause` and `finding` are None. Otherwise `cause` is "columns", "height",
    "lamps", "tilt", "brightness" or "unknown", and `finding` is a sentence for the user.
    `recent_finding` is the latest that stood at any row of the last update.
    """

    def __init__(self, model: Estimator, longest_step: int = _LONGEST_STEP) -> None:
        model.require_fitted()
        self.cause: str | None = None
        self.finding: str | None = None
        self.recent_finding: str | None = None
        self._model, self._longest_step = model, longest_step
        self._frames_seen, self._next_frame = 0, 1
        self._samples: _Samples | None = None
        self._sampled = self._last_look = self._settled_since = 0  # These count samples.
        self._odd_share, self._suspected = 0.0, False  # At the last look.
        self._biases_m: FloatArray | float = 0.0

    def update(self, readings: Readings, fixes: Fixes) -> Fixes:
        """The `fixes` of the run's next rows, raw or tracked, with r95 and covariance widened.

        A row's answer uses no later row, and does not depend on how the run is split into calls.
        """
        return self.update_all(readings, [fixes])[0]

    def update_all(self, readings: Readings, series: Sequence[Fixes]) -> list[Fixes]:
        """The same for several series of fixes of these rows, in the same order at every call."""
        if any(len(fixes) != len(readings) for fixes in series):
            raise InputError(f"there must be one fix for each of the {len(readings)} readings")
        if self._model.light_model is None:
            return list(series)
        readings, self.recent_finding = self._model.as_trained(readings), self.finding
        biases_m = np.full((len(readings), len(series)), self._biases_m)
        if due := self._due_rows(readings.trusted_rss()):
            fixes_m = np.stack([fixes.position_m[due, :2] for fixes in series], axis=1)
            samples = self._solved(readings.rows(due), fixes_m)
            samples = self._samples.followed_by(samples) if self._samples else samples
            for count, row in enumerate(due, len(samples.odd) - len(due) + 1):
                self._sampled += 1
                if self._is_time_to_look(samples.odd[:count]):
                    self._look(samples.rows(_to_look_at(samples.changed[:count])))
                    biases_m[row:] = self._biases_m
            self._samples = samples.rows(slice(-_AGES[-1], None))
        return [_with_bias(*pair) for pair in zip(series, biases_m.T, strict=True)]

    def _due_rows(self, rss: FloatArray) -> list[int]:
        """The rows to sample. Only those that could be located count as frames."""
        enough = np.sum(rss > 0, axis=1) >= min(MIN_LEDS, rss.shape[1])
        usable, due = np.flatnonzero(enough & ~np.isinf(rss).any(axis=1)), []
        before, self._frames_seen = self._frames_seen, self._frames_seen + len(usable)
        while self._next_frame <= self._frames_seen:
            due.append(int(usable[self._next_frame - before - 1]))
            self._next_frame += max(min(self._next_frame // _GROWTH, self._longest_step), 1)
        return due

    def _solved(self, frames: Readings, fixes_m: FloatArray) -> _Samples:
        from lifilab.positioning.calibrated.locate import diagnosis  # It loads numba.

        assert self._model.light_model
        frames, calibration = _with_every_column(frames), self._model.light_model.calibration_
        solved = diagnosis.solve_both_ways(calibration, frames)
        changed, backwards = diagnosis.signs_of_change(solved)
        return _Samples(frames, solved, fixes_m, changed, changed | backwards)

    def _is_time_to_look(self, odd: BoolArray) -> bool:
        if self._sampled % _SHORTEST_GAP:
            return self._sampled < _SHORTEST_GAP
        gap = min((self._sampled - self._settled_since) // _GROWTH, _LONGEST_GAP)
        jump = abs(odd[-_SHORTEST_GAP:].mean() - self._odd_share)
        return self._sampled - self._last_look >= gap or jump > _SUDDEN

    def _look(self, samples: _Samples) -> None:
        from lifilab.positioning.calibrated.locate.diagnosis import diagnose

        assert self._model.light_model
        calibration, layout = self._model.light_model.calibration_, self._model.layout
        signals = layout.signal_names if layout else samples.frames.names
        found = diagnose(calibration, signals, samples.frames, samples.solved)
        self._last_look, self._odd_share = self._sampled, float(samples.odd.mean())
        if self._suspected != (found is not None):
            self._suspected, self._settled_since = found is not None, self._sampled
        if found is None:
            self.cause, self.finding, self._biases_m = None, None, 0.0
            return
        if found.cause == self.cause or found.sure:
            self.cause, self.finding = found.cause, found.finding
            self.recent_finding = found.finding
        offsets_m = np.linalg.norm(found.places_m[:, :, None] - samples.fixes_m, axis=3)
        offsets_m += found.margins_m[..., None]
        # With no fix to compare, the next one may be anywhere near.
        offsets_m[:, :, np.isnan(offsets_m).all(axis=(0, 1))] = calibration.table.reach_m
        usual_m = np.nanquantile(offsets_m, _OFFSET_QUANTILE, axis=1)
        self._biases_m = _OFFSET_MARGIN * usual_m.max(axis=0)


def _to_look_at(changed: BoolArray) -> IntArray:
    """Samples at `_AGES`, newest first. After a sudden change, only those since."""
    excess = np.cumsum(changed[::-1][: _AGES[-1] + 1] - 0.5)
    span = excess.argmax() + 1 if excess.max() >= _SHORTEST_GAP / 2 else len(excess)
    return len(changed) - 1 - _AGES[span > _AGES]


def watched(model: Estimator, readings: Readings, fixes: Fixes) -> Fixes:
    """The `fixes` of a whole run, widened where a misfit lasts. The cause is logged."""
    watch = MisfitWatch(model, max(len(readings) // _SAMPLES_OF_A_FILE, _LONGEST_STEP))
    fixes = watch.update(readings, fixes)
    log_finding(watch.finding)
    return fixes


def log_finding(finding: str | None) -> None:
    """Tell the user what a watch has found, if anything."""
    if finding:
        log.warning("The light does not fit the model, so r95 is widened: %s", finding)


def _with_every_column(readings: Readings) -> Readings:
    """Trusted RSS, with NaN for unknown normals and SNR, so that parts of a run can be joined."""
    rss = np.maximum(readings.trusted_rss(), 0)
    normals = np.full((len(rss), 3), np.nan) if readings.normals is None else readings.normals
    snr_db = np.full(rss.shape, np.nan) if readings.snr_db is None else readings.snr_db
    return Readings(readings.names, rss, normals=normals, snr_db=snr_db)


def _with_bias(fixes: Fixes, biases_m: FloatArray) -> Fixes:
    if not biases_m.any():
        return fixes
    least_m = np.where(biases_m > 0, np.hypot(fixes.r95_m, biases_m), 0)
    covariance = widened(fixes.covariance_m2, least_m)
    radius_m = np.where(biases_m > 0, np.fmax(r95(covariance), least_m), fixes.r95_m)
    return replace(fixes, covariance_m2=covariance, r95_m=radius_m)
