import numpy as np

from lifilab.positioning.tracking.clock import RowClock


def test_whole_seconds_become_the_frames_own_times_once_the_clock_has_ticked():
    time_s = np.arange(100) / 20
    np.testing.assert_allclose(RowClock().spread(np.floor(time_s))[20:], time_s[20:])


def test_times_that_differ_are_left_alone():
    time_s = np.random.default_rng(0).uniform(0.001, 3, 50).cumsum()[[*range(50), 3, 4]]
    np.testing.assert_array_equal(RowClock().spread(time_s), time_s)


def test_a_tick_with_more_rows_than_the_last_does_not_overtake_the_next():
    stamps_s = np.repeat([0.0, 1, 2, 3], [3, 20, 25, 20])
    clock = RowClock()
    spread_s = np.concatenate([clock.spread(part) for part in np.array_split(stamps_s, 7)])
    assert (np.diff(spread_s) >= 0).all()
    np.testing.assert_array_equal(spread_s, RowClock().spread(stamps_s))
