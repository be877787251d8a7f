"""Columns' headings, and the units in them."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from lifilab.errors import InputError

Units = Mapping[str, float]
"""Each unit's name in lower case, and its size in SI units."""


def _prefixed(unit: str) -> dict[str, float]:
    prefixes = {"": 1.0, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12}
    return {prefix + unit: size for prefix, size in prefixes.items()}


METRES = {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 1e-3, "in": 0.0254, "ft": 0.3048}
SECONDS = {**_prefixed("s"), "min": 60.0}
HERTZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}
VOLTS = {**_prefixed("v"), "kv": 1e3}
RADIANS = {"rad": 1.0, "deg": math.pi / 180}
RADIANS_PER_S = {"rad/s": 1.0, "deg/s": math.pi / 180, "dps": math.pi / 180}
METRES_PER_S2 = {"m/s2": 1.0, "m/s/s": 1.0, "g": 9.80665, "mg": 9.80665e-3}
_ARBITRARY = ("counts", "adc", "lsb", "raw", "a.u.", "%", "fs", "lx", "w/m2", "value", "ampl")
LINEAR = {**VOLTS, **_prefixed("a"), **_prefixed("w"), **dict.fromkeys(_ARBITRARY, 1.0)}
"""What a detector's output may be written in."""

_SPELLINGS = {
    "meter": "m", "metre": "m", "centimeter": "cm", "centimetre": "cm", "millimeter": "mm",
    "millimetre": "mm", "inch": "in", "inches": "in", "feet": "ft", "foot": "ft",
    "second": "s", "sec": "s", "millisecond": "ms", "msec": "ms", "milli": "ms", "minute": "min",
    "microsecond": "us", "usec": "us", "micro": "us", "nanosecond": "ns", "nsec": "ns",
    "volt": "v", "vrms": "v", "vpp": "v", "mvrms": "mv", "mvpp": "mv", "millivolt": "mv",
    "microvolt": "uv", "ampere": "a", "amp": "a", "watt": "w", "lux": "lx", "count": "counts",
    "code": "counts", "adc count": "counts", "au": "a.u.", "a.u": "a.u.", "arb": "a.u.",
    "arb. unit": "a.u.", "unit": "a.u.", "°/s": "deg/s", "°": "deg", "degree": "deg",
    "radian": "rad",
}  # fmt: skip
# Units that may end a name without brackets. "Channel A" is not in amperes.
_SUFFIXES = {*METRES, *SECONDS, *HERTZ, *VOLTS, "ma", "ua", "na", "mw", "uw", "nw", "lx", "deg"}
_SUFFIXES |= {"rad", "db", "dbm", "dbw", "dbv", "dbmv", "dbuv", "dbfs"}
_WIDE_BRACKETS = str.maketrans("\uff08\uff09\uff3b\uff3d【】", "()[][]")  # As Chinese is typed.
_BRACKETED = re.compile(r"(.*?)\s*[(\[]([^()\[\]]*)[)\]]")
# Brackets that hold a number, a channel, a tone, or a circuit simulator's node.
_NOT_A_UNIT = re.compile(r".*[(\[](\d+|CH\d|[\d.,]+ ?k?Hz)[)\]]|[VI]\(\w{2,}\)")
_SUFFIXED = re.compile(r"(.*?)(?:(?:^|\s+)in\s+|\s*[/,_]\s*|\s+|(?<=CH\d))([^\W\d_]+)")


class Label(NamedTuple):
    """A column's heading: as typed, and split into a name and a unit in lower case."""

    text: str
    name: str
    unit: str

    def scale(self, units: Units, source: object) -> float:
        """What takes the column to SI units. `source` is the file to name in a refusal."""
        if self.unit and self.unit not in units:
            raise InputError(
                f"{source}: the unit of column {self.text or self.name!r} must be one of "
                f"{', '.join(units)}, not {self.unit!r}"
            )
        return units.get(self.unit, 1.0)


def parse_label(text: str, unit: str = "") -> Label:
    """Reads "x (cm)", "x [cm]", "x/cm", "x in cm" and "x_cm" alike. `unit` stands under it."""
    text = text.translate(_WIDE_BRACKETS).strip().lstrip("#").strip()
    match = _BRACKETED.fullmatch(text)
    if match and unit_of(match[2]) not in _SUFFIXES and _NOT_A_UNIT.fullmatch(text):
        return Label(text, match[1] if text.endswith("Hz)") else text, unit_of(unit))
    if not match:
        match = _SUFFIXED.fullmatch(text)
        match = match if match and unit_of(match[2]) in _SUFFIXES else None
    name, unit = match.groups() if match else (text, unit)
    return Label(text, name, unit_of(unit))


def unit_of(text: str) -> str:
    """The usual spelling of a unit, in lower case."""
    word = text.translate(_WIDE_BRACKETS).casefold().strip("()[]- ").removeprefix("in ")
    word = word.replace("μ", "u").replace("²", "2").replace("^", "")
    return _SPELLINGS.get(word) or _SPELLINGS.get(word.removesuffix("s"), word)
