import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import get_window

from benchmarks.signals import TONES_HZ, bench_codes, fft_peaks, light
from lifilab.core.flags import Flag
from lifilab.core.waveform import Waveform
from lifilab.dsp.decimation import decimate
from lifilab.dsp.demodulation import demodulate, demodulate_waveform
from lifilab.dsp.spectrum import spectrum
from lifilab.errors import InputError

AMPLITUDES = np.array([1, 0.03, 0.3, 0.1])
seeds = st.integers(0, 2**32)


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def test_beats_hann_and_flat_top_peaks(rng):
    rate_hz, count, errors = 1e7, 120_000, []
    windows = [get_window(name, count) for name in ("hann", "flattop")]
    for _ in range(60):
        codes, truth = bench_codes(rng, rate_hz, count)
        peers = [fft_peaks(codes, rate_hz, TONES_HZ, window) for window in windows]
        errors.append(
            np.array([demodulate(codes, rate_hz, TONES_HZ).amplitude, *peers]) / truth - 1
        )
    ours, hann, flat_top = np.sqrt(np.mean(np.square(errors), axis=(0, 2)))
    assert ours < hann / 10
    assert ours < flat_top * 2 / 3


@given(seeds, st.floats(2e3, 1e9), st.integers(1000, 40_000), st.integers(1, 6))
def test_sines_at_any_rate_and_length(seed, rate_hz, count, tones):
    rng = np.random.default_rng(seed)
    top = np.exp(rng.uniform(np.log(60 / count), np.log(0.45)))
    tones_hz = rate_hz * top * np.linspace(1, 0.4, tones)
    amplitudes = 10 ** rng.uniform(-1.5, 0, tones)
    result = demodulate(
        7 + light(rng, rate_hz, count, tones_hz, amplitudes, None), rate_hz, tones_hz
    )
    assert not result.flags.any()
    np.testing.assert_allclose(result.amplitude, amplitudes, rtol=2e-3)
    np.testing.assert_allclose(result.frequency_hz, tones_hz, rtol=0.0101)


@given(seeds, st.floats(0.1, 0.9))
def test_square_waves_of_any_duty(seed, duty):
    samples = light(np.random.default_rng(seed), 1e7, 120_000, TONES_HZ, AMPLITUDES, duty)
    result = demodulate(samples, 1e7, TONES_HZ)
    assert not result.flags.any()
    np.testing.assert_allclose(result.amplitude, AMPLITUDES, rtol=0.04)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", ">i2", "u2", "i4", "i8", "f2", "f4", "f8"])
def test_every_sample_type_gives_its_own_units(dtype):
    samples = np.rint(60 + 40 * np.sin(2 * np.pi * 3011 * np.arange(12_007) / 1e6)).astype(dtype)
    result = demodulate(samples, 1e6, [3000])
    assert result.amplitude[0] == pytest.approx(40, rel=2e-3)
    assert result.frequency_hz[0] == pytest.approx(3011, abs=0.5)
    assert result.flags[0] == 0


def test_snr_is_the_amplitude_over_its_standard_error(rng):
    records = (light(rng, 1e5, 1200, TONES_HZ, [1] * 4, None, noise=0.2) for _ in range(100))
    results = [demodulate(record, 1e5, TONES_HZ) for record in records]
    best_possible = 0.2 * np.sqrt(2 / 1200)
    scatter = np.std([result.amplitude for result in results])
    assert scatter == pytest.approx(best_possible, rel=0.15)
    assert 10 ** (-np.mean([r.snr_db for r in results]) / 20) == pytest.approx(scatter, rel=0.15)


@given(seeds, st.sampled_from([None, 0.5, 0.3]), st.sampled_from([0, 0.01]), st.integers(1, 9))
def test_a_missing_tone_is_never_leakage(seed, duty, noise, twelve_ms):
    rng = np.random.default_rng(seed)
    amplitudes = rng.permutation([1, 1, 0, 0])
    samples = light(rng, 1e6, 12_000 * twelve_ms, TONES_HZ, amplitudes, duty, noise=noise)
    flags = demodulate(samples, 1e6, TONES_HZ).flags
    np.testing.assert_array_equal(flags, (amplitudes == 0) * Flag.TONE_MISSING)


@pytest.mark.parametrize("method", ["fit", "fft"])
@pytest.mark.parametrize(
    ("duty", "absent_hz"), [(0.5, 3000), (0.25, 3000), (0.25, 2000), (0.3, 2000)]
)
def test_a_missing_tone_is_never_a_harmonic(rng, method, duty, absent_hz):
    samples = light(rng, 1e6, 50_000, [1000], [1], duty, noise=0.01)
    flags = demodulate(samples, 1e6, [1000, absent_hz], method=method).flags
    assert flags.tolist() == [0, Flag.TONE_MISSING]


@pytest.mark.parametrize(
    ("duty", "tones_hz"),
    [(0.5, [1000, 3000]), (0.5, [1000, 2000, 4000, 8000]), (None, [1000, 2000, 3000, 4000])],
)
def test_tones_that_are_multiples_of_one_another(rng, duty, tones_hz):
    amplitudes = [1, 0.4, 0.5, 0.2][: len(tones_hz)]
    samples = light(rng, 1e6, 50_000, tones_hz, amplitudes, duty, clock_error=0, noise=0.01)
    result = demodulate(samples, 1e6, tones_hz)
    assert not result.flags.any()
    np.testing.assert_allclose(result.amplitude, amplitudes, rtol=0.02)


@given(
    seeds,
    st.sampled_from([None, 0.5, 0.25]) | st.floats(0.15, 0.85),
    st.sets(st.integers(1, 6), min_size=2, max_size=5),
    st.sampled_from([(1e6, 12_000), (1e6, 50_000), (48e3, 576)]),
    st.booleans(),
)
def test_a_reading_is_right_or_flagged(seed, duty, kilohertz, record, one_is_dark):
    rng, tones_hz = np.random.default_rng(seed), 1e3 * np.array(sorted(kilohertz))
    (rate_hz, count), amplitudes = record, 10 ** rng.uniform(-1, 0, len(tones_hz))
    amplitudes[rng.integers(len(tones_hz))] *= not one_is_dark
    samples = light(rng, rate_hz, count, tones_hz, amplitudes, duty, noise=0.003)
    result = demodulate(samples, rate_hz, tones_hz)
    stated_error = result.amplitude * 10 ** (-result.snr_db / 20)
    right = np.abs(result.amplitude - amplitudes) < np.maximum(0.15 * amplitudes, 4 * stated_error)
    assert (right & (amplitudes > 0) | (result.flags != 0)).all()
    if duty is None:
        np.testing.assert_array_equal(result.flags != 0, amplitudes == 0)


@pytest.mark.parametrize("samples_per_cycle", [3, 4, 5, 6, 8])
def test_a_sine_whose_harmonics_would_alias_onto_it(rng, samples_per_cycle):
    tones_hz = [48e3 / samples_per_cycle]
    result = demodulate(light(rng, 48e3, 576, tones_hz, [1], None, 0, 0.003), 48e3, tones_hz)
    assert result.flags[0] == 0
    assert result.amplitude[0] == pytest.approx(1, rel=0.002)


@pytest.mark.parametrize("samples_per_cycle", [20, 24])
def test_a_square_wave_whose_harmonics_alias_onto_each_other(rng, samples_per_cycle):
    tones_hz = [48e3 / samples_per_cycle]
    result = demodulate(light(rng, 48e3, 4800, tones_hz, [1], 0.5, 0, 0.003), 48e3, tones_hz)
    assert result.flags[0] == 0
    assert result.amplitude[0] == pytest.approx(1, rel=0.06)


def test_a_stronger_harmonic_in_the_band_is_not_taken_for_the_tone(rng):
    samples = light(rng, 2e5, 200_000, [215, 640], [1, 0.1], 0.3, clock_error=0, noise=0.01)
    result = demodulate(samples, 2e5, [215, 640])
    np.testing.assert_allclose(result.frequency_hz, [215, 640], atol=0.1)
    np.testing.assert_allclose(result.amplitude, [1, 0.1], rtol=0.01)


def test_a_weak_tone_two_bins_from_a_strong_one(rng):
    samples = light(rng, 1e5, 1200, [2000, 2170], [1, 0.03], None, noise=1e-3)
    np.testing.assert_allclose(
        demodulate(samples, 1e5, [2000, 2170]).amplitude, [1, 0.03], rtol=0.01
    )


def test_64_tones_that_a_shared_clock_moves_past_their_neighbours(rng):
    tones_hz, amplitudes = np.linspace(10_000, 19_000, 64), rng.uniform(0.1, 1, 64)
    samples = light(rng, 1e5, 10_000, tones_hz * 1.01, amplitudes, None, 0, noise=0.01)
    np.testing.assert_allclose(demodulate(samples, 1e5, tones_hz).amplitude, amplitudes, rtol=0.01)


def test_noise_and_silence_have_no_tones(rng):
    for samples in (np.zeros(1200), *rng.normal(size=(100, 1200))):
        assert (demodulate(samples, 1e5, TONES_HZ).flags == Flag.TONE_MISSING).all()


@pytest.mark.parametrize("count", [1, 7, 50, 1000])
def test_a_record_too_short(rng, count):
    samples = light(rng, 1e6, count, TONES_HZ, AMPLITUDES)
    assert (demodulate(samples, 1e6, TONES_HZ).flags & Flag.TOO_SHORT).all()


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("u1", 0, 255), ("i1", -128, 127), ("u2", 0, 4095), ("i8", 0, 255), ("i2", -32768, 32752)],
)
@pytest.mark.parametrize(("centre", "clipped"), [(0.5, False), (0.9, True), (0.1, True)])
def test_codes_on_a_rail_are_clipped(rng, dtype, low, high, centre, clipped):
    level = centre + light(rng, 1e6, 12_000, [3000], [0.2], None, noise=0.005)
    codes = np.rint(low + (high - low) * level).clip(low, high).astype(dtype)
    assert demodulate(codes, 1e6, [3000]).flags[0] == Flag.CLIPPED * clipped


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("bad", [np.nan, np.inf, 9.9e37])
def test_a_sample_that_is_no_number_makes_a_gap(rng, bad):
    samples = light(rng, 1e6, 12_000, TONES_HZ, AMPLITUDES)
    samples[5000] = bad
    result = demodulate(samples, 1e6, TONES_HZ)
    assert (result.flags == Flag.GAP).all()
    assert np.isnan(result.amplitude).all()


@pytest.mark.parametrize(
    ("samples", "rate_hz", "tones_hz", "cause"),
    [
        ([], 1e3, [100], "no samples"),
        (np.ones((2, 99)), 1e3, [100], "one row"),
        (np.ones(99, complex), 1e3, [100], "real numbers"),
        (np.ones(99), 0, [100], "sample rate"),
        (np.ones(99), 1e3, [], "one or more"),
        (np.ones(99), 1e3, [500], "between 0 and 500"),
        (np.ones(99), 1e3, [np.nan], "nan Hz"),
        (np.ones(99), 1e3, [100, 100], "twice"),
        (np.ones(99), 1e3, np.arange(1, 300), "limit"),
    ],
)
def test_bad_arguments_are_named(samples, rate_hz, tones_hz, cause):
    with pytest.raises(InputError, match=cause):
        demodulate(samples, rate_hz, tones_hz)


def test_the_fft_method_is_the_plain_peak(rng):
    samples = light(rng, 1e5, 1200, TONES_HZ, [1] * 4, None)
    expected = fft_peaks(samples, 1e5, TONES_HZ, np.ones(1200))
    np.testing.assert_allclose(demodulate(samples, 1e5, TONES_HZ, method="fft").amplitude, expected)


@given(seeds, st.sampled_from([48e3, 1e6, 5e6]))
def test_a_decimated_record_demodulates_identically(seed, rate_hz):
    codes, _ = bench_codes(np.random.default_rng(seed), rate_hz, int(0.012 * rate_hz))
    waveform = Waveform(codes, rate_hz, 0.01, -1.0, saturated=True)
    direct = demodulate_waveform(waveform, TONES_HZ)
    np.testing.assert_array_equal(
        demodulate_waveform(decimate(waveform, TONES_HZ), TONES_HZ), direct
    )
    assert (direct.flags & Flag.SATURATED).all()


@given(seeds, st.sampled_from(["u1", "i1"]), st.integers(256, 2000), st.booleans())
def test_8_bit_codes_decimate_as_floats_do(seed, dtype, ratio, at_the_top):
    codes = np.random.default_rng(seed).integers(0, 256, 1_200_001, np.uint8).view(dtype)[1:]
    codes[: 5000 * at_the_top] = np.iinfo(dtype).max
    ours, plain = (decimate(Waveform(s, 2e4 * ratio), [1000]) for s in (codes, codes.astype(float)))
    np.testing.assert_allclose(ours.samples, plain.samples, atol=1e-4)


def test_decimation_keeps_volts_and_times():
    time_s = 0.5 + np.arange(12_000) / 1e6
    slow = decimate(Waveform(time_s, 1e6, 2.0, 1.0, start_s=0.5), TONES_HZ)
    expected = slow.start_s + np.arange(len(slow.samples)) / slow.sample_rate_hz
    assert slow.sample_rate_hz == 1e5
    np.testing.assert_allclose(slow.volts(), 2 * expected + 1, rtol=1e-12)


def test_the_spectrum_is_in_peak_volts():
    samples = np.sin(2 * np.pi * 3000 * np.arange(12_000) / 1e6)
    hz, volts = spectrum(Waveform(samples, 1e6, 0.5, 9.0))
    assert (hz[volts.argmax()], volts.max()) == pytest.approx((3000, 0.5))
