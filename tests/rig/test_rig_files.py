import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lifilab.errors import InputError
from lifilab.rig.files import built_in_rigs, dump_rig, load_rig, parse_rig, rig_text
from lifilab.rig.tones import TonePlanner

CELL = rig_text("mmbp-cell")


@pytest.mark.parametrize("name", built_in_rigs())
def test_built_in_rigs_survive_saving(name):
    rig = load_rig(name)
    assert parse_rig(dump_rig(rig)) == rig


def test_the_cell_is_the_papers_bench(cell):
    assert cell.tones_hz == (4100, 3000, 5000, 2200)
    assert cell.room.area_m == ((0, 0), (1.8, 1.8))
    assert {led.position_m[2] for led in cell.leds} == {2.1}
    assert cell.leds[0].order == pytest.approx(2)  # cos(45°)² is one half.


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("patch_m", "pach_m", "unknown key room.pach_m (did you mean patch_m?)"),
        ("height_m = 0.0", "patch_m = 1", "receiver.patch_m (it belongs in another table)"),
        ("walls = 0.4", "walls = 1.4", "room.walls"),
        ("tone_hz = 3000", "tone_hz = nan", "led[2].tone_hz"),
        ("[1.8, 1.8, 2.1]", "[180, 180, 210]", "LED L4 is outside the room"),
        ("[1.8, 1.8, 2.1]", "[1.8, 1.8]", "led[4].position_m"),
        ('name = "L2"', 'name = "l1"', "2 LEDs are named 'l1'"),
        ('name = "L2"', 'name = "X"', "cannot be named 'x'"),
        ("channel = 2", "channel = 1", "2 LEDs are on channel 1"),
        ("version = 1", "version = 3", "upgrade lifilab"),
        ("record_s = 0.012", "record_s = 1e4", "past the limit"),
        ("sample_rate_hz = 1e6", "sample_rate_hz = 5e3", "aliases at 5000 Sa/s"),
        ("[room]", "[room", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_rig(CELL.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tone_hz = 3000", "tone_hz = 4050", "is too close to"),
        ("tone_hz = 5000", "tone_hz = 6600", "harmonic 3 of L4 (2200 Hz) hits L3"),
        ("sample_rate_hz = 1e6", "sample_rate_hz = 12e3", "7 of L1 (4100 Hz) aliases onto L3"),
    ],
)
def test_colliding_tones_are_refused_with_a_set_that_works(old, new, message):
    text = CELL.replace(old, new)
    with pytest.raises(InputError, match=re.escape(message)) as refusal:
        parse_rig(text)
    proposed = iter(str(refusal.value).split("These work: ")[1].removesuffix(" Hz").split(", "))
    parse_rig(re.sub(r"tone_hz = \d+", lambda _: f"tone_hz = {next(proposed)}", text))


@given(st.integers(1, 12), st.sampled_from([48e3, 1e6]), st.sampled_from([0.25, 0.5]))
def test_proposed_tones_are_apart_and_below_nyquist(count, rate_hz, duty):
    tones = TonePlanner(rate_hz, 0.05).propose([duty] * count)
    assert len(set(tones)) == count
    assert max(tones) < rate_hz / 2
    assert all(abs(3 * low - high) > 1 / 0.05 for low in tones for high in tones)


@given(st.integers(0, len(CELL)), st.integers(0, 12), st.text(max_size=4))
def test_any_edit_parses_or_is_refused_plainly(start, cut, typed):
    try:
        rig = parse_rig(CELL[:start] + typed + CELL[start + cut :])
    except InputError as error:
        assert str(error).startswith("rig")
    else:
        assert rig.leds


def test_files_as_editors_save_them(tmp_path, cell):
    path = tmp_path / "rig.toml"
    path.write_bytes(CELL.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_rig(path) == cell
    path.write_bytes(CELL.encode("utf-16"))
    with pytest.raises(InputError, match="UTF-8"):
        load_rig(path)
    with pytest.raises(InputError, match="mmbp-cell"):
        load_rig("mmbp")
