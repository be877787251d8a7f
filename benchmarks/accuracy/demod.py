"""The demodulator's error on clean and on hard simulated records, and on a measured one."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import get_window

from benchmarks import hard_records
from benchmarks.harness import measured_folder
from benchmarks.signals import TONES_HZ, bench_codes, fft_peaks
from lifilab.core.readings import Readings
from lifilab.dsp.demodulation import demodulate
from lifilab.dsp.windows import demodulate_windows
from lifilab.positioning import make_estimator
from lifilab.storage import read_leds, read_waveform

RECORDS, HARD_RECORDS, STREAMS = 200, 500, 20
SEED = 2024  # Not one that the tests use.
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


def hard():
    print("\n| Case | Wrong | Flagged | Median error | Median stated error |")
    print("|---" * 5 + "|")
    for measure, cases, records in (
        (demodulate, hard_records.CASES, HARD_RECORDS),
        (hard_records.streamed, hard_records.STREAM_CASES, STREAMS),
    ):
        for case in cases:
            error, stated, flagged, wrong = hard_records.trial(measure, case, records, SEED)
            medians = [
                f"{np.median(values[~flagged]):.2%}" if flagged.mean() < 0.9 else ""
                for values in (error, stated)
            ]
            name = case.__name__.replace("_", " ").capitalize()
            print(
                f"| {name} | {wrong.mean():.2%} | {flagged.mean():.1%} |", " | ".join(medians), "|"
            )


def short_windows(folder):
    """Single fixes from the authors' calibration, against their track as they timed it."""
    leds = read_leds(folder / "leds.csv")
    waveform = read_waveform(folder / "samples.csv", rate_hz=2000)
    track = np.loadtxt(folder / "truth.csv", delimiter=",", skiprows=1)
    model = make_estimator("calibrated", leds, solve_height=True).fit(None)
    times, short = demodulate_windows(waveform, leds.tones_hz, 0.1)
    print("\n| Windows | Mean 3-D error, cm | Located | Readings flagged |")
    print("|---" * 4 + "|")
    for name, time_s, found in (
        ("1 s", *demodulate_windows(waveform, leds.tones_hz, 1, 0.1)),
        ("0.1 s", times, short),
        ("0.1 s, causal", times, hard_records.streamed(waveform.samples, 2000, leds.tones_hz, 200)),
    ):
        readings = Readings(leds.names, found.rss, found.flags, snr_db=found.snr_db)
        fixes = model.locate_readings(readings.rows(np.abs(time_s - track[:, :1]).argmin(axis=1)))
        error = np.linalg.norm(fixes.position_m - track[:, 1:], axis=1)[fixes.located]
        shares = f"{fixes.located.mean():.1%} | {np.mean(found.flags != 0):.1%}"
        print(f"| {name} | {100 * error.mean():.1f} | {shares} |")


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
    hard()
    measured(measured_folder() / "waveform")
    short_windows(measured_folder() / "waveform")
