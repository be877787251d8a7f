"""Readings from a table or a recording, with what is known of the LEDs."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.rig.files import load_rig
from lifilab.rig.layout import Layout
from lifilab.rig.rig import Rig
from lifilab.storage.kinds import container_of, is_own_file
from lifilab.storage.tables.column_map import ColumnMap
from lifilab.storage.tables.readers import HIGHEST_CEILING_M, read_leds
from lifilab.storage.tables.readings import DECIBEL_ADVICE, read_table
from lifilab.support.arrays import FloatArray
from lifilab.support.outputs import StrPath

_TYPOS = 0.2  # The share of rows that may be mistyped. More than that is a wrong unit.
_LED_REACH_M = 10.0  # How far beyond the outermost LEDs a receiver may be, if no room is known.


class Data(NamedTuple):
    """Readings, with the LEDs and the rig behind them where those are known."""

    readings: Readings
    layout: Layout | None
    rig: Rig | None


def load_data(
    path: StrPath | Sequence[StrPath],
    rig: StrPath | Rig | None = None,
    leds: StrPath | None = None,
    names: Sequence[str] | None = None,
    columns: ColumnMap | None = None,
) -> Data:
    """Readings from a recording or a table, or from several, one after another.

    The LEDs are those of `rig`, of the table `leds` or of the recording; `names` picks some
    columns of RSS. `columns` says what a table's columns hold, as for `read_table`.
    """
    if rig is not None and leds is not None:
        raise InputError("give a rig or a table of LEDs, not both")
    paths = [path] if isinstance(path, str | PathLike) else list(path)
    if not paths:
        raise InputError("give a recording or a table")
    layout, bench = None if leds is None else read_leds(leds), None
    if rig is not None:
        bench = load_rig(rig)
        layout = bench.layout()
    recorded = {at: found for at, one in enumerate(paths) if (found := _read_with_rig(one))}
    if layout is None and recorded:
        bench = _shared_rig({paths[at]: own for at, (_, own) in recorded.items()})
        layout = bench.layout()
    wanted, parts = names or (layout.columns if layout else None), []
    for at, one in enumerate(paths):
        if at in recorded:
            parts.append(_first_receiver(*recorded[at], wanted).select(wanted or ()))
        else:
            readings = read_table(one, wanted, columns)
            _require_linear(readings, one)
            parts.append(_inside(readings, layout, bench, one))
        wanted = parts[0].names
    return Data(parts[0] if len(parts) == 1 else _joined(parts), layout, bench)


def _read_with_rig(path: StrPath) -> tuple[Readings, Rig] | None:
    """A recording or its MATLAB export. None for a table."""
    if not is_own_file(path):
        return None
    if container_of(path) == "mat":
        from lifilab.storage.recordings.matlab import read_mat

        return read_mat(Path(path))
    from lifilab.storage.recordings.recording import Recording

    with Recording(path) as recording:
        return recording.readings(), recording.rig


def _first_receiver(readings: Readings, rig: Rig, wanted: Sequence[str] | None) -> Readings:
    """Of several receivers, the first stands for the rig, unless the others' columns are wanted."""
    if len(rig.receivers) < 2 or set(wanted or ()) <= set(readings.names):
        return readings
    return readings.of_receiver(list(rig.signals), next(iter(rig.receivers.values())))


def _require_linear(readings: Readings, path: StrPath) -> None:
    if np.fmax.reduce(readings.rss, axis=None) < 0:
        raise InputError(
            f"{path}: all its RSS is negative, as if in dB. {DECIBEL_ADVICE}", setting="columns"
        )


def _shared_rig(rigs: Mapping[StrPath, Rig]) -> Rig:
    (first, rig), *others = rigs.items()
    for path, other in others:
        alike = (other.tones_hz, other.duties) == (rig.tones_hz, rig.duties)
        places_m = other.layout().positions_m, rig.layout().positions_m
        if not (alike and np.array_equal(*places_m, equal_nan=True)):
            raise InputError(
                f"{first} and {path} were recorded under LEDs with other places, tones or duties; "
                "to join them all the same, give the rig to use",
                setting="rig",
            )
    return rig


def _joined(parts: list[Readings]) -> Readings:
    """What only some of the parts have is unknown in the others, and flags are clear."""
    joined = {}
    for field in (field.name for field in fields(Readings) if field.name != "names"):
        columns = [getattr(part, field) for part in parts]
        if (like := next((column for column in columns if column is not None), None)) is not None:
            fill = like.dtype.type(0) if field == "flags" else np.nan
            blanks = (np.full((len(part), *like.shape[1:]), fill) for part in parts)
            filled = [b if c is None else c for c, b in zip(columns, blanks, strict=True)]
            joined[field] = np.concatenate(filled)
    return Readings(parts[0].names, **joined)


def _inside(readings: Readings, layout: Layout | None, rig: Rig | None, path: StrPath) -> Readings:
    """Refuses a survey far outside the room. A few such rows are named, and lose their place."""
    positions = readings.positions_m
    if positions is None or layout is None:
        return readings
    if np.isnan(positions[:, 2]).all() and (layout.positions_m[:, 2] > HIGHEST_CEILING_M).any():
        raise InputError(
            f"{path} has no z, and the LEDs are over {HIGHEST_CEILING_M} m up. Add the receiver's "
            "z in their frame or, if they are not in metres, name the unit, as in 'z (cm)'"
        )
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
            "unit in the header, as in 'x (cm)', or give the columns as 'xyz (cm)'",
            setting="columns",
        )
    others = f", as is that of row {', '.join(map(str, rows[1:9] + 1))}" if len(rows) > 1 else ""
    logging.getLogger(__name__).warning("%s; its position is left out%s", fault, others)
    return replace(readings, positions_m=np.where(outside[:, None], np.nan, positions))


def _bounds(layout: Layout, rig: Rig | None) -> tuple[FloatArray, FloatArray]:
    if rig is None:
        low, high = np.fmin.reduce(layout.positions_m), np.fmax.reduce(layout.positions_m)
        margin = np.maximum(_LED_REACH_M, high - low)
    else:
        low, high = np.array(rig.room.origin_m), np.array(rig.room.far_corner_m)
        margin = (high - low) / 2
    return low - margin, high + margin
