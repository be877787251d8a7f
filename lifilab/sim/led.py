"""A simulated LED that a generator drives with a repeating waveform."""

import math

import numpy as np

from lifilab.rig.modem import ModemSettings
from lifilab.support.arrays import FloatArray

# Each of the generator's samples is held for this many steps, so that its staircase is simulated.
_STEPS_A_SAMPLE = 8


class LoopedLight:
    """The light of an LED whose `drive`, from 0 to 1, repeats at `rate_hz` samples a second.

    The drive goes through the LED's curve, then through the first-order responses of the LED and
    of the receiver. Calling it gives (count,) samples of the light, as a share of the LED's full
    power, from a random moment of the loop.
    """

    def __init__(
        self,
        modem: ModemSettings,
        receiver_bandwidth_hz: float,
        drive: FloatArray,
        rate_hz: float,
        seed: int = 0,
        top_hz: float = math.inf,
    ) -> None:
        led = modem.simulation
        current = np.clip((drive - led.turn_on) / (led.saturation - led.turn_on), 0, 1)
        held = np.repeat(current * (1 + led.droop * (1 - current)), _STEPS_A_SAMPLE)
        self._rate_hz = rate_hz * _STEPS_A_SAMPLE * (1 + led.clock_error)
        spectrum = np.fft.rfft(held.astype(np.float32))
        frequencies_hz = np.fft.rfftfreq(len(held), 1 / self._rate_hz)
        for bandwidth_hz in (modem.led_bandwidth_hz, receiver_bandwidth_hz):
            spectrum /= 1 + 1j * frequencies_hz / bandwidth_hz
        spectrum[frequencies_hz > top_hz] = 0  # A sound card filters before it samples.
        self._light = np.fft.irfft(spectrum, len(held))
        self._random = np.random.default_rng(seed)

    def __call__(
        self, count: int, sample_rate_hz: float, time_s: float | None = None
    ) -> FloatArray:
        """A stream gives its first sample's `time_s`, so that the loop runs on without a jump."""
        length = len(self._light)
        start = (
            self._random.uniform(0, length) if time_s is None else time_s * self._rate_hz % length
        )
        places = start + np.arange(count) * (self._rate_hz / sample_rate_hz)
        whole = places.astype(np.int64)
        before, after = (self._light.take(whole + step, mode="wrap") for step in (0, 1))
        return np.maximum(before + (after - before) * (places - whole), 0).astype(np.float32)
