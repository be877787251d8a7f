"""What the bench needs of a scope, and how the rig's one is opened."""

import warnings
from contextlib import suppress
from typing import Any, Protocol

from lifilab.core.waveform import Waveform
from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.dialects.base import Dialect
from lifilab.hardware.dialects.keysight import Keysight
from lifilab.hardware.dialects.rigol import Rigol, RigolDho, RigolMso5000
from lifilab.hardware.dialects.siglent import Siglent
from lifilab.hardware.dialects.siglent_hd import SiglentHd
from lifilab.hardware.dialects.tektronix import Tektronix, TektronixMso, TektronixTds
from lifilab.hardware.traffic import TrafficLog
from lifilab.hardware.visa import resource_manager
from lifilab.hardware.visa_scope import VisaScope
from lifilab.rig.rig import Rig
from lifilab.support.plugins import SCOPES, find_driver, plugin_names

# The first whose pattern fits an identity is used.
DIALECTS: dict[str, type[Dialect]] = {
    "rigol": Rigol,
    "rigol-mso5000": RigolMso5000,
    "rigol-dho": RigolDho,
    "keysight": Keysight,
    "tektronix-tds": TektronixTds,
    "tektronix-mso": TektronixMso,
    "tektronix": Tektronix,
    "siglent": Siglent,
    "siglent-hd": SiglentHd,
}


class Scope(Protocol):
    identity: str

    def settings(self) -> dict[str, Any]:
        """Plain values, for a recording to keep."""

    def acquire(self) -> Waveform:
        """A new record. After an `InstrumentError`, the next call tries afresh."""

    def close(self) -> None: ...


def open_scope(rig: Rig, traffic: TrafficLog | None = None) -> Scope:
    """Connects and sets up. `rig.scope.driver` overrides the dialect that *IDN? implies."""
    if rig.simulated:
        raise InputError('scope.address is "sim": open the rig with Bench, which serves it')
    if rig.scope.driver is None:
        return VisaScope(rig, dialect_for, traffic)
    driver = find_driver(SCOPES, rig.scope.driver, DIALECTS)
    if _is_dialect(driver):
        return VisaScope(rig, lambda _: driver, traffic)
    scope: Scope = driver(rig, traffic)
    return scope


def dialect_for(identity: str) -> type[Dialect]:
    for dialect in DIALECTS.values():
        if dialect.speaks_to(identity):
            return dialect
    for name in plugin_names(SCOPES):
        with suppress(InstrumentError):  # One broken package must not hide the others.
            plugin: type[Dialect] = find_driver(SCOPES, name, {})
            if _is_dialect(plugin) and plugin.speaks_to(identity):
                return plugin
    raise InstrumentError(
        f"no driver knows the scope {identity!r}; if it takes the commands of another, set "
        f"scope.driver to one of {', '.join(DIALECTS)}"
    )


def list_addresses(visa_library: str = "@py") -> list[str]:
    """The USB and VXI-11 instruments in reach. This broadcasts on the network, for a second."""
    with warnings.catch_warnings(action="ignore"):  # About optional means of discovery.
        try:
            found = resource_manager(visa_library).list_resources()
        except (OSError, ValueError) as error:
            raise InstrumentError(f"cannot list instruments: {error}") from error
    return [address for address in found if not address.startswith("ASRL")]


def _is_dialect(driver: object) -> bool:
    return isinstance(driver, type) and issubclass(driver, Dialect)
