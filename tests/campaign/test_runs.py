import io
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.halls import hall
from lifilab.bench import Plan, Points, Sweep, check_campaign, run_campaign
from lifilab.bench.campaigns.run import describe_flagged
from lifilab.core.flags import Flag
from lifilab.errors import Cancelled, InputError, InstrumentError, StorageError
from lifilab.positioning.calibrated import Calibrated
from lifilab.rig.files import save_rig
from lifilab.sim.instruments import SimulatedInstruments
from lifilab.sim.scene import Scene
from lifilab.sim.stage import SimulatedStage
from lifilab.storage.models import save_model
from lifilab.storage.recordings.recording import Recording

SQUARE = Plan(points=Points(grid=2), readings=2)
CORNERS = [[0, 0, 0], [1.8, 0, 0], [1.8, 1.8, 0], [0, 1.8, 0]]


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run.h5"


def kept(path, name):
    with Recording(path) as recording:
        return recording.column(name)[~recording.column("discarded")]


def outcome(path):
    with Recording(path) as recording:
        return recording.outcome


def stop_after(points):
    def progress(step):
        if step.done == points:
            raise Cancelled("enough")

    return progress


@pytest.mark.parametrize("stage", [None, {"travel_m": (1.8, 1.8, 0)}], ids=["simulator", "stage"])
def test_each_reading_is_of_the_light_at_its_point(cell, run, stage):
    steps = []
    tally = run_campaign(SQUARE, run, rig=cell.with_changes(stage=stage), progress=steps.append)
    assert (tally, outcome(run)) == (([0, 1, 2, 3], [], []), "completed")
    assert [(step.done, step.total) for step in steps] == [(done, 4) for done in range(5)]
    truth_m = np.repeat(CORNERS, 2, axis=0)
    assert kept(run, "truth_m").tolist() == truth_m.tolist()
    assert kept(run, "rss") == pytest.approx(Scene(cell).mean_rss(truth_m), rel=0.04)


def test_the_command_prints_each_frame_and_its_estimate_of_space_holds(cli, run, tmp_path):
    plan = tmp_path / "plan.toml"
    plan.write_text("points.grid = 4")
    ended = cli("campaign", plan, "-o", run, "--json")
    lines = [json.loads(line) for line in ended.stdout.splitlines()]
    assert [line["frame"] for line in lines] == list(range(80))
    assert [list(line["rss"].values()) for line in lines] == kept(run, "rss").tolist()
    assert check_campaign(plan).disk_bytes() == pytest.approx(run.stat().st_size, rel=0.2)

    before = run.read_bytes()
    assert "--resume" in cli("campaign", plan, "-o", run).stderr
    again = cli("campaign", plan, "-o", run, "--resume", "--json")
    assert (again.returncode, again.stdout, run.read_bytes()) == (0, "", before)
    assert "no folder" in cli("campaign", plan, "-o", tmp_path / "no" / "run.h5").stderr


def test_a_sweep_gives_each_setting_a_point_and_resumes_within_a_stop(run):
    sweep = [Sweep(led="L1", duty=(0.5, 0.25), on=(True, False))]
    plan = Plan(points=Points(at=[(0.5, 0.5)]), readings=1, sweep=sweep)
    with pytest.raises(Cancelled):
        run_campaign(plan, run, progress=stop_after(3))
    assert run_campaign(plan, run, resume=True) == ([0, 1, 2, 3], [], [])
    assert kept(run, "duty")[:, 0].tolist() == [0.5, 0, 0.25, 0]
    rss = kept(run, "rss")[:, 0]
    assert rss / rss[0] == pytest.approx([1, 0, np.sin(np.pi / 4), 0], abs=0.02)


def test_a_person_confirms_skips_redoes_and_quits(cli, run, tmp_path, monkeypatch):
    plan = tmp_path / "plan.toml"
    plan.write_text('mover = "person"\nreadings = 1\npoints.grid = 2')
    monkeypatch.setattr(sys, "stdin", io.StringIO("\nwhat\nS\n\nr\nq\n"))
    ended = cli("campaign", plan, "-o", run)
    assert (ended.returncode, outcome(run), kept(run, "point").tolist()) == (130, "stopped", [0])
    assert "Put the receiver at (1.8, 1.8, 0) m" in ended.stderr and " left" in ended.stderr
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n\nredo\n\n"))
    ended = cli("campaign", plan, "-o", run, "--resume")
    assert (ended.returncode, outcome(run)) == (0, "completed")
    assert kept(run, "truth_m").tolist() == [CORNERS[0], *CORNERS[2:]]
    assert "Skipped: stop 2" in ended.stderr


def test_a_bad_point_is_flagged_and_the_person_is_told(cell, run):
    prompts = []
    plan = Plan(points=Points(at=[(0, 0)]), readings=1, mover="person")
    narrow = cell.with_changes(receiver={"fov_deg": 10}, room={"ceiling": 0})
    tally = run_campaign(plan, run, rig=narrow, ask=lambda prompt: prompts.append(prompt) or "")
    assert tally.flagged == [0]
    assert kept(run, "flags").tolist() == [[0, *[Flag.TONE_MISSING] * 3]]
    assert "flagged: L2 tone-missing; L3" in prompts[-1]
    (line,) = describe_flagged(check_campaign(plan, narrow), run, tally.flagged)
    assert line.startswith("Stop 1, at (0, 0, 0) m: L2 tone-missing; L3")


def test_an_alarm_during_a_reading_fails_the_run_without_storing_it(cell, run, monkeypatch):
    rig = cell.with_changes(stage={"travel_m": (1.8, 1.8, 0)})
    report = SimulatedStage._report

    def trip_at_the_far_corner(stage):
        if not stage._ahead and stage._scene.pose()[0][1] > 1:
            stage.alarm(1)
        else:
            report(stage)

    with monkeypatch.context() as patch, pytest.raises(InstrumentError, match="ALARM:1"):
        patch.setattr(SimulatedStage, "_report", trip_at_the_far_corner)
        run_campaign(SQUARE, run, rig=rig)
    assert (outcome(run), kept(run, "point").tolist()) == ("failed", [0, 0, 1, 1])
    run_campaign(SQUARE, run, rig=rig, resume=True)
    assert kept(run, "point").tolist() == [0, 0, 1, 1, 2, 2, 3, 3]


def test_resuming_names_what_has_changed(cell, run, tmp_path):
    marks = tmp_path / "marks.csv"
    marks.write_text("x,y\n0,0\n1,1\n")
    plan = Plan(points=Points(file=marks), readings=1)
    with pytest.raises(Cancelled):
        run_campaign(plan, run, progress=stop_after(1))
    before = run.read_bytes()
    leds = [led.model_dump() for led in cell.leds]
    leds[1]["tone_hz"] = 3100
    for changed, rig, cause in [
        (plan.model_copy(update={"readings": 2}), cell, "plan's readings was 1 and is now 2"),
        (plan, cell.with_changes(leds=leds), r"rig's led\[2\].tone_hz was 3000.0 and is now 3100"),
        (plan, cell.with_changes(leds=leds[:3]), "led had 4 entries and now has 3"),
    ]:
        with pytest.raises(InputError, match=cause):
            run_campaign(changed, run, rig=rig, resume=True)
    marks.write_text("x,y\n0,0\n1,1.5\n")
    with pytest.raises(InputError, match=r"positions from .*marks.csv differ"):
        run_campaign(plan, run, resume=True)
    assert run.read_bytes() == before


def test_a_run_that_the_disk_cannot_hold_is_refused_at_once(cell, run):
    plan = Plan(points=Points(grid=1000), readings=10_000, waveforms="raw")
    with pytest.raises(StorageError, match="are free"):
        run_campaign(plan, run)


def test_the_calibrator_suggests_points_during_a_run_and_from_a_model(cell, run, tmp_path):
    start = Points(grid=2, area_m=((0, 0), (0.6, 0.6)))
    run_campaign(Plan(points=start, readings=1, then_suggest=2), run)
    suggested = kept(run, "truth_m")[4:]
    assert len(np.unique(suggested, axis=0)) == 2 and suggested.max(axis=1).min() > 0.6

    with Recording(run) as recording:
        model = Calibrated(cell.layout()).fit_readings(recording.readings())
    save_model(model, tmp_path / "model.h5")
    plan = Plan(points=Points(suggest=3, model=tmp_path / "model.h5"))
    assert check_campaign(plan).positions_m == pytest.approx(model.suggest(3), abs=1e-3)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_after_kills_and_interrupts_no_point_is_lost_or_doubled(run, tmp_path):
    plan = tmp_path / "plan.toml"
    plan.write_text("readings = 3\npoints.grid = [8, 7]")
    command = [sys.executable, "-m", "lifilab", "campaign", plan, "-o", run, "--resume", "--json"]
    reported = {}
    for ending, lines, left_as in [
        (signal.SIGKILL, 1, "unfinished"),
        (signal.SIGTERM, 5, "stopped"),
        (signal.SIGKILL, 9, "unfinished"),
    ]:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            said = [process.stdout.readline() for _ in range(lines)]
            process.send_signal(ending)
            assert b"Traceback" not in process.communicate()[1]
        reported |= {line["frame"]: line["rss"]["L1"] for line in map(json.loads, said)}
        assert outcome(run) == left_as
    run_campaign(plan, run, resume=True)
    assert kept(run, "point").tolist() == np.repeat(range(56), 3).tolist()
    assert kept(run, "truth_m")[::3].tolist() == check_campaign(plan).positions_m.tolist()
    assert kept(run, "rss")[list(reported), 0].tolist() == list(reported.values())
    assert (np.diff(kept(run, "time_s")) > 0).all()


@pytest.mark.parametrize("ending", ["killed", "stopped"])
def test_a_half_done_version_1_campaign_resumes(run, ending):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / f"campaign-v1-{ending}.h5", run)
    before = kept(run, "rss")
    run_campaign(Plan(points=Points(grid=2), readings=1), run, resume=True)
    assert (outcome(run), kept(run, "truth_m").tolist()) == ("completed", CORNERS)
    assert kept(run, "rss")[:2].tolist() == before.tolist()


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
def test_a_plan_in_a_folder_with_a_latin_1_name_works(cli, cell, tmp_path):
    folder = tmp_path / os.fsdecode("Büro".encode("latin-1"))
    folder.mkdir()
    save_rig(cell, folder / "rig.toml")
    (folder / "marks.csv").write_text("x,y\n0,0\n1,1\n")
    (folder / "plan.toml").write_text('rig = "rig.toml"\nreadings = 1\npoints.file = "marks.csv"')
    plan, run = folder / "plan.toml", folder / "run.h5"
    with pytest.raises(Cancelled):
        run_campaign(plan, run, progress=stop_after(1))
    assert run_campaign(plan, run, resume=True).recorded == [0, 1]


def test_a_stage_that_leaves_the_receiver_behind_fails_the_run(cell, run, monkeypatch):
    monkeypatch.setattr(Scene, "move_to", lambda *_, **__: None)
    plan = Plan(points=Points(path=[(0.3, 0.3), (1.5, 0.3)], step_m=0.05), readings=1)
    for resume in (False, True):
        with pytest.raises(InstrumentError, match="has not moved"):
            run_campaign(
                plan, run, rig=cell.with_changes(stage={"travel_m": (2, 2, 0)}), resume=resume
            )
        assert outcome(run) == "failed" and len(kept(run, "point")) < 20


def test_a_person_who_forgot_to_move_the_receiver_is_asked_again(cell, run):
    scene, prompts = Scene(cell), []
    visits = iter([CORNERS[0], CORNERS[0], *CORNERS[1:], CORNERS[3]])

    def ask(prompt):
        prompts.append(prompt)
        scene.move_to(next(visits))
        return ""

    with SimulatedInstruments(cell, scene) as served:
        run_campaign(SQUARE.model_copy(update={"settle_s": 0}), run, rig=served.rig, ask=ask)
    assert ["has not moved" in prompt for prompt in prompts] == [0, 0, 1, 0, 0, 0]
    assert kept(run, "rss") == pytest.approx(scene.mean_rss(kept(run, "truth_m")), rel=0.04)


def test_the_link_is_measured_at_each_point_where_the_rig_can_send(run):
    plan = Plan(points=Points(random=1), readings=2, link=True)
    with pytest.raises(InputError):
        check_campaign(plan)
    run_campaign(plan, run, rig="link-bench")
    with Recording(run) as recording:
        assert max(recording.frame(1).extras.values()) > 1000


def test_signals_that_are_far_away_in_a_hall_are_no_fault(run):
    rig = hall(6, 6).with_changes(receiver={"fov_deg": 65}, scope={"record_s": 0.02})
    tally = run_campaign(Plan(points=Points(at=[(3, 3), (4, 6)]), readings=3), run, rig=rig)
    assert kept(run, "flags").any() and tally.flagged == []
