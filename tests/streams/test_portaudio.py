"""Through real PortAudio. A busy machine may add gaps, so each test waits for what it needs."""

import subprocess
import sys

import numpy as np
import pytest

import lifilab
from lifilab.bench.doctor.examination import examine
from lifilab.errors import InstrumentError
from lifilab.hardware.streams.portaudio import list_cards

RATE_HZ = 48_000
TIME_S = np.arange(RATE_HZ) / RATE_HZ
STEREO = [{"name": "left", "channel": 1}, {"name": "right", "channel": 2}]


@pytest.fixture
def listening(card_rig):
    lamps = [led.model_dump() | {"channel": None} for led in card_rig.leds[:2]]
    scope = {"address": "PULSE", "probe": 1}
    return card_rig.with_changes(leds=lamps, modulators=(), detectors=STEREO, scope=scope)


@pytest.fixture
def looped(card_rig, listening):
    """Two LEDs, each of which is a wire from an output to an input."""
    leds = [led.model_dump() for led in card_rig.leds[:2]]
    return listening.with_changes(leds=leds, modulators=[{"driver": "soundcard", "port": "pulse"}])


def tones(levels, speed=1):
    """A second of (samples, 2), from a level for each channel and tone."""
    sines = np.sin(2 * np.pi * np.outer(np.rint(np.multiply([4100, 3000], speed)), TIME_S))
    noise = np.random.default_rng(0).normal(0, 1e-4, (2, RATE_HZ))
    return (levels @ sines + noise).T.astype(np.float32)


def first(bench, wanted, frames=1500):
    return next(frame for frame in bench.frames(frames) if wanted(frame))


def is_clean(frame):
    return not frame.flags.any()


def test_two_channels_arrive_bit_for_bit_and_come_back_after_an_unplugging(pulse, listening):
    played = tones(levels := np.array([[0.3, 0.1], [0.05, 0.2]]))
    pulse.repeat(played)
    assert "pulse" in list_cards()
    with lifilab.Bench(listening) as bench:
        frames = [first(bench, is_clean), *bench.frames(30)]
        pulse.stop()
        gap = first(bench, lambda _: bench.fault)
        pulse.start()
        pulse.repeat(played)
        later = first(bench, is_clean)
    assert np.isnan(gap.rss).all()
    assert frames[-1].time_s < gap.time_s < later.time_s
    assert np.median([frame.rss for frame in filter(is_clean, frames)], 0) == pytest.approx(
        levels.ravel(), rel=1e-3
    )
    twice, exact = np.tile(played, (2, 1)), 0
    for frame in filter(is_clean, frames):
        window = np.transpose([waveform.samples for waveform in frame.waveforms])
        exact += window.tobytes() in twice.tobytes()
    assert exact > 20


def test_outputs_play_each_leds_tone_or_any_waveform(pulse, looped):
    drive = np.random.default_rng(0).random(500)
    sent = (2 * drive - 1).astype(np.float32).tobytes()
    with lifilab.Bench(looped) as bench:
        frame = first(bench, lambda frame: not frame.flags[[0, 3]].any())
        # A square wave's fundamental is 4 / pi, times 0.9 over the 1.18 of its ringing.
        assert frame.rss == pytest.approx([0.97, 0, 0, 0.97], abs=0.02)
        assert bench.lights.play("L2", drive, RATE_HZ) == RATE_HZ
        first(bench, lambda frame: frame.waveforms and sent in frame.waveforms[1].samples.tobytes())


@pytest.mark.parametrize("ending", ["bench.close(); input()", "import os; os._exit(1)"])
def test_the_output_is_silent_however_a_run_ends(ending, pulse, looped, listening, tmp_path):
    lifilab.save_rig(looped, path := tmp_path / "rig.toml")
    script = f"import lifilab, sys; bench = lifilab.Bench(sys.argv[1]); input(); {ending}"
    with (
        subprocess.Popen([sys.executable, "-c", script, path], stdin=subprocess.PIPE) as run,
        lifilab.Bench(listening) as bench,
    ):
        try:
            first(bench, lambda frame: frame.rss[3] > 0.5, 5000)
            run.stdin.write(b"\n")
            run.stdin.flush()
            for _ in range(5):
                first(
                    bench, lambda f: f.waveforms and not any(w.samples.any() for w in f.waveforms)
                )
        finally:
            run.kill()


def test_the_doctor_finds_a_wrong_rate(pulse, listening, monkeypatch):
    monkeypatch.setattr("lifilab.bench.doctor.stream._WATCH_S", 1.0)
    pulse.repeat(tones(np.full((2, 2), 0.2), speed=48 / 44.1))
    with lifilab.Bench(listening) as bench:
        first(bench, lambda frame: frame.waveforms and frame.waveform.samples.any())
    assert any("seems to be wrong: about 44," in f.message for f in examine(listening).findings)


def test_the_doctor_finds_a_real_noise_suppressor(pulse, looped, monkeypatch):
    def load(module):
        return subprocess.run(["pactl", "load-module", *module.split(" ")], check=False).returncode

    speex = "source_master=light.monitor sink_master=unused aec_method=speex aec_args=agc=0"
    load("module-null-sink sink_name=unused")
    if load(f"module-echo-cancel source_name=voice rate={RATE_HZ} {speex}"):
        pytest.skip("this PulseAudio lacks Speex's filters")
    monkeypatch.setenv("PULSE_SOURCE", "voice")
    subprocess.run(["pactl", "set-sink-volume", "light", "0.05"], check=True)
    pulse.repeat(np.random.default_rng(0).normal(0, 3e-3, (RATE_HZ, 2)))
    findings = examine(looped.with_changes(detectors=())).findings
    if any("too busy" in finding.message or "gaps" in finding.message for finding in findings):
        pytest.skip("this machine is too busy to play without a break")
    assert any(f.level == "error" and "noise suppression" in f.message for f in findings)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"address": "pulse 9"}, "no sound input is named.*'pulse'"),
        ({"channel": 40}, "no input 40"),
    ],
)
def test_a_wrong_name_or_channel_is_named(changes, message, pulse, listening):
    with pytest.raises(InstrumentError, match=message):
        lifilab.Bench(listening.with_changes(scope=changes, detectors=()))
