"""Replays a traffic log: its devices answer as they did, and check what they are sent."""

from collections import deque
from collections.abc import Iterable

from lifilab.errors import InstrumentError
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
from lifilab.sim.instruments import ServedDevices
from lifilab.support.outputs import StrPath

_BYTES_SHOWN = 60


class RecordedDevice:
    """A `Device` that follows a script, and falls silent at the first departure from it."""

    def __init__(self, events: Iterable[Event]) -> None:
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
        self._heard += data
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
    """`rig` is the log's own, with every address replaced by one on this computer."""

    def __init__(self, path: StrPath) -> None:
        rig, events = read_traffic(path)
        # A log comes from elsewhere, so none of its addresses may survive, used or not.
        labels = [SCOPE, STAGE] if rig.stage else [SCOPE]
        labels += [modulator_label(board.name) for board in rig.modulators]
        self._scripts = {label: RecordedDevice(events.get(label, [])) for label in labels}
        super().__init__(rig, self._scripts)

    def verify(self) -> None:
        """Ends the replay, and raises unless exactly the logged bytes were sent."""
        self.close()
        scripts = self._scripts.items()
        if problems := [
            f"{label}: {script.problem}" for label, script in scripts if script.problem
        ]:
            raise InstrumentError(f"the replay departs from the log; {'; '.join(problems)}")
