"""Precoding ahead over measured channels: on tracks, on a bench, and from the command line."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from lifilab.bench import Bench, LiveLoop
from lifilab.bench.proactive_bench import BenchPrecoding
from lifilab.core.flags import Flag
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.network import ChannelForecaster, precode_track
from lifilab.network.channel_track import channel_track
from lifilab.network.measured import SERIES
from lifilab.network.rates import user_rates
from lifilab.network.robust import robust_precoder
from lifilab.network.zero_forcing import zero_forcing
from lifilab.rig.files import load_rig

LAMPS_M = np.array([(x, y) for x in (-2, 0, 2) for y in (-1, 1)])


def track_of(rss, period_s=0.1):
    names = tuple(f"L{number}" for number in range(rss.shape[1]))
    return Readings(names, rss, time_s=period_s * np.arange(len(rss)))


def walk(rows, seed=0):
    """A figure of loops under six Lambertian lamps, at ten rows a second."""
    rng = np.random.default_rng(seed)
    angles = np.arange(rows)[:, None] * [0.023, 0.037] + rng.uniform(0, 6, 2)
    squares = np.square([2.5, 1.5] * np.sin(angles)[:, None] - LAMPS_M).sum(axis=-1)
    return track_of(rng.normal(100 / (1 + squares) ** 2, 0.03))


@pytest.fixture(scope="module")
def pair():
    detectors = [
        {"name": name, "channel": 1 + at, "receiver": name} for at, name in enumerate("ab")
    ]
    return load_rig("mmbp-cell").with_changes(detectors=detectors)


def test_a_still_receiver_gets_the_closed_form_rate_from_every_series():
    scores = precode_track(track_of(np.tile([3.0, 5.0], (30, 1))), 1, 0.5, 0.2, slots=3)
    expected = 0.5 * math.log(1 + 2 / (math.pi * math.e) * (8 / 0.2) ** 2)
    assert [score.sum_rate for score in scores.values()] == pytest.approx([expected] * 5, rel=1e-3)


def test_the_forecast_beats_the_line_and_the_line_beats_the_stale_channel():
    scores = precode_track(walk(600, 1), 3, 0.5, 0.2, walk(800), slots=40)
    losses = [scores[name].loss for name in ("stale", "line", "predicted")]
    assert losses[0] > 1.3 * losses[1] > 2 * losses[2] > 0
    assert scores["robust"].loss < losses[2]


def test_no_forecast_depends_on_a_later_frame_or_on_how_frames_arrive():
    rss = walk(90).rss[:, None]
    whole = ChannelForecaster(5).update(rss)
    spoiled = ChannelForecaster(5).update(np.concatenate([rss[:47], 3 * rss[47:]]))
    forecaster = ChannelForecaster(5)
    singly = [forecaster.update(frame[None]) for frame in rss[:30]]
    for at, part in enumerate(whole):
        assert np.array_equal(part[:47], spoiled[at][:47])
        assert np.allclose(part[:30], [one[at][0] for one in singly], rtol=0.02, atol=0.02)


def test_the_line_is_exact_on_a_ramp_and_the_deviation_is_honest():
    ramp = 5 + np.arange(80.0)[:, None, None] * [0.5, 0.1]
    assert np.allclose(ChannelForecaster(5).update(ramp).line[-10], ramp[-5])
    rss = walk(700).rss[:, None]
    forecast = ChannelForecaster(5).update(rss).take(np.arange(300, 695))
    within = np.abs(forecast.predicted - rss[305:]) < 0.6745 * forecast.deviation
    assert 0.4 < within.mean() < 0.6


def test_scores_do_not_depend_on_the_unit_of_rss():
    track = walk(60)
    large = precode_track(track, 2, 0.5, 0.25, slots=5)
    small = precode_track(replace(track, rss=track.rss / 2**20), 2, 0.5, 0.25 / 2**20, slots=5)
    assert [s.sum_rate for s in small.values()] == pytest.approx(
        [s.sum_rate for s in large.values()], rel=0.01
    )


def test_robust_matches_zero_forcing_on_a_certain_channel_at_a_high_snr():
    for channel in walk(400).rss.reshape(4, 100, -1).swapaxes(0, 1)[::20] / 0.05:
        robust, forced = robust_precoder(channel[None]), zero_forcing(channel)
        assert user_rates(channel, robust).sum() > 0.97 * user_rates(channel, forced).sum()


def test_missed_frames_are_bridged_but_never_scored():
    track = walk(100).rows(np.r_[:10, 12:40, 80:100])
    frames = channel_track(track)
    assert np.flatnonzero(~frames.measured).tolist() == [10, 11] and frames.breaks == {40}
    # Of 60 frames, 5 have no later frame, 5 look across the break, and 4 meet a missed frame.
    assert precode_track(track, 1, 0.5, 0.2)["stale"].slots == 46


def test_a_lost_tone_is_a_weak_channel_and_only_the_first_detector_counts():
    flags = np.zeros((3, 4), np.uint8)
    flags[1, :2] = Flag.TONE_MISSING, Flag.CLIPPED
    track = replace(track_of(np.ones((3, 4))), names=("A@l", "B@l", "A@r", "B@r"), flags=flags)
    assert np.array_equal(channel_track(track).rss, [[1, 1], [1, np.nan], [1, 1]], equal_nan=True)


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ({}, (20, 0.5, 0.2), "too few for 20 users"),
        ({}, (2, 0.01, 0.2), "0.1 s apart"),
        ({}, (2, math.nan, 0.2), "0.1 s apart"),
        ({}, (2, 0.5, 0), "above 0"),
        ({}, (2, 0.5, 1e4), "even with the true channel"),
        ({}, (2, 0.5, 0.2, walk(4)), "shorter than"),
        ({"time_s": None}, (2, 0.5, 0.2), "no time_s"),
        ({"time_s": np.zeros(40)}, (2, 0.5, 0.2), "do not rise"),
        ({"rss": np.full((40, 6), np.nan)}, (2, 0.5, 0.2), "trusted"),
    ],
)
def test_a_track_that_cannot_be_scored_says_why(change, arguments, message):
    with pytest.raises(InputError, match=message):
        precode_track(replace(walk(40), **change), *arguments)


def test_a_bench_scores_its_receivers_and_explains_each_frame_that_it_does_not(pair):
    live = BenchPrecoding(pair, ahead_s=0.1)
    with Bench(pair, seed=0) as bench:
        rows = [step.readings for step in LiveLoop(bench).run(24, paced=False)]
    rows[-1].flags[0, -1] = Flag.CLIPPED
    slots = [live.update(row) for row in rows[:16] + rows[18:]]
    assert all(bool(slot.sum_rates) != bool(slot.reason) for slot in slots)
    assert [bool(slot.sum_rates) for slot in slots[13:]] == [0, 1, 1, 1, 1, 1, 0, 0, 0]
    assert "receiver b" in slots[-1].reason
    nats = slots[14].sum_rates["perfect"]
    assert nats > 0 and slots[14].bits_per_s["perfect"] == pytest.approx(1e7 * nats / math.log(2))


def test_the_command_reads_a_bare_table_or_runs_live(cli, tmp_path):
    np.savetxt(path := tmp_path / "walk.csv", walk(60).rss, delimiter=",")
    table = (path, "--columns", "a,b,c,d,e,f", "--noise", 0.2, "--users", 2, "--slots", 5)
    assert "--rate" in cli("proactive", *table).stderr
    live = ("--rig", "mmbp-cell", "--frames", 20, "--unpaced")
    assert "no usable forecast" in cli("proactive", *live).stderr.splitlines()[-1]
    for arguments in ((*table, "--rate", 10), (*live, "--ahead", 0.1)):
        lines = [json.loads(x) for x in cli("proactive", *arguments, "--json").stdout.splitlines()]
        assert tuple(line["series"] for line in lines) == SERIES
        assert all(line["sum_rate"] > 0 for line in lines)


def test_robust_keeps_most_of_the_rate_on_a_measured_walk(cli, shared, tmp_path):
    header, *rows = (shared / "measured/hall/rss.csv").read_text().splitlines()
    (tmp_path / "train.csv").write_text("\n".join([header, *rows[:3000]]))
    (tmp_path / "test.csv").write_text("\n".join([header, *rows[3000:6000]]))
    options = "--users", 4, "--ahead", 0.5, "--noise", 0.2, "--slots", 100, "--json"
    result = cli("proactive", tmp_path / "test.csv", "--train", tmp_path / "train.csv", *options)
    loss = {line["series"]: line["loss"] for line in map(json.loads, result.stdout.splitlines())}
    assert loss["robust"] < min(loss["stale"] / 3, loss["line"] * 2 / 3)
