"""Tracking on the light and on fixes, against filters and smoothers in numpy and scipy."""

import time
from functools import partial

import numpy as np
from scipy.optimize import least_squares

from benchmarks import light_peers
from benchmarks.harness import Result, best_times, compare, compare_command, peak_mb
from benchmarks.walks import simulated_walk
from lifilab import ReceiverTracker, load_rig, save_model, track
from lifilab.core.fixes import STATUS_DTYPE, Fixes
from lifilab.positioning.tracking.tracker import Tracker, smooth
from lifilab.storage.tables.writer import write_table

STEP_S = 0.02
MOTION = np.kron([[1, STEP_S], [0, 1]], np.eye(2))
PUSH = np.kron([[STEP_S**3 / 3, STEP_S**2 / 2], [STEP_S**2 / 2, STEP_S]], np.eye(2))
PEER_SCRIPT = """
import numpy as np, pandas as pd
from benchmarks.light_peers import {peer}
rss = pd.read_csv({table!r}).to_numpy()[:, 1:]
pd.DataFrame({peer}(rss, 0.02, np.array({lamps}), {start_m})).to_csv({table!r} + ".out")
"""


def run(scratch):
    for duration_s in (30, 300):
        yield from _against_peers(scratch, duration_s)
    yield from _with_an_imu()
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


def _against_peers(scratch, duration_s):
    """With no IMU. The peers are given the first position, and lamps fitted to the walk's truth."""
    model, readings, _ = simulated_walk(load_rig("lab-room"), duration_s, seed=7)
    truth_m, rss = readings.positions_m[:, :2], readings.rss
    lamps = _ideal_lamps(model.layout, readings)
    table, model_file = scratch / f"{duration_s}.csv", scratch / f"{duration_s}.h5"
    write_table(table, {"time_s": readings.time_s} | dict(zip(readings.names, rss.T, strict=True)))
    save_model(model, model_file)
    for mode, name, peer in (
        ("track", "an extended Kalman filter in numpy", light_peers.kalman_filter),
        ("smooth", "sparse least squares in scipy", light_peers.batch_smoother),
    ):
        ours = partial(track, model, readings, smoothed=mode == "smooth")
        theirs = partial(peer, rss, STEP_S, lamps, truth_m[0])
        our_cm, their_cm = (
            100 * np.nanmean(np.linalg.norm(track_m[:, :2] - truth_m, axis=1))
            for track_m in (ours().position_m, theirs())
        )
        case = f"{duration_s} s at 50 frames/s; errors of {our_cm:.1f} and {their_cm:.1f} cm"
        yield compare(f"{mode} light", case, ours, name, theirs)
        command = ["locate", table, "--model", model_file, f"--{mode}", "--force", "-o"]
        script = PEER_SCRIPT.format(
            peer=peer.__name__, table=str(table), lamps=lamps.tolist(), start_m=truth_m[0].tolist()
        )
        yield compare_command(f"{mode} light", case, [*command, scratch / "out.csv"], name, script)


def _ideal_lamps(layout, readings):
    drops_m = layout.positions_m[:, 2] - layout.height_m
    lamps = np.column_stack([layout.positions_m[:, :2], drops_m, layout.orders, 1 + 0 * drops_m])
    level = np.pad(readings.positions_m[:, :2], ((0, 0), (0, 2)))
    lamps[:, 4] = readings.rss.mean(axis=0) / light_peers.light(level, lamps).mean(axis=0)

    def misses(flat):
        return (light_peers.light(level, flat.reshape(-1, 5)) - readings.rss)[::10].ravel()

    scale = 0.05 * readings.rss.mean()
    return least_squares(misses, lamps.ravel(), loss="soft_l1", f_scale=scale).x.reshape(-1, 5)


def _with_an_imu():
    for duration_s in (30, 300):
        model, readings, imu = simulated_walk(load_rig("lab-room"), duration_s, seed=7)
        case = f"{duration_s} s at 50 frames/s, with an IMU"
        for feature, smoothed in (("track light", False), ("smooth light", True)):
            work = partial(track, model, readings, imu, smoothed=smoothed)
            peak, [took_s] = peak_mb(work), best_times(work)
            yield Result(feature, "Python", case, took_s, "real time", duration_s, 20, peak)
    tracker, steps_s = ReceiverTracker(model), []
    for row, time_s in enumerate(readings.time_s[:1000]):
        frame, samples = readings.rows([row]), imu.rows(np.abs(imu.time_s - time_s + 0.1) <= 0.1)
        start = time.perf_counter()
        tracker.add_imu(samples)
        tracker.update(frame)
        steps_s.append(time.perf_counter() - start)
    for case, took_s in (("median", np.median(steps_s)), ("P99", np.quantile(steps_s, 0.99))):
        yield Result(
            "track light", "Python", f"live step with an IMU, {case}", took_s, "5 ms", 5e-3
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
