"""A table with named columns: which row is its header, and what each column holds."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NoReturn

import numpy as np

from lifilab.errors import InputError
from lifilab.storage.cells import Row, cell_at, is_comment, is_number, is_text, is_word, key_of
from lifilab.storage.kinds import ARRAY_CONTAINERS, container_of
from lifilab.storage.sheet import Sheet, open_sheet
from lifilab.storage.tables.array_tables import array_sheet
from lifilab.storage.tables.column_map import EXAMPLES, ColumnMap, ColumnMapping, listing
from lifilab.storage.units import METRES, SECONDS, Units, parse_label
from lifilab.support.arrays import FloatArray
from lifilab.support.outputs import StrPath

Fields = Mapping[str, tuple[Units, Sequence[str]]]
"""Each column that a reader knows, with its units and the other names that it goes by."""

COORDINATES: Fields = {
    axis: (METRES, (f"pos{axis}", f"{axis}pos", f"position{axis}", f"{axis}position", *others))
    for axis, others in (("x", ()), ("y", ()), ("z", ("height",)))
}
NORMALS: Fields = dict.fromkeys(("nx", "ny", "nz"), ({}, ()))
TIME: Fields = {"time_s": (SECONDS, ("time", "t"))}
_MOST_TITLE_ROWS = 60


class Table:
    """The columns have `labels`, and the data starts at `sheet.rows[first]`.

    `places` has the column of each of `fields` that is present. `signals` are the names of the
    columns of RSS, where known: none of those is taken for a field.
    """

    def __init__(
        self,
        source: StrPath | Sheet,
        fields: Fields,
        columns: ColumnMap | None = None,
        signals: Sequence[str] = (),
    ) -> None:
        self.sheet = source if isinstance(source, Sheet) else open_table(Path(source), signals)
        self.path, self._fields = self.sheet.path, fields
        self.mapping = ColumnMapping(columns, signals, self.path)
        known = {key for field, (_, others) in fields.items() for key in (key_of(field), *others)}
        known |= {key_of(name) for name in signals if not is_number(name)} | self.mapping.headings
        self.first, names, units = _header(self.sheet, known)
        self.has_header = any(names)
        labels = [parse_label(*pair) for pair in zip_longest(names, units, fillvalue="")]
        self.labels = self.mapping.apply(labels)
        self._spellings: list[dict[str, list[int]]] = [{}, {}, {}, {}]
        for column, label in enumerate(self.labels):
            spelled = (fold(text) for fold in (str.casefold, key_of) for text in label[:2])
            for found, spelling in zip(self._spellings, spelled, strict=True):
                found.setdefault(spelling, []).append(column)
        taken = {name.casefold() for name in signals}
        places = {field: self._place(field, taken) for field in fields}
        self.places = {field: place for field, place in places.items() if place is not None}

    def named(self, name: str) -> int | None:
        """The column of this name, whatever its letter case or unit; failing that, its spacing."""
        spelled = (fold(name) for fold in (str.casefold, str.casefold, key_of, key_of))
        found = (known.get(text) for known, text in zip(self._spellings, spelled, strict=True))
        return self._only(next(filter(None, found), []), name)

    def sample(self, column: int) -> list[str]:
        """Some of a column's first cells."""
        rows = self.sheet.rows[self.first :]
        return [cell_at(row, column) for row in rows[:: len(rows) // 16 + 1]]

    def is_numeric(self, column: int) -> bool:
        """Whether a column starts with at least as many numbers as words."""
        cells = self.sample(column)
        return sum(map(is_number, cells)) >= sum(map(is_word, cells))

    def require(self, *fields: str) -> None:
        """Refuse the table unless it has these fields."""
        if absent := [field for field in fields if field not in self.places]:
            self.refuse(f"has no column {', '.join(absent)}")

    def require_headings(self, what: str, *fields: str) -> None:
        """`require`, for a table that commands read beside the one whose columns they can map."""
        if absent := [field for field in fields if field not in self.places]:
            raise InputError(
                f"{self.path} has no column {', '.join(absent)}; a table of {what} needs the "
                f"headings {', '.join(fields)}, and this has {listing(self.labels)}"
            )

    def refuse(self, lack: str) -> NoReturn:
        """Refuse the table for a column that it lacks, and show how to name it."""
        lack = lack if self.has_header or self.mapping else "has no header row"
        raise InputError(
            f"{self.path} {lack}; it has {listing(self.labels)}. Name the columns {EXAMPLES}",
            setting="columns",
        )

    def read(self, others: Sequence[int] = ()) -> tuple[dict[str, FloatArray], list[FloatArray]]:
        """The fields in SI units, and the columns `others` as they are. Each is (rows,)."""
        wanted = [*self.places.values(), *others]
        values = self.sheet.numbers(self.first, wanted, len(self.labels))
        if not len(values[0]):
            raise InputError(f"{self.path} has a header, but no rows")
        fields = dict(zip(self.places, values, strict=False))
        return self.in_si_units(fields), values[len(fields) :]

    def in_si_units(self, fields: dict[str, FloatArray]) -> dict[str, FloatArray]:
        """The same fields, scaled in place."""
        for field, column in fields.items():
            if np.isinf(column).any():
                row = np.isinf(column).argmax() + 1
                raise InputError(f"{self.path}: {field} is infinite in row {row}")
            label = self.labels[self.places[field]]
            if label.unit and (units := self._fields[field][0]):
                column *= label.scale(units, self.path)
        return fields

    def _place(self, field: str, taken: set[str]) -> int | None:
        """The column of this name or, failing that, of another that the field goes by."""
        _, _, by_text, by_name = self._spellings
        for keys in ([key_of(field)], self._fields[field][1]):
            found = {at for key in keys for at in by_text.get(key, []) + by_name.get(key, [])}
            if free := sorted(at for at in found if self.labels[at].text.casefold() not in taken):
                return self._only(free, field)
        return None

    def _only(self, places: list[int], name: str) -> int | None:
        if len(places) > 1:
            numbers = " and ".join(str(place + 1) for place in places[:4])
            raise InputError(
                f"{self.path}: columns {numbers} are both {name!r}. Say which to use, as in "
                f"'{name}={places[0] + 1}'",
                setting="columns",
            )
        return places[0] if places else None


def vectors(columns: Mapping[str, FloatArray], fields: Sequence[str]) -> FloatArray | None:
    """These columns side by side, with NaN for those absent; None if the first has no value."""
    if fields[0] not in columns or np.isnan(columns[fields[0]]).all():
        return None
    unknown = np.broadcast_to(np.nan, len(columns[fields[0]]))
    return np.array([columns.get(field, unknown) for field in fields]).T


def open_table(path: Path, signals: Sequence[str] = ()) -> Sheet:
    """The cells of a table in any format. `signals` name the columns of a matrix of RSS."""
    container = container_of(path)
    if container in ("wav", "scope"):
        raise InputError(f"{path} is a waveform, not a table; demodulate it first")
    return array_sheet(path, signals) if container in ARRAY_CONTAINERS else open_sheet(path)


def _header(sheet: Sheet, known: set[str]) -> tuple[int, Row, Row]:
    """Where the data starts, and the rows of names and of units, which may be blank."""
    rows = sheet.rows
    data = [row for row in rows[-8:] if not is_comment(row[0])] or rows
    width = max(max(at for at, cell in enumerate(row) if cell) + 1 for row in data)

    def merit(at: int) -> tuple[int, int]:
        words = {cell for cell in rows[at] if is_word(cell)}
        return sum(key_of(parse_label(word).name) in known for word in words), len(words)

    def could_be_header(at: int) -> bool:
        """Numbers may be headings, but only beside a known name. A title spans few columns."""
        recognised, words = merit(at)
        plain = 2 * words > width and not any(map(is_number, rows[at]))
        return plain or recognised > (1 if any(map(is_number, rows[at])) and width > 2 else 0)

    top = range(min(len(rows), _MOST_TITLE_ROWS))
    start = next((at for at in top if _is_data(rows[at], width)), len(top))
    header = max(filter(could_be_header, top[: start + 1]), key=merit, default=None)
    if header is None:
        first = next((at for at in top if 2 * sum(map(bool, rows[at])) > width), 0)
        return min(first, start), [""] * width, []
    units = rows[header + 1] if header + 1 < len(rows) else [""]
    cells = [cell for cell in units if cell]
    if is_comment(units[0]) or not all(is_word(c) or c == "-" for c in cells) or not cells:
        return header + 1, rows[header], []
    return header + 2, rows[header], units


def _is_data(row: Row, width: int) -> bool:
    return 2 * sum(map(is_number, row)) > max(width, 1) and not is_text(row[0])
