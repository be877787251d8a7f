import json
from contextlib import closing

import numpy as np
import pytest

import lifilab
from lifilab.errors import InstrumentError
from lifilab.hardware.imu import SerialImu
from lifilab.rig.imu import ImuSettings
from lifilab.sim.scene import Scene


class Wire:
    """A port and a clock: each wait lets the next list of lines arrive."""

    def __init__(self, *arrivals):
        self.time_s, self._arrivals, self._waiting = 0.0, list(arrivals), [[""]]

    def wait(self, seconds):
        self.time_s += seconds
        self._waiting.append(self._arrivals.pop(0) if self._arrivals else [])

    def waiting_bytes(self):
        lines = self._waiting.pop(0) if self._waiting else []
        if lines is None:
            raise InstrumentError("unplugged")
        return "".join(f"{line}\r\n" for line in lines).encode()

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


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", " "])
def test_any_usual_separator_will_do(connect, separator):
    with connect(Wire([line.replace(",", separator) + separator for line in lines(0)])) as imu:
        assert imu.read().accel_m_per_s2.tolist() == [[0, 0, 9.8]] * 10


def test_a_line_that_lost_its_last_digits_is_no_sample(connect):
    printed = lines(0, gravity="9.800") + lines(0.05, gravity="9.800")
    printed[15] = printed[15][:-4]
    with connect(Wire(printed)) as imu:
        assert imu.read().accel_m_per_s2[:, 2].tolist() == [9.8] * 19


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


def test_the_imu_and_the_truth_keep_to_a_stream_whose_clock_runs_fast():
    rig = lifilab.load_rig("sound-card").with_changes(
        imu={"port": "sim"}, simulation={"stream_rate_error": 0.01}
    )
    with lifilab.Bench(rig) as bench:
        bench.scene.walk()
        *_, frame = bench.frames(400, paced=False)
        ended_s = bench.scene.time_s
        true_m = bench.scene.motion(ended_s - rig.scope.record_s / 2).position_m[0]
    window_end_s = frame.time_s + rig.scope.record_s / 2
    assert window_end_s - ended_s > 0.07
    assert frame.imu.time_s[-1] == pytest.approx(window_end_s, abs=0.025)
    assert frame.truth_m == pytest.approx(true_m, abs=0.002)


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
