import pytest

from lifilab.bench.desktop.rig_draft import RigDraft
from lifilab.errors import InputError
from lifilab.rig.files import built_in_rigs, load_rig


@pytest.mark.parametrize("name", built_in_rigs())
def test_a_draft_keeps_what_it_was_not_asked_to_change(name):
    rig = load_rig(name)
    same = RigDraft(rig).rig()
    assert same.wiring() == rig.wiring()
    unwired = {"leds": {"__all__": {"modulator"}}}
    assert same.model_dump(exclude=unwired) == rig.model_dump(exclude=unwired)


def test_an_added_led_leaves_a_benchs_tones_alone_until_asked(cell):
    draft = RigDraft(cell)
    draft.add_led(0.9, 0.9)
    assert [led.tone_hz for led in draft.rig().leds] == [*cell.tones_hz, None]
    assert draft.rig().wiring()["L5"] == ("board1", 1)
    draft.assign_tones()
    assert len(set(draft.rig().tones_hz)) == 5
    draft.set_switched(False)
    assert not draft.rig().modulators


def test_leds_share_tones_once_there_are_too_few():
    rig = load_rig("serial-logger")
    draft = RigDraft(rig)
    for place in range(60):
        draft.add_led(0.15 + 0.3 * (place % 10), 0.25 + 0.5 * (place // 10))
    draft.assign_tones()
    shared = draft.rig()
    assert len(rig.signals) <= len(shared.signals) < len(shared.leds) == 64
    assert all(shared.tones_hz)


def test_what_is_wrong_is_named():
    draft = RigDraft()
    with pytest.raises(InputError, match="no LEDs"):
        draft.rig()
    draft.add_led(1, 1)
    draft.add_led(3, 3)
    draft.resize((2, 2, 3))
    with pytest.raises(InputError, match="L2 is outside the room"):
        draft.rig()
    draft.move_led(1, 3, 3)
    assert draft.rig().leds[1].position_m == (2, 2, 3)
    draft.set_tone(1, draft.leds[0].tone_hz)
    with pytest.raises(InputError, match="too close"):
        draft.rig()
