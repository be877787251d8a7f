"""Serves a simulated twin for each instrument whose address in a rig is "sim"."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache
from typing import Any, Self

from lifilab.errors import InputError
from lifilab.hardware.traffic import SCOPE, STAGE, modulator_label
from lifilab.rig.files import load_rig
from lifilab.rig.instruments import GENERATORS, SIMULATED, ModulatorSettings
from lifilab.rig.rig import Rig
from lifilab.sim.faults import Faults
from lifilab.sim.generators.base import SimulatedGenerator
from lifilab.sim.generators.siglent import SimulatedSiglentSdg
from lifilab.sim.generators.standard import SimulatedKeysight33500, SimulatedRigolDg
from lifilab.sim.modulator import SimulatedModulator
from lifilab.sim.scene import Scene
from lifilab.sim.scopes import keysight, rigol, siglent, siglent_hd, tektronix
from lifilab.sim.scopes.base import SimulatedScope
from lifilab.sim.server import Device, LoopbackServer
from lifilab.sim.stage import SimulatedStage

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
            servers = {
                label: stack.enter_context(
                    LoopbackServer(device, faults, (ports or {}).get(label, 0))
                )
                for label, device in devices.items()
            }
            self.rig = _readdressed(rig, servers)
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class SimulatedInstruments(ServedDevices):
    """A twin for each instrument at "sim". `dialect` overrides the rig's `simulation.scope`."""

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
            if board.port == SIMULATED
        }
        if rig.stage and rig.stage.port == SIMULATED:
            devices[STAGE] = SimulatedStage(scene, rig.stage)
        if rig.simulated:
            devices[SCOPE] = _scope(rig, scene, dialect or rig.simulation.scope)
            rig = rig.with_changes(scope={"driver": None, "paced": rig.simulation.real_pace})
        super().__init__(rig, devices, faults, ports)


def simulated_twin(rig: Rig) -> Rig:
    """The same bench, with a simulated instrument in place of each real one."""
    boards = [
        board.model_dump(exclude=set() if board.driver in GENERATORS else {"driver", "high_v"})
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
    _load_kernels()
    return model(
        lambda count, rate_hz: scene.record_volts(count, rate_hz) / rig.scope.probe,
        rig.channels,
        rig.simulation.seed,
        rig.simulation.real_pace,
    )


@cache
def _load_kernels() -> None:
    """A scene's first record may compile for seconds, which a driver would take for a timeout."""
    Scene(load_rig()).record_volts(1, 1e6)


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
    if STAGE in servers:
        changes["stage"] = {"port": servers[STAGE].serial_url}
    if SCOPE in servers:
        changes["scope"] = {"address": servers[SCOPE].visa_address, "visa_library": "@py"}
    return rig.with_changes(**changes)
