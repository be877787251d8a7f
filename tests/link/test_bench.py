import json
from contextlib import closing

import numpy as np
import pytest

from lifilab.bench import Bench, Plan, Points, run_campaign
from lifilab.bench.link import (
    LinkBench,
    measure_point,
    measure_sharing,
    read_link_map,
    replay_link,
    run_link,
)
from lifilab.errors import InputError
from lifilab.rig import load_rig
from lifilab.storage import Recording

UNDER_L1 = (0.9, 0.9)


@pytest.fixture(scope="module")
def rig():
    return load_rig("link-bench")


@pytest.fixture
def bench(rig):
    with Bench(rig) as opened:
        opened.scene.move_to(UNDER_L1)
        yield opened


@pytest.mark.parametrize("driver", ["rigol-dg1000z", "siglent-sdg", "keysight-33500"])
def test_the_response_finds_the_simulated_leds_bandwidth_curve_and_clock(rig, driver):
    led = {"turn_on": 0.25, "saturation": 0.875, "droop": 0.3, "clock_error": -1e-4}
    boards = [board.model_dump() | {"driver": driver} for board in rig.modulators]
    rig = rig.with_changes(modem={"led_bandwidth_hz": 7e5, "simulation": led}, modulators=boards)
    with Bench(rig) as bench:
        bench.scene.move_to(UNDER_L1)
        with LinkBench(bench) as link:
            response = link.response()
    current = np.clip((response.curve.drive - 0.25) / 0.625, 0, 1)
    assert link.led == "L1"
    assert response.bandwidth_hz == pytest.approx(7e5, rel=0.04)
    assert response.clock_ppm == pytest.approx(-100, abs=3)
    np.testing.assert_allclose(response.curve.light, 1.3 * current - 0.3 * current**2, atol=0.03)
    assert 0.45 < response.bias < 0.6
    assert 0.2 < response.swing < 0.45


@pytest.mark.parametrize("modem", ["dco", "aco", "ook", "pam4"])
def test_every_modem_runs_and_gives_the_tones_back(bench, modem):
    before = bench.capture()
    with closing(run_link(bench, modem=modem)) as updates:
        first, second = next(updates), next(updates)
    assert second.total.errors.bits == 2 * first.total.errors.bits
    assert second.total.ber < 3.8e-3
    assert (second.latest.eye is None) == (modem in ("dco", "aco"))
    assert np.isnan(second.frame.rss).all()
    assert second.frame.flags.all()
    np.testing.assert_allclose(bench.capture().rss, before.rss, rtol=0.03)


def test_tones_under_data_read_as_plain_tones_do_and_the_run_replays(bench, tmp_path):
    plain = bench.capture()
    live = list(run_link(bench, tones=True, records=2, output=tmp_path / "run.h5"))
    bench.close()
    assert live[-1].total.ber < 3.8e-3
    assert [u.total.errors.wrong for u in replay_link(tmp_path / "run.h5")] == pytest.approx(
        [update.total.errors.wrong for update in live], abs=1
    )
    with Recording(tmp_path / "run.h5") as recording:
        assert not recording.column("flags").any()
        np.testing.assert_allclose(recording.column("rss"), [plain.rss] * 2, rtol=0.03)


def test_tones_that_were_scaled_on_the_move_are_flagged(bench):
    bench.scene.walk(3.0)
    [update] = run_link(bench, tones=True, records=1)
    assert update.frame.flags.any()
    assert np.isnan(update.frame.rss[update.frame.flags != 0]).all()


def test_tones_and_data_each_cost_the_other(bench, rig):
    sharing = measure_sharing(bench, records=2)
    alone, together = sharing.tone_snr_db[:, 0]
    # At least what a sine of a fifth of the swing loses against a square wave's fundamental.
    assert 20 * np.log10(4 / np.pi / 0.2) < alone - together < 30
    assert 0.6 < sharing.data_together.gross_bps / sharing.data_alone.gross_bps < 0.95
    assert sharing.position_noise_m[1] > sharing.position_noise_m[0]
    assert list(sharing.to_pandas()) == ["alone", "together"]


def test_a_shadow_loses_records_and_a_dark_point_has_no_rate(bench):
    with closing(run_link(bench)) as updates:
        lit = next(updates)
        bench.scene.block(bench.rig.names)
        dark = next(updates)
    assert (dark.latest, dark.lost, dark.total) == (None, 1, lit.total)
    assert measure_point(bench)["link_gross_bps"] == 0


def test_a_campaign_maps_the_link_beside_its_prediction(rig, cli, tmp_path):
    places = [UNDER_L1, (1.5, 1.5), (2.2, 1.9)]
    run_campaign(
        Plan(points=Points(at=places), readings=1, link=True), tmp_path / "map.h5", rig=rig
    )
    link_map = read_link_map(tmp_path / "map.h5")
    np.testing.assert_allclose(link_map.gross_bps, link_map.predicted_bps, rtol=0.2)
    assert link_map.gross_bps[0] > 1.4 * link_map.gross_bps[1]
    assert (link_map.ber < 3.8e-3).all()
    assert cli("link", "map", tmp_path / "map.h5", "-o", tmp_path / "map").returncode == 0
    assert "not a recording of a link run" in cli("link", "replay", tmp_path / "map.h5").stderr


def test_the_commands_measure_a_profile_and_send_a_file_with_it(cli, rng, tmp_path):
    profile, sent, copy = tmp_path / "profile.toml", tmp_path / "sent", tmp_path / "copy"
    sent.write_bytes(rng.bytes(9000))
    response = json.loads(cli("link", "response", "-o", profile, "--json").stdout)
    assert response["bandwidth_hz"] == pytest.approx(1e6, rel=0.06)
    lines = cli("link", "run", "--profile", profile, "--records", 2, "--json").stdout.splitlines()
    assert [json.loads(line)["gross_bps"] for line in lines] == [response["gross_bps"]] * 2
    assert cli("link", "send", sent, "--profile", profile, "-o", copy).returncode == 0
    assert copy.read_bytes() == sent.read_bytes()


def test_a_sound_card_sends_a_file_with_its_rig_as_it_is(cli, rng, tmp_path):
    (tmp_path / "sent").write_bytes(rng.bytes(2000))
    result = cli("link", "send", tmp_path / "sent", "--rig", "sound-card", "-o", tmp_path / "copy")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "copy").read_bytes() == (tmp_path / "sent").read_bytes()


def test_a_rig_that_cannot_send_says_why(cli, rig):
    assert "no LED that can send data" in cli("link", "run", "--rig", "mmbp-cell").stderr
    slow = rig.with_changes(modem={"sample_rate_hz": 1e6})
    with Bench(slow) as bench, pytest.raises(InputError, match="record_s must hold them twice"):
        next(run_link(bench))
