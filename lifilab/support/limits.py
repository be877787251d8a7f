"""Sizes and versions past which input is refused at once."""

from lifilab.errors import InputError

MAX_LEDS = 4096
MAX_SIGNALS = 256
MAX_DETECTORS = 8
MAX_CHANNELS = 64
MAX_RECORD_SAMPLES = 1_000_000_000
MAX_CAMPAIGN_POINTS = 1_000_000
MAX_PATCHES = 20_000
MAX_TOML_BYTES = 16_000_000


def require_within(count: float, limit: int, what: str) -> None:
    """Refuse a count past its limit. `what` is the plural noun that follows the count."""
    if count > limit:
        raise InputError(f"{count:,.0f} {what} is past the limit of {limit:,}")


def require_known_version(version: int, newest: int, source: object) -> None:
    """Refuse a file that a later release wrote in a newer format."""
    if version > newest:
        raise InputError(
            f"{source} has format version {version}, and this release reads up to {newest}; "
            "upgrade lifilab"
        )
