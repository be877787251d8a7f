"""What a simulated sound card and a simulated logger share: a converter that never pauses."""

import math
from abc import ABC, abstractmethod

import numpy as np

from lifilab.sim.scene import Scene
from lifilab.support.arrays import FloatArray

_LONGEST_STRETCH_S = 10.0  # No driver keeps older samples, so they are not made.


class Streamer(ABC):
    """Samples the scene as time passes. Time that passes in any other way stands for a loss.

    Its clock runs fast by the rig's `simulation.stream_rate_error`.
    """

    def __init__(self, scene: Scene) -> None:
        self.scene, self.settings = scene, scene.rig.scope
        self.speed = 1 + scene.rig.simulation.stream_rate_error
        self._reached_s = scene.time_s

    def advance(self, seconds: float) -> None:
        """Let the scene's time pass, and send what was sampled meanwhile."""
        self.scene.advance(max(seconds - _LONGEST_STRETCH_S, 0))
        lost_s = self.scene.time_s - self._reached_s
        self._stream(min(seconds, _LONGEST_STRETCH_S), lost_s)
        self._reached_s = self.scene.time_s

    @abstractmethod
    def _stream(self, seconds: float, lost_s: float) -> None: ...

    def _sample(self, seconds: float) -> FloatArray:
        """(samples, channels) in volts, at least one. A channel with no detector reads 0."""
        rate_hz, channels = self.settings.sample_rate_hz * self.speed, self.scene.rig.channels
        volts = self.scene.stream_volts(max(math.ceil(seconds * rate_hz - 1e-6), 1), rate_hz)
        inputs = np.zeros((volts.shape[1], max(channels)))
        inputs[:, np.subtract(channels, 1)] = volts.T
        return inputs
