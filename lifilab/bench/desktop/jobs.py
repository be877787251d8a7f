"""Long work, one job at a time, in a process that can be killed."""

import os
import queue
import sys
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from lifilab.bench.desktop.connection import Child, Hangup, Pipe, on_end_signals
from lifilab.bench.desktop.notices import publishing_notices
from lifilab.bench.desktop.state import (
    Compiling,
    JobState,
    LoggedWarning,
    Problem,
    Publish,
    Work,
    explain,
    no_points,
)
from lifilab.support.progress import Step

LOSSES_KEPT = 1000  # More would not show on a plot.
_REPORT_S = 0.05
_NICENESS = 5  # The bench and the window come first.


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
    """The queue of jobs, and the worker process that runs them."""

    def __init__(self, publish: Publish) -> None:
        self._publish = publish
        self._waiting: deque[Job] = deque()
        self._current: Job | None = None
        self._worker: Child | None = None
        self._inbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._state = JobState()

    def warm_up(self, prepare: Callable[..., None]) -> None:
        """Start the worker with `prepare`, so that it is ready by the time there is a job."""
        if self._worker is None:
            self._running_worker().send((prepare, False))

    def submit(self, job: Job) -> None:
        """Queue a job, behind those that are at least as urgent."""
        self._waiting.append(job)
        if self._current and job.urgent and not self._current.urgent:
            self._waiting.appendleft(self._current)
            self.close()
            self._current = None
        self._waiting = deque(sorted(self._waiting, key=lambda job: not job.urgent))
        if self._current is None:
            self._start_next()
        else:
            self._show()

    def has(self, work: Work) -> bool:
        """Whether such a job is running or waiting."""
        return any(job and job.work == work for job in (self._current, *self._waiting))

    def cancel(self, work: Work | None = None) -> None:
        """End the jobs that do `work`, or else all of them."""
        self._waiting = deque(job for job in self._waiting if work not in (None, job.work))
        if self._current and work in (None, self._current.work):
            self.close()
            self._start_next()

    def poll(self) -> None:
        """Act on what the worker has sent."""
        while not self._inbox.empty():
            match self._inbox.get(), self._current:
                case LoggedWarning() as warning, _:
                    self._publish(warning)
                case Compiling(active), _:
                    self._show(compiling=active)
                case Hangup(), _:
                    self.close()
                    self._fail("its process ended unexpectedly, perhaps for want of memory")
                case Problem(text), _:
                    self._fail(text)
                case JobState(step=step, losses=losses), Job():
                    self._show(step=step, losses=losses)
                case _Done(result), Job(finish=finish):
                    try:
                        finish(result)
                    finally:
                        self._start_next()

    def close(self) -> None:
        """Kill the worker. The next job starts another."""
        if self._worker:
            self._worker.kill()
        self._worker, self._inbox, self._state = None, queue.SimpleQueue(), JobState()

    def _running_worker(self) -> Child:
        if self._worker is None:
            self._worker = Child(_serve, self._inbox.put)
        return self._worker

    def _start_next(self) -> None:
        self._current = job = self._waiting.popleft() if self._waiting else None
        if job:
            self._running_worker().send((job.run, True))
        self._show(work=job and job.work, step=None, losses=no_points())

    def _fail(self, cause: str) -> None:
        if self._current:
            self._publish(Problem(cause, self._current.work))
            self._start_next()

    def _show(self, **changes: Any) -> None:
        self._state = replace(self._state, waiting=len(self._waiting), **changes)
        self._publish(self._state)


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
        os.nice(_NICENESS)
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    pipe = Pipe(
        connection, lambda work: os._exit(0) if isinstance(work, Hangup) else inbox.put(work)
    )
    with publishing_notices(pipe.send):
        while True:
            (run, wants_answer), reporter = inbox.get(), _Reporter(pipe)
            try:
                outcome: object = _Done(run(progress=reporter))
            except Exception as error:
                outcome = Problem(explain(error))
            if wants_answer:
                reporter.flush()
                pipe.send(outcome)
