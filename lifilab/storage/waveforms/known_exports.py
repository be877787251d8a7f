"""Text exports that the general reader would misread. Each reader knows its own files."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from lifilab.errors import InputError
from lifilab.storage.cells import Row, cell_at, is_number, is_word, key_of
from lifilab.storage.sheet import Sheet
from lifilab.storage.units import SECONDS, VOLTS, Label, parse_label, unit_of
from lifilab.storage.waveforms.roles import Clock, SampleColumn, quantity
from lifilab.storage.waveforms.text_layout import (
    TextLayout,
    general_layout,
    head_values,
    settings_of,
)

_GW_CODES_PER_DIVISION = 25
_HANTEK_MOST_DIVISIONS = 20  # Past the screen in volts, yet under one code in millivolts.
_PLOTTER_VALUE = re.compile(r"([^\W\d][\w. ]*?)\s*[:=]\s*([-+]?[\d.]+(?:e[-+]?\d+)?|nan|inf)")
_MONITOR_STAMP = re.compile(r"^\d\d:\d\d:\d\d\.\d+ -> ", re.MULTILINE)


def find_layout(sheet: Sheet) -> TextLayout:
    readers: tuple[Callable[[Sheet], TextLayout | None], ...] = (
        _labview, _gw_instek, _hantek, _settings_beside, _yokogawa, _arduino,
    )  # fmt: skip
    return next(filter(None, (read(sheet) for read in readers)), None) or general_layout(sheet)


def _labview(sheet: Sheet) -> TextLayout | None:
    """LabVIEW's .lvm. The lvm_read package loses channels that follow an empty one."""
    if not key_of(sheet.rows[0][0]).startswith("labviewmeasurement"):
        return None
    starts = [at for at, row in enumerate(sheet.rows) if row[0] == "X_Value"]
    if not starts:
        raise InputError(f"{sheet.path} is a LabVIEW file without the X_Value row of headings")
    first, names = starts[0] + 1, sheet.rows[starts[0]]
    above = {row[0]: row for row in sheet.rows[:first]}
    timed = cell_at(above.get("X_Columns", []), 1) != "No"
    if timed and cell_at(above.get("Multi_Headings", []), 1) == "Yes":
        # The times will show whether the segments follow each other without a pause.
        with sheet.open() as file:
            top, mark, rest = file.read().partition("X_Value")
        rest = re.sub(r"(?ms)^(Notes|Channels)\b.*?^X_Value.*?$", "", rest)
        sheet = Sheet(sheet.path, top + mark + rest)
    channels, x_column = [], 0
    for column, name in enumerate(names):
        x_column = column if name == "X_Value" else x_column
        if name not in ("X_Value", "Comment") and len(head_values(sheet, first, column)):
            # A channel's settings stand above it, or above its own column of times.
            own = {
                k: cell_at(row, column) or cell_at(row, x_column + 1) for k, row in above.items()
            }
            if own.get("X_Dimension", "Time") != "Time":
                raise InputError(f"{sheet.path} is not a waveform: its X is {own['X_Dimension']}")
            label = Label(name, name, unit_of(own.get("Y_Unit_Label", "")))
            stated = {key_of(key): value for key, value in own.items()}
            channels.append(
                SampleColumn(label, column, Clock(x_column, 1.0) if timed else None, stated)
            )
    return _layout(sheet, first, channels)


def _gw_instek(sheet: Sheet) -> TextLayout | None:
    """Two columns a channel: settings, then times and volts or, in "Fast" mode, codes alone."""
    starts = [at for at, row in enumerate(sheet.rows) if key_of(row[0]) == "waveformdata"]
    if not starts:
        return None
    first = starts[0] + 1
    channels: list[SampleColumn] = []
    for column, cell in enumerate(sheet.rows[starts[0]]):
        if key_of(cell) == "waveformdata":
            stated = settings_of([row[column : column + 2] for row in sheet.rows[:first]])
            label = _source(stated.get("source", ""), len(channels))
            if len(head_values(sheet, first, column + 1)):
                channels.append(SampleColumn(label, column + 1, Clock(column, 1.0), stated))
                continue
            scale = quantity(stated, ["verticalscale"], VOLTS, sheet.path) / _GW_CODES_PER_DIVISION
            if not scale > 0:
                raise InputError(f"{sheet.path} holds raw codes, but no Vertical Scale")
            channels.append(SampleColumn(label, column, None, stated, scale))
    return _layout(sheet, first, channels)


def _hantek(sheet: Sheet) -> TextLayout | None:
    """Times and millivolts or, from some firmware, volts. `voltbase` is microvolts a division."""
    above = [" ".join(row).casefold() for row in sheet.rows[:8]]
    if not (match := re.search(r"voltbase\W*(\d+)", " ".join(above))):
        return None
    first = 1 + max(at for at, line in enumerate(above) if re.search("base|size", line))
    peak = np.abs(head_values(sheet, first, 1)).max(initial=0)
    unit = "v" if 0 < peak < _HANTEK_MOST_DIVISIONS * 1e-6 * int(match[1]) else "mv"
    channel = SampleColumn(Label("", "1", unit), 1, Clock(0, 1.0), settings_of(sheet.rows[:first]))
    return TextLayout(sheet, first, [channel], width=2)


def _settings_beside(sheet: Sheet) -> TextLayout | None:
    """Tektronix TDS and DPO, and Siglent: blocks of three columns of settings, times and volts."""
    starts = [at for at, row in enumerate(sheet.rows[:8]) if "recordlength" in map(key_of, row)]
    if not starts:
        return None
    rows = sheet.rows[starts[0] :]
    if len(rows[0]) < 5 or not all(is_number(cell_at(row, 3)) for row in rows[2:6]):
        return None
    if any(rows[-1][:1] + rows[-1][2:3]) and is_number(rows[-1][0]):
        return None  # The first columns hold samples too, so the settings are only above them.
    headers = [row for row in rows[:2] if is_word(cell_at(row, 3))]
    first = starts[0] + len(headers)
    channels: list[SampleColumn] = []
    for left, columns in _blocks(rows[-1]):
        stated = settings_of([row[left : left + 2] for row in rows])
        if unit_of(stated.get("horizontalunits", "s")) not in SECONDS:
            raise InputError(f"{sheet.path} is not a waveform: its first axis is not time")
        for column in columns:
            name, unit = (*(cell_at(row, column) for row in headers), "", "")[:2]
            label = _source(name or stated.get("source", ""), len(channels), unit)
            channels.append(SampleColumn(label, column, Clock(left + 3, 1.0), stated))
    return _layout(sheet, first, channels)


def _blocks(row: Row) -> Iterator[tuple[int, range]]:
    """Where each block starts, and its columns of volts. An empty column ends a block."""
    left = 0
    while cell_at(row, left + 3):
        end = next(at for at in range(left + 5, len(row) + 6) if not cell_at(row, at))
        yield left, range(left + 4, end)
        left = end + 1


def _yokogawa(sheet: Sheet) -> TextLayout | None:
    """A key in the first column, and each channel's value above its samples."""
    keys = [row[0] for row in sheet.rows]
    if not {"TraceName", "HResolution"} <= set(keys):
        return None
    first = next((at for at, key in enumerate(keys) if not is_word(key)), len(keys))
    clock = Clock(0, 1.0) if len(head_values(sheet, first, 0)) else None
    channels = []
    for column, name in enumerate(sheet.rows[keys.index("TraceName")]):
        if column and name:
            stated = {key_of(row[0]): cell_at(row, column) for row in sheet.rows[:first]}
            channels.append(SampleColumn(Label(name, name, ""), column, clock, stated))
    return _layout(sheet, first, channels)


def _arduino(sheet: Sheet) -> TextLayout | None:
    """The serial plotter's "front:502,rear:498", and the serial monitor's time stamps."""
    with sheet.open() as file:
        middle = sheet.separator.join(sheet.rows[len(sheet.rows) // 2])
        if _MONITOR_STAMP.match(middle):  # The stamps say when a batch arrived, not each sample.
            return find_layout(Sheet(sheet.path, _MONITOR_STAMP.sub("", file.read())))
        names = [name for name, _ in _PLOTTER_VALUE.findall(middle)]
        if not names or key_of(_PLOTTER_VALUE.sub("", middle)) or is_number(sheet.rows[-1][0]):
            return None
        rows = [names]
        for number, line in enumerate(file, 1):
            pairs = _PLOTTER_VALUE.findall(line)
            if [name for name, _ in pairs] == names:
                rows.append([value for _, value in pairs])
            # A capture may start and end in the middle of a line.
            elif len(rows) > 1 and key_of(line) and line.endswith("\n"):
                raise InputError(f"{sheet.path}, line {number}: it lacks {' or '.join(names)}")
    return general_layout(Sheet.of_rows(sheet.path, rows))


def _source(name: str, place: int, unit: str = "") -> Label:
    label = parse_label(name, unit)
    return label._replace(name=label.name or str(place + 1))


def _layout(sheet: Sheet, first: int, channels: list[SampleColumn]) -> TextLayout:
    if not channels:
        raise InputError(f"{sheet.path} has settings, but no samples")
    return TextLayout(sheet, first, channels)
