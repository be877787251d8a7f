"""What any file that lifilab reads holds."""

from pathlib import Path
from typing import Any

import numpy as np

from lifilab.core.readings import Readings
from lifilab.storage.data import load_data
from lifilab.storage.kinds import container_of
from lifilab.storage.sheet import Sheet
from lifilab.storage.tables.csv_tables import read_leds, read_points, read_table
from lifilab.storage.tables.headings import column_keys
from lifilab.storage.waveforms.reader import waveform_summary
from lifilab.support.outputs import StrPath

_LED_KEYS = {"name", "x", "y", "z", "nx", "ny", "nz", "tone", "frequency", "gain", "order"}
_LED_KEYS |= {"signal"}


def describe(
    path: StrPath, channel: str | None = None, rate_hz: float | None = None
) -> dict[str, Any]:
    """A summary whose "kind" is recording, model, waveform, table, leds, points or the like."""
    container = container_of(path)
    if container == "hdf5":
        return _describe_hdf5(Path(path))
    if container == "mat":
        return _describe_readings(load_data(path).readings)
    keys = column_keys(Sheet(path)) if container == "text" else set()
    if {"name", "x", "y", "z"} <= keys and len(keys - _LED_KEYS) < 3:
        layout = read_leds(path)
        known = {key: getattr(layout, key) for key in ("positions_m", "tones_hz", "calibrated")}
        return {"kind": "leds", "leds": list(layout.names)} | known
    if {"x", "y"} <= keys and len(keys) > 2 and keys <= {"x", "y", "z", "time", "r95", "status"}:
        points = read_points(path, complete=False)
        return {"kind": "points", "rows": len(points)} | _extent(points)
    if ({"x", "y"} <= keys and len(keys) > 2) or _has_rss(keys):
        return _describe_readings(read_table(path))
    return waveform_summary(path, channel, rate_hz)


def _has_rss(keys: set[str]) -> bool:
    return bool(keys & {"l1", "led1", "rss1"}) or any(key.endswith("flags") for key in keys)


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


def _describe_readings(readings: Readings) -> dict[str, Any]:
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
