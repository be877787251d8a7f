"""The VCSEL channel, the walks, their predictors and scaling out."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Result, best_times, compare
from lifilab.mobility.gauss_markov import GaussMarkovWalk
from lifilab.mobility.hybrid import GmLstm
from lifilab.mobility.look_ahead import LookAhead
from lifilab.mobility.states import receiver_normal, windows
from lifilab.network.vcsel_link import VcselLink
from lifilab.nn.lstm import LstmRegressor
from lifilab.nn.training import run_network
from lifilab.optics.beam import fan_axes
from lifilab.parallel import run_jobs
from lifilab.rig.files import load_rig
from lifilab.studies.gm_lstm_trials import prediction_trial
from lifilab.support.arrays import FloatArray

LINK = VcselLink(load_rig("vcsel-room"))
MODEL = GaussMarkovWalk(LINK.rig.room.area_m)


def plain_gain(states: FloatArray) -> FloatArray:
    """As a user would write it: the textbook formula, one beam at a time."""
    vcsel, receiver = LINK.vcsel, LINK.rig.receiver
    places = np.column_stack([states[:, :2], np.full(len(states), receiver.height_m)])
    normals, axes = receiver_normal(states), fan_axes((0, 0, -1), vcsel)
    gain = np.zeros((len(states), len(LINK.rig.leds)))
    for ap, led in enumerate(LINK.rig.leds):
        ray = places - led.position_m
        distance = np.linalg.norm(ray, axis=1)
        cosine = -(ray * normals).sum(axis=1) / distance
        for axis in axes:
            z = ray @ axis
            w2 = vcsel.waist_m**2 + (vcsel.wavelength_m * z / (np.pi * vcsel.waist_m)) ** 2
            gain[:, ap] += 2 / (np.pi * w2) * np.exp(-2 * (distance**2 - z**2) / w2)
        gain[:, ap] *= cosine * (cosine >= math.cos(math.radians(receiver.fov_deg)))
    return gain * receiver.effective_area_m2 / len(axes)


def plain_walks(count: int, steps: int) -> FloatArray:
    """A textbook Gauss-Markov walk, a user at a time, with as many substeps but no behaviour."""
    rng, walks = np.random.default_rng(0), np.empty((count, 5 * steps, 6))
    for walk in walks:
        place, state, mean = np.full(2, 2.5), np.zeros(4), np.array([1, 0, 0.5, 3])
        for row in walk:
            state = 0.98 * state + 0.02 * mean + rng.normal(0, 0.02, 4)
            place += 0.02 * state[0] * np.array([math.cos(state[1]), math.sin(state[1])])
            row[:2], row[2:] = place, state
    return walks


def channel(states: FloatArray) -> Result:
    np.testing.assert_allclose(LINK.gain(states), plain_gain(states), rtol=1e-3, atol=1e-12)
    ours, theirs = (lambda: LINK.gain(states)), (lambda: plain_gain(states))
    return compare("VCSEL channel", f"{len(states):,} poses", ours, "numpy, by beam", theirs)


def walking(count: int) -> Result:
    ours, theirs = (lambda: MODEL.walks(count, 200)), (lambda: plain_walks(count, 200))
    return compare("Gauss-Markov walks", f"{count:,} of 20 s", ours, "numpy, by user", theirs)


def looking_ahead(rate_hz: int) -> Result:
    look, frames = LookAhead(0.3), itertools.count()

    def hundred_frames() -> None:
        for frame in itertools.islice(frames, 100):
            look.update(frame / rate_hz, (math.sin(frame / rate_hz), frame % 3 * 0.01, 0))

    for _ in range(rate_hz // 50 + 1):
        hundred_frames()
    (seconds,) = best_times(hundred_frames)
    case = f"a frame, at {rate_hz:,} a second"
    return Result("Look-ahead", "Python", case, seconds / 100, "real time", 1 / rate_hz)


def predicting() -> Iterator[Result]:
    """The whole prediction, against only its network in torch."""
    import torch

    past, future = windows(MODEL.walks(100, 112))
    hybrid = GmLstm(MODEL.area_m, epochs=1).fit(past[:1000], future[:1000])
    features = len(hybrid.arrays_["input_mean"])
    network = LstmRegressor(features, hybrid.hidden, future[0].size, layers=2)
    for count in (1000, 10_000):
        inputs = torch.randn(count, past.shape[1], features)
        ours, theirs = partial(hybrid.predict, past[:count]), partial(run_network, network, inputs)
        yield compare("GM-LSTM", f"{count:,} users", ours, "its network alone, in torch", theirs)


def sweeping(count: int) -> Result:
    jobs = [(LINK, MODEL, {}, 200, 1.0, [seed]) for seed in range(count)]
    ours, theirs = best_times(
        lambda: list(run_jobs(prediction_trial, jobs)),
        lambda: [prediction_trial(*job) for job in jobs],
    )
    return Result("Monte Carlo sweep", "Python", f"{count} jobs", ours, "a plain loop", theirs)


def run(scratch: Path) -> Iterator[Result]:
    states = MODEL.walks(1000, 100).reshape(-1, 6)
    yield from (channel(states[:count]) for count in (10_000, 100_000))
    yield from (walking(count) for count in (20, 200))
    yield from (looking_ahead(rate_hz) for rate_hz in (50, 500))
    yield from predicting()
    yield from (sweeping(count) for count in (20, 200))
