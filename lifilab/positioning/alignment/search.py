"""A scan of every clock offset, for the few that are worth a proper fit."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from lifilab.positioning.alignment.streams import LEAST_ROWS, Series, Streams
from lifilab.support.arrays import FloatArray

_LEAST_OVERLAP = 1 / 3  # Of the shorter of the light and the log.
_FINEST_SCAN_S = 0.2  # The fit finds its way from within this of the truth.
_MOST_OFFSETS = 10_000
_PROBES = 200  # How many times are compared at each offset.
_BATCH_VALUES = 1 << 20
_CANDIDATES = 5
_TINY = 1e-9


def candidate_offsets(streams: Streams, predicted: Series | None, within_s: float) -> list[float]:
    """Where the track best explains the light, with the likeliest first, `within_s` of no offset.

    Each signal is regressed on its `predicted` light or, where the LEDs or the log's frame are
    unknown, on a quadratic in the position, which is the same in every frame.
    """
    light_s, track_s = streams.light.time_s[-1], streams.track.time_s[-1]
    least_s = _LEAST_OVERLAP * min(light_s, track_s)
    step_s = max(
        streams.step_s, _FINEST_SCAN_S, min(light_s + track_s, 2 * within_s) / _MOST_OFFSETS
    )
    offsets_s = np.arange(least_s - track_s, light_s - least_s, step_s)
    offsets_s = offsets_s[np.abs(offsets_s + streams.origins_s) <= within_s + step_s]
    batches = 1 + len(offsets_s) * _PROBES * max(len(streams.signals), 10) // _BATCH_VALUES
    evidence = np.concatenate(
        [_evidence(streams, predicted, batch) for batch in np.array_split(offsets_s, batches)]
    )
    peaks = np.flatnonzero((evidence > 0) & (evidence == maximum_filter1d(evidence, 5)))
    return offsets_s[peaks[np.argsort(-evidence[peaks])[:_CANDIDATES]]].tolist()


def _evidence(streams: Streams, predicted: Series | None, offsets_s: FloatArray) -> FloatArray:
    """The seconds shared, times the log of the factor by which the light's variance falls."""
    first = np.maximum(0, -offsets_s)
    last = np.minimum(streams.track.time_s[-1], streams.light.time_s[-1] - offsets_s)
    log_s = np.linspace(first, last, _PROBES, axis=1)
    light_s = log_s + offsets_s[:, None]
    known = streams.track.known_at(log_s)[..., :1]
    known = known & streams.light.known_at(light_s).any(axis=2, keepdims=True)
    count = known.sum(axis=1, keepdims=True).clip(1)

    def centred(values: FloatArray) -> FloatArray:
        return known * (values - (known * values).sum(axis=1, keepdims=True) / count)

    light = centred(streams.light.at(light_s))
    total = (light**2).sum(axis=1)
    if predicted is not None:
        expected = centred(predicted.at(log_s))
        products, squares = (light * expected).sum(axis=1), (expected**2).sum(axis=1)
        explained = products.clip(0) ** 2 / (squares + 1e-300)
    else:
        terms = centred(_quadratic(streams.track.at(log_s)[..., :3]))
        gram, moments = terms.mT @ terms, terms.mT @ light
        ridge = _TINY * np.multiply.outer(1 + np.linalg.trace(gram), np.eye(gram.shape[1]))
        explained = (moments * np.linalg.solve(gram + ridge, moments)).sum(axis=1)
    left = 1 - explained.sum(axis=1) / (total.sum(axis=1) + 1e-300)
    shared = np.where(count.ravel() > 2 * LEAST_ROWS, count.ravel() / _PROBES, 0) * (last - first)
    return -shared * np.log(left.clip(_TINY))


def _quadratic(positions_m: FloatArray) -> FloatArray:
    """(..., 9): x, y and z, then each product of two."""
    first, second = np.triu_indices(3)
    return np.concatenate([positions_m, positions_m[..., first] * positions_m[..., second]], -1)
