import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from lifilab.core.waveform import Waveform
from lifilab.link import Ofdm, Pam, load_bits, score
from lifilab.link.constellations import bits_of, levels_of
from lifilab.link.report import ErrorCount
from tests.link.channels import RATE_HZ, gray_pam_ber, resampled

MODEMS = {
    "dco": Ofdm.uniform(RATE_HZ, 4),
    "aco": Ofdm.uniform(RATE_HZ, 4, aco=True),
    "ook": Pam(RATE_HZ, 1, 8000),
    "pam4": Pam(RATE_HZ, 2, 8000),
}


def random_bits(rng, count):
    return rng.integers(0, 2, count, np.uint8)


# The last number is the SNR that noise of unit variance leaves: the waveform's power, over the
# share of the band that the symbols take.
@pytest.mark.parametrize(
    ("modem", "levels", "snr_db", "unit_snr"),
    [
        (Pam(RATE_HZ, 1), 2, 8, 1 / 0.5),
        (Pam(RATE_HZ, 2), 4, 15.5, 5 / 9 / 0.5),
        (Ofdm.uniform(RATE_HZ, 2), 2, 8.5, 0.3**2 * 256 / 226),
        (Ofdm.uniform(RATE_HZ, 6), 8, 22, 0.3**2 * 256 / 226),
        (MODEMS["aco"], 4, 15.5, 0.3**2 * 256 / 113),
    ],
)
def test_ber_in_white_noise_is_within_a_third_of_a_decibel_of_the_closed_form(
    rng, modem, levels, snr_db, unit_snr
):
    bits, snr = random_bits(rng, modem.frame_sizes[-1]), 10 ** (snr_db / 10)
    samples = np.pad(modem.modulate(bits), 500, "mean")
    heard = samples + rng.normal(0, np.sqrt(unit_snr / snr), len(samples))
    [frame] = modem.receive(Waveform(heard, RATE_HZ))
    report = score(modem, frame, bits)
    low, high = report.errors.interval
    assert high > gray_pam_ber(levels, snr)
    assert low < gray_pam_ber(levels, snr / 10**0.033)
    assert report.evm == pytest.approx(snr**-0.5, rel=0.04)


@pytest.mark.parametrize("name", MODEMS)
@pytest.mark.parametrize(("ppm", "ratio"), [(100, 1), (-100, 3.7)])
def test_frames_are_found_inverted_ac_coupled_under_flicker_on_another_clock(rng, name, ppm, ratio):
    modem = MODEMS[name]
    bits = random_bits(rng, modem.frame_sizes[min(40, len(modem.frame_sizes) - 1)])
    light = np.pad(np.tile(modem.modulate(bits), 2), (4321, 300), "mean")
    light = light + np.cos(2 * np.pi * 100.2 * np.arange(len(light)) / RATE_HZ)
    coupled = signal.lfilter(*signal.butter(1, 20, "highpass", fs=RATE_HZ), light)
    heard = -resampled(coupled, ppm, ratio)
    capture = Waveform(heard + rng.normal(0, 0.01, len(heard)), RATE_HZ * ratio)
    reports = [score(modem, frame, bits) for frame in modem.receive(capture)]
    assert [report.errors.wrong for report in reports] == [0, 0]
    assert reports[0].clock_ppm == pytest.approx(ppm, abs=5)


@pytest.mark.parametrize("name", ["dco", "ook"])
def test_noise_silence_and_tones_hold_no_frame(rng, name):
    tone = np.sin(0.3 * np.arange(60_000))
    samples = np.concatenate([np.zeros(20_000), rng.normal(size=100_000), tone, np.ones(20_000)])
    assert not list(MODEMS[name].receive(Waveform(samples, RATE_HZ)))


def test_aco_is_one_sided_with_nothing_but_clipping_on_even_subcarriers(rng):
    modem = MODEMS["aco"]
    light = modem.modulate(random_bits(rng, modem.frame_sizes[9])).reshape(-1, 544)[:, 32:] + 1
    assert light.min() == 0
    assert (light[:, :256] * light[:, 256:]).max() < 1e-5


@given(st.data())
def test_any_loading_and_length_comes_back_from_a_clean_link(data):
    rng = np.random.default_rng(data.draw(st.integers(0, 1000)))
    subcarriers = np.sort(rng.choice(np.arange(30, 220), data.draw(st.integers(60, 190)), False))
    bits_per_symbol = rng.integers(1, 7, len(subcarriers))
    modem = Ofdm(RATE_HZ, subcarriers, bits_per_symbol, 2.0**bits_per_symbol)
    bits = random_bits(rng, data.draw(st.sampled_from(modem.frame_sizes[:12])))
    samples = np.pad(modem.modulate(bits), data.draw(st.integers(0, 9000)))
    [frame] = modem.receive(Waveform(samples, RATE_HZ))
    np.testing.assert_array_equal(frame.bits, bits)


@pytest.mark.parametrize("width", [1, 2, 3, 6])
def test_neighbouring_levels_differ_in_one_bit(width):
    levels = np.arange(1 - 2**width, 2**width, 2, dtype=np.float32)[:, None]
    bits = bits_of(levels, np.array([width]))
    assert (np.abs(np.diff(bits.reshape(-1, width).astype(int), axis=0)).sum(axis=1) == 1).all()
    np.testing.assert_array_equal(levels_of(bits, np.array([width])), levels)


@pytest.mark.parametrize(
    ("top_db", "bottom_db"), [(36, 10), (25, 25), (15, 15), (18, -5), (10, 10)]
)
def test_loading_reaches_nine_tenths_of_the_gap_rate_within_the_power_budget(top_db, bottom_db):
    snr = 10 ** (np.linspace(top_db, bottom_db, 200) / 10)
    bits, power = load_bits(snr)
    assert bits.sum() >= 0.9 * np.log2(1 + snr / 10**0.42).sum()
    assert power.mean() == pytest.approx(1)
    square = (bits > 0) & (bits % 2 == 0)
    loaded = zip(bits[square], (snr * power)[square], strict=True)
    assert max(gray_pam_ber(2 ** (count // 2), each) for count, each in loaded) < 2.1e-3


@pytest.mark.parametrize(("wrong", "bits"), [(0, 1000), (7, 50_000), (20, 20)])
def test_the_interval_is_clopper_and_pearsons(wrong, bits):
    expected = stats.binomtest(wrong, bits).proportion_ci(method="exact")
    assert ErrorCount(wrong, bits).interval == pytest.approx(tuple(expected), rel=1e-5)
