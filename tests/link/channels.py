"""Links made of scipy's filters, which share nothing with lifilab's simulator or receiver."""

import numpy as np
from scipy import signal
from scipy.interpolate import CubicSpline

RATE_HZ = 32_000


def resampled(samples, ppm=0.0, ratio=1.0):
    """As a receiver at `ratio` times the sender's rate hears a sender that is `ppm` fast."""
    fine = signal.resample(
        np.pad(samples, (0, -len(samples) % 1024), "edge"), 4 * -(-len(samples) // 1024) * 1024
    )
    places = np.arange(0, len(samples) - 1, (1 + ppm * 1e-6) / ratio)
    return CubicSpline(np.arange(len(fine)) / 4, fine)(places)


def slow_led(samples, rng, ppm=40.0, ratio=1.0, noise=0.0015):
    """A first-order 2 kHz LED at 32 kS/s: a peak limit of 1, 3% of square law, a gain of 0.5."""
    drive = np.pad(np.clip(samples, -1, 1), (1237, 900)).astype(float)
    light = 0.5 * signal.lfilter(*signal.butter(1, 2000, fs=RATE_HZ), drive + 0.03 * drive**2)
    heard = resampled(light, ppm, ratio)
    return heard + rng.normal(0, noise * np.sqrt(ratio), len(heard))
