import numpy as np
import pytest

from lifilab.core.fixes import STATUS_DTYPE, Fixes
from lifilab.errors import InputError
from lifilab.positioning.tracking import tracker as tracking
from lifilab.positioning.tracking.tracker import Tracker, smooth
from lifilab.positioning.uncertainty import r95

TIME_S = np.arange(1000) / 50
CIRCLE = np.column_stack([np.cos(0.6 * TIME_S), np.sin(0.6 * TIME_S), 0 * TIME_S + 0.7])
REST = CIRCLE[:1].repeat(1000, axis=0)


def noisy(truth, noise_m=0.02, claimed_m=None, axes=(1, 1, 0)):
    spread = np.broadcast_to(noise_m, len(truth))[:, None] * axes
    claimed = spread if claimed_m is None else np.full((len(truth), 1), claimed_m) * axes
    covariance = claimed[:, :, None] ** 2 * np.eye(3)
    positions = np.random.default_rng(3).normal(truth, spread)
    return Fixes(positions, covariance, r95(covariance), np.full(len(truth), "ok", STATUS_DTYPE))


def block(fixes, rows):
    fixes.position_m[rows], fixes.status[rows] = np.nan, "blocked"
    return fixes


def errors(fixes, truth):
    return np.linalg.norm(fixes.position_m - truth, axis=1)


@pytest.mark.parametrize("truth", [CIRCLE, REST], ids=["circle", "rest"])
@pytest.mark.parametrize(
    ("noise_m", "claimed_m"), [(0.02, None), (0.02, 0.2), (0.02, np.nan), (0.2, np.nan)]
)
def test_tracking_helps_and_smoothing_helps_more(truth, noise_m, claimed_m):
    fixes = noisy(truth, noise_m, claimed_m)
    raw = errors(fixes, truth).mean()
    tracked = errors(Tracker().update_many(TIME_S, fixes), truth).mean()
    assert tracked < 0.6 * raw
    assert errors(smooth(TIME_S, fixes), truth).mean() < 0.85 * tracked


def test_height_is_tracked_where_it_is_solved():
    truth = CIRCLE[:, [0, 2, 1]]
    fixes = noisy(truth, axes=(1, 1, 2))
    assert (
        errors(Tracker().update_many(TIME_S, fixes), truth).mean()
        < 0.6 * errors(fixes, truth).mean()
    )


def test_each_fix_counts_by_its_covariance():
    fixes = noisy(CIRCLE, np.tile([0.005, 0.3], 500))
    assert errors(Tracker().update_many(TIME_S, fixes), CIRCLE).mean() < 0.01


@pytest.mark.parametrize("bias_m", [0, 0.05])
def test_r95_holds_the_truth_even_when_the_error_never_averages_out(bias_m):
    fixes = noisy(CIRCLE + np.array([bias_m, 0, 0]), 0.01, np.hypot(0.01, bias_m))
    for result in (Tracker().update_many(TIME_S, fixes), smooth(TIME_S, fixes)):
        assert (errors(result, CIRCLE) < result.r95_m).mean() > 0.9


def test_fixes_far_apart_in_time_are_left_as_good_as_they_were():
    truth = np.random.default_rng(0).uniform(0, 2, (200, 3)) * [1, 1, 0]
    fixes = noisy(truth)
    tracked = Tracker().update_many(np.arange(200) * 1.5, fixes)
    assert errors(tracked, truth).mean() < 1.05 * errors(fixes, truth).mean()


def test_a_blockage_is_ridden_out_for_a_while():
    tracked = Tracker(max_coast_s=1.01).update_many(TIME_S, block(noisy(CIRCLE), slice(500, 600)))
    assert tracked.status[499:601].tolist() == ["ok"] + ["coasting"] * 50 + ["blocked"] * 50 + [
        "ok"
    ]
    assert (np.diff(tracked.r95_m[500:550]) > 0).all()
    assert (errors(tracked, CIRCLE) < tracked.r95_m)[505:550].all()
    assert np.isnan(tracked.position_m[550:600]).all()


def test_the_smoother_bridges_a_blockage():
    smoothed = smooth(TIME_S, block(noisy(CIRCLE), slice(500, 550)))
    assert set(smoothed.status[500:550]) == {"coasting"}
    assert errors(smoothed, CIRCLE)[500:550].max() < 0.05


def test_an_outlier_is_gated():
    fixes = noisy(CIRCLE)
    fixes.position_m[500, 0] += 1
    for result in (Tracker().update_many(TIME_S, fixes), smooth(TIME_S, fixes)):
        assert result.status[499:502].tolist() == ["ok", "coasting", "ok"]
        assert errors(result, CIRCLE)[500:510].max() < 0.05


def test_a_real_jump_is_followed():
    truth = REST + np.outer(TIME_S >= 10, [1, 0, 0])
    tracked = Tracker().update_many(TIME_S, noisy(truth))
    assert tracked.status[499:503].tolist() == ["ok", "coasting", "coasting", "ok"]
    assert (tracked.r95_m[500:502] > 0.9).all()
    assert errors(tracked, truth)[502:].max() < 0.08
    assert errors(smooth(TIME_S, noisy(truth)), truth).max() < 0.08


def test_no_covariance_gives_no_r95():
    assert np.isnan(Tracker().update_many(TIME_S, noisy(CIRCLE, claimed_m=np.nan)).r95_m).all()


def test_rows_and_blocks_agree(monkeypatch):
    fixes, tracker = block(noisy(CIRCLE), slice(90, 220)), Tracker()
    single = [tracker.update(TIME_S[row], fixes[row]) for row in range(1000)]
    tracker.reset()
    whole = smooth(TIME_S, fixes)
    monkeypatch.setattr(tracking, "_ROWS_AT_ONCE", 100)
    many = tracker.update_many(TIME_S, fixes)
    np.testing.assert_array_equal(many.position_m, [fix.position_m for fix in single])
    np.testing.assert_array_equal(many.r95_m, [fix.r95_m for fix in single])
    np.testing.assert_allclose(smooth(TIME_S, fixes).position_m, whole.position_m, atol=2e-3)


def test_time_that_runs_backwards_starts_a_new_track():
    fixes, tracker = noisy(CIRCLE), Tracker()
    tracker.update_many(TIME_S, fixes)
    np.testing.assert_allclose(tracker.update(0, fixes[0]).position_m, fixes.position_m[0])


def test_no_rows_and_no_times():
    assert len(smooth([], noisy(CIRCLE[:0]))) == 0
    with pytest.raises(InputError, match="time_s"):
        smooth(TIME_S * np.nan, noisy(CIRCLE))
