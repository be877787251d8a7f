"""Tables of readings, of LEDs and of points, in CSV."""

from collections.abc import Sequence

import numpy as np

from lifilab.core.imu import ImuSamples
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.rig.layout import Layout
from lifilab.storage.cells import HERTZ, METRES, SECONDS, VOLTS, key_of
from lifilab.storage.sheet import Sheet
from lifilab.storage.tables.headings import COORDINATES, Fields, Headings
from lifilab.storage.tables.writer import reading_columns as reading_columns
from lifilab.storage.tables.writer import write_table as write_table
from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.limits import MAX_LEDS, require_within
from lifilab.support.outputs import StrPath

NORMALS = ("nx", "ny", "nz")
_IMU_AXES = ("gx", "gy", "gz", "ax", "ay", "az")
_READING_FIELDS: Fields = {
    **COORDINATES,
    **dict.fromkeys(NORMALS, ()),
    "time_s": ("time", "t"),
    "unix_time_s": (),
}
_IMU_FIELDS: Fields = {"time_s": ("time", "t"), **dict.fromkeys(_IMU_AXES, ())}
_LED_FIELDS: Fields = {
    **COORDINATES,
    **dict.fromkeys(NORMALS, ()),
    "name": ("led", "ledname"),
    "tone_hz": ("tone", "frequency", "freq"),
    "signal": (),
    "gain": (),
    "order": ("lambertianorder",),
}
_UNITS = {**dict.fromkeys("xyz", METRES), "time_s": SECONDS, "tone_hz": HERTZ}
_HIGHEST_LED_M = 100
_LED_TABLE_BYTES = 1_000_000


def read_table(path: StrPath, names: Sequence[str] | None = None) -> Readings:
    """Rows of RSS. The LEDs are `names`, or else the columns of numbers that are nothing else."""
    sheet = Sheet(path)
    headings = Headings(sheet, _READING_FIELDS, names or ())
    names = tuple(headings.likely_leds() if names is None else names)
    leds = _led_columns(sheet, headings, names)
    fields = _fields(headings, _READING_FIELDS)
    if (time := fields.get("time_s")) is not None and not _holds_seconds(headings, time):
        del fields["time_s"]
    marked = {led: headings.named(f"{name}_flags") for led, name in enumerate(names)}
    flagged = {led: place for led, place in marked.items() if place is not None}
    snrs = [place for name in names if (place := headings.named(f"{name}_snr_db")) is not None]
    snrs = snrs if len(snrs) == len(names) else []
    values = _numbers(sheet, headings, [*leds, *fields.values(), *snrs, *flagged.values()])
    rss, known, snr_db, bits = np.split(values, np.cumsum([len(leds), len(fields), len(snrs)]), 1)
    for column, place in zip(rss.T, leds, strict=True):
        if headings.labels[place].unit in VOLTS:
            column *= headings.scale(place, VOLTS)
    columns = _in_si_units(sheet, headings, fields, known)
    flags = _flags(sheet, bits, list(flagged), len(names)) if flagged else None
    if ("x" in columns) != ("y" in columns):
        raise InputError(f"{sheet.path} needs both x and y, but has {headings.listing()}")
    positions, normals = _vectors(columns, "xyz"), _vectors(columns, NORMALS)
    time_s, unix_time_s = columns.get("time_s"), columns.get("unix_time_s")
    return Readings(
        names, rss, flags, positions, time_s, normals, snr_db if snrs else None, unix_time_s
    )


def read_imu(path: StrPath) -> ImuSamples:
    """Columns time_s, gx, gy, gz in rad/s and ax, ay, az in m/s²."""
    sheet = Sheet(path)
    headings = Headings(sheet, _IMU_FIELDS)
    fields = _fields(headings, _IMU_FIELDS)
    if absent := [field for field in _IMU_FIELDS if field not in fields]:
        raise InputError(f"{path} has no column {', '.join(absent)}; it has {headings.listing()}")
    values = _numbers(sheet, headings, list(fields.values()))
    time_s = _in_si_units(sheet, headings, fields, values)["time_s"]
    return ImuSamples(time_s, values[:, 1:4].copy(), values[:, 4:].copy())


def read_points(path: StrPath, *, complete: bool = True) -> FloatArray:
    """(points, 3) in metres, from columns x, y and perhaps z. An absent z is NaN.

    A row that lacks x or y is refused, unless `complete` is false.
    """
    sheet = Sheet(path)
    headings = Headings(sheet, COORDINATES)
    fields = _fields(headings, COORDINATES)
    if not {"x", "y"} <= fields.keys():
        raise InputError(f"{sheet.path} needs columns x and y, but has {headings.listing()}")
    values = _numbers(sheet, headings, list(fields.values()))
    points = _vectors(_in_si_units(sheet, headings, fields, values), "xyz")
    if points is None or (complete and np.isnan(points[:, :2]).any()):
        row = np.isnan(values[:, :2]).any(axis=1).argmax()
        raise InputError(f"{sheet.path}: point {row + 1} lacks its x or y")
    return points


def read_leds(path: StrPath) -> Layout:
    """Columns name, x, y and z; perhaps tone_hz, gain, order and an axis nx, ny, nz."""
    sheet = Sheet(path)
    require_within(sheet.path.stat().st_size, _LED_TABLE_BYTES, "bytes in a table of LEDs")
    headings = Headings(sheet, _LED_FIELDS)
    fields = _fields(headings, _LED_FIELDS)
    if absent := [field for field in ("name", *"xyz") if field not in fields]:
        raise InputError(
            f"{sheet.path} has no column {', '.join(absent)}; a table of LEDs needs name, x, y "
            f"and z, and this has {headings.listing()}"
        )
    rows = list(sheet.text_rows(headings.first))
    names = _led_names(sheet, rows, fields.pop("name"))
    signals = None
    if (place := fields.pop("signal", None)) is not None:
        cells = ("".join(row[place : place + 1]) for _, row in rows)
        signals = tuple(cell or name for cell, name in zip(cells, names, strict=True))
    values = [[sheet.number(*row, place) for place in fields.values()] for row in rows]
    columns = _in_si_units(sheet, headings, fields, np.array(values))
    columns = dict.fromkeys(_LED_FIELDS, np.full(len(names), np.nan)) | columns
    for field in ("tone_hz", "gain", "order"):
        if (columns[field] <= 0).any():
            led = names[(columns[field] <= 0).argmax()]
            raise InputError(f"{sheet.path}: the {field} of LED {led} must be positive")
    if (columns["z"] > _HIGHEST_LED_M).any():
        raise InputError(
            f"{sheet.path}: an LED is {np.nanmax(columns['z']):g} m high; if the coordinates are "
            "not in metres, name the unit in the header, as in 'z (cm)'"
        )
    axes = np.column_stack([columns[field] for field in NORMALS])
    axes[~(np.linalg.norm(axes, axis=1) > 0)] = (0, 0, -1)
    return Layout(
        names=names,
        positions_m=np.column_stack([columns[axis] for axis in "xyz"]),
        axes=axes / np.linalg.norm(axes, axis=1, keepdims=True),
        orders=columns["order"].copy(),
        gains=columns["gain"].copy(),
        tones_hz=columns["tone_hz"].copy(),
        calibrated=not np.isnan(columns["gain"]).any(),
        signals=signals,
    )


def _led_columns(sheet: Sheet, headings: Headings, names: Sequence[str]) -> list[int]:
    require_within(len(names), MAX_LEDS, "LEDs")
    places = {name: headings.named(name) for name in names}
    absent = [name for name, place in places.items() if place is None]
    if absent or not names:
        lack = f"column for LED {', '.join(absent)}" if absent else "columns of RSS"
        raise InputError(f"{sheet.path} has no {lack}; it has {headings.listing()}")
    found = [place for place in places.values() if place is not None]
    for label in (headings.labels[place] for place in found):
        if label.unit.startswith("db"):
            raise InputError(f"{sheet.path}: {label.text!r} is in dB; RSS must be in linear units")
    return found


def _led_names(sheet: Sheet, rows: list[tuple[int, list[str]]], column: int) -> tuple[str, ...]:
    require_within(len(rows), MAX_LEDS, "LEDs")
    names: dict[str, str] = {}
    for line, row in rows:
        name = "".join(row[column : column + 1])
        if name.casefold() in names:
            raise InputError(f"{sheet.path}, line {line}: a second LED is named {name!r}")
        if not key_of(name) or key_of(name) == "total":
            raise InputError(f"{sheet.path}, line {line}: {name!r} is not an LED's name")
        names[name.casefold()] = name
    if not names:
        raise InputError(f"{sheet.path} lists no LEDs")
    return tuple(names.values())


def _holds_seconds(headings: Headings, column: int) -> bool:
    """Not so for a time of day, or for "T (°C)"."""
    return headings.is_numeric(column) and headings.labels[column].unit in ("", *SECONDS)


def _fields(headings: Headings, fields: Fields) -> dict[str, int]:
    return {field: place for field in fields if (place := headings.field(field)) is not None}


def _numbers(sheet: Sheet, headings: Headings, columns: list[int]) -> FloatArray:
    values = sheet.numbers(headings.first, columns, len(headings.labels))
    if not len(values):
        raise InputError(f"{sheet.path} has a header, but no rows")
    return values


def _in_si_units(
    sheet: Sheet, headings: Headings, fields: dict[str, int], values: FloatArray
) -> dict[str, FloatArray]:
    columns = {}
    for (field, place), column in zip(fields.items(), values.T, strict=True):
        if np.isinf(column).any():
            raise InputError(
                f"{sheet.path}: {field} is infinite in row {np.isinf(column).argmax() + 1}"
            )
        if field in _UNITS and headings.labels[place].unit:
            column *= headings.scale(place, _UNITS[field])
        columns[field] = column
    return columns


def _vectors(columns: dict[str, FloatArray], fields: Sequence[str]) -> FloatArray | None:
    if fields[0] not in columns or np.isnan(columns[fields[0]]).all():
        return None
    unknown = np.broadcast_to(np.nan, len(columns[fields[0]]))
    return np.array([columns.get(field, unknown) for field in fields]).T


def _flags(sheet: Sheet, bits: FloatArray, leds: list[int], count: int) -> IntArray:
    bits = np.nan_to_num(bits)
    if bits.min() < 0 or bits.max() > 255:
        raise InputError(f"{sheet.path}: flags must be whole numbers from 0 to 255")
    flags = np.zeros((len(bits), count), np.uint8)
    flags[:, leds] = bits
    return flags
