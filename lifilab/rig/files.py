"""Loading and saving rig files."""

from functools import lru_cache

import tomli_w

from lifilab.rig import toml
from lifilab.rig.rig import RIG_VERSION, Rig
from lifilab.support.outputs import StrPath, new_file

DEFAULT_RIG = "mmbp-cell"
_PACKAGE = "lifilab_calibration"


def built_in_rigs() -> list[str]:
    """The names that `load_rig` takes in place of a path."""
    return toml.built_in_names(_PACKAGE)


def load_rig(source: StrPath | Rig = DEFAULT_RIG) -> Rig:
    """The rig in a file, or the built-in one of that name."""
    if isinstance(source, Rig):
        return source
    return parse_rig(rig_text(source), str(source))


def rig_text(source: StrPath) -> str:
    """The TOML of a rig file or a built-in rig, as it was written, comments included."""
    return toml.read_text(source, _PACKAGE, "rig")


@lru_cache(maxsize=2)  # A run opens its recording several times, and a large rig parses slowly.
def parse_rig(text: str, source: str = "rig") -> Rig:
    """The rig that this TOML describes. `source` is the file to name in a refusal."""
    return toml.parse(Rig, text, source, RIG_VERSION)


def dump_rig(rig: Rig) -> str:
    """TOML with every value spelled out, so that it does not depend on a release's defaults."""
    return tomli_w.dumps(rig.model_dump(by_alias=True, exclude_none=True))


def save_rig(rig: Rig, path: StrPath, *, overwrite: bool = False) -> None:
    """Write a rig file with every value spelled out."""
    with new_file(path, overwrite=overwrite) as scratch:
        scratch.write_text(dump_rig(rig), "utf-8")
