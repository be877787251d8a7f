"""A session in a process of its own.

Importing torch, compiling a kernel or waiting on an instrument then never holds up the window,
torch never shares a process with Qt, and the LEDs are made safe even if the window is killed.
"""

import _thread
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

from lifilab.bench.desktop.connection import Child, Hangup, Pipe, on_end_signals
from lifilab.errors import LifilabError

if TYPE_CHECKING:
    from lifilab.bench.desktop.session import Session

P = ParamSpec("P")
_PATIENCE_S = 2.0
_BUSY_CORES = 2  # The window's and the bench's.


class RemoteSession:
    """Takes commands, which return at once. The answers come as states."""

    def __init__(self) -> None:
        self._states: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._child = Child(_serve, self._states.put)
        self.process = self._child.process

    def send(
        self,
        command: Callable[Concatenate[Any, P], object],
        *arguments: P.args,
        **keywords: P.kwargs,
    ) -> None:
        """Have the session run a method of its own or of a part, such as `Surveyor.undo`."""
        self._child.send((command, arguments, keywords))

    def take_states(self) -> list[object]:
        """The states that came since the last call, oldest first."""
        return [self._states.get() for _ in range(self._states.qsize())]

    def close(self) -> None:
        """Returns once the LEDs are safe and the files are closed."""
        self._child.send(Hangup())
        self.process.join()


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
    # The threads of numpy and torch spin while they wait for a busy core. The worker inherits this.
    os.environ.setdefault("OMP_NUM_THREADS", str(max((os.cpu_count() or 1) - _BUSY_CORES, 1)))
    from lifilab.bench.desktop.session import Session

    pipe = Pipe(connection, receive)  # After the import, since reading a command needs it too.
    try:
        with Session(pipe.send) as session, suppress(KeyboardInterrupt):
            serving.set()
            _execute_until_hangup(session, inbox)
            serving.clear()
    except LifilabError as error:
        sys.exit(f"lifilab: error: {error}")


def _execute_until_hangup(session: "Session", inbox: "queue.SimpleQueue[Any]") -> None:
    while True:
        try:
            message = inbox.get(timeout=session.idle_s())
        except queue.Empty:
            session.tick()
            continue
        if isinstance(message, Hangup):
            return
        command, arguments, keywords = message
        session.execute(command, *arguments, **keywords)
