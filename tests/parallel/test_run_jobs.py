import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from lifilab import parallel
from lifilab.errors import InputError
from lifilab.parallel import ClusterError, require_cluster, run_jobs

JOBS = [(seed,) for seed in range(40)]


def make_job(pause_s=0.0):
    """A closure, which travels by value: workers cannot import a test module."""

    def job(seed):
        time.sleep(pause_s)
        matrix = np.random.default_rng(seed).normal(size=(200, 200))
        return os.getpid(), (matrix @ matrix).sum(axis=0)

    return job


@contextmanager
def dask_process(folder, module, *arguments):
    command = [sys.executable, "-m", f"distributed.cli.{module}", *map(str, arguments)]
    command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command += ["--scheduler-file", str(folder / "scheduler.json")]
    process = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two workers, on loopback."""
    distributed = pytest.importorskip("distributed")
    folder = tmp_path
    worker = ("dask_worker", "--nthreads", 1, "--no-nanny", "--local-directory", folder)
    with (
        dask_process(folder, "dask_scheduler", "--port", 0) as scheduler,
        dask_process(folder, *worker) as first,
        dask_process(folder, *worker) as second,
    ):
        with distributed.Client(scheduler_file=folder / "scheduler.json", timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield SimpleNamespace(address=address, scheduler=scheduler, workers=[first, second])


def test_local_jobs_run_in_other_processes_and_come_back_in_order(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    job, steps = make_job(), []
    pids, values = zip(*run_jobs(job, JOBS, progress=steps.append, task="t"), strict=True)
    assert os.getpid() not in pids
    np.testing.assert_allclose(values, [job(*arguments)[1] for arguments in JOBS], atol=1e-9)
    assert [(step.task, step.done, step.total) for step in steps] == [
        ("t", done, 40) for done in range(41)
    ]


def test_one_core_stays_in_this_process_and_runs_jobs_only_as_they_are_taken(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    started = []
    next(run_jobs(started.append, JOBS))
    assert started == [0]


def test_a_cluster_gives_the_same_results_through_the_loss_of_a_worker(cluster, monkeypatch):
    monkeypatch.setattr(parallel, "CONNECT_TIMEOUT_S", 60)
    victim, survivor = cluster.workers
    results = []
    for result in run_jobs(make_job(0.05), JOBS, scheduler=cluster.address):
        results.append(result)
        if len(results) == 10:
            victim.kill()
    pids, values = zip(*results, strict=True)
    assert len(set(pids[:10])) == 2
    assert len(set(pids[-10:])) == 1
    np.testing.assert_array_equal(values, [value for _, value in run_jobs(make_job(), JOBS)])

    def refuse():
        raise InputError("the job's own words")

    with pytest.raises(InputError, match="own words"):
        list(run_jobs(refuse, [()], scheduler=cluster.address))

    monkeypatch.setattr(parallel, "WORKER_TIMEOUT_S", 0.3)
    with pytest.raises(ClusterError, match="no worker"):
        for _ in run_jobs(make_job(0.05), JOBS, scheduler=cluster.address):
            survivor.kill()


def test_another_release_and_a_lost_scheduler_are_named(cluster, monkeypatch):
    monkeypatch.setattr(parallel, "CONNECT_TIMEOUT_S", 20)
    with monkeypatch.context() as patch:
        patch.setattr(parallel, "__version__", "0.0.0")
        with pytest.raises(ClusterError, match=r"needs lifilab 0\.0\.0"):
            require_cluster(cluster.address)
    with pytest.raises(ClusterError, match="lost the Dask scheduler"):
        for _ in run_jobs(make_job(1.0), JOBS[:8], scheduler=cluster.address):
            cluster.scheduler.kill()
            cluster.scheduler.wait()


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(parallel, "CONNECT_TIMEOUT_S", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(ClusterError, match=f"no Dask scheduler answers at {address}"):
            require_cluster(address)


@pytest.mark.parametrize("address", ["", "tcp://127.0.0.1:port", "pigeon://127.0.0.1:1"])
def test_a_malformed_address_is_refused(address):
    pytest.importorskip("distributed")
    with pytest.raises(ClusterError, match="address"):
        require_cluster(address)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ClusterError, match=r"lifilab\[cluster\]"):
        list(run_jobs(abs, [(1,)], scheduler="unused"))
