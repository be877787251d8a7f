"""The last frames of a track, as the LSTM reads them and as it may blend them."""

from typing import Any, NamedTuple

import numpy as np

from lifilab.support.arrays import BoolArray, FloatArray, IntArray

FRAMES = 8
_PAUSE_STEPS = 3  # A step in time of over this many times the shortest is a pause.
_FINE = 0.003  # Of the survey's spread: below it, differences do not matter.

Examples = tuple[FloatArray, FloatArray, FloatArray]


class Windows(NamedTuple):
    """Each frame's own position and the part of its RSS that no position explains.

    All are (windows, FRAMES, ...). `valid` frames lead up to the last one without a break.
    """

    targets: FloatArray
    residuals: FloatArray
    valid: BoolArray


def _endpoint_filters() -> FloatArray:
    """From each earlier frame on: the mean, then the end of the straight line that fits best."""
    filters = np.zeros((2, FRAMES - 1, FRAMES), np.float32)
    for degree, first in np.ndindex(2, FRAMES - 1):
        ages = np.arange(first + 1 - FRAMES, 1.0)
        filters[degree, first, first:] = np.linalg.pinv(np.vander(ages, degree + 1))[-1]
    return filters.reshape(-1, FRAMES)


_FILTERS = _endpoint_filters()


def histories(good: BoolArray, time_s: FloatArray | None) -> tuple[IntArray, BoolArray]:
    """Each row's last frames, and which of them lead up to it with no bad frame and no pause."""
    rows = np.arange(len(good))[:, None] + np.arange(1 - FRAMES, 1)
    valid, rows = rows >= 0, np.maximum(rows, 0)
    valid &= good[rows]
    if time_s is not None:
        steps_s = np.diff(time_s[rows], axis=1)
        shortest_s = np.where(steps_s > 0, steps_s, np.inf).min(axis=1, keepdims=True)
        valid[:, :-1] &= ~((steps_s < 0) | (steps_s > _PAUSE_STEPS * shortest_s))
    return rows, np.logical_and.accumulate(valid[:, ::-1], axis=1)[:, ::-1]


def cues_and_corrections(windows: Windows) -> tuple[FloatArray, FloatArray]:
    """The LSTM's input for each frame, and the corrections to the last frame that it weighs.

    Residuals show the noise however the receiver moves; the other cues show how it moves.
    """
    valid = windows.valid[..., None]
    offsets = (windows.targets - windows.targets[:, -1:]) * valid
    corrections = (_FILTERS @ offsets) * np.tile(valid[:, :-1], (1, 2, 1))
    steps, jitter = _change(offsets, valid), _change(windows.residuals, valid)
    bends = _change(steps, np.roll(valid, 1, axis=1) & valid)
    vectors = (offsets, steps, bends, windows.residuals, jitter, *np.split(corrections, 2, axis=1))
    # The spare column ends up as a mark of the valid frames.
    cues = np.zeros((*windows.valid.shape, len(vectors) + 1), np.float32)
    for place, vector in enumerate(vectors):
        cues[:, : vector.shape[1], place] = np.einsum("nfk,nfk->nf", vector, vector)
    return (np.log1p(cues / _FINE**2) / 3 - 1.5) * valid, corrections


def shares(output: Any) -> Any:
    """The corrections' weights, in numpy or torch. A softmax saturates, and then never blends."""
    return output**2 / ((output**2).sum(1)[:, None] + 1e-2)


def examples(windows: Windows, truths: FloatArray) -> Examples:
    """Cues, corrections and the right correction, scaled so that quiet windows count as much."""
    cues, corrections = cues_and_corrections(windows)
    misses = np.where(windows.valid[..., None], truths - windows.targets, 0)
    usual = np.linalg.norm(misses, axis=2).sum(axis=1) / windows.valid.sum(axis=1)
    scale = (usual + _FINE)[:, None]
    return cues, corrections / scale[..., None], misses[:, -1] / scale


def _change(values: FloatArray, valid: BoolArray) -> FloatArray:
    change = np.zeros_like(values)
    change[:, 1:] = (values[:, 1:] - values[:, :-1]) * valid[:, :-1]
    return change
