"""Frames in, pictures out: each model's trail and running error, and curves to draw."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lifilab.bench.desktop.state import CIRCLE, Curve, Picture, Track, Tracking, nowhere
from lifilab.bench.locator import LocatedRows, Locator
from lifilab.core.frame import Frame
from lifilab.core.readings import Readings
from lifilab.dsp.decimation import decimate
from lifilab.dsp.spectrum import spectrum
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.evaluation import horizontal_errors
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray

TRAIL_FRAMES = 150
_CURVE_POINTS = 600
_CYCLES_SHOWN = 6
_SIGMAS_95 = 2.4477  # In two dimensions: the root of -2 ln(0.05).
_NO_CURVE = (np.empty(0), np.empty(0))


class Follower:
    """Follows one stream of frames. A model that needs LEDs which the rig lacks is left out."""

    def __init__(self, rig: Rig, models: Mapping[str, Estimator], tracking: Tracking) -> None:
        self._names = rig.names
        present = {name.casefold() for name in rig.names}
        self.models = {
            label: model
            for label, model in models.items()
            if present.issuperset(name.casefold() for name in model.names_)
        }
        self._misfits = [label for label in models if label not in self.models]
        self._locator = Locator(self.models, rig.names, tracking.smooth, tracking.ahead_s)
        self.reset()

    def reset(self) -> None:
        self._locator.reset()
        self._truth_m = nowhere()
        self._trails = {label: _Trail() for label in self.models}

    def update(self, readings: Readings) -> None:
        truth_m = readings.positions_m
        truth_m = np.full((len(readings), 3), np.nan) if truth_m is None else truth_m
        self._truth_m = _extended(self._truth_m, truth_m)
        for label, located in self._locator.update_many(readings).items():
            self._trails[label].extend(located, truth_m)

    def picture(self, frame: Frame) -> Picture:
        """`frame` is the last of those given to `update`."""
        tracks = [trail.track(label) for label, trail in self._trails.items()]
        tracks += [Track(label, "other LEDs") for label in self._misfits]
        bare = replace(frame, waveform=None)
        return Picture(self._names, bare, *_curves(frame), tracks, self._truth_m)


class _Trail:
    def __init__(self) -> None:
        self._points_m = nowhere()
        self._total_error_m = 0.0
        self._judged = 0

    def extend(self, located: LocatedRows, truth_m: FloatArray) -> None:
        fixes = located.tracked or located.fixes
        self._located = located
        self._points_m = _extended(self._points_m, fixes.position_m)
        self._errors_m = horizontal_errors(fixes, truth_m)
        known_m = self._errors_m[~np.isnan(self._errors_m)]
        self._total_error_m += float(known_m.sum())
        self._judged += len(known_m)

    def track(self, label: str) -> Track:
        last = self._located[-1]
        fix = last.tracked or last.fix
        return Track(
            label,
            fix.status.value,
            self._points_m,
            fix.position_m[:2] + ellipse_95(fix.covariance_m2[:2, :2]),
            last.ahead_m,
            fix.r95_m,
            float(self._errors_m[-1]),
            self._total_error_m / self._judged if self._judged else np.nan,
        )


def _extended(trail_m: FloatArray, points_m: FloatArray) -> FloatArray:
    return np.concatenate([trail_m, points_m])[-TRAIL_FRAMES:]


def ellipse_95(covariance_m2: FloatArray) -> FloatArray:
    """The outline about the origin that holds 95% of a 2-D Gaussian; empty if that is unknown."""
    if not np.isfinite(covariance_m2).all():
        return np.empty((0, 2))
    variances, axes = np.linalg.eigh(covariance_m2)
    return CIRCLE * (_SIGMAS_95 * np.sqrt(np.maximum(variances, 0))) @ axes.T


def _curves(frame: Frame) -> tuple[Curve, Curve]:
    """The waveform's first few cycles, and its spectrum to a little past the highest tone."""
    if (waveform := frame.waveform) is None:
        return _NO_CURVE, _NO_CURVE
    count = round(_CYCLES_SHOWN * waveform.sample_rate_hz / frame.tone_hz.min())
    stride = -(-count // _CURVE_POINTS)
    volts = replace(waveform, samples=waveform.samples[:count:stride]).volts()
    time_s = np.arange(len(volts)) * stride / waveform.sample_rate_hz
    hz, heights = spectrum(decimate(waveform, frame.tone_hz))
    shown = int(np.searchsorted(hz, 1.3 * frame.tone_hz.max()))
    starts = np.arange(0, shown, -(-shown // _CURVE_POINTS))
    peaks = np.maximum.reduceat(heights[:shown], starts)
    return (time_s, volts), (hz[starts], 20 * np.log10(np.maximum(peaks, 1e-9)))
