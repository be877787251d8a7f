"""Telling the window of what the library does on the side: its warnings, and its compiling."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

from lifilab.bench.desktop.state import Compiling, LoggedWarning, Publish


@contextmanager
def publishing_notices(publish: Publish) -> Iterator[None]:
    """Publish this process's `LoggedWarning` and `Compiling` states, from any of its threads."""
    logger, handler = logging.getLogger("lifilab"), _WarningHandler(publish)
    logger.addHandler(handler)
    try:
        with event.install_listener("numba:compile", _CompileListener(publish)):
            yield
    finally:
        logger.removeHandler(handler)


class _WarningHandler(logging.Handler):
    def __init__(self, publish: Publish) -> None:
        super().__init__(logging.WARNING)
        self._publish = publish

    def emit(self, record: logging.LogRecord) -> None:
        self._publish(LoggedWarning(record.getMessage()))


class _CompileListener(event.Listener):
    """A kernel compiles those that it calls, so events nest. One read from the cache has none."""

    def __init__(self, publish: Publish) -> None:
        self._publish = publish
        self._depth = 0

    def on_start(self, _: event.Event) -> None:
        self._depth += 1
        if self._depth == 1:
            self._publish(Compiling(True))

    def on_end(self, _: event.Event) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._publish(Compiling(False))
