"""What a bench is handed: its instruments' addresses, a clock, and the receiver's true place.

This is the one place where the chain chooses between real instruments and simulated ones.
"""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from numpy.typing import ArrayLike

from lifilab.core.frame import unknown_vector
from lifilab.hardware.source import Clock, RealClock
from lifilab.rig.instruments import SIMULATED
from lifilab.rig.rig import Rig
from lifilab.sim.faults import Faults
from lifilab.sim.imu import SimulatedImu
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

    def __init__(self, scene: Scene, twins: SimulatedInstruments, imu: SimulatedImu | None) -> None:
        self._scene, self._twins, self._imu = scene, twins, imu

    @property
    def time_s(self) -> float:
        return self._scene.time_s

    def wait(self, seconds: float) -> None:
        self._twins.advance(seconds)
        if self._imu:
            self._imu.catch_up(await_client=True)

    def reach(self, time_s: float) -> None:
        self.wait(max(time_s - self.time_s, 0.0))

    def position_m(self, time_s: float) -> FloatArray:
        return self._scene.motion(time_s).position_m[0]

    def place(self, position_m: ArrayLike) -> None:
        self._scene.stand()
        self._scene.move_to(position_m)

    def wander(self, speed_m_per_s: float) -> None:
        self._scene.walk(speed_m_per_s)


@dataclass(frozen=True)
class Surroundings:
    """What lies beyond the wires, real or simulated.

    `rig` has the addresses at which the instruments answer. `scene` and `twins` are the simulated
    room and instruments, for scripts and tests to act on.
    """

    rig: Rig
    clock: Clock = field(default_factory=RealClock)
    truth: Truth = field(default_factory=NoTruth)
    scene: Scene | None = None
    twins: SimulatedInstruments | None = None


@contextmanager
def open_surroundings(
    rig: Rig, faults: Faults | None = None, seed: int | None = None
) -> Iterator[Surroundings]:
    """The real room or, for a simulated rig, a scene with a twin of each instrument at "sim"."""
    if not rig.simulated:
        yield Surroundings(rig)
        return
    scene, imu = Scene(rig, seed), None
    with ExitStack() as opened:
        twins = opened.enter_context(SimulatedInstruments(rig, scene, faults=faults))
        served = twins.rig
        if rig.imu and rig.imu.port == SIMULATED:
            imu = opened.enter_context(closing(SimulatedImu(scene, rig.imu, seed)))
            served = served.model_copy(update={"imu": imu.settings})
        room = SimulatedRoom(scene, twins, imu)
        yield Surroundings(served, room, room, scene, twins)
