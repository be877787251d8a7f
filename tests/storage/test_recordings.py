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

from lifilab.core.frame import Frame
from lifilab.core.waveform import Waveform
from lifilab.errors import InputError, StorageError
from lifilab.storage.recordings.journal import JournalWriter
from lifilab.storage.recordings.recorder import Recorder
from lifilab.storage.recordings.recording import Recording
from lifilab.support import hdf5

FIELDS = ("time_s", "rss", "frequency_hz", "snr_db", "flags", "tone_hz", "duty", "truth_m", "point")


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
        waveforms=(Waveform(codes, 1e6, 0.01, -0.2, clipped=number % 2 == 1),) if samples else (),
    )


def assert_holds(path, frames, more=0):
    with Recording(path) as recording:
        assert len(frames) <= len(recording) <= len(frames) + more
        for found, expected in zip(recording.frames(), frames, strict=False):
            for name in FIELDS:
                np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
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
    fixtures = Path(__file__).parents[1] / "fixtures"
    for name, outcome in (("recording-v1", "completed"), ("recording-v1-killed", "unfinished")):
        with Recording(fixtures / f"{name}.h5") as recording:
            assert (len(recording), recording.outcome) == (9, outcome)
            assert recording.names == ("L1", "L2", "L3", "L4")
            last = recording.frame(8)
        assert last.truth_m.tolist() == [1.8, 1.8, 0]
        assert last.rss.argmax() == 3
        assert last.waveform.duration_s == pytest.approx(0.012, rel=0.01)
