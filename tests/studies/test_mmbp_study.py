import csv


def test_a_trial_lands_beside_the_paper(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("lifilab.studies.mmbp.QUICK_TRIALS", 1)
    assert cli("study", "mmbp", "--quick", "-o", tmp_path).returncode == 0
    rows = list(csv.reader((tmp_path / "results.csv").read_text().splitlines()))
    values = {tuple(row[:3]): float(row[3]) for row in rows[1:]}
    assert 12 < values["error-mean", "trilateration", "paper-protocol"] < 17
    for name in ("even", "arbitrary"):
        assert values["error-mean", name, "held-out"] < 1.88
        sweep = [values["hidden-size", f"{name}-paper-protocol", str(n)] for n in range(4, 15)]
        assert abs(values["error-mean", name, "paper-protocol"] - min(sweep)) < 1e-6
    assert len(list(tmp_path.glob("*.png"))) == 6
