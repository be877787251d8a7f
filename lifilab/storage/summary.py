"""What any file that lifilab reads holds."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from lifilab.storage.cells import key_of
from lifilab.storage.kinds import ARRAY_CONTAINERS, container_of, is_own_file
from lifilab.storage.tables.column_map import ColumnMap
from lifilab.storage.tables.readers import IMU_FIELDS, read_imu, read_leds, read_points
from lifilab.storage.tables.table import Table
from lifilab.storage.units import parse_label
from lifilab.storage.variables import read_variables
from lifilab.storage.waveforms.reader import waveform_summary
from lifilab.support.outputs import StrPath

_READING_KEYS = re.compile(r"(l|led|rss|rssi|t)1|rss|.*flags|positions?")


def describe(
    path: StrPath,
    channel: str | None = None,
    rate_hz: float | None = None,
    columns: ColumnMap | None = None,
) -> dict[str, Any]:
    """A summary whose "kind" is recording, model, waveform, table, leds, points or the like."""
    if is_own_file(path):
        if container_of(path) == "hdf5":
            return _describe_hdf5(Path(path))
        return _describe_readings(path, None)
    keys = _column_keys(Path(path))
    if {"name", "x", "y", "z"} <= keys and not any(map(_READING_KEYS.fullmatch, keys)):
        layout = read_leds(path, columns)
        known = {key: getattr(layout, key) for key in ("positions_m", "tones_hz", "calibrated")}
        return {"kind": "leds", "leds": list(layout.names)} | known
    if IMU_FIELDS.keys() - {"time_s"} <= keys:
        time_s = read_imu(path, columns).time_s
        return {"kind": "imu", "rows": len(time_s), "duration_s": time_s[-1] - time_s[0]}
    placed = {"x", "y"} <= keys and len(keys) > 2
    if placed and ("r95" in keys or keys <= {"x", "y", "z", "time", "status"}):
        points = read_points(path, complete=False)
        return {"kind": "points", "rows": len(points)} | _extent(points)
    if columns or placed or any(map(_READING_KEYS.fullmatch, keys)):
        return _describe_readings(path, columns)
    return waveform_summary(path, channel, rate_hz)


def _column_keys(path: Path) -> set[str]:
    """The keys of the names of a file's columns or arrays, without their units."""
    container = container_of(path)
    if container in ARRAY_CONTAINERS:
        return {key_of(parse_label(variable.name).name) for variable in read_variables(path)}
    if container in ("wav", "scope"):
        return set()
    return {key_of(label.name) for label in Table(path, {}).labels if label.name}


def _describe_hdf5(path: Path) -> dict[str, Any]:
    from lifilab.storage.sequence_file import SEQUENCE_SET, sequence_summary
    from lifilab.support.hdf5 import MODEL, RECORDING, file_kind

    kind = file_kind(path)
    if kind == SEQUENCE_SET:
        return sequence_summary(path)
    if kind == MODEL:
        from lifilab.storage.model_file import model_summary

        return model_summary(path)
    from lifilab.storage.recordings.recording import Recording

    with Recording(path) as recording:
        return {"kind": RECORDING} | recording.summary()


def _describe_readings(path: StrPath, columns: ColumnMap | None) -> dict[str, Any]:
    from lifilab.storage.data import load_data

    readings = load_data(path, columns=columns).readings
    summary: dict[str, Any] = {
        "kind": "table",
        "rows": len(readings),
        "leds": list(readings.names),
        "missing_readings": int(np.isnan(readings.trusted_rss()).sum()),
        "min_rss": np.fmin.reduce(readings.rss, initial=np.nan),
        "max_rss": np.fmax.reduce(readings.rss, initial=np.nan),
    }
    if readings.time_s is not None and len(readings):
        summary["duration_s"] = np.fmax.reduce(readings.time_s) - np.fmin.reduce(readings.time_s)
    return summary if readings.positions_m is None else summary | _extent(readings.positions_m)


def _extent(positions_m: np.ndarray) -> dict[str, Any]:
    return {
        "rows_with_position": int(np.isfinite(positions_m[:, :2]).all(axis=1).sum()),
        "low_m": np.fmin.reduce(positions_m),
        "high_m": np.fmax.reduce(positions_m),
    }
