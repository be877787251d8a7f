import csv
from dataclasses import replace

import numpy as np
import pytest

from lifilab.mobility.gauss_markov import Crowd, GaussMarkovWalk, Habit
from lifilab.network.vcsel_link import VcselLink
from lifilab.rig.files import load_rig
from lifilab.studies import gm_lstm
from lifilab.studies.gm_lstm_trials import prediction_trial

SERIES = {"rwp", "gm", "gm-lstm", "constant-velocity", "lstm"}
LINK = VcselLink(load_rig("vcsel-room"))
MODEL = GaussMarkovWalk(LINK.rig.room.area_m)


def test_the_command_writes_the_paper_s_figures_and_the_hybrid_leads(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setattr(gm_lstm, "QUICK", gm_lstm.Size(350, 2, batches=2, users=100, slots=60))
    assert cli("study", "gm-lstm", "--quick", "-o", tmp_path).returncode == 0
    values = {}
    with (tmp_path / "results.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            curve = values.setdefault(row["figure"], {}).setdefault(row["series"], [])
            curve.append(float(row["value"]))

    for figure in ("rmse-vs-horizon", "rmse-vs-speed"):
        assert set(values[figure]) == set(values[f"{figure}-ci95"]) == SERIES | {"floor"}
        rmse = {series: np.array(curve) for series, curve in values[figure].items()}
        assert np.all(rmse["floor"] < rmse["gm-lstm"])
        for other in ("rwp", "gm", "constant-velocity"):
            assert np.all(rmse["gm-lstm"] < rmse[other])
    for figure in ("rate-vs-time", "outages", "handovers", "outages-ci95", "handovers-ci95"):
        assert set(values[figure]) == SERIES | {"perfect"}
    assert values["outages"]["perfect"][0] == 0 < values["outages"]["rwp"][0]
    assert np.all(np.diff(values["handovers-vs-hysteresis"]["rwp"]) <= 0)
    pictures = {path.stem for path in tmp_path.glob("*.png")}
    assert {"rmse-vs-horizon", "rmse-vs-speed", "rate-vs-time"} <= pictures


def test_the_floor_is_the_spread_of_many_futures_from_one_moment():
    crowd = Crowd(MODEL, 1500, 1.0, seed=5)
    gains = np.array([LINK.gain(crowd.twin(seed).walk(1)) for seed in range(12)])
    floor = prediction_trial(LINK, MODEL, {}, 1000, 1.0, [0])["floor"]["rmse"]
    assert floor[0] == pytest.approx(1e6 * np.sqrt(gains.var(axis=0, ddof=1).mean()), rel=0.08)
    assert np.all(np.diff(floor) > 0)


def test_walks_without_chance_have_no_floor():
    still = Habit(0, 0, 0)
    certain = replace(MODEL, speed=still, heading=still, tilt=still, azimuth=still)
    assert not prediction_trial(LINK, certain, {}, 10, 1.0, [0])["floor"]["rmse"].any()
