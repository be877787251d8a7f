"""Long work, one job at a time, in a process that can be killed."""

import logging
import os
import queue
import sys
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import numpy as np

from lifilab.bench.desktop.connection import Child, Hangup, Pipe, on_end_signals
from lifilab.bench.desktop.desk import Desk
from lifilab.bench.desktop.state import JobState, News, Problem, Publish, Work, explain
from lifilab.support.progress import Step

Result = TypeVar("Result")
_REPORT_S = 0.05
LOSSES_KEPT = 1000


@dataclass(frozen=True)
class Job:
    """`run(progress=...)` runs in the other process, and `finish(result)` in this one.

    A job that is not `urgent` gives way to any that is, and starts again afterwards.
    """

    work: Work
    run: Callable[..., Any]
    finish: Callable[[Any], object]
    urgent: bool = True


@dataclass(frozen=True)
class _Done:
    result: object


class Jobs:
    def __init__(self, publish: Publish) -> None:
        self._publish = publish
        self._waiting: deque[Job] = deque()
        self._current: Job | None = None
        self._worker: Child | None = None
        self._thread = ThreadPoolExecutor(1)
        self._loading: deque[tuple[Future[Any], Callable[[Any], object]]] = deque()
        self._inbox: queue.SimpleQueue[object] = queue.SimpleQueue()

    def warm_up(self, prepare: Callable[..., None]) -> None:
        """Start the worker with `prepare`, so that it is ready by the time there is a job."""
        if self._worker is None:
            self._running_worker().send((prepare, False))

    def submit(self, job: Job) -> None:
        self._waiting.append(job)
        if self._current and job.urgent and not self._current.urgent:
            self._waiting.appendleft(self._current)
            self.close()
            self._current = None
        self._waiting = deque(sorted(self._waiting, key=lambda job: not job.urgent))
        if self._current is None:
            self._start_next()

    def load(self, read: Callable[[], Result], finish: Callable[[Result], object]) -> None:
        """Bring something into this process on a thread, since its imports can take seconds."""
        self._loading.append((self._thread.submit(read), finish))

    def has(self, work: Work) -> bool:
        return any(job and job.work == work for job in (self._current, *self._waiting))

    def cancel(self) -> None:
        """End the job in hand, and forget those that wait."""
        self._waiting.clear()
        if self._current:
            self.close()
            self._start_next()

    def poll(self) -> None:
        while self._loading and self._loading[0][0].done():
            loaded, finish = self._loading.popleft()
            finish(loaded.result())
        while not self._inbox.empty():
            message, job = self._inbox.get(), self._current
            if isinstance(message, Hangup):
                self.close()
                message = Problem("its process ended unexpectedly, perhaps for want of memory")
            if isinstance(message, News):
                self._publish(message)
            if job is None:
                continue
            if isinstance(message, JobState):
                self._publish(replace(message, work=job.work, waiting=len(self._waiting)))
            elif isinstance(message, Problem):
                self._publish(replace(message, work=job.work))
                self._start_next()
            elif isinstance(message, _Done):
                try:
                    job.finish(message.result)
                finally:
                    self._start_next()

    def close(self) -> None:
        if self._worker:
            self._worker.kill()
        self._worker, self._inbox = None, queue.SimpleQueue()

    def _running_worker(self) -> Child:
        if self._worker is None:
            self._worker = Child(_serve, self._inbox.put)
        return self._worker

    def _start_next(self) -> None:
        self._current = job = self._waiting.popleft() if self._waiting else None
        if job:
            self._running_worker().send((job.run, True))
        self._publish(JobState(job.work if job else None, waiting=len(self._waiting)))


class _Reporter:
    """A `Progress` that sends a few states a second, with the latest task's loss curve thinned."""

    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self._due = 0.0
        self._last = Step("", 0, 0)
        self._curve_task = ""
        self._losses: list[tuple[int, float]] = []

    def __call__(self, step: Step) -> None:
        if step.loss is not None:
            if step.task != self._curve_task or (self._losses and step.done <= self._losses[-1][0]):
                self._curve_task, self._losses = step.task, []
            self._losses.append((step.done, step.loss))
            if len(self._losses) > LOSSES_KEPT:
                self._losses = self._losses[::2]
        self._last = step
        if time.monotonic() > self._due:
            self.flush()

    def flush(self) -> None:
        self._due = time.monotonic() + _REPORT_S
        self._pipe.send(JobState(step=self._last, losses=np.reshape(self._losses, (-1, 2))))


def _leave() -> None:
    """Unwind without a word. Inside a finaliser the exit is ignored, and a kill follows."""
    sys.unraisablehook = lambda _: None
    sys.exit()


def _serve(connection: Connection) -> None:
    on_end_signals(_leave)
    # One process leaves a core to the bench, and leaves no orphans when it is killed.
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"
    if hasattr(os, "nice"):
        os.nice(5)
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    pipe = Pipe(
        connection, lambda work: os._exit(0) if isinstance(work, Hangup) else inbox.put(work)
    )
    logging.getLogger("lifilab").addHandler(Desk(pipe.send))
    while True:
        (work, answered), reporter = inbox.get(), _Reporter(pipe)
        try:
            outcome: object = _Done(work(progress=reporter))
        except Exception as error:
            outcome = Problem(explain(error))
        if answered:
            reporter.flush()
            pipe.send(outcome)
