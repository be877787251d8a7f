"""Short simulated walks, and noisy readings along them, for the LSTM to learn from."""

import numpy as np

from lifilab.support.arrays import FloatArray

# Each walk draws these from a log-uniform distribution.
_STEP_SHARES = (0.001, 0.2)  # Of the box's size, in a frame.
_TURNS_RAD = (0.005, 2.5)  # In a frame.
_NOISE_SHARES = (0.001, 0.2)  # Of the RSS.
_STANDING, _JUMPING, _UNRELATED = 0.15, 0.15, 0.05  # Shares of the walks.
_CORNERS = 0.02  # Share of the steps.


def scattered(random: np.random.Generator, box_m: FloatArray, *shape: int) -> FloatArray:
    """Uniform positions, (*shape, 3), between the box's low and high corners."""
    return random.uniform(box_m[0], box_m[1], (*shape, 3))


def random_walks(
    random: np.random.Generator, box_m: FloatArray, count: int, frames: int
) -> FloatArray:
    """(count, frames, 3) positions: standing, creeping, running, turning, jumping or unrelated.

    Steps are drawn over two decades of the box's size, so no frame rate or speed is assumed.
    """
    size = box_m[1] - box_m[0]
    each, every = (count, 1), (count, frames)
    pace = _log_uniform(random, _STEP_SHARES, each) * size.max() * (random.random(each) > _STANDING)
    turn = _log_uniform(random, _TURNS_RAD, each)
    swerves = random.normal(size=every) + random.normal(size=each)
    corners = (random.random(every) < _CORNERS) * random.uniform(-np.pi, np.pi, every)
    heading = random.uniform(-np.pi, np.pi, each) + np.cumsum(turn * swerves / 2 + corners, axis=1)
    speed = pace * np.exp(np.cumsum(np.minimum(turn, 0.3) * random.normal(size=every), axis=1))
    climb = random.normal(size=each) * size[2] / size.max() * np.ones(every)
    steps = speed[..., None] * np.stack([np.cos(heading), np.sin(heading), climb], axis=-1)
    jumps = (random.random(every) < 2 / frames) & (random.random(each) < _JUMPING)
    jumps |= random.random(each) < _UNRELATED
    reach = _log_uniform(random, (0.03, 1), every) * jumps
    steps += reach[..., None] * size * random.normal(size=(*every, 3))
    travelled = scattered(random, box_m, *each) - box_m[0] + np.cumsum(steps, axis=1)
    # Bounce off the box's sides.
    return box_m[1] - np.abs(np.mod(travelled, 2 * np.maximum(size, 1e-12)) - size)


def noisy(random: np.random.Generator, rss: FloatArray, loudest: float = 1.0) -> FloatArray:
    """(walks, frames, LEDs) with each walk's own level and mix of three kinds of noise."""
    each = (len(rss), 1, 1)
    level = _log_uniform(random, (_NOISE_SHARES[0], loudest * _NOISE_SHARES[1]), each)
    own, common, additive = (level * random.random(each) ** rarity for rarity in (1, 3, 3))
    gain = own * random.normal(size=rss.shape) + common * random.normal(size=(*rss.shape[:2], 1))
    offset = additive * np.median(rss.max(axis=-1)) / 2 * random.normal(size=rss.shape)
    return np.abs(rss * np.exp(gain) + offset)


def _log_uniform(
    random: np.random.Generator, limits: tuple[float, float], shape: tuple[int, ...]
) -> FloatArray:
    low, high = np.log(limits)
    return np.exp(random.uniform(low, high, shape))
