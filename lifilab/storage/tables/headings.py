"""Which row of a table is its header, and what each column holds."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import zip_longest

from lifilab.errors import InputError
from lifilab.storage.cells import Label, is_number, is_text, key_of, parse_label
from lifilab.storage.sheet import Sheet

Fields = Mapping[str, Sequence[str]]
"""Each column that a reader knows, and the other names that it goes by."""

COORDINATES: Fields = {
    axis: (f"pos{axis}", f"{axis}pos", f"position{axis}", f"{axis}position") for axis in "xy"
} | {"z": ("posz", "zpos", "positionz", "zposition", "height")}
_BOOKKEEPING = re.compile(
    r"|id|no|nr|n|index|idx|row|frame|point(id|no)?|run|trial|sample|repeat|date|year|timestamp"
    r"|unnamed\d*|temp(erature)?|humidity|notes?|comments?|remarks?|status|flags|r95|height|time"
)
_LEAST_FAMILY = 3


class Headings:
    """`labels` of the header row. The data starts at `sheet.rows[first]`."""

    def __init__(self, sheet: Sheet, fields: Fields, names: Sequence[str] = ()) -> None:
        self._sheet, self._leds = sheet, {name.casefold() for name in names}
        self._keys = {field: {key_of(field), *others} for field, others in fields.items()}
        known = {key_of(name) for name in names if not is_number(name)}.union(*self._keys.values())

        def merit(row: list[str]) -> tuple[int, int]:
            words = {cell for cell in row if is_text(cell)}
            return sum(key_of(parse_label(word).name) in known for word in words), len(words)

        header = max(sheet.rows[:60], key=merit)
        if not any(map(is_text, header)):
            raise InputError(f"{sheet.path} has no header row to name its columns")
        self.first = sheet.rows.index(header) + 1
        units = sheet.rows[self.first] if self.first < len(sheet.rows) else []
        if any(map(is_number, units)) or not any(is_text(cell) or cell == "-" for cell in units):
            units = []
        self.first += bool(units)
        self.labels = [parse_label(*pair) for pair in zip_longest(header, units, fillvalue="")]

    def field(self, field: str) -> int | None:
        """The column of this name or, failing that, of another that the field goes by."""
        for keys in ({key_of(field)}, self._keys[field]):
            places = [
                place
                for place, label in enumerate(self.labels)
                if keys & {key_of(label.text), key_of(label.name)}
                and label.text.casefold() not in self._leds
            ]
            if places:
                return self._only(places, field)
        return None

    def is_numeric(self, column: int) -> bool:
        cells = self._sample(column)
        return sum(map(is_number, cells)) >= sum(map(is_text, cells))

    def named(self, name: str) -> int | None:
        """The column of this name, whatever its letter case or unit; failing that, its spacing."""
        for fold in (str.casefold, key_of):
            for texts in zip(*((label.text, label.name) for label in self.labels), strict=True):
                if places := [at for at, text in enumerate(texts) if fold(text) == fold(name)]:
                    return self._only(places, name)
        return None

    def scale(self, column: int, units: Mapping[str, float]) -> float:
        """What takes the column to SI units."""
        label = self.labels[column]
        if label.unit and label.unit not in units:
            raise InputError(
                f"{self._sheet.path}: the unit of column {label.text!r} must be one of "
                f"{', '.join(units)}, not {label.unit!r}"
            )
        return units.get(label.unit, 1.0)

    def likely_leds(self) -> list[str]:
        """The other columns of numbers; of those, a family such as L1, L2, L3 if there is one."""
        known = {self.field(field) for field in self._keys}
        names = [
            (_led_name(label), any(map(is_number, self._sample(place))))
            for place, label in enumerate(self.labels)
            if place not in known
            and self.is_numeric(place)
            and not _BOOKKEEPING.fullmatch(key_of(label.name))
        ]
        ends = ("flags", "snr", "hz", "tone_hz", "duty")
        details = {f"{name}_{end}" for name, _ in names for end in ends}
        names = [(name, filled) for name, filled in names if name not in details]
        stems = Counter(_stem(name) for name, _ in names if _stem(name) is not None)
        family = {stem for stem, count in stems.items() if count >= _LEAST_FAMILY}
        return [name for name, filled in names if (_stem(name) in family if family else filled)]

    def listing(self) -> str:
        texts = [label.text[:30] for label in self.labels if label.text]
        return ", ".join(texts[:20]) + (", ..." if len(texts) > 20 else "")

    def _sample(self, column: int) -> list[str]:
        rows = self._sheet.rows[self.first :]
        return [row[column] for row in rows[:: len(rows) // 16 + 1] if column < len(row)]

    def _only(self, places: list[int], name: str) -> int | None:
        if len(places) > 1:
            numbers = " and ".join(str(place + 1) for place in places[:4])
            raise InputError(f"{self._sheet.path}: columns {numbers} are both {name!r}")
        return places[0] if places else None


def column_keys(sheet: Sheet) -> set[str]:
    """The keys of the columns' names, without their units; none if there is no header."""
    try:
        headings = Headings(sheet, COORDINATES)
    except InputError:
        return set()
    return {key_of(label.name) for label in headings.labels if label.name}


def _led_name(label: Label) -> str:
    """Without a unit such as "(mV)"; but "wall_m" and "2200 Hz" are names."""
    return (
        label.name
        if label.unit in ("v", "mv", "uv", "db") or label.text[-1] in ")]"
        else label.text
    )


def _stem(name: str) -> str | None:
    stem = re.sub(r"\d+", "#", name.casefold())
    return stem if "#" in stem else None
