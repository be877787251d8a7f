import json

import numpy as np
import pytest

import lifilab
from lifilab.bench.doctor.examination import examine
from lifilab.rig.files import load_rig, save_rig
from lifilab.sim.instruments import SimulatedInstruments
from lifilab.sim.scene import Scene


def problems(report):
    return [(f.level, f.subject, f.message) for f in report.findings if f.level != "ok"]


def examine_as_real(rig, scene):
    """The doctor knows only `rig`. The scene's own rig may differ from it."""
    with SimulatedInstruments(rig, scene) as served:
        return examine(served.rig)


@pytest.mark.parametrize("name", ["mmbp-cell", "one-board", "board-per-led", "free-running"])
def test_a_sound_bench_gets_a_clean_report(name):
    report = examine(name)
    assert report.healthy and problems(report) == []
    said = {finding.subject: finding.message for finding in report.findings}
    assert "SNR" in said["LED L4"] and "headroom" in said["detector"]
    assert ("cross-talk" in said["LED L1"]) == (name != "free-running")


def test_every_problem_is_reported_at_once(cli, tmp_path):
    rig = load_rig("board-per-led").with_changes(stage={"travel_m": (1, 1, 0)})
    scene = Scene(rig)
    scene.block(["L3"])
    with SimulatedInstruments(rig, scene) as served:
        served.devices["stage"].grbl[22] = 0
        boards = [board.model_dump() for board in served.rig.modulators]
        boards[0]["port"], boards[1]["port"] = str(tmp_path / "ttyUSB0"), "sim"
        save_rig(served.rig.with_changes(modulators=boards), tmp_path / "rig.toml")
        ended = cli("doctor", "--rig", tmp_path / "rig.toml", "--json")
    said = [json.loads(line) for line in ended.stdout.splitlines()]
    errors = {line["subject"]: line["message"] for line in said if line["level"] == "error"}
    assert ended.returncode == 1
    assert list(errors) == ["modulator door", "modulator window", "stage", "LED L3"]
    assert "channel 1 of modulator shelf" in errors["LED L3"]
    assert {"level": "ok", "subject": "LED L4"}.items() <= said[-2].items()
    assert not scene._on.any()


def test_boards_are_checked_without_a_scope(cell):
    found = problems(examine(cell.with_changes(scope={"address": "nonsense"})))
    assert [subject for _, subject, _ in found] == ["scope", "modulator main", "light"]


def test_a_lamp_on_another_tone_is_found():
    rig = load_rig("free-running")
    scene = Scene(rig)
    scene.drive("L2", 3500, 0.5, on=True)
    ((level, subject, message),) = problems(examine_as_real(rig, scene))
    assert (level, subject) == ("error", "LED L2") and "one near 3500 Hz" in message


def test_a_failed_crystal_is_an_error_only_where_the_rig_counts_on_it(cell):
    assert [level for level, *_ in problems(examine_as_real(cell, Scene(cell)))] == ["warning"]
    report = examine(cell.with_changes(clock_tolerance=0.001))
    assert "internal oscillator" in problems(report)[0][2] and not report.healthy


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"simulation": {"ambient_v": 2.8}}, "may saturate nearer"),
        ({"simulation": {"ambient_v": 4}}, "saturates even with the switched LEDs off"),
        ({"simulation": {"ambient_v": 4}, "scope": {"coupling": "ac"}}, "saturates"),
        ({"receiver": {"filter_gain": 0.015}}, "it is weak"),
    ],
)
def test_too_much_or_too_little_light(changes, cause):
    assert cause in problems(examine(load_rig("one-board").with_changes(**changes)))[-1][2]


class Miswired(Scene):
    """L1's signal also reaches L2's driver, L3 never goes off, and L4's input is inverted."""

    def record_volts(self, count, sample_rate_hz):
        first, second, _, fourth = before = self._on.copy()
        self._on[1:3] = first or second, True
        volts = super().record_volts(count, sample_rate_hz) + 0.2 * (not fourth)
        self._on[:] = before
        return volts


def test_wiring_faults():
    rig = load_rig("one-board")
    found = {subject: text for _, subject, text in problems(examine_as_real(rig, Miswired(rig)))}
    assert list(found) == ["LED L2", "LED L3", "LED L4"]
    assert "L1 shows at its tone" in found["LED L2"]
    assert "while it is off" in found["LED L3"]
    assert "inverted" in found["LED L4"]


def test_saved_traffic_replays_to_the_same_report(cli, tmp_path):
    log = tmp_path / "bench.log"
    save_rig(load_rig("one-board").with_changes(stage={"travel_m": (1, 1, 0)}), tmp_path / "r.toml")
    live = cli("doctor", "--rig", tmp_path / "r.toml", "--save-traffic", log)
    replayed = cli("doctor", "--replay", log)
    assert (live.returncode, replayed.returncode, replayed.stdout) == (0, 0, live.stdout)
    assert "exists already" in cli("doctor", "--save-traffic", log).stderr

    lines = log.read_text().splitlines(keepends=True)
    last_sent = [line for line in lines if '"kind": "sent"' in line][-1]
    log.write_text("".join([*lines, last_sent]))
    assert "departs from the log" in cli("doctor", "--replay", log).stdout
    log.write_text("".join(lines)[:-9])
    assert "is damaged" in cli("doctor", "--replay", log).stderr


@pytest.fixture(scope="module")
def model(cell):
    places = np.random.default_rng(0).uniform(0, 1.8, (20, 3)) * (1, 1, 0)
    return lifilab.make_estimator("calibrated", cell.layout()).fit(
        Scene(cell).noisy_rss(places), places
    )


@pytest.mark.parametrize("swap", [None, ("L1", "L2"), ("L2", "L4"), ("L1", "L4")])
@pytest.mark.parametrize("known", ["model", "two places"])
def test_two_swapped_leads_are_found(cell, model, monkeypatch, swap, known):
    drive, other = Scene.drive, dict([swap, swap[::-1]] if swap else [])
    monkeypatch.setattr(
        Scene,
        "drive",
        lambda scene, led, *wave, **on: drive(scene, other.get(led, led), *wave, **on),
    )
    if known == "model":
        report = examine(cell, model=model, at=[(0.2, 0.6)])
    else:
        report = examine(cell, at=[(0.1, 0.5), (1.7, 1.2)])
    level, subject, message = report.findings[-1]
    assert (level, subject) == ("error" if swap else "ok", "leads")
    assert not swap or " and ".join(swap) in message


def test_a_person_is_sent_to_each_of_several_places(cell):
    scene, places_m = Scene(cell), [(0.1, 0.5), (1.7, 1.2)]
    unvisited = iter(places_m)
    with SimulatedInstruments(cell, scene) as served:
        report = examine(
            served.rig, at=places_m, ask=lambda _: scene.move_to(next(unvisited)) or ""
        )
    assert report.findings[-1][:2] == ("ok", "leads")


def test_a_place_that_cannot_show_a_swap_is_not_called_fine(cli):
    assert "would look the same" in cli("doctor", "--at", "0.9,0.9").stdout


def test_each_detector_each_shared_signal_and_the_imu_are_judged(cell):
    leds = [led.model_dump() for led in cell.leds]
    leds[3] |= {"signal": "L1", "tone_hz": leds[0]["tone_hz"]}
    detectors = [{"name": "up", "channel": 1}, {"name": "down", "channel": 2, "axis": (0, 0, -1)}]
    rig = cell.with_changes(
        leds=leds, detectors=detectors, imu={"port": "sim"}, room={"floor": 0, "walls": 0}
    )
    report = examine(rig)
    subjects = [finding.subject for finding in report.findings]
    assert subjects[2:] == ["IMU", "LED L1", "LED L2", "LED L3", "detector up", "detector down"]
    assert [(level, subject) for level, subject, _ in problems(report)] == [
        ("error", "detector down")
    ]
