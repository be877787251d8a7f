"""A session in a process of its own.

Importing torch, compiling a kernel or waiting on an instrument then never holds up the window,
torch never shares a process with Qt, and the LEDs are made safe even if the window is killed.
"""

import _thread
import queue
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, cast

from lifilab.bench.desktop.connection import Child, Hangup, Pipe, on_end_signals
from lifilab.errors import LifilabError

if TYPE_CHECKING:
    from lifilab.bench.desktop.session import Session

_PATIENCE_S = 2.0


class RemoteSession:
    """`session.survey.undo()` and the like return at once; the answers come as states."""

    def __init__(self) -> None:
        self._states: dict[type, object] = {}
        self._lock = threading.Lock()
        self._child = Child(_serve, self._keep)
        self.process = self._child.process
        self.session = cast("Session", _Command(self._child.send))

    def take_states(self) -> dict[type, object]:
        """The newest state of each type, among those that came since the last call."""
        with self._lock:
            states, self._states = self._states, {}
        return states

    def close(self) -> None:
        """Returns once the LEDs are safe and the files are closed."""
        self._child.send(Hangup())
        self.process.join()

    def _keep(self, state: object) -> None:
        with self._lock:
            self._states[type(state)] = state


class _Command:
    def __init__(self, send: Callable[[object], None], path: str = "") -> None:
        self._send = send
        self._path = path

    def __getattr__(self, name: str) -> "_Command":
        if name.startswith("_"):  # PyQt probes a slot for private attributes.
            raise AttributeError(name)
        return _Command(self._send, f"{self._path}.{name}".lstrip("."))

    def __call__(self, *arguments: object, **keywords: object) -> None:
        self._send((self._path, arguments, keywords))


def _serve(connection: Connection) -> None:
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    serving = threading.Event()

    def receive(message: object) -> None:
        inbox.put(message)
        if isinstance(message, Hangup):  # A stage that is homing must not keep the LEDs lit.
            timer = threading.Timer(_PATIENCE_S, _thread.interrupt_main, [signal.SIGTERM])
            timer.daemon = True
            timer.start()

    def interrupt() -> None:
        inbox.put(Hangup())
        if serving.is_set():
            serving.clear()
            raise KeyboardInterrupt

    on_end_signals(interrupt)
    pipe = Pipe(connection, receive)
    from lifilab.bench.desktop.session import Session

    try:
        with Session(pipe.send) as session, suppress(KeyboardInterrupt):
            serving.set()
            _obey_until_hangup(session, inbox)
            serving.clear()
    except LifilabError as error:
        sys.exit(f"lifilab: error: {error}")


def _obey_until_hangup(session: "Session", inbox: "queue.SimpleQueue[Any]") -> None:
    while True:
        try:
            message = inbox.get(timeout=session.idle_s())
        except queue.Empty:
            session.tick()
            continue
        if isinstance(message, Hangup):
            return
        command, arguments, keywords = message
        session.obey(command, *arguments, **keywords)
