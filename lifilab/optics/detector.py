"""From light on a photodiode to volts, and the noise that comes with them."""

import numpy as np
from numpy.typing import ArrayLike

from lifilab.optics.channel import Channel
from lifilab.optics.lambertian import peak_intensity
from lifilab.rig.rig import Rig
from lifilab.rig.room import Receiver, fundamental_of_square
from lifilab.support.arrays import FloatArray

ELECTRON_C = 1.602176634e-19


def rss_per_gain(rig: Rig) -> FloatArray:
    """(LEDs,): the RSS in volts that a channel gain of 1/m² gives."""
    layout = rig.layout()
    return layout.gains / peak_intensity(layout.orders)


def mean_rss(rig: Rig, positions_m: ArrayLike, normals: ArrayLike | None = None) -> FloatArray:
    """(poses, LEDs): RSS in volts, reflections included, if the room is just as the rig says.

    Positions are (poses, 3). Normals are the same or (3,), and by default `receiver.axis`. LEDs
    that share a signal are not summed.
    """
    receiver = rig.receiver
    facing = receiver.axis if normals is None else normals
    gain = Channel.of_rig(rig).gain(positions_m, facing, receiver.fov_deg, receiver.cosine_exponent)
    return rss_per_gain(rig) * gain


def noise_density_v2_per_hz(receiver: Receiver, level_v: ArrayLike) -> FloatArray:
    """One-sided shot and thermal noise at the output, when light holds it at `level_v`."""
    volts_per_electron = ELECTRON_C * receiver.multiplication * receiver.transimpedance_v_per_a
    shot = 2 * volts_per_electron * receiver.excess_noise_factor * np.asarray(level_v)
    return shot + (receiver.nep_w_per_rthz * receiver.volts_per_watt) ** 2


def sample_noise_v(receiver: Receiver, level_v: ArrayLike) -> FloatArray:
    """The standard deviation of one sample. Scopes do not filter, so the whole band folds in."""
    return np.sqrt(noise_density_v2_per_hz(receiver, level_v) * receiver.bandwidth_hz)


def rss_noise_v(rig: Rig, rss: FloatArray) -> FloatArray:
    """(poses, LEDs): the standard deviation of an ideal demodulator's RSS over one record."""
    mean_per_rss = [led.duty / fundamental_of_square(led.duty) for led in rig.leds]
    level_v = rss @ mean_per_rss + rig.simulation.ambient_v
    samples = rig.scope.sample_rate_hz * rig.scope.record_s
    noise = sample_noise_v(rig.receiver, level_v) * np.sqrt(2 / samples)
    return np.broadcast_to(noise[..., None], rss.shape)
