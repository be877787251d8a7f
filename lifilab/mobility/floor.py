"""The least mean position error that any predictor can have on ORWP walks."""

import numpy as np

from lifilab.core.sequences import FUTURE_SLOTS, Sequences
from lifilab.mobility.orwp import Orwp, Walkers
from lifilab.support.arrays import FloatArray

_FUTURES = 200  # Simulated for each walk.
_WALKS_AT_ONCE = 250
_MEDIAN_STEPS = 40


def floor_positions(model: Orwp, sequences: Sequences, seed: int = 0) -> FloatArray:
    """(walks, 4, 3): the best guess of one who knows the true position and where the leg began.

    Nothing else in the past bears on the future. The guess with the least mean distance is the
    geometric median of the futures that can follow.
    """
    rng = np.random.default_rng(seed)
    guesses = np.repeat(sequences.present[:, None, :3], FUTURE_SLOTS, axis=1).astype(float)
    for start in range(0, len(guesses), _WALKS_AT_ONCE):
        rows = slice(start, start + _WALKS_AT_ONCE)
        here_m = np.repeat(guesses[rows, 0, :2], _FUTURES, axis=0)
        walkers = Walkers(model, len(here_m), rng)
        walkers.place(here_m, np.repeat(sequences.leg_start_m[rows], _FUTURES, axis=0))
        for slot in range(FUTURE_SLOTS):
            walkers.move()
            futures = walkers.position_m.T.reshape(2, -1, _FUTURES)
            guesses[rows, slot, :2] = _geometric_median(futures.astype(np.float32, order="C")).T
    return guesses


def _geometric_median(points: FloatArray) -> FloatArray:
    """Weiszfeld's iteration, from (2, sets, points) to (2, sets)."""
    centre = np.median(points, axis=-1)
    for _ in range(_MEDIAN_STEPS):
        # The softening lets it leave a point that many futures share, if that is not the best.
        weights = (np.square(points - centre[..., None]).sum(axis=0) + 1e-7) ** -0.5
        centre = (points * weights).sum(axis=-1) / weights.sum(axis=-1)
    return centre
