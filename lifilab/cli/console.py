"""What commands print. Results go to standard output, and all else to standard error."""

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from lifilab.core.flags import flag_names
from lifilab.support.json_lines import to_json
from lifilab.support.progress import Progress, Step, silent

if TYPE_CHECKING:
    from lifilab.core.frame import Frame


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_json(values: dict[str, Any]) -> None:
    """One flushed line of strict JSON, in which NaN is null."""
    print(to_json(values), flush=True)


def frame_values(frame: "Frame", names: Sequence[str]) -> dict[str, Any]:
    """A frame as `--json` shows it. `flags` lists only the LEDs that have some."""
    values = {
        "frame": frame.index,
        "time_s": frame.time_s,
        "unix_time_s": frame.unix_time_s,
        "rss": dict(zip(names, frame.rss, strict=True)),
        "snr_db": dict(zip(names, frame.snr_db, strict=True)),
        "flags": {n: flag_names(bits) for n, bits in zip(names, frame.flags, strict=True) if bits},
    }
    if frame.point >= 0:
        values["point"] = frame.point
    if math.isfinite(frame.truth_m[0]):
        values["truth_m"] = frame.truth_m
    return values


def print_frame(frame: "Frame", names: Sequence[str]) -> None:
    print_json(frame_values(frame, names))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, emoji=False, width=None if sys.stdout.isatty() else 200).print(table)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each task that reports, with the time left; none unless on a terminal."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    tasks: dict[str, progress.TaskID] = {}

    def report(step: Step) -> None:
        if step.task not in tasks:
            tasks[step.task] = bars.add_task(step.task)
        finished = 0 < step.total <= step.done
        bars.update(
            tasks[step.task], completed=step.done, total=step.total or None, visible=not finished
        )

    with bars:
        yield report
