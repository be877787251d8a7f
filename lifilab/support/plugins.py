"""Drivers that other packages add through entry points."""

from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any

from lifilab.errors import InputError, InstrumentError

SCOPES = "lifilab.scopes"
MODULATORS = "lifilab.modulators"


def plugin_names(group: str) -> list[str]:
    return sorted(entry_points(group=group).names)


def find_driver(group: str, name: str, built_in: Mapping[str, Any]) -> Any:
    """The built-in driver of that name, or else the one that a package has put in `group`."""
    if name in built_in:
        return built_in[name]
    for entry in entry_points(group=group, name=name):
        try:
            return entry.load()
        except Exception as error:  # Importing another package can raise anything.
            raise InstrumentError(
                f"cannot load driver {name!r} ({entry.value}): {error}"
            ) from error
    known = ", ".join([*built_in, *plugin_names(group)])
    raise InputError(f"no driver is named {name!r}; those installed are {known}")
