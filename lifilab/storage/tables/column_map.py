"""The option that says what a table's columns hold."""

import re
from collections.abc import Mapping, Sequence
from typing import NoReturn

from lifilab.errors import InputError
from lifilab.storage.cells import key_of
from lifilab.storage.units import Label, parse_label

ColumnMap = str | Sequence[str] | Mapping[str, str | int]
"""All columns' names in order, as in "x,y,z,L1,L2,L3"; or some, as in "x (cm)=East,rss=4-7".

A list or a dictionary does as well. A source is a heading, a number from 1, a range of numbers or
a matrix's name. "rss" stands for all columns of RSS, "xyz" for x, y and z, and "-" for none.
"""

EXAMPLES = "all in order, as in 'x,y,z,L1,L2,L3', or some, as in 'x (cm)=East,y=2,rss=4-7'"
MATRIX_MARK = ":"  # As in "rss:2", the heading of a matrix's second column.
_UNNAMED = Label("", "", "")


class ColumnMapping:
    """A parsed `ColumnMap`. `signals` are the names of the columns of RSS, where known."""

    def __init__(self, columns: ColumnMap | None, signals: Sequence[str], source: object) -> None:
        self._signals, self._source = signals, source
        if isinstance(columns, Mapping):
            pairs = [(name, str(origin)) for name, origin in columns.items()]
        else:
            parts = re.split(r"[,;](?![^(]*\))", columns) if isinstance(columns, str) else columns
            pairs = [part.partition("=")[::2] for part in parts or ()] if columns else []
        self._entries = [(_target(name), origin.strip()) for name, origin in pairs]
        self.rss_unit = next((t.unit for t, _ in self._entries if t.name == "rss" and t.unit), "")
        self.rss_names: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._entries)

    @property
    def headings(self) -> set[str]:
        """The keys of the headings that it refers to."""
        return {key_of(origin) for _, origin in self._entries if not _numbers(origin)} - {""}

    def apply(self, labels: list[Label]) -> list[Label]:
        """The labels that the columns go by. A mapped one keeps its unit, unless given another."""
        placed = dict(self._in_order(labels) if self._is_list(labels) else self._by_source(labels))
        taken = {key_of(label.name) for label in placed.values()}
        kept = [_UNNAMED if key_of(label.name) in taken else label for label in labels]
        for column, label in placed.items():
            kept[column] = label._replace(unit=label.unit or labels[column].unit)
        return kept

    def _is_list(self, labels: list[Label]) -> bool:
        """Not so for "x (cm),y (cm)", which only gives the units of two among the columns."""
        if not self._entries or any(origin for _, origin in self._entries):
            return False
        only_units = all(target.unit for target, _ in self._entries)
        named = any(label.name for label in labels)
        return not (only_units and named and len(self._entries) != len(labels))

    def _in_order(self, labels: list[Label]) -> list[tuple[int, Label]]:
        others = sum({"xyz": 3, "rss": 0}.get(target.name, 1) for target, _ in self._entries)
        sizes = {"xyz": 3, "rss": len(labels) - others}
        named = [
            label
            for target, _ in self._entries
            for label in self._expand(target, sizes.get(target.name, 1))
        ]
        if len(named) != len(labels):
            self._refuse(f"{len(named)} names were given for its {len(labels)} columns")
        return list(enumerate(named))

    def _by_source(self, labels: list[Label]) -> list[tuple[int, Label]]:
        placed: list[tuple[int, Label]] = []
        for target, origin in self._entries:
            if origin:
                columns = self._find(origin, labels)
                placed += zip(columns, self._expand(target, len(columns)), strict=True)
            elif target.name != "rss":
                for label in self._expand(target, 3 if target.name == "xyz" else 1):
                    placed.append((self._find(label.name, labels)[0], label))
        return placed

    def _find(self, origin: str, labels: list[Label]) -> list[int]:
        """By heading, else as a matrix, else by number."""
        key = key_of(origin)
        for fold in (str.casefold, key_of):
            for spellings in zip(*((label.text, label.name) for label in labels), strict=True):
                if found := [at for at, text in enumerate(spellings) if fold(text) == fold(origin)]:
                    return found
        matrices = [label.text.rpartition(MATRIX_MARK)[0] for label in labels]
        found = [at for at, name in enumerate(matrices) if name and key_of(name) == key]
        found = found or [number - 1 for number in _numbers(origin)[: len(labels) + 1]]
        if not found or not 0 <= min(found) <= max(found) < len(labels):
            self._refuse(f"it has no column {origin!r}, only {listing(labels)}")
        return found

    def _expand(self, target: Label, count: int) -> list[Label]:
        """The labels of the `count` columns that a name stands for."""
        if target.name == "rss":
            names = self.rss_names = list(self._signals or (f"L{n + 1}" for n in range(count)))
        else:
            names = list("xyz"[: max(count, 2)]) if target.name == "xyz" else [target.name]
        if len(names) != count:
            self._refuse(f"{target.name!r} needs {len(names)} of its columns, not {count}")
        return [Label(name, name, target.unit) for name in names]

    def _refuse(self, cause: str) -> NoReturn:
        raise InputError(f"{self._source}: {cause}. Name the columns {EXAMPLES}", setting="columns")


def listing(labels: Sequence[Label]) -> str:
    """The headings, for a message."""
    texts = [label.text[:30] for label in labels if label.text]
    shown = ", ".join(texts[:20]) + (", ..." if len(texts) > 20 else "")
    return shown or f"{len(labels)} columns without names"


def _target(text: str) -> Label:
    label = parse_label(text)
    name = label.name.casefold()
    if name in ("rss", "xyz", "-"):
        return label._replace(name=name.strip("-"))
    # In "time_s" and "L1_snr_db" the unit is part of the name.
    return label if label.text.endswith((")", "]")) else Label(label.text, label.text, "")


def _numbers(origin: str) -> range:
    match = re.fullmatch(r"(\d+)(?:\s*-\s*(\d+))?", origin)
    return range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
