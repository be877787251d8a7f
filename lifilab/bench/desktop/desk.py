"""What every part of a session shares: a way to reach the window, and places for files."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from lifilab.bench.desktop.state import Busy, News, Publish, Task, Used, Work
from lifilab.support.outputs import output_folder, require_writable


class Desk(logging.Handler):
    """As a logging handler, it passes the library's warnings on as news."""

    def __init__(self, publish: Publish) -> None:
        super().__init__(logging.WARNING)
        self.publish = publish
        self.folder = Path.cwd()
        self._given: set[Path] = set()  # A job may not have written its file yet.

    def emit(self, record: logging.LogRecord) -> None:
        self.publish(News(record.getMessage()))

    @contextmanager
    def busy(self, task: Task, subject: str = "") -> Iterator[None]:
        self.publish(Busy(Work(task, subject)))
        try:
            yield
        finally:
            self.publish(Busy())

    def note_use(self, kind: str, path: Path) -> None:
        self.publish(Used(kind, path.resolve()))

    def note_saved(self, path: Path, kind: str = "") -> None:
        self.publish(Used(kind, path.resolve(), written=True))

    def new_path(self, stem: str) -> Path:
        """A free name in the data folder, such as survey-20250131-154500.h5."""
        output_folder(self.folder, [])
        dated = f"{stem}-{datetime.now():%Y%m%d-%H%M%S}"
        names = (f"{dated}-{n}.h5" if n > 1 else f"{dated}.h5" for n in itertools.count(1))
        paths = (self.folder / name for name in names)
        path = next(path for path in paths if path not in self._given and not path.exists())
        self._given.add(path)
        return require_writable(path)
