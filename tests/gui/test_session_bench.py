import copy
import errno
import threading
import time

import numba
import numpy as np
import pytest

from lifilab.bench.desktop.follower import Follower
from lifilab.bench.desktop.replay import Player
from lifilab.bench.desktop.session import Session
from lifilab.bench.desktop.state import (
    Addresses,
    BenchState,
    Compiling,
    JobState,
    LiveState,
    Loading,
    ModelsState,
    Problem,
    ReplayFile,
    ReplayState,
    Tracking,
    Used,
)
from lifilab.bench.desktop.station import Station
from lifilab.bench.desktop.survey import Surveyor
from lifilab.bench.doctor.report import Report
from lifilab.core.readings import Readings
from lifilab.positioning.methods.registry import make_estimator
from lifilab.rig.files import dump_rig, load_rig, save_rig
from lifilab.sim.instruments import SimulatedInstruments
from lifilab.sim.scene import Scene
from lifilab.storage import write_table
from lifilab.storage.models import load_model, save_model
from lifilab.storage.recordings.recording import Recording
from lifilab_gui.guide import describe_faults, describe_problem, health


def verdicts(driven):
    time.sleep(0.02)
    driven.capture(1)
    return [verdict.text for verdict in health(driven[BenchState], driven[LiveState])]


def path_m(driven, kind):
    return np.vstack([s.snapshot.tracks[0].path_m for s in driven.history if isinstance(s, kind)])


@pytest.fixture(scope="module")
def survey(cell):
    positions = np.random.default_rng(0).uniform(0, (1.8, 1.8, 0), (30, 3))
    return Readings(cell.names, Scene(cell).mean_rss(positions), None, positions, np.arange(30.0))


@pytest.fixture(scope="module")
def model(cell, survey):
    return make_estimator("trilateration", cell.layout()).fit_readings(survey)


def test_a_real_bench_waits_to_be_connected_and_has_no_truth(driven, cell, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "lifilab.bench.desktop.addresses.list_addresses", lambda _: ["USB0::1::INSTR"]
    )
    monkeypatch.setattr("lifilab.bench.desktop.addresses.list_ports", lambda: ["COM3"])
    station = driven.session.station
    station.find()
    assert driven[Addresses] == Addresses({"Scope": ["USB0::1::INSTR"], "Modulator main": ["COM3"]})
    with SimulatedInstruments(cell, Scene(cell)) as served:
        typed = {"Scope": served.rig.scope.address, "Modulator main": served.rig.modulators[0].port}
        station.connect(typed)
        assert verdicts(driven)[:2] == ["● Connected", "No clipping"]
        assert np.isnan(driven[LiveState].snapshot.frame.truth_m).all()
        assert "one point at a time" in driven.problem_of(Surveyor.run, True)
        station.save_rig(tmp_path / "mine.toml")
        driven.session.use_rig(str(tmp_path / "mine.toml"))
        assert driven[BenchState].addresses == typed
        assert not driven[BenchState].connected


def test_leds_are_switched_and_tuned_and_the_doctor_hands_the_bench_back(driven, tmp_path):
    station = driven.session.station
    assert "These work" in driven.problem_of(Station.tune, "L1", 3010.0)
    driven.session.execute(Station.tune, "L1", 3600.0)
    assert driven[Problem].text == ""
    station.switch(["L3"], False)
    verdicts(driven)
    frame = driven[LiveState].snapshot.frame
    assert frame.frequency_hz[0] == pytest.approx(3600, rel=0.011)
    assert (frame.flags != 0).tolist() == [False, False, True, False]
    station.examine()
    assert driven[Report].healthy
    assert driven[BenchState].connected
    station.save_rig(tmp_path / "tuned.toml")
    assert load_rig(tmp_path / "tuned.toml").tones_hz[0] == 3600


def test_saturation_and_a_missing_tone_are_in_view(driven, cell):
    driven.session.receiver.block(["L4"])
    assert verdicts(driven)[2] == "No tone from L4"
    driven.session.use_rig("bright", dump_rig(cell.with_changes(receiver={"saturation_v": 0.3})))
    assert verdicts(driven)[1] == "Detector saturated"


def test_a_rig_that_has_gone_falls_back_to_the_default(driven, tmp_path):
    driven.session.start(str(tmp_path / "gone.toml"))
    assert "gone.toml: no such file" in driven[Problem].text
    assert driven[BenchState].connected


def test_a_full_disk_ends_the_recording_and_the_bench_lives_on(driven, monkeypatch):
    driven.session.station.start_recording()
    assert "stop the recording" in driven.problem_of(Session.use_rig, "mmbp-cell")
    driven.capture(3)

    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("lifilab.storage.recordings.journal.JournalWriter.append", full)
    driven.until(lambda: driven[BenchState].recording is None)
    assert "No space left" in driven[Problem].text
    assert verdicts(driven)[0] == "● Simulated bench"
    with Recording(driven[BenchState].last_recording) as recording:
        assert len(recording) == 3


def test_replay_gives_the_live_fixes_and_jobs_fail_or_cancel_cleanly(driven, model, tmp_path):
    session = driven.session
    save_model(model, tmp_path / "model.h5")
    session.models.load(tmp_path / "model.h5")
    driven.until(lambda: ModelsState in driven.states)
    session.set_tracking(Tracking(smooth=True, ahead_s=0.3))
    driven.history.clear()
    session.receiver.walk(1.0)
    session.station.start_recording()
    driven.capture(39)
    verdicts(driven)
    session.station.stop_recording()
    (live,) = driven[LiveState].snapshot.tracks
    session.station.disconnect()

    session.player.open(driven[BenchState].last_recording)
    session.player.set_speed(4)
    session.player.play(True)
    driven.until(lambda: ReplayState in driven.states and not driven[ReplayState].playing)
    (replayed,) = driven[ReplayState].snapshot.tracks
    np.testing.assert_allclose(path_m(driven, ReplayState), path_m(driven, LiveState), atol=1e-9)
    np.testing.assert_allclose(replayed.ahead_m, live.ahead_m, atol=1e-6)
    assert np.linalg.norm(live.ahead_m - live.fix.position_m) > 0.1

    (table := tmp_path / "few.csv").write_text("x,y,L1,L2,L3,L4\n0,0,1,2,3,4\n")
    session.train(["knn"], table)
    driven.until(lambda: not driven[JobState].work)
    assert describe_problem(driven[Problem]).startswith("Training knn failed: ")
    session.train(["lstm", "mmbp"], driven[BenchState].last_recording)
    session.jobs.cancel()
    session.tick()
    assert driven[JobState].work is None
    assert [card.label for card in driven[ModelsState].cards] == ["model.h5"]


@pytest.fixture
def table(cell, survey, tmp_path):
    values = np.hstack([survey.positions_m, survey.rss]).T
    write_table(
        path := tmp_path / "survey.csv", dict(zip((*"xyz", *cell.names), values, strict=True))
    )
    return path


def test_every_trained_model_outlasts_the_session(driven, table, tmp_path):
    with driven.session as session:
        for _ in range(2):  # The second replaces the first on the list.
            session.train(["knn"], table)
        driven.until(lambda: sum(isinstance(s, Used) and s.written for s in driven.history) == 2)
        session.use_rig("one-board")
    assert [load_model(path).method for path in tmp_path.glob("model-knn-*.h5")] == ["knn"] * 2


def test_capture_goes_on_while_a_model_loads(driven, model, tmp_path, monkeypatch):
    save_model(model, tmp_path / "model.h5")
    began, may_end = threading.Event(), threading.Event()
    monkeypatch.setattr(
        "lifilab.bench.desktop.training.load_model",
        lambda *_: (began.set(), may_end.wait(120), model)[-1],
    )
    driven.session.models.load(tmp_path / "model.h5")
    driven.until(lambda: began.is_set() and LiveState in driven.states)
    first = driven[LiveState].snapshot.frame.index
    driven.until(lambda: driven[LiveState].snapshot.frame.index > first + 3)
    assert ModelsState not in driven.states
    may_end.set()
    driven.until(lambda: driven[LiveState].snapshot.tracks)


PLUG_IN = """
import numpy as np
from lifilab.positioning.learned import Learned

class Linear(Learned):
    method = "acme"

    def _learn(self, features, targets, progress):
        self.weights_ = np.linalg.lstsq(features, targets)[0]

    def _regress(self, features):
        return features @ self.weights_
"""


def test_a_plug_in_method_is_trained_judged_and_followed(driven, table, tmp_path, monkeypatch):
    (tmp_path / "acme_gui_method.py").write_text(PLUG_IN)
    (info := tmp_path / "acme-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[lifilab.estimators]\nacme = acme_gui_method:Linear\n")
    monkeypatch.syspath_prepend(tmp_path)
    driven.session.train(["acme"], table)
    driven.until(lambda: ModelsState in driven.states and driven[ModelsState].cards[0].held_out)
    driven.until(lambda: driven[LiveState].snapshot.tracks)
    (track,) = driven[LiveState].snapshot.tracks
    assert (track.label, track.refusal) == ("acme", "")
    assert track.error_m < 0.3


def test_a_table_is_replayed_and_its_positions_exported(driven, model, survey, table, tmp_path):
    session = driven.session
    session.station.disconnect()
    session.player.open(table)
    assert (driven[ReplayFile].frames, driven[ReplayFile].rig) == (30, None)
    save_model(model, tmp_path / "model.h5")
    session.models.load(tmp_path / "model.h5")
    driven.until(lambda: len(driven[ReplayFile].leds_m) == 4)
    session.player.set_speed(100)
    session.player.play(True)
    driven.until(
        lambda: not driven[ReplayState].playing and driven[ReplayState].snapshot.frame.index
    )
    expected_m = model.predict(survey.rss)
    (track,) = driven[ReplayState].snapshot.tracks
    np.testing.assert_allclose(track.fix.position_m, expected_m[-1], atol=1e-4)
    session.export_positions(fixes := tmp_path / "fixes.csv")
    driven.until(fixes.exists)
    written = np.genfromtxt(fixes, delimiter=",", names=True)
    np.testing.assert_allclose(written["x"], expected_m[:, 0], atol=1e-4)


def test_a_jump_shows_its_frame_at_once_and_its_trail_later(driven, model, survey, table, tmp_path):
    session = driven.session
    session.station.disconnect()
    save_model(model, tmp_path / "model.h5")
    session.models.load(tmp_path / "model.h5")
    driven.until(lambda: ModelsState in driven.states)
    session.player.open(table)
    for row in (29, 24):  # The second jump comes before the first has settled.
        session.player.seek(row)
        session.player.tick()
        (track,) = driven[ReplayState].snapshot.tracks
        np.testing.assert_allclose(track.path_m, model.predict(survey.rss[[row]]), atol=1e-4)
    driven.until(lambda: driven[ReplayState].settled)
    (track,) = driven[ReplayState].snapshot.tracks
    np.testing.assert_allclose(track.path_m, model.predict(survey.rss[:25]), atol=1e-4)
    assert driven[ReplayState].snapshot.restarted


def test_choosing_other_users_ends_the_training_for_the_last_ones(driven):
    driven.session.lifi.play(True)
    assert driven[JobState].work
    driven.session.lifi.clear()
    assert not driven[JobState].work


def test_compiling_is_told_once_for_a_kernel_and_those_that_it_calls(driven):
    inner = numba.njit(lambda: 1)
    driven.history.clear()
    assert numba.njit(lambda: inner() + 1)() == 2
    assert driven.history == [Compiling(True), Compiling(False)]


def test_leds_that_share_a_signal_are_tuned_together(driven, cell):
    leds = [led.model_dump() for led in cell.leds]
    leds[3] |= {"signal": "L1", "tone_hz": leds[0]["tone_hz"]}
    detectors = [{"name": "a", "channel": 1}, {"name": "b", "channel": 2, "axis": (0.3, 0, 1)}]
    driven.session.use_rig("shared", dump_rig(cell.with_changes(leds=leds, detectors=detectors)))
    driven.session.station.tune("L4", 3600.0)
    assert verdicts(driven)[:2] == ["● Simulated bench", "No clipping"]
    picture = driven[LiveState].snapshot
    assert picture.signals == ("L1", "L2", "L3")
    assert picture.frame.tone_hz.tolist() == [3600, 3000, 5000] * 2


def test_files_of_the_wrong_kind_are_named(driven, model, cell, tmp_path):
    save_model(model, tmp_path / "model.h5")
    save_rig(cell, tmp_path / "rig.toml")
    write_table(tmp_path / "other.csv", {name: np.ones(3) for name in ("x", "y", "A", "B")})
    assert "is a model" in driven.problem_of(Player.open, tmp_path / "model.h5")
    assert "is a model" in driven.problem_of(Session.open_survey, tmp_path / "model.h5")
    driven.session.models.load(tmp_path / "rig.toml")
    driven.until(lambda: not driven[Loading].work)
    assert "not a lifilab model" in driven[Problem].text
    driven.session.train(["mmbp"], tmp_path / "other.csv")
    driven.until(lambda: not driven[JobState].work)
    assert "L1" in driven[Problem].text
    assert "no recording" in driven.problem_of(Session.export_readings, tmp_path / "out.csv")


def test_each_position_is_told_once_and_the_mean_error_is_of_every_frame(
    driven, cell, model, survey
):
    follower = Follower(cell, {"model": model}, Tracking())
    for _ in range(10):
        follower.update(survey)
    (track,) = follower.snapshot(driven.session.station.bench.capture()).tracks
    errors = np.linalg.norm((model.predict(survey.rss) - survey.positions_m)[:, :2], axis=1)
    assert len(track.path_m) == 300
    assert not len(follower.snapshot(driven.session.station.bench.capture()).tracks[0].path_m)
    assert track.mean_error_m == pytest.approx(np.nanmean(errors))


def test_a_model_of_other_leds_says_so(driven, cell, model, survey):
    leds = [led.model_dump() | {"name": f"A{led.name}"} for led in cell.leds]
    follower = Follower(cell.with_changes(leds=leds), {"model": model}, Tracking())
    (track,) = follower.snapshot(driven.session.station.bench.capture()).tracks
    assert track.fix is None
    assert describe_faults([track]).startswith("model – cannot be used here: ")
    assert "L1" in track.refusal


def test_a_moved_led_is_named_in_the_refusal(driven, cell, model):
    leds = [led.model_dump() for led in cell.leds]
    leds[1]["position_m"] = (0.4, 1.8, 2.1)
    follower = Follower(cell.with_changes(leds=leds), {"model": model}, Tracking())
    (track,) = follower.snapshot(driven.session.station.bench.capture()).tracks
    assert "L2" in track.refusal


def test_a_model_that_fails_is_set_aside_and_the_others_go_on(driven, cell, model, survey):
    class Fragile(type(model)):
        method = "fragile"

        def locate_readings(self, readings):
            return 1 / 0 if len(readings) > 1 else super().locate_readings(readings)

    fragile = copy.copy(model)
    fragile.__class__ = Fragile
    follower = Follower(cell, {"bad": fragile, "good": model}, Tracking())
    follower.update(survey)
    good, bad = follower.snapshot(driven.session.station.bench.capture()).tracks
    assert (len(good.path_m), good.refusal) == (len(survey), "")
    assert "ZeroDivisionError" in bad.refusal
