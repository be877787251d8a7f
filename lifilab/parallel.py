"""Independent jobs on every local core, or on a Dask cluster, with the same results."""

import importlib
import logging
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from lifilab import __version__
from lifilab.errors import LifilabError
from lifilab.support.progress import Progress, Step, silent

if TYPE_CHECKING:
    from distributed import Client, Future

Result = TypeVar("Result")

CONNECT_TIMEOUT_S = 10.0
WORKER_TIMEOUT_S = 60.0
_JOBS_AHEAD_PER_CORE = 8
_POLL_S = 1.0


class ClusterError(LifilabError):
    """A Dask cluster cannot be reached, or cannot do the work."""


def run_jobs(
    function: Callable[..., Result],
    jobs: Sequence[tuple[Any, ...]],
    *,
    scheduler: str | None = None,
    progress: Progress = silent,
    task: str = "",
) -> Iterator[Result]:
    """Yield `function(*job)` for each job, in order, running only a few jobs a core ahead.

    `scheduler` is a Dask scheduler's address. A job may run anywhere, beside others, and twice if
    its worker dies: so it takes its seed as an argument, and neither writes files nor changes
    its arguments.
    """
    calls = [partial(_on_one_thread, function, job) for job in jobs]
    results = _run_locally(calls) if scheduler is None else _run_on_cluster(calls, scheduler)
    progress(Step(task, 0, len(calls)))
    with closing(results):
        for done, result in enumerate(results, 1):
            progress(Step(task, done, len(calls)))
            yield result


def require_cluster(scheduler: str | None) -> None:
    """Refuse a scheduler that could not take jobs. Call it before long work; None passes."""
    if scheduler is not None:
        with _cluster(scheduler):
            pass


def _on_one_thread(function: Callable[..., Result], job: tuple[Any, ...]) -> Result:
    from threadpoolctl import threadpool_limits

    # How a sum rounds depends on how many threads share it.
    with threadpool_limits(1):
        return function(*job)


def _run_locally(calls: list[partial[Result]]) -> Generator[Result, None, None]:
    import joblib

    # loky takes a worker that has loaded torch for a leak, and replaces it. No job is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
    cores = joblib.cpu_count() if len(calls) > 1 else 1
    # In batches, because joblib runs on however many results wait to be taken.
    batch = _JOBS_AHEAD_PER_CORE * cores
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        parallel = joblib.Parallel(cores, return_as="generator", max_nbytes=None)
    for start in range(0, len(calls), batch):
        yield from parallel(joblib.delayed(call)() for call in calls[start : start + batch])


def _run_on_cluster(calls: list[partial[Result]], address: str) -> Generator[Result, None, None]:
    with _cluster(address) as client:
        running: deque[Future] = deque()
        for call in calls:
            running.append(client.submit(call, pure=False))
            while len(running) >= _JOBS_AHEAD_PER_CORE * max(sum(client.nthreads().values()), 1):
                yield _result(running.popleft(), client, address)
        while running:
            yield _result(running.popleft(), client, address)


@contextmanager
def _cluster(address: str) -> Iterator["Client"]:
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
        from distributed.utils import silence_logging_cmgr
    except ImportError as error:
        raise ClusterError('a scheduler needs Dask: pip install "lifilab[cluster]"') from error
    if not address.strip():  # Dask would start a cluster of its own.
        raise ClusterError("the scheduler's address is empty")
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise ClusterError(f"{address!r} is not an address such as tcp://HOST:8786") from error
    except OSError as error:
        raise ClusterError(f"no Dask scheduler answers at {address}") from error
    try:
        _require_workers(client, address)
        _require_same_release(client)
        yield client
    except KilledWorker as error:
        raise ClusterError("one job killed several workers: do they lack memory?") from error
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
            raise
        raise ClusterError(f"lost the Dask scheduler at {address}") from error
    finally:
        # Closing while it tries to reconnect would log a traceback.
        with silence_logging_cmgr(logging.CRITICAL):
            client.close()


def _require_workers(client: "Client", address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT_S)
    except TimeoutError as error:
        raise ClusterError(
            f"the Dask scheduler at {address} has had no worker for {WORKER_TIMEOUT_S:g} s"
        ) from error


def _require_same_release(client: "Client") -> None:
    def release() -> str:  # Nested, so that it reaches a worker that has no lifilab.
        return importlib.import_module("lifilab").__version__

    for worker, theirs in client.run(release, on_error="return").items():
        # An OSError is a worker that has just died, which the scheduler deals with.
        if theirs != __version__ and not isinstance(theirs, OSError):
            found = f"lifilab {theirs}" if isinstance(theirs, str) else "no lifilab"
            raise ClusterError(f"Dask worker {worker} has {found}, and needs lifilab {__version__}")


def _result(future: "Future", client: "Client", address: str) -> Any:
    # A cluster that has lost every worker would otherwise keep us waiting for ever.
    while True:
        try:
            return future.result(timeout=_POLL_S)
        except TimeoutError:
            if future.done():  # The error may be the job's own.
                return future.result()
            _require_workers(client, address)
