"""Puts a simulated device behind a TCP port that only this computer can reach."""

import select
import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from typing import Protocol, Self

from lifilab.errors import InstrumentError
from lifilab.sim.faults import Faults, Outcome

HOST = "127.0.0.1"
_RESET_ON_CLOSE = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)
_MOMENT_S = 0.001
_TICK_S = 0.1
# A longer gap means that this process stood still, and with it any client that lives in it.
_LONGEST_TICK_S = 0.5


class Device(Protocol):
    """The far end of a wire.

    One that also has `reboot()` can suffer that fault, and one that has `pass_time(seconds)` is
    told of the passing of real time.
    """

    def connect(self) -> bytes:
        """A client has connected. Returns what the device says unasked."""

    def receive(self, data: bytes) -> bytes:
        """Takes bytes, split anywhere, and returns the replies that are now due."""


class LoopbackServer:
    """Serves one client at a time, from a thread. A new client displaces the last.

    With `port` 0, the system picks a free one.
    """

    def __init__(self, device: Device, faults: Faults | None = None, port: int = 0) -> None:
        self.device = device
        self._faults = faults
        self._late = b""
        self._client: socket.socket | None = None
        try:
            self._listener = socket.create_server((HOST, port))
        except (OSError, OverflowError) as error:
            raise InstrumentError(
                f"cannot serve on port {port}; stop the simulated bench that has it, or save the "
                "served rig under another name"
            ) from error
        self.port: int = self._listener.getsockname()[1]
        self._greeting = threading.Lock()
        self._stop, self._stopped = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, name="simulated device", daemon=True)
        self._thread.start()

    @property
    def visa_address(self) -> str:
        """Where a VISA driver finds the device."""
        return f"TCPIP0::{HOST}::{self.port}::SOCKET"

    @property
    def serial_url(self) -> str:
        """Where a serial driver finds the device."""
        return f"socket://{HOST}:{self.port}"

    def send(self, data: bytes) -> None:
        """Says something unasked, from the caller's thread. With no client, it is lost."""
        if client := self._client:
            with suppress(OSError):
                client.sendall(data)

    def await_newcomer(self) -> None:
        """Returns once a client that has just connected is served, so that `send` reaches it."""
        while select.select([self._listener], [], [], 0)[0]:
            time.sleep(_MOMENT_S)
        with self._greeting:
            pass

    def close(self) -> None:
        self._stop.close()
        if client := self._client:
            with suppress(OSError):  # Frees the thread if it is sending to a deaf client.
                client.shutdown(socket.SHUT_RDWR)
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _serve(self) -> None:
        with self._listener, self._stopped:
            try:
                pass_time, last_s = getattr(self.device, "pass_time", None), time.monotonic()
                while self._step(_TICK_S if pass_time else None):
                    if pass_time:
                        before_s, last_s = last_s, time.monotonic()
                        pass_time(min(last_s - before_s, _LONGEST_TICK_S))
            finally:
                self._hang_up()

    def _step(self, timeout_s: float | None) -> bool:
        watched = [self._stopped, self._listener, *filter(None, [self._client])]
        ready = select.select(watched, [], [], timeout_s)[0]
        try:
            if self._client and self._client in ready:
                self._answer(self._client)
            elif self._stopped in ready:
                return False
            elif ready:
                self._accept()
        except OSError:
            self._hang_up()
        return True

    def _accept(self) -> None:
        self._hang_up()
        with self._greeting:
            self._client = self._listener.accept()[0]
            self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._client.sendall(self.device.connect())

    def _answer(self, client: socket.socket) -> None:
        if not (data := client.recv(65536)):
            self._hang_up()
        elif reply := self.device.receive(data):
            reboot = getattr(self.device, "reboot", None)
            outcome = self._faults.apply(reply, bool(reboot)) if self._faults else Outcome(reply)
            due, self._late = self._late + outcome.now, outcome.late
            if outcome.reboot and reboot:
                due += reboot() or b""
            client.sendall(due)
            if outcome.hang_up:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
                self._hang_up()

    def _hang_up(self) -> None:
        if self._client:
            self._client.close()
            self._client = None
