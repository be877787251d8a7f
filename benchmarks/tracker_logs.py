"""A simulated walk with a tracker, for testing `align`. It shares no code with lifilab's models."""

import numpy as np
from scipy.spatial.transform import Rotation

from lifilab.core.readings import Readings
from lifilab.core.truth_log import TruthLog
from lifilab.rig.layout import Layout

LEDS_M = np.array([(x, y, 2.8) for x in (1, 3, 5) for y in (1, 3)], float)
NAMES = tuple(f"L{led + 1}" for led in range(len(LEDS_M)))
_UNKNOWN = np.full(len(NAMES), np.nan)
LAYOUT = Layout(NAMES, LEDS_M, np.tile([0.0, 0, -1], (len(NAMES), 1)), *[_UNKNOWN] * 3)


def wander(rng, tilt_deg=0.0):
    """A function from times to the body's positions and rotations."""
    rates, phases = rng.uniform(0.1, 0.7, (6, 4)), rng.uniform(0, 2 * np.pi, (6, 4))
    rates[4:] *= 3

    def pose(time_s):
        waves = np.sin(time_s[:, None, None] * rates + phases).sum(axis=2) / 2
        angles = waves[:, 3:] * [2, np.radians(tilt_deg), np.radians(tilt_deg)]
        return waves[:, :3] * [1.2, 0.8, 0.1] + [3, 2, 0.8], Rotation.from_euler("ZYX", angles)

    return pose


def record(rng, pose, seconds=60, lever_m=(0, 0, 0), flaw=1.0, lean_deg=0.0):
    """Readings at 10 Hz with their true positions.

    At a `flaw` of 1 the LEDs are 3 cm and 2° off, the walls add light, and the noise is 1%.
    """
    time_s = np.arange(0, seconds, 0.1)
    body_m, turns = pose(time_s)
    diode_m = body_m + turns.apply(lever_m)
    normals = turns.apply(Rotation.from_euler("y", lean_deg, degrees=True).apply([0, 0, 1]))
    rays = LEDS_M + flaw * rng.normal(0, 0.03, LEDS_M.shape) - diode_m[:, None]
    distances = np.linalg.norm(rays, axis=2)
    axes = [0, 0, 1] + flaw * rng.normal(0, np.radians(2), LEDS_M.shape) * [1, 1, 0]
    emission = (rays * axes).sum(axis=2) / distances / np.linalg.norm(axes, axis=1)
    incidence = (rays * normals[:, None]).sum(axis=2) / distances
    rss = emission.clip(0) ** rng.uniform(0.8, 1.6) * incidence.clip(0) / distances**2
    rss += flaw * 0.003 * np.exp(-diode_m[:, 1:2] / 1.5)
    rss *= rng.uniform(50, 150, len(NAMES)) * (1 + rng.normal(0, 0.01, rss.shape))
    return Readings(NAMES, rss, positions_m=diode_m, time_s=time_s)


def track(rng, pose, span_s, offset_s, rotation=None, shift_m=(0, 0, 0), turns=True):
    """A 50 Hz log with 1 mm of noise, which these would join to the readings."""
    time_s = np.arange(*span_s, 0.02)
    body_m, bodies = pose(time_s)
    back = Rotation.identity() if rotation is None else rotation.inv()
    positions_m = back.apply(body_m - shift_m) + rng.normal(0, 1e-3, body_m.shape)
    return TruthLog(time_s - offset_s, positions_m, (back * bodies).as_matrix() if turns else None)
