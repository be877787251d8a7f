"""How a simulated room differs from its rig file."""

import numpy as np

from lifilab.optics.channel import Channel
from lifilab.optics.detector import rss_per_gain
from lifilab.optics.lambertian import link_geometry
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray

_RIPPLES_PER_RADIAN = (5.0, 9.0)


class FlawedLeds:
    """The rig's LEDs with unequal gains, tilts, beams and clocks, drawn from `simulation.seed`."""

    def __init__(self, rig: Rig) -> None:
        sizes, layout, count = rig.simulation, rig.layout(), len(rig.leds)
        random = np.random.default_rng(sizes.seed)
        self._receiver = rig.receiver
        self._volts = rss_per_gain(rig) * random.lognormal(0, sizes.gain_spread, count)
        axes = layout.axes + random.normal(0, np.radians(sizes.tilt_spread_deg), (count, 3))
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        orders = layout.orders * random.lognormal(0, sizes.order_spread, count)
        self._channel = Channel(rig.room, layout.positions_m, axes, orders)
        self._ripple = sizes.pattern_ripple
        self._ripple_rate = random.uniform(*_RIPPLES_PER_RADIAN, count)
        self._ripple_phase = random.uniform(0, 2 * np.pi, count)
        errors = random.uniform(-sizes.clock_error, sizes.clock_error, count)
        # LEDs on one board share its oscillator; a lamp has its own.
        wiring = rig.wiring()
        clocks = [wiring[name][0] if name in wiring else (name,) for name in rig.names]
        self.clock_ratios = 1 + errors[[clocks.index(clock) for clock in clocks]]

    def rss(self, positions_m: FloatArray, normals: FloatArray) -> FloatArray:
        """(poses, LEDs): the noiseless RSS in volts, at the duties that the rig gives."""
        channel = self._channel
        pose = (positions_m, normals, self._receiver.fov_deg, self._receiver.cosine_exponent)
        cos_emission, _, _ = link_geometry(
            channel.sources_m, channel.axes, positions_m[:, None], normals[..., None, :]
        )
        emission = np.arccos(np.clip(cos_emission, -1, 1))
        beam = 1 + self._ripple * np.sin(self._ripple_rate * emission + self._ripple_phase)
        return self._volts * (beam * channel.direct(*pose) + channel.diffuse(*pose))
