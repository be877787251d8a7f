"""Bringing models into the session's process on a thread, so that capture goes on meanwhile."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from lifilab.bench.desktop.state import Loading, Publish, Work

Loaded = TypeVar("Loaded")


class _Load(NamedTuple):
    work: Work
    result: Future[Any]
    finish: Callable[[Any], object]


class Loader:
    """Runs one load at a time. A load may take seconds, to import torch or to compile a kernel."""

    def __init__(self, publish: Publish) -> None:
        self._publish = publish
        self._thread = ThreadPoolExecutor(1)
        self._loads: list[_Load] = []

    def submit(
        self, work: Work, read: Callable[[], Loaded], finish: Callable[[Loaded], object]
    ) -> None:
        """Call `read` on the thread. A later `poll` hands its result to `finish`."""
        self._keep([*self._loads, _Load(work, self._thread.submit(read), finish)])

    def has(self, work: Work) -> bool:
        """Whether such a load is still to be finished."""
        return any(load.work == work for load in self._loads)

    def cancel(self, work: Work) -> None:
        """Drop the result of any such load."""
        self._keep([load for load in self._loads if load.work != work])

    def poll(self) -> None:
        """Finish the oldest load if it is ready, or raise its error."""
        if self._loads and (load := self._loads[0]).result.done():
            self._keep(self._loads[1:])
            load.finish(load.result.result())

    def close(self) -> None:
        """Start no further load."""
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _keep(self, loads: list[_Load]) -> None:
        self._loads = loads
        self._publish(Loading(loads[0].work if loads else None))
