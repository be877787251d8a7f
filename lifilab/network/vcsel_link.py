"""The downlink from VCSEL access points to walking users (eq. 2 of the GM-LSTM paper)."""

import numpy as np
from numpy.typing import ArrayLike

from lifilab.mobility.states import AZIMUTH, POSITION, receiver_normal, unit_vector
from lifilab.optics.beam import BeamChannel
from lifilab.optics.body import shadowed
from lifilab.optics.detector import ELECTRON_C
from lifilab.rig.link import Link
from lifilab.rig.rig import Rig
from lifilab.support.arrays import BoolArray, FloatArray

BOLTZMANN_J_PER_K = 1.380649e-23


class VcselLink:
    """States are (..., 6), gains (..., APs). Devices are at the rig's receiver height."""

    def __init__(self, rig: Rig) -> None:
        self.rig, self.channel = rig, BeamChannel(rig)
        self.vcsel = self.channel.vcsel
        powers_w = np.array([led.power_w for led in rig.leds])
        self._amperes_per_gain = powers_w * rig.receiver.responsivity_a_per_w

    def gain(self, states: FloatArray) -> FloatArray:
        """(..., APs) for (..., 6) states: the channel H, with nothing in the way."""
        return self.channel.gain(self._device_m(states), receiver_normal(states))

    def blocked(self, states: FloatArray) -> BoolArray:
        """(..., users, APs) for (..., users, 6): whether any user's body cuts the line of sight.

        A body stands on the side that its device's screen leans to.
        """
        body = self.rig.link or Link()
        axes_m = states[..., POSITION] + body.body_behind_m * unit_vector(states[..., AZIMUTH])
        top_m = self.rig.room.origin_m[2] + body.body_height_m
        devices_m, sources_m = self._device_m(states)[..., None, :], self.channel.sources_m
        blocked = np.zeros((*states.shape[:-1], len(sources_m)), bool)
        for axis_m in np.moveaxis(axes_m, -2, 0):
            body_m = axis_m[..., None, None, :]
            blocked |= shadowed(devices_m, sources_m, body_m, body.body_radius_m, top_m)
        return blocked

    def noise_a2(self, currents_a: FloatArray) -> FloatArray:
        """Thermal, shot and intensity noise, from each lit AP's photocurrent (..., APs)."""
        vcsel, receiver = self.vcsel, self.rig.receiver
        figure = 10 ** (vcsel.noise_figure_db / 10)
        thermal = 4 * BOLTZMANN_J_PER_K * vcsel.temperature_k * figure / vcsel.load_ohm
        avalanche = receiver.multiplication * receiver.excess_noise_factor
        shot = 2 * ELECTRON_C * avalanche * currents_a.sum(axis=-1)
        intensity = 10 ** (vcsel.rin_db_per_hz / 10) * np.square(currents_a).sum(axis=-1)
        return vcsel.bandwidth_hz * (thermal + shot + intensity)

    def snr(self, gain: FloatArray) -> FloatArray:
        """(..., APs): the SNR if that AP alone were lit."""
        currents_a = gain * self._amperes_per_gain
        return np.square(currents_a) / self.noise_a2(currents_a[..., None])

    def sinr(self, gain: FloatArray, lit: ArrayLike = True) -> FloatArray:
        """(..., APs): the SINR if that AP served, while the other `lit` APs interfere."""
        currents_a = gain * self._amperes_per_gain * lit
        power = np.square(currents_a)
        interference = power.sum(axis=-1, keepdims=True) - power
        return power / (self.noise_a2(currents_a)[..., None] + interference)

    def rate_bps(self, sinr: ArrayLike) -> FloatArray:
        """Bits a second at each linear SINR, in the same shape, by the paper's eq. 2."""
        return self.vcsel.bandwidth_hz * np.log2(1 + np.asarray(sinr))

    def _device_m(self, states: FloatArray) -> FloatArray:
        height_m = np.full((*states.shape[:-1], 1), self.rig.receiver.height_m)
        return np.concatenate([states[..., POSITION], height_m], axis=-1)
