import numpy as np
import pytest

from lifilab.bench.desktop.state import BenchState, LiveState, Problem
from lifilab.rig.files import load_rig, save_rig
from lifilab.storage.recordings.recording import Recording


@pytest.mark.parametrize(
    ("name", "scope"),
    [("sound-card", {}), ("serial-logger", {}), ("serial-logger", {"lines": "rss"})],
)
def test_a_session_shows_and_records_a_stream(name, scope, driven, tmp_path):
    save_rig(load_rig(name).with_changes(scope=scope), tmp_path / "rig.toml")
    driven.session.use_rig(str(tmp_path / "rig.toml"))
    driven.states.pop(LiveState, None)
    driven.session.station.start_recording()
    driven.capture(5)
    driven.until(lambda: LiveState in driven.states)
    driven.session.station.stop_recording()
    assert Problem not in driven.states
    assert np.isfinite(driven[LiveState].snapshot.frame.rss).all()
    with Recording(driven[BenchState].last_recording) as recording:
        assert len(recording) >= 5
        assert recording.simulated
