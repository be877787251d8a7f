"""Replays a version 1 traffic log, which drivers wrote that sent other bytes than today's.

Such a log is a record of what each instrument answered. Today's drivers ask the same questions in
the same order, and get those answers. They also take a lease and read their settings back, of which
the log knows nothing, so those requests are granted here. No sample or scale is ever made up.
"""

import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from lifilab.hardware.modulator import RENEWAL
from lifilab.hardware.traffic import OPENED, RECEIVED, Event

_ACKNOWLEDGEMENT = b"*OPC?"
# An operation is complete, and a Tektronix senses no probe of its own.
_ANSWERED_WITH_ONE = re.compile(rb"\*OPC\?|CH\d:PROBE:GAIN\?")


@dataclass
class _Exchange:
    """A line and all that was received after it. With no line, a new connection."""

    question: bytes | None
    answer: bytes = b""


class _OldDevice(ABC):
    """A `Device` that answers the logged questions in their order."""

    def __init__(self, events: Iterable[Event]) -> None:
        exchanges: list[_Exchange] = []
        for kind, data in events:
            if kind == OPENED:
                exchanges.append(_Exchange(None))
            elif kind != RECEIVED:
                exchanges += map(_Exchange, filter(self._is_question, data.splitlines()))
            elif exchanges:
                exchanges[-1].answer += data
        self._script = deque(
            exchange
            for exchange in exchanges
            if (exchange.question, exchange.answer.strip()) != (_ACKNOWLEDGEMENT, b"1")
        )
        self._was_reached = bool(self._script)
        self._heard = b""
        self._last_question = b""
        self._departure = ""

    @property
    def problem(self) -> str:
        """Empty if every logged question was asked, or the device could not be opened."""
        left = len(self._script)
        unfinished = f"{left} answers of the log were not asked for" if left else ""
        return (self._departure or unfinished) if self._was_reached else ""

    def connect(self) -> bytes:
        self._heard = b""
        if self._is_next(None):
            return self._script.popleft().answer
        return self._depart("was opened again")

    def receive(self, data: bytes) -> bytes:
        *lines, self._heard = (self._heard + data.replace(RENEWAL, b"")).split(b"\n")
        return b"".join(b"" if self._departure else self._answer(line) for line in lines)

    def _is_question(self, line: bytes) -> bool:
        return True

    @abstractmethod
    def _grant(self, line: bytes) -> bytes | None:
        """The reply to a line that old drivers did not send, or None for any other."""

    def _answer(self, line: bytes) -> bytes:
        if not self._is_next(line):
            if (granted := self._grant(line)) is not None:
                return granted
            while self._is_next(self._last_question):  # Today's drivers may poll less often.
                self._script.popleft()
        if self._is_next(line):
            self._last_question = line
            return self._script.popleft().answer
        if self._is_next(None):  # The old driver gave up here, and this one will after a wait.
            return b""
        return self._depart(f"was asked {line[:60]!r}")

    def _is_next(self, question: bytes | None) -> bool:
        return bool(self._script) and self._script[0].question == question

    def _depart(self, what: str) -> bytes:
        logged = self._script[0].question if self._script else None
        self._departure = self._departure or f"{what} where the log has {logged or 'nothing'!r}"
        return b""


class OldBoard(_OldDevice):
    """A modulator board that grants a lease, though its firmware had none."""

    def _grant(self, line: bytes) -> bytes | None:
        return b"OK\r\n" if line.startswith((b"LEASE ", b"SAFE ")) else None


class OldScope(_OldDevice):
    """A scope that takes every setting, and reads it back as it was sent."""

    def __init__(self, events: Iterable[Event]) -> None:
        super().__init__(events)
        self._settings: dict[bytes, bytes] = {}

    def _is_question(self, line: bytes) -> bool:
        return b"?" in line

    def _grant(self, line: bytes) -> bytes | None:
        if not self._is_question(line):
            header, _, value = line.partition(b" ")
            self._settings[header + b"?"] = value + b"\n"
            return b""
        return self._settings.get(line, b"1\n" if _ANSWERED_WITH_ONE.fullmatch(line) else None)
