"""The simulated room's hidden truth: what the LEDs emit, and where the receiver is."""

import threading
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from lifilab.core.readings import column_order
from lifilab.errors import InputError
from lifilab.optics.detector import sample_noise_v
from lifilab.rig.rig import Rig
from lifilab.rig.room import fundamental_of_square
from lifilab.sim.flaws import FlawedLeds
from lifilab.sim.walk import Walk
from lifilab.support.arrays import FloatArray

_RISE_S = 2e-6  # Of an LED driver.
_SAMPLES_AT_ONCE = 16_384  # Few enough for float32 phases, and for the processor's cache.


class Scene:
    """Simulated instruments act on it from their own threads, and only they and tests may look.

    The rig's `simulation.seed` fixes the room's flaws; `seed` fixes the noise and the walk.
    """

    def __init__(self, rig: Rig, seed: int | None = None) -> None:
        self.rig = rig
        self.time_s = 0.0
        self._lock = threading.Lock()
        self._leds = FlawedLeds(rig)
        self._noise, self._wander = np.random.default_rng([rig.simulation.seed, seed or 0]).spawn(2)
        self._tones_hz = np.array([led.tone_hz or 0.0 for led in rig.leds])
        self._duties = np.array([led.duty for led in rig.leds])
        self._swing_per_rss = np.array([1 / fundamental_of_square(led.duty) for led in rig.leds])
        self._on = np.array([led.channel is None and bool(led.tone_hz) for led in rig.leds])
        self._blocked = np.zeros(len(rig.leds), bool)
        self._walk: Walk | None = None
        centre = np.add(rig.room.origin_m, rig.room.far_corner_m)[:2].round(9) / 2
        self._normal = np.array(rig.receiver.axis)
        self._place(np.append(np.clip(centre, *rig.room.area_m), rig.receiver.height_m))

    def drive(self, led_name: str, frequency_hz: float, duty: float, on: bool) -> None:
        """Set an LED's square wave, at the frequency that its board believes."""
        (led,) = column_order(self.rig.names, [led_name])
        with self._lock:
            self._tones_hz[led], self._duties[led], self._on[led] = frequency_hz, duty, on

    def block(self, names: Iterable[str]) -> None:
        """Keep the light of just these LEDs from the receiver."""
        blocked = column_order(self.rig.names, list(names))
        with self._lock:
            self._blocked = np.isin(np.arange(len(self._blocked)), blocked)

    def move_to(self, position_m: ArrayLike, normal: ArrayLike | None = None) -> None:
        """Put the receiver at (x, y) or (x, y, z). A height or facing that is left out stays."""
        given = np.asarray(position_m, float)
        if given.shape not in ((2,), (3,)) or not self.rig.room.contains(tuple(given)):
            raise InputError(f"the receiver cannot be at {given.tolist()}: it is outside the room")
        with self._lock:
            if normal is not None:
                self._normal = np.asarray(normal, float) / np.linalg.norm(np.asarray(normal))
            self._place(np.append(given, self._position_m[len(given) :]))

    def pose(self) -> tuple[FloatArray, FloatArray]:
        """The receiver's position and normal."""
        with self._lock:
            return self._position_m.copy(), self._normal.copy()

    def walk(self, speed_m_per_s: float = 0.5) -> None:
        self._walk = Walk(np.array(self.rig.room.area_m), speed_m_per_s, self._wander)

    def stand(self) -> None:
        self._walk = None

    def advance(self, seconds: float) -> None:
        """Let simulated time pass. Nothing else does, so a seed repeats a run exactly."""
        with self._lock:
            self.time_s += seconds
            if walk := self._walk:
                self._place(walk.advance(self._position_m, seconds))

    def mean_rss(self, positions_m: ArrayLike, normals: ArrayLike | None = None) -> FloatArray:
        """(poses, LEDs): noiseless RSS in volts, with every LED on as the rig sets it."""
        facing = np.asarray(self.rig.receiver.axis if normals is None else normals, float)
        return self._leds.rss(np.atleast_2d(np.asarray(positions_m, float)), facing)

    def detector_volts(self, count: int, sample_rate_hz: float) -> FloatArray:
        """A new record of the detector's output."""
        with self._lock:
            lit = self._on & ~self._blocked
            shimmer = self._noise.lognormal(0, self.rig.simulation.fluctuation, len(lit))
            swings_v = (self._rss * self._swing_per_rss * shimmer)[lit]
            tones_hz, duties = (self._tones_hz * self._leds.clock_ratios)[lit], self._duties[lit]
            mains_phase, *phases = self._noise.random(1 + len(tones_hz))
            volts = np.empty(count, np.float32)
            for start in range(0, count, _SAMPLES_AT_ONCE):
                part = volts[start : start + _SAMPLES_AT_ONCE]
                clock = _Clock(start, len(part), sample_rate_hz)
                part[:] = self._ambient(clock, mains_phase)
                for swing_v, *wave in zip(swings_v, tones_hz, duties, phases, strict=True):
                    part += float(swing_v) * clock.square(*map(float, wave))
                noise = self._noise.standard_normal(len(part), np.float32)
                part += sample_noise_v(self.rig.receiver, part) * noise
        return np.minimum(volts, self.rig.receiver.saturation_v, out=volts)

    def _ambient(self, clock: "_Clock", phase: float) -> FloatArray:
        """Room lights follow the rectified mains."""
        sizes = self.rig.simulation
        rectified = np.abs(np.sin(2 * np.pi * clock.cycles(sizes.mains_hz, float(phase))))
        return sizes.ambient_v * (1 + sizes.flicker_depth * (np.pi / 2 * rectified - 1))

    def _place(self, position_m: FloatArray) -> None:
        self._position_m = position_m
        self._rss = self.mean_rss(position_m, self._normal)[0]


class _Clock:
    """Periodic signals over one stretch of a record's samples."""

    def __init__(self, start: int, count: int, sample_rate_hz: float) -> None:
        self._start_s = start / sample_rate_hz
        self._elapsed_s = np.arange(count, dtype=np.float32) / np.float32(sample_rate_hz)

    def cycles(self, frequency_hz: float, phase: float) -> FloatArray:
        return self._elapsed_s * frequency_hz + float(self._start_s * frequency_hz + phase) % 1

    def square(self, frequency_hz: float, duty: float, phase: float) -> FloatArray:
        """From 0 to 1, with sloped edges."""
        if not 0 < duty < 1 or frequency_hz <= 0:
            return np.full_like(self._elapsed_s, duty >= 1)
        cycles = self.cycles(frequency_hz, phase)
        from_middle = np.abs(cycles - np.rint(cycles))
        return np.clip((duty / 2 - from_middle) / (frequency_hz * _RISE_S) + 0.5, 0, 1)
