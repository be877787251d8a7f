import csv
import wave

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import wavfile

from lifilab.errors import InputError
from lifilab.storage.waveforms.reader import read_waveform, waveform_summary

VOLTS = np.round(np.sin(np.arange(200) * 0.3), 3)
BESIDE = {0: "Record Length,200,Points", 1: "Sample Interval,1e-05,s", 6: "Source,CH2,"}

# What stands above the samples, and a row of them: i is its number, t its time and v its volts.
LAYOUTS = {
    "rigol, indexed": (
        "X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-1.07e-03,1e-05,\n",
        "{n},5,{v},",
    ),
    "rigol, screen": ("Time(s),CH1V,CH2V\n", "{t:e},5,{v}"),
    "rigol, memory": ("CH2V,t0 =-1.000000e-03, tInc = 1.000000e-05,\n", "{v},,"),
    "keysight": ("x-axis,1,2\nsecond,Volt,Volt\n-1.01E-03,,\n", "{t:+E},+5,{v:+E}"),
    "keysight, infiniium": (
        "Revision:,0\nPoints:,200\nXInc:,1E-05\nXOrg:,-1E-03\nY Units:,Volt\nData:,Channel 2\n",
        "{t:E},{v}",
    ),
    "siglent": ("Source,CH2\nSecond,Volt\n", "{t:.11f},{v}"),
    "siglent, with settings": (
        "Record Length,Analog:200\nSample Interval,CH1:1e-9 CH2:1e-9\nVertical Units,CH1:V,CH2:V,\n"
        "Horizontal Scale,0.0002\nModel Number,SDS1104X-E\nSource,CH1,CH2\nSecond,Value,Value\n",
        "{t:.11f},5,{v}",
    ),
    "tektronix": (
        "Model,DPO2024\n\nSample Interval,1e-05,\nRecord Length,200,\nLabel,,\n"
        "TIME,CH2 Peak Detect,CH2\n",
        "{t:e},5,{v}",
    ),
    "tektronix, settings beside": ("", "{beside},  {t:.9f},  {v},"),
    "tektronix, blocks": ("", ",,,{t:e},5,,{beside},{t:e},{v},"),
    "tektronix, a time for each": (
        "Model,MSO54,,Model,MSO54\n\nTIME,CH1,,TIME,CH2\n",
        "{t:e},5,,{t:e},{v}",
    ),
    "siglent, settings beside": (
        "Record Length,200,,Source,CH2\nSample Interval,CH2:0.00001,,Second,Volt\n",
        ",,,{t:.8f},{v}",
    ),
    "units in a row": ("Time\tChannel 1\tChannel 2\n(ms)\t(V)\t(mV)\n\n", "{ms:.3f}\t5\t{mv}"),
    "index and time": ("nr  time  ch1  ch2\n", "{i}  {t:e}   5  {v}"),
    "gw instek, two channels": (
        "Source,CH1,Source,CH2,\nSampling Period,1e-5,Sampling Period,1e-5,\n"
        "Waveform Data,,Waveform Data,,\n",
        "{t:.2e},5,{t:.2e},{v},",
    ),
    "lecroy": (
        "LECROYHDO9404,30152,Waveform\nSegments,1,SegmentSize,200\n"
        "Segment,TrigTime,TimeSinceSegment1\n#1,28-Dec-2020 13:34:10,0\nTime,Ampl1,Ampl2\n",
        "{t:e},5,{v}",
    ),
    "digilent": (
        "#Digilent WaveForms Oscilloscope Acquisition\n#Sample rate: 1e+05Hz\n#Samples: 200\n"
        "#Channel 1: Range: 500 mV/div Offset: 0 V\n\nTime (s),Channel 1 (V),Channel 2 (V)\n",
        "{t},5,{v}",
    ),
    "owon": (
        "Channel  :,CH1,CH2\nVoltage per ADC value:,20.00mV,20.00mV\nStart  :,-1ms,-1ms\n"
        "Time interval  :,10.00uS,10.00uS\n\nindex,CH1_Voltage(mV),CH2_Voltage(mV)\n",
        "{i},5,{mv}",
    ),
    "yokogawa": (
        '"Model","DLM2000"\n"TraceName","CH1","CH2"\n"VUnit","V","mV"\n"HResolution",1e-5,1e-5\n'
        '"HOffset",-1e-3,-1e-3\n"HUnit","s","s"\n"Time","10:30:00","10:30:00"\n',
        ",5,{mv}",
    ),
    "rohde & schwarz": ("in s,C1 in V,C2 in mV\n", "{t:E},5,{mv}"),
    "time last": ("a,b,Zeit (ms)\n", "5,{v},{ms:.2f}"),
    "numbers in brackets": ("time\tY[0]\tV(out)\n", "{t:e}\t5\t{v}"),
    "pandas": (",t,a,b,note\n", "{i},{t},5,{v},fine"),
    "a time of day too": ("Date,seconds,a,b\n", "2026-03-02 10:00:00,{t},5,{v}"),
    "bare": ("", "{t:.18e} 5 {v:.18e}"),
}


def export(layout):
    above, row = LAYOUTS[layout]
    times = -1e-3 + 1e-5 * np.arange(200)
    return above + "".join(
        row.format(i=i, n=i + 7, t=t, ms=t * 1e3, v=v, mv=v * 1e3, beside=BESIDE.get(i, ",,"))
        + "\n"
        for i, (t, v) in enumerate(zip(times, VOLTS, strict=True))
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("waveforms") / "scope.csv"

    def save(text):
        path.write_bytes(text.encode())
        return path

    return save


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("resaved", [False, True])
def test_every_layout(saved, layout, resaved):
    text = export(layout)
    if resaved:
        text = text.replace(",", ";").replace(".", ",").replace("\n", "\r\n")
        text += "\n" * 2**18  # A large file goes to another parser.
    waveform = read_waveform(saved(text), channel=2)
    np.testing.assert_allclose(waveform.volts(), VOLTS, atol=1e-12)
    assert (waveform.sample_rate_hz, waveform.start_s) == pytest.approx((1e5, -1e-3))


def test_real_exports_match_their_manifest(shared):
    with (shared / "scope-exports/manifest.csv").open() as file:
        entries = list(csv.DictReader(file))
    assert entries
    for entry in entries:
        found = waveform_summary(shared / "scope-exports" / entry["file"])
        ours = found["samples"], 1 / found["sample_rate_hz"], len(found["channels"])
        ours += found["min_v"][0], found["max_v"][0], found["start_s"]
        keys = "samples sample_interval_s channels first_channel_min_v first_channel_max_v"
        expected = [float(entry[key]) for key in (*keys.split(), "first_sample_time_s")]
        assert ours == pytest.approx(expected, rel=1e-6, abs=0), entry["file"]


def test_choosing_a_channel(saved):
    path = saved("Time,CH2,CH4,Lamp\n0,2,4,9\n0.5,2,4,9\n1,2,4,9\n")
    picks = {None: 2, 2: 2, "4": 4, "c4": 4, "ch 4": 4, "LAMP": 9, 3: 9}
    assert {pick: read_waveform(path, pick).samples[0] for pick in picks} == picks
    with pytest.raises(InputError, match="no channel 1; it has CH2, CH4, Lamp"):
        read_waveform(path, 1)
    assert read_waveform(saved(export("tektronix"))).samples[0] == VOLTS[0]


@pytest.mark.parametrize(
    "text", ["0.05\n-1.5\n2.25\n", "adc\n0,05\n-1,5\n2,25\n", "0,05\n-1,5\n2,25"]
)
def test_a_bare_column_needs_a_rate(saved, text):
    with pytest.raises(InputError, match="sample rate"):
        read_waveform(saved(text))
    assert read_waveform(saved(text), rate_hz=2000).samples.tolist() == [0.05, -1.5, 2.25]


def test_times_written_too_coarsely_still_give_the_rate(saved):
    text = "Time(s),CH1V\n" + "".join(f"{1e-7 * i:.6f},1\n" for i in range(10_001))
    assert read_waveform(saved(text)).sample_rate_hz == pytest.approx(1e7)


@pytest.mark.parametrize(
    "stated", ["Sample Rate:,50kSa/s", "Sample rate: 50000 Hz. Mono", "dt,2e-5"]
)
def test_a_rate_stated_above_one_column(saved, stated):
    text = f"{stated}\nCH1 (V)\n" + "".join(f"{v}\n" for v in VOLTS)
    assert read_waveform(saved(text)).sample_rate_hz == 50_000


def test_an_over_range_sign_far_into_a_file_is_read(saved):
    waveform = read_waveform(saved("A\n" + "0.123456789012345\n" * 70_000 + "∞\n"), rate_hz=1)
    assert waveform.clipped


def test_over_range_marks_mean_clipped(saved):
    waveform = read_waveform(saved("TIME,CH1\n0,1\n1,inf\n2,9.9E+37\n3,-2\n4,-inf\n"))
    assert waveform.clipped
    assert waveform.samples.tolist() == [1, 1, 1, -2, -2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (export("siglent, with settings")[:-500], "truncated"),
        (export("siglent").replace("-0.00050000000,", "# "), "not evenly spaced"),
        (export("siglent") + export("siglent"), "line 203"),
        (export("lecroy").replace("-1.000000e-03,", "oops,"), "line 6, column 1: 'oops'"),
        (export("digilent").replace("1 (V)", "1 (psi)"), "unit of column 'Channel 1 .psi.'"),
        (export("digilent").replace("(s)", "(ticks)"), "unit of column 'Time .ticks.'"),
        (export("owon").replace("uS", "jiffies"), "unit of its timeinterval"),
        (export("siglent").replace("Volt", "Pascal"), "unit of column 'CH2'"),
        (export("lecroy").replace(",Ampl2", ""), "line 6: it has 3 cells, not 2"),
        (export("lecroy").replace(",5,", ",,"), "channel Ampl1 has no samples"),
        ("Frequency (Hz),CH1\n1,2\n2,3\n", "unit of column 'Frequency"),
        ("t,v\n" + "".join(f"{i + i**2 / 400:.3f}e-3,1\n" for i in range(99)), "not evenly"),
        ("t,v\n" + "".join(f"{1 + i * 1e-4:.2f},1\n" for i in range(300)), "too coarsely"),
        ("tick,v\n" + "".join(f"{i * 20},1\n" for i in range(99)), "does not say its sample rate"),
        ("CH1\n0.5x\n0.25\n0.75\n", "line 2, column 1: '0.5x'"),
        ("Time (s)\n0\n0.1\n0.2\n", "times, but no samples"),
        ("1.5," * 200, "one sample in each row"),
        ("x,y,L1\n1,2,3\n", "table with coordinates"),
        ("Dear colleague,\nhere are the samples.\n", "no columns of samples"),
    ],
)
def test_a_fault_is_named(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_waveform(saved(text))


@given(st.sampled_from(list(LAYOUTS)), st.integers(0, 600), st.text(',;\n"x1-. ', max_size=3))
def test_a_damaged_export_reads_or_is_refused(saved, layout, at, junk):
    text = export(layout)
    for damaged in (text[:at], text[:at] + junk + text[at + 1 :]):
        try:
            assert len(read_waveform(saved(damaged)).samples)
        except InputError as error:
            assert "scope.csv" in str(error)


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_wav_is_in_units_of_full_scale(tmp_path, width):
    codes = np.rint(np.column_stack([0 * VOLTS, VOLTS / 2]) * 2 ** (8 * width - 1)).astype("<i4")
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((2, width, 48_000, 0, "NONE", ""))
        file.writeframes(
            (codes + 128 * (width == 1)).view("u1").reshape(-1, 4)[:, :width].tobytes()
        )
    waveform = read_waveform(tmp_path / "a.wav", 2)
    assert waveform.sample_rate_hz == 48_000
    np.testing.assert_allclose(waveform.volts(), VOLTS / 2, atol=0.005)


def test_float_wav_clips_at_full_scale(tmp_path):
    for gain, clipped in ((0.5, False), (2, True)):
        wavfile.write(tmp_path / "a.wav", 8000, (gain * VOLTS).clip(-1, 1).astype("f4"))
        assert read_waveform(tmp_path / "a.wav").clipped == clipped


def test_npy(tmp_path):
    np.save(tmp_path / "one.npy", VOLTS)
    np.save(tmp_path / "timed.npy", [np.arange(200) / 500, VOLTS])
    for waveform in (
        read_waveform(tmp_path / "one.npy", rate_hz=500),
        read_waveform(tmp_path / "timed.npy"),
    ):
        assert waveform.sample_rate_hz == 500
        np.testing.assert_array_equal(waveform.samples, VOLTS)


@pytest.mark.parametrize("keep", [3, 14, 30, 42, 100, 300])
def test_truncated_binary_files_are_refused(tmp_path, keep):
    np.save(tmp_path / "a.npy", VOLTS)
    wavfile.write(tmp_path / "a.wav", 8000, (1000 * VOLTS).astype("i2"))
    for path in (tmp_path / "a.npy", tmp_path / "a.wav"):
        path.write_bytes(path.read_bytes()[:keep])
        with pytest.raises(InputError, match="truncated"):
            read_waveform(path, rate_hz=1)


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, []], object))
    with pytest.raises(InputError, match="not an array of numbers"):
        read_waveform(tmp_path / "a.npy", rate_hz=1)
