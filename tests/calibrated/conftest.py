import numpy as np
import pytest

from lifilab.optics.detector import rss_noise_v
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.calibrated.fit.points import spread_evenly
from lifilab.sim.flaws import FlawedLeds

_MODELS = {}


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
        """Each room's model is fitted once, since most tests only read it."""
        key = self.rig.model_dump_json(), count, *settings.items()
        survey = self.survey(count)
        if key not in _MODELS:
            _MODELS[key] = Calibrated(self.layout, **settings).fit(*survey)
        return _MODELS[key]

    def error_cm(self, model, spoil=lambda rss: rss, heights=(0, 0)):
        """The mean error on new readings, nearly all of which must be located."""
        places = self.places(200, heights)
        errors = np.linalg.norm(model.predict(spoil(self.read(places))) - places, axis=1)
        assert np.isnan(errors).mean() < 0.03
        return 100 * np.nanmean(errors)

    @staticmethod
    def wrong(fixes, places):
        """The share of fixes that are ok, and off by over twice their r95 and over 3 cm."""
        errors = np.linalg.norm((fixes.position_m - places)[:, :2], axis=1)
        return np.mean(errors > np.maximum(2 * fixes.r95_m, 0.03))

    def tilted(self, degrees):
        """Normals at these angles from the vertical, in random directions."""
        tilts, turns = np.radians(degrees), self.random.uniform(0, 2 * np.pi, len(degrees))
        return np.column_stack([*(np.sin(tilts) * [np.cos(turns), np.sin(turns)]), np.cos(tilts)])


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


@pytest.fixture(scope="session")
def pyramid():
    """Three detectors, each tilted outwards by 30°."""
    turns = np.radians([0, 120, 240])
    return [
        {"name": f"D{k}", "channel": k, "offset_m": (0.02 * x, 0.02 * y, 0), "axis": (x, y, 3**0.5)}
        for k, x, y in zip((1, 2, 3), np.cos(turns), np.sin(turns), strict=True)
    ]
