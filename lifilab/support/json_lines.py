"""Rows as strict JSON, for standard output and for the network."""

import json
import logging
import math
import socket
from collections.abc import Iterator, Mapping
from typing import Any, Self
from urllib.parse import urlsplit

from lifilab.errors import InputError


def to_json(values: Mapping[str, Any]) -> str:
    """One line, in which arrays are lists and NaN is null."""
    return json.dumps(_plain(values), allow_nan=False)


def rows_of(table: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Each row of a table whose columns are arrays."""
    for values in zip(*(column.tolist() for column in table.values()), strict=True):
        yield dict(zip(table, values, strict=True))


class UdpSender:
    """Sends one JSON line a datagram to "HOST:PORT". It never listens, and never waits."""

    def __init__(self, address: str) -> None:
        try:
            parts = urlsplit(f"//{address}")
            if not (parts.hostname and parts.port) or parts.netloc != address:
                raise ValueError("give HOST:PORT, such as 127.0.0.1:9870")
            found = socket.getaddrinfo(parts.hostname, parts.port, type=socket.SOCK_DGRAM)
        except (ValueError, OSError) as error:
            raise InputError(f"cannot send to {address!r}: {error}", setting="udp") from error
        # A name such as localhost has both kinds of address, and most listeners take only IPv4.
        found.sort(key=lambda one: one[0] != socket.AF_INET)
        self._address: Any = found[0][-1]
        self._socket = socket.socket(found[0][0], socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._failing = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def send(self, values: Mapping[str, Any]) -> None:
        """A network that is down loses the datagram, and does not end the run."""
        try:
            self._socket.sendto(f"{to_json(values)}\n".encode(), self._address)
            self._failing = False
        except OSError as error:
            if not self._failing:
                logging.getLogger(__name__).warning("Positions are not being sent: %s", error)
            self._failing = True


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
