"""Rows of numbers from a logger's text, which may hold boot messages and cut lines."""

import re

import numpy as np

from lifilab.support.arrays import FloatArray

_NUMBER = rb"[-+]?(?:\d{1,20}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][-+]?\d{1,2})?"
_ROW = re.compile(rb"%s(?:(?:\s*[,;]\s*|\s+)%s)*[,;]?" % (_NUMBER, _NUMBER))
_SEPARATORS = bytes.maketrans(b",;", b"  ")
_LONGEST_LINE = 65_536
_SPOILED = b"?"  # Put before a line that may lack its beginning, so that it is no row.
_HABIT = 8  # Lines in a row that show how the logger prints. Noise hardly ever makes so many.


class LineParser:
    """Turns bytes, split anywhere, into rows of `width` numbers.

    A line is whole if it holds only numbers, as many as the lines before it, and each with as many
    decimals as the logger pads it to. Any other line counts as a loss. With no `width`, it is
    learned. With a `counter`, lines begin with one more number, which counts them modulo that.
    """

    def __init__(self, width: int | None = None, counter: int | None = None) -> None:
        self._last_line = b""
        self._counter, self._next_count = counter, -1.0
        self._learns_width, self._fields = width is None, (width or 0) + bool(counter and width)
        self._decimals: list[int] = []  # Of the last line's fields.
        self._repeats: list[int] = []  # How many lines in a row each of those has held for.
        self._same_width = 0
        self._padded_to: dict[int, int] = {}
        self._blank_lines_ago = _HABIT
        self.restart()

    def restart(self) -> None:
        """Bytes were missed, so the next line may lack its beginning."""
        self._unfinished = _SPOILED

    def parse(self, data: bytes) -> list[FloatArray | None]:
        """Unbroken runs of (rows, width), and None for each loss between them."""
        *lines, unfinished = (self._unfinished + data).split(b"\n")
        self._unfinished = unfinished[: _LONGEST_LINE + 1]
        runs: list[list[list[float]]] = [[]]
        for line in map(bytes.strip, lines):
            self._blank_lines_ago += 1
            if not line and self._is_double_spaced():
                continue
            row = self._row(line)
            if row is None or not self._follows_on(row):
                runs += [[]] if runs[-1] or len(runs) == 1 else []
            if row:
                runs[-1].append(row[1:] if self._counter else row)
            self._last_line = line or self._last_line
        pieces = [piece for run in runs for piece in (None, np.array(run))][1:]
        return [piece for piece in pieces if piece is None or piece.size]

    @property
    def heard(self) -> str:
        """The beginning of the last line in quotes, or else "nothing", for a message."""
        text = self._last_line.removeprefix(_SPOILED) or self._unfinished.removeprefix(_SPOILED)
        return repr(text[:60].decode("ascii", "replace")) if text else "nothing"

    def _is_double_spaced(self) -> bool:
        """Otherwise a blank line is one that has lost all its digits."""
        regular, self._blank_lines_ago = self._blank_lines_ago <= 2, 0
        return regular

    def _row(self, line: bytes) -> list[float] | None:
        if len(line) > _LONGEST_LINE or not _ROW.fullmatch(line):
            return None
        fields = line.translate(_SEPARATORS).split()
        if len(fields) != len(self._decimals):
            self._decimals, self._repeats = [-1] * len(fields), [0] * len(fields)
            self._same_width = 0
        self._same_width += 1
        if self._learns_width and self._same_width == _HABIT and len(fields) != self._fields:
            self._fields, self._padded_to = len(fields), {}
            return None  # So that no run has rows of two widths.
        only_codes = not self._padded_to and b"." not in line
        if len(fields) == self._fields and (only_codes or self._has_its_decimals(fields)):
            return list(map(float, fields))
        return None

    def _has_its_decimals(self, fields: list[bytes]) -> bool:
        whole = True
        for place, field in enumerate(fields):
            digits = field.partition(b".")[2]
            decimals = len(digits)
            self._repeats[place] = self._repeats[place] * (decimals == self._decimals[place]) + 1
            self._decimals[place] = decimals
            if self._repeats[place] >= _HABIT:
                # Only a fixed format ends in a needless zero. Others vary in length by nature.
                if decimals > 1 and digits.endswith(b"0") and digits.isdigit():
                    self._padded_to[place] = decimals
                elif self._padded_to.get(place, decimals) != decimals:
                    del self._padded_to[place]
            whole &= self._padded_to.get(place, decimals) == decimals
        return whole

    def _follows_on(self, row: list[float]) -> bool:
        if not self._counter:
            return True
        expected, self._next_count = self._next_count, (row[0] + 1) % self._counter
        return row[0] % self._counter == expected
