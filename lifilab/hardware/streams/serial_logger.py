"""A logger that prints samples, or RSS, on a serial port."""

import itertools
import threading

import numpy as np

from lifilab.core.clipping import rails_of
from lifilab.errors import InstrumentError
from lifilab.hardware.serial_line import SerialLine
from lifilab.hardware.streams.feed import BACKLOG_S, Backlog
from lifilab.hardware.streams.lines import LineParser
from lifilab.hardware.traffic import SCOPE, TrafficLog
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray

_POLL_S = 0.005  # At 2 Mbaud, a port's own buffer of 4 kB fills in 20 ms.
_READS_A_POLL = 16
_LONG_LINE = 1024  # Text with no line ends fills the backlog as lines of this length would.
_LEAST_BACKLOG_LINES = 256  # Room for boot text, however slow the logger.
_STRAYS = 2  # How many cut numbers in one window can still be told from its light.
_LEAST_STRAY = 0.25  # Of the level. A lost or a doubled digit changes a number by far more.
_AT_LIMIT = 0.03  # How near `saturation_v` a flat top is taken to be that limit.
_LEAST_FLAT_TOP = 3


class LoggerFeed:
    """A `Feed` with a column for each of the rig's channels or, for lines of RSS, its columns.

    A thread empties the port, whose own buffer would overflow while the program is busy.
    """

    latency_s = 0.05  # A USB bridge may hold bytes back for 16 ms, and the logger has a buffer too.

    def __init__(self, rig: Rig, traffic: TrafficLog | None = None) -> None:
        self._rig, settings = rig, rig.scope
        self._gives_rss = settings.lines == "rss"
        columns = range(len(rig.columns)) if self._gives_rss else np.subtract(rig.channels, 1)
        self._columns = list(columns)
        self._parser = LineParser(len(columns) if self._gives_rss else None, settings.counter)
        most_lines = max(BACKLOG_S * settings.line_rate_hz, _LEAST_BACKLOG_LINES)
        self._text: Backlog[bytes] = Backlog(most_lines)
        self._failure: InstrumentError | None = None
        self._lock, self._closing = threading.Lock(), threading.Event()
        self.identity = f"serial logger on {settings.address}"
        self._line = SerialLine(SCOPE, settings.address, settings.baud, settings.timeout_s, traffic)
        self._thread = threading.Thread(target=self._listen, name="serial logger", daemon=True)
        self._thread.start()

    def take(self) -> list[FloatArray | None]:
        self._collect()
        pieces: list[FloatArray | None] = []
        for text in self._text.take():
            if text is None:
                self._parser.restart()
            else:
                pieces += map(self._own_columns, self._parser.parse(text))
        if self._failure and not pieces:
            raise self._failure
        return pieces

    def clipped(self, samples: FloatArray) -> bool:
        """Whole numbers show a converter's rails by themselves. Volts need the rig's limit."""
        if np.array_equal(samples, np.rint(samples)) and np.abs(samples).max() < 2**31:
            return bool(rails_of(samples.astype(np.int64)))
        top = samples.max()
        at_limit = abs(top * self._rig.scope.probe / self._rig.receiver.saturation_v - 1)
        return bool(at_limit < _AT_LIMIT and np.count_nonzero(samples == top) >= _LEAST_FLAT_TOP)

    def damaged(self, window: FloatArray) -> bool:
        """A number that has lost digits, or joined the next, lies far from all the others."""
        ordered = np.sort(window, axis=1)
        spare = min(_STRAYS, (ordered.shape[1] - 1) // 2)
        low, high = ordered[:, spare], ordered[:, -1 - spare]
        beyond = np.maximum(low - ordered[:, 0], ordered[:, -1] - high)
        bound = np.maximum(high - low, _LEAST_STRAY * np.maximum(high, -low))
        return bool(((beyond > bound) & (bound > 0)).any())

    def why_silent(self) -> str:
        wanted = "one number for each channel"
        if self._gives_rss:
            wanted = f"{len(self._columns)} numbers, one for each column of RSS"
        counted = "a count and then " * bool(self._rig.scope.counter)
        return (
            f"the {self.identity} printed {self._parser.heard}; check scope.baud, and that each "
            f"line holds {counted}{wanted}, and ends in a line feed"
        )

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._line.close()

    def _own_columns(self, rows: FloatArray | None) -> FloatArray | None:
        if rows is not None and rows.shape[1] <= max(self._columns):
            raise InstrumentError(
                f"the rig uses channel {max(self._columns) + 1}, but the lines of the "
                f"{self.identity} hold only {rows.shape[1]}"
            )
        return None if rows is None else rows[:, self._columns]

    def _listen(self) -> None:
        while not (self._closing.wait(_POLL_S) or self._failure):
            self._collect()

    def _collect(self) -> None:
        with self._lock:
            try:
                for text in itertools.islice(iter(self._line.waiting_bytes, b""), _READS_A_POLL):
                    self._text.put(text, max(text.count(b"\n"), len(text) / _LONG_LINE))
            except InstrumentError as error:
                self._failure = error
