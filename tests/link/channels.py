"""Links and closed forms from scipy alone, which share nothing with lifilab's own."""

import numpy as np
from scipy import signal, stats
from scipy.interpolate import CubicSpline

RATE_HZ = 32_000
LED = signal.butter(1, 2000, fs=RATE_HZ)


def resampled(samples, ppm=0.0, ratio=1.0):
    """As a receiver at `ratio` times the sender's rate hears a sender that is `ppm` fast."""
    padded = np.pad(samples, (0, -len(samples) % 1024), "edge").astype(float)
    fine = signal.resample(padded, 4 * len(padded))
    places = np.arange(0, len(samples) - 1, (1 + ppm * 1e-6) / ratio)
    return CubicSpline(np.arange(len(fine)) / 4, fine)(places)


def slow_led(samples, rng, ppm=40.0, ratio=1.0, noise=0.0015):
    """A first-order 2 kHz LED at 32 kS/s: a peak limit of 1, 3% of square law, a gain of 0.5."""
    drive = np.pad(np.clip(samples, -1, 1), (1237, 900)).astype(float)
    heard = resampled(0.5 * signal.lfilter(*LED, drive + 0.03 * drive**2), ppm, ratio)
    return heard + rng.normal(0, noise * np.sqrt(ratio), len(heard))


def gray_pam_ber(count, snr):
    """Exact, for `count` levels. Square QAM at the same SNR has the BER of each of its axes."""
    levels = np.arange(1 - count, count, 2)
    edges = np.r_[-np.inf, levels[:-1] + 1, np.inf]
    chances = np.diff(stats.norm.cdf(edges, levels[:, None], np.sqrt(np.mean(levels**2) / snr)))
    gray = np.arange(count) ^ (np.arange(count) >> 1)
    return np.sum(chances * np.bitwise_count(gray[:, None] ^ gray)) / count / np.log2(count)
