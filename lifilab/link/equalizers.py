"""Linear, decision-feedback and Volterra equalisers for OOK and PAM."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lifilab.errors import InputError
from lifilab.link.constellations import bits_of
from lifilab.link.report import ErrorCount
from lifilab.link.symbol_clock import SymbolClock, find_symbols
from lifilab.link.symbol_readers import RetimingReader, SymbolReader
from lifilab.link.training import KINDS, REACH, Structure, train
from lifilab.support.arrays import FloatArray
from lifilab.support.outputs import StrPath, new_file

TRAINING_SYMBOLS = 4000
FEWEST_TRAINING_SYMBOLS = 200
_MOST_FITTED_SYMBOLS = 20_000  # Later training symbols guide the adaptation instead.
_MOST_LEVELS = 64
_COUNT_MARGIN = 1.002  # The count of symbols is known only once their clock has been followed.


@dataclass(frozen=True, eq=False, repr=False)
class Equalized:
    """`estimates[k]` is symbol k before the decision, in the sent symbols' units.

    The first `trained` symbols were known. `errors` and `snr_db` compare the later ones with
    what was sent, and are None and NaN where that is not known.
    """

    estimates: FloatArray
    structure: Structure
    clock: SymbolClock
    trained: int
    errors: ErrorCount | None
    snr_db: float

    def __str__(self) -> str:
        scored = f"; {self.errors}" if self.errors else ""
        return f"{len(self.estimates):,} symbols; {self.structure}{scored}"

    def __repr__(self) -> str:
        return f"Equalized({self})"

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the estimates as a .npy file."""
        if Path(path).suffix.lower() != ".npy":
            raise InputError(f"cannot write {path}: the estimates are saved as .npy")
        with new_file(path, overwrite=overwrite) as scratch, scratch.open("wb") as file:
            np.save(file, self.estimates)

    def summary(self) -> dict[str, Any]:
        """Plain values, as `--json` prints them."""
        return {
            "symbols": len(self.estimates),
            "trained": self.trained,
            "equalizer": str(self.structure),
            "samples_per_symbol": self.clock.step,
            **(self.errors.summary() | {"snr_db": self.snr_db} if self.errors else {}),
        }


def equalize(
    received: ArrayLike,
    sent: ArrayLike,
    kind: str = "auto",
    train_symbols: int | None = None,
    samples_per_symbol: float | None = None,
) -> Equalized:
    """Estimate every symbol in `received`, after training on the first of those `sent`.

    `received` is (samples,), at one or more samples a symbol; that number and the delay are
    found. `sent` is (symbols,), on evenly spaced levels. All of it trains the equaliser, unless
    it covers nearly the whole capture: then the first 4,000 do, and the rest only score it.
    `kind` is "linear", "dfe", "volterra" or "auto", which may combine them.
    """
    if kind not in KINDS:
        raise InputError(f"the equaliser is one of {', '.join(KINDS)}", setting="kind")
    if samples_per_symbol is not None and not 1 <= samples_per_symbol < math.inf:
        raise InputError("a symbol has at least one sample", setting="samples_per_symbol")
    samples, symbols = _vector(received, "received samples"), _vector(sent, "sent symbols")
    first = symbols[: max(train_symbols or TRAINING_SYMBOLS, FEWEST_TRAINING_SYMBOLS)]
    alphabet = _Alphabet(first)
    clock = find_symbols(samples, alphabet.levels(first[:TRAINING_SYMBOLS]), samples_per_symbol)
    captured = clock.symbols_in(len(samples))
    trained = train_symbols or _training_count(len(symbols), captured)
    if not FEWEST_TRAINING_SYMBOLS <= trained <= min(len(symbols), captured):
        raise InputError(
            f"cannot train on {trained:,} symbols: it takes {FEWEST_TRAINING_SYMBOLS}, and there "
            f"are {min(len(symbols), captured):,}"
        )
    known = alphabet.levels(symbols[:trained])
    most = round(captured * _COUNT_MARGIN) + REACH
    levels, structure, clock = estimate_levels(samples, clock, known, alphabet.count, most, kind)
    captured = clock.symbols_in(len(samples))
    # A channel's delay pushes the last few symbols past the end, and they still get an estimate.
    levels = levels[: np.clip(round(len(samples) / clock.step), captured, captured + REACH)]
    scored = slice(trained, min(len(symbols), captured))
    errors, snr_db = _score(levels[scored], alphabet.levels(symbols[scored]), alphabet.count)
    return Equalized(alphabet.symbols(levels), structure, clock, trained, errors, snr_db)


def estimate_levels(
    samples: NDArray[Any],
    clock: SymbolClock,
    known: FloatArray,
    level_count: int,
    count: int,
    kind: str = "auto",
) -> tuple[FloatArray, Structure, SymbolClock]:
    """(count,) estimates of odd-integer levels, the equaliser's structure, and the mean clock."""
    fitted = known[:_MOST_FITTED_SYMBOLS]
    reader = (SymbolReader if clock.step == 1 else RetimingReader)(samples, clock, fitted)
    start = reader.clock.start
    equalizer = train(reader.read(len(fitted)), fitted, level_count, reader.stride, kind)
    state = equalizer.new_state()
    levels = np.empty(count, np.float32)
    for done in range(0, count, reader.symbols_at_once):
        part = levels[done : done + reader.symbols_at_once]
        inputs = reader.read(len(part))
        part[:] = equalizer.run(inputs, known[done : done + len(part)], state)
        equalizer = equalizer.following(inputs, part, state)
        reader.advance(inputs, part)
    return levels, equalizer.structure, SymbolClock(start, (reader.clock.start - start) / count)


class _Alphabet:
    """Converts between the sent symbols' own units and odd-integer levels."""

    def __init__(self, symbols: NDArray[Any]) -> None:
        values = np.unique(symbols).astype(float)
        if not (np.isfinite(values).all() and 2 <= len(values) <= _MOST_LEVELS):
            raise InputError(
                f"the sent symbols must take from 2 to {_MOST_LEVELS} finite values, and these "
                f"take {len(values):,}; are the sent and the received files swapped?"
            )
        self.count = len(values)
        self._middle = float(values[0] + values[-1]) / 2
        self._unit = float(values[-1] - values[0]) / (2 * (self.count - 1))
        if not np.allclose(np.diff(values), 2 * self._unit, rtol=0.02, atol=0):
            raise InputError("the sent symbols' levels must be evenly spaced, and all be used")

    def levels(self, symbols: NDArray[Any]) -> FloatArray:
        return np.rint((symbols.astype(np.float32) - self._middle) / self._unit)

    def symbols(self, levels: FloatArray) -> FloatArray:
        return levels * self._unit + self._middle


def _vector(values: ArrayLike, what: str) -> NDArray[Any]:
    vector = np.squeeze(values)
    if vector.ndim != 1 or vector.dtype.kind not in "biuf":
        raise InputError(f"the {what} must be one row of real numbers")
    if len(vector) < FEWEST_TRAINING_SYMBOLS:
        raise InputError(f"{len(vector)} {what} are too few: it takes {FEWEST_TRAINING_SYMBOLS}")
    return vector


def _training_count(sent: int, captured: int) -> int:
    whole_capture = sent > 0.9 * captured
    return min(TRAINING_SYMBOLS, captured // 2) if whole_capture else sent


def _score(
    estimates: FloatArray, levels: FloatArray, level_count: int
) -> tuple[ErrorCount | None, float]:
    width = math.log2(level_count)
    if not len(levels) or not width.is_integer():
        return None, math.nan
    got, sent = (bits_of(x[:, None], np.array([int(width)])) for x in (estimates, levels))
    snr = np.mean(levels**2) / (np.mean((estimates - levels) ** 2) + 1e-12)
    return ErrorCount.between(got, sent), 10 * math.log10(snr)
