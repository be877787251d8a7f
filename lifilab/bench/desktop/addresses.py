"""A rig's instruments by the names that the user sees, and where each of them is."""

from collections.abc import Mapping
from functools import cache

from lifilab.hardware.scope import list_addresses
from lifilab.hardware.serial_line import list_ports
from lifilab.hardware.streams.portaudio import list_cards
from lifilab.rig.instruments import GENERATORS, SERIAL_LOGGER, SOUND_CARD, ModulatorSettings
from lifilab.rig.rig import Rig

_SOURCES = {SOUND_CARD: "Sound input", SERIAL_LOGGER: "Logger"}
_ON_PORTS = {"Stage": "stage", "IMU": "imu"}  # With their sections of a rig.


def addresses_of(rig: Rig) -> dict[str, str]:
    """The source of samples comes first, then the modulators, and then any stage and IMU."""
    boards = {_modulator_name(board): board.port for board in rig.modulators}
    ports = {name: part.port for name, key in _ON_PORTS.items() if (part := getattr(rig, key))}
    return {_source_name(rig): rig.scope.address, **boards, **ports}


def with_addresses(rig: Rig, addresses: Mapping[str, str]) -> Rig:
    """`addresses` has the names that `addresses_of` gives."""
    boards = [b.model_dump() | {"port": addresses[_modulator_name(b)]} for b in rig.modulators]
    ports = {key: {"port": addresses[name]} for name, key in _ON_PORTS.items() if name in addresses}
    return rig.with_changes(
        scope={"address": addresses[_source_name(rig)]}, modulators=boards, **ports
    )


def find_addresses(rig: Rig) -> dict[str, list[str]]:
    """What each instrument could be. Only a rig with a VISA instrument searches the network."""
    on_visa, ports, scope = cache(list_addresses), list_ports(), rig.scope
    found = dict.fromkeys(addresses_of(rig), ports)
    if scope.driver == SOUND_CARD:
        found[_source_name(rig)] = list_cards()
    elif scope.driver != SERIAL_LOGGER:
        found[_source_name(rig)] = on_visa(scope.visa_library)
    for board in rig.modulators:
        if board.driver == SOUND_CARD:
            found[_modulator_name(board)] = list_cards(output=True)
        elif board.driver in GENERATORS:
            found[_modulator_name(board)] = on_visa(board.visa_library)
    return found


def _source_name(rig: Rig) -> str:
    return _SOURCES.get(rig.scope.driver or "", "Scope")


def _modulator_name(board: ModulatorSettings) -> str:
    if board.driver == SOUND_CARD:
        return f"Sound output {board.name}"
    return f"{'Generator' if board.driver in GENERATORS else 'Modulator'} {board.name}"
