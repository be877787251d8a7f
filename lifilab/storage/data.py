"""Readings from a table or a recording, with what is known of the LEDs."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.rig.layout import Layout
from lifilab.storage.kinds import container_of
from lifilab.storage.tables.csv_tables import read_leds, read_table
from lifilab.support.arrays import FloatArray
from lifilab.support.outputs import StrPath

if TYPE_CHECKING:
    from lifilab.rig.rig import Rig

_TYPOS = 0.2  # The share of rows that may be mistyped. More than that is a wrong unit.
_LED_REACH_M = 10.0


class Data(NamedTuple):
    readings: Readings
    layout: Layout | None
    rig: "Rig | None"


def load_data(
    path: StrPath | Sequence[StrPath],
    rig: "StrPath | Rig | None" = None,
    leds: StrPath | None = None,
    names: Sequence[str] | None = None,
    columns: str | None = None,
) -> Data:
    """The LEDs are those of `rig`, of the table `leds` or of the recording; `names` picks some."""
    if not isinstance(path, str | PathLike):
        first, *others = (load_data(one, rig, leds, names, columns) for one in path)
        parts = (other.readings.select(first.readings.names) for other in others)
        return first._replace(readings=reduce(Readings.followed_by, parts, first.readings))
    if rig is not None and leds is not None:
        raise InputError("give a rig or a table of LEDs, not both")
    layout = None if leds is None else read_leds(leds)
    bench = None
    if rig is not None:
        from lifilab.rig.files import load_rig

        bench = load_rig(rig)
        layout = bench.layout()
    wanted = names or (layout.columns if layout else None)
    if container_of(path) not in ("hdf5", "mat"):
        readings = read_table(path, wanted)
        return Data(_inside(readings, layout, bench, path), layout, bench)
    readings, own_rig = _read_with_rig(path)
    if layout is None:
        bench, layout = own_rig, own_rig.layout()
    return Data(readings.select(wanted) if wanted else readings, layout, bench)


def _read_with_rig(path: StrPath) -> tuple[Readings, "Rig"]:
    if container_of(path) == "mat":
        from lifilab.storage.recordings.matlab import read_mat

        return read_mat(Path(path))
    from lifilab.storage.recordings.recording import Recording

    with Recording(path) as recording:
        return recording.readings(), recording.rig


def _inside(
    readings: Readings, layout: Layout | None, rig: "Rig | None", path: StrPath
) -> Readings:
    """Refuses a survey far outside the room. A few such rows are named, and lose their place."""
    positions = readings.positions_m
    if positions is None or layout is None:
        return readings
    low, high = _bounds(layout, rig)
    outside = np.logical_or.reduce((positions < low) | (positions > high), axis=1)
    if not outside.any():
        return readings
    rows = np.flatnonzero(outside)
    where = ", ".join(f"{value:g}" for value in positions[rows[0]] if not np.isnan(value))
    fault = f"{path}: row {rows[0] + 1} is at ({where}) m, far outside the room"
    if len(rows) > _TYPOS * np.isfinite(positions[:, 0]).sum():
        raise InputError(
            f"{fault}, as are {len(rows) - 1} more. If the coordinates are not in metres, name the "
            "unit in the header, as in 'x (cm)'"
        )
    others = f", as is that of row {', '.join(map(str, rows[1:9] + 1))}" if len(rows) > 1 else ""
    logging.getLogger(__name__).warning("%s; its position is left out%s", fault, others)
    return replace(readings, positions_m=np.where(outside[:, None], np.nan, positions))


def _bounds(layout: Layout, rig: "Rig | None") -> tuple[FloatArray, FloatArray]:
    if rig is None:
        low, high = np.fmin.reduce(layout.positions_m), np.fmax.reduce(layout.positions_m)
        margin = np.maximum(_LED_REACH_M, high - low)
    else:
        low, high = np.array(rig.room.origin_m), np.array(rig.room.far_corner_m)
        margin = (high - low) / 2
    return low - margin, high + margin
