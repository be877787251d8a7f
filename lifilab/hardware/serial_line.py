"""Lines of text over a serial port, with a deadline on every read."""

import contextlib
import errno
import socket
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import serial
from serial.tools import list_ports as port_listing
from serial.urlhandler import protocol_socket

from lifilab.errors import InstrumentError
from lifilab.hardware.traffic import TrafficLog

_POLL_S = 0.02
_LONGEST_LINE = 1024


def list_ports() -> list[str]:
    """This computer's serial ports, USB adapters first."""
    ports = sorted(port_listing.comports(), key=lambda port: (port.vid is None, port.device))
    return [port.device for port in ports]


class SerialLine:
    """`name` is what errors and the traffic log call the device.

    pyserial's own `readline` returns half a line on a timeout, and never returns while bytes keep
    coming, so it is not used.
    """

    def __init__(
        self, name: str, port: str, baud: int, timeout_s: float, traffic: TrafficLog | None = None
    ) -> None:
        self.name = name
        self._traffic = traffic
        self._pending = b""
        self._writing = threading.Lock()
        try:
            self._port = _open_port(port, baud, timeout_s)
        except (OSError, ValueError, TypeError) as error:
            raise InstrumentError(f"{name}: cannot open {port}: {_advice(port, error)}") from error
        if traffic:
            traffic.opened(name)

    def write(self, data: bytes, logged: bool = True) -> None:
        """Any thread may write."""
        if self._traffic and logged:
            self._traffic.sent(self.name, data)
        try:
            with self._writing:
                self._port.write(data)
        except OSError as error:
            raise self._lost(error) from error

    def lines(self, timeout_s: float) -> Iterator[str]:
        """Each whole line that arrives before the time is up, except blank ones."""
        deadline = time.monotonic() + timeout_s
        expired = False
        while True:
            while b"\n" in self._pending:
                line, self._pending = self._pending.split(b"\n", 1)
                if text := line.decode("ascii", "replace").strip():
                    yield text
            if expired:
                return
            # One more read after the deadline, in case it was this computer that was slow.
            expired = time.monotonic() > deadline
            self._pending = self._pending[-_LONGEST_LINE:] + self._read(least=1)

    def waiting_bytes(self) -> bytes:
        """Bytes that have arrived already, for a caller that finds the lines. It never waits."""
        return self._read(least=0)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._port.close()

    def _read(self, least: int) -> bytes:
        """All that has arrived. It waits a moment for `least` bytes."""
        try:
            data: bytes = self._port.read(self._port.in_waiting or least)
        except OSError as error:
            raise self._lost(error) from error
        if data and self._traffic:
            self._traffic.received(self.name, data)
        return data

    def _lost(self, error: OSError) -> InstrumentError:
        return InstrumentError(f"{self.name}: the connection was lost ({error}); check the cable")


class _SocketPort(protocol_socket.Serial):
    """pyserial's socket:// without Nagle's delay, byte-by-byte reads, and the sleep on closing."""

    _socket: socket.socket

    def open(self) -> None:
        super().open()
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    @property
    def in_waiting(self) -> int:
        # A closed socket counts as one byte, so that the read which follows reports it.
        return super().in_waiting and (len(self._socket.recv(65536, socket.MSG_PEEK)) or 1)

    def reset_input_buffer(self) -> None:
        """Does nothing. pyserial's `open` calls it, and would lose what a device says at once."""

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._socket.close()


def _open_port(url: str, baud: int, timeout_s: float) -> Any:
    if url.lower().startswith("socket://"):
        return _SocketPort(url, timeout=_POLL_S, write_timeout=timeout_s)
    port = serial.serial_for_url(url, baud, timeout=_POLL_S, exclusive=True, do_not_open=True)
    if "://" not in url:  # Some of pyserial's URL handlers refuse a write timeout.
        port.write_timeout = timeout_s
    port.open()
    if sys.platform == "linux" and isinstance(port, serial.Serial):
        with contextlib.suppress(ValueError):  # FTDI adapters hold each reply for 16 ms otherwise.
            port.set_low_latency_mode(True)
    return port


def _advice(port: str, error: Exception) -> str:
    if "://" in port:
        return str(error.__context__ or error)
    code = getattr(error, "errno", None)  # On Windows, pyserial gives only text.
    if code == errno.EACCES:
        return "no permission; add yourself to the port's group (often dialout) and log in again"
    if code in (errno.EBUSY, errno.EAGAIN) or "PermissionError" in str(error):
        return "another program is using it"
    if code == errno.ENOENT or "FileNotFoundError" in str(error):
        return f"there is no such port; this computer has {', '.join(list_ports()) or 'none'}"
    return str(error)
