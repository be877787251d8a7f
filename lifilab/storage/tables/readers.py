"""Tables of LEDs, of points and of an IMU's samples."""

import numpy as np

from lifilab.core.imu import ImuSamples
from lifilab.errors import InputError
from lifilab.rig.layout import Layout
from lifilab.storage.cells import Row, cell_at, key_of
from lifilab.storage.tables.column_map import ColumnMap
from lifilab.storage.tables.table import COORDINATES, NORMALS, TIME, Fields, Table, vectors
from lifilab.storage.units import HERTZ, METRES_PER_S2, RADIANS_PER_S
from lifilab.support.arrays import FloatArray, unit
from lifilab.support.limits import MAX_LEDS, MAX_SIGNALS, require_within
from lifilab.support.outputs import StrPath

_LED_FIELDS: Fields = {
    **COORDINATES,
    **NORMALS,
    "name": ({}, ("led", "ledname")),
    "signal": ({}, ()),
    "tone_hz": (HERTZ, ("tone", "frequency", "freq")),
    "gain": ({}, ()),
    "order": ({}, ("lambertianorder",)),
}
IMU_FIELDS: Fields = {
    **TIME,
    **{f"g{a}": (RADIANS_PER_S, (f"gyro{a}", f"gyr{a}", f"w{a}")) for a in "xyz"},
    **{f"a{a}": (METRES_PER_S2, (f"accel{a}", f"acc{a}")) for a in "xyz"},
}
HIGHEST_CEILING_M = 100  # A z above this is in another unit, or in a site's own frame.
_WIDEST_SPACING_M = 20  # No LED's light reaches a neighbour that is further off.
_LED_TABLE_BYTES = 4_000_000
_GRAVITY_RANGE_M_PER_S2 = (5, 20)  # Where the usual size of a receiver's acceleration lies.


def read_points(path: StrPath, *, complete: bool = True) -> FloatArray:
    """(points, 3) in metres, from columns x, y and perhaps z. An absent z is NaN.

    A row that lacks x or y is refused, unless `complete` is false.
    """
    table = Table(path, COORDINATES)
    table.require_headings("points", "x", "y")
    columns, _ = table.read()
    points, lacking = vectors(columns, "xyz"), np.isnan(columns["x"] + columns["y"])
    if points is None or (complete and lacking.any()):
        raise InputError(f"{path}: point {lacking.argmax() + 1} lacks its x or y")
    return points


def read_imu(path: StrPath, columns: ColumnMap | None = None) -> ImuSamples:
    """Columns time_s, gx, gy, gz in rad/s and ax, ay, az in m/s², or in units that they name."""
    table = Table(path, IMU_FIELDS, columns)
    table.require_headings("an IMU's samples", *IMU_FIELDS)
    fields, _ = table.read()
    values = np.column_stack(list(fields.values()))
    time_s, gyro, accel = fields["time_s"], values[:, 1:4].copy(), values[:, 4:].copy()
    if (lacking := np.isnan(values).any(axis=1)).any():
        raise InputError(f"{path}: row {lacking.argmax() + 1} lacks a value")
    if (backwards := np.diff(time_s) < 0).any():
        raise InputError(f"{path}: the time goes back in row {backwards.argmax() + 2}")
    usual, (low, high) = np.median(np.linalg.norm(accel, axis=1)), _GRAVITY_RANGE_M_PER_S2
    if not low < usual < high:
        raise InputError(
            f"{path}: the accelerations are about {usual:.3g}, not 9.8 m/s². They must include "
            "gravity; if they are in another unit, name it in the header, as in 'ax (g)'"
        )
    return ImuSamples(time_s, gyro, accel)


def read_leds(path: StrPath, columns: ColumnMap | None = None) -> Layout:
    """Columns name, x, y and z in metres; perhaps signal, tone_hz, gain, order and nx, ny, nz."""
    table = Table(path, _LED_FIELDS, columns)
    require_within(table.path.stat().st_size, _LED_TABLE_BYTES, "bytes in a table of LEDs")
    table.require_headings("LEDs", "name", *"xyz")
    rows = list(table.sheet.text_rows(table.first))
    names = _led_names(table, rows)
    numbers = {
        field: np.array([table.sheet.number(line, row, place) for line, row in rows])
        for field, place in table.places.items()
        if field not in ("name", "signal")
    }
    found = {field: np.full(len(names), np.nan) for field in _LED_FIELDS}
    found |= table.in_si_units(numbers)
    for field in ("tone_hz", "gain", "order"):
        if (found[field] <= 0).any():
            led = names[(found[field] <= 0).argmax()]
            raise InputError(f"{path}: the {field} of LED {led} must be positive")
    positions_m = np.column_stack([found[axis] for axis in "xyz"])
    _require_metres(positions_m, path)
    axes = np.column_stack([found[field] for field in NORMALS])
    axes[~(np.linalg.norm(axes, axis=1) > 0)] = (0, 0, -1)
    return Layout(
        names=names,
        positions_m=positions_m,
        axes=unit(axes),
        orders=found["order"],
        gains=found["gain"],
        tones_hz=found["tone_hz"],
        calibrated=not np.isnan(found["gain"]).any(),
        signals=_signals(table, rows, names),
    )


def _led_names(table: Table, rows: list[tuple[int, Row]]) -> tuple[str, ...]:
    require_within(len(rows), MAX_LEDS, "LEDs")
    names: dict[str, str] = {}
    for line, row in rows:
        name = cell_at(row, table.places["name"])
        if any(row[len(table.labels) :]):
            raise InputError(f"{table.path}, line {line}: it has more cells than the header")
        if name.casefold() in names:
            raise InputError(f"{table.path}, line {line}: a second LED is named {name!r}")
        if not key_of(name) or key_of(name) == "total":
            raise InputError(f"{table.path}, line {line}: {name!r} is not an LED's name")
        names[name.casefold()] = name
    if not names:
        raise InputError(f"{table.path} lists no LEDs")
    return tuple(names.values())


def _signals(
    table: Table, rows: list[tuple[int, Row]], names: tuple[str, ...]
) -> tuple[str, ...] | None:
    """An empty cell means the LED's own name. "t1" is the same signal as "T1"."""
    if "signal" not in table.places:
        return None
    cells = (cell_at(row, table.places["signal"]) for _, row in rows)
    signals = [cell or name for cell, name in zip(cells, names, strict=True)]
    spellings = {signal.casefold(): signal for signal in reversed(signals)}
    require_within(len(spellings), MAX_SIGNALS, "signals")
    return tuple(spellings[signal.casefold()] for signal in signals)


def _require_metres(positions_m: FloatArray, path: StrPath) -> None:
    """High LEDs may be in a site's own frame. If they are far apart too, the unit is wrong."""
    known = positions_m[np.isfinite(positions_m).all(axis=1)]
    if len(known) < 2 or known[:, 2].max() <= HIGHEST_CEILING_M:
        return
    distances = np.linalg.norm(known[1:] - known[0], axis=1)
    if (nearest := distances.min(where=distances > 0, initial=np.inf)) > _WIDEST_SPACING_M:
        raise InputError(
            f"{path}: an LED is {known[:, 2].max():g} m high, and {nearest:.0f} m from the next; "
            "if the coordinates are not in metres, name the unit in the header, as in 'z (cm)'"
        )
