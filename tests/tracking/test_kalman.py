"""The linear filter and smoother, against dense Gaussian algebra."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation
from scipy.stats import multivariate_normal

from lifilab import ImuSamples
from lifilab.positioning.tracking.inertial import steps_between
from lifilab.positioning.tracking.kalman import (
    Beliefs,
    Dynamics,
    Measurements,
    find_outliers,
    run_filter,
    run_smoother,
)
from lifilab.positioning.tracking.rotations import rotation_matrix, rotation_vector, tilt_vector

ROWS, STATES, SEEN = 6, 3, 2
seeds = st.integers(0, 10_000)


def covariances(rng, *shape):
    roots = rng.normal(size=(*shape, shape[-1]))
    return roots @ roots.mT + 0.1 * np.eye(shape[-1])


@given(seeds)
def test_one_mode_gives_the_joint_gaussians_posterior_and_evidence(seed):
    rng = np.random.default_rng(seed)
    moves, pushes = (
        rng.normal(0, 0.5, (ROWS, 1, STATES, STATES)),
        rng.normal(size=(ROWS, 1, STATES)),
    )
    free = np.full((ROWS, 1, STATES), np.inf)
    noise = covariances(rng, ROWS, 1, STATES)
    dynamics = Dynamics(moves, pushes, noise, np.ones((ROWS, 1, 1)), pushes[:, 0] * 0, free)
    jacobian, value = rng.normal(size=(ROWS, SEEN, STATES)), rng.normal(size=(ROWS, SEEN))
    value[2, 0] = np.nan
    variance, never = rng.uniform(0.1, 1, (ROWS, SEEN)), np.full((ROWS, SEEN), -1e6)
    seen = Measurements(
        jacobian, value, variance, variance, 0 * variance, never, never, never, np.ones(ROWS)
    )
    start, spread = rng.normal(size=(1, 1, STATES)), covariances(rng, 1, 1, STATES)
    prior = Beliefs(start, spread, np.ones((1, 1)), np.zeros((1, 1, SEEN), bool), np.zeros(1))
    beliefs = prior.extended(ROWS)
    assert run_filter(beliefs, dynamics, seen, np.zeros((ROWS, STATES)), free[0, 0]) == ROWS
    mean, covariance = run_smoother(beliefs, dynamics)

    # All states at once are a linear function of the start and of every push.
    recursion = np.eye((ROWS + 1) * STATES)
    recursion[STATES:, :-STATES] -= block_diag(*moves[:, 0])
    unrolled = np.linalg.inv(recursion)[STATES:]
    joint_mean = unrolled @ np.append(start, pushes)
    joint = unrolled @ block_diag(spread[0, 0], *noise[:, 0]) @ unrolled.T
    known = ~np.isnan(value.ravel())
    design, data = block_diag(*jacobian)[known], value.ravel()[known]
    predictive = design @ joint @ design.T + np.diag(variance.ravel()[known])
    gain = joint @ design.T @ np.linalg.inv(predictive)
    posterior = (joint - gain @ design @ joint).reshape(ROWS, STATES, ROWS, STATES)
    exact = joint_mean + gain @ (data - design @ joint_mean)
    np.testing.assert_allclose(mean.ravel(), exact, atol=1e-7)
    np.testing.assert_allclose(covariance, np.einsum("riry->riy", posterior), atol=1e-7)
    evidence = multivariate_normal(design @ joint_mean, predictive).logpdf(data)
    assert beliefs.log_evidence[-1] == pytest.approx(evidence)


@given(seeds, st.integers(0, 2))
def test_the_outliers_found_are_the_likeliest_of_all_sets(seed, count):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(7, 2))
    spread, variance, score = shared @ shared.T, np.full(7, 0.01), np.full(7, -8.0)
    residual = rng.multivariate_normal(np.zeros(7), spread + np.diag(variance))
    residual[:count] -= 20
    left_out = np.zeros(7, bool)
    found, _ = find_outliers(spread, variance, residual, score, score, left_out)

    def log_likelihood(out):
        kept = ~np.array(out)
        covariance = (spread + np.diag(variance))[np.ix_(kept, kept)]
        return multivariate_normal(cov=covariance).logpdf(residual[kept]) - 8.0 * sum(out)

    sets = [out for out in itertools.product([False, True], repeat=7) if sum(out) < 4]
    best = max(sets, key=log_likelihood)
    assert tuple(left_out) == best
    assert found == pytest.approx(log_likelihood(best))


@given(seeds)
def test_rotations_agree_with_scipy(seed):
    vectors = np.random.default_rng(seed).uniform(-1.5, 1.5, (5, 3))
    matrices = Rotation.from_rotvec(vectors).as_matrix()
    np.testing.assert_allclose(rotation_matrix(vectors), matrices, atol=1e-9)
    np.testing.assert_allclose(rotation_vector(matrices), vectors, atol=1e-8)
    normals = matrices[..., 2]
    np.testing.assert_allclose(Rotation.from_rotvec(tilt_vector(normals)).apply([0, 0, 1]), normals)


def test_a_steady_turn_integrates_to_its_closed_form():
    time_s, rate, pull = np.arange(500) / 200, 0.8, 1.5
    imu = ImuSamples(time_s, np.tile([0, 0, rate], (500, 1)), np.tile([pull, 0, 0], (500, 1)))
    steps = steps_between(np.array([0.3012, 2.0]), np.array([1.3012, 3.0]), imu)
    sine, versine = np.sin(rate), 1 - np.cos(rate)
    np.testing.assert_allclose(rotation_vector(steps.rotation[0]), [0, 0, rate], atol=1e-9)
    np.testing.assert_allclose(steps.velocity[0] * rate / pull, [sine, versine, 0], atol=1e-5)
    position = steps.position[0] * rate**2 / pull
    np.testing.assert_allclose(position, [versine, rate - sine, 0], atol=1e-5)
    assert steps.measured.tolist() == [True, False]
