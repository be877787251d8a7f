"""Commands, lines and binary blocks over one VISA connection."""

import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyvisa
from pyvisa.constants import ResourceAttribute, StatusCode

from lifilab.errors import InstrumentError
from lifilab.hardware.traffic import SCOPE, TrafficLog
from lifilab.rig.instruments import ScopeSettings

_CHUNK_BYTES = 1 << 20
_LONGEST_LINE = 4096
_LONGEST_HEADER = 64
_IDENTITY = re.compile(rb"[A-Za-z]{3}[ -~]*,[ -~]+,[ -~]*,[ -~]+\s*$")
_BLOCK_HEADER = re.compile(rb"\s*(?:[A-Z0-9: ]+[, ])?#([1-9])(\d+)")
_QUANTITY = re.compile(
    r"(?:[A-Z:][\w:]* )?([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)([numkKMG]?)(?:V|Sa/s|pts)?"
)
_PREFIXES = {"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}


def parse_number(reply: str) -> float:
    """Such as "2.5e-3", "10k" or "C1:VDIV 500mV"."""
    found = _QUANTITY.fullmatch(reply.strip())
    if not (found and math.isfinite(value := float(found[1]) * _PREFIXES[found[2]])):
        raise InstrumentError(f"the scope answered {reply[:40]!r} where a number was due")
    return value


def resource_manager(visa_library: str) -> pyvisa.ResourceManager:
    try:
        return pyvisa.ResourceManager(visa_library)
    except (ValueError, OSError) as error:
        raise InstrumentError(f"cannot load the VISA library {visa_library!r}: {error}") from error


class VisaLink:
    """After any error the replies may be out of step: close the link and open another."""

    def __init__(self, settings: ScopeSettings, traffic: TrafficLog | None = None) -> None:
        self._address = settings.address
        self._traffic = traffic
        self._queued: list[str] = []
        self._asked = ""
        self._timeout_s = settings.timeout_s
        manager = resource_manager(settings.visa_library)
        try:
            self._resource: Any = manager.open_resource(
                settings.address, open_timeout=round(1000 * settings.timeout_s)
            )
            self._is_stream = isinstance(self._resource, pyvisa.resources.TCPIPSocket)
            self._prepare()
        except Exception as error:  # pyvisa-py raises plain Exceptions, and pyusb its own.
            message = f"cannot open the scope at {self._address}: {_cause(error)}"
            raise InstrumentError(message) from error
        if traffic:
            traffic.opened(SCOPE)

    def identify(self) -> str:
        """The reply to *IDN?, after discarding whatever an earlier connection left unread."""
        self._ask("*IDN?")
        deadline = time.monotonic() + self._timeout_s
        while not _IDENTITY.search(last := self._read(_CHUNK_BYTES)[-200:]):
            if time.monotonic() > deadline:
                raise InstrumentError(f"{self._address} answers *IDN? with {last[-40:]!r}")
        identity = self.query("*IDN?")
        if not last.decode("latin-1").strip().endswith(identity):
            raise InstrumentError(f"{self._address} gave two different answers to *IDN?")
        return identity

    def send(self, *commands: str) -> None:
        """Queues commands, to leave with the next query.

        On a socket, a write that follows an unanswered one waits 40 ms for its acknowledgement.
        """
        self._queued += commands

    def send_slowly(self, *commands: str) -> None:
        """Has each command acknowledged, for scopes that lose those which arrive in a burst."""
        for command in commands:
            self.send(command)
            self.query("*OPC?")

    def query(self, command: str, extra_s: float = 0.0) -> str:
        """`extra_s` is added to the timeout, for a query that waits on a record."""
        self._ask(command)
        if extra_s:
            self._set_timeout(self._timeout_s + extra_s)
        reply = self._read_past_blanks(_LONGEST_LINE).decode("latin-1").strip()
        if extra_s:
            self._set_timeout(self._timeout_s)
        return reply

    def number(self, command: str) -> float:
        return parse_number(self.query(command))

    def block(self, command: str, most_bytes: int) -> bytes:
        """The payload of a binary reply, read by count. Its trailer may be absent or doubled."""
        self._ask(command)
        head = self._read_past_blanks(_LONGEST_HEADER)
        found = _BLOCK_HEADER.match(head)
        if not found or len(found[2]) < int(found[1]):
            raise InstrumentError(f"the scope answered {command} with {head[:20]!r}, not a block")
        start = found.start(2) + int(found[1])
        size = int(head[found.start(2) : start])
        if size > most_bytes:
            raise InstrumentError(f"the scope announced {size:,} bytes, not {most_bytes:,}")
        pieces, missing = [head[start:]], start + size - len(head)
        while missing > 0:
            pieces.append(self._read(missing, to_line_end=False))
            missing -= len(pieces[-1])
        data = b"".join(pieces)
        if data[size:].strip():
            raise InstrumentError(f"the scope sent more than the {size:,} bytes it announced")
        return data[:size]

    def close(self) -> None:
        with suppress(Exception):
            self._resource.close()

    def _prepare(self) -> None:
        self._set_timeout(self._timeout_s)
        self._resource.chunk_size = _CHUNK_BYTES
        if not self._is_stream:
            with suppress(pyvisa.Error, NotImplementedError):  # Not every backend can clear.
                self._resource.clear()
            return
        self._resource.read_termination = "\n"
        # pyvisa-py takes 4 kB from a socket at a time, and has no attribute that changes it.
        if sessions := getattr(self._resource.visalib, "sessions", None):
            sessions[self._resource.session].max_recv_size = _CHUNK_BYTES

    def _set_timeout(self, seconds: float) -> None:
        self._resource.timeout = 1000 * seconds

    def _ask(self, command: str) -> None:
        lines = [f"{line}\n".encode("ascii") for line in (*self._queued, command)]
        self._queued, self._asked = [], command
        for message in [b"".join(lines)] if self._is_stream else lines:
            if self._traffic:
                self._traffic.sent(SCOPE, message)
            with self._translating_errors():
                self._resource.write_raw(message)

    def _read_past_blanks(self, count: int) -> bytes:
        for _ in range(4):
            if (data := self._read(count)).strip():
                return data
        raise InstrumentError(f"the scope answered {self._asked} with blank lines")

    def _read(self, count: int, to_line_end: bool = True) -> bytes:
        """From a socket, up to `count` bytes. USB and VXI-11 mark where a message ends."""
        resource = self._resource
        with self._translating_errors():
            if not self._is_stream:
                data = resource.read_raw()
            elif to_line_end:
                data = resource.read_bytes(count, break_on_termchar=True)
            else:
                resource.set_visa_attribute(ResourceAttribute.termchar_enabled, False)
                data = resource.read_bytes(min(count, _CHUNK_BYTES))
                resource.set_visa_attribute(ResourceAttribute.termchar_enabled, True)
        if self._traffic:
            self._traffic.received(SCOPE, data)
        if not data:
            raise InstrumentError(f"the scope answered {self._asked} with nothing")
        return bytes(data)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each of pyvisa-py's transports has errors of its own.
            raise InstrumentError(
                f"the scope at {self._address} did not answer {self._asked}: {_cause(error)}"
            ) from error


def _cause(error: Exception) -> str:
    if getattr(error, "error_code", None) == StatusCode.error_invalid_resource_name:
        return "it is not a VISA address, such as TCPIP0::HOST::inst0::INSTR"
    text = getattr(error, "description", None) or getattr(error, "strerror", None) or str(error)
    return " ".join(text.split())
