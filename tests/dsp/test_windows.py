import numpy as np
import pytest

from lifilab.core.flags import Flag
from lifilab.core.waveform import Waveform
from lifilab.dsp.demodulation import demodulate
from lifilab.dsp.windows import demodulate_windows
from lifilab.errors import InputError
from lifilab.storage.tables.csv_tables import read_leds
from lifilab.storage.waveforms.reader import read_waveform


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
