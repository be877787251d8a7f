"""Replays a traffic log: its devices answer as they did, and check what they are sent."""

from collections import deque
from collections.abc import Iterable

from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.modulator import RENEWAL
from lifilab.hardware.traffic import (
    OPENED,
    RECEIVED,
    SCOPE,
    SENT,
    STAGE,
    Event,
    modulator_label,
    read_traffic,
)
from lifilab.rig.instruments import OWN_FIRMWARE, SOUND_CARD
from lifilab.sim.instruments import ServedDevices
from lifilab.sim.playback_v1 import OldBoard, OldScope
from lifilab.support.outputs import StrPath

_BYTES_SHOWN = 60


class RecordedDevice:
    """A `Device` that follows a script, and falls silent at the first departure from it.

    `unlogged` is a byte that the driver may send at any time, and that the script leaves out.
    """

    def __init__(self, events: Iterable[Event], unlogged: bytes = b"") -> None:
        self._unlogged = unlogged
        self._events = deque(events)
        self._was_reached = bool(self._events)
        self._heard = b""
        self._departure = ""

    @property
    def problem(self) -> str:
        """Empty if the script was followed, or is empty as the device could not be opened."""
        left = len(self._events)
        unfinished = f"{left} events of the log were not reached" if left else ""
        return (self._departure or unfinished) if self._was_reached else ""

    def connect(self) -> bytes:
        if not self._events or self._events[0].kind != OPENED:
            return self._depart("was opened again")
        self._events.popleft()
        return self.receive(b"")

    def receive(self, data: bytes) -> bytes:
        self._heard += data.translate(None, self._unlogged)
        replies = []
        while self._events and not self._departure:
            kind, logged = self._events[0]
            if kind == RECEIVED:
                replies.append(logged)
            elif kind == SENT and self._heard.startswith(logged):
                self._heard = self._heard[len(logged) :]
            else:
                break
            self._events.popleft()
        if not self._expected().startswith(self._heard):
            self._depart(f"was sent {self._heard[:_BYTES_SHOWN]!r}")
        return b"".join(replies)

    def _expected(self) -> bytes:
        return self._events[0].data if self._events else b""

    def _depart(self, what: str) -> bytes:
        logged = repr(self._expected()[:_BYTES_SHOWN]) if self._expected() else "nothing"
        self._departure = self._departure or f"{what} where the log has {logged}"
        return b""


class Playback(ServedDevices):
    """Serves the instruments of a traffic log on loopback, to answer as they did.

    `rig` is the log's own, with every address replaced by one on this computer.
    """

    def __init__(self, path: StrPath) -> None:
        rig, events, version = read_traffic(path)
        if rig.scope.streams or any(board.driver == SOUND_CARD for board in rig.modulators):
            raise InputError(
                f"{path} is of a bench with a sound card or a logger, whose traffic cannot be "
                "replayed; make a recording of it, and replay that"
            )
        old = version == 1
        # A log comes from elsewhere, so none of its addresses may survive, used or not.
        self._scripts: dict[str, RecordedDevice | OldScope | OldBoard] = {
            SCOPE: (OldScope if old else RecordedDevice)(events.get(SCOPE, []))
        }
        if rig.stage:
            self._scripts[STAGE] = RecordedDevice(events.get(STAGE, []))
        for board in rig.modulators:
            label = modulator_label(board.name)
            script = events.get(label, [])
            if board.driver != OWN_FIRMWARE:
                self._scripts[label] = RecordedDevice(script)
            else:
                self._scripts[label] = OldBoard(script) if old else RecordedDevice(script, RENEWAL)
        super().__init__(rig.with_changes(scope={"paced": False}, imu=None), self._scripts)

    def verify(self) -> None:
        """Ends the replay, and raises unless exactly the logged bytes were sent.

        For a version 1 log, it is enough that the logged questions were asked in their order.
        """
        self.close()
        scripts = self._scripts.items()
        if problems := [
            f"{label}: {script.problem}" for label, script in scripts if script.problem
        ]:
            raise InstrumentError(f"the replay departs from the log; {'; '.join(problems)}")
