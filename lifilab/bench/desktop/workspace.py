"""What every part of a session shares: a way to reach the window, and places for files."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from lifilab.bench.desktop.state import Busy, Publish, Task, Used, Work
from lifilab.support.outputs import output_folder, require_writable


class Workspace:
    """`publish` sends a state to the window, and `folder` is the data folder."""

    def __init__(self, publish: Publish) -> None:
        self.publish = publish
        self.folder = Path.cwd()
        self._given: set[Path] = set()  # A job may not have written its file yet.

    @contextmanager
    def busy(self, task: Task, subject: str = "") -> Iterator[None]:
        """Say that the session will not answer until the block ends."""
        self.publish(Busy(Work(task, subject)))
        try:
            yield
        finally:
            self.publish(Busy())

    def note_use(self, kind: str, path: Path) -> None:
        """Say that a file was opened, for the list of recent files."""
        self.publish(Used(kind, path.resolve()))

    def note_saved(self, path: Path, kind: str = "") -> None:
        """Say that a file was written."""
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
