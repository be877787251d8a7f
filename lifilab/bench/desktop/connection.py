"""Messages between a process and a child that it spawned."""

import multiprocessing
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

_GRACE_S = 0.2
OnMessage = Callable[[Any], None]


class Hangup:
    """The last message of every pipe: the other process has gone, or has said goodbye."""


class Pipe:
    """One end of a pipe. A thread hands each message to `receive`, so no sender ever waits."""

    def __init__(self, connection: Connection, receive: OnMessage) -> None:
        self._connection = connection
        self._sending = threading.Lock()
        threading.Thread(target=self._listen, args=(receive,), daemon=True).start()

    def send(self, message: object) -> None:
        """Any thread may send. The listener reports a broken pipe, as a `Hangup`."""
        with self._sending, suppress(OSError):
            self._connection.send(message)

    def _listen(self, receive: OnMessage) -> None:
        try:
            with suppress(EOFError, OSError):
                while True:
                    receive(self._connection.recv())
        finally:
            receive(Hangup())


class Child(Pipe):
    """Runs `serve(connection)` in a new interpreter, which shares no libraries with this one."""

    def __init__(self, serve: Callable[[Connection], None], receive: OnMessage) -> None:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs,))
        _hold_ctrl_c(True)  # The child inherits this, so an early Ctrl-C waits for its handler.
        try:
            self.process.start()
        finally:
            _hold_ctrl_c(False)
        theirs.close()
        super().__init__(ours, receive)

    def kill(self) -> None:
        """End the child, which gets a moment to remove a half-written file.

        A thread waits for that, so this returns at once.
        """
        self.process.terminate()
        threading.Thread(target=self._reap).start()

    def _reap(self) -> None:
        self.process.join(_GRACE_S)
        self.process.kill()
        self.process.join()


def on_end_signals(handle: Callable[[], object]) -> None:
    """Call `handle` on Ctrl-C, on being told to end, and when the terminal closes."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), lambda *_: handle())
    _hold_ctrl_c(False)


def _hold_ctrl_c(held: bool) -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK if held else signal.SIG_UNBLOCK, [signal.SIGINT])
