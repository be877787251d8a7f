"""Timing and memory measurement that every suite shares.

A suite is a module `bench_NAME.py` whose `run(scratch)` yields `Result`s.
"""

import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

SHARED = Path(__file__).resolve().parents[2] / "shared"
Work = Callable[[], object]


def measured_folder() -> Path:
    """The folder of measured data that an accuracy study was given, laid out as in the docs."""
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else SHARED / "measured"
    if not folder.is_dir():
        raise SystemExit(f"give the folder of measured data: there is none at {folder}")
    return folder


@dataclass(frozen=True)
class Result:
    """`ours` against `theirs`, in `unit`; less is better. `target` is the least ratio aimed at."""

    feature: str
    interface: str
    case: str
    ours: float
    peer: str
    theirs: float
    target: float = 1.0
    peak_mb: float | None = None
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def best_times(*works: Work, budget_s: float = 0.5) -> list[float]:
    """Each work's best time. They take turns, so that a busy machine slows all alike."""
    best = [float("inf")] * len(works)
    deadline = time.perf_counter() + budget_s
    rounds = 0
    # A second round discounts compiling and cold caches, which are lost in a slow enough work.
    while time.perf_counter() < deadline or (rounds < 2 and sum(best) < 6):
        for place, work in enumerate(works):
            start = time.perf_counter()
            work()
            best[place] = min(best[place], time.perf_counter() - start)
        rounds += 1
    return best


def peak_mb(work: Work) -> float:
    """The most that Python and numpy hold at once during the work."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def compare(
    feature: str, case: str, ours: Work, peer: str, theirs: Work, target: float = 1.0
) -> Result:
    """A Python call against its peer."""
    ours()
    peak = peak_mb(ours)
    our_s, their_s = best_times(ours, theirs)
    return Result(feature, "Python", case, our_s, peer, their_s, target, peak)


def run_python(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak resident megabytes of a new interpreter and its children."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        try:
            family = [process]
            if time.perf_counter() - start > 2:  # Listing children is too slow for quick commands.
                family += process.children(recursive=True)
                time.sleep(0.05)
            peak = max(peak, sum(member.memory_info().rss for member in family))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.002)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak / 1e6


def compare_command(
    feature: str, case: str, arguments: list[object], peer: str, script: str, target: float = 1.0
) -> Result:
    """`lifilab ARGUMENTS` against a user's own script, each run twice, start-up included."""
    runs = [(run_python("-m", "lifilab", *arguments), run_python("-c", script)) for _ in range(2)]
    (our_s, peak), (their_s, _) = (min(side) for side in zip(*runs, strict=True))
    return Result(feature, "CLI", case, our_s, peer, their_s, target, peak)
