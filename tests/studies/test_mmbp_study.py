from lifilab import save_rig
from lifilab.errors import InputError
from lifilab.studies import read_results


def test_a_trial_lands_beside_the_paper(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("lifilab.studies.mmbp.QUICK_TRIALS", 1)
    assert cli("study", "mmbp", "--quick", "-o", tmp_path).returncode == 0
    values = {row[:3]: row.value for row in read_results(tmp_path)}
    assert 12 < values["error-mean", "trilateration", "paper-protocol"] < 17
    for name in ("even", "arbitrary"):
        assert values["error-mean", name, "held-out"] < 1.88
        sweep = [values["hidden-size", f"{name}-paper-protocol", str(n)] for n in range(4, 15)]
        assert abs(values["error-mean", name, "paper-protocol"] - min(sweep)) < 1e-6
    assert len(list(tmp_path.glob("*.png"))) == 6


def test_it_simulates_the_rig_of_a_real_bench(cli, cell, tmp_path, monkeypatch):
    def trials(rig, *_):
        raise InputError(f"would run {rig.name}, simulated: {rig.simulated}")

    monkeypatch.setattr("lifilab.studies.mmbp.time_methods", trials)
    real = cell.with_changes(name="ours", scope={"address": f"ASRL{tmp_path}/port::INSTR"})
    save_rig(real, tmp_path / "rig.toml")
    result = cli("study", "mmbp", "--rig", tmp_path / "rig.toml", "-o", tmp_path / "out")
    assert "would run ours, simulated: True" in result.stderr
