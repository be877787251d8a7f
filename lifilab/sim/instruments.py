"""Serves a simulated twin for each instrument whose address in a rig is "sim"."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, Self

from lifilab.errors import InputError
from lifilab.hardware.traffic import SCOPE, STAGE, modulator_label
from lifilab.rig.instruments import SIMULATED
from lifilab.rig.rig import Rig
from lifilab.sim.faults import Faults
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


class ServedDevices:
    """Serves `devices`, named as in a traffic log. `rig` reaches them as real instruments."""

    def __init__(
        self, rig: Rig, devices: Mapping[str, Device], faults: Faults | None = None
    ) -> None:
        self.devices = devices
        with ExitStack() as stack:
            servers = {
                label: stack.enter_context(LoopbackServer(device, faults))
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
    """`dialect` overrides the rig's `simulation.scope`."""

    def __init__(
        self, rig: Rig, scene: Scene, dialect: str | None = None, faults: Faults | None = None
    ) -> None:
        devices: dict[str, Device] = {
            modulator_label(board.name): SimulatedModulator(scene, board.name)
            for board in rig.modulators
            if board.port == SIMULATED
        }
        if rig.stage and rig.stage.port == SIMULATED:
            devices[STAGE] = SimulatedStage(scene, rig.stage)
        if rig.simulated:
            devices[SCOPE] = _scope(rig, scene, dialect or rig.simulation.scope)
            rig = rig.with_changes(scope={"driver": None})
        super().__init__(rig, devices, faults)


def simulated_twin(rig: Rig) -> Rig:
    """The same bench, with a simulated instrument in place of each real one."""
    boards = [
        board.model_dump(exclude={"driver"}) | {"port": SIMULATED} for board in rig.modulators
    ]
    stage = {"port": SIMULATED} if rig.stage else None
    imu = {"port": SIMULATED} if rig.imu else None
    return rig.with_changes(scope={"address": SIMULATED}, modulators=boards, stage=stage, imu=imu)


def _scope(rig: Rig, scene: Scene, dialect: str) -> SimulatedScope:
    if not (model := SCOPES.get(dialect.lower())):
        raise InputError(f"no simulated scope is named {dialect!r}; there are {', '.join(SCOPES)}")
    if rig.scope.channel > model.channel_count:
        raise InputError(f"scope.channel: the simulated {dialect} has {model.channel_count}")
    return model(
        lambda count, rate_hz: scene.detector_volts(count, rate_hz) / rig.scope.probe,
        rig.scope.channel,
        rig.simulation.seed,
    )


def _readdressed(rig: Rig, servers: Mapping[str, LoopbackServer]) -> Rig:
    def port(label: str) -> dict[str, str]:
        return {"port": servers[label].serial_url} if label in servers else {}

    changes: dict[str, Any] = {
        "modulators": [
            board.model_dump() | port(modulator_label(board.name)) for board in rig.modulators
        ]
    }
    if STAGE in servers:
        changes["stage"] = port(STAGE)
    if SCOPE in servers:
        changes["scope"] = {"address": servers[SCOPE].visa_address, "visa_library": "@py"}
    return rig.with_changes(**changes)
