import errno
import io
import json
import shutil
import tracemalloc
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lifilab import export_recording, load_data, read_table
from lifilab.core.frame import Frame
from lifilab.core.imu import ImuSamples
from lifilab.core.waveform import Waveform
from lifilab.errors import InputError, StorageError
from lifilab.storage import read_imu
from lifilab.storage.recordings.columns import Column
from lifilab.storage.recordings.journal import JournalWriter
from lifilab.storage.recordings.recorder import Recorder
from lifilab.storage.recordings.recording import Recording
from lifilab.support import hdf5

FIXTURES = Path(__file__).parents[1] / "fixtures"
FIELDS = (
    "time_s",
    "rss",
    "frequency_hz",
    "snr_db",
    "flags",
    "tone_hz",
    "duty",
    "truth_m",
    "point",
    "unix_time_s",
)


def frame(number, samples=50, dtype="u1", point=-1):
    random = np.random.default_rng(number)
    codes = random.integers(10, 100, samples).astype(dtype)
    return Frame(
        index=number,
        time_s=number / 50,
        rss=random.random(4),
        frequency_hz=random.random(4),
        snr_db=random.random(4),
        flags=random.integers(0, 2, 4).astype("u1"),
        tone_hz=np.array([4100.0, 3000, 5000, 2200]),
        duty=np.full(4, 0.5),
        truth_m=random.random(3),
        point=point,
        unix_time_s=1.7e9 + number,
        imu=ImuSamples(
            np.arange(number % 3) + 3.0 * number, *random.uniform(5, 6, (2, number % 3, 3))
        )
        or None,
        waveforms=(Waveform(codes, 1e6, 0.01, -0.2, clipped=number % 2 == 1),) if samples else (),
    )


def assert_holds(path, frames, more=0):
    with Recording(path) as recording:
        assert len(frames) <= len(recording) <= len(frames) + more
        for found, expected in zip(recording.frames(), frames, strict=False):
            for name in FIELDS:
                np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
            np.testing.assert_equal(*(one.imu and vars(one.imu) for one in (found, expected)))
            assert (found.waveform is None) == (expected.waveform is None)
            if found.waveform:
                np.testing.assert_equal(vars(found.waveform), vars(expected.waveform))
                assert found.waveform.samples.dtype == expected.waveform.samples.dtype


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.h5"


shapes = st.tuples(st.integers(0, 40), st.sampled_from(["u1", "i1", "<u2", ">i2", "f4"]))


@settings(max_examples=12)
@given(st.lists(st.lists(shapes, min_size=1, max_size=3), max_size=4), st.integers(0, 4))
def test_frames_come_back_as_they_went_in(tmp_path_factory, cell, batches, pause):
    path = tmp_path_factory.mktemp("run") / "run.h5"
    recorder, stored = Recorder.create(path, cell, waveforms="raw"), []
    for number, batch in enumerate(batches):
        if number == pause:
            recorder.close("stopped")
            recorder = Recorder.resume(path)
        stored += recorder.append(*(frame(len(stored) + k, *one) for k, one in enumerate(batch)))
    assert_holds(path, stored)
    with Recording(path) as recording:
        for rows in (slice(1, None, 2), slice(-2, None), slice(3, 1), slice(1, 5, 3)):
            assert recording.column("time_s", rows).tolist() == [f.time_s for f in stored[rows]]
    recorder.close()
    assert_holds(path, stored)
    assert [f.index for f in stored] == list(range(len(stored)))
    assert np.all(np.diff([f.time_s for f in stored]) > 0)


def test_a_finished_recording_is_one_file_that_explains_itself(path, cell):
    with Recorder.create(path, cell, {"scope": {"identity": "RIGOL"}}, "raw") as recorder:
        recorder.append(frame(0), frame(1))
    assert list(path.parent.iterdir()) == [path]
    with h5py.File(path) as file:
        assert (file.attrs["format_version"], file.attrs["outcome"]) == (2, "completed")
        assert file.attrs["journal_offset"] == path.stat().st_size
        assert json.loads(file["instruments"][()]) == {"scope": {"identity": "RIGOL"}}
        assert list(file["led_names"].asstr()) == ["L1", "L2", "L3", "L4"]
        assert file["frames/rss"].attrs["unit"] == "V"
        np.testing.assert_array_equal(file["frames/rss"][1], frame(1).rss)
        start = file["waveforms/first_sample"][1]
        np.testing.assert_array_equal(file["waveforms/samples"][start:], frame(1).waveform.samples)


def test_a_kill_at_any_write_loses_nothing(path, cell, monkeypatch, tmp_path):
    """The file is checked as a kill would leave it: halfway through each write, and after it."""
    reported, checks = [], []
    journal_write, hdf5_write = JournalWriter._write, hdf5._ForgivingFile.write

    def check():
        if path.exists():
            assert_holds(shutil.copy(path, tmp_path / "killed.h5"), reported, more=2)
        else:
            assert not reported
        checks.append(len(reported))

    def write_in_steps(self, offset, data):
        for end in (10, len(data.rstrip(b"\0")) // 2, len(data)) if len(data) > 8 else (8,):
            journal_write(self, offset, data[:end])
            check()

    def write_hdf5(self, data):
        if len(checks) % 8 == 0:  # These go to a scratch file, so a sample of them will do.
            check()
        checks.append(None)
        return hdf5_write(self, data)

    monkeypatch.setattr(JournalWriter, "_write", write_in_steps)
    monkeypatch.setattr(hdf5._ForgivingFile, "write", write_hdf5)
    with Recorder.create(path, cell, waveforms="raw") as recorder:
        for number in range(4):
            reported += recorder.append(frame(number))
    with Recorder.resume(path) as recorder:
        reported += recorder.append(frame(4), frame(5))
        recorder.skip(3)
    assert_holds(path, reported)
    assert {0, 1, 2, 3, 4, 6} <= set(checks)


@pytest.mark.parametrize("room", [0, 100, 5000, 9000])
def test_a_full_disk_loses_nothing_and_is_noted(path, cell, room):
    resource = pytest.importorskip("resource")
    limits, reported = resource.getrlimit(resource.RLIMIT_FSIZE), []
    recorder = Recorder.create(path, cell, waveforms="raw")
    reported += recorder.append(frame(0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + room, limits[1]))
    try:
        with pytest.raises(StorageError, match="frames are safe"), recorder:
            for number in range(1, 100):
                reported += recorder.append(frame(number, 1000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_holds(path, reported)
    with Recording(path) as recording:
        assert (recording.outcome, "too large" in recording.reason) == ("failed", True)
    assert list(path.parent.iterdir()) == [path]


def test_no_room_to_finish_keeps_the_journal(path, cell, monkeypatch):
    class Full(io.FileIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    class FullForHdf5(hdf5._ForgivingFile, Full):
        pass

    recorder = Recorder.create(path, cell)
    stored = recorder.append(frame(0))
    monkeypatch.setattr(hdf5, "_ForgivingFile", FullForHdf5)
    with pytest.raises(StorageError, match="No space left"):
        recorder.close()
    assert_holds(path, stored)


def test_other_tools_do_not_cut_off_an_unfinished_recording(path, cell, tmp_path):
    with Recorder.create(path, cell) as recorder:
        stored = recorder.append(frame(0), frame(1))
        killed = shutil.copy(path, tmp_path / "killed.h5")
    with h5py.File(killed, "r+") as file:
        assert file.attrs["outcome"] == "unfinished"
    assert_holds(killed, stored)


@pytest.mark.parametrize("finished", [False, True])
def test_a_changed_byte_is_reported_not_read(path, cell, tmp_path, finished):
    with Recorder.create(path, cell) as recorder:
        for number in range(3):
            recorder.append(frame(number))
        contents = path.read_bytes()
    contents = bytearray(path.read_bytes() if finished else contents)
    contents[contents.index(frame(1).rss.tobytes())] ^= 1
    (tmp_path / "bad.h5").write_bytes(contents)
    with pytest.raises(InputError, match="damaged"), Recording(tmp_path / "bad.h5") as recording:
        recording.readings()


def test_points_can_be_corrected_discarded_and_skipped(path, cell):
    def check():
        with Recording(path) as recording:
            assert recording.column("discarded").tolist() == [False, True, False, False]
            assert recording.readings().positions_m[0].tolist() == [1, 2, 0]
            assert (len(recording.readings()), recording.skipped) == (3, {7})
            assert recording.summary()["points"] == 3

    with Recorder.create(path, cell) as recorder:
        recorder.append(*(frame(number, point=number) for number in range(3)))
        recorder.amend(0, truth_m=(1, 2, 0))
        recorder.amend(1, discarded=True)
        recorder.amend(2, discarded=True)
        recorder.amend(2, discarded=False)
        recorder.append(frame(3, point=1))
        recorder.skip(7)
        check()
    check()


def test_rss_at_a_swept_duty_is_scaled_for_estimators(path, cell):
    with Recorder.create(path, cell) as recorder:
        recorder.append(replace(frame(0), duty=np.array([1 / 6, 0.5, 0, 0.5])))
    with Recording(path) as recording:
        np.testing.assert_allclose(recording.readings().rss[0], frame(0).rss * [2, 1, 1, 1])


@pytest.mark.parametrize(
    ("error", "outcome"), [(KeyboardInterrupt(), "stopped"), (RuntimeError("no light"), "failed")]
)
def test_how_the_run_ended_is_kept(path, cell, error, outcome):
    with pytest.raises(type(error)), Recorder.create(path, cell):
        raise error
    with Recording(path) as recording:
        assert (recording.outcome, recording.reason) == (outcome, str(error))


def test_a_recording_has_one_writer_and_is_never_overwritten(path, cell):
    with Recorder.create(path, cell) as recorder:
        stored = recorder.append(frame(0))
        with pytest.raises(StorageError, match="another program"):
            Recorder.resume(path)
    with pytest.raises(StorageError, match="never overwritten"):
        Recorder.create(path, cell)
    assert_holds(path, stored)


def test_memory_stays_flat(path, cell, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    one = frame(0, 100_000)
    tracemalloc.start()
    with Recorder.create(path, cell, waveforms="raw") as recorder:
        for _ in range(400):
            recorder.append(one)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 8


def test_the_kept_version_1_recordings_open():
    for name, outcome in (("recording-v1", "completed"), ("recording-v1-killed", "unfinished")):
        with Recording(FIXTURES / f"{name}.h5") as recording:
            assert (len(recording), recording.outcome) == (9, outcome)
            assert recording.names == ("L1", "L2", "L3", "L4")
            last = recording.frame(8)
        assert last.truth_m.tolist() == [1.8, 1.8, 0]
        assert last.rss.argmax() == 3
        assert last.waveform.duration_s == pytest.approx(0.012, rel=0.01)


@pytest.mark.parametrize("name", ["recording-v1", "recording-v1-killed"])
def test_a_copy_of_a_version_1_recording_has_all_of_it(path, name):
    export_recording(FIXTURES / f"{name}.h5", path)
    with Recording(FIXTURES / f"{name}.h5") as old:
        assert_holds(path, list(old.frames()))
    with h5py.File(path) as file:
        assert file.attrs["format_version"] == 2
        assert "stored" in file["frames/unix_time_s"].attrs["meaning"]


def test_the_kept_version_1_matlab_export_opens():
    exported = load_data(FIXTURES / "export-v1.mat").readings
    recorded = load_data(FIXTURES / "campaign-v1-stopped.h5").readings
    for name in ("rss", "snr_db", "positions_m", "time_s"):
        np.testing.assert_array_equal(getattr(exported, name), getattr(recorded, name))


@pytest.mark.parametrize("name", ["recording-v2", "recording-v2-killed"])
def test_the_kept_version_2_recordings_open(name):
    with Recording(FIXTURES / f"{name}.h5") as recording:
        assert recording.column("temperature_c").tolist() == [21.5, 21.5]
        assert recording.stream("mocap")["time_s"].tolist() == [100, 101]
        assert recording.imu().accel_m_per_s2[:, 2] == pytest.approx(9.81, abs=0.4)
        assert recording.frame(1).waveform.duration_s == pytest.approx(0.012, rel=0.01)


@settings(max_examples=8)
@given(st.lists(st.integers(0, 30), max_size=5), st.integers(0, 5), st.slices(60))
def test_extra_columns_and_streams_come_back(tmp_path_factory, cell, counts, pause, rows):
    path = tmp_path_factory.mktemp("run") / "run.h5"
    stream = {"time_s": Column("s", "own"), "at": Column("m", "", "<f4", (3,)), "n": Column("", "")}
    recorder = Recorder.create(path, cell, extra_columns={"ber": Column("", "errors", shape=(2,))})
    recorder.declare_stream("mocap", stream)
    times = np.arange(float(sum(counts)))
    for number, part in enumerate(np.split(times, np.cumsum(counts))[:-1]):
        if number == pause:
            recorder.close("stopped")
            recorder = Recorder.resume(path)
            recorder.declare_stream("mocap", stream)
        one = replace(frame(number), extras={"ber": [number, 1]} if number % 2 else {})
        recorder.append(one, streams={"mocap": {"time_s": part, "at": np.outer(part, [1, 2, 3])}})
    rows = slice(rows.start, rows.stop)
    for _ in range(2):
        with Recording(path) as recording:
            assert recording.streams["mocap"] == stream
            found, ber = recording.stream("mocap", rows), recording.column("ber")
        assert found["at"].tolist() == np.outer(times[rows], [1, 2, 3]).tolist()
        assert np.isnan(found["n"]).all() and np.isnan(ber[::2]).all()
        assert ber[1::2, 0].tolist() == list(range(1, len(counts), 2))
        recorder.close()


def test_values_that_were_not_declared_are_refused_and_nothing_is_stored(path, cell):
    with Recorder.create(path, cell) as recorder:
        recorder.declare_stream("link", {"ber": Column("", "")})
        for frames, streams, cause in [
            ([replace(frame(0), extras={"ber": 1})], {}, "no column ber"),
            ([frame(0)], {"mocap": {"x": [1]}}, "declare the stream"),
            ([frame(0)], {"link": {"ber": [[1, 2]]}}, "do not fit"),
        ]:
            with pytest.raises(InputError, match=cause):
                recorder.append(*frames, streams=streams)
        with pytest.raises(InputError, match="cannot name"):
            recorder.declare_stream("a/b", {"x": Column("", "")})
        with pytest.raises(InputError, match="fixed size"):
            recorder.declare_stream("notes", {"text": Column("", "", "O")})
    assert_holds(path, [])


def test_columns_that_a_file_lacks_read_as_unknown(path, cell):
    with Recorder.create(path, cell) as recorder:
        recorder.append(frame(0), frame(1))
    with h5py.File(path, "r+") as file:
        del file["waveforms"]
        for name in set(file["frames"]) - {"time_s", "rss"}:
            del file["frames"][name]
    with Recorder.resume(path) as recorder:
        recorder.append(frame(2))
    with Recording(path) as recording:
        readings, last = recording.readings(), recording.frame(2)
    assert readings.rss.tolist() == [frame(number).rss.tolist() for number in range(3)]
    assert readings.positions_m is None and not readings.flags.any()
    assert (last.point, last.waveform, last.tone_hz.tolist()) == (-1, None, list(cell.tones_hz))


def test_several_detectors_give_the_file_a_detector_axis(path, cell):
    rig = cell.with_changes(detectors=[{"name": "a", "channel": 1}, {"name": "b", "channel": 3}])
    frames = []
    for number in range(3):
        a, b = frame(number, 20), frame(number + 9, 30, "<i2")
        joined = {name: np.append(getattr(a, name), getattr(b, name)) for name in FIELDS[1:7]}
        frames.append(replace(a, **joined, waveforms=a.waveforms + b.waveforms))
    with Recorder.create(path, rig) as recorder:
        recorder.append(*frames)
        assert_holds(path, frames)
    assert_holds(path, frames)
    with Recording(path) as recording, h5py.File(path, locking=False) as file:
        assert recording.readings().names[3:5] == ("L4@a", "L1@b")
        assert list(file["detector_names"].asstr()) == ["a", "b"]
        assert file["frames/rss"][2, 1].tolist() == frames[2].rss[4:].tolist()
        second = file["waveforms/samples"][file["waveforms/first_sample"][2, 1] :]
        assert second.tolist() == recording.frame(2).waveforms[1].samples.tolist()
        assert second.tolist() == frames[2].waveforms[1].samples.tolist()


def test_an_export_keeps_a_sweeps_tones_and_duties_and_the_imu(path, cell, tmp_path):
    from scipy.io import loadmat

    swept = replace(frame(2), tone_hz=np.array([3700.0, 3000, 5000, 2200]), duty=np.full(4, 0.25))
    with Recorder.create(path, cell) as recorder:
        recorder.append(frame(1), swept)
    for name in ("run.csv", "run.mat"):
        export_recording(path, tmp_path / name)
    table = np.genfromtxt(tmp_path / "run.csv", delimiter=",", names=True)
    assert (table["L1_tone_hz"].tolist(), table["L4_duty"].tolist()) == ([4100, 3700], [0.5, 0.25])
    assert read_table(tmp_path / "run.csv").names == cell.names
    assert read_imu(tmp_path / "run.imu.csv").time_s.tolist() == [3, 6, 7]
    matlab = loadmat(tmp_path / "run.mat")
    for name, values in (
        ("tone_hz", swept.tone_hz),
        ("duty", swept.duty),
        ("measured_rss", swept.rss),
    ):
        assert matlab[name][1].tolist() == values.tolist()
