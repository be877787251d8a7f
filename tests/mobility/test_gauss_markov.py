from dataclasses import replace

import numpy as np
import pytest

from lifilab.errors import InputError
from lifilab.mobility.gauss_markov import Crowd, GaussMarkovWalk, Habit
from lifilab.mobility.states import (
    AZIMUTH,
    HEADING,
    POSITION,
    SPEED,
    TILT,
    difference,
    receiver_normal,
    states_of_track,
    windows,
)

MODEL = GaussMarkovWalk(((0.1, 0.1), (4.9, 4.9)))


@pytest.fixture(scope="module")
def walks():
    return MODEL.walks(200, 100, seed=1)


def test_walks_keep_to_the_room_and_the_speed_range_and_seldom_touch_a_wall(walks):
    assert walks[..., POSITION].min() >= 0.1
    assert walks[..., POSITION].max() <= 4.9
    assert np.isin(walks[..., POSITION], (0.1, 4.9)).mean() < 0.002
    assert (walks[..., SPEED].min(), walks[..., SPEED].max()) == (0.2, 1.6)
    assert np.abs(walks[..., [HEADING, AZIMUTH]]).max() <= np.pi


def test_tilt_has_the_published_statistics_of_a_phone_carried_while_walking(walks):
    tilt_deg = np.degrees(walks[..., TILT])
    assert tilt_deg.mean() == pytest.approx(29.67, abs=0.7)
    assert tilt_deg.std() == pytest.approx(7.78, abs=0.8)


def test_speed_heading_and_orientation_agree_with_the_track(walks):
    error = difference(states_of_track(walks[..., POSITION], receiver_normal(walks)), walks[:, 1:])
    assert np.median(np.abs(error[..., SPEED])) < 0.03
    assert np.median(np.abs(error[..., HEADING])) < np.radians(4)
    np.testing.assert_allclose(error[..., TILT:], 0, atol=1e-9)


def test_without_behaviour_it_is_a_gauss_markov_process():
    speed = replace(MODEL, speed=Habit(0.1, 0, 0)).walks(400, 60, 1.0)[..., SPEED] - 1
    assert speed.std() == pytest.approx(0.1, rel=0.06)
    assert np.mean(speed[:, 1:] * speed[:, :-1]) / speed.var() == pytest.approx(0.9, abs=0.015)


def test_without_jitter_every_change_is_bounded():
    names = ("speed", "heading", "tilt", "azimuth")
    steady = replace(MODEL, **{name: replace(getattr(MODEL, name), jitter=0) for name in names})
    walks = steady.walks(100, 60, 1.0)
    largest = np.abs(difference(walks[:, 1:], walks[:, :-1])).max(axis=(0, 1))
    np.testing.assert_allclose(largest[SPEED:], [0.05, *np.radians([12, 3, 15])])


def test_a_seed_repeats_and_a_twin_leaves_its_original_alone():
    crowd = Crowd(MODEL, 5, seed=3)
    other = crowd.twin(4).walk(3)
    own = crowd.walk(3)
    np.testing.assert_array_equal(own, MODEL.walks(5, 3, seed=3))
    assert 0 < np.abs(other - own)[:, 0, POSITION].max() < 0.03


def test_windows_put_the_future_right_after_the_past():
    past, future = windows(np.arange(2 * 7 * 6.0).reshape(2, 7, 6), 3, 2, stride=2)
    np.testing.assert_array_equal(past[:, 0, 0] // 6, [0, 2, 7, 9])
    np.testing.assert_array_equal(future[:, 0] - past[:, -1], 6)


@pytest.mark.parametrize("pace", [0.1, 2.0, np.nan])
def test_a_pace_outside_the_range_is_refused(pace):
    with pytest.raises(InputError, match="pace"):
        MODEL.walks(1, 1, pace)
