"""Logs of outside trackers: Motive, Vicon and Qualisys exports, TUM files and plain tables."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from lifilab.core.truth_log import TruthLog
from lifilab.errors import InputError
from lifilab.storage.cells import cell_at, is_number, key_of
from lifilab.storage.sheet import Sheet
from lifilab.storage.tables.column_map import ColumnMap
from lifilab.storage.tables.table import COORDINATES, Fields, Table, open_table, vectors
from lifilab.storage.units import METRES, RADIANS, SECONDS, Label, unit_of
from lifilab.support.arrays import FloatArray
from lifilab.support.outputs import StrPath

_QUATERNION = ("qx", "qy", "qz", "qw")
_FIELDS: Fields = {
    "time_s": (SECONDS, ("time", "t", "timestamp", "stamp", "unixtime", "unixtimes")),
    **{
        axis: (METRES, (*others, f"t{axis}", f"p{axis}"))
        for axis, (_, others) in COORDINATES.items()
    },
    **dict.fromkeys(_QUATERNION, ({}, ())),
    "yaw": (RADIANS, ("heading", "theta")),
}
_TUM_COLUMNS = ("time_s", "x", "y", "z", *_QUATERNION)
_VICON_TRACKS = ("objects", "segments", "trajectories")  # The sections that hold positions.
_Y_UP_TO_Z_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
_UNIX_NOW_S = 1.7e9  # Near enough to tell seconds from milliseconds for centuries.
_UNIT_TOLERANCE = 0.05  # How far rounding may take a quaternion's length from 1.


def read_truth_log(
    path: StrPath, body: str | int | None = None, columns: ColumnMap | None = None
) -> TruthLog:
    """One body's track, in seconds and metres, without the frames in which it was lost.

    `body` is a name, or a number from 1, where the log has several. `columns` says what a plain
    table's columns hold, as for `read_table`: time_s, x, y, and perhaps z, yaw or qx, qy, qz, qw.
    """
    sheet = open_table(Path(path))
    read_export = export_reader(sheet)
    log = read_export(sheet, body) if read_export else _plain(sheet, columns)
    seen = np.isfinite(log.time_s + log.positions_m[:, :2].sum(axis=1))
    if np.isfinite(log.positions_m[:, 2]).any():
        seen &= np.isfinite(log.positions_m[:, 2])
    if log.rotations is not None:
        seen &= np.isfinite(log.rotations).all(axis=(1, 2))
    rows = np.flatnonzero(seen)
    if len(rows) < 2:
        raise InputError(f"{path} has fewer than two rows with a time and a position")
    steps = np.diff(log.time_s[rows], prepend=-np.inf)
    if (steps < 0).any():
        raise InputError(f"{path}: the time goes back in row {rows[(steps < 0).argmax()] + 1}")
    rows = rows[steps > 0]
    rotations = None if log.rotations is None else log.rotations[rows]
    return TruthLog(log.time_s[rows], log.positions_m[rows], rotations)


def export_reader(sheet: Sheet) -> Callable[[Sheet, str | int | None], TruthLog] | None:
    """The reader for a motion-capture program's own export; None for any other table."""
    keys = [key_of(row[0]) for row in sheet.rows]
    if keys[0] == "formatversion":
        return _motive
    if keys[0] in (*_VICON_TRACKS, "devices", "joints", "modeloutputs"):
        return _vicon
    return _qualisys if {"noofframes", "frequency"} <= set(keys) else None


def _plain(sheet: Sheet, columns: ColumnMap | None) -> TruthLog:
    table = Table(sheet, _FIELDS, columns)
    headed = table.has_header and not sheet.rows[table.first - 1][0].startswith("#")
    if not (columns or headed or "x" in table.places) and len(sheet.rows[-1]) == len(_TUM_COLUMNS):
        table = Table(sheet.from_row(table.first), _FIELDS, _TUM_COLUMNS)
    table.require("time_s", "x", "y")
    clock = table.places["time_s"]
    if written := not table.is_numeric(clock):
        del table.places["time_s"]
    fields, _ = table.read()
    time_s = _written_times(table, clock) if written else fields["time_s"]
    if not table.labels[clock].unit and (largest := np.fmax.reduce(time_s)) > 100 * _UNIX_NOW_S:
        time_s = time_s / 1000 ** round(math.log(largest / _UNIX_NOW_S, 1000))
    rotations = None
    if (quaternions := vectors(fields, _QUATERNION)) is not None:
        table.require(*_QUATERNION)
        rotations = _from_quaternions(quaternions, table.path)
    elif (yaw := vectors(fields, ["yaw"])) is not None:
        if not table.labels[table.places["yaw"]].unit and np.nanmedian(np.abs(yaw)) > 4 * math.pi:
            raise InputError(f"{table.path}: if its yaw is in degrees, head it 'yaw (deg)'")
        rotations = _from_vectors(yaw * (0, 0, 1))
    positions = vectors(fields, "xyz")
    if positions is None:
        raise InputError(f"{table.path} has no positions")
    return TruthLog(time_s, positions, rotations)


def _written_times(table: Table, column: int) -> FloatArray:
    """Seconds from times of day, or from ISO dates with times."""
    import pandas as pd

    cells = [cell_at(row, column) for _, row in table.sheet.text_rows(table.first)]
    cells = [cell.replace(",", ".") for cell in cells]
    try:
        if re.fullmatch(r"\d+:\d\d:[\d.]+", cells[0]):
            return np.unwrap(pd.to_timedelta(cells).total_seconds(), period=86_400)
        since = pd.to_datetime(cells, format="ISO8601", utc=True) - pd.Timestamp(0, tz="UTC")
    except ValueError as error:
        raise InputError(
            f"{table.path}: times must be seconds, or written as 10:30:01.25 or "
            f"2026-03-02 10:30:01.25; the first is {cells[0]!r}"
        ) from error
    return np.asarray(since.total_seconds())


def _motive(sheet: Sheet, body: str | int | None) -> TruthLog:
    """Rows of type, name, quantity and axis head each column. Motive's y is up."""
    top = sheet.rows[0]
    stated = dict(zip(map(key_of, top[::2]), top[1::2], strict=False))
    header = _row_starting(sheet, "frame")
    axes, quantities = sheet.rows[header], sheet.rows[header - 1]
    above = {key_of(cell_at(row, 1)): row for row in sheet.rows[:header]}
    untitled = [row for row in sheet.rows[1:header] if not any(row[:2])] + [[], []]
    kinds, names = above.get("type", untitled[0]), above.get("name", untitled[1])
    bodies: dict[str, dict[str, list[int]]] = {}
    rigid = {at for at, kind in enumerate(kinds) if key_of(kind) == "rigidbody"}
    for column in sorted(rigid) or range(2, len(axes)):
        quantity = key_of(cell_at(quantities, column))
        bodies.setdefault(cell_at(names, column), {}).setdefault(quantity, []).append(column)
    own = list(bodies.values())[_body_place(list(bodies), body, sheet.path)]
    if len(own.get("position", ())) != 3:
        raise InputError(f"{sheet.path} was exported without positions")
    values = np.column_stack(
        sheet.numbers(header + 1, [1, *own["position"], *own.get("rotation", ())])
    )
    scale = Label("Position", "", unit_of(stated.get("lengthunits", ""))).scale(METRES, sheet.path)
    turns, rotations = values[:, 4:], None
    if turns.shape[1] == 4:
        rotations = _Y_UP_TO_Z_UP @ _from_quaternions(turns, sheet.path)
    elif turns.shape[1] == 3:
        rotations = _Y_UP_TO_Z_UP
        # The columns stay X, Y and Z, whichever order the turns are made in.
        for axis in stated.get("rotationtype", "XYZ").upper():
            rotations = rotations @ _from_vectors(np.radians(turns) * [a == axis for a in "XYZ"])
    return TruthLog(values[:, 0], scale * values[:, 1:4] @ _Y_UP_TO_Z_UP.T, rotations)


def _vicon(sheet: Sheet, body: str | int | None) -> TruthLog:
    """A section of objects or of markers: its rate, then rows of names, axes and units."""
    with sheet.open() as file:
        parts = re.split(r'(?m)^"?([A-Za-z][A-Za-z ]*)"?[,;\t ]*$', file.read())
    texts = dict(zip(map(key_of, parts[1::2]), parts[2::2], strict=True))
    if not (text := next((texts[name] for name in _VICON_TRACKS if name in texts), "")):
        raise InputError(f"{sheet.path} has no section of objects, segments or trajectories")
    sheet = Sheet(sheet.path, text)
    header = _row_starting(sheet, "frame")
    names, axes, units = (cells for cells in [*sheet.rows, []][header - 1 : header + 2])
    starts = [column for column, name in enumerate(names) if name]
    labels = [re.sub(r"^Global Angle (\(.*\) )?", "", names[column]) for column in starts]
    place = _body_place(labels, body, sheet.path)
    span = range(starts[place], [*starts, len(axes)][place + 1])
    own = {cell_at(axes, column).upper(): column for column in reversed(span)}
    place_columns = [own.get(f"T{axis}", own.get(axis, -1)) for axis in "XYZ"]
    if min(place_columns) < 0:
        raise InputError(f"{sheet.path} was exported without positions")
    turn_columns = [own[axis] for axis in ("RX", "RY", "RZ", "RW") if axis in own]
    values = np.column_stack(sheet.numbers(header + 2, [0, *place_columns, *turn_columns]))

    def scale(column: int, known: dict[str, float]) -> float:
        return Label(axes[column], "", unit_of(cell_at(units, column))).scale(known, sheet.path)

    rotations = None
    if len(turn_columns) == 4:
        rotations = _from_quaternions(values[:, 4:], sheet.path)
    elif len(turn_columns) == 3:
        rotations = _from_vectors(scale(turn_columns[0], RADIANS) * values[:, 4:])
    time_s = (values[:, 0] - 1) / _rate_hz(sheet, sheet.rows[0][0])
    return TruthLog(time_s, scale(place_columns[0], METRES) * values[:, 1:4], rotations)


def _qualisys(sheet: Sheet, body: str | int | None) -> TruthLog:
    """Millimetres, perhaps after a frame and a time. A lost body is at the origin.

    A body has X, Y, Z, three angles, a residual, and its rotation matrix column by column.
    """
    stated = {key_of(row[0]): row[1:] for row in sheet.rows if not is_number(row[0])}
    size = 16 if "bodynames" in stated else 3
    names = [name for name in stated.get("bodynames") or stated.get("markernames", []) if name]
    place = _body_place(names, body, sheet.path)
    first = next((at for at, row in enumerate(sheet.rows) if is_number(row[0])), len(sheet.rows))
    filled = sorted({at for row in sheet.rows[first:] for at, cell in enumerate(row) if cell})
    if (leading := len(filled) - size * len(names)) not in (0, 2):
        raise InputError(f"{sheet.path} has {len(filled)} columns, not {size} for each body")
    values = np.column_stack(
        sheet.numbers(first, filled[leading + size * place :][:size] + filled[1:leading])
    )
    rate_hz = _rate_hz(sheet, cell_at(stated["frequency"], 0))
    time_s = values[:, -1] if leading else np.arange(len(values)) / rate_hz
    positions = np.where(values[:, :3].any(axis=1, keepdims=True), values[:, :3] / 1000, np.nan)
    rotations = values[:, 7:16].reshape(-1, 3, 3).swapaxes(1, 2) if size == 16 else None
    return TruthLog(time_s, positions, rotations)


def _body_place(names: Sequence[str], wanted: str | int | None, path: Path) -> int:
    """Vicon's "Robot:Robot" is also plain "Robot"."""
    if len(names) == 1 and wanted is None:
        return 0
    for spellings in (names, [name.split(":")[-1] for name in names]):
        if (keys := list(map(key_of, spellings))).count(key_of(str(wanted))) == 1:
            return keys.index(key_of(str(wanted)))
    if str(wanted).isdecimal() and 0 < int(str(wanted)) <= len(names):
        return int(str(wanted)) - 1
    lack = "say which carries the receiver" if wanted is None else f"none is {wanted!r}"
    raise InputError(f"{path} tracks {', '.join(names) or 'nothing'}; {lack}", setting="body")


def _row_starting(sheet: Sheet, key: str) -> int:
    rows = sheet.rows
    found = next((at for at, row in enumerate(rows) if at > 1 and key_of(row[0]) == key), None)
    if found is None:
        raise InputError(f"{sheet.path} lacks its row of headings; export it with its header")
    return found


def _rate_hz(sheet: Sheet, cell: str) -> float:
    if not is_number(cell) or not (rate_hz := float(cell.replace(",", "."))) > 0:
        raise InputError(f"{sheet.path}: its frame rate, {cell!r}, is not a positive number")
    return rate_hz


def _from_quaternions(xyzw: FloatArray, path: Path) -> FloatArray:
    """(rows, 3, 3), with NaN where a quaternion is missing or zero."""
    from scipy.spatial.transform import Rotation

    lengths = np.linalg.norm(xyzw, axis=1)
    known = lengths > 0
    if (wrong := known & (np.abs(lengths - 1) > _UNIT_TOLERANCE)).any():
        raise InputError(f"{path}: row {wrong.argmax() + 1} does not hold a unit quaternion")
    matrices = np.full((len(xyzw), 3, 3), np.nan)
    matrices[known] = Rotation.from_quat(xyzw[known]).as_matrix()
    return matrices


def _from_vectors(turns_rad: FloatArray) -> FloatArray:
    """(rows, 3, 3) from rotation vectors, with NaN where one is missing."""
    from scipy.spatial.transform import Rotation

    matrices = Rotation.from_rotvec(np.nan_to_num(turns_rad, posinf=0, neginf=0)).as_matrix()
    return np.where(np.isfinite(turns_rad.sum(axis=1))[:, None, None], matrices, np.nan)
