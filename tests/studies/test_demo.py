import csv

from lifilab.storage.recordings.recording import Recording
from lifilab.support.registry import method_names


def test_the_demo_runs_the_whole_chain_and_overwrites_nothing(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("lifilab.studies.demo.LIVE_FRAMES", 100)
    result = cli("demo", "-o", tmp_path)
    assert result.returncode == 0, result.stderr
    assert "within 0.00" in result.stdout
    with (tmp_path / "errors.csv").open() as table:
        errors_m = {row["method"]: float(row["mean_m"]) for row in csv.DictReader(table)}
    assert list(errors_m) == method_names()
    assert max(errors_m["calibrated"], errors_m["lstm"], errors_m["mmbp"]) < 0.0188
    assert len(list(tmp_path.glob("*.png"))) == 3
    assert "exists already" in cli("demo", "-o", tmp_path).stderr
    with Recording(tmp_path / "live.h5") as recording:
        assert (len(recording), recording.outcome) == (100, "completed")
