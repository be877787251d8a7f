"""Finding a tracker's clock offset, against cross-correlation and a robust fit in scipy.

The peer has the same model of the lamps. It has no map of their errors, allows for no correlated
noise in its uncertainty, and refuses nothing.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import tracker_logs
from benchmarks.harness import Result, compare, compare_command
from lifilab import align, load_data, read_truth_log, write_table
from lifilab.storage import reading_columns

OFFSET_S, PEER = -90.0, "correlate and least_squares"
_FIT = """import numpy as np
from scipy import optimize, signal
def offset_s(time_s, rss, log, leds):
    def light(times, order=1.0):
        rays = leds - np.column_stack([np.interp(times, log[:, 0], a) for a in log.T[1:]])[:, None]
        distance = np.linalg.norm(rays, axis=2)
        return (rays[..., 2] / distance) ** (order + 1) / distance**2
    step = time_s[1] - time_s[0]
    expected = light(np.arange(log[0, 0], log[-1, 0], step))
    match = sum(signal.correlate(a - a.mean(), b - b.mean()) for a, b in zip(rss.T, expected.T))
    lag = signal.correlation_lags(len(rss), len(expected))[match.argmax()]
    first = [time_s[0] - log[0, 0] + step * lag, 1, *np.log(rss.mean(0) / expected.mean(0))]
    misfit = lambda v: (np.log(rss / light(time_s - v[0], v[1])) - v[2:]).ravel()
    return optimize.least_squares(misfit, first, loss="cauchy", f_scale=0.05).x[0]
"""
_FILES = """rss, log = (np.loadtxt(path, delimiter=",", skiprows=1) for path in ({0!r}, {1!r}))
leds = np.loadtxt({2!r}, delimiter=",", skiprows=1, usecols=(1, 2, 3))
times = rss[:, 0] - offset_s(rss[:, 0], rss[:, 1:], log, leds)
places = np.column_stack([np.interp(times, log[:, 0], a) for a in log.T[1:]])
np.savetxt({3!r}, np.hstack([rss, places]), "%.6g", ",")
"""


def run(scratch: Path) -> Iterator[Result]:
    walk, truth, leds, out = (str(scratch / f"{name}.csv") for name in ("walk", "log", "leds", "o"))
    write_table(leds, {"name": tracker_logs.NAMES} | _xyz(tracker_logs.LEDS_M))
    exec(_FIT, peer := {})
    for seconds in (120, 1200):
        rng = np.random.default_rng(seconds)
        pose = tracker_logs.wander(rng)
        columns = reading_columns(tracker_logs.record(rng, pose, seconds))
        write_table(walk, {key: columns[key] for key in ("time_s", *tracker_logs.NAMES)}, True)
        log = tracker_logs.track(rng, pose, (-5, seconds + 5), OFFSET_S)
        write_table(truth, {"time_s": log.time_s} | _xyz(log.positions_m), True)

        (readings, layout, _), log = load_data(walk, leds=leds), read_truth_log(truth)
        ours, rows = partial(align, readings, log, layout), np.c_[log.time_s, log.positions_m]
        theirs = partial(peer["offset_s"], readings.time_s, readings.rss, rows, layout.positions_m)
        np.testing.assert_allclose([ours().offset_s, theirs()], OFFSET_S, atol=0.05)
        case = f"a walk of {seconds // 60} minutes"
        yield compare("align", case, ours, PEER, theirs)
        words: list[object] = ["align", walk, "--truth", truth, "--leds", leds, "-o", out]
        script = _FIT + _FILES.format(walk, truth, leds, out)
        yield compare_command("align", case, [*words, "--force"], PEER, script)


def _xyz(positions_m):
    return dict(zip("xyz", positions_m.T, strict=True))
