"""Benches on a simulated sound card and a simulated logger."""

import json
from contextlib import closing

import numpy as np
import pytest

import lifilab
from lifilab.bench.doctor.examination import examine
from lifilab.core.flags import Flag
from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.source import open_source
from lifilab.hardware.streams.sound_card import pulse_train
from lifilab.sim.faults import Faults
from lifilab.sim.server import LoopbackServer
from lifilab.sim.serving import ServedBench

TWO = [{"name": "a", "channel": 2, "offset_m": (0.2, 0, 0)}, {"name": "b", "channel": 1}]


def take(bench, count):
    return list(bench.frames(count, paced=False))


def is_gap(frame):
    return (frame.flags & Flag.GAP).all()


def errors_of(rig):
    return [finding.message for finding in examine(rig).findings if finding.level == "error"]


@pytest.mark.parametrize("kind", ["card", "samples", "volts", "rss"])
def test_rss_follows_a_moving_receiver_on_each_channel(kind, card_rig, logger_rig):
    lamps = [led.model_dump() | {"channel": None} for led in card_rig.leds]
    rig = {
        "card": card_rig.with_changes(leds=lamps, modulators=()),
        "samples": logger_rig,
        "volts": logger_rig.with_changes(scope={"probe": 1, "counter": None}),
        "rss": logger_rig.with_changes(scope={"lines": "rss"}),
    }[kind].with_changes(detectors=TWO)
    with lifilab.Bench(rig) as bench:
        bench.scene.walk()
        frames = take(bench, 40)
        motion = bench.scene.motion([frame.time_s for frame in frames])
        true = bench.scene.mean_rss(motion.position_m, headings_rad=motion.heading_rad)
    assert np.ptp(np.log(true), axis=0).max() > 0.2
    assert np.median(np.abs([frame.rss for frame in frames] / true - 1)) < 0.02
    assert np.diff([frame.time_s for frame in frames]) == pytest.approx(rig.scope.frame_s, rel=0.01)
    assert not any(map(is_gap, frames))


def test_a_break_in_the_output_before_the_first_frame_costs_no_frame(card_rig):
    with lifilab.Bench(card_rig) as bench:
        output = bench.twins.cards["modulator main"]
        output.unplug()
        output.plugged_in = True
        assert not bench.capture().flags.any()


def test_a_cards_outputs_drive_the_leds_and_fall_silent(card_rig):
    with lifilab.Bench(card_rig) as bench:
        lit = bench.capture()
        bench.lights.set("L3", on=False)
        one_off = bench.capture()
    assert not lit.flags.any()
    assert (one_off.flags != 0).tolist() == [False, False, True, False]
    after = lifilab.demodulate(bench.scene.stream_volts(4800, 48e3)[0], 48e3, card_rig.tones_hz)
    assert (after.rss < lit.rss / 30).all()


@pytest.mark.parametrize("duty", [0.5, 0.25])
def test_a_cards_tone_is_a_square_wave_with_nothing_to_alias(duty):
    wave = pulse_train(4800, 300, duty)
    lines = np.abs(np.fft.rfft(wave))
    assert np.abs(wave).max() == pytest.approx(0.9)
    assert lines[900] / lines[300] == pytest.approx(1 / 3)
    assert np.delete(lines, np.arange(300, 2200, 300)).max() < 1e-9


def test_an_unplugged_card_makes_gaps_and_comes_back(card_rig):
    with lifilab.Bench(card_rig) as bench:
        frames = take(bench, 3)
        for card in bench.twins.cards.values():
            card.unplug()
        frames += take(bench, 3)
        assert is_gap(frames[-1])
        for card in bench.twins.cards.values():
            card.plugged_in = True
        frames += take(bench, 4)
    assert frames[-1].rss == pytest.approx(frames[0].rss, rel=0.05)
    assert (np.diff([frame.time_s for frame in frames]) > 0).all()


def test_an_overflow_is_one_gap_and_too_much_gain_is_flagged(card_rig):
    with lifilab.Bench(card_rig) as bench:
        take(bench, 3)
        bench.scene.advance(0.0031)
        assert sum(map(is_gap, take(bench, 4))) == 1
    with lifilab.Bench(card_rig.with_changes(scope={"probe": 0.001})) as bench:
        assert (bench.capture().flags & Flag.CLIPPED).all()


def test_a_spoiled_wire_gives_gaps_and_no_wrong_reading(logger_rig):
    faults = Faults(0.2, ("silence", "late", "cut", "insert", "overwrite", "reboot"))
    with lifilab.Bench(logger_rig, faults=faults) as bench:
        frames = take(bench, 120)
        true = bench.scene.mean_rss(frames[0].truth_m)
    good = [frame.rss for frame in frames if not frame.flags.any()]
    assert len(faults.injected) == 6
    assert 50 < len(good) < 115
    assert np.abs(good / true - 1).max() < 0.1


@pytest.mark.parametrize("cut", [lambda code: code[:-1], lambda code: code + code[1:]])
def test_a_cut_number_that_still_reads_as_one_is_a_gap(cut, logger_rig):
    rig = logger_rig.with_changes(scope={"counter": None}, simulation={"ambient_v": 1.0})
    with lifilab.Bench(rig) as bench:
        take(bench, 2)
        bench.twins.devices["scope"].send(cut(b"1408") + b"\r\n")
        assert sum(map(is_gap, take(bench, 4))) == 1


def test_a_served_logger_is_reopened_after_a_restart(logger_rig, tmp_path):
    with ServedBench(logger_rig, tmp_path / "served.toml"):
        bench = lifilab.Bench(tmp_path / "served.toml")
    with closing(bench):
        while not bench.fault:
            assert len(bench.capture().rss) == 4
        with ServedBench(logger_rig, tmp_path / "served.toml"):
            assert any(not frame.flags.any() for frame in bench.frames(200))


@pytest.mark.parametrize(
    ("text", "changes", "message"),
    [
        (b"\xfe\x80 ready\r\n" * 9, {}, "printed '.*ready'; check scope.baud"),
        (b"512\r\n" * 30, {"channel": 2}, "uses channel 2, but .* hold only 1"),
        (b"1,2,3\r\n" * 30, {"lines": "rss"}, "printed '1,2,3'.* holds 4 numbers"),
    ],
)
def test_a_logger_that_prints_the_wrong_thing_is_refused(text, changes, message, logger_rig):
    class Printer:
        def connect(self):
            return text

    with LoopbackServer(Printer()) as server, pytest.raises(InstrumentError, match=message):
        scope = {"address": server.serial_url, "timeout_s": 0.5, "counter": None, **changes}
        open_source(logger_rig.with_changes(scope=scope))


@pytest.mark.parametrize(
    ("flaw", "cause"),
    [
        ({}, None),
        ({"card_gain_control": True}, "as under automatic gain control"),
        ({"card_noise_suppression": True}, "as under noise suppression"),
        ({"stream_rate_error": 44.1 / 48 - 1}, "about 44,1"),
    ],
)
def test_the_doctor_finds_what_a_card_does_to_light(flaw, cause, card_rig):
    errors = errors_of(card_rig.with_changes(simulation=flaw))
    assert cause in errors[0] if cause else errors == []


def test_the_doctor_finds_gain_control_that_is_too_quick_to_watch(card_rig, monkeypatch):
    monkeypatch.setattr("lifilab.sim.streams.card._GAIN_CONTROL_S", 1e-3)
    rig = card_rig.with_changes(
        scope={"probe": 0.01}, simulation={"card_gain_control": True, "flicker_depth": 0}
    )
    assert any("when the other LEDs are lit" in error for error in errors_of(rig))


def test_the_doctor_finds_a_loggers_true_rate(logger_rig):
    errors = errors_of(logger_rig.with_changes(simulation={"stream_rate_error": -0.3}))
    assert "about 5,600 samples come in a second" in errors[0]


@pytest.mark.parametrize("lines", ["samples", "rss"])
def test_every_command_runs_on_a_logger(lines, logger_rig, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lifilab.save_rig(logger_rig.with_changes(scope={"lines": lines}), "rig.toml")
    (tmp_path / "plan.toml").write_text('rig = "rig.toml"\nreadings = 3\n[points]\ngrid = 3\n')
    for command in (
        "doctor --rig rig.toml --save-traffic traffic.jsonl",
        "campaign plan.toml -o survey.h5",
        "train survey.h5 --method trilateration -o model.h5",
        "record --rig rig.toml --frames 3 -o still.h5",
        "live --model model.h5 --frames 10 --unpaced -o walk.h5",
        "replay walk.h5 --model model.h5 --json",
    ):
        result = cli(*command.split())
        assert result.returncode == 0, result.stderr
    found = [[fix["x"], fix["y"]] for fix in map(json.loads, result.stdout.splitlines())]
    true = lifilab.load_data("walk.h5").readings.positions_m[:, :2]
    assert np.abs(found - true).max() < 0.3
    assert "cannot be replayed" in cli("doctor", "--replay", "traffic.jsonl").stderr


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('[scope]\ndriver = "serial"', "needs sample_rate_hz"),
        ('[scope]\nlines = "rss"', "are for driver"),
        ('[scope]\ndriver = "soundcard"\nframes_per_record = 2', "a stream has no records"),
        ('[scope]\ndriver = "soundcard"\nsample_rate_hz = 1e8', "past the limit"),
        ('[[modulator]]\ndriver = "soundcard"\nsafe_state = "on"', "falls silent"),
    ],
)
def test_settings_that_a_stream_cannot_keep_are_refused(table, message, tmp_path):
    room = '[room]\nsize_m = [1, 1, 1]\n[[led]]\nname = "A"\nposition_m = [0, 0, 1]\n'
    (tmp_path / "rig.toml").write_text(room + table)
    with pytest.raises(InputError, match=message):
        lifilab.load_rig(tmp_path / "rig.toml")
