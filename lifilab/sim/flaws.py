"""How a simulated room differs from its rig file."""

import numpy as np

from lifilab.optics.channel import Channel
from lifilab.optics.detector import rss_per_gain
from lifilab.optics.lambertian import UP, link_geometry
from lifilab.rig.rig import Rig
from lifilab.sim.clutter import People, glint, mirrored, transmission
from lifilab.sim.random_field import RandomField
from lifilab.support.arrays import FloatArray, unit

_RIPPLES_PER_RADIAN = (5.0, 9.0)
_BEAM_LOBE_RAD = 0.35  # The width of an irregular beam's bright and dim lobes.
_SCATTER_M = 0.1  # Measured surveys scatter between points nearer than 0.2 m.
_WARM_UP_RANGE = (0.3, 1.7)  # Lamps are not cooled alike.
_LINKS_AT_ONCE = 50_000  # Of a pose and an LED. It bounds the memory that a large hall takes.
# Each kind of flaw has its own random stream, so that adding one leaves the others as they were.
_FIELD_STREAM, _DETECTOR_STREAM = (0, 0, 1), (0, 0, 2)


class FlawedLeds:
    """The rig's LEDs as they really shine, with flaws drawn from `simulation.seed`.

    `clock_ratios` is (LEDs,): each one's true frequency over the one that it was set to.
    """

    def __init__(self, rig: Rig, people: People | None = None) -> None:
        sizes, layout, count = rig.simulation, rig.layout(), len(rig.leds)
        random = np.random.default_rng(sizes.seed)
        self._receiver, self._sizes, self._people = rig.receiver, sizes, people
        self._volts = rss_per_gain(rig) * random.lognormal(0, sizes.gain_spread, count)
        axes = _tilted(layout.axes, sizes.tilt_spread_deg, random)
        orders = layout.orders * random.lognormal(0, sizes.order_spread, count)
        self._channel = Channel(rig.room, layout.positions_m, axes, orders)
        self._ripple_rate = random.uniform(*_RIPPLES_PER_RADIAN, count)
        self._ripple_phase = random.uniform(0, 2 * np.pi, count)
        errors = random.uniform(-sizes.clock_error, sizes.clock_error, count)
        # LEDs on one board share its oscillator; a lamp has its own.
        boards = {name: board for name, (board, _) in rig.wiring().items()}
        first_on: dict[str, int] = {}
        clocks = [
            first_on.setdefault(boards[name], led) if name in boards else led
            for led, name in enumerate(rig.names)
        ]
        self.clock_ratios = 1 + errors[clocks]

        random = np.random.default_rng([sizes.seed, *_FIELD_STREAM])
        self._lobes = RandomField(count, 3, _BEAM_LOBE_RAD, random)
        self._scatter = RandomField(count, 3, _SCATTER_M, random)
        self._cold_excess = sizes.warm_up * random.uniform(*_WARM_UP_RANGE, count)

    def rss(
        self, positions_m: FloatArray, normals: FloatArray, time_s: FloatArray | None = None
    ) -> FloatArray:
        """(poses, LEDs): each LED's noiseless RSS in volts, at the duty that the rig gives.

        Positions are (poses, 3), and the unit normals the same or (3,). `time_s` is (poses,);
        without it the LEDs are warm and nobody is in the room.
        """
        normals = np.broadcast_to(normals, positions_m.shape)
        rss = np.empty((len(positions_m), len(self._volts)))
        step = max(_LINKS_AT_ONCE // len(self._volts), 1)
        for start in range(0, len(rss), step):
            rows = slice(start, start + step)
            times = None if time_s is None else time_s[rows]
            rss[rows] = self._volts * self._gain(positions_m[rows], normals[rows], times)
        return rss

    def _gain(
        self, points_m: FloatArray, normals: FloatArray, time_s: FloatArray | None
    ) -> FloatArray:
        sizes, sources_m = self._sizes, self._channel.sources_m
        view = (self._receiver.fov_deg, self._receiver.cosine_exponent)
        direct = self._direct(points_m, normals)
        reflected = self._channel.diffuse(points_m, normals, *view)
        for panel in sizes.glossy_panels:
            image = mirrored(panel, points_m, normals)
            reflected += glint(panel, image[0], sources_m) * self._direct(*image)
        for obstacle in sizes.obstacles:
            passed = transmission(obstacle, points_m, sources_m)
            direct *= passed
            # Light finds its way over furniture, but not over a wall as high as the lamp.
            is_wall = (obstacle.high_m[2] >= sources_m[:, 2]) & (
                obstacle.low_m[2] <= points_m[:, 2:]
            )
            reflected *= np.where(is_wall, passed, 1)
        if self._people and time_s is not None:
            direct *= self._people.transmission(points_m, sources_m, time_s)
        gain = direct + reflected
        if sizes.scatter:
            gain *= np.exp(sizes.scatter * self._scatter(points_m[:, None]))
        if time_s is not None:
            gain *= 1 + self._cold_excess * np.exp(-time_s[:, None] / sizes.warm_up_s)
        return gain

    def _direct(self, points_m: FloatArray, normals: FloatArray) -> FloatArray:
        """The line of sight's gain, in beams that are not quite Lambertian."""
        channel, sizes = self._channel, self._sizes
        cos_emission, _, distance2 = link_geometry(
            channel.sources_m, channel.axes, points_m[:, None], UP
        )
        emission = np.arccos(np.clip(cos_emission, -1, 1))
        beam = 1 + sizes.pattern_ripple * np.sin(self._ripple_rate * emission + self._ripple_phase)
        if sizes.beam_irregularity:
            directions = (points_m[:, None] - channel.sources_m) / np.sqrt(distance2)[..., None]
            beam *= np.exp(sizes.beam_irregularity * self._lobes(directions))
        view = (self._receiver.fov_deg, self._receiver.cosine_exponent)
        return beam * channel.direct(points_m, normals, *view)


class FlawedDetectors:
    """The rig's photodiodes as they really are, in the order of `rig.channels`.

    `gains` and `receivers`, the place of each one's receiver among the rig's, are (detectors,).
    `offsets_m` and `axes` are (detectors, 3), in the receiver's frame.
    """

    def __init__(self, rig: Rig) -> None:
        sizes, listed = rig.simulation, rig.detectors
        random = np.random.default_rng([sizes.seed, *_DETECTOR_STREAM])
        self.receivers = np.array([list(rig.receivers).index(d.receiver) for d in listed] or [0])
        self.offsets_m = np.array([d.offset_m for d in listed] or [(0.0, 0.0, 0.0)])
        axes = np.array([d.axis for d in listed] or [UP])
        self.axes = _tilted(axes, sizes.detector_tilt_spread_deg, random)
        self.gains = random.lognormal(0, sizes.detector_gain_spread, len(axes))


def _tilted(axes: FloatArray, spread_deg: float, random: np.random.Generator) -> FloatArray:
    moved = axes + random.normal(0, np.radians(spread_deg), axes.shape)
    return unit(moved)
