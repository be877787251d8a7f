import numpy as np
import pytest

from lifilab.bench.campaigns.run import Plan, Points, run_campaign
from lifilab.bench.desktop.session import Session
from lifilab.bench.desktop.state import BenchState, LiveState, LoggedWarning, SurveyState
from lifilab.bench.desktop.survey import Surveyor
from lifilab.core.flags import Flag
from lifilab.errors import Cancelled
from lifilab.rig.files import dump_rig
from lifilab.storage.recordings.recording import Recording


def listed(driven):
    return [point.position_m for point in driven[SurveyState].points]


def stored(driven):
    """What training would see, read from the file while the survey is still open."""
    with Recording(driven[SurveyState].path) as recording:
        return recording.readings()


def test_every_change_is_stored_at_once_and_can_be_undone(driven):
    survey = driven.session.survey
    survey.record((0.2, 0.3, 0.0))
    survey.record((1.0, 1.5, 0.0))
    first, second = (point.number for point in driven[SurveyState].points)
    changes = [
        lambda: survey.redo(first),
        lambda: survey.edit(second, (1.1, 1.5, 0.0)),
        lambda: survey.delete(second),
    ]
    history = []
    for change in changes:
        history.append((listed(driven), stored(driven)))
        change()
    assert listed(driven) == [(0.2, 0.3, 0.0)]
    assert len(stored(driven)) == 5
    assert not np.isin(stored(driven).rss, history[0][1].rss[:5]).all()
    assert history[2][1].positions_m[0].tolist() == [1.1, 1.5, 0.0]
    for points, readings in reversed(history):
        survey.undo()
        assert listed(driven) == points
        np.testing.assert_array_equal(stored(driven).rss, readings.rss)
        np.testing.assert_array_equal(stored(driven).positions_m, readings.positions_m)


def test_an_unfinished_survey_reopens_with_its_plan_and_its_rig(driven, cell):
    session = driven.session
    session.survey.follow_grid(2, 2)
    session.survey.record((0.0, 0.0, 0.0))
    path = driven[SurveyState].path
    session.use_rig("other", dump_rig(cell.with_changes(room={"walls": 0.1})))
    assert listed(driven) == []
    with Recording(path) as recording:
        assert recording.outcome == "stopped"

    session.open_survey(path)
    assert driven[BenchState].rig.room == cell.room
    assert driven[SurveyState].pending_m.tolist() == [[1.8, 0, 0], [1.8, 1.8, 0], [0, 1.8, 0]]
    session.survey.skip()
    session.survey.run(True)
    driven.until(lambda: not driven[SurveyState].running)
    assert listed(driven) == [(0, 0, 0), (1.8, 1.8, 0), (0, 1.8, 0)]
    session.survey.close()
    with Recording(path) as recording:
        assert (recording.outcome, len(recording)) == ("completed", 15)


def test_a_receiver_that_was_not_moved_is_noticed(driven, monkeypatch):
    survey = driven.session.survey
    survey.record((0.0, 0.0, 0.0))
    survey.record((1.2, 0.0, 0.0))
    assert LoggedWarning not in driven.states
    monkeypatch.setattr("lifilab.sim.scene.Scene.move_to", lambda *_, **__: None)
    survey.run(True)
    driven.until(lambda: not driven[SurveyState].running)
    assert "Move the receiver" in driven[LoggedWarning].text
    assert len(listed(driven)) == 3


def test_a_deleted_point_returns_to_the_plan(driven):
    survey = driven.session.survey
    survey.record((0.0, 0.0, 0.0))
    assert len(driven[SurveyState].pending_m) == 19
    survey.delete(driven[SurveyState].points[0].number)
    assert driven[SurveyState].pending_m[0].tolist() == [0, 0, 0]


def test_a_blocked_led_flags_the_point(driven):
    driven.session.receiver.block(["L2"])
    driven.session.survey.record((0.9, 0.9, 0.0))
    assert driven[LiveState].snapshot.frame.flags[1] & Flag.TONE_MISSING  # The plots follow too.
    assert driven[SurveyState].points[0].flags & Flag.TONE_MISSING


def test_a_table_of_points_is_a_plan(driven, tmp_path):
    (table := tmp_path / "points.csv").write_text("X (cm);Y (cm)\n10;20\n30,5;40\n")
    driven.session.survey.follow_file(table)
    assert driven[SurveyState].pending_m.tolist() == [[0.1, 0.2, 0], [0.305, 0.4, 0]]


def test_a_stage_carries_the_receiver(driven, cell):
    stage = {"travel_m": (1.0, 0.8, 0.0), "speed_m_per_s": 5}
    driven.session.use_rig("staged", dump_rig(cell.with_changes(stage=stage)))
    assert driven[SurveyState].pending_m.max(axis=0).tolist() == [1.0, 0.8, 0]
    driven.session.survey.record((0.7, 0.2, 0.0))
    assert driven.session.station.bench.scene.pose()[0] == pytest.approx([0.7, 0.2, 0], abs=1e-3)
    assert "cannot reach" in driven.problem_of(Surveyor.record, (1.5, 0.2, 0.0))


def test_refusals_are_plain_and_store_nothing(driven, tmp_path):
    assert "outside the room" in driven.problem_of(Surveyor.record, (180.0, 0.0, 0.0))
    assert "nothing to train on" in driven.problem_of(Session.train, ["calibrated"])
    assert "calibrated model" in driven.problem_of(Session.follow_suggestions)
    driven.session.station.disconnect()
    assert "not connected" in driven.problem_of(Surveyor.record, (1.0, 1.0, 0.0))
    assert not list(tmp_path.iterdir())


def test_an_unfinished_campaign_is_left_for_resume(driven, tmp_path):
    def stop(_):
        raise Cancelled

    with pytest.raises(Cancelled):
        run_campaign(Plan(points=Points(grid=2)), tmp_path / "run.h5", on_frame=stop)
    assert "unfinished campaign" in driven.problem_of(Session.open_survey, tmp_path / "run.h5")
