"""Watching a run for a misfit that lasts, which no single frame could show."""

import logging
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.core.readings import Readings
from lifilab.positioning.calibrated.calibration import Calibration
from lifilab.positioning.calibrated.constants import SURE_LOG_ODDS
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.inputs import MIN_LEDS
from lifilab.positioning.uncertainty import r95, widened
from lifilab.support.arrays import FloatArray

log = logging.getLogger(__name__)

_LONGEST_GAP = 50  # Frames between two looks: a second or so of a live run.
_SAMPLES_A_LOOK = 4  # Each sample is solved as it comes, which spreads the work over the frames.
_GROWTH = 12  # Samples lie apart by this fraction of the run so far: a bad start shows at once.
# How many samples back each one in a look lies: all recent ones, and some from other places.
_AGES = np.concatenate([np.arange(12), np.arange(12, 72, 3)])
_LOOKS_AT_A_FILE = 40  # A look costs as much as locating a thousand rows.
_OFFSET_QUANTILE, _OFFSET_MARGIN = 0.9, 1.2  # A few offsets are shadows, and new places add more.


class _Sample(NamedTuple):
    """A frame, its `solve_both_ways`, each series' (x, y), and whether it fits as in training."""

    frame: Readings
    solved: Any
    fixes_m: FloatArray
    usual: bool


class MisfitWatch:
    """Widens the error bars of a run whose readings no longer fit the model, and names the cause.

    Make one for each run of a fitted `model`. It looks at the run at least every `longest_gap`
    frames. While all is well, `cause` and `finding` are None. Otherwise `cause` is "columns",
    "height", "lamps", "tilt", "brightness" or "unknown", and `finding` is a sentence for the user.
    """

    def __init__(self, model: Estimator, longest_gap: int = _LONGEST_GAP) -> None:
        model.require_fitted()
        self.cause: str | None = None
        self.finding: str | None = None
        self._model, self._longest_step = model, longest_gap // _SAMPLES_A_LOOK
        self._seen, self._next_sample, self._sampled = 0, 1, 0
        self._samples: deque[_Sample] = deque(maxlen=int(_AGES[-1]) + 1)
        self._biases_m: FloatArray | float = 0.0

    def update(self, readings: Readings, fixes: Fixes) -> Fixes:
        """The `fixes` of the run's next rows, raw or tracked, with r95 and covariance widened.

        A row's answer uses no later row, and does not depend on how the run is split into calls.
        """
        return self.update_all(readings, [fixes])[0]

    def update_all(self, readings: Readings, series: Sequence[Fixes]) -> list[Fixes]:
        """The same for several series of fixes of these rows, in the same order at every call."""
        if (light_model := self._model.light_model) is None:
            return list(series)
        rows = _with_every_column(self._model.as_trained(readings))
        usable = np.sum(rows.rss > 0, axis=1) >= min(MIN_LEDS, len(rows.names))
        usable = np.flatnonzero(usable & ~np.isinf(rows.rss).any(axis=1))
        first, self._seen = self._seen, self._seen + len(usable)
        biases_m = np.full((len(rows), len(series)), self._biases_m)
        while (due := self._next_sample) <= self._seen:
            self._next_sample += max(min(due // _GROWTH, self._longest_step), 1)
            row = usable[due - first - 1]
            fixes_m = np.array([fixes.position_m[row, :2] for fixes in series])
            self._take(light_model.calibration_, rows.rows([row]), fixes_m)
            biases_m[row:] = self._biases_m
        return [_with_bias(*pair) for pair in zip(series, biases_m.T, strict=True)]

    def _take(self, calibration: Calibration, frame: Readings, fixes_m: FloatArray) -> None:
        """Add a sample, and look at the run if it is time."""
        from lifilab.positioning.calibrated.locate import diagnosis, search  # They load numba.

        solved = diagnosis.solve_both_ways(calibration, frame)[0]
        self._samples.appendleft(_Sample(frame, solved, fixes_m, bool(search.is_usual(solved[0]))))
        self._sampled += 1
        if self._sampled > _SAMPLES_A_LOOK and self._sampled % _SAMPLES_A_LOOK:
            return
        picked = [self._samples[age] for age in _AGES[self._since_change() > _AGES]]
        frames, solutions, places_m, _ = zip(*picked, strict=True)
        run, layout = reduce(Readings.followed_by, frames), self._model.layout
        signals = layout.signal_names if layout else run.names
        found = diagnosis.diagnose(calibration, signals, run, np.array(solutions))
        if found is None:
            self.cause, self.finding, self._biases_m = None, None, 0.0
            return
        if self.cause or found.log_odds > SURE_LOG_ODDS:
            self.cause, self.finding = found.cause, found.finding
        offsets_m = np.linalg.norm(found.places_m[:, :, None] - np.array(places_m), axis=3)
        offsets_m += found.margins_m[..., None]
        # With no fix to compare, the next one may be anywhere near.
        offsets_m[:, :, np.isnan(offsets_m).all(axis=(0, 1))] = calibration.table.reach_m
        usual_m = np.nanquantile(offsets_m, _OFFSET_QUANTILE, axis=1)
        self._biases_m = _OFFSET_MARGIN * usual_m.max(axis=0)

    def _since_change(self) -> int:
        """How many samples to look back over: after a sudden change, only those since."""
        excess = np.cumsum([0.5 - sample.usual for sample in self._samples])
        return int(excess.argmax()) + 1 if excess.max() >= _SAMPLES_A_LOOK / 2 else len(excess)


def watched(model: Estimator, readings: Readings, fixes: Fixes) -> Fixes:
    """The `fixes` of a whole run, widened where a misfit lasts. The cause is logged."""
    watch = MisfitWatch(model, max(len(readings) // _LOOKS_AT_A_FILE, _LONGEST_GAP))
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
