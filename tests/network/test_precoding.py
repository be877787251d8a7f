import numpy as np
import pytest

from benchmarks.cvxpy_precoder import CvxpyCcp
from lifilab.errors import InputError
from lifilab.mobility.sequences import Scenario
from lifilab.network.rates import rates_ignoring_interference, tdma_rates, user_rates
from lifilab.network.robust import robust_precoder
from lifilab.network.zero_forcing import SOLVERS, zero_forcing
from lifilab.optics.phone import PhoneLink
from lifilab.rig.files import load_rig

LINK = PhoneLink(load_rig("lifi-room"))


def bound(amplitude):
    return 0.5 * np.log(1 + 2 * amplitude**2 / (np.pi * np.e))


def poses(users, seed):
    return Scenario(rig=LINK.rig).mobility.walks(users, 1, seed)[:, 0]


def served(precoder):
    return np.abs(precoder).sum(axis=0) > 0


def test_rates_match_the_entropy_power_bound():
    channel, precoder = np.array([[10.0, 2.0], [9.0, 1.0]]), np.eye(2)
    first = 0.5 * np.log((1 + 2 / (np.pi * np.e) * 104) / (1 + 4 / 3))
    assert np.allclose(user_rates(channel, precoder), [first, 0])
    assert np.allclose(rates_ignoring_interference(channel, precoder), bound(np.array([10, 1])))
    assert np.allclose(tdma_rates(channel), bound(np.array([12, 10])) / 2)


@pytest.mark.parametrize("solver", SOLVERS)
def test_users_who_share_no_ap_get_the_full_swing_of_their_own(solver):
    channel = np.array([[30.0, 20.0, 0.0], [0.0, 0.0, 8.0]])
    assert np.allclose(zero_forcing(channel, 1, solver), [[1, 0], [1, 0], [0, 1]], atol=1e-6)


@pytest.mark.parametrize("users", [2, 4, 8])
@pytest.mark.parametrize("qos", [0.1, 1.0])
def test_every_solver_agrees_with_cvxpy(users, qos):
    channel = 3 * LINK.downlink(poses(users, users))
    expected = CvxpyCcp(users, 16).sum_rate(channel, qos)
    for solver in SOLVERS:
        total = user_rates(channel, zero_forcing(channel, qos, solver)).sum()
        assert total == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("users", [1, 5, 12, 20])
@pytest.mark.parametrize(("qos", "watts"), [(0, 1), (1, 1), (3, 1), (1, 1e4), (0.2, 0.02)])
def test_constraints_hold_and_ccp_finds_the_same_optimum(users, qos, watts):
    for seed in range(3):
        channel = watts * LINK.downlink(poses(users, seed))
        precoder = zero_forcing(channel, qos)
        heard, rates = (channel @ precoder)[served(precoder)], user_rates(channel, precoder)
        assert np.abs(precoder).sum(axis=1).max() <= 1 + 1e-12
        assert np.all(rates[served(precoder)] >= qos - 1e-5)
        wanted = np.diag(np.diag(channel @ precoder))[served(precoder)]
        assert np.allclose(heard, wanted, atol=1e-5 * watts)
        by_ccp = user_rates(channel, zero_forcing(channel, qos, "ccp"))
        assert by_ccp.sum() == pytest.approx(rates.sum(), rel=1e-5)


def test_all_are_admitted_exactly_when_cvxpy_finds_it_feasible():
    peer, admitted = CvxpyCcp(4, 16), []
    for seed in range(20):
        channel = LINK.downlink(poses(4, seed))
        admitted.append(served(zero_forcing(channel, 3)).all())
        assert admitted[-1] == np.isfinite(peer.sum_rate(channel, 3))
    assert any(admitted) and not all(admitted)


@pytest.mark.parametrize("qos", [0, 1])
def test_twins_and_dark_users_do_not_spoil_the_others(qos):
    channel = LINK.downlink(poses(2, 0))
    crowd = np.vstack([channel, channel[1], np.zeros(16)])
    rates = user_rates(crowd, zero_forcing(crowd, qos))
    assert rates[0] > 2 and rates[3] == 0
    assert not zero_forcing(np.zeros((2, 16))).any()
    assert not robust_precoder(np.zeros((5, 2, 16))).any()


@pytest.mark.parametrize("watts", [0.1, 1, 100])
def test_robust_beats_zero_forcing_on_fresh_draws_within_its_limits(watts):
    rng, gains = np.random.default_rng(0), []
    for seed in range(4):
        jitter = rng.normal(0, [0.15, 0.15, 0, 0.2, 0.06, 0.1], (328, 4, 6))
        seen, fresh = np.split(watts * LINK.downlink(poses(4, seed) + jitter), [128])
        robust, plain = robust_precoder(seen), zero_forcing(watts * LINK.downlink(poses(4, seed)))
        assert np.abs(robust).sum(axis=1).max() <= 1 + 1e-6
        assert np.all(user_rates(seen, robust).mean(axis=0)[served(robust)] >= 1)
        gains.append(user_rates(fresh, robust).sum() / user_rates(fresh, plain).sum())
    assert np.mean(gains) > 1.05


def test_robust_does_about_as_well_as_zero_forcing_on_a_certain_channel():
    for seed in range(4):
        channel = LINK.downlink(poses(3, seed))
        robust, plain = robust_precoder(channel[None]), zero_forcing(channel)
        assert user_rates(channel, robust).sum() > 0.97 * user_rates(channel, plain).sum()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.ones(3),), "users, APs"),
        (([[1, np.nan]],), "NaN"),
        ((np.eye(2), -1), "QoS"),
        ((np.eye(2), 1, "simplex"), "no solver"),
    ],
)
def test_bad_problems_are_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        zero_forcing(*arguments)
