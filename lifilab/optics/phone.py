"""The links between a room's APs and a hand-held phone."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from lifilab.core.orientation import rotate, screen_normal, turn
from lifilab.errors import InputError
from lifilab.optics.body import shadowed
from lifilab.optics.channel import Channel
from lifilab.rig.link import Link
from lifilab.rig.rig import Rig
from lifilab.rig.room import lambertian_order
from lifilab.support.arrays import BoolArray, FloatArray

_WALL_GAP_M = 0.01


class PhoneLink:
    """Poses are (..., 6) and results (..., APs), with line of sight and all reflections.

    With `blockage`, the user's own body cuts the lines of sight that pass through it. A pose
    that is NaN has no link, so a precoder leaves that user out.
    """

    def __init__(self, rig: Rig, *, blockage: bool = False) -> None:
        if rig.link is None:
            raise InputError(f"the rig {rig.name} has no [link] table, as lifi-room has")
        self.rig, self.link, self.blockage = rig, rig.link, blockage
        self.noise_a = math.sqrt(self.link.noise_a2_per_hz * self.link.bandwidth_hz)

    def downlink(self, poses: ArrayLike) -> FloatArray:
        """(..., APs): each AP's photocurrent at full swing, over the noise's deviation."""
        receiver = self.rig.receiver
        gain = self._gain(poses, False, receiver.fov_deg, receiver.cosine_exponent)
        amperes = self.link.peak_w * receiver.effective_area_m2 * receiver.responsivity_a_per_w
        return gain * (amperes / self.noise_a)

    def uplink_snr(
        self,
        poses: ArrayLike,
        users: int = 1,
        gain_noise: float = 0.0,
        seed: int | np.random.Generator = 0,
    ) -> FloatArray:
        """(..., APs): linear SNR at each AP, when `users` share the band equally.

        `gain_noise` is the standard deviation of each estimated gain, as a share of the gain.
        """
        receiver = self.rig.receiver
        order = lambertian_order(self.link.uplink_half_power_angle_deg)
        # Light paths reverse: the AP's photodiode stands in as a source of order 1.
        gain = self._gain(poses, True, 90.0, order) * ((order + 1) / 2 * receiver.area_m2)
        if gain_noise:
            gain *= 1 + gain_noise * np.random.default_rng(seed).standard_normal(gain.shape)
        amperes = gain * (self.link.uplink_w * receiver.responsivity_a_per_w)
        return users * (amperes / self.noise_a) ** 2

    def _gain(self, poses: ArrayLike, uplink: bool, fov_deg: float, exponent: float) -> FloatArray:
        channel = _channel(self.rig, uplink)
        known = np.isfinite(poses).all(axis=-1)
        flat = np.asarray(poses, float)[known]
        angles = flat[:, 3:].T
        room = self.rig.room
        # A predicted pose may lie in a wall.
        inside = np.add(room.origin_m, _WALL_GAP_M), np.subtract(room.far_corner_m, _WALL_GAP_M)
        device_m = np.clip(flat[:, :3] + rotate(self.link.offset_m, *angles), *inside)
        detector = (device_m, screen_normal(*angles), fov_deg, exponent)
        direct = channel.direct(*detector)
        if self.blockage:
            direct *= ~_behind_body(self.link, room.origin_m[2], flat, device_m, channel.sources_m)
        gain = np.zeros((*np.shape(known), len(self.rig.leds)))
        gain[known] = direct + channel.diffuse(*detector)
        return gain


@lru_cache(maxsize=4)
def _channel(rig: Rig, uplink: bool) -> Channel:
    """Cached, so that each worker process solves a room once and not for every job."""
    layout = rig.layout()
    orders = np.ones(len(layout)) if uplink else layout.orders
    if uplink and np.allclose(orders, layout.orders):
        return _channel(rig, False)
    return Channel(rig.room, layout.positions_m, layout.axes, orders)


def _behind_body(
    link: Link, floor_m: float, poses: FloatArray, device_m: FloatArray, aps_m: FloatArray
) -> BoolArray:
    """(poses, APs): whether the line of sight meets the body below the top of the head."""
    body_m = poses[:, :2] + np.column_stack(turn(0.0, -link.body_behind_m, poses[:, 3]))
    top_m = floor_m + link.body_height_m
    return shadowed(device_m[:, None], aps_m, body_m[:, None], link.body_radius_m, top_m)
