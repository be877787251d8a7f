import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.stats import kurtosis

from lifilab.core.orientation import rotate, screen_normal, wrap
from lifilab.errors import InputError
from lifilab.mobility.orwp import Orwp, Walkers

SQUARE = ((0.0, 0.0), (5.0, 5.0))
MEAN_LEG_M = 5 * 0.521405  # The mean distance between two uniform points of a square.


def grip_deg(walkers, slots):
    """(slots, users, 3) angles with the heading taken out, and who was paused."""
    angles, paused = [], []
    for _ in range(slots):
        poses = walkers.step()
        leg = walkers.waypoint_m - walkers.leg_start_m
        poses[:, 3] = wrap(poses[:, 3] - np.arctan2(leg[:, 1], leg[:, 0]))
        angles.append(np.degrees(poses[:, 3:]))
        paused.append(walkers.pause_left_s > 0)
    return np.array(angles), np.array(paused)


def test_rotation_is_yaw_then_pitch_then_roll():
    angles = np.random.default_rng(0).uniform(-3, 3, (20, 3))
    rotation = Rotation.from_euler("ZXY", angles)
    assert np.allclose(rotate((1, 2, 3), *angles.T), rotation.apply([1, 2, 3]))
    assert np.allclose(screen_normal(*angles.T), rotation.apply([0, 0, 1]))


def test_wrap_keeps_the_angle():
    assert np.allclose(wrap([0.1, 2 * np.pi + 0.1, -7 * np.pi / 2]), [0.1, 0.1, np.pi / 2])


@pytest.mark.parametrize(
    ("pause_s", "mean", "std", "coherence_s", "excess_kurtosis"),
    [
        (0, [-90, 28.81, -1.35], [10, 3.26, 5.42], [0.131, 0.176, 0.142], 0),
        (1e9, [-90, 30, -0.84], [3.67, 2.39, 2.21], [0.342, 0.377, 0.331], 3),
    ],
    ids=["walking is Gaussian", "paused is Laplace"],
)
def test_angles_have_the_published_statistics(pause_s, mean, std, coherence_s, excess_kurtosis):
    angles, _ = grip_deg(Walkers(Orwp(SQUARE, slot_s=0.05, mean_pause_s=pause_s), 60_000), 2)
    assert np.allclose(angles[0].mean(axis=0), mean, atol=0.12)
    assert np.allclose(angles[0].std(axis=0), std, rtol=0.02)
    assert np.allclose(kurtosis(angles[0]), excess_kurtosis, atol=0.4)
    correlations = [np.corrcoef(angles[..., axis])[0, 1] for axis in range(3)]
    # The coherence time is where the correlation has fallen to 0.05.
    assert np.allclose(0.05 * np.log(0.05) / np.log(correlations), coherence_s, rtol=0.04)


def test_users_keep_their_speed_height_and_room():
    walks = Orwp(SQUARE, speed_m_per_s=1.4, slot_s=0.1).walks(500, 60)
    steps_m = np.linalg.norm(np.diff(walks[..., :2], axis=1), axis=-1)
    assert steps_m.max() < 0.14 + 1e-9
    assert np.mean(steps_m < 0.14 - 1e-9) == pytest.approx(0.14 / MEAN_LEG_M, rel=0.06)
    assert walks[..., :2].min() >= 0 and walks[..., :2].max() <= 5
    assert np.ptp(walks[..., 2], axis=1).max() == 0


def test_the_first_slot_is_already_stationary():
    walks = Orwp(SQUARE).walks(20_000, 30)
    first, last = (np.abs(walks[:, slot, :2] - 2.5).mean() for slot in (0, -1))
    assert first == pytest.approx(last, rel=0.015)
    assert first < 1.0  # Uniform would be 1.25: random waypoint walkers crowd the middle.


def test_the_share_of_time_paused_follows_from_the_mean_pause():
    _, paused = grip_deg(Walkers(Orwp(SQUARE, mean_pause_s=2.0), 20_000), 20)
    assert np.allclose(paused.mean(axis=1), 2 / (2 + MEAN_LEG_M), atol=0.015)


def test_placed_users_have_the_futures_of_users_who_walked_there():
    walked, placed = Walkers(Orwp(SQUARE), 40_000, 1), Walkers(Orwp(SQUARE), 40_000, 2)
    placed.place(walked.position_m, walked.leg_start_m)
    left_m = [np.hypot(*(w.waypoint_m - w.position_m).T) for w in (walked, placed)]
    assert np.allclose(*(np.percentile(m, [10, 50, 90]) for m in left_m), atol=0.03)


def test_a_seed_fixes_the_walks():
    walks = [Orwp(SQUARE, mean_pause_s=1).walks(5, 9, seed) for seed in (3, 3, 4)]
    assert np.array_equal(walks[0], walks[1]) and not np.allclose(walks[0], walks[2])


@pytest.mark.parametrize(
    "wrong", [{"speed_m_per_s": 0}, {"slot_s": np.nan}, {"mean_pause_s": -1}, {"slot_s": 1e9}]
)
def test_impossible_walks_are_refused(wrong):
    with pytest.raises(InputError):
        Orwp(SQUARE, **wrong)
