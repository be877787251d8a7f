"""Working out how a scope's text export is laid out, from its first rows.

Makers differ in four things: what stands above the samples, whether settings stand beside them,
whether each channel has its own time column, and whether there is a time column at all.
"""

import re
from dataclasses import dataclass
from itertools import pairwise, zip_longest

import numpy as np

from lifilab.errors import InputError
from lifilab.storage.cells import (
    HERTZ,
    SECONDS,
    UNITS,
    VOLTS,
    Label,
    is_number,
    is_text,
    key_of,
    parse_label,
    to_number,
    unit_of,
)
from lifilab.storage.sheet import Row, Sheet
from lifilab.support.arrays import FloatArray

_TIME_NAMES = {"time", "t", "second", "seconds", "s", "timestamp"}
_INDEX_NAMES = {"sequence", "index", "nr", "no", "n", "sample", "samples", "point", "id"}
_AXIS_NAMES = {"", "x", "xaxis", "source", "channel"}
_UNIT_WORDS = {*UNITS, "sequence", "value", "ampere", "amp", "a", "watt", "w", "ampl", "unit"}
_INTERVAL_KEYS = (
    "increment",
    "tinc",
    "xinc",
    "sampleinterval",
    "timeinterval",
    "sampleperiod",
    "dt",
)
_RATE_KEYS = ("samplerate", "samplingrate", "sampleratehz", "fs")
_START_KEYS = ("start", "t0", "xorg")
_LENGTH_KEYS = ("recordlength", "points")
_QUANTITY = re.compile(
    r"(?:[A-Za-z]\w*\s*:\s*)?([-+]?[\d.,]+(?:e[-+]?\d+)?)\s*(\S*)", re.IGNORECASE
)
_MOST_COLUMNS = 128
_RATE_UNITS = {**HERTZ, "ksa/s": 1e3, "msa/s": 1e6, "gsa/s": 1e9}


@dataclass(frozen=True)
class ExportChannel:
    """`time_column` holds seconds times `time_scale`, or with `indexed` the samples' numbers."""

    name: str
    column: int
    volts_per_unit: float
    time_column: int | None
    time_scale: float
    indexed: bool


@dataclass(frozen=True)
class ExportLayout:
    """The samples start at `sheet.rows[first]`. The other values are None unless stated."""

    first: int
    width: int
    channels: list[ExportChannel]
    interval_s: float | None
    start_s: float | None
    length: float | None


def find_layout(sheet: Sheet) -> ExportLayout:
    columns = _numeric_columns(sheet.rows)
    full = (at for at, row in enumerate(sheet.rows) if all(map(is_number, _cells(row, columns))))
    first = next(full, None)
    if not columns or first is None:
        raise InputError(f"{sheet.path} is not a waveform: it has no columns of samples")
    if len(columns) > _MOST_COLUMNS:
        raise InputError(f"{sheet.path} has {len(columns):,} columns; put one sample in each row")
    above = [row for row in sheet.rows[:first] if not is_number(_cells(row, columns)[0])]
    labels = _labels(above, columns)
    if {"x", "y"} <= {key_of(label.name) for label in labels} and len(labels) > 2:
        raise InputError(f"{sheet.path} is a table with coordinates, not a waveform")
    settings = _settings(
        above + [row for row in sheet.rows[first:] if any(map(is_text, row))], above
    )
    rate_hz = _quantity(settings, _RATE_KEYS, _RATE_UNITS)
    return ExportLayout(
        first=first,
        width=max(map(len, sheet.rows[first:])),
        channels=_channels(sheet, first, columns, labels),
        interval_s=_quantity(settings, _INTERVAL_KEYS, SECONDS)
        or (1 / rate_hz if rate_hz else None),
        start_s=_quantity(settings, _START_KEYS, SECONDS),
        length=_quantity(settings, _LENGTH_KEYS, {}),
    )


def steady_step(values: FloatArray) -> float | None:
    """The step of a column that rises evenly, as times and indices do."""
    if len(values) < 3:
        return None
    step = float(values[-1] - values[0]) / (len(values) - 1)
    return step if step > 0 and (np.abs(np.diff(values) - step) < step / 2).mean() > 0.9 else None


def _cells(row: Row, columns: list[int]) -> Row:
    return [row[column] if column < len(row) else "" for column in columns]


def _numeric_columns(rows: list[Row]) -> list[int]:
    tail = [row for row in rows if any(map(is_number, row))]
    tail = tail[-max(1, len(tail) // 3) :]
    columns = enumerate(zip_longest(*tail, fillvalue=""))
    return [at for at, cells in columns if 2 * sum(map(is_number, cells)) > len(tail)]


def _labels(above: list[Row], columns: list[int]) -> list[Label]:
    """From a row of names, a row of units under it, or either alone."""
    blank = [""] * len(columns)
    names, units = ([blank, blank] + [_cells(row, columns) for row in above])[-2:]
    if not all(unit_of(cell) in _UNIT_WORDS for cell in units if cell):
        names, units = units, blank
    elif len(columns) > 1 and key_of(parse_label(names[0]).name) not in _AXIS_NAMES | _TIME_NAMES:
        names = blank
    return [parse_label(name, unit) for name, unit in zip(names, units, strict=True)]


def _channels(
    sheet: Sheet, first: int, columns: list[int], labels: list[Label]
) -> list[ExportChannel]:
    rows = [
        cells for row in sheet.rows[first:] if all(map(is_number, cells := _cells(row, columns)))
    ]
    values = np.array([[float(c.replace(",", ".").replace("−", "-")) for c in row] for row in rows])
    channels: list[ExportChannel] = []
    axis: tuple[int | None, float, bool] = (None, 1.0, False)
    for place, (column, label) in enumerate(zip(columns, labels, strict=True)):
        leads_block = place + 1 < len(columns) and column - 1 not in columns
        kind = _axis_kind(label, values[:, place], leads_block) if len(columns) > 1 else None
        if kind is None:
            name = label.name or _source_beside(sheet.rows, column) or str(len(channels) + 1)
            channels.append(ExportChannel(name, column, VOLTS.get(label.unit, 1.0), *axis))
        elif kind == "time" or axis[0] is None:
            axis = column, SECONDS.get(label.unit, 1.0), kind == "index"
    if not channels:
        raise InputError(f"{sheet.path} is not a waveform: it has times, but no samples")
    if channels[0].time_column is None:  # The times are to the right of the samples, if anywhere.
        channels = [ExportChannel(c.name, c.column, c.volts_per_unit, *axis) for c in channels]
    return channels


def _axis_kind(label: Label, values: FloatArray, leads_block: bool) -> str | None:
    """A column is "time", "index" or, for samples, None."""
    name, step = key_of(label.name), steady_step(values)
    if label.unit == "sequence" or (name in _INDEX_NAMES and step):
        return "index"
    if label.unit in SECONDS or name in _TIME_NAMES:
        return "time"
    if leads_block and (step or name in _AXIS_NAMES - {""}):
        return "index" if step == 1 else "time"
    return None


def _source_beside(rows: list[Row], column: int) -> str:
    """Tektronix names a channel among the settings, in the columns to the left of its times."""
    if column < 4:
        return ""
    pairs = (_cells(row, [column - 4, column - 3]) for row in rows)
    return next((value for key, value in pairs if key_of(key) == "source"), "")


def _settings(rows: list[Row], above: list[Row]) -> dict[str, str]:
    """Each key with the quantity after it in its cell, beside it or below it."""
    pairs = []
    for row in rows:
        pairs += [(*re.split("[=:]", cell, maxsplit=1), "")[:2] for cell in row]
        pairs += pairwise(row)
    for upper, lower in pairwise(above):
        pairs += zip(upper, lower, strict=False)
    found = [(key, value.strip()) for key, value in pairs if _QUANTITY.fullmatch(value.strip())]
    return {key_of(parse_label(key).name): value for key, value in reversed(found)}


def _quantity(
    settings: dict[str, str], keys: tuple[str, ...], units: dict[str, float]
) -> float | None:
    for key in keys:
        match = _QUANTITY.fullmatch(settings.get(key, ""))
        if match and is_number(match[1]):
            return to_number(match[1], "," if "," in match[1] else ".") * units.get(
                unit_of(match[2]), 1
            )
    return None
