"""How columns of RSS are named. Rigs and readings must agree on it."""

from collections.abc import Sequence

DETECTOR_MARK = "@"


def column_names(signals: Sequence[str], detectors: Sequence[str]) -> tuple[str, ...]:
    """The signals themselves or, for several detectors, each one's in turn, as in "L1@left"."""
    if len(detectors) < 2:
        return tuple(signals)
    return tuple(f"{signal}{DETECTOR_MARK}{name}" for name in detectors for signal in signals)
