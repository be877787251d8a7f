"""What every part of a session shares: a way to reach the window, and places for files."""

import itertools
import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from lifilab.bench.desktop.state import Busy, News, Publish, Used

_FILES_TOLD = 10


class Desk(logging.Handler):
    """As a logging handler, it passes the library's warnings on as news."""

    def __init__(self, publish: Publish, scratch: Path) -> None:
        super().__init__(logging.WARNING)
        self.publish = publish
        self.folder = Path.cwd()
        self._scratch = scratch
        self._numbers = itertools.count()
        self._used: deque[tuple[str, Path]] = deque(maxlen=_FILES_TOLD)

    def emit(self, record: logging.LogRecord) -> None:
        self.tell(record.getMessage())

    def tell(self, news: str) -> None:
        self.publish(News(news))

    @contextmanager
    def busy(self, text: str) -> Iterator[None]:
        self.publish(Busy(text))
        try:
            yield
        finally:
            self.publish(Busy())

    def note_use(self, kind: str, path: Path) -> None:
        self._used.append((kind, path.resolve()))
        self.publish(Used(tuple(self._used)))

    def new_path(self, stem: str) -> Path:
        """A free name in the data folder, such as survey-20250131-154500.h5."""
        self.folder.mkdir(parents=True, exist_ok=True)
        dated = f"{stem}-{datetime.now():%Y%m%d-%H%M%S}"
        names = (f"{dated}-{n}.h5" if n > 1 else f"{dated}.h5" for n in itertools.count(1))
        return next(path for name in names if not (path := self.folder / name).exists())

    def scratch_path(self) -> Path:
        """A free name for a file that goes when the session ends."""
        return self._scratch / f"{next(self._numbers)}.h5"
