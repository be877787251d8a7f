"""Writing a whole recording as plain HDF5."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from lifilab.rig.files import dump_rig
from lifilab.rig.rig import Rig
from lifilab.storage.recordings.frame_rows import COLUMNS, Rows, dataset_path, row_type
from lifilab.storage.recordings.parts import SAMPLES, Event
from lifilab.storage.recordings.recording import RECORDING_VERSION, Recording, outcome_of
from lifilab.support.hdf5 import RECORDING, create_hdf5

_CHUNK_BYTES = 64_000
_JOURNAL_NOTE = (
    "If the file goes on past journal_offset, more frames follow there. lifilab reads them, and "
    "`lifilab export FILE -o NEW.h5` moves them into the datasets."
)


def write_empty(
    path: Path, rig: Rig, instruments: dict[str, Any], waveforms: str, plan: str, started: Event
) -> None:
    with create_hdf5(path, RECORDING, RECORDING_VERSION) as file:
        _describe(file, rig, instruments, waveforms, plan, [started])
        _make_datasets(file, len(rig.leds), 0, 0, np.dtype("u1"))
        _mark_end(file)


def write_copy(path: Path, source: Recording) -> None:
    """The recording with its journal folded into the datasets."""
    with create_hdf5(path, RECORDING, RECORDING_VERSION) as file:
        _describe(
            file, source.rig, source.instruments, source.waveforms, source.plan, source.events
        )
        file.attrs["software_version"] = source.software_version
        sample_type = np.result_type(*(source.sample_types or ["u1"]))
        _make_datasets(file, len(source.names), len(source), source.sample_count, sample_type)
        _fill(file, source.blocks())
        _mark_end(file)


def _describe(
    file: h5py.File,
    rig: Rig,
    instruments: dict[str, Any],
    waveforms: str,
    plan: str,
    events: Sequence[Event],
) -> None:
    outcome, reason = outcome_of(events)
    file.attrs.update(
        started=events[0]["utc"],
        outcome=outcome,
        reason=reason,
        # Under `sim serve` the rig looks real, and only the scope's serial number tells.
        simulated=rig.simulated or ",SIMULATED," in str(instruments.get("scope")),
        waveforms=waveforms,
        journal_offset=0,
        journal_note=_JOURNAL_NOTE,
    )
    # Datasets, since attributes hold only 64 kB.
    file["rig"], file["plan"] = dump_rig(rig), plan
    file["instruments"] = json.dumps(instruments, indent=1, default=str)
    file["led_names"] = list(rig.names)
    file["events"] = [json.dumps(event) for event in events]


def _make_datasets(
    file: h5py.File, leds: int, frames: int, samples: int, sample_type: np.dtype[Any]
) -> None:
    def make(path: str, count: int, dtype: np.dtype[Any], unit: str, meaning: str) -> None:
        # HDF5 keeps checksums only for chunks.
        chunks = (min(count, _CHUNK_BYTES // dtype.itemsize), *dtype.shape)
        layout = {"chunks": chunks, "fletcher32": True} if count else {}
        dataset = file.create_dataset(path, (count, *dtype.shape), dtype.base, **layout)
        dataset.attrs.update(unit=unit, meaning=meaning)

    types = row_type(leds)
    for name, column in COLUMNS.items():
        make(dataset_path(name), frames, types[name], column.unit, column.meaning)
    make(SAMPLES, samples, sample_type, "", "every frame's waveform, end to end")


def _fill(file: h5py.File, blocks: Iterable[tuple[int, Rows, list[NDArray[Any]]]]) -> None:
    columns = {name: file[dataset_path(name)] for name in COLUMNS}
    samples, written = file[SAMPLES], 0
    for first, rows, waveforms in blocks:
        ends = written + np.cumsum(rows["sample_count"])
        rows["first_sample"] = ends - rows["sample_count"]
        for name, dataset in columns.items():
            dataset[first : first + len(rows)] = rows[name]
        if ends[-1] > written:
            samples[written : ends[-1]] = np.concatenate([w for w in waveforms if len(w)])
        written = ends[-1]


def _mark_end(file: h5py.File) -> None:
    file.flush()
    file.attrs.modify("journal_offset", file.id.get_filesize())
