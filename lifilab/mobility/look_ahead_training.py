"""How the built-in look-ahead model is trained, on simulated walks and noise alone."""

import numpy as np

from lifilab.mobility.gauss_markov import GaussMarkovWalk
from lifilab.mobility.hybrid import GmLstm
from lifilab.mobility.look_ahead import SPAN_S, fit_path, normalised_past
from lifilab.mobility.orwp import Orwp
from lifilab.mobility.states import (
    HEADING,
    HORIZONS,
    POSITION,
    STEP_S,
    states_of_track,
    unit_vector,
    windows,
)
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress, silent

_LEAD_STEPS = 25  # Of a track before "now": the span, and one more fix at the slowest rate.
_RUN_UP_STEPS = 15
_WINDOWS_PER_WALK = 10
_STRIDE = 4
_WAYPOINT_SPEEDS = (0.1, 0.2, 0.4, 0.8)  # In sides of the area a second.
_FARTHEST = 6.0  # In path sizes: setting off from rest is a leap that nothing foretells.


def train_look_ahead(
    examples: int = 400_000, epochs: int = 6, seed: int = 0, progress: Progress = silent
) -> GmLstm:
    """The predictor that `LookAhead` uses, trained on this many simulated, noisy tracks."""
    rng = np.random.default_rng(seed)
    before_m, after_m = _tracks(examples, rng)
    paths_m = np.array([fit_path(*_noisy_fixes(track_m, rng)) for track_m in before_m])
    past, size_m = normalised_past(paths_m)
    true_m = np.concatenate([before_m[:, -1:], after_m], axis=1) - paths_m[:, -1:]
    future = states_of_track(np.clip(true_m / size_m[:, None, None], -_FARTHEST, _FARTHEST))
    future[..., HEADING] = past[:, -1:, HEADING]  # A receiver at rest has none to learn.
    predictor = GmLstm(seed=seed, epochs=epochs, robust=True)
    return predictor.fit(past, future, progress)


def _tracks(count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    """Pasts and futures at about 1 m/s: a third curve, and the rest go by waypoints or rest."""
    walks = max(count // (3 * _WINDOWS_PER_WALK), len(_WAYPOINT_SPEEDS))
    steps = _RUN_UP_STEPS + _LEAD_STEPS + HORIZONS + _STRIDE * (_WINDOWS_PER_WALK - 1)
    tracks_m = [GaussMarkovWalk(((0, 0), (5, 5))).walks(walks, steps, seed=rng)]
    for sides_per_s in _WAYPOINT_SPEEDS:
        for pause_s in (0.0, 2.0):
            side_m = 1 / sides_per_s
            model = Orwp(((0, 0), (side_m, side_m)), 1.0, STEP_S, pause_s)
            tracks_m.append(model.walks(walks // len(_WAYPOINT_SPEEDS), steps, rng))
    smoothed_m = _with_inertia(np.concatenate(tracks_m)[..., POSITION], rng)
    return windows(smoothed_m[:, _RUN_UP_STEPS:], _LEAD_STEPS, HORIZONS, _STRIDE)


def _with_inertia(tracks_m: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Half of the tracks get their corners rounded, as a trolley's or a robot's are."""
    lag = rng.uniform(0.3, 0.85, (len(tracks_m), 1)) * rng.integers(2, size=(len(tracks_m), 1))
    for step in range(1, tracks_m.shape[1]):
        tracks_m[:, step] += lag * (tracks_m[:, step - 1] - tracks_m[:, step])
    return tracks_m


def _noisy_fixes(track_m: FloatArray, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    """The ages and positions of fixes along a track, with a rate and flaws drawn at random."""
    rate_hz, noise_m = np.exp(rng.uniform(np.log([1, 1e-3]), np.log([150, 0.6])))
    just_started = rng.random() < 0.08
    span_s = SPAN_S * (rng.random() if just_started else 1)
    age_s = np.arange(int(span_s * rate_hz) + (1 if just_started else 2))[::-1] / rate_hz
    track_age_s = np.arange(len(track_m)) * STEP_S
    true_m = np.column_stack([np.interp(age_s, track_age_s, axis[::-1]) for axis in track_m.T])

    error = rng.standard_normal(true_m.shape)
    if rng.random() < 0.3:  # An estimator that is surer along one direction.
        direction = unit_vector(rng.uniform(0, np.pi))
        error -= rng.random() * np.outer(error @ direction, direction)
    if rng.random() < 0.2:  # Wild fixes.
        error[rng.random(len(error)) < 0.03] *= 10
    if rng.random() < 0.3:  # An estimator that averages over frames.
        lag_s = age_s - age_s[:, None]
        weights = np.exp(-np.abs(lag_s) / rng.uniform(0.01, 0.15)) * (lag_s >= 0)
        error = weights @ error / np.linalg.norm(weights, axis=1, keepdims=True)
    kept = np.ones(len(age_s), bool)
    if rng.random() < 0.15:  # A blockage.
        kept[:-1] = np.abs(age_s[:-1] - rng.uniform(0, SPAN_S)) > rng.uniform(0, 0.4)
    return age_s[kept], (true_m + noise_m * error)[kept]
