"""Real sound cards, through sounddevice and PortAudio."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lifilab.errors import InstrumentError
from lifilab.support.arrays import FloatArray

OnBlock = Callable[[FloatArray, bool], None]
"""Gets (samples, channels) to read or to fill, and whether samples were lost just before."""

# How long this program may keep the card waiting. PortAudio passes on about a quarter at a time.
_INPUT_BUFFER_S, _OUTPUT_BUFFER_S = 0.08, 0.12

_lock = threading.RLock()
_open_streams: set["PortAudioStream"] = set()
_opened_before: set[str] = set()


def list_cards(output: bool = False) -> list[str]:
    """The names of this computer's sound inputs, or outputs. Without PortAudio there are none."""
    with _lock:
        try:
            if not _open_streams:
                _look_afresh()
            return list(_devices(output))
        except InstrumentError:
            return []


class PortAudioStream:
    """A running input or output, whose own thread calls `on_block`. Full scale is 1."""

    def __init__(
        self, name: str, output: bool, channels: int, rate_hz: float, on_block: OnBlock
    ) -> None:
        self._stream: Any = None
        with _lock:
            if not _open_streams:
                _look_afresh()
            try:
                self._start(name, output, channels, rate_hz, on_block)
            except InstrumentError:
                if not (_open_streams and name in _opened_before):
                    raise
                _look_afresh()  # It may be back under another number, which is worth others' gap.
                self._start(name, output, channels, rate_hz, on_block)
            _open_streams.add(self)
            _opened_before.add(name)

    @property
    def running(self) -> bool:
        """False once the card has gone, as far as PortAudio can tell."""
        with _lock, suppress(_sounddevice().PortAudioError):
            return bool(self._stream and self._stream.active)
        return False

    def close(self) -> None:
        """Stops at once. Whatever an output has not yet played is dropped."""
        with _lock:
            stream, self._stream = self._stream, None
            _open_streams.discard(self)
            if stream:
                stream.close(ignore_errors=True)

    def _start(
        self, name: str, output: bool, channels: int, rate_hz: float, on_block: OnBlock
    ) -> None:
        def callback(block: FloatArray, _count: int, _times: object, status: Any) -> None:
            on_block(block, bool(status))

        sounddevice = _sounddevice()
        self.name, device = _find(name, output)
        if channels > (most := _channels(device, output)):
            raise InstrumentError(f"{self.name} has no {_kind(output)} {channels}, only {most}")
        try:
            self._stream = (sounddevice.OutputStream if output else sounddevice.InputStream)(
                samplerate=rate_hz,
                device=device["index"],
                # Asked for one channel, a sound server would mix or copy its left and right.
                channels=max(channels, min(most, 2)),
                dtype="float32",
                latency=_OUTPUT_BUFFER_S if output else _INPUT_BUFFER_S,
                dither_off=True,
                callback=callback,
            )
            self._stream.start()
        except sounddevice.PortAudioError as error:
            self.close()
            raise InstrumentError(
                f"cannot open {self.name} at {rate_hz:g} Sa/s ({error.args[0]}); check that no "
                f"other program has it, or try its own rate, {device['default_samplerate']:g}"
            ) from error
        self.latency_s: float = self._stream.latency


def _sounddevice() -> Any:
    try:
        import sounddevice  # Importing it starts PortAudio, which probes every card.
    except OSError as error:
        raise InstrumentError(
            "a sound card needs PortAudio; on Debian or Ubuntu, install libportaudio2"
        ) from error
    return sounddevice


def _look_afresh() -> None:
    """PortAudio lists devices only as it starts, and restarting it ends every stream."""
    for stream in list(_open_streams):
        stream.close()
    sounddevice = _sounddevice()
    try:
        if sounddevice._initialized:
            sounddevice._terminate()  # Private, but what its author advises for this.
        sounddevice._initialize()
    except sounddevice.PortAudioError as error:
        raise InstrumentError(f"PortAudio cannot start: {error}") from error


def _devices(output: bool) -> dict[str, dict[str, Any]]:
    """By name. Windows lists a card under each of its audio systems, which then join the name."""
    sounddevice = _sounddevice()
    found = [device for device in sounddevice.query_devices() if _channels(device, output)]
    names, systems = [device["name"] for device in found], sounddevice.query_hostapis()
    return {
        name if names.count(name) == 1 else f"{name}, {systems[device['hostapi']]['name']}": device
        for name, device in zip(names, found, strict=True)
    }


def _find(name: str, output: bool) -> tuple[str, dict[str, Any]]:
    """The device with this name, or else the only one whose name contains it."""
    devices, wanted = _devices(output), name.casefold()
    found = [known for known in devices if wanted == known.casefold()]
    found = found or [known for known in devices if wanted in known.casefold()]
    if len(found) == 1:
        return found[0], devices[found[0]]
    listed = ", ".join(map(repr, found or devices)) or "none"
    if found:
        raise InstrumentError(f"{name!r} fits several sound {_kind(output)}s: {listed}")
    raise InstrumentError(f"no sound {_kind(output)} is named {name!r}; this computer has {listed}")


def _channels(device: dict[str, Any], output: bool) -> int:
    return int(device[f"max_{_kind(output)}_channels"])


def _kind(output: bool) -> str:
    return "output" if output else "input"
