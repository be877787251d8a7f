"""Reflections against vlppy, and the direct path against the usual numpy."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import vlppy.model as vlp

from benchmarks.harness import Result, compare
from lifilab.optics.channel import Channel
from lifilab.rig.room import Room

LED_M, DOWN = (2.5, 2.5, 3.0), (0.0, 0.0, -1.0)
WALLS = (1, 2, 3, 4)


def floor_points(count: int) -> np.ndarray:
    return np.random.default_rng(count).uniform((0, 0, 0.85), (5, 5, 0.85), (count, 3))


def one_bounce(count: int, target: float) -> Result:
    """One LED and 6,000 wall patches. Ours includes solving the room."""
    points = floor_points(count)
    room = Room(size_m=(5, 5, 3), walls=0.7, patch_m=0.1)
    their_room = vlp.Room(5, 5, 3, reflect_wall=list(WALLS), wall_gap=0.1, rho=0.7)
    patches = [their_room.get_reflect_wall_pos(their_room.wall_gap, wall) for wall in WALLS]
    walls = [
        (centres, their_room.get_reflect_wall_angle(wall, len(centres), "regular"))
        for wall, centres in zip(WALLS, patches, strict=True)
    ]
    their_room.get_reflect_wall_args = lambda: walls  # Spares it a spreadsheet on every call.
    led, detector = vlp.LED(theta=60, pos=LED_M, signal="DC", Pt=1), vlp.PD(fov=90, pos=points)
    return compare(
        "Reflections",
        f"{count:,} points, 6,000 wall patches",
        lambda: Channel(room, LED_M, DOWN, 1, bounces=1).diffuse(points),
        "vlppy 0.1.16",
        lambda: detector.recv_nlos_led_signal(led, their_room),
        target,
    )


def direct(count: int, leds: int) -> Result:
    points, sources = floor_points(count), floor_points(leds) + np.array([0, 0, 2])
    orders, axes = np.full(leds, 1.5), np.tile(DOWN, (leds, 1))
    channel = Channel(Room(size_m=(5, 5, 3)), sources, axes, orders)

    def usual() -> np.ndarray:
        rays = points[:, None] - sources
        distance = np.linalg.norm(rays, axis=-1)
        emission = np.clip((rays * axes).sum(-1) / distance, 0, None)
        incidence = np.clip(-rays @ np.array([0.0, 0, 1]) / distance, 0, None)
        return (orders + 1) / (2 * np.pi) * emission**orders * incidence / distance**2

    case = f"{count:,} poses, {leds} LEDs"
    return compare("Line of sight", case, lambda: channel.direct(points), "numpy", usual)


def run(scratch: Path) -> Iterator[Result]:
    with contextlib.redirect_stdout(io.StringIO()):  # vlppy narrates.
        reflections = [one_bounce(100, 2), one_bounce(2601, 100)]
    yield from reflections
    yield direct(10_000, 3)
    yield direct(100_000, 64)
