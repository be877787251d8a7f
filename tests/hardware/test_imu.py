import json
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lifilab
from lifilab.errors import InstrumentError
from lifilab.hardware.imu import SerialImu, parse_sample
from lifilab.rig.imu import ImuSettings
from lifilab.sim.scene import Scene


class Wire:
    """A port and a clock: each wait lets the next list of lines arrive."""

    def __init__(self, *arrivals):
        self.time_s, self._arrivals, self._waiting = 0.0, list(arrivals), []

    def wait(self, seconds):
        self.time_s += seconds
        self._waiting.append(self._arrivals.pop(0) if self._arrivals else [])

    def waiting_lines(self):
        lines = self._waiting.pop(0) if self._waiting else []
        if lines is None:
            raise InstrumentError("unplugged")
        return lines

    def close(self):
        pass


def lines(start_s, step_s=0.005, gravity=9.8):
    return [f"{start_s + k * step_s:.4f},0,0,0.1,0,0,{gravity}" for k in range(10)]


@pytest.fixture
def connect(monkeypatch):
    def connected(wire):
        monkeypatch.setattr("lifilab.hardware.imu.SerialLine", lambda *_: wire)
        return closing(SerialImu(ImuSettings(port="COM3"), wire))

    return connected


@given(st.text() | st.lists(st.floats().map(str), min_size=6, max_size=8).map(",".join))
def test_a_line_is_a_whole_sample_or_nothing(line):
    row = parse_sample(line)
    assert row is None or (len(row) == 7 and np.isfinite(row).all())


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", " "])
def test_any_usual_separator_will_do(separator):
    assert parse_sample(separator.join("1234567") + separator) == [1, 2, 3, 4, 5, 6, 7]


def test_boot_text_cut_lines_and_a_restart_are_survived(connect):
    first = ["MPU6050 ok", "time_s,gx,gy,gz,ax,ay,az", "3.4950,0,0,0.1,0,0,9.8", *lines(123.5)]
    wire = Wire(
        first, [*lines(123.55)[:5], "923.57,0,0,9,0,0,9", "123.5", *lines(123.55)[5:]], lines(0)
    )
    with connect(wire) as imu:
        wire.wait(0.05)
        before = imu.read()
        wire.wait(1)
        after = imu.read()
    assert before.time_s == pytest.approx(np.arange(1, 21) * 0.005)
    assert after.time_s == pytest.approx(1.05 + np.arange(1, 11) * 0.005)
    assert (before.gyro_rad_per_s[:, 2] == 0.1).all()


@pytest.mark.parametrize(
    ("printed", "cause"),
    [([], "printed nothing"), (lines(5000, 5), "in seconds"), (lines(0, gravity=1), "9.81")],
)
def test_silence_or_wrong_units_are_refused(connect, printed, cause):
    with pytest.raises(InstrumentError, match=cause):
        connect(Wire(printed))


def test_a_lost_imu_is_reported_and_stops_nothing(connect, caplog):
    wire = Wire(lines(0), None)
    with connect(wire) as imu:
        assert len(imu.read()) == 10
        wire.wait(3)
        assert imu.read() is None
    assert "silent" in caplog.text


def test_the_twin_feels_the_walk(cell):
    with lifilab.Bench(cell.with_changes(imu={"port": "sim"})) as bench:
        bench.scene.walk(0.8)
        bench.wait(4)
        samples = bench.capture().imu
        headings = np.unwrap(bench.scene.motion(samples.time_s).heading_rad)
    assert np.diff(samples.time_s) == pytest.approx(0.005, abs=2e-5)
    turned = np.cumsum(samples.gyro_rad_per_s[:, 2]) * 0.005
    assert np.ptp(headings) > 1 and turned == pytest.approx(headings - headings[0], abs=0.15)


def test_a_replay_gives_the_tracker_the_live_runs_samples(cli, cell, tmp_path):
    rig, model, run = cell.with_changes(imu={"port": "sim"}), tmp_path / "m.h5", tmp_path / "run.h5"
    places = np.random.default_rng(0).uniform(0, 1.8, (15, 3)) * (1, 1, 0)
    estimator = lifilab.make_estimator("calibrated", rig.layout())
    lifilab.save_model(estimator.fit(Scene(rig).noisy_rss(places), places), model)
    live = cli("live", "--model", model, "--frames", 40, "--unpaced", "--json", "-o", run).stdout
    assert json.loads(live.splitlines()[-1])["frame"] == 39
    for options in ((), ("--stored-rss",)):
        replayed = cli("replay", run, "--model", model, "--json", "--speed", 99, *options)
        assert replayed.stdout == live
    with lifilab.Recording(run) as recording:
        assert len(recording.imu()) == pytest.approx(4 * 40, abs=12)
