"""A recording in a form for other tools."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from lifilab.core.fixes import Fixes, Status
from lifilab.core.frame import NO_POINT
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.rig.files import dump_rig, rig_text
from lifilab.storage.positions import POSITION_SUFFIXES, write_positions
from lifilab.storage.recordings.columns import STANDARD_COLUMNS, Values
from lifilab.storage.recordings.file import write_copy
from lifilab.storage.recordings.recording import Recording
from lifilab.storage.tables.writer import reading_columns, write_table
from lifilab.support.hdf5 import file_kind
from lifilab.support.outputs import StrPath, new_file, require_writable

_SUFFIXES = {"frequency_hz": "hz", "tone_hz": "tone_hz", "duty": "duty"}
_IMU_HEADINGS = {"gyro_rad_per_s": ["gx", "gy", "gz"], "accel_m_per_s2": ["ax", "ay", "az"]}


def export_recording(source: StrPath, target: StrPath, overwrite: bool = False) -> int:
    """Write a table (.csv or .mat), the true track (.tum, .mcap or .ros2) or a plain copy (.h5).

    All but a copy leave out discarded frames. A copy is how a killed run becomes plain HDF5. Beside
    a .csv, each side stream gets a table of its own, such as "run.imu.csv". Returns how many
    frames were written.
    """
    target = Path(target)
    if (suffix := target.suffix.lower()) not in (".mat", ".h5", *POSITION_SUFFIXES):
        raise InputError(
            f"cannot export to {target}: the name must end in .csv, .mat or .h5, or for the true "
            "track in .tum, .mcap or .ros2"
        )
    require_writable(target, overwrite=overwrite)
    with Recording(source) as recording:
        if suffix == ".h5":
            with new_file(target, overwrite=overwrite) as scratch:
                write_copy(scratch, recording)
            return len(recording)
        readings = recording.readings()
        write = {".csv": _write_csv, ".mat": _write_mat}.get(suffix, _write_truth)
        write(target, recording, readings, overwrite)
    return len(readings)


def export_rig(source: StrPath, target: StrPath, overwrite: bool = False) -> None:
    """Write a recording's rig, or a built-in rig with its comments, as a file to edit."""
    if file_kind(Path(source)):
        with Recording(source) as recording:
            text = dump_rig(recording.rig)
    else:
        text = rig_text(source)
    with new_file(target, overwrite=overwrite) as scratch:
        scratch.write_text(text, "utf-8")


def _write_csv(target: Path, recording: Recording, readings: Readings, overwrite: bool) -> None:
    beside = {name: target.with_suffix(f".{name}.csv") for name in recording.streams}
    for path in beside.values():
        require_writable(path, overwrite=overwrite)
    details = _details(recording)
    point = details.pop("point")
    table: dict[str, Any] = {"frame": details.pop("frame")}
    table["point"] = np.where(point == NO_POINT, np.nan, point)
    table |= reading_columns(readings)
    for name, suffix in _SUFFIXES.items():
        columns = zip(readings.names, details.pop(name).T, strict=True)
        table |= {f"{column}_{suffix}": values for column, values in columns}
    write_table(target, table | _flat(details), overwrite)
    for name, path in beside.items():
        write_table(path, _flat(recording.stream(name)), overwrite)


def _write_mat(target: Path, recording: Recording, readings: Readings, overwrite: bool) -> None:
    from lifilab.storage.recordings.matlab import write_mat

    extras: dict[str, Any] = _details(recording)
    extras["measured_rss"] = recording.column("rss")[extras["frame"]]
    if recording.streams:
        extras["streams"] = {name: recording.stream(name) for name in recording.streams}
    with new_file(target, overwrite=overwrite) as scratch:
        write_mat(scratch, readings, recording.rig, extras)


def _write_truth(target: Path, recording: Recording, readings: Readings, overwrite: bool) -> None:
    if (truth_m := readings.positions_m) is None:
        raise InputError(f"{recording.path} has no true positions; replay it with a model instead")
    rows = len(readings)
    exact = np.zeros((rows, 3, 3)), np.zeros(rows), np.full(rows, Status.OK.value)
    track = Fixes(truth_m, *exact, readings.time_s, readings.unix_time_s, readings.normals)
    write_positions(target, track, overwrite)


def _details(recording: Recording) -> Values:
    """What readings lack, for the frames that were not discarded."""
    extras = [name for name in recording.declared if name not in STANDARD_COLUMNS]
    columns = recording.columns(["point", "discarded", *_SUFFIXES, *extras])
    kept = np.flatnonzero(columns.pop("discarded") == 0)
    return {"frame": kept} | {name: column[kept] for name, column in columns.items()}


def _flat(columns: Values) -> Values:
    """A column with several values a row becomes several columns."""
    table: Values = {}
    for name, values in columns.items():
        width = math.prod(values.shape[1:])
        numbered = [f"{name}_{place + 1}" for place in range(width)] if values.ndim > 1 else [name]
        names = _IMU_HEADINGS.get(name, numbered)
        table.update(zip(names, values.reshape(len(values), width).T, strict=True))
    return table
