import errno
import json
import lzma
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lifilab.bench.bench import Bench
from lifilab.bench.doctor import examine_traffic
from lifilab.errors import InputError, InstrumentError, StorageError
from lifilab.hardware.lights import Lights
from lifilab.hardware.scope import open_scope
from lifilab.hardware.traffic import SCOPE, Event, TrafficLog, read_traffic
from lifilab.sim.faults import Faults
from lifilab.sim.playback import Playback

FIXTURES = Path(__file__).parents[1] / "fixtures"


def run(bench, faults=None):
    first = bench.capture()
    if faults:
        faults.rate = 1
    second = bench.capture()
    if faults:
        faults.rate = 0
    return np.array([first.rss, second.rss, bench.capture().rss])


@pytest.fixture
def saved(cell, tmp_path):
    """A log of three frames, of which the second was lost, and their RSS."""
    faults = Faults(kinds=["overwrite"])
    rig = cell.with_changes(scope={"timeout_s": 1})
    with TrafficLog(tmp_path / "log.jsonl", rig) as log, Bench(rig, log, faults) as bench:
        return tmp_path / "log.jsonl", run(bench, faults)


def test_a_replay_repeats_the_run_with_its_fault(saved):
    path, rss = saved
    assert np.isnan(rss[:, 0]).tolist() == [False, True, False]
    with Playback(path) as playback:
        with Bench(playback.rig) as bench:
            np.testing.assert_array_equal(run(bench), rss)
        playback.verify()


def test_a_replay_fails_when_the_driver_says_something_else_or_too_little(saved):
    with Playback(saved[0]) as playback:
        with pytest.raises(InstrumentError):
            open_scope(playback.rig.with_changes(scope={"channel": 2, "timeout_s": 0.5}))
        with pytest.raises(InstrumentError, match=r"CHAN2:DISP.* where the log has .*CHAN1:DISP"):
            playback.verify()
    with Playback(saved[0]) as playback:
        with closing(open_scope(playback.rig)):
            pass
        with pytest.raises(InstrumentError, match=r"scope: \d+ events of the log were not"):
            playback.verify()


def test_a_replay_keeps_none_of_the_logs_addresses(cell, tmp_path):
    rig = cell.with_changes(
        scope={"address": "USB0::1::2::3::INSTR", "visa_library": "lab.dll"},
        modulators=[{"port": "COM3"}],
        stage={"port": "COM4", "travel_m": (1, 1, 0)},
    )
    TrafficLog(tmp_path / "log", rig).close()
    with Playback(tmp_path / "log") as playback:
        rig = playback.rig
    assert all(
        "127.0.0.1" in a for a in (rig.scope.address, rig.modulators[0].port, rig.stage.port)
    )
    assert rig.scope.visa_library == "@py"


@given(st.lists(st.binary(), min_size=1, max_size=5))
def test_any_bytes_survive_the_log(cell, tmp_path_factory, messages):
    path = tmp_path_factory.getbasetemp() / "bytes.jsonl"
    with TrafficLog(path, cell, overwrite=True) as log:
        for message in messages:
            log.received(SCOPE, message)
    assert read_traffic(path) == (cell, {SCOPE: [Event("received", data) for data in messages]}, 2)


def test_a_full_disk_spoils_the_log_but_not_the_bench(cell, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    log = TrafficLog(tmp_path / "log", cell)
    monkeypatch.setattr(log._file, "write", full)
    with Bench(cell, log) as bench:
        assert not bench.capture().flags.any()
    assert not any(output.on for output in bench.lights.outputs.values())
    with pytest.raises(StorageError, match="incomplete: No space"):
        log.close()


def test_a_bad_log_is_refused_by_its_cause(cell, tmp_path):
    path = tmp_path / "log"
    TrafficLog(path, cell).close()
    with pytest.raises(StorageError, match="exists already"):
        TrafficLog(path, cell)
    header = path.read_text()
    for text, cause in [
        ("", "is not a traffic log"),
        ("[1]\n", "is not a traffic log"),
        ("x,y\n1,2\n", "is not a traffic log"),
        (header + '{"device": "sco', "damaged at line 2"),
        (json.dumps(json.loads(header) | {"version": 3}), "upgrade lifilab"),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=cause):
            read_traffic(path)


def test_renewals_are_not_logged_and_may_come_at_any_time_in_a_replay(cell, tmp_path, monkeypatch):
    path = tmp_path / "log"
    monkeypatch.setattr("lifilab.hardware.modulator._RENEWAL_PERIOD_S", 0.001)
    with TrafficLog(path, cell) as log, Bench(cell, log) as bench:
        rss = run(bench)
    events = read_traffic(path).events["modulator main"]
    assert not any(b"\x06" in event.data for event in events)
    for period_s in (0.0001, 1000):
        monkeypatch.setattr("lifilab.hardware.modulator._RENEWAL_PERIOD_S", period_s)
        with Playback(path) as playback:
            with Bench(playback.rig) as bench:
                np.testing.assert_array_equal(run(bench), rss)
            playback.verify()


@pytest.fixture
def unpacked(tmp_path):
    def unpack(name):
        packed = (FIXTURES / f"traffic-{name}.jsonl.xz").read_bytes()
        (path := tmp_path / "log.jsonl").write_bytes(lzma.decompress(packed))
        return path

    return unpack


@pytest.mark.parametrize(
    ("name", "sums_v"),
    [
        ("v1-rigol", [3643.568, 3681.584]),
        ("v1-siglent", [4280.496, 4301.288]),
        ("v1-tektronix-mso", [763.272, 765.604]),
    ],
)
def test_a_version_1_log_gives_the_records_that_its_release_got(unpacked, name, sums_v):
    """Release 0.1.0 logged three frames, lost the second, and summed the others' samples."""
    with Playback(unpacked(name)) as playback:
        with Bench(playback.rig) as bench:
            first, lost, last = (bench.capture().waveform for _ in range(3))
        playback.verify()
    assert lost is None
    assert [first.volts().sum(), last.volts().sum()] == pytest.approx(sums_v, abs=1e-3)


def test_a_version_1_log_of_the_doctor_is_still_healthy(unpacked):
    report = examine_traffic(unpacked("v1-doctor"))
    assert report.healthy, report.findings
    assert sum(finding.subject.startswith("LED") for finding in report.findings) >= 4


def test_a_version_1_log_makes_up_no_record(unpacked):
    with Playback(unpacked("v1-rigol")) as playback:
        with pytest.raises(InstrumentError):
            open_scope(playback.rig.with_changes(scope={"channel": 2, "timeout_s": 0.5}))
        with pytest.raises(InstrumentError, match="where the log has b':CHAN1:COUP"):
            playback.verify()


def light_and_look(rig, traffic=None):
    with closing(open_scope(rig, traffic)) as scope, Lights(rig, traffic) as lights:
        lights.switch_all(True)
        return scope.acquire()


def test_a_stored_version_2_log_replays_byte_for_byte(unpacked):
    """If the drivers must send other bytes, logs need a new version, and this one a migration."""
    with Playback(unpacked("v2")) as playback:
        assert len(light_and_look(playback.rig).samples) == 2000
        playback.verify()
