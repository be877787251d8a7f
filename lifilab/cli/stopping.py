"""Making every way of being told to end take the same path as one Ctrl-C."""

import errno
import io
import math
import signal
import sys
import time
from typing import Any

_GRACE_S = 5.0  # Time to make the LEDs safe and to store the outcome. A later signal is obeyed.


def stop_gently() -> None:
    """SIGINT, SIGTERM and a closed terminal raise KeyboardInterrupt, once however many come."""
    stopped_at = -math.inf

    def stop(*_: object) -> None:
        nonlocal stopped_at
        if time.monotonic() - stopped_at > _GRACE_S:
            stopped_at = time.monotonic()
            raise KeyboardInterrupt

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), stop)
    for name in ("stdout", "stderr") if hasattr(signal, "SIGHUP") else ():
        if (stream := getattr(sys, name)) and stream.isatty():
            buffer = io.BufferedWriter(_Terminal(stream.fileno(), "w", closefd=False))
            text = io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=True)
            setattr(sys, name, text)


class _Terminal(io.FileIO):
    """A write to a closed terminal can fail before its SIGHUP comes, and would be a failure."""

    _gone = False

    def write(self, data: Any) -> int:
        try:
            return len(data) if self._gone else super().write(data)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
        self._gone = True
        signal.raise_signal(signal.SIGHUP)
        return len(data)
