"""The demodulator, against a windowed FFT and against a plain least-squares script."""

from functools import partial

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import ShortTimeFFT

from benchmarks.hard_records import streamed
from benchmarks.harness import Result, best_times, compare, compare_command
from benchmarks.signals import TONES_HZ, bench_codes, light
from lifilab.core.waveform import Waveform
from lifilab.dsp.demodulation import demodulate
from lifilab.dsp.windows import demodulate_windows
from lifilab.rig.files import load_rig
from lifilab.sim.scene import Scene

FFT = "float32 scipy.fft.rfft, window made beforehand"
LSTSQ = "padded FFT peaks, then numpy.linalg.lstsq"
SLOW_TONES_HZ = np.array([215.0, 305.0, 520.0, 640.0, 735.0, 865.0])
SCRIPT = """
import numpy as np
from scipy.signal import spectrogram
samples = np.loadtxt({path!r})
hz, time_s, power = spectrogram(samples, 2000, "hamming", 2000, 1800, scaling="spectrum")
np.savetxt({output!r}, np.sqrt(2 * power[{bins}]).T)
"""
FFT_SCRIPT = """
import numpy as np
import scipy.fft
samples = np.load({path!r})
print(abs(scipy.fft.rfft(samples * np.hanning(len(samples)).astype("f4"))).max())
"""


def run(scratch):
    rng = np.random.default_rng(11)
    for case, samples, rate_hz, tones_hz, target in _long_records(rng):
        window = np.hanning(len(samples)).astype(np.float32)
        ours = partial(demodulate, samples, rate_hz, tones_hz)
        yield compare("demodulate", case, ours, FFT, partial(_fft, samples, window), target)
        # Taking turns, as above, each call starts with the caches emptied by an FFT.
        if target > 1:
            (our_s,), (their_s,) = best_times(ours), best_times(partial(_fft, samples, window))
            yield Result("demodulate", "Python", f"{case}, repeated", our_s, FFT, their_s, target)
    for case, samples, rate_hz, tones_hz in _short_records(rng):
        ours = partial(demodulate, samples, rate_hz, tones_hz)
        window = np.hanning(len(samples)).astype(np.float32)
        yield compare("demodulate", case, ours, LSTSQ, partial(_lstsq, samples, rate_hz, tones_hz))
        yield compare("demodulate", case, ours, FFT, partial(_fft, samples, window))
    yield from _windows(rng)
    yield _stream()
    yield from _commands(rng, scratch)


def _stream(seconds=10, rate_hz=192_000, window=9216):
    """A sound card's two channels under lifi-room's 16 lamps, as the receiver walks."""
    rig = load_rig("lifi-room").with_changes(
        scope={"driver": "soundcard", "sample_rate_hz": rate_hz},
        detectors=[{"name": "a", "channel": 1}, {"name": "b", "channel": 2, "axis": (1, 0, 3)}],
        simulation={"clock_error": 0.002, "ambient_v": 0.05, "flicker_depth": 0.2},
    )
    scene = Scene(rig)
    scene.walk(1.0)
    channels = scene.stream_volts(seconds * rate_hz, rate_hz)
    hop = rate_hz // 50
    (took_s,) = best_times(
        lambda: [streamed(row, rate_hz, rig.tones_hz, window, hop) for row in channels]
    )
    case = "2 channels at 192 kSa/s, 16 tones, 50 windows of 48 ms a second"
    return Result("demodulate a stream", "Python", case, took_s, "real time", seconds, 20)


def _long_records(rng):
    for count in (100_000, 1_000_000, 10_000_000):
        rate_hz = 1e7 if count < 1e6 else 1e8
        codes = np.resize(bench_codes(rng, rate_hz, min(count, 1_000_000))[0], count)
        case = f"{count:,} 8-bit codes, {rate_hz / 1e6:g} MSa/s"
        yield case, codes, rate_hz, TONES_HZ, 10 if count >= 1e6 else 1
    fast = light(rng, 1e9, 1_000_003, 100 * TONES_HZ, [1, 0.3, 0.1, 0.5], noise=0.02)
    yield "1,000,003 floats (prime), 1 GSa/s", fast, 1e9, 100 * TONES_HZ, 1
    yield "1,000,003 16-bit codes, 1 GSa/s", (fast * 9000).astype(np.int16), 1e9, 100 * TONES_HZ, 1
    many = np.linspace(10_000, 19_000, 64)
    samples = light(rng, 1e7, 500_000, many, np.ones(64), clock_error=0.002, noise=0.1)
    yield "500,000 floats, 64 LEDs", samples.astype(np.float32), 1e7, many, 1


def _short_records(rng):
    yield "a live frame: 12,000 codes, 1 MSa/s", bench_codes(rng, 1e6, 12_000)[0], 1e6, TONES_HZ
    slow = light(rng, 2000, 2003, SLOW_TONES_HZ[:3], [1, 0.5, 0.2], None, noise=0.01)
    yield "2,003 floats (prime), 2,000 Sa/s, 3 LEDs", slow, 2000, SLOW_TONES_HZ[:3]
    audio = light(rng, 48_000, 48_000, TONES_HZ, [9000, 3000, 900, 5000], None, noise=30)
    yield "1 s of 16-bit audio", audio.astype(np.int16), 48_000, TONES_HZ


def _windows(rng):
    samples = _slow_light(rng, 80)
    ours = partial(demodulate_windows, Waveform(samples, 2000), SLOW_TONES_HZ, 1, 0.1)
    case, records = "791 windows of 1 s at 2,000 Sa/s", sliding_window_view(samples, 2000)[::200]
    yield compare(
        "demodulate windows",
        case,
        ours,
        LSTSQ,
        lambda: [_lstsq(r, 2000, SLOW_TONES_HZ) for r in records],
    )
    transform = ShortTimeFFT(np.hamming(2000), 200, 2000)
    yield compare(
        "demodulate windows", case, ours, "scipy ShortTimeFFT", partial(transform.stft, samples)
    )


def _commands(rng, scratch):
    path, output = str(scratch / "samples.csv"), str(scratch / "rss.csv")
    tones = ",".join(map(str, SLOW_TONES_HZ))
    arguments = ["demod", path, "--rate", 2000, "--tones", tones, "--window", 1, "--hop", 0.1]
    script = SCRIPT.format(path=path, output=output, bins=SLOW_TONES_HZ.astype(int).tolist())
    peer = "numpy.loadtxt and scipy.signal.spectrogram"
    for seconds in (80, 800):
        np.savetxt(path, _slow_light(rng, seconds), "%.4f")
        case = f"{10 * seconds - 9:,} windows of 1 s at 2,000 Sa/s"
        yield compare_command("demod", case, [*arguments, "-o", output, "--force"], peer, script)

    path, tones = str(scratch / "codes.npy"), ",".join(map(str, TONES_HZ))
    arguments = ["demod", path, "--rate", 1e8, "--tones", tones]
    for count in (1_000_000, 10_000_000):
        np.save(path, bench_codes(rng, 1e8, count)[0])
        case, script = f"one record of {count:,} 8-bit codes", FFT_SCRIPT.format(path=path)
        yield compare_command("demod", case, arguments, "a Hann window and scipy.fft.rfft", script)


def _slow_light(rng, seconds):
    return light(rng, 2000, 2000 * seconds, SLOW_TONES_HZ, np.ones(6), clock_error=1e-3, noise=0.05)


def _fft(samples, window):
    return scipy.fft.rfft(samples.astype(np.float32) * window)


def _lstsq(samples, rate_hz, tones_hz):
    """What a user writes for like accuracy: find the tones, then fit them and their harmonics."""
    count = len(samples)
    spectrum = np.abs(np.fft.rfft((samples - samples.mean()) * np.hanning(count), 4 * count))
    bands = np.rint(np.outer(tones_hz, [0.99, 1.01]) * 4 * count / rate_hz).astype(int)
    found = np.array([low + spectrum[low : high + 1].argmax() for low, high in bands])
    phase = np.outer(np.arange(count), np.outer([1, 3], found) * np.pi / (2 * count))
    design = np.column_stack([np.cos(phase), np.sin(phase), np.ones(count)])
    return np.linalg.lstsq(design, samples.astype(float))[0]
