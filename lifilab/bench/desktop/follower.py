"""Frames in, pictures out: each model's fixes and running error, and curves to draw."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lifilab.bench.desktop.state import Curve, Picture, Track, Tracking, nowhere
from lifilab.bench.locator import LocatedRows, Locator
from lifilab.core.frame import Frame
from lifilab.core.readings import Readings
from lifilab.dsp.decimation import decimate
from lifilab.dsp.spectrum import spectrum
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.evaluation import horizontal_errors
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray

_CURVE_POINTS = 600
_CYCLES_SHOWN = 6
_NO_CURVE = (np.empty(0), np.empty(0))


class Follower:
    """Follows one stream of frames. A model that needs LEDs which the rig lacks is left out."""

    def __init__(self, rig: Rig, models: Mapping[str, Estimator], tracking: Tracking) -> None:
        self._signals = tuple(rig.signals)
        present = {name.casefold() for name in rig.columns}
        self.models = {
            label: model
            for label, model in models.items()
            if present.issuperset(name.casefold() for name in model.names_)
        }
        self._refusals = {label: "other LEDs" for label in models if label not in self.models}
        self._locator = Locator(self.models, rig, tracking.smooth, tracking.ahead_s)
        self.reset()

    def reset(self) -> None:
        self._locator.reset()
        self._true_path_m = nowhere()
        self._restarted = True
        self._scores = {label: _Score(label) for label in self.models}

    def update(self, readings: Readings) -> None:
        truth_m = readings.positions_m
        truth_m = np.full((len(readings), 3), np.nan) if truth_m is None else truth_m
        self._true_path_m = np.concatenate([self._true_path_m, truth_m])
        for label, located in self._locator.update_many(readings).items():
            self._scores[label].add(located, truth_m)

    def picture(self, frame: Frame) -> Picture:
        """All that has happened since the last call. `frame` is the last of those followed."""
        tracks = [score.take_track() for score in self._scores.values()]
        tracks += [Track(label, refusal=reason) for label, reason in self._refusals.items()]
        bare = frame.without_waveforms()
        picture = Picture(
            self._signals, bare, *_curves(frame), tracks, self._true_path_m, self._restarted
        )
        self._true_path_m, self._restarted = nowhere(), False
        return picture


class _Score:
    def __init__(self, label: str) -> None:
        self._track = Track(label)
        self._total_error_m = 0.0
        self._judged = 0

    def add(self, located: LocatedRows, truth_m: FloatArray) -> None:
        fixes = located.tracked or located.fixes
        errors_m = horizontal_errors(fixes, truth_m)
        self._total_error_m += float(np.nansum(errors_m))
        self._judged += int(np.isfinite(errors_m).sum())
        self._track = Track(
            self._track.label,
            path_m=np.concatenate([self._track.path_m, fixes.position_m]),
            fix=fixes[-1],
            ahead_m=located[-1].ahead_m,
            error_m=float(errors_m[-1]),
            mean_error_m=self._total_error_m / self._judged if self._judged else np.nan,
        )

    def take_track(self) -> Track:
        track, self._track = self._track, replace(self._track, path_m=nowhere())
        return track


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
