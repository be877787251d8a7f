"""A simulated sound card, with the flaws that matter to light."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from lifilab.errors import InstrumentError
from lifilab.hardware.streams.cards import VIRTUAL_CARDS
from lifilab.hardware.streams.portaudio import OnBlock
from lifilab.sim.scene import Scene
from lifilab.sim.streams.base import Streamer
from lifilab.support.arrays import FloatArray

_COUPLING_HZ = 10.0
_CODES = 2**15  # On each side of zero.
_FIRST_BLOCK_S = 0.02
_TARGET_RMS, _MOST_GAIN, _GAIN_CONTROL_S = 0.2, 10.0, 0.3
_SUPPRESSED_TO, _SUPPRESSION_S = 0.03, 0.7  # A steady sound ends 30 dB down.
_numbers = itertools.count(1)


class SimulatedCard:
    """A `Card` that drivers in this process find under `name`, until it is closed.

    Its inputs read the scene's detectors. Its outputs drive the LEDs of the rig's `modulator`
    through a biased linear driver, so that silence leaves an LED steady and half lit.
    """

    def __init__(self, scene: Scene, modulator: str | None = None) -> None:
        self.name, self.plugged_in = f"SIMULATED {next(_numbers)}", True
        self.converter = _Converter(scene)
        self._scene, self._ports = scene, list["_Port"]()
        self._leds = scene.leds_on(modulator)
        VIRTUAL_CARDS[self.name] = self

    def record(self, channels: int, rate_hz: float, on_block: OnBlock) -> "_Port":
        port = self._open(rate_hz, lambda: setattr(self.converter, "on_block", None))
        self.converter.on_block = on_block
        self.converter.advance(_FIRST_BLOCK_S)
        return port

    def play(self, channels: int, rate_hz: float) -> "_Port":
        return self._open(rate_hz, self._fall_silent)

    def unplug(self) -> None:
        """End its streams. It can be opened again once `plugged_in` is set."""
        self.plugged_in = False
        for port in self._ports:
            port.close()

    def close(self) -> None:
        self.unplug()
        VIRTUAL_CARDS.pop(self.name, None)

    def drive(self, channel: int, samples: FloatArray, rate_hz: float) -> None:
        """Repeat samples between -1 and 1 on one output, whose capacitor blocks their mean."""
        if led := self._leds.get(channel):
            self._scene.play(led, (1 + samples - samples.mean()) / 2, rate_hz)

    def _open(self, rate_hz: float, on_close: Callable[[], None]) -> "_Port":
        if not self.plugged_in:
            raise InstrumentError(f"no sound card is named {self.name!r}")
        self._ports = [port for port in self._ports if port.running]
        self._ports.append(_Port(self, rate_hz, on_close))
        return self._ports[-1]

    def _fall_silent(self) -> None:
        for channel in self._leds:
            self.drive(channel, np.zeros(1), 1.0)


class _Port:
    """A `CardInput` or a `CardOutput`."""

    latency_s = 0.001

    def __init__(self, card: SimulatedCard, rate_hz: float, on_close: Callable[[], None]) -> None:
        self.name, self.running = card.name, True
        self._card, self._rate_hz, self._on_close = card, rate_hz, on_close

    def loop(self, channel: int, samples: FloatArray) -> None:
        if self.running:
            self._card.drive(channel, samples, self._rate_hz)

    def verify(self) -> None:
        if not self.running:
            raise InstrumentError(f"the output of {self.name} has stopped")

    def close(self) -> None:
        if self.running:
            self.running = False
            self._on_close()


class _Converter(Streamer):
    """AC coupling, 16 bits and, if the rig asks for them, the enhancements meant for speech."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.on_block: OnBlock | None = None
        self._charge: FloatArray | None = None
        self._gain, self._steady_rms = 1.0, 0.0
        self._last_scale = 1.0

    def _stream(self, seconds: float, lost_s: float) -> None:
        if not (on_block := self.on_block):
            self.scene.advance(seconds)
            return
        block = self._enhanced(self._coupled(self._sample(seconds) / self.settings.probe))
        codes = np.clip(np.rint(block * _CODES), -_CODES, _CODES - 1)
        on_block((codes / _CODES).astype(np.float32), lost_s > 0)

    def _coupled(self, block: FloatArray) -> FloatArray:
        from scipy.signal import lfilter  # Slow to import, and every bench imports this file.

        kept = math.exp(-2 * math.pi * _COUPLING_HZ / self.settings.sample_rate_hz)
        if self._charge is None:
            self._charge = -kept * block.mean(axis=0, keepdims=True)
        passed, self._charge = lfilter([kept, -kept], [1, -kept], block, axis=0, zi=self._charge)
        return np.asarray(passed)

    def _enhanced(self, block: FloatArray) -> FloatArray:
        flaws, scale = self.scene.rig.simulation, 1.0
        seconds, rms = len(block) / self.settings.sample_rate_hz, float(block.std()) + 1e-12
        if flaws.card_gain_control:
            wanted = min(_TARGET_RMS / rms, _MOST_GAIN)
            self._gain *= (wanted / self._gain) ** -math.expm1(-seconds / _GAIN_CONTROL_S)
            scale *= self._gain
        if flaws.card_noise_suppression:
            self._steady_rms -= (rms - self._steady_rms) * math.expm1(-seconds / _SUPPRESSION_S)
            scale *= max(1 - self._steady_rms / rms, _SUPPRESSED_TO)
        ramp, self._last_scale = np.linspace(self._last_scale, scale, len(block)), scale
        return block * ramp[:, None]
