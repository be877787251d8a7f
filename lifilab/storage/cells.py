"""Single cells, as people and instruments write them."""

import math
import re
import unicodedata

MISSING = ("", "nan", "NaN", "-nan", "n/a", "N/A", "na", "NA", "#N/A", "null", "NULL", "None", "-")
_MISSING = {word.casefold() for word in MISSING} | {"–", "—"}
_NUMBER = re.compile(r"[-+−]?((\d+([.,]\d+|\.)?|[.,]\d+)(e[-+]?\d+)?|inf(inity)?|∞)", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/?[AV]|#{3,}|Err:\d+")

Row = list[str]


def key_of(text: str) -> str:
    """What is compared of a name: its letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


def is_number(cell: str) -> bool:
    """Whether it is a number, with either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def is_text(cell: str) -> bool:
    """Neither a number nor a mark for a missing one."""
    return not is_number(cell) and cell.casefold() not in _MISSING


def is_word(cell: str) -> bool:
    """Text that someone meant, unlike the "#VALUE!" that stands where a number failed."""
    return is_text(cell) and not _SPREADSHEET_ERROR.fullmatch(cell)


def is_comment(cell: str) -> bool:
    """Whether a row that starts with this cell is to be skipped."""
    return cell.startswith("#") and is_word(cell)


def could_be_thousands(cell: str) -> bool:
    """Whether it is like "1,234", whose mark may be a decimal one or a separator of thousands."""
    return bool(_GROUPED.fullmatch(cell))


def cell_at(row: Row, column: int) -> str:
    """The cell, which is empty if the row is too short to have it."""
    return row[column] if column < len(row) else ""


def to_number(cell: str, decimal: str) -> float:
    """NaN for a missing value. The ValueError of a bad cell says what is wrong with it."""
    if not is_number(cell):
        if cell.casefold() in _MISSING:
            return math.nan
        raise ValueError(f"{cell[:40]!r} is not a number")
    if decimal not in cell and could_be_thousands(cell):
        raise ValueError(f"{cell!r} may be a decimal or thousands; use one decimal mark throughout")
    return float(cell.replace(",", ".").replace("−", "-").replace("∞", "inf"))
