import json

import numpy as np
import pytest
from scipy import signal

from lifilab.errors import InputError
from lifilab.link import equalize
from tests.link.channels import resampled


def pam4(rng, count=30_000):
    return rng.choice([-3, -1, 1, 3], count)


def echo(sent, rng, noise=0.1):
    return signal.lfilter([1, 0.5, -0.2], 1, sent) + rng.normal(0, noise, len(sent))


def wrong_symbols(estimates, sent):
    return np.count_nonzero(np.abs(estimates[: len(sent)].clip(sent.min(), sent.max()) - sent) > 1)


@pytest.mark.parametrize(
    ("name", "file", "best_known"),
    [
        ("pam4", "received", 0),
        ("pam16", "received", 3.45e-3),
        ("pam16", "samples", 3.45e-3),
        ("ook-fibre", "received", 1.5e-3),
    ],
)
def test_one_default_matches_the_best_known_on_measured_captures(
    shared, cli, tmp_path, name, file, best_known
):
    folder = shared / "measured" / "link" / name
    sent = np.load(folder / "sent.npy").astype(int)
    np.save(tmp_path / "first.npy", sent[:4000])
    options = ("--sent", tmp_path / "first.npy", "-o", tmp_path / "out.npy")
    assert cli("link", "equalize", folder / f"{file}.npy", *options).returncode == 0
    top = sent.max()
    got = np.rint((np.load(tmp_path / "out.npy")[: len(sent)] + top) / 2).clip(0, top).astype(int)
    differences = (got ^ (sent + top) // 2)[4000:]
    ber = np.bitwise_count(differences ^ differences >> 1).mean() / np.log2(top + 1)
    assert ber <= best_known


def test_symbols_after_the_training_ones_only_score(rng):
    sent = pam4(rng)
    received = echo(sent, rng, 0.4)
    whole, first = equalize(received, sent), equalize(received, sent[:4000])
    np.testing.assert_array_equal(whole.estimates, first.estimates)
    assert first.errors is None
    assert whole.errors.bits == 2 * 26_000


def test_linear_and_feedback_equalisers_reach_their_closed_form_snrs(rng):
    sent, taps, noise = pam4(rng, 60_000), [1, 0.9], 0.2
    received = signal.lfilter(taps, 1, sent) + rng.normal(0, noise, len(sent))
    snr = 5 * np.abs(np.fft.fft(taps, 4096)) ** 2 / noise**2
    linear, salz = 1 / np.mean(1 / (1 + snr)) - 1, np.exp(np.mean(np.log(1 + snr))) - 1
    for kind, expected in (("linear", linear), ("dfe", salz)):
        measured = equalize(received, sent, kind).snr_db
        assert measured == pytest.approx(10 * np.log10(expected), abs=0.3)


def test_volterra_terms_are_chosen_for_a_bent_channel_only(rng):
    sent = pam4(rng)
    straight = equalize(echo(sent, rng), sent)
    bent_light = (
        echo(sent, rng, 0) + 0.04 * echo(sent, rng, 0) ** 2 + rng.normal(0, 0.05, len(sent))
    )
    bent = equalize(bent_light, sent)
    assert (straight.structure.memory, bent.structure.memory > 0) == (0, True)
    assert bent.snr_db > equalize(bent_light, sent, "dfe").snr_db + 6


def test_it_follows_a_channel_that_drifts(rng):
    sent = pam4(rng, 80_000)
    age = np.linspace(0, 1, len(sent))
    received = (1 - 0.4 * age) * (sent + 0.7 * age * np.roll(sent, 1)) + np.sin(9 * age)
    assert wrong_symbols(received[-5000:], sent[-5000:]) > 1000
    result = equalize(received + rng.normal(0, 0.1, len(sent)), sent[:4000])
    assert wrong_symbols(result.estimates, sent) == 0


def test_it_follows_a_clock_that_slips_by_whole_symbols_at_one_sample_a_symbol(rng):
    sent = pam4(rng, 100_000)
    light = signal.lfilter(*signal.bessel(4, 0.09, norm="mag"), np.repeat(sent, 8))
    places = 11 + 8 * np.arange(len(sent)) * (1 - 2e-5)
    received = np.interp(places, np.arange(len(light)), light) + rng.normal(0, 0.1, len(sent))
    assert equalize(received, sent).errors.ber < 1e-3


@pytest.mark.parametrize("ratio", [1, 0.5, 1.37])
def test_raw_samples_at_an_unknown_rate_with_a_clock_error_and_a_lead_in(rng, ratio):
    sent = pam4(rng, 20_000)
    light = signal.lfilter([0.3], [1, -0.7], np.pad(np.repeat(sent, 4), (777, 40)))
    received = 5 - resampled(light, 100, ratio)
    result = equalize(received + rng.normal(0, 0.03, len(received)), sent[:4000])
    assert wrong_symbols(result.estimates, sent) == 0
    assert result.clock.step == pytest.approx(4 * ratio / (1 + 1e-4), rel=1e-5)


@pytest.mark.parametrize("noise", [0, 0.2])
def test_a_short_pattern_that_repeats_is_matched_where_it_first_comes(rng, noise):
    sent = np.tile(pam4(rng, 511), 20)
    result = equalize(echo(sent, rng, noise), sent)
    assert (result.clock.start, len(result.estimates), result.errors.wrong) == (0, len(sent), 0)


def test_estimates_are_in_the_sent_units_and_survive_a_glitch(rng):
    sent = rng.integers(0, 2, 20_000)
    received = echo(sent, rng, 0.03)
    received[[9000, 12_000]] = 1e6, np.nan
    estimates = equalize(received, sent[:4000]).estimates
    assert len(estimates) == len(sent)
    assert np.abs(estimates - sent)[12_200:].max() < 0.3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda received, sent: (received, sent[::-1]), "same run"),
        (lambda received, sent: (np.zeros_like(received), sent), "same run"),
        (lambda received, sent: (sent, received), "swapped"),
        (lambda received, sent: (received, sent[:50]), "too few"),
        (lambda received, sent: (received, sent**3), "evenly spaced"),
        (lambda received, sent: (received + 1j, sent), "real numbers"),
    ],
)
def test_bad_input_is_refused_with_its_cause(rng, change, message):
    sent = pam4(rng, 6000)
    with pytest.raises(InputError, match=message):
        equalize(*change(echo(sent, rng), sent), samples_per_symbol=1)


def test_the_command_scores_a_whole_sent_file(cli, rng, tmp_path):
    sent = pam4(rng, 10_000)
    np.savetxt(tmp_path / "received.csv", echo(sent, rng))
    np.save(tmp_path / "sent.npy", sent)
    options = ("--sent", tmp_path / "sent.npy", "-o", tmp_path / "out.npy", "--json")
    values = json.loads(cli("link", "equalize", tmp_path / "received.csv", *options).stdout)
    assert (values["trained"], values["bits"], values["bit_errors"]) == (4000, 12_000, 0)
