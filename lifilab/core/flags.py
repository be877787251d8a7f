"""Why a reading of one LED cannot be trusted."""

from enum import IntFlag


class Flag(IntFlag):
    """Stored as uint8, one per column and frame.

    Zero means a usable reading, whose `snr_db` says how good it is.
    """

    CLIPPED = 1
    TONE_MISSING = 2
    TOO_SHORT = 4
    SATURATED = 8
    GAP = 16
    UNSTEADY = 32


def flag_names(bits: int) -> list[str]:
    """Such as ["clipped", "tone-missing"]."""
    return [str(flag.name).lower().replace("_", "-") for flag in Flag(int(bits))]
