"""A strict SCPI parser: long and short forms, compound messages and an error queue."""

import math
import re
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

Reply = str | bytes | None
Handler = Callable[[int, str], Reply]
"""Takes the number in the header, such as a channel's, and the text of the arguments."""

_QUEUE_LENGTH = 32
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:E[-+]?\d+)?)\s*([MUN]?)[VS]?", re.IGNORECASE)
_BLOCK_FOLLOWS = re.compile(rb"([^\n#]{0,200},) ?#([1-9])(\d+)")
_PREFIXES = {"": 1, "M": 1e-3, "U": 1e-6, "N": 1e-9}


class Problem(NamedTuple):
    """An entry in the error queue."""

    code: int
    text: str


class Message(NamedTuple):
    """A line's text, the binary data that ends it, and how many bytes both took on the wire."""

    text: bytes
    payload: bytes
    length: int


UNDEFINED = Problem(-113, "Undefined header")
CONFLICT = Problem(-221, "Settings conflict")
OUT_OF_RANGE = Problem(-222, "Data out of range")
ILLEGAL = Problem(-224, "Illegal parameter value")


class Refused(Exception):
    """Raised with a `Problem`, which goes to the error queue. The command gets no reply."""


class ScpiDevice:
    """A `Device`. Headers are declared as in manuals: "[:MAIN]" is optional, "#" a number.

    While a handler runs, `payload` is the binary data that ended its line.
    """

    longest_message = 65_536

    def __init__(self) -> None:
        self.errors: deque[Problem] = deque(maxlen=_QUEUE_LENGTH)
        self.options: dict[str, str] = {}
        self.payload = b""
        self._unread = bytearray()
        self._handlers: list[tuple[re.Pattern[str], Handler]] = []
        self._known: dict[str, tuple[Handler, int]] = {}

    def connect(self) -> bytes:
        self._unread.clear()
        return b""

    def receive(self, data: bytes) -> bytes:
        self._unread += data
        replies = []
        while message := self.first_message(self._unread):
            del self._unread[: message.length]
            self.payload = message.payload
            replies.append(self.run_message(message.text.decode("latin-1")))
        del self._unread[self.longest_message :]
        return b"".join(replies)

    def first_message(self, unread: bytearray) -> Message | None:
        """None until it has all arrived. An IEEE 488.2 block may hold line feeds."""
        start = end = 0
        if (found := _BLOCK_FOLLOWS.match(unread)) and len(found[3]) >= int(found[2]):
            start = found.start(3) + int(found[2])
            end = start + int(unread[found.start(3) : start])
        if (line_end := unread.find(b"\n", end)) < 0:
            return None
        text = found[1] if found and end else unread[:line_end]
        return Message(bytes(text), bytes(unread[start:end]), line_end + 1)

    def on(self, header: str, handler: Handler) -> None:
        """A later declaration overrides an earlier one."""
        self._handlers.insert(0, (_pattern(header), handler))

    def do(self, header: str, action: Callable[[], Reply]) -> None:
        """Declares a command or a query that takes no arguments."""
        self.on(header, lambda _number, _text: action())

    def option(self, header: str, *choices: str) -> None:
        """Declares a setting that is one of some words, at first the first."""

        def choose(_number: int, text: str) -> None:
            self.options[header] = word(text, choices)

        self.on(header, choose)
        self.do(f"{header}?", lambda: self.options.get(header) or word(choices[0], choices))

    def next_error(self) -> Problem:
        """Takes the oldest entry from the error queue."""
        return self.errors.popleft() if self.errors else Problem(0, "No error")

    def decorate(self, header: str, reply: str) -> str:
        """Lets a dialect repeat the header in its replies."""
        return reply

    def run_message(self, message: str) -> bytes:
        """Carries out the commands of one line, and returns its replies."""
        replies, path = [], ""
        for unit in filter(None, map(str.strip, message.split(";"))):
            header, _, text = unit.partition(" ")
            if not header.startswith("*"):
                header = header[1:] if header.startswith(":") else path + header
                path = header[: header.rfind(":") + 1]
            try:
                handler, number = self._known.get(header) or self._look_up(header)
                reply = handler(number, text.strip())
            except Refused as refusal:
                self.errors.append(refusal.args[0])
                continue
            if isinstance(reply, str):
                reply = self.decorate(header, reply).encode("ascii")
            if reply is not None:
                replies.append(reply)
        return b";".join(replies) + b"\n" if replies else b""

    def _look_up(self, header: str) -> tuple[Handler, int]:
        for pattern, handler in self._handlers:
            if found := pattern.fullmatch(header):
                self._known[header] = (handler, int(found[1]) if pattern.groups else 0)
                return self._known[header]
        raise Refused(UNDEFINED)


def number(text: str, low: float = -math.inf, high: float = math.inf) -> float:
    """The value that `text` spells, which must lie from `low` to `high`."""
    if not (found := _NUMBER.fullmatch(text)):
        raise Refused(ILLEGAL)
    value = float(found[1]) * _PREFIXES[found[2].upper()]
    if not (math.isfinite(value) and low <= value <= high):
        raise Refused(OUT_OF_RANGE)
    return value


def word(text: str, choices: Iterable[str]) -> str:
    """The short form of the choice that `text` spells."""
    for choice in choices:
        short = re.sub("[a-z]", "", choice)
        if text.upper() in (short, choice.upper()):
            return short
    raise Refused(ILLEGAL)


def switch(text: str) -> bool:
    """Whether `text` spells ON."""
    return word(text, ("ON", "OFF", "1", "0")) in ("ON", "1")


def block(payload: bytes, digits: int | None = None) -> bytes:
    """An IEEE 488.2 block, whose count is padded to `digits`."""
    size = str(len(payload)).zfill(digits or 0)
    return f"#{len(size)}{size}".encode() + payload


def _pattern(header: str) -> re.Pattern[str]:
    text = re.sub(r"[*?]", r"\\\g<0>", header).replace("[", "(?:").replace("]", ")?")
    return re.compile(re.sub("[a-z]+", r"(?:\g<0>)?", text).replace("#", r"(\d)"), re.IGNORECASE)
