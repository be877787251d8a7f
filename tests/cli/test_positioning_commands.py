import csv
import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks.bench_estimators import room, survey
from lifilab.rig.files import load_rig
from lifilab.storage import write_table

LAYOUT = room(4)


def write_survey(name, rss, places=None, **others):
    columns = dict(zip(LAYOUT.names, rss.T, strict=True)) | others
    write_table(
        name, columns if places is None else dict(zip("xy", places.T, strict=True)) | columns
    )


def rows_of(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    write_survey("survey.csv", *survey(LAYOUT, 16))
    places = dict(zip("xyz", LAYOUT.positions_m.T, strict=True))
    write_table("leds.csv", {"name": LAYOUT.names} | places)
    write_table("known.csv", {"name": LAYOUT.names, "gain": [1] * 4, "order": [1] * 4} | places)
    cli("train", "--leds", "known.csv", "--method", "trilateration", "-o", "model.h5")
    return lambda command: cli(*command.split())


def test_locate_keeps_every_row_in_order(run):
    rss, places = survey(LAYOUT, 5, seed=1)
    rss[1], rss[3, 0] = np.nan, -1
    write_survey("new.csv", rss, places)
    result = json.loads(run("locate new.csv --model model.h5 -o fixes.csv --json").stdout)
    rows = rows_of("fixes.csv")
    assert [row["status"] for row in rows] == ["ok", "too-few-leds", "ok", "bad-reading", "ok"]
    assert rows[1] == {"x": "", "y": "", "z": "", "r95": "", "status": "too-few-leds"}
    assert float(rows[4]["x"]) == pytest.approx(places[4, 0], abs=0.05)
    assert (result["status"]["ok"], result["errors"]["not_located"]) == (3, 0.4)


def test_smoothing_steadies_a_track_and_rides_out_a_blockage(run):
    rss = survey(LAYOUT, 1)[0] * np.random.default_rng(0).lognormal(0, 0.03, (100, 4))
    rss[50:53] = 0
    write_survey("rest.csv", rss, time_s=np.arange(100) * 0.02)
    run("locate rest.csv --model model.h5 -o raw.csv")
    run("locate rest.csv --model model.h5 -o smooth.csv --smooth")
    raw, smooth = (
        [float(row["x"] or "nan") for row in rows_of(n)] for n in ("raw.csv", "smooth.csv")
    )
    assert np.std(smooth) < 0.6 * np.nanstd(raw)


def test_train_reports_a_calibration_and_writes_it_out(run):
    extras = "--report leds-fit.csv --residual-map map.png --write-rig rig.toml --suggest 2"
    facts = json.loads(run(f"train survey.csv --leds leds.csv -o m.h5 --json {extras}").stdout)
    assert (facts["method"], len(facts["suggested_m"])) == ("calibrated", 2)
    assert len(rows_of("leds-fit.csv")) == 4
    assert load_rig("rig.toml").names == LAYOUT.names
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")


def test_train_passes_a_methods_options_on(run):
    command = "train survey.csv --method MMBP --preset arbitrary --hidden 5 -o m.h5 --json"
    facts = json.loads(run(command).stdout)
    assert (facts["hidden"], facts["iterations"]) == (5, 975)


def test_evaluate_prints_and_draws(run):
    result = run("evaluate survey.csv --method trilateration,knn --method gp -o out --json")
    printed = {row["method"]: row for row in map(json.loads, result.stdout.splitlines())}
    assert "left out trilateration" in result.stderr
    assert printed["gp"]["mean_m"] < printed["knn"]["mean_m"]
    assert float(rows_of("out/errors.csv")[0]["p95_m"]) == pytest.approx(printed["knn"]["p95_m"])
    assert [row["points"] for row in rows_of("out/learning-curve.csv")] == ["5", "13"] * 2
    assert len(list(Path("out").glob("*.png"))) == 3


def test_evaluate_scores_a_saved_model_on_several_files_of_a_track(run):
    for seed in (1, 2):
        write_survey(f"run{seed}.csv", *survey(LAYOUT, 20, seed), time_s=np.arange(20) / 10)
    result = run("evaluate run1.csv run2.csv --model model.h5 -o out --format svg --json")
    record, rows = json.loads(result.stdout), rows_of("out/readings.csv")
    assert (record["method"], len(rows)) == ("model.h5", 40)
    assert np.mean([float(row["error_m"]) for row in rows]) == pytest.approx(record["mean_m"])
    figures = {path.stem for path in Path("out").glob("*.svg")}
    assert figures == {"cdf", "error-map", "track", "error-over-time"}


def test_evaluate_says_when_a_saved_model_has_seen_the_points(run, caplog):
    run("train survey.csv --method knn -o m.h5")
    assert "trained on these points" in run("evaluate survey.csv --model m.h5").stderr + caplog.text


def test_a_lag_in_a_track_is_corrected_unless_it_is_to_be_kept(run, caplog):
    def place(time_s):
        return 0.95 + 0.8 * np.column_stack([np.sin(0.9 * time_s), np.cos(0.61 * time_s)])

    time_s = np.arange(400) / 10
    distance2 = ((place(time_s)[:, None] - LAYOUT.positions_m[:, :2]) ** 2).sum(axis=2) + 2.2**2
    rss = (2.2 / distance2) ** 2 * np.random.default_rng(0).lognormal(0, 0.003, (400, 4))
    write_survey("late.csv", rss, place(time_s - 0.2), time_s=time_s)
    command = "evaluate late.csv --leds leds.csv --model model.h5 --json"
    corrected, kept = (json.loads(run(command + more).stdout) for more in ("", " --keep-lag"))
    assert corrected["mean_m"] < 0.02 < 0.1 < kept["mean_m"]
    caplog.clear()
    result = run("train late.csv --leds leds.csv --method trilateration -o m.h5")
    assert "out of step with the light" in result.stderr + caplog.text


def test_train_maps_columns(run):
    rss, places = survey(LAYOUT, 12)
    np.savetxt("bare.csv", np.hstack([places, rss]), delimiter=",")
    facts = json.loads(run("train bare.csv bare.csv --columns x,y,A,B,C,D -o m.h5 --json").stdout)
    assert (facts["rows"], facts["leds"]) == (24, list("ABCD"))


def test_evaluate_on_another_file(run):
    write_survey("other.csv", *survey(LAYOUT, 7, seed=1))
    command = "evaluate survey.csv --leds leds.csv --method trilateration --test other.csv --json"
    assert json.loads(run(command).stdout)["rows"] == 7


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train db.csv --method knn -o m.h5", "in dB"),
        ("evaluate db.csv", "in dB"),
        ("locate db.csv --model model.h5 -o out.csv", "in dB"),
        ("train walk.csv --method mmbp -o m.h5", "no row has an x"),
        ("evaluate walk.csv", "no x and y"),
        ("train -o m.h5", "give DATA"),
        ("train --leds leds.csv -o m.h5", "give DATA"),
        ("train survey.csv --method magic -o m.h5", "choose from"),
        ("train survey.csv --method knn --3d -o m.h5", "--3d is not an option"),
        ("train survey.csv --method gp --suggest 1 -o m.h5", "needs the method calibrated"),
        ("train survey.csv --method gp -o survey.csv --force", "it is an input"),
        ("locate survey.csv --model model.h5 -o model.h5 --force", "it is an input"),
        ("locate survey.csv --model model.h5 -o out.csv --smooth", "time_s"),
    ],
)
def test_refusals(run, tmp_path, command, cause):
    rss, places = survey(LAYOUT, 16)
    write_survey("db.csv", 10 * np.log10(rss), places)
    write_survey("walk.csv", rss)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(command)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
