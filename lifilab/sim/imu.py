"""A simulated IMU, which prints a line for each sample."""

import math

import numpy as np

from lifilab.rig.imu import ImuSettings
from lifilab.sim.scene import Scene

# Gyroscope then accelerometer, in rad/s and m/s², of the size that a cheap MEMS part shows once
# its offsets have been trimmed.
_NOISE_PER_ROOT_HZ = np.repeat([2e-4, 4e-3], 3)
_BIAS = np.repeat([0.005, 0.05], 3)
_BIAS_WALK_PER_ROOT_S = np.repeat([2e-5, 3e-4], 3)
_SCALE_ERROR = 0.005
_CLOCK_ERROR = 1e-4
_LONGEST_UPTIME_S = 1000.0
_LATENCY_S = 0.008  # Of its filter and of the wire.
_MOST_BACKLOG_S = 30.0  # Older samples are lost, as in a port that nobody reads.


class SimulatedImu:
    """A `Device` on the scene's first receiver, with noise, wandering biases and its own clock.

    The rig's `simulation.seed` fixes its flaws, and the scene's `seed` its noise.
    """

    def __init__(self, scene: Scene, settings: ImuSettings) -> None:
        flaws = np.random.default_rng(scene.rig.simulation.seed)
        self._noise = np.random.default_rng([scene.rig.simulation.seed, scene.seed, 1])
        self._scene, self._rate_hz = scene, settings.rate_hz
        self._bias = _BIAS * flaws.standard_normal(6)
        self._scale = 1 + _SCALE_ERROR * flaws.standard_normal(6)
        self._step_s = (1 + _CLOCK_ERROR * flaws.standard_normal()) / settings.rate_hz
        self._uptime_s = self._noise.uniform(0, _LONGEST_UPTIME_S)
        self._next = math.ceil(scene.time_s / self._step_s)

    def connect(self) -> bytes:
        return b"IMU ready\r\n"

    def receive(self, data: bytes) -> bytes:
        return b""

    def due_lines(self) -> bytes:
        """What it has printed since the last call, up to the scene's time."""
        stop = math.floor((self._scene.time_s - _LATENCY_S) / self._step_s) + 1
        ticks = np.arange(max(self._next, stop - round(_MOST_BACKLOG_S * self._rate_hz)), stop)
        if not len(ticks):
            return b""
        self._next = stop
        motion = self._scene.motion(ticks * self._step_s)
        true = np.hstack([motion.angular_rate_rad_per_s, motion.specific_force_m_per_s2])
        noise, steps = self._noise.standard_normal((2, *true.shape))
        biases = self._bias + np.cumsum(steps * _BIAS_WALK_PER_ROOT_S * self._step_s**0.5, axis=0)
        self._bias = biases[-1]
        read = self._scale * true + biases + noise * _NOISE_PER_ROOT_HZ * self._rate_hz**0.5
        rows = np.column_stack([self._uptime_s + ticks / self._rate_hz, read]).tolist()
        lines = (",".join(f"{value:.5f}" for value in row) + "\r\n" for row in rows)
        return "".join(lines).encode()
