"""An LSTM from the last eight frames of RSS to a position."""

from typing import Any

import numpy as np
from numpy.random import Generator

from lifilab.core.fixes import Fixes
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.nn import require_torch
from lifilab.nn.recurrent import run_lstm
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.kernel_ridge import KernelRidge
from lifilab.positioning.learned import Learned
from lifilab.positioning.methods.lstm import walks
from lifilab.positioning.methods.lstm.windows import (
    FRAMES,
    Examples,
    Windows,
    cues_and_corrections,
    examples,
    histories,
    shares,
)
from lifilab.rig.layout import Layout
from lifilab.support.arrays import BoolArray, FloatArray, IntArray
from lifilab.support.progress import Progress, Step
from lifilab.support.state import State

_WALKS, _WALKS_AT_ONCE = 30_000, 1500
_FRAMES_FOR_MAPS = 6000  # To fit the maps from a frame to its position, and back.
_LENGTHS, _NOISES = (0.5, 1, 2, 4), (1e-7, 1e-4)  # The settings that those maps choose among.
_MARGIN = 0.03  # Walks go this share of the survey's size beyond it, and further if it is sparse.
_TRACK_FRAMES = 200  # A survey with fewer moving frames is not learned from as a track.
_MOST_RECORDED = 200_000  # Rows of a track. It bounds the memory.
_TRACK_STEP = 0.8  # Unrelated points are about 1.8 apart, in the survey's spreads.
_WINDOWS_AT_ONCE = 512


class LSTM(Learned):
    """Each frame is mapped to a position, and the LSTM blends the last eight into one.

    It judges from the frames how noisy they are and how the receiver moves, so on rows that are
    unrelated it gives each row's own position. It learns from walks simulated through a
    `Calibrated` model of the survey, and from the survey itself where that is a recorded track.
    """

    method = "lstm"
    history = FRAMES
    inverse_: KernelRidge
    forward_: KernelRidge

    def __init__(
        self,
        layout: Layout | None = None,
        height_m: float | None = None,
        seed: int = 0,
        epochs: int = 5,
    ) -> None:
        super().__init__(layout, height_m, seed)
        self.epochs = epochs

    def summary(self) -> dict[str, Any]:
        return {"simulated_walks": _WALKS, "recorded_windows": self.recorded_windows_}

    def _get_state(self) -> State:
        return {
            "inverse_": self.inverse_,
            "forward_": self.forward_,
            "weights_": self.weights_,
            "loss_curve_": self.loss_curve_,
            "recorded_windows_": self.recorded_windows_,
        }

    def _set_state(self, state: State) -> None:
        self.inverse_ = KernelRidge(**state["inverse_"])
        self.forward_ = KernelRidge(**state["forward_"])
        self.weights_, self.loss_curve_ = state["weights_"], state["loss_curve_"]
        self.recorded_windows_ = state["recorded_windows_"]

    def _fit(self, survey: Readings, progress: Progress) -> None:
        if self.epochs < 1:
            raise InputError(f"epochs must be at least 1, not {self.epochs}")
        require_torch("training lstm")
        random = np.random.default_rng(self.seed)
        features, targets = self._prepare(survey)
        # With no check, fitting one here gives the reason.
        unfitted = Calibrated(self.layout, self.height_m_, self.seed)
        room = self.check_ or unfitted.fit_readings(survey)
        box_m = _box_around(self.scaling_.positions(targets))
        self._fit_maps(room, box_m, features, targets, random)
        sets = self._recorded(survey, random)
        for done in range(_WALKS_AT_ONCE, _WALKS + 1, _WALKS_AT_ONCE):
            sets.append(self._walked(room, box_m, random))
            progress(Step("Simulating walks", done, _WALKS))

        from lifilab.positioning.methods.lstm.network import train_blend

        cues, corrections, misses = map(np.concatenate, zip(*sets, strict=True))
        self.weights_, losses = train_blend(
            cues, corrections, misses, self.epochs, self.seed, progress
        )
        self.loss_curve_, self.recorded_windows_ = np.array(losses), len(cues) - _WALKS

    def _walked(self, room: Calibrated, box_m: FloatArray, random: Generator) -> Examples:
        positions = walks.random_walks(random, box_m, _WALKS_AT_ONCE, FRAMES)
        rss = walks.noisy(random, self._simulated_rss(room, positions))
        features = self.scaling_.features(rss.reshape(-1, rss.shape[2]))
        rows = np.arange(len(features)).reshape(-1, FRAMES)
        # About one walk in six has only just begun.
        valid = np.arange(FRAMES) >= random.integers(-4 * FRAMES, FRAMES - 1, (len(rows), 1))
        windows = self._windows(features, self._regress(features), rows, valid)
        return examples(windows, self.scaling_.targets(positions))

    def _simulated_rss(self, room: Calibrated, positions_m: FloatArray) -> FloatArray:
        rss = room.expected_rss(positions_m.reshape(-1, 3))[:, self.scaling_.used]
        dead_rss = self.scaling_.unit_rss * np.exp(self.scaling_.feature_mean)
        return np.where(np.isnan(rss), dead_rss, rss).reshape(*positions_m.shape[:2], -1)

    def _fit_maps(
        self,
        room: Calibrated,
        box_m: FloatArray,
        features: FloatArray,
        targets: FloatArray,
        random: Generator,
    ) -> None:
        """One frame to its position and back, from the survey's points topped up by simulation."""
        count = max(_FRAMES_FOR_MAPS - 2 * len(targets), _FRAMES_FOR_MAPS // 6)
        positions = walks.scattered(random, box_m, count, 1)
        rss = walks.noisy(random, self._simulated_rss(room, positions), loudest=0.5)
        order = random.permutation(count + len(targets))[: 2 * _FRAMES_FOR_MAPS]
        features = np.vstack([features, self.scaling_.features(rss[:, 0])])[order]
        targets = np.vstack([targets, self.scaling_.targets(positions[:, 0])])[order]
        centres = int(np.clip(25 * features.shape[1], 120, 600))
        self.inverse_ = _best_ridge(features, targets, centres)
        self.forward_ = _best_ridge(targets, features, centres)

    def _recorded(self, survey: Readings, random: Generator) -> list[Examples]:
        """Examples from the survey's own rows, if they follow one another through the room."""
        survey = survey.rows(slice(_MOST_RECORDED))
        assert survey.positions_m is not None
        features, targets, whole = self._each_frame(survey.rss)
        truths = self.scaling_.targets(survey.positions_m)
        good = whole & ~np.isnan(truths[:, 0])
        rows, valid = histories(good, survey.time_s)
        steps = np.linalg.norm(np.diff(truths, axis=0), axis=1)[valid[1:, -2]]
        if np.count_nonzero(steps) < _TRACK_FRAMES or np.median(steps) > _TRACK_STEP:
            return []
        ends = np.flatnonzero(valid[:, -2])
        ends = random.choice(ends, min(4 * len(ends), _WALKS))
        rows, valid = rows[ends], valid[ends]
        # Some windows get unrelated frames, lest it learn that every history is a track.
        rows[::4, :-1] = random.choice(ends, rows[::4, :-1].shape)
        return [examples(self._windows(features, targets, rows, valid), truths[rows])]

    def _regress(self, features: FloatArray) -> FloatArray:
        return self.inverse_(features)

    def _windows(
        self, features: FloatArray, targets: FloatArray, rows: IntArray, valid: BoolArray
    ) -> Windows:
        residuals = (features - self.forward_(targets)).astype(np.float32)
        return Windows(targets[rows].astype(np.float32), residuals[rows], valid)

    def _locate(self, readings: Readings) -> Fixes:
        features, targets, whole = self._each_frame(readings.rss)
        rows, valid = histories(whole, readings.time_s)
        windows = self._windows(features, targets, rows, valid)
        for start in range(0, len(targets), _WINDOWS_AT_ONCE):
            part = slice(start, start + _WINDOWS_AT_ONCE)
            cues, corrections = cues_and_corrections(
                Windows._make(array[part] for array in windows)
            )
            output = run_lstm(self.weights_, cues)
            targets[part] += np.einsum("nf,nfa->na", shares(output), corrections)
        return self._fixes(targets, whole)


def _box_around(positions_m: FloatArray) -> FloatArray:
    margin = np.ptp(positions_m, axis=0) * (_MARGIN + 2 / len(positions_m))
    return np.array([positions_m.min(axis=0) - margin, positions_m.max(axis=0) + margin])


def _best_ridge(inputs: FloatArray, targets: FloatArray, centres: int) -> KernelRidge:
    """The length scale and the noise that do best on a fifth of the rows."""
    kept, scale = len(inputs) * 4 // 5, inputs.shape[1] ** 0.5

    def error(setting: tuple[float, float]) -> float:
        ridge = KernelRidge.fit(inputs[:kept], targets[:kept], *setting, centres)
        return float(np.linalg.norm(ridge(inputs[kept:]) - targets[kept:], axis=1).mean())

    best = min(((scale * length, noise) for length in _LENGTHS for noise in _NOISES), key=error)
    return KernelRidge.fit(inputs, targets, *best, centres)
