import json

import numpy as np
import pytest

from benchmarks.halls import SPACING_M, hall
from lifilab import load_rig
from lifilab.errors import InputError
from lifilab.positioning.tone_plan import assign_tones, look_alike_share
from lifilab.rig.files import save_rig


@pytest.fixture(scope="module")
def repeating():
    return hall(8, 8, planned=False)


def test_planned_tones_leave_no_places_alike(repeating):
    assert look_alike_share(repeating.layout()) > 0.4
    planned = assign_tones(repeating, 16)
    assert look_alike_share(planned.layout()) < 0.005
    assert len(planned.signals) == len(set(planned.tones_hz)) == 16


def test_lamps_on_one_tone_are_far_apart(repeating):
    layout = assign_tones(repeating, 16, seed=1).layout()
    apart_m = np.linalg.norm(layout.positions_m[:, None] - layout.positions_m, axis=2)
    same = np.equal.outer(layout.tones_hz, layout.tones_hz) & (apart_m > 0)
    assert apart_m[same].min() > 2 * SPACING_M


def test_a_rig_keeps_its_own_tones(cell):
    assert sorted(assign_tones(cell, 4).tones_hz) == sorted(cell.tones_hz)


@pytest.mark.parametrize("count", [0, 2, 65])
def test_an_impossible_count_is_refused(repeating, count):
    with pytest.raises(InputError, match="cannot give"):
        assign_tones(repeating, count)


def test_the_command_writes_the_rig(cli, tmp_path):
    before, after = tmp_path / "before.toml", tmp_path / "after.toml"
    save_rig(hall(5, 4, tones=4, planned=False), before)
    arguments = "plan", "--rig", before, "--step", 1, "--json"
    assert json.loads(cli(*arguments).stdout)["look_alike"] > 0.2
    assert (
        json.loads(cli(*arguments, "--tones", 12, "--write-rig", after).stdout)["look_alike"] == 0
    )
    assert len(load_rig(after).signals) == 12
    assert "exists already" in cli(*arguments, "--tones", 12, "--write-rig", after).stderr
