"""What the bench needs of a scope, and how the rig's one is opened."""

import warnings
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any, Protocol, runtime_checkable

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
from lifilab.rig.instruments import STREAMS, ScopeSettings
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
_SAMPLES_READ_PER_S = (
    2e6  # For estimates only. Scopes on Ethernet are reported at 1.7 to 6 million.
)


class Scope(Protocol):
    """Whatever turns a detector's output into records of samples."""

    identity: str

    def settings(self) -> dict[str, Any]:
        """Plain values, for a recording to keep."""

    def acquire(self) -> Waveform:
        """A new record. After an `InstrumentError`, the next call tries afresh."""

    def close(self) -> None:
        """Let go of the instrument. It may be called after any error."""


@runtime_checkable
class MultiChannelScope(Scope, Protocol):
    """A scope that can also read several detectors at once."""

    def acquire_all(self) -> tuple[Waveform, ...]:
        """A new record of each of the rig's `channels`, all from one acquisition."""


def acquire_channels(scope: Scope, rig: Rig) -> tuple[Waveform, ...]:
    """One waveform for each of `rig.channels`, all from one acquisition."""
    if isinstance(scope, MultiChannelScope):
        return scope.acquire_all()
    if len(rig.channels) > 1:
        raise InputError(
            f"the driver of {scope.identity} reads one channel, and the rig has "
            f"{len(rig.channels)} detectors"
        )
    return (scope.acquire(),)


def cut_record(record: Waveform, settings: ScopeSettings) -> list[Waveform]:
    """`frames_per_record` equal pieces in order, each with its `start_s` in the record."""
    count = settings.frames_per_record
    length = len(record.samples) // count
    return [
        replace(
            record,
            samples=record.samples[start:end],
            start_s=record.start_s + start / record.sample_rate_hz,
        )
        for start, end in pairwise(range(0, length * count + 1, length))
    ]


def record_period_s(rig: Rig) -> float:
    """About how many seconds one record takes, with a real scope's arming and transfer."""
    settings = rig.scope
    least_s = settings.frames_per_record / settings.frame_rate_hz
    if rig.simulated:
        is_slow, driver = rig.simulation.real_pace, rig.simulation.scope
    else:  # A plug-in's address need not be a VISA one, and its pace is not known.
        is_slow, driver = "::" in settings.address and settings.paced, settings.driver or ""
    if settings.streams or not is_slow:
        return max(least_s, settings.whole_record_s)
    dialect = DIALECTS.get(driver, Dialect)
    samples = settings.sample_rate_hz * settings.whole_record_s
    each_channel_s = dialect.overhead_s / 2 + samples / _SAMPLES_READ_PER_S
    arming_s = dialect.overhead_s / 2 + settings.whole_record_s
    return max(least_s, arming_s + len(rig.channels) * each_channel_s)


def open_scope(rig: Rig, traffic: TrafficLog | None = None) -> Scope:
    """Connects and sets up. `rig.scope.driver` overrides the dialect that *IDN? implies."""
    if rig.simulated:
        raise InputError('scope.address is "sim": open the rig with Bench, which serves it')
    if rig.scope.streams:
        raise InputError(f"a {rig.scope.driver} stream has no trigger: open the rig with Bench")
    if rig.scope.driver is None:
        return VisaScope(rig, dialect_for, traffic)
    driver = find_driver(SCOPES, rig.scope.driver, DIALECTS | dict.fromkeys(STREAMS))
    if _is_dialect(driver):
        return VisaScope(rig, lambda _: driver, traffic)
    scope: Scope = driver(rig, traffic)
    return scope


def dialect_for(identity: str) -> type[Dialect]:
    """The built-in dialect, or else the plug-in, that suits a reply to *IDN?."""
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
