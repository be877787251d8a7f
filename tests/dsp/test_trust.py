"""A reading is right, flagged, or as doubtful as it says."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.io import wavfile

from benchmarks import hard_records
from benchmarks.hard_records import CASES, trial
from benchmarks.signals import TONES_HZ, light
from lifilab.cli.demod import demod
from lifilab.core.flags import Flag
from lifilab.dsp import demodulate
from lifilab.errors import InputError
from lifilab.rig.files import load_rig, save_rig
from lifilab.rig.tones import TonePlanner, signal_tones_hz
from lifilab.storage import read_table

AMPLITUDES = np.array([1, 0.2, 0.5, 0.3])


@pytest.fixture
def rng():
    return np.random.default_rng(8)


@pytest.mark.parametrize("case", CASES)
def test_few_readings_are_sure_and_wrong(case):
    records = 15 if "sixteen" in case.__name__ else 100
    *_, wrong = trial(demodulate, case, records, seed=2)
    assert wrong.mean() <= 0.01


def test_clean_records_stay_unflagged_and_tight():
    error, stated, flagged, _ = trial(demodulate, hard_records.clean, 100, seed=2)
    assert flagged.mean() < 0.005
    assert np.median(error) < np.median(stated) < 0.002


@pytest.mark.parametrize("speed", [1.03, 0.95, 5000 / 4100])
def test_tones_beyond_the_clocks_tolerance_are_missing(rng, speed):
    samples = light(rng, 1e6, 12_000, speed * TONES_HZ, AMPLITUDES, clock_error=0, noise=0.01)
    assert (demodulate(samples, 1e6, TONES_HZ).flags == Flag.TONE_MISSING).all()


def test_an_unlisted_neighbour_is_not_the_tone(rng):
    samples = light(rng, 250e3, 800, [1000], [0.2], None, noise=0.005)
    assert demodulate(samples, 250e3, [1500]).flags[0] == Flag.TONE_MISSING


@pytest.mark.parametrize(("lamp_hz", "duty"), [(3130, None), (3130, 0.5), (2830, 0.3)])
def test_a_foreign_lamp_is_fitted_and_left_out(rng, lamp_hz, duty):
    samples = light(rng, 1e6, 12_000, TONES_HZ, AMPLITUDES, clock_error=0, noise=0.003)
    samples += light(rng, 1e6, 12_000, [lamp_hz], [0.4], duty, clock_error=0)
    result = demodulate(samples, 1e6, TONES_HZ)
    assert not result.flags.any()
    np.testing.assert_allclose(result.amplitude, AMPLITUDES, rtol=0.04)


def test_a_doubtful_amplitude_is_kept_with_its_doubt(rng):
    samples = light(rng, 1e6, 12_000, [1000, 2000], [0.3, 1], 0.25, clock_error=0, noise=0.003)
    result = demodulate(samples, 1e6, [1000, 2000])
    assert not result.flags.any()
    assert abs(result.amplitude[1] - 1) < 2 * 10 ** (-result.snr_db[1] / 20) < 1


@pytest.mark.parametrize("duty", [None, 0.5])
def test_a_soft_limit_shows_in_how_it_mixes_the_tones(rng, duty):
    samples = light(rng, 1e6, 50_000, TONES_HZ, AMPLITUDES, duty, noise=0.003)
    squashed = -np.logaddexp(-5 * samples, -5 * 0.7) / 5 + rng.normal(0, 0.003, len(samples))
    assert not demodulate(samples, 1e6, TONES_HZ).flags.any()
    assert (demodulate(squashed, 1e6, TONES_HZ).flags & Flag.SATURATED).all()


@pytest.mark.parametrize("noise", [0, 0.2, 0.5, 2])
@pytest.mark.parametrize("tones", [1, 4])
def test_a_square_waves_own_flat_top_is_not_clipping(rng, noise, tones):
    for rate_hz, duty in ((1e6, 0.5), (1e6, 0.8), (48e3, 0.5)):
        wave = light(
            rng, rate_hz, 9600, TONES_HZ[:tones], 30 * AMPLITUDES[:tones], duty, noise=noise
        )
        assert not demodulate(0.004 * np.rint(wave), rate_hz, TONES_HZ[:tones]).flags.any()


def test_demod_reads_each_detector_and_each_shared_signal(rng, tmp_path):
    lamps = [
        {"name": name, "signal": signal, "tone_hz": tone_hz, "position_m": (x, 0, 2)}
        for name, signal, tone_hz, x in (
            ("a", "A", 2200, 0),
            ("b", "B", 3000, 1),
            ("c", "A", 2200, 2),
        )
    ]
    detectors = [{"name": "left", "channel": 2}, {"name": "right", "channel": 1}]
    rig = load_rig("mmbp-cell").with_changes(leds=lamps, modulators=[], detectors=detectors)
    save_rig(rig, tmp_path / "rig.toml")
    tracks = [light(rng, 48e3, 4800, [2200, 3000], [a, 0.1], None, noise=0.01) for a in (0.2, 0.4)]
    wavfile.write(tmp_path / "in.wav", 48_000, np.transpose(tracks).astype(np.float32))
    demod(tmp_path / "in.wav", rig=str(tmp_path / "rig.toml"), output=tmp_path / "out.csv")
    table = read_table(tmp_path / "out.csv").select(rig.columns)
    assert table.rss[0] == pytest.approx([0.4, 0.1, 0.2, 0.1], rel=0.02)
    assert np.all(table.snr_db > 40)

    assert signal_tones_hz(rig.layout()) == [2200, 3000]
    with pytest.raises(InputError, match="signal A have both 2200 and 2300"):
        signal_tones_hz(replace(rig.layout(), tones_hz=np.array([2200.0, 3000, 2300])))


def test_harmonics_do_not_alias_behind_a_sound_cards_filter():
    pair = ["a", "b"], [9000, 3000 + 10], [0.5, 0.25]  # The fifth of 9 kHz would fold to 3 kHz.
    aliases = [c for c in TonePlanner(48e3, 0.02).conflicts(*pair) if "aliases" in c]
    filtered = TonePlanner(48e3, 0.02, filtered=True)
    assert aliases
    assert not [c for c in filtered.conflicts(*pair) if "aliases" in c]
    assert "cut off" in filtered.conflicts(["a"], [22_500], [0.5])[0]


@pytest.mark.parametrize("window", [576, 960])
def test_no_alias_is_feared_where_a_filter_removed_it(rng, window):
    # Unfiltered, the ninth harmonic of 5,000 Hz would fold onto 3,000 Hz, and outweigh it.
    amplitudes = [0.3, 0.1, 0.3, 1]
    fast = light(rng, 48e3 * 200, 200 * 4800, TONES_HZ, amplitudes, clock_error=0)
    samples = np.fft.irfft(np.fft.rfft(fast)[:2200], 4800) / 200 + rng.normal(0, 0.002, 4800)
    result = demodulate(samples[:window], 48e3, TONES_HZ)
    assert not result.flags.any()
    assert result.snr_db.min() > 40
    np.testing.assert_allclose(result.amplitude, amplitudes, rtol=0.01)
