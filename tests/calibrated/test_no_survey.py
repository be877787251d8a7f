from dataclasses import replace

import numpy as np
import pytest

from lifilab.errors import InputError
from lifilab.positioning.calibrated import Calibrated


def test_an_unlabelled_walk_calibrates(room):
    model = Calibrated(room.layout).fit(room.read(room.places(60)))
    assert room.error_cm(model) < 8


@pytest.mark.parametrize(
    ("start", "end", "count", "cause"),
    [
        ((0.5, 0.7, 0), (0.5, 0.7, 0), 40, "one spot or one line"),
        ((0.1, 0.3, 0), (1.7, 1.2, 0), 40, "one spot or one line"),
        ((0.1, 0.3, 0), (1.7, 1.2, 0), 8, "needs 20 different readings"),
    ],
)
def test_a_walk_that_determines_nothing_is_refused(room, start, end, count, cause):
    with pytest.raises(InputError, match=f"does not determine the model.*{cause}"):
        Calibrated(room.layout).fit(room.read(np.linspace(start, end, count)))


def test_a_walk_of_noise_is_refused(room):
    with pytest.raises(InputError, match="does not determine the model"):
        Calibrated(room.layout).fit(room.random.lognormal(size=(50, 4)))


def test_a_walk_needs_the_leds_positions(room):
    with pytest.raises(InputError, match="needs every LED's position"):
        Calibrated().fit(room.read(room.places(60)))


def test_stated_gains_need_no_readings_and_solve_for_an_unknown_height(lattice):
    layout = replace(lattice(3, 2).layout, calibrated=True, height_m=None, gains=np.arange(5.0, 11))
    places = np.random.default_rng(0).uniform([0, 0, 0.2], [3, 1.5, 1.2], (50, 3))
    rays = layout.positions_m - places[:, None]
    distance = np.linalg.norm(rays, axis=2)
    rss = layout.gains * (rays[..., 2] / distance) ** (layout.orders + 1) / distance**2
    model = Calibrated(layout).fit(np.full((1, 6), np.nan))
    assert model.predict(rss) == pytest.approx(places, abs=0.005)
    assert model.expected_rss(places) == pytest.approx(rss, rel=1e-3)
