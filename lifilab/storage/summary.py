"""What any file that lifilab reads holds."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from lifilab.errors import InputError
from lifilab.storage.cells import is_number, key_of, to_number
from lifilab.storage.kinds import ARRAY_CONTAINERS, container_of, is_own_file
from lifilab.storage.tables.column_map import ColumnMap
from lifilab.storage.tables.readers import IMU_FIELDS, read_imu, read_leds, read_points
from lifilab.storage.tables.table import Table
from lifilab.storage.tables.truth_logs import export_reader, read_truth_log
from lifilab.storage.units import parse_label
from lifilab.storage.variables import read_variables
from lifilab.storage.waveforms.reader import waveform_summary
from lifilab.support.arrays import FloatArray
from lifilab.support.outputs import StrPath

Summary = dict[str, Any]
_READING_KEYS = re.compile(r"(l|led|rss|rssi|t)1|rss|.*flags|positions?")
_LEAST_RAMP = 8  # Fewer rising values of x than this may be a row of points.
_MAY_BE_A_TABLE = "It has no header and no times. If it is a table of readings, name its columns."


def describe(
    path: StrPath,
    channel: str | None = None,
    rate_hz: float | None = None,
    columns: ColumnMap | None = None,
) -> Summary:
    """A summary whose "kind" is recording, model, rig, waveform, table, leds or the like.

    `channel` picks a waveform's channel, or a body in a tracker's log.
    """
    path = Path(path)
    if path.suffix.lower() == ".toml":
        return _describe_rig(path)
    container = container_of(path)
    if is_own_file(path):
        return _describe_hdf5(path) if container == "hdf5" else _describe_readings(path, None)
    kind = "waveform" if container in ("wav", "scope") else _kind_of_columns(path)
    if kind == "leds":
        layout = read_leds(path, columns)
        known = {key: getattr(layout, key) for key in ("positions_m", "tones_hz", "calibrated")}
        return {"kind": kind, "leds": list(layout.names)} | known
    if kind == "imu":
        time_s = read_imu(path, columns).time_s
        return {"kind": kind, "rows": len(time_s), "duration_s": np.ptp(time_s)}
    if kind == "truth":
        log = read_truth_log(path, channel, columns)
        timing = {"rows": len(log), "duration_s": np.ptp(log.time_s)}
        return {"kind": kind} | timing | _extent(log.positions_m)
    if kind == "points":
        points = read_points(path, complete=False)
        return {"kind": kind, "rows": len(points)} | _extent(points)
    if kind == "table" or columns:
        return _describe_readings(path, columns)
    summary = waveform_summary(path, channel, rate_hz)
    if kind == "unnamed" and len(summary["channels"]) > 2 and np.isnan(summary["sample_rate_hz"]):
        summary["note"] = _MAY_BE_A_TABLE
    return summary


def _kind_of_columns(path: Path) -> str:
    """What a file's columns or arrays hold, going by their names."""
    if container_of(path) in ARRAY_CONTAINERS:
        keys = {key_of(parse_label(variable.name).name) for variable in read_variables(path)}
        numeric, is_plot = keys, keys == {"x", "y"}
    else:
        table = Table(path, {})
        cells = {key_of(label.name): table.sample(at) for at, label in enumerate(table.labels)}
        keys, numeric = set(cells), {key for key in cells if any(map(is_number, cells[key]))}
        is_plot = numeric == {"x", "y"} and _rises(cells["x"])
        if export_reader(table.sheet) or "qw" in keys or path.suffix.lower() == ".tum":
            return "truth"
    if any(map(_READING_KEYS.fullmatch, keys)) and "r95" not in keys:
        return "table"
    if {"name", "x", "y", "z"} <= keys:
        return "leds"
    if IMU_FIELDS.keys() - {"time_s"} <= keys:
        return "imu"
    if {"x", "y"} <= keys and not is_plot:
        return "points" if "r95" in keys or numeric <= {"", "x", "y", "z", "time"} else "table"
    return "waveform" if any(keys) else "unnamed"


def _rises(cells: list[str]) -> bool:
    """Whether a column headed x is a waveform's axis of time, and not a coordinate."""
    values = [to_number(cell, "," if "," in cell else ".") for cell in cells if is_number(cell)]
    return len(values) >= _LEAST_RAMP and bool((np.diff(values) > 0).all())


def _describe_rig(path: Path) -> Summary:
    from lifilab.rig.files import load_rig, rig_text

    if not re.search(r"\broom\b|\[\[led]]", rig_text(path)):
        raise InputError(f"{path} is not a rig, which is the only TOML file that is described")
    rig = load_rig(path)
    layout = rig.layout()
    return {
        "kind": "rig",
        "rig": rig.name,
        "simulated": rig.simulated,
        "room_m": rig.room.size_m,
        "leds": list(rig.names),
        "positions_m": layout.positions_m,
        "tones_hz": layout.tones_hz,
    }


def _describe_hdf5(path: Path) -> Summary:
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


def _describe_readings(path: StrPath, columns: ColumnMap | None) -> Summary:
    from lifilab.storage.data import load_data

    readings = load_data(path, columns=columns).readings
    summary: Summary = {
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


def _extent(positions_m: FloatArray) -> Summary:
    return {
        "rows_with_position": int(np.isfinite(positions_m[:, :2]).all(axis=1).sum()),
        "low_m": np.fmin.reduce(positions_m),
        "high_m": np.fmax.reduce(positions_m),
    }
