"""What a streaming device must do, and the queue between its thread and the reader."""

import threading
from typing import Generic, Protocol, TypeVar

from lifilab.support.arrays import FloatArray

Piece = TypeVar("Piece")

BACKLOG_S = 5.0  # A reader that is away for longer than this loses samples.


class Feed(Protocol):
    """An open device. A row arrives at most `latency_s` after the light that it measured."""

    identity: str
    latency_s: float

    def take(self) -> list[FloatArray | None]:
        """What has arrived since the last call, without waiting.

        Each item is (rows, columns), or None where rows were lost. It raises `InstrumentError`
        once the device has gone and all that it gave has been taken.
        """

    def clipped(self, samples: FloatArray) -> bool:
        """Whether one channel's samples reach the converter's limits."""

    def damaged(self, window: FloatArray) -> bool:
        """Whether (columns, samples) show harm from the wire, which `take` could not see."""

    def why_silent(self) -> str:
        """What to tell the user when no rows come."""

    def close(self) -> None: ...


class Backlog(Generic[Piece]):
    """Holds pieces up to `most` rows in all. Past that it starts afresh, with None for the loss."""

    def __init__(self, most: float) -> None:
        self._most, self._held = most, 0.0
        self._pieces: list[Piece | None] = []
        self._lock = threading.Lock()

    def put(self, piece: Piece, rows: float, after_loss: bool = False) -> None:
        """Add a piece that holds this many rows. `after_loss` puts a None before it."""
        with self._lock:
            if self._held > self._most:
                self._pieces, self._held = [None], 0.0
            self._pieces += [None, piece] if after_loss else [piece]
            self._held += rows

    def take(self) -> list[Piece | None]:
        """All that it holds, oldest first, which leaves it empty."""
        with self._lock:
            pieces, self._pieces, self._held = self._pieces, [], 0.0
        return pieces
