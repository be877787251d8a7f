"""What a bench is handed: its instruments' addresses, a clock, and the receiver's true place.

This is the one place where the chain chooses between real instruments and simulated ones.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from numpy.typing import ArrayLike

from lifilab.core.frame import unknown_vector
from lifilab.errors import InputError
from lifilab.hardware.source import Clock, RealClock
from lifilab.hardware.traffic import device_addresses
from lifilab.rig.instruments import SIMULATED
from lifilab.rig.rig import Rig
from lifilab.sim.faults import Faults
from lifilab.support.arrays import FloatArray

if TYPE_CHECKING:
    from lifilab.sim.instruments import SimulatedInstruments
    from lifilab.sim.scene import Scene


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

    def __init__(self, scene: Scene, twins: SimulatedInstruments) -> None:
        self._scene, self._twins = scene, twins

    @property
    def time_s(self) -> float:
        return self._scene.time_s

    def wait(self, seconds: float) -> None:
        self._twins.advance(seconds)

    def reach(self, time_s: float) -> None:
        self.wait(max(time_s - self.time_s, 0.0))

    def position_m(self, time_s: float) -> FloatArray:
        return self._scene.pose(time_s=time_s)[0]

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
    # A real bench starts sooner without the simulator.
    from lifilab.sim.instruments import SimulatedInstruments
    from lifilab.sim.scene import Scene

    scene = Scene(rig, seed)
    with SimulatedInstruments(rig, scene, faults=faults) as twins:
        room = SimulatedRoom(scene, twins)
        yield Surroundings(twins.rig, room, room, scene, twins)


def require_runnable(rig: Rig) -> None:
    """Refuse a rig that no bench can be opened on, before anything is connected."""
    if rig.vcsel:
        raise InputError(f"{rig.name} has lasers, not LEDs: it serves studies only")
    for device, port in device_addresses(rig).items():
        if port == SIMULATED and not rig.simulated:
            raise InputError(
                f'{rig.name}: the scope is real, so the {device} needs a port, not "sim"'
            )
