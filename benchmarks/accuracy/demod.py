"""The demodulator's error on simulated records, and its agreement with an FFT on a measured one."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import get_window

from benchmarks.harness import SHARED
from benchmarks.signals import TONES_HZ, bench_codes, fft_peaks
from lifilab.dsp.demodulation import demodulate
from lifilab.dsp.windows import demodulate_windows
from lifilab.storage.tables.csv_tables import read_leds
from lifilab.storage.waveforms.reader import read_waveform

RECORDS = 200
CASES = ((1e8, 0.5, 8), (1e7, 0.5, 3), (1e6, 0.5, 1), (1e7, 0.3, 3))  # Rate, duty, noise in codes.


def simulated():
    print("| Rate | Duty | Noise | Ours | Plain FFT | Hann | Flat-top | ÷ Hann | ÷ flat-top |")
    print("|---" * 9 + "|")
    for rate_hz, duty, noise in CASES:
        rng, count, errors = np.random.default_rng(21), round(0.012 * rate_hz), []
        windows = [get_window(name, count) for name in ("boxcar", "hann", "flattop")]
        for _ in range(RECORDS):
            codes, truth = bench_codes(rng, rate_hz, count, duty, noise)
            found = [fft_peaks(codes, rate_hz, TONES_HZ, window) for window in windows]
            errors.append([demodulate(codes, rate_hz, TONES_HZ).amplitude, *found] / truth - 1)
        rms = np.sqrt(np.mean(np.square(errors), axis=(0, 2)))
        cells = [f"{rate_hz / 1e6:g} MSa/s", duty, noise, *(f"{value:.2%}" for value in rms)]
        print("|", " | ".join(map(str, [*cells, *(rms[0] / rms[2:]).round(3)])), "|")


def measured(folder):
    leds, waveform = (
        read_leds(folder / "leds.csv"),
        read_waveform(folder / "samples.csv", rate_hz=2000),
    )
    times, result = demodulate_windows(waveform, leds.tones_hz, 1, 0.1)
    window = np.hamming(2000)
    spectra = np.abs(np.fft.rfft(sliding_window_view(waveform.samples, 2000)[::200] * window))
    peer = spectra[:, leds.tones_hz.astype(int)] * 2 / window.sum()
    at_rest = times < 17
    print("\n| LED | Median | Hamming's | Difference | Scatter at rest | Hamming's | Flagged |")
    print("|---" * 7 + "|")
    for name, ours, theirs, flags in zip(
        leds.names, result.amplitude.T, peer.T, result.flags.T, strict=True
    ):
        medians = np.median(ours), np.median(theirs)
        scatter = (f"{rss[at_rest].std() / rss[at_rest].mean():.1%}" for rss in (ours, theirs))
        cells = (
            name,
            *(f"{m:.2f}" for m in medians),
            f"{medians[0] / medians[1] - 1:+.2%}",
            *scatter,
        )
        print("|", " | ".join(cells), f"| {np.count_nonzero(flags)} of {len(flags)} |")


if __name__ == "__main__":
    simulated()
    if (SHARED / "measured").is_dir():
        measured(SHARED / "measured/waveform")
