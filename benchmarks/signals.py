"""Synthetic records for the demodulator's tests and benchmarks, and its FFT peers."""

import numpy as np

TONES_HZ = np.array([2200.0, 3000.0, 4100.0, 5000.0])


def light(rng, rate_hz, count, tones_hz, amplitudes, duty=0.5, clock_error=0.01, noise=0.0):
    """Square waves (sines, for no duty) whose fundamentals have these peak amplitudes."""
    time_s = np.arange(count) / rate_hz
    samples = rng.normal(0, noise, count)
    for tone_hz, amplitude in zip(tones_hz, amplitudes, strict=True):
        cycles = tone_hz * (1 + rng.uniform(-clock_error, clock_error)) * time_s + rng.random()
        if duty is None:
            samples += amplitude * np.sin(2 * np.pi * cycles)
        else:
            height = amplitude * np.pi / (2 * np.sin(np.pi * duty))
            samples += height * ((cycles - np.floor(cycles) < duty) - duty)
    return samples


def bench_codes(rng, rate_hz, count, duty=0.5, noise=3.0):
    """8-bit codes of four square waves that span 30 dB, under mains flicker; and the truth."""
    amplitudes = 50 * 10 ** (-rng.permutation([0, 10, 20, 30]) / 20)
    mains = 2 * np.pi * rng.choice([50, 60]) * np.arange(count) / rate_hz + rng.uniform(0, np.pi)
    samples = light(rng, rate_hz, count, TONES_HZ, amplitudes, duty, noise=noise)
    samples += 100 + 20 * np.abs(np.sin(mains))
    return np.rint(samples).astype(np.uint8), amplitudes


def fft_peaks(samples, rate_hz, tones_hz, window):
    """The highest bin within 1% of each tone, under `window`."""
    spectrum = np.abs(np.fft.rfft((samples - samples.mean()) * window)) * 2 / window.sum()
    bins = np.asarray(tones_hz) * len(samples) / rate_hz
    return np.array([spectrum[round(0.99 * at) : round(1.01 * at) + 1].max() for at in bins])
