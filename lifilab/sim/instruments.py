"""Serves a simulated twin for each instrument whose address in a rig is "sim"."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import Any, Self

from lifilab.errors import InputError
from lifilab.hardware.traffic import IMU, SCOPE, STAGE, modulator_label
from lifilab.rig.instruments import (
    GENERATORS,
    SERIAL_LOGGER,
    SIMULATED,
    SOUND_CARD,
    ModulatorSettings,
)
from lifilab.rig.rig import Rig
from lifilab.sim.faults import Faults
from lifilab.sim.generators.base import SimulatedGenerator
from lifilab.sim.generators.siglent import SimulatedSiglentSdg
from lifilab.sim.generators.standard import SimulatedKeysight33500, SimulatedRigolDg
from lifilab.sim.imu import SimulatedImu
from lifilab.sim.modulator import SimulatedModulator
from lifilab.sim.scene import Scene
from lifilab.sim.scopes import keysight, rigol, siglent, siglent_hd, tektronix
from lifilab.sim.scopes.base import SimulatedScope
from lifilab.sim.server import Device, LoopbackServer
from lifilab.sim.stage import SimulatedStage
from lifilab.sim.streams.base import Streamer
from lifilab.sim.streams.card import SimulatedCard
from lifilab.sim.streams.logger import SimulatedLogger

SCOPES: dict[str, type[SimulatedScope]] = {
    "rigol": rigol.SimulatedRigol,
    "rigol-mso5000": rigol.SimulatedRigolMso5000,
    "rigol-dho": rigol.SimulatedRigolDho,
    "keysight": keysight.SimulatedKeysight,
    "tektronix": tektronix.SimulatedTektronix,
    "tektronix-tds": tektronix.SimulatedTektronixTds,
    "tektronix-mso": tektronix.SimulatedTektronixMso,
    "siglent": siglent.SimulatedSiglent,
    "siglent-hd": siglent_hd.SimulatedSiglentHd,
}
GENERATOR_TWINS: dict[str, type[SimulatedGenerator]] = {
    "rigol-dg1000z": SimulatedRigolDg,
    "siglent-sdg": SimulatedSiglentSdg,
    "keysight-33500": SimulatedKeysight33500,
}
_TWINNED = (*GENERATORS, SOUND_CARD)  # Any other modulator is simulated as lifilab's own board.


class ServedDevices:
    """Serves `devices`, named as in a traffic log. `rig` reaches them as real instruments.

    Those that `ports` leaves out get any free port.
    """

    def __init__(
        self,
        rig: Rig,
        devices: Mapping[str, Device],
        faults: Faults | None = None,
        ports: Mapping[str, int] | None = None,
    ) -> None:
        self.devices = devices
        with ExitStack() as stack:
            self.servers = {
                label: stack.enter_context(
                    LoopbackServer(device, faults, (ports or {}).get(label, 0))
                )
                for label, device in devices.items()
            }
            self.rig = _readdressed(rig, self.servers)
            self._stack = stack.pop_all()

    def close(self) -> None:
        """Stop serving, and free the ports."""
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class SimulatedInstruments(ServedDevices):
    """A twin for each instrument at "sim". `dialect` overrides the rig's `simulation.scope`.

    Sound cards are in `cards`, by the same labels as `devices`. Only this process can reach them.
    """

    def __init__(
        self,
        rig: Rig,
        scene: Scene,
        dialect: str | None = None,
        faults: Faults | None = None,
        ports: Mapping[str, int] | None = None,
    ) -> None:
        devices: dict[str, Device] = {
            modulator_label(board.name): _modulator(scene, board)
            for board in rig.modulators
            if board.port == SIMULATED and board.driver != SOUND_CARD
        }
        if rig.stage and rig.stage.port == SIMULATED:
            devices[STAGE] = SimulatedStage(scene, rig.stage)
        self._scene, self._imu = scene, None
        if rig.imu and rig.imu.port == SIMULATED:
            devices[IMU] = self._imu = SimulatedImu(scene, rig.imu)
        # The first light may compile for seconds, which a driver would take for a timeout.
        scene.mean_rss(scene.pose()[0])
        self._streamer: Streamer | None = None
        logger = None
        if rig.simulated and rig.scope.streams:
            rig = rig.with_changes(scope={"paced": False})
            if rig.scope.driver == SERIAL_LOGGER:
                devices[SCOPE] = self._streamer = logger = SimulatedLogger(scene, faults)
        elif rig.simulated:
            devices[SCOPE] = _scope(rig, scene, dialect or rig.simulation.scope)
            rig = rig.with_changes(scope={"driver": None, "paced": rig.simulation.real_pace})
        super().__init__(rig, devices, faults, ports)
        if logger:
            logger.send = self.servers[SCOPE].send
        self.cards: dict[str, SimulatedCard] = {}
        self._plug_in_cards()

    def advance(self, seconds: float) -> None:
        """Let the scene's time pass. A stream and an IMU send what they sample meanwhile."""
        (self._streamer or self._scene).advance(seconds)
        if self._imu:
            self.servers[IMU].await_newcomer()
            self.servers[IMU].send(self._imu.due_lines())

    def _plug_in_cards(self) -> None:
        def plugged_in(label: str, modulator: str | None = None) -> str:
            card = self._stack.enter_context(closing(SimulatedCard(self._scene, modulator)))
            self.cards[label] = card
            return card.name

        boards = [board.model_dump() for board in self.rig.modulators]
        for board in boards:
            if (board["driver"], board["port"]) == (SOUND_CARD, SIMULATED):
                board["port"] = plugged_in(modulator_label(board["name"]), board["name"])
        address = self.rig.scope.address
        if self.rig.simulated and self.rig.scope.driver == SOUND_CARD:
            address = plugged_in(SCOPE)
            self._streamer = self.cards[SCOPE].converter
        if self.cards:
            self.rig = self.rig.with_changes(scope={"address": address}, modulators=boards)


def simulated_twin(rig: Rig) -> Rig:
    """The same bench, with a simulated instrument in place of each real one."""
    boards = [
        board.model_dump(exclude=set() if board.driver in _TWINNED else {"driver", "high_v"})
        | {"port": SIMULATED}
        for board in rig.modulators
    ]
    stage = {"port": SIMULATED} if rig.stage else None
    imu = {"port": SIMULATED} if rig.imu else None
    return rig.with_changes(scope={"address": SIMULATED}, modulators=boards, stage=stage, imu=imu)


def _modulator(scene: Scene, settings: ModulatorSettings) -> Device:
    if generator := GENERATOR_TWINS.get(settings.driver):
        return generator(scene, settings)
    return SimulatedModulator(scene, settings.name)


def _scope(rig: Rig, scene: Scene, dialect: str) -> SimulatedScope:
    if not (model := SCOPES.get(dialect.lower())):
        raise InputError(f"no simulated scope is named {dialect!r}; there are {', '.join(SCOPES)}")
    if max(rig.channels) > model.channel_count:
        key = "detector.channel" if rig.detectors else "scope.channel"
        raise InputError(f"{key}: the simulated {dialect} has {model.channel_count}")
    return model(
        lambda count, rate_hz: scene.record_volts(count, rate_hz) / rig.scope.probe,
        rig.channels,
        rig.simulation.seed,
        rig.simulation.real_pace,
    )


def _readdressed(rig: Rig, servers: Mapping[str, LoopbackServer]) -> Rig:
    def reaching(board: ModulatorSettings) -> dict[str, str]:
        if not (server := servers.get(modulator_label(board.name))):
            return {}
        if board.driver in GENERATORS:
            return {"port": server.visa_address, "visa_library": "@py"}
        return {"port": server.serial_url}

    changes: dict[str, Any] = {
        "modulators": [board.model_dump() | reaching(board) for board in rig.modulators]
    }
    for section, label in (("stage", STAGE), ("imu", IMU)):
        if label in servers:
            changes[section] = {"port": servers[label].serial_url}
    if SCOPE in servers and rig.scope.streams:
        changes["scope"] = {"address": servers[SCOPE].serial_url}
    elif SCOPE in servers:
        changes["scope"] = {"address": servers[SCOPE].visa_address, "visa_library": "@py"}
    return rig.with_changes(**changes)
