"""A session on other kinds of bench, and on one that no longer suits its model."""

import re

import numpy as np
import pytest

from lifilab.bench.desktop.addresses import addresses_of, find_addresses, with_addresses
from lifilab.bench.desktop.follower import Follower
from lifilab.bench.desktop.lifi import BenchLifi
from lifilab.bench.desktop.state import BenchState, LifiState, LiveState, Tracking
from lifilab.bench.doctor.report import Report
from lifilab.core.flags import Flag
from lifilab.core.readings import Readings
from lifilab.positioning.methods.registry import make_estimator
from lifilab.rig.files import dump_rig, load_rig
from lifilab.sim.scene import Scene
from lifilab_gui.guide import describe_faults, health


def calibrate(rig):
    low, high = rig.room.area_m
    places = np.random.default_rng(0).uniform((*low, 0), (*high, 0), (20, 3))
    places[:, 2] = rig.receiver.height_m
    survey = Readings(rig.columns, Scene(rig).noisy_rss(places), None, places)
    return make_estimator("calibrated", rig.layout()).fit_readings(survey)


def follow(driven, model):
    station = driven.session.station
    station.follower = Follower(station.rig, {"mine": model}, Tracking())


def latest(driven):
    before = driven.states.get(LiveState)
    driven.until(lambda: driven.states.get(LiveState) is not before)
    return driven[LiveState]


@pytest.fixture(scope="module")
def model(cell):
    return calibrate(cell)


def test_a_raised_receiver_is_named_under_the_map(driven, model):
    follow(driven, model)
    scene = driven.session.station.bench.scene
    driven.capture(20)
    assert describe_faults(latest(driven).snapshot.tracks) == ""
    for place in np.random.default_rng(1).uniform(0.2, 1.6, (150, 2)):
        scene.move_to((*place, 0.3))
        driven.capture(1)
    told = describe_faults(latest(driven).snapshot.tracks)
    assert told.startswith("mine – r95 is widened")
    assert re.search(r"height seems (2[5-9]|3[0-5]) cm higher", told)


def test_the_facing_follows_a_simulated_imu(driven, cell):
    rig, session = cell.with_changes(imu={}), driven.session
    session.use_rig("", dump_rig(rig))
    session.station.follower = Follower(rig, {"mine": calibrate(rig)}, Tracking(smooth=True))
    scene = session.station.bench.scene
    scene.walk(0.5, tilt_deg=10)
    driven.capture(150)
    fix, true = latest(driven).snapshot.tracks[0].fix, scene.motion()
    assert np.cos(fix.heading_rad - true.heading_rad) > np.cos(np.radians(15))
    assert fix.normal == pytest.approx(np.ravel(true.normal), abs=0.05)


def test_the_doctor_is_given_a_ticked_model_and_finds_swapped_leads(driven, model, monkeypatch):
    drive, other = Scene.drive, {"L1": "L2", "L2": "L1"}
    monkeypatch.setattr(Scene, "drive", lambda s, led, *a: drive(s, other.get(led, led), *a))
    follow(driven, model)
    driven.session.station.examine()
    assert any(
        (level, subject) == ("error", "leads") and "L1 and L2" in text
        for level, subject, text in driven[Report].findings
    )


def test_further_receivers_are_followed_and_precoded_for(driven, cell):
    detectors = [{"name": n, "channel": i + 1, "receiver": n} for i, n in enumerate("ab")]
    rig = cell.with_changes(detectors=detectors)
    session = driven.session
    session.use_rig("", dump_rig(rig))
    follow(driven, calibrate(cell))
    (track,) = latest(driven).snapshot.tracks
    true_m = session.station.bench.scene.pose("b")[0]
    assert track.others_m[0] == pytest.approx(true_m, abs=0.1), track.refusal

    session.execute(BenchLifi.play, 0.1)
    driven.until(lambda: LifiState in driven.states and driven[LifiState].number)
    assert driven[LifiState].reason == "Measuring the frame rate."
    driven.until(lambda: driven[LifiState].bits_per_s)
    rates = driven[LifiState].bits_per_s
    assert rates["stale"] == pytest.approx(rates["perfect"], rel=0.5)  # Nobody moves.
    session.use_rig("mmbp-cell")
    assert not driven[LifiState].playing


def test_a_logger_of_rss_has_no_volts_and_no_snr(driven):
    rig = load_rig("serial-logger").with_changes(scope={"lines": "rss", "probe": 1})
    driven.session.use_rig("", dump_rig(rig))
    live = latest(driven)
    assert not live.snapshot.in_volts
    assert health(driven[BenchState], live)[2].text == "SNR –"


@pytest.mark.parametrize(
    ("name", "offers"),
    [
        ("sound-card", {"Sound input": ["mic"], "Sound output main": ["speakers"]}),
        ("serial-logger", {"Logger": ["COM3"]}),
        ("link-bench", {name: ["visa"] for name in ("Scope", "Generator left", "Generator right")}),
    ],
)
def test_each_instrument_is_offered_its_own_kind_of_address(monkeypatch, name, offers):
    searches, module = [], "lifilab.bench.desktop.addresses"
    monkeypatch.setattr(f"{module}.list_addresses", lambda _: searches.append(1) or ["visa"])
    monkeypatch.setattr(f"{module}.list_ports", lambda: ["COM3"])
    monkeypatch.setattr(
        f"{module}.list_cards", lambda output=False: ["speakers" if output else "mic"]
    )
    rig = load_rig(name).with_changes(imu={})
    assert find_addresses(rig) == offers | {"IMU": ["COM3"]}
    assert len(searches) == (name == "link-bench")
    typed = {instrument: f"at {place}" for place, instrument in enumerate(addresses_of(rig))}
    assert addresses_of(with_addresses(rig, typed)) == typed


def test_a_floor_with_shared_tones_flags_no_point_for_a_faint_one(driven, cell):
    leds = [led.model_dump() for led in cell.leds]
    leds.append(leds[0] | {"name": "L5", "signal": "L1", "modulator": None, "channel": None})
    driven.session.use_rig("", dump_rig(cell.with_changes(leds=leds)))
    driven.session.receiver.block(["L3"])
    driven.session.survey.record((0.9, 0.9, 0))
    assert not driven.session.survey.points[0].flags & Flag.TONE_MISSING
    assert health(driven[BenchState], latest(driven))[2] == ("3 of 4 tones", True)


def test_a_lamp_far_across_a_hall_is_not_missed_but_a_near_one_is(driven):
    rig = load_rig("free-running")
    places_m = [(1, 1, 3), (1, 3, 3), (3, 1, 3), (39, 3, 3)]
    leds = [
        led.model_dump() | {"position_m": at} for led, at in zip(rig.leds, places_m, strict=False)
    ]
    hall = rig.with_changes(room={"size_m": (40, 4, 3), "work_area_m": None}, leds=leds)
    session = driven.session
    session.use_rig("", dump_rig(hall))
    session.survey.record((2, 2, 0.8))
    assert health(driven[BenchState], latest(driven))[2] == ("3 of 4 tones", True)
    session.receiver.block([hall.names[0]])
    session.survey.record((2, 1.5, 0.8))
    clear, shaded = session.survey.points
    assert (clear.flags, shaded.flags & Flag.TONE_MISSING) == (0, Flag.TONE_MISSING)
    assert clear.snr_db > 20
