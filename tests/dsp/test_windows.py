import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.hard_records import STREAM_CASES, in_windows, streamed, trial
from benchmarks.signals import light
from lifilab.core.flags import Flag
from lifilab.core.waveform import Waveform
from lifilab.dsp.demodulation import demodulate
from lifilab.dsp.windows import StreamDemodulator, demodulate_windows
from lifilab.errors import InputError
from lifilab.storage import read_leds, read_waveform


def swelling(rate_hz):
    time_s = np.arange(int(rate_hz)) / rate_hz
    return (1 + time_s) * np.sin(2 * np.pi * 1000 * time_s)


@pytest.mark.parametrize("rate_hz", [8000, 44_100, 1e6])
def test_windows_follow_a_changing_amplitude(rate_hz):
    times, result = demodulate_windows(Waveform(swelling(rate_hz), rate_hz), [1000], 0.05, 0.005)
    np.testing.assert_allclose(times, 0.025 + 0.005 * np.arange(191), atol=1 / rate_hz)
    np.testing.assert_allclose(result.amplitude[:, 0], 1 + times, rtol=2e-3)
    assert not result.flags.any()


def test_no_window_is_the_whole_record():
    _, result = demodulate_windows(Waveform(swelling(1e5), 1e5), [1000])
    assert result.amplitude[0] == demodulate(swelling(1e5), 1e5, [1000]).amplitude


def test_only_the_spoilt_windows_are_flagged():
    codes = (1000 * swelling(8000)).astype(np.int16)
    codes[900] = 32767
    flags = demodulate_windows(Waveform(codes, 8000), [1000], 0.1)[1].flags[:, 0]
    assert np.flatnonzero(flags & Flag.CLIPPED).tolist() == [1]
    samples = swelling(8000)
    samples[1700] = np.nan
    flags = demodulate_windows(Waveform(samples, 8000), [1000], 0.1)[1].flags[:, 0]
    assert flags.tolist() == [0, 0, Flag.GAP, *[0] * 7]


@pytest.mark.parametrize(
    ("window_s", "hop_s", "cause"),
    [(2, None, "longer"), (-1, None, "window"), (0.1, 0, "hop"), (None, 1, "needs a window")],
)
def test_bad_windows_are_refused(window_s, hop_s, cause):
    with pytest.raises(InputError, match=cause):
        demodulate_windows(Waveform(swelling(8000), 8000), [1000], window_s, hop_s)


def test_the_measured_waveform_agrees_with_a_hamming_fft(shared):
    waveform = read_waveform(shared / "measured/waveform/samples.csv", rate_hz=2000)
    tones_hz = read_leds(shared / "measured/waveform/leds.csv").tones_hz
    _, result = demodulate_windows(waveform, tones_hz, 1, 0.1)
    records = np.lib.stride_tricks.sliding_window_view(waveform.samples, 2000)[::200]
    peer = np.abs(np.fft.rfft(records * np.hamming(2000)))[:, tones_hz.astype(int)] / 540
    np.testing.assert_allclose(np.median(result.amplitude, 0), np.median(peer, 0), rtol=0.03)
    # At rest, the ninth harmonic of L5 aliases onto L2, and beats against it in the FFT.
    assert result.amplitude[:150, 1].std() < peer[:150, 1].std() / 3


@pytest.mark.parametrize("measure", [streamed, in_windows])
@pytest.mark.parametrize("case", STREAM_CASES)
def test_continuous_light_is_right_or_says_that_it_is_not(measure, case):
    error, _, flagged, wrong = trial(measure, case, records=4, seed=3)
    assert wrong.mean() <= 0.01
    assert flagged.mean() < 0.15
    assert np.median(error) < 0.01


@pytest.mark.parametrize("measure", [streamed, in_windows])
@pytest.mark.parametrize("duty", [0.5, 0.3])
def test_a_harmonic_half_a_bin_from_a_weak_tone_is_taken_out(measure, duty):
    rng, tones_hz = np.random.default_rng(0), [215, 640]
    samples = light(rng, 2e5, 400_000, tones_hz, [1, 0.1], duty, clock_error=0, noise=0.01)
    result = measure(samples, 2e5, tones_hz, window=20_000)
    assert not result.flags[10:].any()
    assert np.abs(result.amplitude[10:] / (1, 0.1) - 1).max() < 0.04


def test_a_carried_phase_measures_a_tone_that_one_window_would_lose():
    rng, error = np.random.default_rng(0), 0.025
    samples = light(rng, 48e3, 192_000, [3000], [4.5 * error], None, noise=error * np.sqrt(480))
    result = in_windows(samples, 48e3, [3000])
    alone = [demodulate(part, 48e3, [3000]).flags[0] for part in samples.reshape(-1, 960)]
    assert np.mean(result.flags != 0) < 0.25 < 0.6 < np.mean(np.array(alone) != 0)
    assert result.amplitude.mean() == pytest.approx(4.5 * error, rel=0.05)


def test_a_stream_uses_no_later_sample_and_forgets_across_a_gap():
    rng, tones_hz = np.random.default_rng(1), [2200, 3000]
    samples = light(rng, 48e3, 48_000, tones_hz, [1, 0.2], noise=0.01)
    whole, half = streamed(samples, 48e3, tones_hz), streamed(samples[:24_000], 48e3, tones_hz)
    np.testing.assert_array_equal(whole.amplitude[:25], half.amplitude)

    stream = StreamDemodulator(tones_hz)
    for start in range(0, 24_000, 480):  # Overlapping.
        last = stream.measure(Waveform(samples[start : start + 960], 48e3, start_s=start / 48e3))
    assert last.amplitude == pytest.approx([1, 0.2], rel=0.03)
    after_gap = stream.measure(Waveform(samples[30_001:30_961], 48e3, start_s=0.7))
    np.testing.assert_array_equal(after_gap, demodulate(samples[30_001:30_961], 48e3, tones_hz))


@pytest.mark.filterwarnings("error")
@given(
    st.integers(0, 2**32),
    st.integers(1, 300),
    st.lists(st.floats(0.001, 0.499), min_size=1, max_size=5, unique=True),
    st.sampled_from([0, 1e-3, 1]),
    st.sampled_from([0, 1e-9, 1, 1e9]),
)
def test_any_stream_gives_numbers_or_flags(seed, window, tones, noise, size):
    rng = np.random.default_rng(seed)
    samples = size * light(rng, 1000, 12 * window, 1000 * np.array(tones), tones, noise=noise)
    result = in_windows(samples, 1000, 1000 * np.array(tones), window)
    assert (np.isfinite(result.amplitude + result.snr_db) | (result.flags != 0)).all()


def test_short_windows_of_the_measured_waveform_keep_every_led(shared):
    waveform = read_waveform(shared / "measured/waveform/samples.csv", rate_hz=2000)
    tones_hz = read_leds(shared / "measured/waveform/leds.csv").tones_hz
    _, result = demodulate_windows(waveform, tones_hz, 0.1)
    assert np.mean(result.flags != 0) < 0.02
    at_rest = slice(170)
    stated = np.median((result.amplitude * 10 ** (-result.snr_db / 20))[at_rest], axis=0)
    assert np.all(result.amplitude[at_rest].std(axis=0) < 1.5 * stated)
    assert np.all(stated < 0.07 * result.amplitude[0])
