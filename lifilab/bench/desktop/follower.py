"""Turning frames into snapshots: each model's fixes and running error, and curves to draw."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from lifilab.bench.desktop.state import (
    Curve,
    Snapshot,
    Track,
    Tracking,
    explain,
    no_points,
    reads_volts,
)
from lifilab.bench.locator import LocatedRows, Locator
from lifilab.core.frame import Frame
from lifilab.core.readings import Readings
from lifilab.dsp.decimation import decimate
from lifilab.dsp.spectrum import spectrum
from lifilab.positioning.errors import horizontal_errors
from lifilab.positioning.estimator import Estimator
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray

Source = Rig | Sequence[str]
"""A rig, or else just the names of a table's columns."""

_CURVE_POINTS = 600
_CYCLES_SHOWN = 6
_SPECTRUM_REACH = 1.3  # Times the highest tone.
_FLOOR_V = 1e-9  # So that silence has a level in decibels.
_NO_CURVE = (np.empty(0), np.empty(0))


class Follower:
    """Follows one stream of frames with each model that can. The others say why they cannot."""

    def __init__(self, rig: Source, models: Mapping[str, Estimator], tracking: Tracking) -> None:
        self._signals = tuple(rig.signals if isinstance(rig, Rig) else rig)
        self._detectors = tuple(each.name for each in rig.detectors) if isinstance(rig, Rig) else ()
        self._in_volts = isinstance(rig, Rig) and reads_volts(rig)
        self._locators: dict[str, Locator] = {}
        self._refusals: dict[str, str] = {}
        for label, model in models.items():
            with self._noting_refusal(label):
                self._locators[label] = Locator(
                    {label: model}, rig, tracking.smooth, tracking.ahead_s
                )
        self.reset()

    @property
    def models(self) -> dict[str, Estimator]:
        """The models that have not refused, by label."""
        return {label: locator.models[label] for label, locator in self._locators.items()}

    def reset(self) -> None:
        """Forget the frames so far."""
        for locator in self._locators.values():
            locator.reset()
        self._true_path_m = no_points()
        self._restarted = True
        self._scores = {label: _Score(label) for label in self.models}

    def update(self, readings: Readings) -> None:
        """Locate the next frames with each model."""
        truth_m = readings.positions_m
        truth_m = np.full((len(readings), 3), np.nan) if truth_m is None else truth_m
        self._true_path_m = np.concatenate([self._true_path_m, truth_m])
        for label, locator in list(self._locators.items()):
            with self._noting_refusal(label):
                self._scores[label].add(truth_m, *locator.update_many(readings).values())

    def snapshot(self, frame: Frame) -> Snapshot:
        """All that has happened since the last call. `frame` is the last of those followed."""
        tracks = [self._scores[label].take_track() for label in self._locators]
        tracks += [Track(label, refusal=reason) for label, reason in self._refusals.items()]
        path_m, restarted = self._true_path_m, self._restarted
        self._true_path_m, self._restarted = no_points(), False
        return Snapshot(
            self._signals,
            frame.without_waveforms(),
            *_curves(frame),
            tracks,
            path_m,
            restarted,
            self._in_volts,
            self._detectors,
        )

    @contextmanager
    def _noting_refusal(self, label: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Another package's method can raise anything.
            self._locators.pop(label, None)
            self._refusals[label] = explain(error)


class _Score:
    """One model's `Track` since the last snapshot, and its mean error since the last reset."""

    def __init__(self, label: str) -> None:
        self._track = Track(label)
        self._total_error_m = 0.0
        self._scored = 0

    def add(self, truth_m: FloatArray, located: LocatedRows, *others: LocatedRows) -> None:
        fixes = located.tracked or located.fixes
        errors_m = horizontal_errors(fixes, truth_m)
        self._total_error_m += float(np.nansum(errors_m))
        self._scored += int(np.isfinite(errors_m).sum())
        self._track = Track(
            self._track.label,
            path_m=np.concatenate([self._track.path_m, fixes.position_m]),
            fix=fixes[-1],
            ahead_m=located[-1].ahead_m,
            error_m=float(errors_m[-1]),
            mean_error_m=self._total_error_m / self._scored if self._scored else np.nan,
            others_m=np.array([(rows.tracked or rows.fixes).position_m[-1] for rows in others]),
            misfit=located.misfit or "",
        )

    def take_track(self) -> Track:
        track, self._track = self._track, replace(self._track, path_m=no_points())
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
    shown = int(np.searchsorted(hz, _SPECTRUM_REACH * frame.tone_hz.max()))
    starts = np.arange(0, shown, -(-shown // _CURVE_POINTS))
    peaks = np.maximum.reduceat(heights[:shown], starts)
    return (time_s, volts), (hz[starts], 20 * np.log10(np.maximum(peaks, _FLOOR_V)))
