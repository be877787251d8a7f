import numpy as np
import pytest

from lifilab.optics.detector import rss_noise_v
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.calibrated.fit.points import spread_evenly
from lifilab.sim.flaws import FlawedLeds


class Room:
    """Readings of a simulated room, flaws and noise included, without the instruments."""

    def __init__(self, rig):
        self.rig, self.layout = rig, rig.layout()
        self.random, self.leds = np.random.default_rng(0), FlawedLeds(rig)

    def places(self, count, heights=(0, 0)):
        low, high = self.rig.room.area_m
        return self.random.uniform((*low, heights[0]), (*high, heights[1]), (count, 3))

    def read(self, places, normals=(0.0, 0.0, 1.0)):
        rss = self.leds.rss(places, np.asarray(normals))
        noise = np.hypot(rss_noise_v(self.rig, rss), self.rig.simulation.fluctuation * rss)
        return np.abs(self.random.normal(rss, noise))

    def survey(self, count=10, repeats=5, heights=(0, 0)):
        places = self.places(6 * count, heights)
        places = np.repeat(places[spread_evenly(places, count)], repeats, axis=0)
        return self.read(places), places

    def fit(self, count=10, **settings):
        return Calibrated(self.layout, **settings).fit(*self.survey(count))

    def error_cm(self, model, spoil=lambda rss: rss, heights=(0, 0)):
        """The mean error on new readings, nearly all of which must be located."""
        places = self.places(200, heights)
        errors = np.linalg.norm(model.predict(spoil(self.read(places))) - places, axis=1)
        assert np.isnan(errors).mean() < 0.03
        return 100 * np.nanmean(errors)


@pytest.fixture
def room(cell):
    return Room(cell)


@pytest.fixture
def lattice(cell):
    """Makes a room with a lattice of LEDs, 1.5 m apart."""

    def make(columns, rows, walls=0.3, receiver=None, **simulation):
        size = 1.5 * np.array([columns - 1, rows - 1])
        leds = [
            {"name": f"L{k + 1}", "position_m": (1.5 * i, 1.5 * j, 2.1), "half_power_angle_deg": 45}
            for k, (i, j) in enumerate(np.ndindex(columns, rows))
        ]
        room = {
            "size_m": (*(size + 2.2), 2.6),
            "work_area_m": ((0, 0), tuple(np.maximum(size, 0.1))),
        }
        room |= {"walls": walls, "floor": walls / 3, "ceiling": walls, "patch_m": 0.6}
        changes = {"room": room, "receiver": receiver or {}, "simulation": simulation}
        return Room(cell.with_changes(leds=leds, modulators=[], **changes))

    return make
