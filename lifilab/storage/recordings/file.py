"""Writing a whole recording as plain HDF5."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from lifilab.rig.files import dump_rig
from lifilab.rig.rig import Rig
from lifilab.storage.recordings.columns import WAVEFORM_COLUMNS, Column, Columns
from lifilab.storage.recordings.contents import SAMPLES, Event
from lifilab.storage.recordings.journal import BYTES_AT_ONCE
from lifilab.storage.recordings.recording import RECORDING_VERSION, Recording, outcome_of
from lifilab.support.hdf5 import RECORDING, create_hdf5

_CHUNK_BYTES = 64_000
_JOURNAL_NOTE = (
    "If the file goes on past journal_offset, more frames follow there. lifilab reads them, and "
    "`lifilab export FILE -o NEW.h5` moves them into the datasets."
)


def write_empty(
    path: Path,
    rig: Rig,
    instruments: dict[str, Any],
    waveforms: str,
    plan: str,
    columns: Columns,
    started: Event,
) -> None:
    with create_hdf5(path, RECORDING, RECORDING_VERSION) as file:
        _describe(file, rig, instruments, waveforms, plan, [started])
        _declare(file, "frames", columns, 0)
        _make_samples(file, 0, np.dtype("u1"))
        _mark_end(file)


def write_copy(path: Path, source: Recording) -> None:
    """The recording in today's version, with its journal folded into the datasets."""
    with create_hdf5(path, RECORDING, RECORDING_VERSION) as file:
        _describe(
            file, source.rig, source.instruments, source.waveforms, source.plan, source.events
        )
        file.attrs["software_version"] = source.software_version
        _copy_frames(file, source)
        for name, table in source.contents.streams.items():
            datasets = _declare(file, f"streams/{name}", table.columns, len(table))
            step = BYTES_AT_ONCE // table.dtype.itemsize + 1
            for first in range(0, len(table), step):
                for column, values in source.stream(name, slice(first, first + step)).items():
                    datasets[column][first : first + step] = values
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
    file["led_names"] = list(rig.signals)
    if len(rig.detectors) > 1:
        file["detector_names"] = [detector.name for detector in rig.detectors]
    file["events"] = [json.dumps(event) for event in events]


def _declare(file: h5py.File, group: str, columns: Columns, rows: int) -> dict[str, h5py.Dataset]:
    datasets = {}
    for order, (name, column) in enumerate(columns.items()):
        home = "waveforms" if group == "frames" and name in WAVEFORM_COLUMNS else group
        datasets[name] = _make_dataset(file, f"{home}/{name}", column, rows)
        datasets[name].attrs["order"] = order
    return datasets


def _make_samples(file: h5py.File, count: int, dtype: np.dtype[Any]) -> h5py.Dataset:
    column = Column("", "every frame's waveforms, end to end", dtype.str)
    return _make_dataset(file, SAMPLES, column, count)


def _make_dataset(file: h5py.File, path: str, column: Column, rows: int) -> h5py.Dataset:
    row_bytes = np.dtype((column.dtype, column.shape)).itemsize
    # HDF5 keeps checksums only for chunks.
    chunks = (min(rows, max(_CHUNK_BYTES // row_bytes, 1)), *column.shape)
    layout = {"chunks": chunks, "fletcher32": True} if rows else {}
    dataset = file.create_dataset(path, (rows, *column.shape), column.dtype, **layout)
    dataset.attrs.update(unit=column.unit, meaning=column.meaning)
    return dataset


def _copy_frames(file: h5py.File, source: Recording) -> None:
    datasets, contents = _declare(file, "frames", source.declared, len(source)), source.contents
    sample_type = np.result_type(*(contents.sample_types or ["u1"]))
    samples, written = _make_samples(file, contents.sample_count, sample_type), 0
    for first, values, waveforms in source.blocks():
        counts = values["sample_count"]
        values["first_sample"] = written + np.cumsum(counts).reshape(counts.shape) - counts
        for name, dataset in datasets.items():
            dataset[first : first + len(counts)] = values[name]
        if kept := [codes for frame in waveforms for codes in frame if len(codes)]:
            samples[written : written + counts.sum()] = np.concatenate(kept)
            written += counts.sum()


def _mark_end(file: h5py.File) -> None:
    file.flush()
    file.attrs.modify("journal_offset", file.id.get_filesize())
