"""Reading records over a loopback socket, against what pyvisa's documentation suggests."""

import timeit
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyvisa

from benchmarks.harness import Result, compare
from lifilab.hardware.dialects.rigol import Rigol
from lifilab.hardware.records import read_record
from lifilab.hardware.scope import open_scope
from lifilab.hardware.visa import VisaLink
from lifilab.rig.files import load_rig
from lifilab.rig.instruments import ScopeSettings
from lifilab.sim.instruments import SimulatedInstruments
from lifilab.sim.scene import Scene
from lifilab.sim.scopes.rigol import SimulatedRigol
from lifilab.sim.server import LoopbackServer

STALL_S = 0.04


class OneBlockRigol(SimulatedRigol):
    """Lets the peer read a whole record at once. Our driver still asks for its pages."""

    page_bytes = 10**9
    depths = (12_000, 120_000, 1_200_000, 12_000_000, 120_000_000)
    fastest_hz = 1e10


def run(scratch: Path) -> Iterator[Result]:
    # Each line feed in the data ends one of pyvisa's reads, so its speed depends on the codes.
    yield _transfer(12_000_000, "every code", divisions=5.1, target=4)
    for points in (1_200_000, 12_000_000, 120_000_000):
        yield _transfer(points, "no line feeds", divisions=3, target=1)
    yield from _frames()


def _plain_pyvisa(address: str) -> Any:
    manager = pyvisa.ResourceManager("@py")
    return manager.open_resource(address, read_termination="\n", write_termination="\n")


def _transfer(points: int, content: str, divisions: float, target: float) -> Result:
    def noise(count: int, _: float) -> np.ndarray:
        return divisions * (2 * np.random.default_rng(0).random(count, np.float32) - 1)

    twin = OneBlockRigol(noise)
    with LoopbackServer(twin) as ours, LoopbackServer(twin) as theirs:
        settings = ScopeSettings(address=ours.visa_address, timeout_s=60)
        with (
            closing(VisaLink(settings, paced=False)) as link,
            _plain_pyvisa(theirs.visa_address) as visa,
        ):
            dialect = Rigol(link, settings, twin.identity)
            dialect.set_up(1e-3, points)
            dialect.set_input("dc", 1.0, 0.0)
            link.send(":STOP")
            query = f":WAV:STAR 1;STOP {points};DATA?"

            def peer() -> np.ndarray:
                return visa.query_binary_values(query, "B", container=np.array)

            if not np.array_equal(read_record(dialect).codes, peer()):
                raise AssertionError("the two readers disagree")
            case = f"{points / 1e6:g} MB, {content}"
            name = "query_binary_values"
            return compare("scope transfer", case, lambda: read_record(dialect), name, peer, target)


def _frames() -> Iterator[Result]:
    """A whole acquisition of 12,000 samples, simulator included."""
    rig = load_rig()
    with (
        SimulatedInstruments(rig, Scene(rig)) as served,
        closing(open_scope(served.rig)) as scope,
        LoopbackServer(served.devices["scope"]) as second_port,
        _plain_pyvisa(second_port.visa_address) as visa,
    ):

        def script() -> None:
            visa.write(":SING")
            while visa.query(":TRIG:STAT?") != "STOP":
                pass
            visa.query(":WAV:PRE?")
            visa.query_binary_values(":WAV:DATA?", "B", container=np.array)

        # Medians, since the best time would be that of a frame which escaped the stall.
        script_s = median(timeit.repeat(script, number=1, repeat=25))
        times_s = timeit.repeat(scope.acquire, number=1, repeat=500)
    case = "12,000 samples"
    yield Result("scope frame", "Python", case, median(times_s), "a pyvisa script", script_s, 2)
    yield Result("scope frame", "Python", "slowest of 500", max(times_s), "one stall", STALL_S)
