"""Watching a run for a misfit that lasts, which no single frame could show."""

import math
from dataclasses import replace

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.core.readings import Readings
from lifilab.positioning.calibrated.calibration import Calibration
from lifilab.positioning.calibrated.constants import SURE_LOG_ODDS
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.inputs import MIN_LEDS
from lifilab.positioning.uncertainty import r95, widened

# How many frames back each one that is looked at lies: some are recent, so that a change shows
# soon, and the rest reach back to other places.
_AGES = np.union1d(np.geomspace(1, 400, 20).astype(int) - 1, np.arange(0, 400, 20))
_LONGEST_GAP = 250  # Frames between two looks. Up to this, it is the root of the run's length.
_OFFSET_QUANTILE, _OFFSET_MARGIN = 0.9, 1.2  # A few offsets are shadows, and new places add more.


class MisfitWatch:
    """Widens the error bars of a run whose readings no longer fit the model, and names the cause.

    Make one for each run of a fitted `model`. While all is well, `cause` and `finding` are None.
    Otherwise `cause` is "columns", "height", "lamps", "tilt", "brightness" or "unknown", and
    `finding` is a sentence for the user.
    """

    def __init__(self, model: Estimator) -> None:
        model.require_fitted()
        self.cause: str | None = None
        self.finding: str | None = None
        self._model, self._seen, self._next_look, self._bias_m = model, 0, 1, 0.0
        self._recent: Readings | None = None

    def update(self, readings: Readings, fixes: Fixes) -> Fixes:
        """The `fixes` of the run's next rows, raw or tracked, with r95 and covariance widened.

        A row's answer uses no later row, and does not depend on how the run is split into calls.
        """
        physical = self._model.light_model
        if physical is None or not isinstance(physical.calibration_, Calibration):
            return fixes
        readings = self._model.as_trained(readings)
        rss = np.maximum(readings.trusted_rss(), 0)
        unknown = np.full(rss.shape, np.nan)
        normals = unknown[:, :1].repeat(3, axis=1) if readings.normals is None else readings.normals
        snr_db = unknown if readings.snr_db is None else readings.snr_db
        # The fixes travel with their readings, as `positions_m`.
        rows = Readings(readings.names, rss, None, fixes.position_m, None, normals, snr_db)
        usable = np.sum(rss > 0, axis=1) >= min(MIN_LEDS, rss.shape[1])
        usable = np.flatnonzero(usable & ~np.isinf(rss).any(axis=1))
        run = self._recent.followed_by(rows.rows(usable)) if self._recent else rows.rows(usable)
        biases_m, first = np.full(len(fixes), self._bias_m), self._seen
        self._seen += len(usable)
        while self._next_look <= self._seen:
            latest = len(run) - 1 - (self._seen - self._next_look)
            self._look(physical.calibration_, run.rows(latest - _AGES[self._next_look > _AGES]))
            biases_m[usable[self._next_look - first - 1] :] = self._bias_m
            self._next_look += min(math.isqrt(self._next_look), _LONGEST_GAP)
        self._recent = run.rows(slice(-_AGES[-1] - 1, None))
        if not biases_m.any():
            return fixes
        least_m = np.where(biases_m > 0, np.hypot(fixes.r95_m, biases_m), 0)
        covariance = widened(fixes.covariance_m2, least_m)
        radius_m = np.where(biases_m > 0, np.fmax(r95(covariance), least_m), fixes.r95_m)
        return replace(fixes, covariance_m2=covariance, r95_m=radius_m)

    def _look(self, calibration: Calibration, frames: Readings) -> None:
        from lifilab.positioning.calibrated.locate.diagnosis import diagnose  # It loads numba.

        layout, self._bias_m = self._model.layout, 0.0
        found = diagnose(calibration, layout.signal_names if layout else frames.names, frames)
        named = found and (self.cause or found.log_odds > SURE_LOG_ODDS)
        self.cause, self.finding = (found.cause, found.finding) if found and named else (None, None)
        if found:
            assert frames.positions_m is not None
            offsets = np.linalg.norm(found.places_m - frames.positions_m[:, :2], axis=2)
            offsets = (offsets + found.margins_m)[:, ~np.isnan(offsets[0])]
            self._bias_m = calibration.table.reach_m  # With no fix to compare, anything may follow.
            if offsets.size:
                usual = np.quantile(offsets, _OFFSET_QUANTILE, axis=1)
                self._bias_m = _OFFSET_MARGIN * float(usual.max())
