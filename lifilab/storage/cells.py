"""Numbers and column labels, as people and instruments write them."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

MISSING = ("", "nan", "NaN", "n/a", "N/A", "na", "NA", "#N/A", "null", "NULL", "None", "-")
_MISSING = {word.casefold() for word in MISSING}
_NUMBER = re.compile(
    r"[-+−]?(\d+([.,]\d+|\.)?|[.,]\d+)(e[-+]?\d+)?|[-+]?inf(inity)?", re.IGNORECASE
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_BRACKETED = re.compile(r"(.*?)\s*[(\[]([^()\[\]]*)[)\]]")
_SUFFIXED = re.compile(r"(.+?)(?:\s+in\s+|\s*[/,_]\s*|\s+)([^\W\d_]+)")

METRES = {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 1e-3, "in": 0.0254, "ft": 0.3048}
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "ps": 1e-12, "min": 60.0}
VOLTS = {"v": 1.0, "mv": 1e-3, "uv": 1e-6}
HERTZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}
_SPELLINGS = {
    "meter": "m", "metre": "m", "centimeter": "cm", "centimetre": "cm", "millimeter": "mm",
    "millimetre": "mm", "inch": "in", "inches": "in", "feet": "ft", "second": "s", "sec": "s",
    "millisecond": "ms", "microsecond": "us", "volt": "v", "millivolt": "mv",
}  # fmt: skip
UNITS = {*METRES, *SECONDS, *VOLTS, *HERTZ, "db", "dbm", "dbv", "deg"}


class Label(NamedTuple):
    """A column's heading: as typed, and split into a name and a unit in lower case."""

    text: str
    name: str
    unit: str


def parse_label(text: str, unit: str = "") -> Label:
    """Reads "x (cm)", "x [cm]", "x/cm", "x in cm" and "x_cm" alike."""
    text = text.strip().lstrip("#").strip()
    match = _BRACKETED.fullmatch(text)
    if not match:
        match = _SUFFIXED.fullmatch(text)
        match = match if match and unit_of(match[2]) in UNITS else None
    name, unit = match.groups() if match else (text, unit)
    return Label(text, name, unit_of(unit))


def unit_of(text: str) -> str:
    word = text.casefold().strip("()[]- ").removeprefix("in ").replace("μ", "u")
    return _SPELLINGS.get(word) or _SPELLINGS.get(word.removesuffix("s"), word)


@lru_cache(maxsize=2048)
def key_of(text: str) -> str:
    """What is compared of a name: its letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", text.casefold())


def is_number(cell: str) -> bool:
    return cell.replace(".", "", 1).isdecimal() or bool(_NUMBER.fullmatch(cell))


def is_text(cell: str) -> bool:
    return not is_number(cell) and cell.casefold() not in _MISSING


def could_be_thousands(cell: str) -> bool:
    return bool(_GROUPED.fullmatch(cell))


def to_number(cell: str, decimal: str) -> float:
    """NaN for a missing value. The ValueError of a bad cell says what is wrong with it."""
    if not is_number(cell):
        if cell.casefold() in _MISSING:
            return math.nan
        raise ValueError(f"{cell[:40]!r} is not a number")
    if decimal not in cell and could_be_thousands(cell):
        raise ValueError(f"{cell!r} may be a decimal or thousands; use one decimal mark throughout")
    return float(cell.replace(",", ".").replace("−", "-"))
