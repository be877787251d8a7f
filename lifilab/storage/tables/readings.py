"""Tables of readings: one row a reading, and one column for each signal."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.storage.cells import is_number, key_of
from lifilab.storage.tables.column_map import ColumnMap
from lifilab.storage.tables.table import COORDINATES, NORMALS, TIME, Fields, Table, vectors
from lifilab.storage.units import LINEAR, SECONDS, VOLTS, Label
from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.limits import MAX_LEDS, require_within
from lifilab.support.outputs import StrPath

_READING_FIELDS: Fields = {
    **COORDINATES,
    **NORMALS,
    **TIME,
    "unix_time_s": (SECONDS, ("unixtime",)),
}
_BOOKKEEPING = re.compile(
    r"|id|no|nr|n|index|idx|row|frame|point(id|no)?|run|trial|sample|repeat|date|year|timestamp"
    r"|unnamed\d*|temp(erature)?|humidity|notes?|comments?|remarks?|status|flags|r95|height|time"
)
_DETAILS = ("flags", "snr_db", "hz", "tone_hz", "duty")  # As in "L1_flags".
_LEAST_FAMILY = 3
# Decibels for a tenfold RSS, and the RSS at 0 dB. Light gives a current in step with its power,
# so optical power has 10 dB a decade, but that current's electrical power has 20.
_DECIBELS = {
    "dbv": (20, 1.0),
    "dbmv": (20, 1e-3),
    "dbuv": (20, 1e-6),
    "dbfs": (20, 1.0),
    **{
        f"{unit}{kind}": (per_decade, 1.0)
        for unit in ("db", "dbm", "dbw")
        for kind, per_decade in (
            ("optical", 10),
            ("power", 10),
            ("electrical", 20),
            ("amplitude", 20),
        )
    },
}
DECIBEL_ADVICE = (
    "Say which kind: 'rss (dB optical)' for the light's power, at 10 dB a decade, or "
    "'rss (dB electrical)' for the detector's output, at 20"
)


def read_table(
    path: StrPath, names: Sequence[str] | None = None, columns: ColumnMap | None = None
) -> Readings:
    """Rows of RSS from text, a workbook, or a .mat, .npy or .npz file.

    The columns of RSS are `names`, or else the columns of numbers that are nothing else. Where the
    file's headings are missing or differ, `columns` says what they hold: all in order, as in
    "x,y,z,L1,L2,L3", or some by heading or number, as in "x (cm)=East,y (cm)=North,rss=4-7".
    """
    table = Table(path, _READING_FIELDS, columns, names or ())
    names = tuple(names or table.mapping.rss_names or _likely_signals(table))
    signals = _signal_columns(table, names)
    if ("x" in table.places) != ("y" in table.places):
        table.refuse("needs both x and y")
    if "time_s" in table.places and not _holds_time(table, table.places["time_s"]):
        del table.places["time_s"]
    flag_places, snr_places = (
        [table.named(f"{name}_{detail}") for name in names] for detail in ("flags", "snr_db")
    )
    wanted = [place for place in (*signals, *flag_places, *snr_places) if place is not None]
    fields, values = table.read(wanted)
    found = dict(zip(wanted, values, strict=True))

    def side_by_side(places: list[int | None]) -> FloatArray | None:
        if all(place is None for place in places):
            return None
        unknown = np.broadcast_to(np.nan, len(values[0]))
        return np.array([unknown if place is None else found[place] for place in places]).T

    return Readings(
        names,
        rss=_linear_rss(table, signals, np.array(values[: len(signals)])).T,
        flags=_flags(table, side_by_side(flag_places)),
        positions_m=vectors(fields, "xyz"),
        time_s=fields.get("time_s"),
        normals=vectors(fields, list(NORMALS)),
        snr_db=side_by_side(snr_places),
        unix_time_s=fields.get("unix_time_s"),
    )


def _likely_signals(table: Table) -> list[str]:
    """The other columns of numbers; of those, a family such as L1, L2, L3 if there is one."""
    others = [
        (label, any(map(is_number, table.sample(place))))
        for place, label in enumerate(table.labels)
        if place not in table.places.values()
        and table.is_numeric(place)
        and not _BOOKKEEPING.fullmatch(key_of(label.name))
    ]
    details = {key_of(_signal_name(label) + end) for label, _ in others for end in _DETAILS}
    others = [(label, filled) for label, filled in others if key_of(label.text) not in details]
    names = [(_signal_name(label), filled) for label, filled in others]
    stems = Counter(_stem(name) for name, _ in names if _stem(name) is not None)
    family = {stem for stem, count in stems.items() if count >= _LEAST_FAMILY}
    return [name for name, filled in names if (_stem(name) in family if family else filled)]


def _signal_name(label: Label) -> str:
    """Without a unit such as "(mV)"; but "wall_m" and "2200 Hz" are names."""
    has_unit = label.unit in LINEAR or label.unit.startswith("db") or label.text[-1] in ")]"
    return label.name if has_unit else label.text


def _stem(name: str) -> str | None:
    stem = re.sub(r"\d+", "#", name.casefold())
    return stem if "#" in stem else None


def _signal_columns(table: Table, names: Sequence[str]) -> list[int]:
    require_within(len(names), MAX_LEDS, "columns of RSS")
    places = {name: table.named(name) for name in names}
    absent = [name for name, place in places.items() if place is None]
    if absent or not names:
        lack = f"column for LED {', '.join(absent[:20])}" if absent else "columns of RSS"
        table.refuse(f"has no {lack}")
    return [place for place in places.values() if place is not None]


def _holds_time(table: Table, column: int) -> bool:
    """Not so for a time of day, for words such as "morning", or for "T (°C)"."""
    label = table.labels[column]
    if label.unit in SECONDS:
        return not any(":" in cell for cell in table.sample(column))
    return table.is_numeric(column) and not (key_of(label.name) == "t" and label.unit)


def _linear_rss(table: Table, places: list[int], rss: FloatArray) -> FloatArray:
    """Convert (columns, rows) in place. Volts are scaled; any other linear unit stays as it is."""
    unscaled = set()
    for place, column in zip(places, rss, strict=True):
        label = table.labels[place]
        own = label.unit if _signal_name(label) == label.name else ""
        label = label._replace(unit=table.mapping.rss_unit or own)
        if key_of(label.unit) in _DECIBELS:
            per_decade, reference = _DECIBELS[key_of(label.unit)]
            column[:] = reference * 10 ** (column / per_decade)
        elif label.unit.startswith("db"):
            raise InputError(
                f"{table.path}: {label.text!r} is in dB, and RSS must be linear. {DECIBEL_ADVICE}",
                setting="columns",
            )
        elif label.unit in VOLTS:
            column *= VOLTS[label.unit]
        elif label.unit:
            label.scale(LINEAR, table.path)
            unscaled.add(label.unit)
    if len(unscaled) > 1:
        raise InputError(f"{table.path} has RSS in {' and '.join(sorted(unscaled))}; use one unit")
    return rss


def _flags(table: Table, bits: FloatArray | None) -> IntArray | None:
    if bits is None:
        return None
    bits = np.nan_to_num(bits)
    if bits.min() < 0 or bits.max() > 255 or (bits % 1).any():
        raise InputError(f"{table.path}: flags must be whole numbers from 0 to 255")
    return bits.astype(np.uint8)
