"""Precoders against cvxpy, sequence sets against the paper's six hours, and pose prediction."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.cvxpy_precoder import CvxpyCcp
from benchmarks.harness import Result, best_times, compare, run_python
from lifilab.mobility.pose_methods import make_predictor
from lifilab.mobility.sequences import Scenario, make_sequences
from lifilab.network.proactive import ProactiveLoop
from lifilab.network.rates import user_rates
from lifilab.network.zero_forcing import zero_forcing
from lifilab.rig.files import load_rig

ROOM = Scenario(rig=load_rig("lifi-room"))
PAPER_S_PER_SEQUENCE = 6 * 3600 / 1e6
SOLVES = 5


def with_64_aps() -> Scenario:
    ticks = (np.arange(8) + 0.5) * 5 / 8
    leds = [{"name": f"{x},{y}", "position_m": (x, y, 3)} for x in ticks for y in ticks]
    return Scenario(rig=ROOM.rig.with_changes(leds=leds))


def precoders(scenario: Scenario, users: int) -> Iterator[Result]:
    """On channels where all can be served, since the peer has no admission."""
    channels = scenario.link.downlink(scenario.mobility.walks(40 * users, 1, seed=users))
    groups = channels.reshape(40, users, -1)
    feasible = [group for group in groups if zero_forcing(group).any(axis=0).all()][:SOLVES]
    peer = CvxpyCcp(*feasible[0].shape)
    expected = [peer.sum_rate(group) for group in feasible]
    for solver in ("direct", "ccp"):
        totals = [user_rates(group, zero_forcing(group, 1, solver)).sum() for group in feasible]
        gap = np.abs(np.divide(totals, expected) - 1).max()
        if not gap <= 1e-5:
            raise AssertionError(f"{solver} and cvxpy differ by {gap:.1e} with {users} users")
        yield compare(
            f"Zero-forcing, {solver}",
            f"{len(feasible)} solves, {users} users, {groups.shape[2]} APs, within {gap:.0e}",
            lambda solver=solver: [zero_forcing(group, 1, solver) for group in feasible],
            "CCP in cvxpy, compiled once",
            lambda: [peer.sum_rate(group) for group in feasible],
            target=10 if solver == "direct" else 1,
        )


def sequence_set(scratch: Path, count: int) -> Result:
    path = scratch / f"sequences-{count}.h5"
    seconds, peak = run_python("-m", "lifilab", "sequences", "--count", count, "-o", path)
    path.unlink()
    peer, theirs = "the paper's own time, pro rata", count * PAPER_S_PER_SEQUENCE
    target = 360 if count == 1_000_000 else 1  # A minute.
    return Result("Sequence set", "CLI", f"{count:,} walks", seconds, peer, theirs, target, peak)


def prediction() -> Iterator[Result]:
    walks = make_sequences(ROOM, 1000)
    predictor = make_predictor("best", ROOM).fit(walks, epochs=8)
    lstm, head = torch.nn.LSTM(16, 100, batch_first=True), torch.nn.Linear(100, 24)
    for count in (4, 10_000, 100_000):
        snr = np.resize(walks.snr, (count, 8, 16))
        yield compare(
            "Pose prediction, with uncertainty",
            f"{count:,} users",
            lambda snr=snr: predictor.predict(snr),
            "the paper's LSTM in torch",
            torch.no_grad()(lambda snr=snr: head(lstm(torch.from_numpy(snr))[0][:, -1])),
        )
    for users in (4, 8):
        loop, slots = ProactiveLoop(predictor), users * walks.snr[:users]
        for slot in range(8):
            loop.step(slots[:, slot])
        (seconds,) = best_times(lambda loop=loop, slots=slots: loop.step(slots[:, 7]))
        yield Result("Robust proactive loop", "Python", f"{users} users", seconds, "a slot", 0.5)


def run(scratch: Path) -> Iterator[Result]:
    for users in (2, 4, 8):
        yield from precoders(ROOM, users)
    yield from precoders(with_64_aps(), 8)
    yield from prediction()
    for count in (10_000, 100_000, 1_000_000):
        yield sequence_set(scratch, count)
