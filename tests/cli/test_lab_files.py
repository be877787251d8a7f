"""Small files in the layouts that labs have. Each holds a 0.2 V tone at 2 kHz, or a survey."""

import json
from pathlib import Path

import numpy as np
import pytest

from lifilab.storage import load_data

INPUTS = Path(__file__).parents[1] / "storage" / "inputs"


def printed(cli, command, name, *options):
    result = cli(command, INPUTS / name, *options, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("name", "options", "rss"),
    [
        ("hantek_millivolts.csv", [], 0.2),
        ("tek_resaved_coarse.csv", [], 0.2),
        ("gwinstek_fast_codes.csv", [], 0.2),
        ("gwinstek_fast_codes.csv", ["--rate", 50000], 0.2),
        ("gwinstek_edited_scratch_columns.csv", [], 0.2),
        ("volts_uv_cp1252.csv", [], 0.2),
        ("labview_x_per_channel.lvm", ["--channel", 2], 0.05),
        ("labview_no_x_column.lvm", [], 0.2),
        ("pico_german.csv", [], 0.2),
        ("pico_german.csv", ["--channel", "Kanal B"], 0.05),
        ("pico_german.csv", ["--channel", "b"], 0.05),
        ("arduino_plotter.txt", ["--rate", 50000], 200),
        ("rs_peak_detect.csv", [], 0.2),
        ("picoscope.mat", [], 0.2),
        ("keysight.h5", [], 0.2),
    ],
)
def test_the_tone_has_its_true_size(cli, name, options, rss):
    found = printed(cli, "demod", name, "--tones", 2000, *options)
    assert found["rss"]["L1"] == pytest.approx(rss, rel=2e-3)
    assert found["frequency_hz"]["L1"] == pytest.approx(2000, abs=0.5)
    assert found["flags"]["L1"] == []


def test_a_neighbours_tone_is_not_taken_for_an_absent_one(cli):
    assert printed(cli, "demod", "unlisted_neighbour_tone.csv", "--tones", 1500)["flags"]["L1"]


@pytest.mark.parametrize("name", ["pico_overrange.csv", "pico_overrange_first_channel.csv"])
def test_an_over_range_channel_is_read_and_flagged(cli, name):
    assert "clipped" in printed(cli, "demod", name, "--tones", 2000)["flags"]["L1"]
    assert printed(cli, "info", name)["channel"] == "Channel A"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("tek_resaved_coarse.csv", {"sample_rate_hz": 200_000}),
        ("gwinstek_edited_scratch_columns.csv", {"sample_rate_hz": 50_000, "min_v": [0.299]}),
        ("rs_peak_detect.csv", {"samples": 400, "sample_rate_hz": 50_000, "channels": ["C1"]}),
        ("arduino_micros.csv", {"sample_rate_hz": 50_000, "channels": ["adc"]}),
        ("arduino_plotter.txt", {"channels": ["front", "rear"], "sample_rate_hz": None}),
        ("labview_no_x_column.lvm", {"samples": 400, "sample_rate_hz": 50_000}),
        ("labview_empty_channel.lvm", {"channels": ["front", "rear"]}),
        ("keysight.h5", {"channels": ["Channel 1"]}),
        ("survey.xlsx", {"kind": "table", "rows": 12}),
        ("survey_own.mat", {"kind": "table", "rows_with_position": 12}),
        ("leds.csv", {"kind": "leds"}),
    ],
)
def test_info(cli, name, expected):
    found = printed(cli, "info", name)
    assert {key: found[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("bad_first_cell.csv", "line 2, column 2: '#VALUE!'"),
        ("rss_uneven_times.npy", "not evenly spaced"),
    ],
)
def test_a_refusal_names_its_cause(cli, name, cause):
    result = cli("info", INPUTS / name)
    assert result.returncode == 1
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("name", "leds"),
    [
        ("survey_cp1252_names.csv", "leds_utf8_names.csv"),
        ("survey_utf16.txt", "leds.csv"),
        ("survey.xlsx", "leds.csv"),
        ("survey_own.mat", "leds.csv"),
    ],
)
def test_a_survey_trains(cli, tmp_path, name, leds):
    readings, layout, _ = load_data(INPUTS / name, leds=INPUTS / leds)
    offsets = layout.positions_m - readings.positions_m[:, None]
    gains = readings.rss * (offsets**2).sum(axis=2) ** 2 / offsets[..., 2] ** 2
    np.testing.assert_allclose(gains, 4, rtol=0.01)
    options = "--leds", INPUTS / leds, "--method", "trilateration", "-o", tmp_path / "model.h5"
    assert cli("train", INPUTS / name, *options).returncode == 0
