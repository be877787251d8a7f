"""`lifilab proactive` and `precode_track`, beside a script of scikit-learn and cvxpy."""

from functools import partial

import numpy as np

from benchmarks.cvxpy_precoder import precode_ahead
from benchmarks.harness import compare, compare_command
from lifilab.core.readings import Readings
from lifilab.network import precode_track
from lifilab.optics import mean_rss
from lifilab.rig.files import load_rig

USERS, RATE_HZ, LEAD, NOISE = 4, 10, 5, 1e-3
PEER = "an MLPRegressor and CCP in cvxpy, with no robust precoder"
SCRIPT = """
import numpy as np
from benchmarks.cvxpy_precoder import precode_ahead
precode_ahead(np.loadtxt({path!r}, delimiter=",", skiprows=1) / {noise}, {users}, {lead}, {slots})
"""


def run(scratch):
    rig, path = load_rig("lifi-room"), str(scratch / "walk.csv")
    for rows, slots in ((500, 10), (5000, 100)):
        rss = _walk(rig, rows)
        case = f"{rows:,} rows of {len(rig.names)} signals, {USERS} users, {slots} slots"
        track = Readings(rig.names, rss)
        ours = partial(
            precode_track, track, USERS, LEAD / RATE_HZ, NOISE, rate_hz=RATE_HZ, slots=slots
        )
        theirs = partial(precode_ahead, rss / NOISE, USERS, LEAD, slots)
        yield compare("precode_track", case, ours, PEER, theirs, 2)

        np.savetxt(path, rss, "%.6g", ",", header=",".join(rig.names), comments="")
        options = ["--users", USERS, "--noise", NOISE, "--rate", RATE_HZ, "--slots", slots]
        script = SCRIPT.format(path=path, noise=NOISE, users=USERS, lead=LEAD, slots=slots)
        yield compare_command("proactive", case, ["proactive", path, *options], PEER, script, 2)


def _walk(rig, rows):
    """(rows, signals): RSS along a Lissajous curve, with 1% of noise."""
    time_s = np.arange(rows)[:, None] / RATE_HZ
    places_m = [2.5, 2.5, 1] + [2, 2, 0] * np.sin([0.31, 0.23, 0] * time_s + [0, 1, 0])
    rss = mean_rss(rig, places_m)
    return rss * np.random.default_rng(0).normal(1, 0.01, rss.shape)
