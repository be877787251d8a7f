"""Campaigns, and the serial traffic of every frame, on the simulated bench."""

import itertools
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import serial

from benchmarks.harness import Result, compare
from lifilab.bench import Plan, Points, check_campaign, run_campaign
from lifilab.bench.bench import Bench
from lifilab.bench.campaigns.points import plan_points
from lifilab.hardware.modulator import SerialModulator
from lifilab.rig.files import load_rig
from lifilab.rig.instruments import ModulatorSettings
from lifilab.sim.modulator import SimulatedModulator
from lifilab.sim.scene import Scene
from lifilab.sim.server import LoopbackServer

RIG = load_rig()


def run(scratch: Path) -> Iterator[Result]:
    yield _read_back()
    for side in (10, 100, 1000):
        ours = partial(plan_points, Plan(points=Points(grid=side)), RIG)
        theirs = partial(_check_in_a_loop, side)
        yield compare("Lay out a plan", f"{side**2:,} points", ours, "a Python loop", theirs)
    _survey(1, scratch / "warm-up.h5")
    for side in (3, 10, 32):
        yield _survey(side, scratch / f"{side}.h5")


def _read_back() -> Result:
    def server() -> LoopbackServer:
        return LoopbackServer(SimulatedModulator(Scene(RIG), "main"))

    with (
        server() as first,
        server() as second,
        closing(SerialModulator(ModulatorSettings(port=first.serial_url))) as board,
        serial.serial_for_url(second.serial_url, timeout=0.1) as port,
    ):
        port.read(100)

        def theirs() -> bytes:
            port.write(b"COUNT?\n")
            return port.readline()

        return compare("Verify a board", "one query", board.verify, "pyserial readline", theirs)


def _check_in_a_loop(side: int) -> np.ndarray:
    steps = np.linspace(0, 1.8, side).tolist()
    points = [(x, y, 0.0) for y, x in itertools.product(steps, steps)]
    far = RIG.room.far_corner_m
    assert all(0 <= x <= far[0] and 0 <= y <= far[1] for x, y, _ in points)
    return np.array(points)


def _survey(side: int, path: Path) -> Result:
    """The peer takes the same frames but checks and stores none, so it cannot be beaten."""
    campaign = check_campaign(Plan(points=Points(grid=side), readings=3), RIG)
    start = time.perf_counter()
    with Bench(RIG) as bench:
        for position_m in campaign.positions_m:
            bench.scene.move_to(position_m)
            list(bench.frames(campaign.plan.readings, paced=False))
    middle = time.perf_counter()
    run_campaign(campaign, path)
    ours, theirs = time.perf_counter() - middle, middle - start
    case = f"{campaign.points:,} points"
    return Result("Campaign", "Python", case, ours, "capture alone", theirs, target=0.7)
