"""Replays a traffic log: its devices answer as they did, and check what they are sent."""

import re
from collections import deque
from collections.abc import Iterable

from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.modulator import RENEWAL
from lifilab.hardware.traffic import (
    OPENED,
    RECEIVED,
    SCOPE,
    SENT,
    Event,
    device_addresses,
    modulator_label,
    read_traffic,
)
from lifilab.rig.instruments import OWN_FIRMWARE, SOUND_CARD
from lifilab.sim.instruments import ServedDevices
from lifilab.support.outputs import StrPath

_BYTES_SHOWN = 60
# An operation is complete, and a Tektronix senses no probe of its own.
_ANSWERED_WITH_ONE = re.compile(rb"\*OPC\?|CH\d:PROBE:GAIN\?")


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


class Version1Device(RecordedDevice):
    """A scope or a board from a version 1 log, whose drivers sent other bytes than today's.

    Today's drivers ask the logged questions in the same order, and get the logged answers. They
    also take a lease and read their settings back, of which the log knows nothing, so that is
    granted here. No sample or scale is ever made up.
    """

    def __init__(self, events: Iterable[Event], is_scope: bool) -> None:
        self._is_scope = is_scope
        self._settings: dict[bytes, bytes] = {}
        self._unfinished = self._last_question = b""
        super().__init__(self._questions_and_answers(events))

    def connect(self) -> bytes:
        self._unfinished = b""
        return super().connect()

    def receive(self, data: bytes) -> bytes:
        *lines, self._unfinished = (self._unfinished + data.replace(RENEWAL, b"")).split(b"\n")
        return super().receive(b"") + b"".join(map(self._answer, lines))

    def _questions_and_answers(self, events: Iterable[Event]) -> list[Event]:
        """One question an event, without the acknowledgements that followed each setting."""
        script: list[Event] = []
        for kind, data in events:
            if kind == SENT:
                script += [Event(SENT, line) for line in data.splitlines() if self._asks(line)]
            elif script[-1:] == [(SENT, b"*OPC?")] and data.strip() == b"1":
                script.pop()
            else:
                script.append(Event(kind, data))
        return script

    def _asks(self, line: bytes) -> bool:
        return b"?" in line or not self._is_scope

    def _answer(self, line: bytes) -> bytes:
        if not self._is_next(SENT, line):
            if (granted := self._grant(line)) is not None:
                return granted
            while self._is_next(SENT, self._last_question):  # Today's drivers may poll less often.
                super().receive(self._last_question)
            if self._is_next(
                OPENED
            ):  # The old driver gave up here, and this one will after a wait.
                return b""
        self._last_question = line
        return super().receive(line)

    def _grant(self, line: bytes) -> bytes | None:
        """The reply to a line that the log knows nothing of, or None if it should."""
        if not self._is_scope:
            return b"OK\r\n" if line.startswith((b"LEASE ", b"SAFE ")) else None
        if not self._asks(line):
            header, _, value = line.partition(b" ")
            self._settings[header + b"?"] = value + b"\n"
            return b""
        return self._settings.get(line, b"1\n" if _ANSWERED_WITH_ONE.fullmatch(line) else None)

    def _is_next(self, kind: str, data: bytes = b"") -> bool:
        return bool(self._events) and not self._departure and self._events[0] == (kind, data)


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
        boards = {modulator_label(b.name) for b in rig.modulators if b.driver == OWN_FIRMWARE}
        rig = rig.with_changes(scope={"paced": False}, imu=None)
        # A log comes from elsewhere, so none of its addresses may survive, used or not.
        self._scripts: dict[str, RecordedDevice] = {}
        for label in device_addresses(rig):
            script = events.get(label, [])
            if version == 1 and label in {SCOPE, *boards}:
                self._scripts[label] = Version1Device(script, is_scope=label == SCOPE)
            else:
                self._scripts[label] = RecordedDevice(script, RENEWAL if label in boards else b"")
        super().__init__(rig, self._scripts)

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
