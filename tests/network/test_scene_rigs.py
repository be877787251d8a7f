"""The simulated scene in a user's own room, and a loop that has no forecast."""

import math

import numpy as np
import pytest

from lifilab.bench.proactive_scene import ProactiveScene, with_link
from lifilab.mobility.pose_methods import make_predictor
from lifilab.mobility.sequences import Scenario, make_sequences
from lifilab.network import ProactiveLoop
from lifilab.rig.files import load_rig


@pytest.fixture(scope="module")
def predictor():
    scenario = Scenario(rig=with_link(load_rig("mmbp-cell")))
    return make_predictor("lstm", scenario).fit(make_sequences(scenario, 300), epochs=1)


def test_a_rig_with_no_link_table_gives_a_scene_in_bits_a_second(predictor):
    slot = ProactiveScene(predictor, users=2).step()
    assert slot.sum_rates["perfect"] > 0
    assert slot.bits_per_s["perfect"] == pytest.approx(
        slot.sum_rates["perfect"] * 1e7 / math.log(2)
    )


@pytest.mark.parametrize(
    ("factor", "reason"), [(np.nan, "missing"), (0, "no AP heard"), (1e9, "far outside")]
)
def test_a_loop_says_once_why_a_user_has_no_forecast(predictor, factor, reason, caplog):
    loop, snr = ProactiveLoop(predictor), 2 * make_sequences(predictor.scenario, 300).snr[:2]
    snr[1, 6] *= factor
    for slot in (*range(8), 7):
        loop.step(snr[:, slot])
    assert list(loop.left_out) == [1] and reason in loop.left_out[1]
    assert caplog.text.count(reason) == 1
