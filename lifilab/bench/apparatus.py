"""What a bench is handed: a source of samples, a clock, and what is known of the receiver.

This is the one place where the chain chooses between real instruments and simulated ones.
"""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from numpy.typing import ArrayLike

from lifilab.core.frame import unknown_vector
from lifilab.errors import InputError
from lifilab.hardware.source import Clock, RealClock, Source, open_source
from lifilab.hardware.traffic import TrafficLog
from lifilab.rig.instruments import SIMULATED
from lifilab.rig.rig import Rig
from lifilab.sim.faults import Faults
from lifilab.sim.instruments import SimulatedInstruments
from lifilab.sim.scene import Scene
from lifilab.support.arrays import FloatArray


class Truth(Protocol):
    """What is known of the receiver, apart from the light."""

    def position_m(self, time_s: float) -> FloatArray:
        """(3,): where it was at this recent time on the run's clock, or NaN."""

    def place(self, position_m: ArrayLike) -> None:
        """It has been put here by hand, and rests."""

    def wander(self, speed_m_per_s: float) -> None:
        """It is being carried about."""


class NoTruth:
    """On a real bench, only whoever places the receiver knows where it is."""

    def position_m(self, time_s: float) -> FloatArray:
        return unknown_vector()

    def place(self, position_m: ArrayLike) -> None:
        pass

    def wander(self, speed_m_per_s: float) -> None:
        pass


class SimulatedRoom:
    """A scene as a `Clock` and a `Truth`. Waiting takes no real time."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    @property
    def time_s(self) -> float:
        return self._scene.time_s

    def wait(self, seconds: float) -> None:
        self._scene.advance(seconds)

    def count(self, seconds: float) -> None:
        self.wait(seconds)

    def position_m(self, time_s: float) -> FloatArray:
        return self._scene.motion(time_s).position_m[0]

    def place(self, position_m: ArrayLike) -> None:
        self._scene.stand()
        self._scene.move_to(position_m)

    def wander(self, speed_m_per_s: float) -> None:
        self._scene.walk(speed_m_per_s)


@dataclass(frozen=True)
class Apparatus:
    """`rig` has the addresses at which the instruments answer.

    `scene` and `twins` are the simulated room and instruments, for scripts and tests to act on.
    """

    rig: Rig
    source: Source
    clock: Clock = field(default_factory=RealClock)
    truth: Truth = field(default_factory=NoTruth)
    scene: Scene | None = None
    twins: SimulatedInstruments | None = None


@contextmanager
def open_apparatus(
    rig: Rig,
    traffic: TrafficLog | None = None,
    faults: Faults | None = None,
    seed: int | None = None,
) -> Iterator[Apparatus]:
    """Connect to a rig's source, after serving a twin of each instrument that is simulated."""
    _require_runnable(rig)
    with ExitStack() as opened:
        if not rig.simulated:
            yield Apparatus(rig, opened.enter_context(closing(open_source(rig, traffic))))
            return
        scene = Scene(rig, seed)
        twins = opened.enter_context(SimulatedInstruments(rig, scene, faults=faults))
        source = opened.enter_context(closing(open_source(twins.rig, traffic)))
        room = SimulatedRoom(scene)
        yield Apparatus(twins.rig, source, room, room, scene, twins)


def _require_runnable(rig: Rig) -> None:
    if rig.vcsel:
        raise InputError(f"{rig.name} has lasers, not LEDs: it serves studies only")
    ports = {f"modulator {board.name}": board.port for board in rig.modulators}
    ports |= {
        name: part.port for name, part in (("the stage", rig.stage), ("the IMU", rig.imu)) if part
    }
    for device, port in ports.items():
        if port == SIMULATED and not rig.simulated:
            raise InputError(f'{rig.name}: the scope is real, so {device} needs a port, not "sim"')
