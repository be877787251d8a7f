"""Waveforms in binary files, and text that only its own reader knows."""

import csv

import h5py
import numpy as np
import pytest
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat, wavfile

from lifilab.errors import InputError
from lifilab.storage import read_waveform
from lifilab.storage.waveforms import binaries
from lifilab.storage.waveforms.reader import waveform_summary
from lifilab.storage.waveforms.traces import release_pages

CODES = np.rint(50 * np.sin(np.arange(200) * 0.3)).astype("i2")
VOLTS = CODES / 250
TIMES = -1e-3 + 1e-5 * np.arange(200)


def keysight_h5(path):
    with h5py.File(path, "w") as file:
        file["FileType/KeysightH5FileType"] = "Keysight Waveform"
        for name, codes in (("Channel 1", 0 * CODES), ("Channel 2", CODES + 25)):
            group = file.create_group(f"Waveforms/{name}")
            group.attrs.update(XInc=1e-5, XOrg=-1e-3, YInc=0.004, YOrg=-0.1, YUnits=b"Volt")
            group[f"{name}Data"] = codes


def keysight_mat(path):
    scale = {"XInc": 1e-5, "XOrg": -1e-3, "YInc": 0.004, "YOrg": 0.0}
    savemat(path, {"Frame": {"Model": "DSO"}, "Channel_2": {"Data": CODES, **scale}})


def picoscope_mat(path):
    arrays = {"A": 0 * VOLTS, "B": VOLTS, "Tinterval": 1e-5, "Tstart": -1e-3, "Length": 200}
    savemat(path, arrays, format="4")


def timed_mat(path):
    savemat(path, {"front": 0 * VOLTS, "time": TIMES, "rear_mV": 1e3 * VOLTS, "tones": [1, 2, 3]})


def matlab_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in (("data", np.array([0 * VOLTS, VOLTS])), ("fs", [[1e5]])):
            file.create_dataset(name, data=values).attrs["MATLAB_class"] = np.bytes_("double")
        file["t0"] = [[-1e-3]]
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def tdms(path):
    stated = {"wf_increment": 1e-5, "wf_start_offset": -1e-3, "unit_string": "mV"}
    channels = {"Dev1/ai0": 0 * VOLTS, "Dev1/ai1": 1e3 * VOLTS}
    with TdmsWriter(path) as writer:
        writer.write_segment([ChannelObject("Run", *pair, stated) for pair in channels.items()])


def npz(path):
    np.savez(path, t=TIMES, ch1=0 * VOLTS, ch2=VOLTS)


def workbook(path):
    from openpyxl import Workbook

    book = Workbook()
    for row in [
        ("Time (ms)", "CH1", "CH2 (mV)"),
        *zip(1e3 * TIMES, 0 * VOLTS, 1e3 * VOLTS, strict=True),
    ]:
        book.active.append(row)
    book.save(path)


WRITERS = {
    keysight_h5: ".h5",
    keysight_mat: ".mat",
    picoscope_mat: ".mat",
    timed_mat: ".mat",
    matlab_73: ".mat",
    tdms: ".tdms",
    npz: ".npz",
    workbook: ".xlsx",
}


@pytest.mark.parametrize("write", WRITERS)
def test_every_container_reads_alike_and_is_refused_when_cut(tmp_path, write):
    write(path := tmp_path / f"capture{WRITERS[write]}")
    waveform = read_waveform(path, 2)
    np.testing.assert_allclose(waveform.volts(), VOLTS, atol=1e-12)
    assert (waveform.sample_rate_hz, waveform.start_s) == pytest.approx((1e5, -1e-3))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"truncated|damaged"):
        read_waveform(path, 2)


def test_real_binaries_match_their_manifest(shared):
    with (shared / "scope-binaries/manifest.csv").open() as file:
        entries = list(csv.DictReader(file))
    assert entries
    for entry in entries:
        found = waveform_summary(shared / "scope-binaries" / entry["file"])
        ours = found["samples"], 1 / found["sample_rate_hz"], len(found["channels"])
        keys = "samples", "sample_interval_s", "channels", "first_sample_time_s"
        expected = [float(entry[key]) for key in keys]
        assert (*ours, found["start_s"]) == pytest.approx(expected, rel=1e-5, abs=0), entry["file"]
        volts = [float(entry[f"first_channel_{end}_v"]) for end in ("min", "max")]
        assert (found["min_v"][0], found["max_v"][0]) == pytest.approx(volts, abs=1e-4)


@pytest.mark.parametrize("suffix", [".mat", ".npz"])
def test_uneven_times_are_refused_in_arrays(tmp_path, suffix):
    path, times = tmp_path / f"a{suffix}", TIMES + 3e-5 * (np.arange(200) > 90)
    arrays = {"v": VOLTS, "time": times}
    savemat(path, arrays) if suffix == ".mat" else np.savez(path, **arrays)
    with pytest.raises(InputError, match="not evenly spaced"):
        read_waveform(path)
    assert read_waveform(path, rate_hz=1e5).samples.tolist() == VOLTS.tolist()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a.psdata", "PicoScope.*CSV"),
        ("a.png", "picture"),
        ("a.pkl", "never opened"),
        ("a.bin", "save the waveform as CSV"),
        ("a.dat", "not plain text"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, cause):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(500))
    with pytest.raises(InputError, match=cause):
        read_waveform(tmp_path / name)


def test_a_large_wav_stays_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(binaries, "_MAPPED_BYTES", 0)
    wavfile.write(tmp_path / "a.wav", 8000, VOLTS.astype("f4"))
    samples = read_waveform(tmp_path / "a.wav").samples
    release_pages(samples)
    assert not samples.flags.owndata
    np.testing.assert_allclose(samples, VOLTS, rtol=1e-6)


def test_labview_segments_join_only_if_their_times_do(tmp_path):
    def segment(rows):
        top = "\nChannels\t1\t\nY_Unit_Label\tVolts\t\n***End_of_Header***\nX_Value\tv\tComment\n"
        return top + "".join(f"{TIMES[row]:.6f}\t{VOLTS[row]}\n" for row in rows)

    path, top = tmp_path / "a.lvm", "LabVIEW Measurement\t\nMulti_Headings\tYes\nX_Columns\tOne\n"
    path.write_text(top + segment(range(100)) + segment(range(100, 200)))
    assert read_waveform(path).samples.tolist() == VOLTS.tolist()
    path.write_text(top + segment(range(100)) + segment(range(110, 200)))
    with pytest.raises(InputError, match="not evenly spaced"):
        read_waveform(path)


@pytest.mark.parametrize("stamp", ["", "10:00:01.250 -> "])
def test_a_serial_capture_may_start_and_end_within_a_line(tmp_path, stamp):
    lines = ["ear:3", *(f"front:1 rear:{code}" for code in CODES), "fro"]
    (tmp_path / "a.txt").write_text("\n".join(stamp + line for line in lines))
    assert read_waveform(tmp_path / "a.txt", "rear", 1e3).samples.tolist() == CODES.tolist()
