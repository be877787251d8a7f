import subprocess
import sys

import numpy as np
import pytest

from lifilab.errors import InputError
from lifilab.mobility.look_ahead import LookAhead, fit_path, normalised_past
from lifilab.mobility.look_ahead_training import train_look_ahead


def circle(time_s):
    """0.5 m/s round a circle of 1 m, which is like no track in the training."""
    return np.column_stack([np.cos(time_s / 2), np.sin(time_s / 2), np.full(len(time_s), 0.8)])


def mean_error(predicted_m, true_m):
    return np.hypot(*(predicted_m - true_m)[len(true_m) // 3 :, :2].T).mean()


@pytest.mark.parametrize(("rate_hz", "seconds"), [(2, 30), (10, 12), (50, 6), (400, 2)])
@pytest.mark.parametrize("ahead_s", [0.1, 0.25, 0.5])
def test_it_beats_holding_at_any_frame_rate(rate_hz, seconds, ahead_s):
    rng = np.random.default_rng(0)
    time_s = 1e6 + np.cumsum(rng.uniform(0.7, 1.3, rate_hz * seconds)) / rate_hz
    fixes_m = rng.normal(circle(time_s), (0.01, 0.01, 0))
    predicted_m, later_m = LookAhead(ahead_s).update_many(time_s, fixes_m), circle(time_s + ahead_s)
    assert mean_error(predicted_m, later_m) < 0.5 * mean_error(fixes_m, later_m)
    assert np.all(predicted_m[:, 2] == 0.8)


def test_noise_at_rest_is_not_taken_for_motion():
    time_s, here_m = np.arange(300) / 50, np.tile([1.0, 2.0, 0.0], (300, 1))
    fixes_m = np.random.default_rng(0).normal(here_m, 0.02)
    predicted_m = LookAhead(0.5).update_many(time_s, fixes_m)
    assert mean_error(predicted_m, here_m) < 0.5 * mean_error(fixes_m, here_m)
    assert np.abs(predicted_m - here_m).max() < 0.15
    np.testing.assert_allclose(LookAhead(0.5).update_many(time_s, here_m), here_m, atol=1e-4)


def test_a_desk_and_a_hall_are_alike():
    time_s = np.arange(40) / 20
    fixes_m = np.random.default_rng(0).normal(circle(time_s), 0.01)
    hall_m = LookAhead(0.3).update_many(time_s, 50 * fixes_m + 7)
    np.testing.assert_allclose(
        LookAhead(0.3).update_many(time_s, fixes_m), (hall_m - 7) / 50, atol=1e-3
    )


def test_a_reset_a_long_gap_or_a_clock_set_back_starts_afresh():
    time_s = np.arange(40) / 16
    fixes_m, look = circle(time_s), LookAhead(0.3)
    first = look.update_many(time_s, fixes_m)
    np.testing.assert_allclose(first[0], fixes_m[0], atol=1e-4)
    for start_s in (0, 64):
        np.testing.assert_array_equal(look.update_many(start_s + time_s, fixes_m), first)
    look.reset()
    np.testing.assert_array_equal(look.update_many(66.5 + time_s, fixes_m), first)


def test_a_blockage_gives_no_position_and_is_ridden_out():
    time_s = np.arange(100) / 50
    fixes_m, look = circle(time_s), LookAhead(0.3)
    look.update_many(time_s[:75], fixes_m[:75])
    assert look.update(time_s[75], [np.nan] * 3) is None
    assert np.isnan(look.update_many(time_s[76:95], np.nan * fixes_m[76:95])).all()
    after_m = look.update_many(time_s[95:], fixes_m[95:])
    assert mean_error(after_m, circle(time_s[95:] + 0.3)) < 0.06


@pytest.mark.parametrize("ahead_s", [0, -0.1, 0.51, 300, np.nan])
def test_a_horizon_that_it_was_not_trained_for_is_refused(ahead_s):
    with pytest.raises(InputError, match=r"at most 0\.5 s"):
        LookAhead(ahead_s)


def test_it_never_loads_torch():
    script = (
        "import sys; from lifilab.mobility.look_ahead import LookAhead;"
        "LookAhead(0.2).update(0, (1, 1, 0)); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_recipe_of_the_built_in_model_learns_to_go_on():
    age_s = np.arange(30)[::-1] / 20
    past, size_m = normalised_past(fit_path(age_s, np.outer(-age_s, [1, 0]))[None])
    ahead_m = size_m * train_look_ahead(examples=3000, epochs=2).predict(past)[0, -1, :2]
    np.testing.assert_allclose(ahead_m, [0.5, 0], atol=0.25)
