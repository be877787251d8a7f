"""The real window over a real session, driven as a user would."""

import csv

import numpy as np
import pytest
from PyQt5.QtCore import QPointF, Qt, QTimer
from PyQt5.QtGui import QImage
from PyQt5.QtWidgets import QApplication, QLabel, QLineEdit, QSplitter

from lifilab.bench.desktop.state import BenchState, LifiState, LiveState, ModelsState, ReplayState
from lifilab.bench.desktop.station import Station
from lifilab.rig.files import dump_rig, load_rig
from lifilab.storage.models import load_model, save_model
from lifilab.storage.recordings.recording import Recording
from lifilab_gui.views.rig_builder import RigBuilder
from lifilab_gui.views.rig_editor import RigEditor
from lifilab_gui.views.tracks import TRAIL_FRAMES


def column(table, place):
    return [table.cell(row, place).text() for row in range(table.rowCount())]


def test_a_newcomer_follows_the_guide_from_survey_to_export(
    open_window, qtbot, wait, choose, tmp_path
):
    window = open_window()

    def press(key, modifier=Qt.NoModifier):
        qtbot.keyClick(QApplication.focusWidget(), key, modifier)

    def follow_guide(title):
        wait(lambda: window.guide.action.text() == f"Go to {title}")
        qtbot.mouseClick(window.guide.action, Qt.LeftButton)

    wait(lambda: window.status.connection.text() == "● Simulated bench")
    wait(lambda: len(window.signals.tones) == 4)
    hz, levels = window.signals.spectrum_curve.getData()
    assert min(abs(line.value() - hz[levels.argmax()]) for line in window.signals.tones) < 0.1

    follow_guide("Survey")
    survey = window.survey_page
    wait(survey.record.isEnabled)
    survey.coordinates[0].setFocus()
    survey.coordinates[0].selectAll()
    qtbot.keyClicks(survey.coordinates[0], "0,35")
    press(Qt.Key_Space)
    wait(lambda: column(survey.points, 1) == ["0.350"])
    survey.points.selectRow(0)
    press(Qt.Key_Delete)
    wait(lambda: survey.points.rowCount() == 0)
    press(Qt.Key_Z, Qt.ControlModifier)
    wait(lambda: survey.points.rowCount() == 1)
    press(Qt.Key_A)
    wait(lambda: survey.points.rowCount() == 21)

    follow_guide("Train")
    train = window.train_page
    assert train.method.currentText() == "calibrated"
    for method in ("calibrated", "trilateration", "mmbp"):
        train.method.setCurrentText(method)
        qtbot.mouseClick(train.train, Qt.LeftButton)
    wait(lambda: train.models.rowCount() == 3 and column(train.models, 1)[1] != "–")
    train.cancel.click()
    calibrated_cm, trilateration_cm = map(float, column(train.models, 1)[:2])
    assert calibrated_cm < 2 < trilateration_cm
    assert column(train.calibration.leds, 0) == ["L1", "L2", "L3", "L4"]
    assert "Measure next at" in train.calibration.notes.toPlainText()
    losses = train.loss_curve.getData()[1]
    assert losses[-1] < losses[0]
    rig_file = choose(tmp_path / "fitted.toml")
    train.calibration.export_rig.click()
    model_file = choose(tmp_path / "model.h5")
    train.save.click()
    wait(model_file.exists)
    assert load_rig(rig_file).layout().calibrated
    assert load_model(model_file).method == "calibrated"

    follow_guide("Live")
    live = window.live_page
    qtbot.wait(50)
    spot = live.map.mapFromScene(live.map.getViewBox().mapViewToScene(QPointF(0.5, 1.2)))
    qtbot.mouseClick(live.map.viewport(), Qt.LeftButton, pos=spot)

    def drawn_near(label, metres):
        points = live.tracks.drawings[label].marker.points
        return len(points) and np.linalg.norm(points[0] - (0.5, 1.2)) < metres

    wait(lambda: drawn_near("calibrated", 0.03) and drawn_near("mmbp", 0.1))
    assert drawn_near("trilateration", 0.4)
    assert len(live.tracks.drawings["calibrated"].ellipse.points)
    wait(lambda: len(live.tracks.drawings["calibrated"].trail.points) == TRAIL_FRAMES)
    press(Qt.Key_B)
    wait(lambda: set(column(live.tracks.table, 4)) == {"blocked"})
    press(Qt.Key_B)
    press(Qt.Key_W)
    press(Qt.Key_Space)
    wait(lambda: live.record.text() != "Record" and window.hub.latest(LiveState).recorded > 30)
    press(Qt.Key_Space)
    wait(live.replay.isEnabled)

    live.replay.click()
    replay = window.replay_page
    wait(replay.play.isEnabled)
    replay.timeline.setValue(20)
    press(Qt.Key_Right)
    wait(lambda: replay.clock.text().startswith("Frame 22 of"))
    for row in (1, 2):
        replay.tracks.table.cell(row, 0).setCheckState(Qt.Unchecked)
    wait(lambda: len(window.hub.latest(ReplayState).snapshot.tracks) == 1)
    exports = {replay.image: "page.png", replay.readings: "rss.csv", replay.positions: "fixes.csv"}
    for button, name in exports.items():
        choose(tmp_path / name)
        button.click()
    wait((tmp_path / "fixes.csv").exists)
    assert QImage(str(tmp_path / "page.png")).size() == replay.size()
    with Recording(window.hub.latest(BenchState).last_recording) as recording:
        truth = recording.column("truth_m")
    assert len((tmp_path / "rss.csv").read_text().splitlines()) == 1 + len(truth)
    fixes = list(csv.DictReader((tmp_path / "fixes.csv").read_text().splitlines()))
    assert [float(fix["x"]) for fix in fixes] == pytest.approx(truth[:, 0], abs=0.05)

    window.send(Station.disconnect)
    wait(lambda: not len(live.tracks.drawings["calibrated"].marker.points))
    window.turn_to("Train")
    train.calibration.follow.click()
    wait(lambda: survey.isVisible() and "Suggested points: 5 to go" in survey.progress.text())
    assert not window.problem.isVisible(), window.problem.text.text()
    assert len(window.hub.latest(ModelsState).cards) == 3


def test_errors_are_plain_text_and_the_window_remembers(open_window, wait, choose, cell, tmp_path):
    name = "<b>{L1} & co"
    leds = [
        cell.leds[0].model_dump() | {"name": name},
        *(led.model_dump() for led in cell.leds[1:]),
    ]
    (rig_file := tmp_path / "my rig, new.toml").write_text(dump_rig(cell.with_changes(leds=leds)))
    window = open_window(rig=str(rig_file))
    connect = window.connect_page
    wait(lambda: column(connect.leds, 4) == ["ok"] * 4)
    assert column(connect.leds, 0)[0] == name
    assert window.signals.tones[0].childItems()[0].toPlainText() == "1"
    connect.leds.cell(0, 0).setCheckState(Qt.Unchecked)
    wait(lambda: column(connect.leds, 4) == ["off", "ok", "ok", "ok"])

    window.send(Station.tune, name, 3600.0)
    wait(lambda: column(connect.leds, 1)[0] == "3600")

    choose(tmp_path / "missing & gone.h5")
    window.replay_page.open_recording()
    wait(window.problem.isVisible)
    assert "missing & gone.h5: no such file" in window.problem.text.text()
    assert {label.textFormat() for label in window.findChildren(QLabel)} == {Qt.PlainText}
    assert window.minimumSizeHint().width() <= 1366
    assert window.minimumSizeHint().height() <= 700

    window.findChild(QSplitter, "signals").setSizes([700, 500])
    window.signals_wanted.trigger()
    window.remote.process.kill()
    wait(lambda: "process has ended" in window.problem.text.text())
    window.close()
    again = open_window()
    wait(lambda: again.hub.latest(BenchState).rig.names[0] == name)
    assert again.hub.latest(BenchState).rig.tones_hz[0] == 3600
    assert not again.signals.isVisible()
    again.recent.aboutToShow.emit()
    assert [action.text() for action in again.recent.actions()] == [f"Rig: {rig_file.resolve()}"]


def test_a_rig_is_made_on_the_map_and_runs(open_window, qtbot, wait, choose, tmp_path):
    window = open_window()
    path = choose(tmp_path / "drawn.toml")

    def draw():
        builder = window.findChild(RigBuilder)
        try:
            assert not builder.use.isEnabled()
            builder.sides[0].setValue(6)
            builder.sides[2].setValue(3)
            for place in ((1, 1), (5.01, 1), (1, 3), (5, 3), (2, 2), (4, 2), (2.01, 2)):
                builder.map.pressed.emit(*place)
            builder.map.dragged.emit(3.02, 1.49)
            builder.leds.editItem(builder.leds.cell(0, 0))
            qtbot.keyClicks(editor := builder.leds.findChild(QLineEdit), "door")
            builder.leds.commitData(editor)
            builder.leds.selectRow(5)
            builder.remove.click()
            builder.use.click()
        finally:
            builder.close()

    QTimer.singleShot(0, draw)
    window.connect_page.new_rig()
    wait(lambda: column(window.connect_page.leds, 4) == ["ok"] * 5)
    rig = load_rig(path)
    assert rig.names == ("door", "L2", "L3", "L4", "L5")
    assert [rig.leds[place].position_m for place in (1, 4)] == [(5, 1, 3), (3, 1.5, 3)]
    assert rig.wiring()["L5"] == ("board2", 1)


def test_the_rig_editor_names_a_wrong_key(qtbot, cell):
    editor = RigEditor(None, dump_rig(cell))
    qtbot.addWidget(editor)
    assert editor.use.isEnabled()
    editor.text.setPlainText(dump_rig(cell).replace("size_m", "sise_m"))
    assert "did you mean size_m" in editor.verdict.text()
    assert not editor.use.isEnabled()


def test_the_link_page_draws_a_constellation_and_then_an_eye(open_window, wait):
    window = open_window()
    window.turn_to("Link")
    page = window.link_page
    wait(page.example.isVisible)
    assert not page.start.isEnabled()
    page.example.click()
    wait(page.start.isEnabled)
    page.start.click()
    wait(lambda: len(page.symbols.points.data) > 100)
    assert page.response.gain.getData()[1][-1] < -3
    assert page.loading.bits.getData()[1].max() >= 2
    assert len(page.errors.high.getData()[1])
    assert column(page.figures, 1)[0].endswith("Mb/s")
    page.modem.setCurrentText("OOK")
    page.modem.activated.emit(page.modem.currentIndex())
    wait(lambda: np.size(page.symbols.traces.getData()[0]) > 100)
    assert not len(page.symbols.points.data)
    page.start.click()
    wait(lambda: page.start.text() == "Start")
    assert not window.problem.isVisible(), window.problem.text.text()


def test_the_lifi_page_shows_the_bench_and_then_simulated_users(
    open_window, wait, choose, tmp_path
):
    from lifilab.mobility.pose_methods import make_predictor
    from lifilab.mobility.sequences import Scenario, make_sequences

    scenario = Scenario(rig=load_rig("lifi-room"))
    predictor = make_predictor("best", scenario).fit(make_sequences(scenario, 300), epochs=1)
    save_model(predictor, choose(tmp_path / "poses.h5"))
    window = open_window()
    window.turn_to("LiFi")
    page = window.lifi_page
    wait(page.walk.isEnabled)
    page.walk.click()
    page.play.click()
    wait(lambda: page.rates.rowCount() == 5)
    assert column(page.rates, 1)[0].endswith("Mb/s")

    page.source.setCurrentIndex(2)
    page.source.activated.emit(2)
    wait(lambda: page.rates.rowCount() == 0)
    page.count.setValue(3)
    page.speed.setValue(20)
    page.load.click()
    wait(lambda: page.play.text() == "Pause" and np.size(page.curves["stale"].getData()[0]) > 5)
    assert len(page.map.users.points) == len(page.map.guesses.points) == 3
    perfect, predicted, stale = (float(share[:-1]) for share in column(page.rates, 2))
    assert perfect == 100 > max(predicted, stale) >= 0
    window.turn_to("Live")
    wait(lambda: not window.hub.latest(LifiState).playing)
