"""Where a run's positions go: into files, onto the network and into a score."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np

from lifilab.bench.locator import LocatedRows, Locator
from lifilab.bench.replay import replay
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.positioning.estimator import Estimator
from lifilab.rig.files import load_rig
from lifilab.rig.rig import Rig
from lifilab.storage.data import load_data
from lifilab.storage.positions import positions_writer
from lifilab.storage.recordings.recording import Recording
from lifilab.support.columns import DETECTOR_MARK
from lifilab.support.hdf5 import RECORDING, file_kind
from lifilab.support.json_lines import UdpSender, rows_of
from lifilab.support.outputs import StrPath
from lifilab.support.progress import Progress, Step, silent

log = logging.getLogger(__name__)


class PositionLog:
    """Takes a run's frames as they are located, and keeps the first model's score.

    Each of `outputs` is a file of positions, in the format that its name implies. `udp` is a
    "HOST:PORT" that is sent each row as JSON. The files are finished when a `with` block ends:
    if `keep_partial` is set, then even after an error.
    """

    def __init__(
        self,
        outputs: Sequence[StrPath] = (),
        overwrite: bool = False,
        udp: str | None = None,
        keep_partial: bool = False,
    ) -> None:
        with ExitStack() as opened:
            self._sender = opened.enter_context(UdpSender(udp)) if udp else None
            self._writers = [opened.enter_context(positions_writer(p, overwrite)) for p in outputs]
            self._opened = opened.pop_all()
        self._keep_partial = keep_partial
        self._misfits: dict[str, str | None] = {}
        self.frames = self._located = self._scored = 0
        self._error_m = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._opened.__exit__(*((None,) * 3 if self._keep_partial and self.frames else error))

    def add(self, readings: Readings, located: Mapping[str, LocatedRows]) -> dict[str, Any]:
        """The next frames as a table. With several labels, each begins its columns' names."""
        table = {"frame": self.frames + np.arange(len(readings)), "time_s": readings.time_s}
        for label, rows in located.items():
            prefix = f"{label}_" if len(located) > 1 else ""
            table |= {prefix + name: values for name, values in rows.columns().items()}
            self._report_misfit(label, rows.misfit)
        table["unix_time_s"] = readings.unix_time_s
        table = {name: values for name, values in table.items() if values is not None}
        for write in self._writers:
            write({label: rows.tracked or rows.fixes for label, rows in located.items()}, table)
        if self._sender:
            for row in rows_of(table):
                self._sender.send(row)
        self.frames += len(readings)
        if located:
            self._score(*next(iter(located.items())), readings)
        return table

    def summary(self) -> str:
        """How many frames were located, and how far off they were where the truth is known."""
        if not self._misfits:
            return f"{self.frames:,} frames"
        text = f"Located {self._located:,} of {self.frames:,} frames"
        if self._scored:
            text += f"; mean horizontal error {100 * self._error_m / self._scored:.2f} cm"
        return "; ".join([text, *filter(None, self._misfits.values())])

    def _score(self, label: str, rows: LocatedRows, readings: Readings) -> None:
        self._located += int(rows.fixes.located.sum())
        if readings.positions_m is not None and DETECTOR_MARK not in label:  # The first receiver.
            errors_m = np.hypot(*(rows.fixes.position_m - readings.positions_m).T[:2])
            self._scored += int(np.isfinite(errors_m).sum())
            self._error_m += float(np.nansum(errors_m))

    def _report_misfit(self, label: str, misfit: str | None) -> None:
        """The first finding is told at once. The last, which knows most, ends the summary."""
        if misfit and not self._misfits.get(label):
            log.warning("r95 is widened for %s, since %s", label, misfit)
        self._misfits[label] = misfit or self._misfits.get(label)


@contextmanager
def open_run(
    source: StrPath,
    models: Mapping[str, Estimator],
    rig: StrPath | Rig | None = None,
    columns: str | None = None,
) -> Iterator[tuple[Recording | Readings, Rig | Sequence[str]]]:
    """A recording or a table, for `replay`, and its rig or else its columns, for a `Locator`."""
    with ExitStack() as opened:
        run: Recording | Readings
        if file_kind(Path(source)) == RECORDING:
            run = opened.enter_context(Recording(source))
            bench: Rig | None = run.rig
            if rig is not None and load_rig(rig) != bench:
                raise InputError(f"{source} is a recording, which has its own rig", setting="rig")
        else:
            names = list(dict.fromkeys(name for model in models.values() for name in model.names_))
            wanted = names if names and rig is None else None
            run, _, bench = load_data(source, rig, names=wanted, columns=columns)
        if not len(run):
            raise InputError(f"{source} has no frames")
        yield run, bench if bench and bench.columns == run.names else run.names


def export_positions(
    source: StrPath,
    target: StrPath,
    models: Mapping[str, Estimator],
    track: bool = True,
    ahead_s: float | None = None,
    rig: StrPath | Rig | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    columns: str | None = None,
) -> int:
    """Locate every frame of a recording or a table into `target`. Returns how many there were."""
    with open_run(source, models, rig, columns) as (run, bench):
        locator = Locator(models, bench, track, ahead_s)
        with PositionLog([target], overwrite) as positions:
            for readings in replay(run, stored_rss=True):
                positions.add(readings, locator.update_many(readings))
                progress(Step("Locating", positions.frames, len(run)))
    return positions.frames
