"""One step of the compiled solver, against dense algebra on finite differences of the plain law."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.locate.search import Search, guesses
from lifilab.positioning.calibrated.model.grid import Grid
from lifilab.positioning.calibrated.model.receiver import Photodiodes
from lifilab.positioning.calibrated.model.table import LightTable

LEDS_M = np.array([[0, 0, 2.5], [2, 0, 2.5], [0, 2, 2.4], [2, 2, 2.6], [1, 3, 2.5]])
BOX_M = np.array([[0, 0, 0], [2, 2, 1.0]])
NOISE, MODEL_ERROR, GAIN_SD, TILT_SD, EXPONENT = 0.004, 0.01, 0.05, 0.1, 1.2
PYRAMID = Photodiodes(
    np.array([[0.05, 0, 0], [-0.03, 0.04, 0], [0, -0.05, 0.02]]),
    Rotation.from_rotvec([[0, 0.4, 0], [-0.35, -0.2, 0], [0.35, -0.2, 0]]).apply([0, 0, 1]),
    np.ones(3),
)


def sqrt_rss(places, normals):
    rays = LEDS_M - places[:, None]
    distance = np.linalg.norm(rays, axis=2)
    incidence = np.sum(rays * normals[:, None], axis=2) / distance
    return np.sqrt(6 * rays[..., 2] / distance * incidence**EXPONENT / distance**2)


def reading(state, photodiodes):
    """(detectors, LEDs)."""
    turn = Rotation.from_euler("YXZ", [state[4], -state[5], state[6]])
    poses = state[:3] + turn.apply(photodiodes.offsets_m), turn.apply(photodiodes.axes)
    return np.exp(state[3] / 2) * sqrt_rss(*poses)


@pytest.fixture(scope="module")
def table():
    grid = Grid.over(*BOX_M, 0.1, len(LEDS_M))
    nodes = grid.nodes_m()
    light, ones = sqrt_rss(nodes, np.tile([0, 0, 1], (len(nodes), 1))), np.ones(len(nodes))
    noise, leds = np.outer([0, NOISE**2, 0], np.ones(len(LEDS_M))), np.ones(len(LEDS_M))
    return LightTable(
        grid, light, (MODEL_ERROR * light) ** 2, GAIN_SD**2 * ones, 0 * ones, TILT_SD**2, noise,
        leds, 0 * leds, LEDS_M, EXPONENT, 90, BOX_M, 0.2, 2.0,
    )  # fmt: skip


@pytest.mark.parametrize("photodiodes", [Photodiodes.nominal(), PYRAMID], ids=["one", "three"])
def test_a_step_is_that_of_generalised_least_squares(table, photodiodes, monkeypatch):
    # With these, errors are Gaussian, and a single step is taken with no blur.
    monkeypatch.setattr(
        const, "SOLVER", const.SolverSettings(max_steps=1, first_blur=0, freedom=1e9)
    )
    monkeypatch.setattr(const, "FREE_TILT_SD", 0)
    search = Search(table, photodiodes, None, 1.0)
    guess = np.array([0.8, 1.1, 0.4, 0.02, 0.1, -0.05, 0.7])
    truth = guess + np.array([0.004, -0.003, 0.005, 0.003, -0.002, 0.002, 0.004])
    observed = reading(truth, photodiodes)
    frames = search.frames(observed.reshape(1, -1) ** 2, np.array([[0, 0, 1.0]]), None)
    (solution,) = search.refine(guesses(np.array([0]), const.USUAL, guess[None]), frames)

    expected = reading(guess, photodiodes).ravel()
    nudged = [
        [reading(guess + s * d, photodiodes).ravel() for s in (1, -1)] for d in 1e-5 * np.eye(7)
    ]
    jacobian = np.transpose([(ahead - behind) / 2e-5 for ahead, behind in nudged])
    same_led = np.tile(np.eye(len(LEDS_M)), (len(photodiodes),) * 2)
    covariance = NOISE**2 * np.eye(len(expected))
    covariance += MODEL_ERROR**2 * np.outer(expected, expected) * same_led
    prior = np.array([*(12 / BOX_M[1] ** 2), GAIN_SD**-2, TILT_SD**-2, TILT_SD**-2, np.pi**-2])
    weighted = jacobian.T @ np.linalg.inv(covariance)
    posterior = np.linalg.inv(weighted @ jacobian + np.diag(prior))
    gradient = weighted @ (observed.ravel() - expected) - prior * guess * [0, 0, 0, 1, 1, 1, 0]

    assert solution["state"] - guess == pytest.approx(posterior @ gradient, rel=0.01, abs=1e-4)
    assert solution["covariance"] == pytest.approx(posterior[:3, :3], rel=0.01, abs=1e-5)
