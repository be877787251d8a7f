"""Commands, lines and binary blocks over one VISA connection."""

import math
import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyvisa
from pyvisa.constants import ResourceAttribute, StatusCode

from lifilab.errors import InstrumentError
from lifilab.hardware.replies import agrees, parse_number
from lifilab.hardware.traffic import SCOPE, TrafficLog
from lifilab.rig.instruments import ModulatorSettings, ScopeSettings

_SOCKET_READ_BYTES = 1 << 20
# Each read gets the whole timeout. Within one, pyvisa-py's VXI-11 timeout shrinks ever faster.
_MESSAGE_READ_BYTES = 1 << 14
_LONGEST_LINE = 4096
_LONGEST_HEADER = 64
_LONGEST_IDENTITY = 200
_MOST_BLANK_LINES = 4
_CAUTIOUS_GAP_S = 0.05  # Until the model is known: what the slowest of them needs.
_TRIES_TO_SET = 3  # A busy instrument can lose a command, or be slow to act on it.
_IDENTITY = re.compile(rb"[A-Za-z]{3}[ -~]*,[ -~]+,[ -~]*,[ -~]+\s*$")
_BLOCK_HEADER = re.compile(rb"\s*(?:[A-Z0-9: ]+[, ])?#([1-9])(\d+)")


def resource_manager(visa_library: str) -> pyvisa.ResourceManager:
    """pyvisa's manager for a library such as "@py", or an `InstrumentError`."""
    try:
        return pyvisa.ResourceManager(visa_library)
    except (ValueError, OSError) as error:
        raise InstrumentError(f"cannot load the VISA library {visa_library!r}: {error}") from error


class VisaLink:
    """A connection on which each line is written alone, and `gap_s` after the one before.

    `name` is what errors and the traffic log call the instrument. After any error the replies may
    be out of step: close the link and open another.
    """

    def __init__(
        self,
        settings: ScopeSettings | ModulatorSettings,
        traffic: TrafficLog | None = None,
        name: str = SCOPE,
        paced: bool = True,
    ) -> None:
        self.gap_s = 0.0
        self._name = name
        self._paced = paced
        self._address = settings.address
        self._traffic = traffic
        self._asked = ""
        self._written_at = -math.inf
        self._timeout_s = settings.timeout_s
        manager = resource_manager(settings.visa_library)
        try:
            self._resource: Any = manager.open_resource(
                settings.address, open_timeout=round(1000 * settings.timeout_s)
            )
            self._is_socket = isinstance(self._resource, pyvisa.resources.TCPIPSocket)
            self._prepare()
        except Exception as error:  # pyvisa-py raises plain Exceptions, and pyusb its own.
            message = f"cannot open the {name} at {self._address}: {_cause(error)}"
            raise InstrumentError(message) from error
        if traffic:
            traffic.opened(name)

    def identify(self) -> str:
        """The reply to *IDN?, after discarding whatever an earlier connection left unread."""
        self.send("*IDN?")
        deadline = time.monotonic() + self._timeout_s
        last = self._read(self._most_read)[-_LONGEST_IDENTITY:]
        while not (last.endswith(b"\n") and _IDENTITY.search(last)):
            if time.monotonic() > deadline:
                raise InstrumentError(f"{self._address} answers *IDN? with {last[-40:]!r}")
            last = (last.rpartition(b"\n")[2] + self._read(self._most_read))[-_LONGEST_IDENTITY:]
        self._wait_since_writing(_CAUTIOUS_GAP_S)
        identity = self.query("*IDN?")
        if not last.decode("latin-1").strip().endswith(identity):
            raise InstrumentError(f"{self._address} gave two different answers to *IDN?")
        return identity

    def send(self, *commands: str) -> None:
        """Sends commands, and waits for nothing."""
        for command in commands:
            self._write(command)

    def send_slowly(self, *commands: str) -> None:
        """Has each command acknowledged before the next is sent."""
        for command in commands:
            self.send(command)
            self.query("*OPC?")

    def send_data(self, command: str, data: bytes, extra_s: float) -> None:
        """Sends a command that ends in binary data, allowing `extra_s` more than the timeout."""
        with self._longer_timeout(extra_s):
            self._write(command, data)
            self.query("*OPC?")

    def set(self, *commands: str, tolerance: float = 0.01, settle_s: float = 0.0) -> None:
        """Sends each "HEADER value", and raises unless "HEADER?" then gives that value.

        A number may be off by the fraction `tolerance`. `settle_s` is how long the instrument is
        deaf after such a command.
        """
        for command in commands:
            if (reply := self._refusal(command, tolerance, settle_s)) is not None:
                raise InstrumentError(
                    f"the {self._name} did not take {command}: it reports {reply[:40]!r}"
                )

    def offer(self, *commands: str) -> None:
        """As `set`, for settings that may be refused because their effect is checked later."""
        for command in commands:
            self._refusal(command, 0.01, 0.0)

    def query(self, command: str, extra_s: float = 0.0) -> str:
        """`extra_s` is added to the timeout, for a query that waits on a record."""
        self.send(command)
        with self._longer_timeout(extra_s):
            return self._read_past_blanks(_LONGEST_LINE).decode("latin-1").strip()

    def number(self, command: str) -> float:
        """The reply to a query, which must be one number."""
        return parse_number(self.query(command))

    def block(self, command: str, most_bytes: int, trailer_bytes: int = 1) -> bytes:
        """The payload of a binary reply, read by count. Its trailer may be absent or doubled."""
        self.send(command)
        head = self._read_past_blanks(_LONGEST_HEADER)
        found = _BLOCK_HEADER.match(head)
        if not found or len(found[2]) < int(found[1]):
            raise InstrumentError(f"the scope answered {command} with {head[:20]!r}, not a block")
        start = found.start(2) + int(found[1])
        size = int(head[found.start(2) : start])
        if size > most_bytes:
            raise InstrumentError(f"the scope announced {size:,} bytes, not {most_bytes:,}")
        # A socket would wait for a trailer that never comes. Elsewhere the message's end stops the
        # read, and a trailer that is left unread would interrupt the next query.
        trailer = 0 if self._is_socket else trailer_bytes
        pieces, missing = [head[start:]], start + size - len(head)
        while missing > 0:
            count = missing + trailer if missing <= self._most_read else self._most_read
            pieces.append(self._read(count, to_line_end=False))
            missing -= len(pieces[-1])
        data = b"".join(pieces)
        if data[size:].strip():
            raise InstrumentError(f"the scope sent more than the {size:,} bytes it announced")
        return data[:size]

    def close(self) -> None:
        with suppress(Exception):
            self._resource.close()

    def _prepare(self) -> None:
        self._resource.timeout = 1000 * self._timeout_s
        self._most_read = _SOCKET_READ_BYTES if self._is_socket else _MESSAGE_READ_BYTES
        if not self._is_socket:
            # pyvisa-py cannot clear a USB device, so `identify` does not count on this.
            with suppress(pyvisa.Error, NotImplementedError):
                self._resource.clear()
            return
        self._resource.read_termination = "\n"
        # pyvisa-py takes 4 kB from a socket at a time, and holds a write back for 40 ms if the last
        # one was not answered. It has no working attribute for either.
        if sessions := getattr(self._resource.visalib, "sessions", None):
            session = sessions[self._resource.session]
            session.max_recv_size = _SOCKET_READ_BYTES
            session.interface.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _refusal(self, command: str, tolerance: float, settle_s: float) -> str | None:
        """What the instrument reports in place of the value, or None once it has taken it."""
        header, _, value = command.partition(" ")
        for _try in range(_TRIES_TO_SET):
            self.send(command)
            self._wait_since_writing(settle_s)
            if agrees(value, reply := self.query(f"{header}?"), tolerance):
                return None
        return reply

    def _wait_since_writing(self, seconds: float) -> None:
        if self._paced and (left_s := self._written_at + seconds - time.monotonic()) > 0:
            time.sleep(left_s)

    def _write(self, command: str, data: bytes = b"") -> None:
        message = command.encode("ascii") + data + b"\n"
        self._asked = command
        self._wait_since_writing(self.gap_s)
        if self._traffic:
            self._traffic.sent(self._name, message)
        with self._translating_errors():
            self._resource.write_raw(message)
        self._written_at = time.monotonic()

    def _read_past_blanks(self, count: int) -> bytes:
        for _ in range(_MOST_BLANK_LINES):
            if (data := self._read(count)).strip():
                return data
        raise InstrumentError(f"the {self._name} answered {self._asked} with blank lines")

    def _read(self, count: int, to_line_end: bool = True) -> bytes:
        """Up to `count` bytes. On USB and VXI-11, the end of a message always ends the read."""
        resource = self._resource
        with self._translating_errors():
            if to_line_end or not self._is_socket:
                data = resource.read_bytes(count, count, break_on_termchar=True)
            else:
                resource.set_visa_attribute(ResourceAttribute.termchar_enabled, False)
                data = resource.read_bytes(count, count)
                resource.set_visa_attribute(ResourceAttribute.termchar_enabled, True)
        if self._traffic:
            self._traffic.received(self._name, data)
        if not data:
            raise InstrumentError(f"the {self._name} answered {self._asked} with nothing")
        return bytes(data)

    @contextmanager
    def _longer_timeout(self, extra_s: float) -> Iterator[None]:
        if extra_s:
            self._resource.timeout = 1000 * (self._timeout_s + extra_s)
        yield
        if extra_s:
            self._resource.timeout = 1000 * self._timeout_s

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each of pyvisa-py's transports has errors of its own.
            raise InstrumentError(
                f"the {self._name} at {self._address} did not answer {self._asked}: {_cause(error)}"
            ) from error


def _cause(error: Exception) -> str:
    if getattr(error, "error_code", None) == StatusCode.error_invalid_resource_name:
        return "it is not a VISA address, such as TCPIP0::HOST::inst0::INSTR"
    text = getattr(error, "description", None) or getattr(error, "strerror", None) or str(error)
    return " ".join(text.split())
