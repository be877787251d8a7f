"""The posterior against a dense Gaussian process, written out from docs/calibration-model.md."""

from dataclasses import replace

import numpy as np
import pytest

from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.fit.posterior import Design, Posterior
from lifilab.positioning.calibrated.model import lamps as param
from lifilab.positioning.calibrated.model.hyperparameters import NAMES, Hyperparameters
from lifilab.positioning.calibrated.model.lamps import Lamps
from lifilab.support.arrays import unit

LEDS, POINTS, NEW = 3, 6, 4
SURVEYED = np.tile(np.arange(POINTS + NEW) < POINTS, LEDS)


class Dense:
    """Readings are numbered LED by LED, over the surveyed points and then the new ones."""

    def __init__(self):
        random = np.random.default_rng(0)
        sites = random.uniform([0, 0, 2], [2, 2, 2.2], (LEDS, 3))
        down = np.tile([0.0, 0, -1], (LEDS, 1))
        self.lamps = Lamps.ideal(np.full(LEDS, 4.0), np.array([1, 1.5, 2]), sites, down)
        self.places = random.uniform(0, [2, 2, 0.3], (POINTS + NEW, 3))
        self.light, self.jacobian = self.lamps.linearise(self.places)
        self.hyper = replace(
            Hyperparameters.usual(self.lamps, 0, np.zeros(LEDS, bool)),
            log_sds=random.normal(0, 0.5, len(NAMES)),
            log_noise=random.normal(0, 0.2, LEDS),
        )
        self.targets = random.normal(0, 0.03, (LEDS, POINTS))
        self.extra, self.loose = random.uniform(0, 1e-4, (LEDS, POINTS)), np.eye(POINTS)[2] * 0.01
        design = self.design(slice(POINTS))
        self.posterior = Posterior(design, self.targets, self.extra, self.loose, self.hyper)
        self.covariance = self.of_readings(self.hyper)
        self.alpha = np.linalg.solve(self.covariance, self.targets.ravel())

    def design(self, points):
        return Design(self.places[points], self.light[:, points], self.jacobian[:, points])

    def parameter_jacobian_and_prior(self, hyper):
        jacobian = np.einsum("lm,lnk->lnmk", np.eye(LEDS), self.jacobian)
        shared = np.kron(np.ones((LEDS, LEDS)), np.diag(hyper.shared()))
        return jacobian.reshape(len(SURVEYED), -1), np.diag(hyper.own().ravel()) + shared

    def fields_and_points(self, hyper):
        variance = dict(zip(NAMES, hyper.variances, strict=True))
        distance2 = np.sum((self.places[:, None] - self.places) ** 2, axis=2)
        same_point = np.eye(len(distance2))

        def field(name):
            lengths = enumerate(np.array(const.FIELD_LENGTHS) * hyper.reach_m)
            return sum(variance[f"{name} {k}"] * np.exp(-distance2 / 2 / w**2) for k, w in lengths)

        def through(column, covariance):
            slope = self.jacobian[..., column].ravel()
            return np.outer(slope, slope) * np.tile(covariance, (LEDS, LEDS))

        light, own = self.light.ravel(), np.eye(LEDS)
        total = np.outer(light, light) * np.kron(own, field("relative"))
        total += np.kron(own, field("absolute"))
        total += through(param.GAIN, field("common") + variance["point gain"] * same_point)
        moved = same_point * (variance["point position"] + np.append(self.loose, np.zeros(NEW)))
        for axis in (0, 1):
            total += through(param.XY.start + axis, field("warp") + moved)
            total += through(param.LEAN.start + axis, variance["point tilt"] * same_point)
        return total

    def of_readings(self, hyper):
        jacobian, prior = self.parameter_jacobian_and_prior(hyper)
        total = jacobian @ prior @ jacobian.T + self.fields_and_points(hyper)
        variance, power = dict(zip(NAMES, hyper.variances, strict=True)), self.light**2
        noise = variance["additive"] / 4 / (power + const.ADDITIVE_KNEE) + variance["shot"]
        noise = (noise + variance["proportional"] * power) * np.exp(2 * hyper.log_noise[:, None])
        return total[SURVEYED][:, SURVEYED] + np.diag((noise[:, :POINTS] + self.extra).ravel())

    def log_likelihood(self, hyper):
        covariance, y = self.of_readings(hyper), self.targets.ravel()
        return -(y @ np.linalg.solve(covariance, y) + np.linalg.slogdet(covariance)[1]) / 2


@pytest.fixture(scope="module")
def dense():
    return Dense()


def test_the_lamps_jacobian_matches_central_differences(dense):
    lamps = dense.lamps.stepped(np.random.default_rng(1).normal(0, 0.02, (1, param.PARAMETERS)))
    normals = unit(np.random.default_rng(2).normal([0, 0, 1], 0.15, dense.places.shape))
    jacobian = lamps.linearise(dense.places, normals)[1]
    for column, nudge in enumerate(1e-5 * np.eye(param.PARAMETERS)):
        ahead, behind = (lamps.stepped(s * nudge).sqrt_rss(dense.places, normals) for s in (1, -1))
        assert jacobian[..., column] == pytest.approx((ahead - behind) / 2e-5, abs=1e-7)


def test_the_parameters_mean_and_covariance(dense):
    jacobian, prior = dense.parameter_jacobian_and_prior(dense.hyper)
    cross = prior @ jacobian[SURVEYED].T
    assert dense.posterior.alpha.ravel() == pytest.approx(dense.alpha)
    assert dense.posterior.parameters().ravel() == pytest.approx(cross @ dense.alpha)
    covariance = prior - cross @ np.linalg.solve(dense.covariance, cross.T)
    blocks = np.einsum("lilj->lij", covariance.reshape(LEDS, param.PARAMETERS, LEDS, -1))
    assert dense.posterior.parameter_covariance() == pytest.approx(blocks, abs=1e-10)


def test_the_fields_at_new_places(dense):
    cross = dense.fields_and_points(dense.hyper)[~SURVEYED][:, SURVEYED]
    fields = dense.posterior.fields(dense.design(slice(POINTS, None)))
    assert fields.ravel() == pytest.approx(cross @ dense.alpha)


def test_the_variance_at_new_places(dense, monkeypatch):
    """It leaves out the fields that all LEDs share and the points' terms, so here they are zero."""
    shared = [name.startswith(("common", "warp", "point")) for name in NAMES]
    hyper = replace(dense.hyper, log_sds=np.where(shared, -np.inf, dense.hyper.log_sds))
    monkeypatch.setattr(dense, "loose", np.zeros(POINTS))
    jacobian, prior = dense.parameter_jacobian_and_prior(hyper)
    new = (jacobian @ prior @ jacobian.T + dense.fields_and_points(hyper))[~SURVEYED]
    cross = new[:, SURVEYED]
    left = new[:, ~SURVEYED] - cross @ np.linalg.solve(dense.of_readings(hyper), cross.T)
    surveyed, design = dense.design(slice(POINTS)), dense.design(slice(POINTS, None))
    posterior = Posterior(surveyed, dense.targets, dense.extra, dense.loose, hyper)
    blocks = np.einsum("lilj->lij", left.reshape(LEDS, NEW, LEDS, NEW))
    assert posterior.covariance(design) == pytest.approx(blocks, abs=1e-10)
    assert posterior.variance(design).ravel() == pytest.approx(np.diag(left))


def test_left_out_readings_match_leaving_each_out(dense):
    errors, variances = (each.ravel() for each in dense.posterior.left_out_readings())
    y, covariance = dense.targets.ravel(), dense.covariance
    for one, others in enumerate(~np.eye(len(y), dtype=bool)):
        weights = np.linalg.solve(covariance[others][:, others], covariance[others, one])
        assert errors[one] == pytest.approx(y[one] - weights @ y[others])
        assert variances[one] == pytest.approx(
            covariance[one, one] - weights @ covariance[others, one]
        )


def test_the_marginal_likelihoods_gradient_matches_central_differences(dense):
    (fitted, expected), by_led = dense.posterior.likelihood_gradient()[:2]
    for name, gradient in (("log_sds", fitted - expected), ("log_noise", by_led[0] - by_led[1])):
        start = getattr(dense.hyper, name)
        for nudge, slope in zip(1e-4 * np.eye(len(start)), gradient, strict=True):
            ahead, behind = (replace(dense.hyper, **{name: start + s * nudge}) for s in (1, -1))
            change = dense.log_likelihood(ahead) - dense.log_likelihood(behind)
            assert slope == pytest.approx(change / 2e-4, abs=1e-5)
