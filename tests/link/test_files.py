import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import signal
from scipy.io import wavfile

from lifilab.core.waveform import Waveform
from lifilab.errors import InputError
from lifilab.link import decode_file, encode_file, fit_probe, probe_waveform, save_profile
from lifilab.link.coding import protect
from lifilab.link.profile import dump_profile, parse_profile
from lifilab.storage import read_waveform
from lifilab.storage.waveforms.writer import write_waveform
from tests.link.channels import LED, RATE_HZ, resampled, slow_led

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def file(tmp_path, rng):
    (tmp_path / "sent.bin").write_bytes(rng.bytes(20_000))
    return tmp_path / "sent.bin"


def encoded(file, profile):
    return np.concatenate(list(encode_file(file, profile)))


def arrives(samples, profile, folder):
    decode_file(Waveform(samples, RATE_HZ), profile, folder / "copy", overwrite=True)
    return (folder / "copy").read_bytes()


@pytest.mark.parametrize(("capture_hz", "suffix"), [(32_000, ".wav"), (44_100, ".csv")])
def test_20_kb_cross_the_slow_led_at_72_kb_a_second(cli, rng, file, tmp_path, capture_hz, suffix):
    def through_the_led(name):
        rate_hz, codes = wavfile.read(tmp_path / f"{name}.wav")
        heard = slow_led(codes / 32_768, rng, ratio=capture_hz / rate_hz)
        path = tmp_path / f"{name}-heard{suffix}"
        if suffix == ".wav":
            wavfile.write(path, capture_hz, heard.astype(np.float32))
        else:
            rows = np.c_[np.arange(len(heard)) / capture_hz, heard]
            np.savetxt(path, rows, "%.9f,%.6f", header="Time,CH1", comments="")
        return path, len(codes) / rate_hz

    def link(*arguments):
        result = cli("link", *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    profile, copy = tmp_path / "profile.toml", tmp_path / "copy"
    link("probe", "--rate", RATE_HZ, "-o", tmp_path / "probe.wav")
    fitted = json.loads(link("fit", through_the_led("probe")[0], "-o", profile, "--json"))
    link("encode", file, "--profile", profile, "-o", tmp_path / "data.wav")
    capture, seconds = through_the_led("data")
    report = json.loads(link("decode", capture, "--profile", profile, "-o", copy, "--json"))

    assert copy.read_bytes() == file.read_bytes()
    assert 8 * 20_000 / seconds >= 72_000
    assert report["ber"] < 3.8e-3
    assert report["clock_ppm"] == pytest.approx(40, abs=1)
    assert (
        sum(fitted["bits"])
        > 0.9 * np.log2(1 + 10 ** ((np.array(fitted["snr_db"]) - 4.2) / 10)).sum()
    )


def test_the_response_and_the_snr_are_the_filters_own(rng):
    light = np.pad(signal.lfilter(*LED, probe_waveform(RATE_HZ)), 1000)
    response = fit_probe(Waveform(light + rng.normal(0, 0.02, len(light)), RATE_HZ))
    gain = np.abs(signal.freqz(*LED, response.frequencies_hz, fs=RATE_HZ)[1])
    snr_db = 20 * np.log10(gain * 0.3 / 0.02 * np.sqrt(256 / 226))
    clear = (response.frequencies_hz > 1000) & (snr_db > 6)
    assert response.bandwidth_hz == pytest.approx(2000, rel=0.03)
    np.testing.assert_allclose(response.gain[clear], gain[clear], rtol=0.1)
    np.testing.assert_allclose(response.snr_db[clear], snr_db[clear], atol=1)
    assert len(response.to_pandas()) == 226


def test_the_curve_is_found_through_ac_coupling_and_the_best_drive_avoids_its_dark_part(rng):
    def curve(drive):
        return np.clip((drive - 0.375) / 0.625, 0, 1)

    light = np.pad(curve((probe_waveform(RATE_HZ) + 1) / 2), 1000)
    heard = -signal.lfilter(*signal.butter(1, 20, "highpass", fs=RATE_HZ), light)
    found = fit_probe(Waveform(heard + rng.normal(0, 1e-3, len(heard)), RATE_HZ)).curve
    np.testing.assert_allclose(found.light, curve(found.drive), atol=0.01)
    bias, swing = found.best_drive()
    assert (bias - swing, bias + swing) == pytest.approx((0.375, 1), abs=0.07)


@pytest.mark.parametrize(
    ("probe_hz", "capture_hz"), [(11_025, 48_000), (2.5e6, 50e6), (48e3, 32e3)]
)
def test_the_probes_rate_is_found_from_the_capture(rng, probe_hz, capture_hz):
    played = np.pad(signal.lfilter(*signal.butter(6, 0.5), probe_waveform(probe_hz)), (30_000, 500))
    heard = resampled(played, 80, capture_hz / probe_hz)
    heard += np.sin(2 * np.pi * 100 * np.arange(len(heard)) / capture_hz)
    response = fit_probe(Waveform(heard + rng.normal(0, 0.03, len(heard)), capture_hz))
    assert (response.rate_hz, response.clock_ppm) == (probe_hz, pytest.approx(80, abs=2))


@pytest.mark.parametrize("modem", ["aco", "ook", "pam8"])
def test_the_other_modems_carry_files_too(rng, file, tmp_path, modem):
    file.write_bytes(rng.bytes(5000))
    heard = Waveform(slow_led(probe_waveform(RATE_HZ, modem), rng), RATE_HZ)
    profile = fit_probe(heard, modem).profile()
    assert arrives(slow_led(encoded(file, profile), rng), profile, tmp_path) == file.read_bytes()


@pytest.mark.parametrize("content", [b"", b"x", bytes(3000), b"\xff" * 700])
def test_short_and_monotonous_files_arrive(rng, file, slow_profile, tmp_path, content):
    file.write_bytes(content)
    assert arrives(slow_led(encoded(file, slow_profile), rng), slow_profile, tmp_path) == content


def test_a_loop_is_decoded_from_any_point_and_its_repeat_mends_a_dropout(
    rng, file, slow_profile, tmp_path
):
    profile = slow_profile.model_copy(update={"frame_samples": 20_000})
    loop = encoded(file, profile)
    heard = slow_led(np.tile(loop, 3)[33_333 : 33_333 + 2 * len(loop)], rng)
    heard[30_000:36_000] = 0
    assert arrives(heard, profile, tmp_path) == file.read_bytes()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda samples: samples[:50_000], "only [0-9,]+ of 20,000 bytes.*lacks the rest"),
        (
            lambda samples: np.delete(samples, np.s_[30_000:30_100]),
            "too many errors.*link is worse",
        ),
        (
            lambda samples: samples.clip(-0.1, 0.1),
            "too many errors.*the capture is clipped",
        ),
        (lambda samples: samples[::-1], "no whole frame"),
        (lambda samples: samples[:10], "no whole frame"),
    ],
)
def test_a_spoilt_capture_fails_and_writes_nothing(
    rng, file, slow_profile, tmp_path, spoil, message
):
    profile = slow_profile.model_copy(update={"frame_samples": 20_000})
    with pytest.raises(InputError, match=message):
        arrives(spoil(slow_led(encoded(file, profile), rng)), profile, tmp_path)
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(("rate_hz", "message"), [(32, "too slow"), (32e9, "no whole frame")])
def test_a_rate_in_the_wrong_unit_is_refused(rng, slow_profile, tmp_path, rate_hz, message):
    with pytest.raises(InputError, match=message):
        decode_file(Waveform(rng.normal(size=50_000), rate_hz), slow_profile, tmp_path / "copy")


def test_a_missing_file_is_not_blamed_on_the_output(slow_profile, tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        write_waveform(tmp_path / "x.wav", encode_file(tmp_path / "absent", slow_profile), RATE_HZ)


def test_a_band_that_is_all_left_to_tones_is_named():
    response = fit_probe(Waveform(probe_waveform(RATE_HZ), RATE_HZ))
    with pytest.raises(InputError, match="too little band is left above 20000 Hz"):
        response.profile(low_hz=20_000)


def test_damage_that_the_code_cannot_see_fails_the_checksum(
    rng, file, slow_profile, tmp_path, monkeypatch
):
    def damaged(packet, bits):
        return protect(packet[:-1] + bytes([packet[-1] ^ 1]), bits)

    monkeypatch.setattr("lifilab.link.transfer.protect", damaged)
    with pytest.raises(InputError, match="checksum"):
        arrives(slow_led(encoded(file, slow_profile), rng), slow_profile, tmp_path)
    assert list(tmp_path.iterdir()) == [file]


def test_memory_does_not_grow_with_the_capture(rng, file, tmp_path):
    profile = fit_probe(Waveform(probe_waveform(RATE_HZ), RATE_HZ)).profile(1e-5)
    peaks = []
    for size in (150_000, 1_500_000):
        file.write_bytes(rng.bytes(size))
        write_waveform(tmp_path / "long.npy", encode_file(file, profile), RATE_HZ, overwrite=True)
        tracemalloc.start()
        capture = read_waveform(tmp_path / "long.npy", rate_hz=RATE_HZ)
        decode_file(capture, profile, tmp_path / "copy", overwrite=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (tmp_path / "copy").read_bytes() == file.read_bytes()
    assert peaks[1] < peaks[0] + 2e6


def test_version_1_profiles_and_waveforms_still_decode(tmp_path):
    capture = read_waveform(FIXTURES / "link-v1.wav")
    decode_file(capture, FIXTURES / "link-v1.toml", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == b"Sent over light.\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "upgrade lifilab"),
        ("index = 6\n", "index = 5\n", "must rise"),
        ("bits = 8", "bits = 13", "bits"),
        ('"dco"', '"aco"', "odd"),
        ("bias = 0.5", "bias = 0.8", "outside 0 to 1"),
    ],
)
def test_a_wrong_profile_is_refused(slow_profile, old, new, message):
    assert parse_profile(dump_profile(slow_profile)) == slow_profile
    with pytest.raises(InputError, match=message):
        parse_profile(dump_profile(slow_profile).replace(old, new))


def test_commands_refuse_to_replace_their_inputs_or_to_fit_noise(cli, rng, slow_profile, tmp_path):
    noise, profile = tmp_path / "noise.wav", tmp_path / "profile.toml"
    write_waveform(noise, [rng.uniform(-1, 1, 90_000)], RATE_HZ)
    save_profile(slow_profile, profile)
    assert "no whole dco probe" in cli("link", "fit", noise, "-o", tmp_path / "new.toml").stderr
    assert cli("link", "encode", noise, "--profile", profile, "-o", noise, "--force").returncode
    assert "TOML" in cli("link", "decode", noise, "--profile", noise, "-o", tmp_path / "x").stderr
    assert sorted(tmp_path.iterdir()) == [noise, profile]


@pytest.mark.parametrize("suffix", [".wav", ".csv", ".npy"])
def test_written_waveforms_read_back(rng, tmp_path, suffix):
    pieces = rng.uniform(-1, 1, (3, 500))
    assert write_waveform(tmp_path / f"w{suffix}", pieces, 48_000) == 1500
    read = read_waveform(tmp_path / f"w{suffix}", rate_hz=48_000 if suffix == ".npy" else None)
    assert read.sample_rate_hz == pytest.approx(48_000)
    np.testing.assert_allclose(read.volts(), pieces.ravel(), atol=1e-4)


# ALSA's file plugin stands in for the cable: one device keeps what is played, and one replays it.
ASOUNDRC = """
pcm.led {{ type file; slave.pcm null; file "{0}"; format raw; hint.show on }}
pcm.diode {{ type file; slave.pcm null; file "/dev/null"; infile "{0}"; format raw; hint.show on }}
"""
PLAY_AND_RECORD = """
import sys
import numpy as np
from scipy.io import wavfile
try:
    import sounddevice
    sounddevice.query_devices("diode")
except (ImportError, OSError, ValueError):
    sys.exit(77)
rate_hz, codes = wavfile.read("sent.wav")
with sounddevice.OutputStream(rate_hz, device="led", channels=1, dtype="int16") as stream:
    stream.write(np.pad(codes, (5000, 30_000)))
with sounddevice.InputStream(rate_hz, device="diode", channels=1, dtype="int16") as stream:
    wavfile.write("heard.wav", rate_hz, stream.read(len(codes) + 10_000)[0])
"""


def test_a_file_goes_through_portaudio(file, slow_profile, tmp_path):
    write_waveform(tmp_path / "sent.wav", encode_file(file, slow_profile), RATE_HZ)
    (tmp_path / "cable.raw").write_bytes(bytes(1_000_000))
    (tmp_path / ".asoundrc").write_text(ASOUNDRC.format(tmp_path / "cable.raw"))
    private = os.environ | {"HOME": str(tmp_path)}
    ended = subprocess.run([sys.executable, "-c", PLAY_AND_RECORD], cwd=tmp_path, env=private)
    if ended.returncode == 77:
        pytest.skip("this needs sounddevice, and PortAudio on ALSA")
    decode_file(read_waveform(tmp_path / "heard.wav"), slow_profile, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == file.read_bytes()
