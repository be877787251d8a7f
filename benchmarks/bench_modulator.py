"""Boards and function generators over a loopback socket, against pyserial, pyvisa and PyMeasure."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import serial

from benchmarks.harness import Result, compare
from lifilab.hardware.generators.driver import FunctionGenerator
from lifilab.hardware.modulator import SerialModulator
from lifilab.rig.files import load_rig
from lifilab.rig.instruments import ModulatorSettings
from lifilab.sim.generators.standard import SimulatedKeysight33500
from lifilab.sim.modulator import SimulatedModulator
from lifilab.sim.scene import Scene
from lifilab.sim.server import LoopbackServer

# No LED is wired to it, so that making their light takes no part of the time.
GENERATOR = ModulatorSettings(name="unwired", driver="keysight-33500", high_v=2.0, timeout_s=60)
RATE_HZ = 1e6


def verifying(scene: Scene) -> Result:
    """What every frame asks of a board."""
    with (
        LoopbackServer(SimulatedModulator(scene, "main")) as ours,
        LoopbackServer(SimulatedModulator(scene, "main")) as theirs,
        closing(SerialModulator(ModulatorSettings(port=ours.serial_url))) as board,
        serial.serial_for_url(theirs.serial_url, timeout=0.1) as port,
    ):
        port.read(100)

        def script() -> bytes:
            port.write(b"COUNT?\n")
            return port.readline()

        return compare("Verify a board", "one query", board.verify, "pyserial readline", script)


def uploads(scene: Scene) -> Iterator[Result]:
    """From samples to a channel that plays them. Only our side reads the settings back."""
    from pymeasure.instruments.agilent import Agilent33500

    twins = [SimulatedKeysight33500(scene, GENERATOR) for _ in range(2)]
    ends = {"read_termination": "\n", "write_termination": "\n"}
    with LoopbackServer(twins[0]) as first, LoopbackServer(twins[1]) as second:
        with warnings.catch_warnings(action="ignore"):
            peer = Agilent33500(second.visa_address, visa_library="@py", timeout=60_000, **ends)
        settings = GENERATOR.model_copy(update={"port": first.visa_address})
        with closing(peer.adapter), closing(FunctionGenerator(settings)) as generator:
            for points in (10_000, 100_000, 1_000_000):
                drive = np.random.default_rng(0).random(points)
                ours = partial(generator.play, 1, drive, RATE_HZ)
                scripts = {"pyvisa, in binary": partial(_in_binary, peer.adapter.connection, drive)}
                if points < 1_000_000:
                    scripts["PyMeasure, as text"] = partial(_as_text, peer.ch_1, drive)
                for name, script in scripts.items():
                    yield compare("Upload a waveform", f"{points:,} samples", ours, name, script)
                    assert np.array_equal(*(twin.channels[1].samples for twin in twins))


def _codes(drive: np.ndarray) -> np.ndarray:
    return np.rint((2 * drive - 1) * 32_767).astype(np.int16)


def _in_binary(visa, drive: np.ndarray) -> None:
    visa.query(":SOUR1:FUNC SQU;:SOUR1:DATA:VOL:CLE;:FORM:BORD SWAP;*OPC?")
    visa.write_binary_values(":SOUR1:DATA:ARB:DAC peer,", _codes(drive), datatype="h")
    play = f":SOUR1:FUNC:ARB peer;:SOUR1:FUNC ARB;:SOUR1:FUNC:ARB:SRAT {RATE_HZ};:OUTP1 ON"
    visa.query(f"{play};*OPC?")


def _as_text(channel, drive: np.ndarray) -> None:
    channel.shape = "SQU"
    channel.data_volatile_clear()
    channel.data_arb("peer", _codes(drive).tolist())
    channel.arb_file, channel.shape = "peer", "ARB"
    channel.arb_srate, channel.output = RATE_HZ, True
    assert channel.output


def run(scratch: Path) -> Iterator[Result]:
    scene = Scene(load_rig())
    yield verifying(scene)
    yield from uploads(scene)
