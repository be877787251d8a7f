"""The simulated room's hidden truth: what the LEDs emit, and where the receivers are."""

import math
import threading
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from lifilab.core.readings import column_order
from lifilab.errors import InputError
from lifilab.optics.detector import noise_density_v2_per_hz, sample_noise_v
from lifilab.rig.rig import Rig
from lifilab.rig.room import fundamental_of_square
from lifilab.sim.carrier import Carrier, Motion, rotations
from lifilab.sim.clutter import People
from lifilab.sim.flaws import FlawedDetectors, FlawedLeds
from lifilab.sim.led import LoopedLight
from lifilab.sim.random_field import RandomField
from lifilab.sim.waves import SAMPLES_AT_ONCE, Stretch
from lifilab.support.arrays import FloatArray, IntArray

_LEDS_PER_SIGNAL = 4  # Of a hall's lamps on one tone, the fainter ones only add steady light.
_STILL_RECORD_S = 0.1  # A longer record may be cut into frames, so its light must change.
_STREAM_STEP_S = 0.01  # A stream's light is found this often, and changes linearly in between.
_FLUCTUATION_S = 0.02  # How long a stream's fluctuation lasts: about a frame.
_RECEIVER_GAP_M = 0.3  # Several receivers start in a row, this far apart.


class Scene:
    """Simulated instruments act on it from their own threads, and only they and tests may look.

    The rig's `simulation.seed` fixes the room's flaws; `seed` fixes the noise, the walk and the
    people. `receiver` names one of `rig.receivers`, and is by default the first.
    """

    def __init__(self, rig: Rig, seed: int | None = None) -> None:
        self.rig, self.seed = rig, seed or 0
        self.time_s = 0.0
        self._lock = threading.Lock()
        random = np.random.default_rng([rig.simulation.seed, self.seed])
        self._noise, wander, people, lamps = random.spawn(4)
        self._leds = FlawedLeds(rig, People(rig, people) if rig.simulation.people else None)
        self._detectors = FlawedDetectors(rig)
        self._names, self._signal_of_led = rig.names, rig.layout().signal_of_led
        self._tones_hz = np.array([led.tone_hz or 0.0 for led in rig.leds])
        self._duties = np.array(rig.duties)
        self._swing_per_rss = np.array([1 / fundamental_of_square(duty) for duty in rig.duties])
        self._on = np.array([led.channel is None and bool(led.tone_hz) for led in rig.leds])
        self._blocked = np.zeros(len(rig.leds), bool)
        self._played: dict[int, LoopedLight] = {}
        self._filtered = rig.tone_planner.filtered
        self._phases = lamps.random(len(rig.leds))  # In cycles, at time zero.
        self._fluctuation = RandomField(len(rig.leds), 1, _FLUCTUATION_S, lamps)

        area_m = np.array(rig.room.area_m)
        centre = np.add(rig.room.origin_m, rig.room.far_corner_m)[:2].round(9) / 2
        frame_s = max(1 / rig.scope.frame_rate_hz, rig.scope.record_s)
        self._carriers = []
        for place, walker in enumerate([wander, *random.spawn(self._detectors.receivers.max())]):
            start_m = np.clip(np.add(centre, (place * _RECEIVER_GAP_M, 0)), *area_m)
            pose = np.array([*start_m, rig.receiver.height_m, *rig.receiver.axis, 0.0])
            self._carriers.append(Carrier(pose, area_m, frame_s, bool(rig.imu), walker))

    def leds_on(self, modulator: str | None) -> dict[int, str]:
        """The name of the LED on each wired channel of that modulator."""
        wiring = self.rig.wiring().items()
        return {channel: led for led, (board, channel) in wiring if board == modulator}

    def drive(self, led_name: str, frequency_hz: float, duty: float, on: bool) -> None:
        """Set an LED's square wave, at the frequency that its board believes."""
        (led,) = column_order(self._names, [led_name])
        with self._lock:
            change_hz = (frequency_hz - self._tones_hz[led]) * self._leds.clock_ratios[led]
            self._phases[led] -= change_hz * self.time_s  # So that the wave does not jump.
            self._tones_hz[led], self._duties[led], self._on[led] = frequency_hz, duty, on

    def play(self, led_name: str, drive: FloatArray | None, rate_hz: float = 0.0) -> None:
        """Repeat `drive`, (samples,) from 0 to 1, in place of the square wave. None ends it."""
        (led,) = column_order(self._names, [led_name])
        with self._lock:
            self._played.pop(led, None)
            if drive is not None:
                rig, seed = self.rig, int(self._noise.integers(2**32))
                top_hz = rig.scope.sample_rate_hz / 2 if self._filtered else math.inf
                self._played[led] = LoopedLight(
                    rig.modem, rig.receiver.bandwidth_hz, drive, rate_hz, seed, top_hz
                )

    def block(self, names: Iterable[str]) -> None:
        """Keep the light of just these LEDs from the receivers."""
        blocked = column_order(self._names, list(names))
        with self._lock:
            self._blocked = np.isin(np.arange(len(self._blocked)), blocked)

    def move_to(
        self,
        position_m: ArrayLike,
        normal: ArrayLike | None = None,
        heading_rad: float | None = None,
        receiver: str | None = None,
    ) -> None:
        """Put a receiver at (x, y) or (x, y, z) at once. What is left out stays as it is."""
        given = np.asarray(position_m, float)
        if given.shape not in ((2,), (3,)) or not self.rig.room.contains(tuple(given)):
            raise InputError(f"the receiver cannot be at {given.tolist()}: it is outside the room")
        carrier = self._carriers[self._place_of(receiver)]
        with self._lock:
            (pose,) = carrier.poses(np.array([self.time_s]))
            pose[: len(given)] = given
            if normal is not None:
                pose[3:6] = np.asarray(normal, float) / np.linalg.norm(np.asarray(normal))
            if heading_rad is not None:
                pose[6] = heading_rad
            carrier.place(self.time_s, pose)

    def walk(self, speed_m_per_s: float = 0.5, tilt_deg: float = 0.0, lift_m: float = 0.0) -> None:
        """Carry every receiver about the work area, heading the way that it goes.

        On each leg it tilts anew by up to `tilt_deg`, and is lifted by up to `lift_m`.
        """
        with self._lock:
            for carrier in self._carriers:
                carrier.walk(self.time_s, speed_m_per_s, tilt_deg, lift_m)

    def stand(self) -> None:
        """End the walk: at once, or within a second or two where the rig has an IMU."""
        self.walk(0.0)

    def advance(self, seconds: float) -> None:
        """Let simulated time pass. Only this and a stream do, so a seed repeats a run exactly."""
        with self._lock:
            self.time_s += seconds

    def pose(
        self, receiver: str | None = None, time_s: float | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """A receiver's position and normal, each (3,), now or at a time that `motion` takes."""
        with self._lock:
            times_s = np.array([self.time_s if time_s is None else time_s])
            (pose,) = self._carriers[self._place_of(receiver)].poses(times_s)
        return pose[:3], pose[3:6] / np.linalg.norm(pose[3:6])

    def motion(self, time_s: ArrayLike | None = None, receiver: str | None = None) -> Motion:
        """A receiver's whole motion at (times,), from a minute ago onwards; by default, now.

        `move_to` is a jump that no IMU feels. Times before it give the pose that it came to.
        """
        times = np.atleast_1d(np.asarray(self.time_s if time_s is None else time_s, float))
        with self._lock:
            return self._carriers[self._place_of(receiver)].motion(times)

    def mean_rss(
        self,
        positions_m: ArrayLike,
        normals: ArrayLike | None = None,
        headings_rad: ArrayLike = 0.0,
        time_s: ArrayLike | None = None,
        receiver: str | None = None,
    ) -> FloatArray:
        """Noiseless RSS in volts, with every LED on as the rig sets it.

        The result is (poses, columns), with the columns of `rig.layout(receiver)`. Positions are
        (poses, 3); normals, headings and times are one for each pose, or one for all. Without
        `time_s`, the LEDs are warm and nobody is in the room. LEDs that share a signal add in
        power, which is the mean over their beats.
        """
        rss = self._led_rss(positions_m, normals, headings_rad, time_s, receiver)
        return np.sqrt(self._by_signal(rss**2)).reshape(len(rss), -1)

    def noisy_rss(
        self,
        positions_m: ArrayLike,
        normals: ArrayLike | None = None,
        headings_rad: ArrayLike = 0.0,
        time_s: ArrayLike | None = None,
        receiver: str | None = None,
    ) -> FloatArray:
        """As `mean_rss`, but what one frame at each pose would read, without making its samples.

        The result is (poses, columns), in volts. It adds fluctuation, an ideal demodulator's noise,
        and the beats of LEDs on one signal.
        """
        rig = self.rig
        rss = self._led_rss(positions_m, normals, headings_rad, time_s, receiver)
        each = (len(rss), 1, len(rig.leds))
        rss *= self._noise.lognormal(0, rig.simulation.fluctuation, each)
        phases = self._noise.random(each)
        if time_s is not None:
            tones_hz = self._tones_hz * self._leds.clock_ratios
            phases[:] = self._phases + tones_hz * np.reshape(time_s, (-1, 1, 1))
        phasors = self._by_signal(rss * np.exp(2j * np.pi * phases))
        level_v = rss @ (np.array(rig.duties) * self._swing_per_rss) + rig.simulation.ambient_v
        samples = rig.scope.sample_rate_hz * rig.scope.record_s
        noise_v = self._sample_noise_v(level_v, rig.scope.sample_rate_hz) * np.sqrt(2 / samples)
        noise = self._noise.standard_normal((*phasors.shape, 2)) @ (1, 1j)
        return np.abs(phasors + noise_v[..., None] * noise).reshape(len(rss), -1)

    def record_volts(self, count: int, sample_rate_hz: float) -> FloatArray:
        """(detectors, count): a new triggered record, with a row for each of `rig.channels`.

        No time passes, and its phases are unrelated to the last one's. In a record of over 0.1 s,
        the light changes as it does in a stream.
        """
        with self._lock:
            lit = self._on & ~self._blocked
            fluctuation = self._noise.lognormal(0, self.rig.simulation.fluctuation, len(lit))
            phases = np.zeros(len(lit))
            mains_phase, *phases[lit] = self._noise.random(1 + lit.sum())
            still = count <= _STILL_RECORD_S * sample_rate_hz
            return self._volts(
                count, sample_rate_hz, None, phases, mains_phase, fluctuation if still else None
            )

    def stream_volts(self, count: int, sample_rate_hz: float) -> FloatArray:
        """(detectors, count): the next samples of a stream, with a row for each of `rig.channels`.

        Time passes by their length. The receivers move meanwhile, and every tone keeps its phase
        from call to call, and across `advance`, which stands for samples that were lost.
        """
        with self._lock:
            volts = self._volts(count, sample_rate_hz, self.time_s, self._phases, 0.0)
            self.time_s += count / sample_rate_hz
        return volts

    def _volts(
        self,
        count: int,
        rate_hz: float,
        stream_time_s: float | None,
        phases: FloatArray,
        mains_phase: float,
        held_fluctuation: FloatArray | None = None,
    ) -> FloatArray:
        """Samples from now on. Phases are at time zero of a stream, or at a record's start.

        With a `held_fluctuation` for each LED, the light stays as it is now.
        """
        sizes, moving = self.rig.simulation, held_fluctuation is None
        step = math.ceil(_STREAM_STEP_S * rate_hz) if moving else SAMPLES_AT_ONCE
        edges = np.append(np.arange(0, count, min(step, SAMPLES_AT_ONCE)), count)
        if held_fluctuation is None:
            times_s = self.time_s + edges / rate_hz
            fluctuation = np.exp(sizes.fluctuation * self._fluctuation(times_s[:, None, None]))
            swings_v = self._swings_v(times_s) * fluctuation[:, None]
        else:
            swings_v = self._swings_v(np.array([self.time_s])) * held_fluctuation
        played = {
            led: light(count, rate_hz, stream_time_s)
            for led, light in self._played.items()
            if not self._blocked[led]
        }
        lit = self._on & ~self._blocked
        lit[list(played)] = False
        blinking = self._brightest(swings_v.max(axis=(0, 1)) * lit)
        lit[blinking] = False
        tones_hz = self._tones_hz * self._leds.clock_ratios

        volts = np.empty((swings_v.shape[1], count), np.float32)
        for k, (start, stop) in enumerate(pairwise(edges.tolist())):
            stretch = Stretch(
                (stream_time_s or 0.0) + start / rate_hz, stop - start, rate_hz, self._filtered
            )
            ends_v = (swings_v[k : k + 2] if moving else swings_v).astype(np.float32)
            part = volts[:, start:stop]
            ripple = stretch.rectified(sizes.mains_hz, mains_phase)
            part[:] = sizes.ambient_v * (1 + sizes.flicker_depth * ripple)
            part += stretch.ramp(ends_v @ (self._duties * lit))
            for led in blinking:
                wave = stretch.square(*map(float, (tones_hz[led], self._duties[led], phases[led])))
                part += stretch.ramp(ends_v[..., led]) * wave
            for led, light in played.items():
                part += stretch.ramp(ends_v[..., led]) * light[start:stop]
            noise = self._noise.standard_normal(part.shape, np.float32)
            part += self._sample_noise_v(np.maximum(part, 0), rate_hz) * noise
        return np.minimum(volts, self.rig.receiver.saturation_v, out=volts)

    def _brightest(self, swings_v: FloatArray) -> IntArray:
        """The LEDs whose waves are worth making: the few brightest of each signal."""
        order = np.lexsort((-swings_v, self._signal_of_led))
        signals = self._signal_of_led[order]
        rank = np.arange(len(order)) - np.searchsorted(signals, signals)
        return np.sort(order[(rank < _LEDS_PER_SIGNAL) & (swings_v[order] > 0)])

    def _sample_noise_v(self, level_v: FloatArray, sample_rate_hz: float) -> FloatArray:
        if self._filtered:
            density = noise_density_v2_per_hz(self.rig.receiver, level_v)
            return np.sqrt(density * min(sample_rate_hz / 2, self.rig.receiver.bandwidth_hz))
        return sample_noise_v(self.rig.receiver, level_v)

    def _swings_v(self, time_s: FloatArray) -> FloatArray:
        """(times, detectors, LEDs): what each LED adds to each detector's output while it is on."""
        rss = np.empty((len(time_s), len(self._detectors.gains), len(self._names)))
        for place, carrier in enumerate(self._carriers):
            poses = carrier.poses(time_s)
            rss[:, self._detectors.receivers == place] = self._seen_by(place, poses, time_s)
        return rss * self._swing_per_rss

    def _led_rss(
        self,
        positions_m: ArrayLike,
        normals: ArrayLike | None,
        headings_rad: ArrayLike,
        time_s: ArrayLike | None,
        receiver: str | None,
    ) -> FloatArray:
        positions = np.atleast_2d(np.asarray(positions_m, float))
        poses = np.empty((len(positions), 7))
        poses[:, :3], poses[:, 6] = positions, headings_rad
        poses[:, 3:6] = self.rig.receiver.axis if normals is None else normals
        times = None if time_s is None else np.broadcast_to(np.asarray(time_s, float), len(poses))
        return self._seen_by(self._place_of(receiver), poses, times)

    def _seen_by(self, receiver: int, poses: FloatArray, time_s: FloatArray | None) -> FloatArray:
        """(poses, the receiver's detectors, LEDs): noiseless RSS, for poses of a `Carrier`."""
        detectors, turned = self._detectors, rotations(poses[:, 3:6], poses[:, 6])
        seen = []
        for k in np.flatnonzero(detectors.receivers == receiver):
            points_m = poses[:, :3] + turned @ detectors.offsets_m[k]
            rss = self._leds.rss(points_m, turned @ detectors.axes[k], time_s)
            seen.append(detectors.gains[k] * rss)
        return np.stack(seen, axis=1)

    def _by_signal(self, values: FloatArray) -> FloatArray:
        """Sums (..., LEDs) into (..., signals)."""
        order = np.argsort(self._signal_of_led, kind="stable")
        firsts = np.unique(self._signal_of_led[order], return_index=True)[1]
        return np.add.reduceat(values[..., order], firsts, axis=-1)

    def _place_of(self, receiver: str | None) -> int:
        if receiver is None:
            return 0
        if receiver not in self.rig.receivers:
            raise InputError(f"{self.rig.name} has no detector on a receiver named {receiver!r}")
        return list(self.rig.receivers).index(receiver)
