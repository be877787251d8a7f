"""The general reader of text: samples in columns, under any settings, names and units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lifilab.errors import InputError
from lifilab.storage.cells import Row, cell_at, is_comment, is_number, is_word, key_of, to_number
from lifilab.storage.sheet import Sheet
from lifilab.storage.units import LINEAR, SECONDS, Label, parse_label, unit_of
from lifilab.storage.waveforms.roles import (
    SampleColumn,
    Settings,
    find_channels,
    names_time,
    quantity,
)
from lifilab.storage.waveforms.traces import Capture, Trace

_UNIT_WORDS = {*LINEAR, *SECONDS, "sequence", "hz", "db", "dbm", "dbv", ""} - {"adc", "raw"}
_REMARKS = re.compile(r"date(time)?|comments?|notes?|remarks?|labels?")
_LENGTH_KEYS = ("recordlength", "memorylength", "points", "size")
_KEY_END = re.compile(r"[=:][\s,]*|(?<=[A-Za-z)]),")
_MOST_COLUMNS = 128


@dataclass(frozen=True)
class TextLayout:
    """The samples start at `sheet.rows[first]`. No row may have over `width` cells, if given."""

    sheet: Sheet
    first: int
    channels: list[SampleColumn]
    width: int | None = None

    def capture(self) -> Capture:
        return Capture([channel.label.name for channel in self.channels], self._read)

    def _read(self, places: Sequence[int]) -> list[Trace]:
        sheet, channels = self.sheet, [self.channels[place] for place in places]
        wanted = [c.column for c in channels] + [c.clock.column for c in channels if c.clock]
        columns = dict(zip(wanted, sheet.numbers(self.first, wanted, self.width), strict=True))
        count = len(columns[wanted[0]])
        length = quantity(channels[0].settings, _LENGTH_KEYS, {"points": 1}, sheet.path)
        if count < length and sheet.unended_cells():
            raise InputError(
                f"{sheet.path} is truncated: it has {count:,} of its {length:,.0f} samples"
            )
        return [channel.trace(columns, sheet.path) for channel in channels]


def general_layout(sheet: Sheet) -> TextLayout:
    rows = sheet.rows
    first = next((at for at, row in enumerate(rows) if _holds_samples(row)), len(rows))
    data = [row for row in rows[first:] if not is_comment(row[0])]
    filled = sorted({column for row in data for column, cell in enumerate(row) if cell})
    if not any(is_number(cell) for row in data for cell in row):
        raise InputError(f"{sheet.path} is not a waveform: it has no columns of samples")
    if len(filled) > _MOST_COLUMNS:
        raise InputError(f"{sheet.path} has {len(filled):,} columns; put one sample in each row")
    # Whatever stands between a header and the numbers is a bad sample, not a title.
    headers = [at for at, row in enumerate(rows[:first]) if _is_time_header(row, filled)]
    if headers:
        below = headers[-1] + 1
        first = below + (below < first and _is_units_row(rows[below - 1], rows[below], filled))
    elif filled == [0] and first > 1 and _is_bad_sample(rows[first - 2], rows[first - 1]):
        first -= 1
    labels = _labels(rows[:first], filled)
    width = max(labels) + 1
    heads = {column: head_values(sheet, first, column) for column in labels}
    last = max((column for column in labels if len(heads[column])), default=0)
    labels = {
        column: label
        for column, label in labels.items()
        if len(heads[column])
        or not (column > last or names_time(label) or _REMARKS.fullmatch(key_of(label.name)))
    }
    channels = find_channels(labels, heads, settings_of(rows[:first]), sheet.path)
    return TextLayout(sheet, first, channels, width)


def head_values(sheet: Sheet, first: int, column: int) -> np.ndarray:
    """The numbers among a column's first cells."""
    cells = (cell_at(row, column) for row in sheet.rows[first:])
    return np.array([to_number(c, "," if "," in c else ".") for c in cells if is_number(c)])


def settings_of(rows: list[Row]) -> Settings:
    """Each key with what follows it: in its cell, else beside it, else (a number) below it."""
    inside = [_KEY_END.split(cell, maxsplit=1) for row in rows for cell in row]
    beside = [pair for row in rows for pair in pairwise(row)]
    below = [pair for upper, lower in pairwise(rows) for pair in zip(upper, lower, strict=False)]
    pairs = [(*pair, "")[:2] for pair in inside] + beside
    pairs = [pair for pair in pairs if pair[1].strip()] + [p for p in below if is_number(p[1])]
    settings: dict[str, str] = {}
    for key, value in pairs:
        label = parse_label(key.rstrip(": \t"))
        name = key_of(label.name)
        if name not in settings or (is_number(value) and not re.search(r"\d", settings[name])):
            settings[name] = f"{value} {label.unit if is_number(value) else ''}".strip()
    return settings


def _holds_samples(row: Row) -> bool:
    """Settings and headers start with a word. A logger's rows may start with the time of day."""
    cells = [cell for cell in row if cell]
    if re.fullmatch(r"[\d/. T-]*\d:\d\d[\d:.,Z+]*", cells[0]) and any(map(is_number, cells[1:])):
        return True
    return not is_word(cells[0]) and 2 * sum(map(is_word, cells)) <= len(cells)


def _is_bad_sample(above: Row, row: Row) -> bool:
    """In a lone column, a cell such as "0.25x" under a plain heading is no heading or setting."""
    is_heading = len(above) == 1 and not re.search(r"[:=#]|\d[.,]\d", above[0])
    return is_heading and bool(re.fullmatch(r"[^\d:=#]*\d+[.,\uff0e]\d+\S*", " ".join(row)))


def _is_time_header(row: Row, columns: list[int]) -> bool:
    names = [cell_at(row, column) for column in columns]
    has_setting = any(re.search(r"\d[:.]\d", name) for name in names)
    return len(names) > 1 and all(names) and names_time(parse_label(names[0])) and not has_setting


def _is_units_row(above: Row, row: Row, columns: list[int]) -> bool:
    cells = [cell_at(row, column) for column in columns]
    bracketed = all(re.fullmatch(r"(\(.*\)|\[.*\])?", cell) for cell in cells)
    known = sum(unit_of(cell) in _UNIT_WORDS for cell in cells)
    # Under a row of names, one unit that is not known does not make this a row of names too.
    under_names = len(columns) > 1 and _heads_clock(cell_at(above, columns[0]), above[:2])
    timed = under_names and all(cell_at(above, column) for column in columns[1:])
    timed = timed and unit_of(cells[0]) in {*SECONDS, "sequence"} and not is_number(cells[-1])
    return any(cells) and (bracketed or known == len(cells) or timed)


def _labels(above: list[Row], filled: list[int]) -> dict[int, Label]:
    """From a row of names, a row of units under it, or either alone."""
    names, units = [[], [], *above][-2:]
    if not _is_units_row(names, units, filled):
        names, units = units, []
    elif len(filled) > 1 and not _heads_clock(cell_at(names, filled[0]), names):
        names = []
    is_setting = any(is_number(name) and not name.isdigit() for name in names)
    is_setting |= any("=" in cell_at(names, column) for column in filled)
    is_title = len(filled) > 1 and sum(map(bool, names)) == 1 and names[0] and not units
    if is_setting or is_title or (len(filled) == 1 and is_number(cell_at(names, 1))):
        names = []
    # A named column that starts empty is still a channel, and a column without a name is none.
    named = [column for column, name in enumerate(names) if name]
    columns = {*named, *(c for c in filled if not named or c <= max(named[-1], len(units) - 1))}
    return {c: parse_label(cell_at(names, c), cell_at(units, c)) for c in sorted(columns)}


def _heads_clock(name: str, names: Row) -> bool:
    """Whether a row above the units names the columns, and is not one more setting."""
    label = parse_label(name)
    return len(names) > 2 or names_time(label) or key_of(label.name) in ("", "source", "channel")
