import numpy as np
import pytest

from lifilab.errors import Cancelled
from lifilab.studies import proactive


def test_an_interrupted_study_reuses_its_work_and_gives_every_figure(tmp_path, monkeypatch):
    monkeypatch.setattr(proactive, "QUICK", proactive.Size(walks=400, epochs=1, trials=3, timed=1))
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)

    def cancel(step):
        if step.task == "models" and step.done == 2:
            raise Cancelled

    with pytest.raises(Cancelled):
        proactive.run(tmp_path, quick=True, progress=cancel)
    kept = {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").iterdir()}
    assert 3 + 2 <= len(kept) < 3 + 9
    rows = proactive.run(tmp_path, quick=True)
    assert kept == {path: path.stat().st_mtime_ns for path in kept}

    def series(figure):
        return {row.series for row in rows if row.figure == figure}

    assert series("position-error") == {"lstm", "cnn", "best", "floor"}
    rates = {"perfect", "lstm", "cnn", "stale", "best", "robust", "tdma"}
    assert series("sum-rate-vs-users") == series("sum-rate-vs-users-ci95") == rates
    assert np.isfinite([row.value for row in rows]).all()
    assert len(list(tmp_path.glob("*.png"))) == 9

    value = {(row.figure, row.series): row.value for row in rows if row.x == 4}
    stale, perfect = (value["sum-rate-vs-users", name] for name in ("stale", "perfect"))
    assert value["rate-gap", "stale"] == pytest.approx(100 * (1 - stale / perfect))
    assert stale < value["sum-rate-vs-users-ignoring-interference", "stale"]
