"""A log of every byte exchanged with the instruments: JSON, one object a line."""

import json
import threading
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple, Self

from lifilab import __version__
from lifilab.errors import InputError, StorageError
from lifilab.rig.files import dump_rig, parse_rig
from lifilab.rig.rig import Rig
from lifilab.support.limits import require_known_version
from lifilab.support.outputs import StrPath, require_writable

TRAFFIC_VERSION = 2  # Laid out as version 1, whose drivers took no lease and read less back.
_FORMAT = "lifilab traffic"
_ONE_CHARACTER_A_BYTE = "latin-1"

OPENED, SENT, RECEIVED = "opened", "sent", "received"
SCOPE = "scope"
STAGE = "stage"
IMU = "IMU"


def modulator_label(name: str) -> str:
    """What logs and messages call the modulator of that name."""
    return f"modulator {name}"


def device_addresses(rig: Rig) -> dict[str, str]:
    """The address or the port of each of a rig's devices, by what logs and messages call it."""
    boards = {modulator_label(board.name): board.port for board in rig.modulators}
    others = {label: part.port for label, part in ((STAGE, rig.stage), (IMU, rig.imu)) if part}
    return {SCOPE: rig.scope.address, **boards, **others}


class Event(NamedTuple):
    """`kind` is `OPENED`, `SENT` or `RECEIVED`."""

    kind: str
    data: bytes


class Traffic(NamedTuple):
    """The rig that a log was made on, each device's events in order, and the log's version."""

    rig: Rig
    events: dict[str, list[Event]]
    version: int


class TrafficLog:
    """Written as it happens, so that a crash leaves everything up to the crash.

    `device` is `SCOPE`, `STAGE` or a `modulator_label`. A failure to write is raised only on
    closing, so that a full disk cannot hold up the commands that make the LEDs safe.
    """

    def __init__(self, path: StrPath, rig: Rig, *, overwrite: bool = False) -> None:
        target = require_writable(path, overwrite=overwrite)
        self._file = target.open("w", encoding="ascii", buffering=1)
        self._failure: OSError | None = None
        self._lock = threading.Lock()
        self._started = time.monotonic()
        self._write(format=_FORMAT, version=TRAFFIC_VERSION, lifilab=__version__, rig=dump_rig(rig))

    def opened(self, device: str) -> None:
        """Notes a new connection to the device."""
        self._log(device, OPENED, b"")

    def sent(self, device: str, data: bytes) -> None:
        """Notes bytes that went to the device."""
        self._log(device, SENT, data)

    def received(self, device: str, data: bytes) -> None:
        """Notes bytes that came from the device."""
        self._log(device, RECEIVED, data)

    def close(self) -> None:
        """Raises `StorageError` if any of the log could not be written."""
        try:
            self._file.close()
        except OSError as error:
            self._failure = error
        if failure := self._failure:
            raise StorageError(f"{self._file.name} is incomplete: {failure.strerror}") from failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _log(self, device: str, kind: str, data: bytes) -> None:
        time_s = round(time.monotonic() - self._started, 6)
        self._write(
            time_s=time_s, device=device, kind=kind, data=data.decode(_ONE_CHARACTER_A_BYTE)
        )

    def _write(self, **fields: Any) -> None:
        with self._lock:
            try:
                if not self._failure:
                    self._file.write(json.dumps(fields) + "\n")
            except OSError as error:
                self._failure = error


def read_traffic(path: StrPath) -> Traffic:
    """Reads a whole log, of this version or an earlier one."""
    events = defaultdict(list)
    number = 1
    try:
        with Path(path).open("rb") as file:
            rig_text, version = _read_header(json.loads(file.readline()), path)
            for line in file:
                number += 1
                if line.strip():
                    entry = json.loads(line)
                    data = entry["data"].encode(_ONE_CHARACTER_A_BYTE)
                    events[entry["device"]].append(Event(entry["kind"], data))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        problem = "is not a traffic log" if number == 1 else f"is damaged at line {number}"
        raise InputError(f"{path} {problem}") from error
    return Traffic(parse_rig(rig_text, f"the rig in {path}"), dict(events), version)


def _read_header(header: dict[str, Any], path: StrPath) -> tuple[str, int]:
    if header["format"] != _FORMAT:
        raise InputError(f"{path} is not a traffic log")
    require_known_version(header["version"], TRAFFIC_VERSION, path)
    return str(header["rig"]), header["version"]
