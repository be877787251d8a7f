"""Random records that could fool a demodulator, and the rate at which they do.

Each case takes a random generator and gives samples, their rate, the tones that are asked for,
and those tones' true amplitudes.
"""

import numpy as np

from benchmarks.signals import TONES_HZ, light
from lifilab.core.waveform import Waveform
from lifilab.dsp import Demodulation, StreamDemodulator, demodulate_windows

SAMPLINGS = ((1e6, 12_000), (1e6, 12_000), (1e6, 50_000), (48e3, 960), (192e3, 19_200))


def _bench(rng, tones_hz=TONES_HZ, speed=1.0, sampling=None):
    """Sines or pulses that span 20 dB, with noise and mains flicker."""
    rate_hz, count = sampling or SAMPLINGS[rng.integers(len(SAMPLINGS))]
    amplitudes = 10 ** rng.uniform(-1, 0, len(tones_hz))
    duty = [None, 0.5, 0.5, rng.uniform(0.2, 0.8)][rng.integers(4)]
    noise = 10 ** rng.uniform(-2.5, -1.3)
    samples = light(rng, rate_hz, count, speed * tones_hz, amplitudes, duty, noise=noise)
    mains = 2 * np.pi * rng.choice([50, 60]) * np.arange(count) / rate_hz + rng.uniform(0, np.pi)
    return samples + 0.1 * np.abs(np.sin(mains)), rate_hz, tones_hz, amplitudes


def _with_lamp(rng, lamp_hz, duty):
    samples, rate_hz, *rest = _bench(rng)
    amplitude = 10 ** rng.uniform(-1, 0.5)
    lamp = light(rng, rate_hz, len(samples), [lamp_hz], [amplitude], duty, clock_error=0.003)
    return samples + lamp, rate_hz, *rest


def _flat_topped(rng, both_ends=False):
    samples, *rest = _bench(rng)
    share = rng.uniform(0.02, 0.4)
    low, high = np.quantile(samples, [share / 2, 1 - share / 2] if both_ends else [0, 1 - share])
    return samples.clip(low, high), *rest


def clean(rng):
    return _bench(rng)


def three_percent_fast(rng):
    return _bench(rng, speed=1.03)


def up_to_25_percent_off(rng):
    return _bench(rng, speed=1 + rng.choice([-1, 1]) * rng.uniform(0.01, 0.25))


def sixteen_tones_up_to_10_percent_off(rng):
    speed = 1 + rng.choice([-1, 1]) * rng.uniform(0.01, 0.1)
    return _bench(rng, np.linspace(2190, 4990, 16).round(-1), speed, (1e6, 48_000))


def a_lamp_at_3100_hz(rng):
    return _with_lamp(rng, 3100, [None, 0.5][rng.integers(2)])


def a_lamp_from_300_to_8000_hz(rng):
    return _with_lamp(rng, np.exp(rng.uniform(np.log(300), np.log(8000))), 0.5)


def a_pwm_lamp_at_1_khz(rng):
    return _with_lamp(rng, 1000, rng.uniform(0.1, 0.9))


def a_flat_top_in_floats(rng):
    return _flat_topped(rng)


def flat_ends_in_16_bit_codes(rng):
    samples, rate_hz, tones_hz, amplitudes = _flat_topped(rng, both_ends=True)
    return np.rint(5000 * samples).astype(np.int16), rate_hz, tones_hz, 5000 * amplitudes


def a_flat_top_under_later_noise(rng):
    samples, *rest = _flat_topped(rng, both_ends=rng.random() < 0.3)
    return samples + rng.normal(0, 0.005, len(samples)), *rest


def tones_that_are_multiples(rng):
    kilohertz = np.sort(rng.choice(np.arange(1, 7), rng.integers(2, 6), replace=False))
    return _bench(rng, 1e3 * kilohertz)


def two_tones_under_three_bins_apart(rng):
    tones_hz = np.array([2200, 3000, 3000 + rng.uniform(20, 250), 5000])
    return _bench(rng, tones_hz, sampling=(1e6, 12_000))


def records_of_1_to_6_ms(rng):
    rate_hz = rng.choice([48e3, 1e6])
    return _bench(rng, sampling=(rate_hz, round(rate_hz * rng.uniform(0.001, 0.006))))


CASES = (
    clean,
    three_percent_fast,
    up_to_25_percent_off,
    sixteen_tones_up_to_10_percent_off,
    a_lamp_at_3100_hz,
    a_lamp_from_300_to_8000_hz,
    a_pwm_lamp_at_1_khz,
    a_flat_top_in_floats,
    flat_ends_in_16_bit_codes,
    a_flat_top_under_later_noise,
    tones_that_are_multiples,
    two_tones_under_three_bins_apart,
    records_of_1_to_6_ms,
)


def judged(result, truth):
    """Each reading's relative error and stated error, whether it is flagged, and whether wrong.

    A reading is wrong if it is unflagged, over 5% off and over four times its stated error.
    """
    error = np.abs(result.amplitude / truth - 1)
    stated = result.amplitude / truth * 10 ** (-result.snr_db / 20)
    flagged = result.flags != 0
    return error, stated, flagged, ~flagged & (error > 0.05) & (error > 4 * stated)


def trial(demodulate, case, records, seed):
    """`judged`, over every reading of this many random records."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(records):
        *arguments, truth = case(rng)
        rows.append(judged(demodulate(*arguments), truth))
    return [np.concatenate(column, axis=None) for column in zip(*rows, strict=True)]


STREAM_RATE_HZ, STREAM_WINDOW = 48e3, 960


def _stream(rng, tones_hz=TONES_HZ, envelope=None, wander=0.0, clock_error=0.005):
    """Two seconds of sines or pulses under a moving receiver, and each window's amplitudes."""
    time_s = np.arange(100 * STREAM_WINDOW) / STREAM_RATE_HZ
    duty = [None, 0.5, 0.5, rng.uniform(0.2, 0.8)][rng.integers(4)]
    samples, truth = rng.normal(0, 10 ** rng.uniform(-2.5, -1.3), len(time_s)), []
    for tone_hz in tones_hz:
        sway = np.sin(2 * np.pi * (rng.uniform(0, 1) * time_s + rng.random()))
        level = 10 ** rng.uniform(-1, 0) * (1 + 0.4 * sway) * (envelope(time_s) if envelope else 1)
        drift = wander * np.sin(2 * np.pi * (rng.uniform(0.2, 2) * time_s + rng.random()))
        speed = 1 + rng.uniform(-clock_error, clock_error) + drift
        cycles = tone_hz * np.cumsum(speed) / STREAM_RATE_HZ + rng.random()
        orders = np.arange(1, 2 if duty is None else 0.45 * STREAM_RATE_HZ / tone_hz)
        series = np.sinc((duty or 0) * orders) / np.sinc(duty or 0)
        samples += level * (np.cos(2 * np.pi * np.outer(cycles, orders)) @ series)
        truth.append(level.reshape(-1, STREAM_WINDOW).mean(axis=1))
    return samples, STREAM_RATE_HZ, tones_hz, np.transpose(truth)


def a_moving_receiver(rng):
    return _stream(rng)


def sudden_shadows(rng):
    def shadow(time_s):
        start_s, depth = rng.uniform(0.3, 1.5), rng.uniform(0.5, 0.99)
        return 1 - depth * np.clip(6 - np.abs(time_s - start_s) / 0.05, 0, 1)

    return _stream(rng, envelope=shadow)


def clocks_that_wander(rng):
    return _stream(rng, wander=10 ** rng.uniform(-4, -2.5))


def harmonics_within_a_bin_of_tones(rng):
    offsets_hz = rng.uniform(-50, 50, 3)
    return _stream(rng, np.array([1000, *np.add([2000, 3000, 5000], offsets_hz)]), clock_error=0)


def a_lamp_that_comes_on(rng):
    samples, rate_hz, *rest = _stream(rng)
    lamp_hz, duty = [(3100, 0.5), (1000, rng.uniform(0.1, 0.9))][rng.integers(2)]
    lamp = light(rng, rate_hz, len(samples), [lamp_hz], [10 ** rng.uniform(-1, 0.3)], duty, 0.003)
    lamp[: rng.integers(len(samples) // 2)] = 0
    return samples + lamp, rate_hz, *rest


STREAM_CASES = (
    a_moving_receiver,
    sudden_shadows,
    clocks_that_wander,
    harmonics_within_a_bin_of_tones,
    a_lamp_that_comes_on,
)


def streamed(samples, rate_hz, tones_hz, window=STREAM_WINDOW, hop=None):
    """(windows, tones), measured causally."""
    stream = StreamDemodulator(tones_hz)
    rows = [
        stream.measure(Waveform(samples[start : start + window], rate_hz, start_s=start / rate_hz))
        for start in range(0, len(samples) - window + 1, hop or window)
    ]
    return Demodulation(*map(np.array, zip(*rows, strict=True)))


def in_windows(samples, rate_hz, tones_hz, window=STREAM_WINDOW):
    return demodulate_windows(Waveform(samples, rate_hz), tones_hz, window / rate_hz)[1]
