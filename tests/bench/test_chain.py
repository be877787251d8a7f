import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import h5py
import numpy as np
import pytest

import lifilab
from lifilab.bench import LiveLoop, Surroundings
from lifilab.bench.bench import Bench
from lifilab.bench.locator import Locator
from lifilab.bench.replay import replay
from lifilab.bench.survey import grid_points, take_point
from lifilab.core.flags import Flag
from lifilab.core.readings import readings_of
from lifilab.errors import InputError, InstrumentError, StorageError
from lifilab.hardware.source import Capture
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.inputs import all_ok, make_fixes
from lifilab.sim.scene import Scene
from lifilab.storage.recordings.recorder import Recorder
from lifilab.storage.recordings.recording import Recording


@pytest.fixture
def bench(cell):
    with Bench(cell) as opened:
        yield opened


@pytest.fixture(scope="module")
def model(cell, tmp_path_factory):
    with Bench(cell) as bench:
        frames = [take_point(bench, point, 0, 1)[0] for point in grid_points(cell, 4)]
    estimator = lifilab.make_estimator("calibrated", cell.layout())
    path = tmp_path_factory.mktemp("model") / "model.h5"
    lifilab.save_model(estimator.fit_readings(readings_of(frames, cell.names, None)), path)
    return path


def json_lines(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def is_dark(scene):
    return np.abs(np.fft.rfft(scene.record_volts(10_000, 1e6)[0])[20:55]).max() / 5000 < 2e-3


def test_the_chain_measures_the_light_in_the_room(bench):
    bench.scene.move_to((0.4, 1.3))
    frames = list(bench.frames(10, paced=False))
    expected = bench.scene.mean_rss((0.4, 1.3, 0))[0]
    np.testing.assert_allclose(np.mean([f.rss for f in frames], axis=0), expected, rtol=0.006)
    assert [f.time_s for f in frames] == pytest.approx(np.arange(10) / 50)
    assert not np.any([f.flags for f in frames])


def test_frames_taken_early_do_not_delay_the_next(bench):
    bench.due += 60  # As after a long survey with no pacing.
    bench.capture()
    assert bench.due <= time.monotonic() + bench.source.period_s


def test_a_simulated_tilt_is_hidden_from_estimators(bench):
    bench.scene.move_to((1, 1), (0.3, 0, 1))
    assert np.isnan(bench.capture().normal).all()


def test_leds_go_safe_before_the_recording_closes(cell, tmp_path, monkeypatch):
    dark = []

    def fail(*_):
        dark.append(is_dark(bench.scene))
        raise StorageError("disk gone")

    monkeypatch.setattr(Recorder, "close", fail)
    with pytest.raises(StorageError), Bench(cell) as bench:
        bench.record_to(tmp_path / "run.h5")
        assert not is_dark(bench.scene)
    assert dark == [True]


def test_a_lost_scope_gives_gaps_and_at_last_an_error(bench, monkeypatch):
    def unplugged(clock):
        raise InstrumentError("no scope")

    monkeypatch.setattr(bench.source, "read", unplugged)
    frame = bench.capture()
    assert np.isnan(frame.rss).all()
    assert (frame.flags == Flag.GAP).all()
    monkeypatch.setattr("lifilab.bench.survey._PATIENCE_S", 0)
    with pytest.raises(InstrumentError, match="no reading"):
        take_point(bench, (1, 1, 0), 0)
    monkeypatch.setattr("lifilab.bench.bench.GIVE_UP_S", 0)
    with pytest.raises(InstrumentError, match="no frame"):
        bench.capture()


def test_rigs_that_cannot_run_are_refused(cell):
    with pytest.raises(InputError, match="lasers"):
        Bench("vcsel-room")
    with pytest.raises(InputError, match="needs a port"):
        Bench(cell.with_changes(scope={"address": "TCPIP::127.0.0.1::1::SOCKET"}))


@pytest.mark.parametrize(("wobbles", "flagged"), [({1}, 0), ({1, 5, 6}, 1)])
def test_an_unsteady_reading_is_retaken_then_flagged(bench, monkeypatch, wobbles, flagged):
    capture, calls = bench.capture, iter(range(99))

    def wobbling(*arguments):
        bench.scene.move_to((0.2, 0.2) if next(calls) in wobbles else (0.6, 0.6))
        return capture(*arguments)

    monkeypatch.setattr(bench, "capture", wobbling)
    frames = take_point(bench, (0.6, 0.6, 0), 3)
    assert [frame.point for frame in frames] == [3] * 5
    assert sum(bool((frame.flags & Flag.UNSTEADY).any()) for frame in frames) == flagged


def test_an_led_that_is_off_on_purpose_causes_no_retake(bench):
    bench.lights.set("L2", on=False)
    frames = take_point(bench, (1, 1, 0), 0)
    assert [frame.index for frame in frames] == list(range(5))
    assert frames[0].flags.tolist() == [0, Flag.TONE_MISSING, 0, 0]


def test_a_model_with_memory_sees_the_same_frames_singly_and_in_blocks(bench, cell):
    class Delayed(Estimator):
        method, history = "delayed", 3

        def _fit(self, survey, progress):
            pass

        def _locate(self, readings):
            earlier = readings.rss[np.maximum(np.arange(len(readings)) - 2, 0), :3]
            return make_fixes(earlier, all_ok(len(readings)))

    frames = list(bench.frames(6, paced=False))
    locator = Locator({"a": Delayed(cell.layout()).fit()}, cell.names, track=False)
    singly = [locator.update(frame)["a"].fix.position_m for frame in frames]
    assert np.array_equal(singly[5], frames[3].rss[:3])
    locator.reset()
    together = locator.update_many(readings_of(frames, cell.names, None))["a"].fixes.position_m
    assert np.array_equal(singly, together)


@pytest.mark.parametrize("waveforms", ["decimated", "raw", "none"])
def test_replay_gives_the_live_runs_fixes(cli, model, tmp_path, waveforms):
    run, shared = tmp_path / "run.h5", ("--model", model, "--ahead", 0.2, "--json")
    options = ("-o", run, "--frames", 40, "--unpaced", "--waveforms", waveforms)
    live = json_lines(cli("live", *shared, *options))
    assert json_lines(cli("replay", run, *shared, "--speed", 50)) == live
    for options in ((), ("--stored-rss",)):  # In blocks, sums are rounded in another order.
        for row, same in zip(json_lines(cli("replay", run, *shared, *options)), live, strict=True):
            assert row == {name: pytest.approx(value, abs=1e-9) for name, value in same.items()}
    errors = [np.hypot(row["x"] - row["truth_m"][0], row["y"] - row["truth_m"][1]) for row in live]
    assert np.mean(errors) < 0.02
    assert live[-1]["truth_m"] != live[0]["truth_m"]


def test_replay_prints_or_writes_a_table(cli, model, tmp_path):
    run, table = tmp_path / "run.h5", tmp_path / "fixes.csv"
    assert cli("record", "-o", run, "--frames", 3, "--at", "0.5,1.2").returncode == 0
    assert "L4" in cli("replay", run).stdout
    assert "tracked" in cli("replay", run, "--model", model).stdout
    assert "Located 3 of 3" in cli("replay", run, "--model", model, "-o", table).stderr
    rows = np.genfromtxt(table, delimiter=",", names=True)
    np.testing.assert_allclose(rows["y"], 1.2, atol=0.03)
    with Recording(run) as recording:
        assert [len(block) for block in replay(recording, speed=100)] == [1, 1, 1]


@pytest.mark.parametrize("at", ["1", "a,b", "9,9"])
def test_a_wrong_position_leaves_no_file(cli, tmp_path, at):
    result = cli("record", "-o", tmp_path / "run.h5", "--at", at)
    assert (result.returncode, "--at" in result.stderr) == (1, True)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("name", "outcome"), [("SIGKILL", "unfinished"), ("SIGTERM", "stopped")])
def test_every_printed_frame_outlives_the_process(tmp_path, name, outcome):
    run = tmp_path / "run.h5"
    command = [sys.executable, "-m", "lifilab", "record", "-o", run, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        lines = [process.stdout.readline() for _ in range(10)]
        process.send_signal(getattr(signal, name))
        printed = [json.loads(line) for line in (*lines, *process.stdout)]
    with Recording(run) as recording:
        assert recording.outcome == outcome
        stored = recording.column("rss")[: len(printed)].tolist()
    assert stored == [list(row["rss"].values()) for row in printed]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_signals_close_together_are_one_stop(tmp_path):
    run = tmp_path / "run.h5"
    command = [sys.executable, "-m", "lifilab", "record", "-o", run, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        for ending in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP) * 3:
            process.send_signal(ending)
            time.sleep(0.003)
        assert b"Traceback" not in process.communicate()[1]
    with h5py.File(run) as file:
        assert file.attrs["outcome"] == "stopped"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("command", ["record --json", "campaign plan.toml"])
def test_a_closed_terminal_is_a_stop(tmp_path, command):
    (tmp_path / "plan.toml").write_text('mover = "person"\npoints.grid = 2')
    ours, theirs = os.openpty()
    words = [sys.executable, "-m", "lifilab", *command.split(), "-o", "run.h5"]
    with subprocess.Popen(words, cwd=tmp_path, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        os.read(ours, 1)
        while not (tmp_path / "run.h5").exists():
            os.read(ours, 1)
        os.close(ours)  # No SIGHUP comes, so it is a failed read or write that tells.
    with Recording(tmp_path / "run.h5") as recording:
        assert recording.outcome == "stopped"


def with_leds(rig, **changes):
    """The first two LEDs changed."""
    leds = [led.model_dump() for led in rig.leds]
    return rig.with_changes(leds=[led | changes for led in leds[:2]] + leds[2:])


def test_a_model_corrects_for_a_changed_duty_and_refuses_moved_leds(model, cell):
    models, dimmer = {"m": lifilab.load_model(model)}, with_leds(cell, duty=0.3)
    with Bench(dimmer) as bench:
        frame = take_point(bench, (0.5, 1.2, 0), 0, 1)[0]
    for rig in (dimmer, dimmer.names):
        fix = Locator(models, rig).update(frame)["m"].fix
        assert fix.position_m[:2] == pytest.approx((0.5, 1.2), abs=0.03)
    with pytest.raises(InputError, match="L1, L2 moved"):
        Locator(models, with_leds(cell, position_m=(0.5, 0.5, 2)))


def test_a_receiver_carried_too_high_widens_r95_and_is_named(cli, model, cell, tmp_path):
    with Bench(cell) as bench:
        bench.scene.move_to((0.3, 0.4, 0.3))
        bench.scene.walk(1.0)
        recorder = bench.record_to(tmp_path / "run.h5", waveforms="none")
        recorder.append(*bench.frames(150, paced=False))
    ended = cli("replay", tmp_path / "run.h5", "--model", model, "--json")
    assert "higher" in ended.stderr
    for kind in ("", "tracked_"):
        found = [row for row in json_lines(ended) if row[f"{kind}status"] == "ok"]
        wrong = [
            np.hypot(row[f"{kind}x"] - row["truth_m"][0], row[f"{kind}y"] - row["truth_m"][1])
            > max(2 * row[f"{kind}r95"], 0.03)
            for row in found
        ]
        assert sum(wrong) <= 3


def test_live_runs_on_the_models_own_rig(cli, tmp_path):
    model, run = tmp_path / "model.h5", tmp_path / "run.h5"
    layout = lifilab.load_rig("one-board").layout()
    lifilab.save_model(lifilab.make_estimator("trilateration", layout).fit(), model)
    assert cli("live", "--model", model, "--frames", 1, "-o", run).returncode == 0
    with Recording(run) as recording:
        assert recording.rig.name == "one-board"
    lifilab.save_model(
        lifilab.make_estimator("trilateration", replace(layout, rig=None)).fit(),
        model,
        overwrite=True,
    )
    assert "--rig" in cli("live", "--model", model, "--frames", 1).stderr


def test_an_outputs_name_decides_its_format(cli, model, tmp_path):
    table, run = tmp_path / "x.csv", tmp_path / "x.h5"
    assert cli("live", "--model", model, "--frames", 3, "-o", table, "-o", run).returncode == 0
    rows = np.genfromtxt(table, delimiter=",", names=True)
    with Recording(run) as recording:
        assert rows["unix_time_s"].tolist() == recording.column("unix_time_s").tolist()
    assert abs(rows["unix_time_s"][0] - time.time()) < 300
    assert "name it" in cli("record", "--frames", 1, "-o", tmp_path / "y.csv").stderr


def test_live_positions_outlive_a_failure(cli, model, tmp_path, monkeypatch):
    capture, calls = Bench.capture, iter(range(9))

    def failing(*arguments):
        if next(calls) == 2:
            raise InstrumentError("gone")
        return capture(*arguments)

    monkeypatch.setattr(Bench, "capture", failing)
    assert cli("live", "--model", model, "-o", tmp_path / "x.csv").returncode == 1
    assert len((tmp_path / "x.csv").read_text().splitlines()) == 3


def test_replay_takes_a_table(cli, model, tmp_path):
    run, table = tmp_path / "run.h5", tmp_path / "run.csv"
    cli("record", "-o", run, "--frames", 5, "--walk", 1, "--unpaced")
    cli("export", run, "-o", table)
    replays = [json_lines(cli("replay", data, "--model", model, "--json")) for data in (run, table)]
    assert [row["tracked_x"] for row in replays[1]] == pytest.approx(
        [row["tracked_x"] for row in replays[0]]
    )
    table.write_text("L1,L2,L3,L4\n" + ",".join(map(str, replays[0][0]["rss"].values())))
    (untimed,) = json_lines(cli("replay", table, "--model", model, "--json"))
    assert (
        untimed["x"] == pytest.approx(replays[0][0]["x"], abs=2e-3) and "tracked_x" not in untimed
    )
    assert "time_s" in cli("replay", table, "--speed", 1).stderr


def test_a_source_that_gives_rss_is_surveyed_and_recorded(tmp_path):
    class Logger:
        identity, period_s, continuous, settings = "logger", 0.0, False, dict
        lines = iter([[1, 2, 3, 4], None, [1, 2, 3, 4], [1, 0, np.nan, 4]])

        def read(self, clock):
            return Capture(clock.time_s, time.time(), rss=next(self.lines))

        def discard(self):
            pass

    rig = lifilab.load_rig("free-running")
    with Bench(rig, source=Logger(), surroundings=Surroundings(rig)) as bench:
        assert [frame.index for frame in take_point(bench, (1, 1, 0), 0, 2)] == [0, 2]
        LiveLoop(bench, recorder=bench.record_to(tmp_path / "run.h5")).step()
    with Recording(tmp_path / "run.h5") as recording:
        assert next(replay(recording)).flags.tolist() == [[0, Flag.TONE_MISSING, Flag.GAP, 0]]


def test_a_continuous_source_is_measured_and_replayed_alike(tmp_path):
    class Stream:
        identity, period_s, continuous, settings = "stream", 0.0, True, dict

        def read(self, clock):
            start_s = scene.time_s
            window = lifilab.Waveform(scene.stream_volts(4000, 2e5)[0], 2e5, start_s=start_s)
            return Capture(start_s + 0.01, time.time(), (window,))

        def discard(self):
            pass

    rig = lifilab.load_rig("free-running")
    scene = Scene(rig)
    with Bench(rig, source=Stream(), surroundings=Surroundings(rig)) as bench:
        loop = LiveLoop(bench, recorder=bench.record_to(tmp_path / "run.h5"))
        rss = [step.frame.rss.tolist() for step in loop.run(12)]
    assert rss[-1] == pytest.approx(scene.mean_rss(scene.pose()[0])[0], rel=0.02)
    with Recording(tmp_path / "run.h5") as recording:
        assert next(replay(recording)).rss.tolist() == rss


def test_a_long_record_is_cut_into_frames_that_show_the_motion(cell):
    with Bench(cell.with_changes(scope={"frames_per_record": 20})) as bench:
        bench.scene.walk(2)
        bench.wait(0.6)
        frames = list(bench.frames(15, paced=False))
        truth_m = np.array([frame.truth_m for frame in frames])
        assert np.diff([frame.time_s for frame in frames]) == pytest.approx(0.012, rel=0.01)
        assert np.linalg.norm(truth_m[-1] - truth_m[0]) > 0.1
        np.testing.assert_allclose(
            [f.rss for f in frames], bench.scene.mean_rss(truth_m), rtol=0.03
        )
        # What is left of the record was taken elsewhere, and must not pass for the next point.
        (still,) = take_point(bench, (0.1, 1.7, 0), 0, 1)
        np.testing.assert_allclose(still.rss, bench.scene.mean_rss((0.1, 1.7, 0))[0], rtol=0.03)


def test_one_model_follows_each_of_two_receivers(cell):
    pair = [{"name": name, "channel": k + 1, "receiver": name} for k, name in enumerate("ab")]
    rig = cell.with_changes(detectors=pair)
    with Bench(rig) as bench:
        frames = [take_point(bench, point, 0, 1)[0] for point in grid_points(rig, 4)]
        survey = readings_of(frames, rig.columns).of_receiver(rig.names, ["a"])
        model = lifilab.make_estimator("calibrated", rig.layout()).fit_readings(survey)
        bench.scene.move_to((0.4, 0.5))
        bench.scene.move_to((1.3, 1.4), receiver="b")
        located = Locator({"m": model}, rig).update(bench.capture())
    assert located["m"].fix.position_m[:2] == pytest.approx((0.4, 0.5), abs=0.03)
    assert located["m@b"].fix.position_m[:2] == pytest.approx((1.3, 1.4), abs=0.1)
