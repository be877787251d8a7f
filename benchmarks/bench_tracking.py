"""The tracker and the smoother, against one fixed Kalman filter written with numpy."""

from functools import partial

import numpy as np

from benchmarks.harness import compare
from lifilab.core.fixes import STATUS_DTYPE, Fixes
from lifilab.positioning.tracking.tracker import Tracker, smooth

STEP_S = 0.02
MOTION = np.kron([[1, STEP_S], [0, 1]], np.eye(2))
PUSH = np.kron([[STEP_S**3 / 3, STEP_S**2 / 2], [STEP_S**2 / 2, STEP_S]], np.eye(2))


def run(scratch):
    for rows in (100, 5000, 50_000):
        time_s, fixes = _circle(rows)
        case, ours = f"{rows:,} fixes", partial(Tracker().update_many, time_s, fixes)
        yield compare("track", case, ours, "numpy Kalman filter", partial(_filter, fixes))
        ours = partial(smooth, time_s, fixes)
        yield compare("smooth", case, ours, "numpy RTS smoother", partial(_smoother, fixes))
    time_s, fixes = _circle(200)
    ours = partial(_one_at_a_time, time_s, [fixes[row] for row in range(200)])
    yield compare(
        "track", "200 fixes, one call each", ours, "numpy Kalman filter", partial(_filter, fixes)
    )


def _circle(rows):
    time_s = STEP_S * np.arange(rows)
    truth = np.column_stack([np.cos(time_s / 2), np.sin(time_s / 2), np.zeros(rows)])
    positions = np.random.default_rng(13).normal(truth, [0.02, 0.02, 0])
    covariance = np.tile(np.diag([4e-4, 4e-4, 0]), (rows, 1, 1))
    return time_s, Fixes(
        positions, covariance, np.full(rows, 0.05), np.full(rows, "ok", STATUS_DTYPE)
    )


def _one_at_a_time(time_s, fixes):
    tracker = Tracker()
    return [tracker.update(*pair) for pair in zip(time_s, fixes, strict=True)]


def _filter(fixes):
    state, spread, history = np.zeros(4), np.eye(4), []
    for position, covariance in zip(fixes.position_m, fixes.covariance_m2, strict=True):
        state, spread = MOTION @ state, MOTION @ spread @ MOTION.T + PUSH
        inverse, surprise = (
            np.linalg.inv(spread[:2, :2] + covariance[:2, :2]),
            position[:2] - state[:2],
        )
        if surprise @ inverse @ surprise < 16:
            gain = spread[:, :2] @ inverse
            state, spread = state + gain @ surprise, spread - gain @ spread[:2]
        history.append((state, spread))
    return history


def _smoother(fixes):
    history = _filter(fixes)
    smoothed = [history.pop()]
    for state, spread in reversed(history):
        (later, later_spread), forecast = smoothed[-1], MOTION @ spread @ MOTION.T + PUSH
        gain = spread @ MOTION.T @ np.linalg.inv(forecast)
        smoothed.append(
            (
                state + gain @ (later - MOTION @ state),
                spread + gain @ (later_spread - forecast) @ gain.T,
            )
        )
    return smoothed[::-1]
