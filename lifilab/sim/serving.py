"""A simulated bench that runs in real time, for other programs to use as a real one."""

import re
import threading
import time
from pathlib import Path

from numpy.typing import ArrayLike

from lifilab.errors import InputError
from lifilab.hardware.traffic import device_addresses
from lifilab.rig.files import load_rig, save_rig
from lifilab.rig.instruments import SOUND_CARD
from lifilab.rig.rig import Rig
from lifilab.sim.instruments import SimulatedInstruments, simulated_twin
from lifilab.sim.scene import Scene
from lifilab.sim.server import HOST
from lifilab.support.outputs import StrPath, require_writable

_TICK_S = 0.02
_OUR_ADDRESS = re.compile(rf"(?:socket://|TCPIP0::){re.escape(HOST)}::?(\d{{1,5}})(?:::SOCKET)?")


class ServedBench(SimulatedInstruments):
    """Serves a twin of each of a rig's instruments, and saves at `path` a rig that reaches them.

    If an earlier run saved that file, its ports are used again, so that its clients can reconnect.
    `dialect` overrides the rig's `simulation.scope`. The receiver rests at `start_m`, or in
    mid-room, until it is moved through `scene`.
    """

    def __init__(
        self,
        rig: Rig,
        path: StrPath,
        dialect: str | None = None,
        start_m: ArrayLike | None = None,
        *,
        overwrite: bool = False,
    ) -> None:
        if SOUND_CARD in (rig.scope.driver, *(board.driver for board in rig.modulators)):
            raise InputError(
                "a simulated sound card cannot be served to other programs; with its addresses "
                f'set to "sim", every other command takes {rig.name} as it is'
            )
        earlier = _earlier_rig(Path(path))
        ports = _ports_of(earlier) if earlier else {}
        require_writable(path, overwrite=overwrite or bool(ports))
        twin = simulated_twin(rig)
        self.scene = Scene(twin)
        if start_m is not None:
            self.scene.move_to(start_m)
        self._closing = threading.Event()
        super().__init__(twin, self.scene, dialect, ports=ports)
        with self._stack as stack:
            if twin.scope.streams:  # Here it runs in real time, and so sets its reader's pace.
                self.rig = self.rig.with_changes(scope={"paced": True})
            if self.rig != earlier:
                save_rig(self.rig, path, overwrite=overwrite)
            clock = threading.Thread(target=self._keep_time, name="simulated time", daemon=True)
            clock.start()
            stack.callback(clock.join)
            stack.callback(self._closing.set)
            self._stack = stack.pop_all()

    def _keep_time(self) -> None:
        began_s, passed_s = time.monotonic(), 0.0
        while not self._closing.wait(_TICK_S):
            # A stream ends each step on a whole sample, so steps are not simply added up.
            if (behind_s := time.monotonic() - began_s - passed_s) > 0:
                before_s = self.scene.time_s
                self.advance(behind_s)
                passed_s += self.scene.time_s - before_s


def _earlier_rig(path: Path) -> Rig | None:
    try:
        return load_rig(path) if path.is_file() else None
    except InputError:
        return None


def _ports_of(rig: Rig) -> dict[str, int]:
    """The port of each device that the rig reaches on this computer."""
    addresses = device_addresses(rig)
    found = {label: _OUR_ADDRESS.fullmatch(address) for label, address in addresses.items()}
    return {label: int(match[1]) for label, match in found.items() if match}
