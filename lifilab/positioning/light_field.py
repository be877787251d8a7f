"""Each LED's light between the points of a survey: a rough lamp, and a smooth field over it.

Places are in units of the survey's width, from its corner. A level is log(RSS + pedestal).
"""

from typing import NamedTuple

import numpy as np

from lifilab.positioning.points import squared_distances
from lifilab.support.arrays import FloatArray

_LENGTHS = (0.07, 0.12, 0.2, 0.35, 0.6, 1.0)
_NOISE_RATIOS = np.geomspace(1e-5, 1, 11)
_SITES = np.indices((21, 21)).reshape(2, -1).T / 12.5 - 0.3
_HEIGHTS2 = np.geomspace(0.12, 2.5, 10, dtype=np.float32) ** 2
_LAMP_UNKNOWNS = 3


class Field(NamedTuple):
    """Of the level, (targets, LEDs)."""

    mean: FloatArray
    variance: FloatArray


def light_field(
    places: FloatArray, levels: FloatArray, pedestal: float, targets: FloatArray
) -> Field:
    """`levels` is (places, LEDs), and NaN where unknown."""
    spare = max(len(places) - _LAMP_UNKNOWNS, 0.1)
    roots = np.sqrt(np.maximum(np.exp(levels) - pedestal, 0))
    trend = np.log(_lamps(places, roots, np.vstack([places, targets])) ** 2 + pedestal)
    # A lamp is fitted to these very places, and will miss others by more.
    optimism = (len(places) / spare) ** 2
    helps = optimism * np.nanvar(levels - trend[: len(places)], axis=0) < np.nanvar(levels, axis=0)
    here, there = np.split(trend * helps, [len(places)])
    field = _smooth(places, levels - here, targets)
    return Field(field.mean + there, field.variance * np.where(helps, optimism, 1))


def _lamps(places: FloatArray, roots: FloatArray, targets: FloatArray) -> FloatArray:
    """The root of RSS at `targets`, from the first-order downlights that fit best at one height."""
    known, roots = (~np.isnan(roots)).astype(np.float32), np.nan_to_num(roots)
    scale = roots.max()
    roots, leds = (roots / scale).astype(np.float32), np.arange(roots.shape[1])
    shapes = 1 / (squared_distances(_SITES, places).astype(np.float32) + _HEIGHTS2[:, None, None])
    overlap = shapes @ roots
    gains = overlap / (shapes**2 @ known)
    explained = gains * overlap
    height = explained.max(axis=1).sum(axis=1).argmax()
    sites = explained[height].argmax(axis=0)
    distances2 = squared_distances(targets, _SITES[sites]) + _HEIGHTS2[height]
    return scale * gains[height, sites, leds] / distances2


def _smooth(places: FloatArray, values: FloatArray, targets: FloatArray) -> Field:
    """Gaussian process regression of each column, with the likeliest shared kernel."""
    mean, known = np.nanmean(values, axis=0), ~np.isnan(values)
    apart2 = squared_distances(places, places)
    # To choose the kernel, a gap borrows its nearest neighbour's value.
    centred = values - mean
    for led in np.flatnonzero(~known.all(axis=0)):
        centred[:, led] = centred[np.where(known[:, led], apart2, np.inf).argmin(axis=1), led]
    choices: list[tuple[float, float, float, float]] = []
    for length in _LENGTHS:
        eigenvalues, vectors = np.linalg.eigh(np.exp(-apart2 / (2 * length**2)))
        spectra = eigenvalues + _NOISE_RATIOS[:, None]
        powers = (((vectors.T @ centred) ** 2).mean(axis=1) / spectra).mean(axis=1) + 1e-12
        costs = np.log(powers) + np.log(spectra).mean(axis=1)
        choices += zip(costs, powers, _NOISE_RATIOS, [length] * len(costs), strict=True)
    _, power, noise, length = min(choices)
    kernel = np.exp(-apart2 / (2 * length**2)) + noise * np.eye(len(places))
    reach = np.exp(-squared_distances(targets, places) / (2 * length**2))
    field = Field(*np.empty((2, len(targets), values.shape[1])))
    for rows in {column.tobytes(): column for column in known.T}.values():
        leds = (rows == known.T).all(axis=1)
        gain = reach[:, rows] @ np.linalg.inv(kernel[np.ix_(rows, rows)])
        field.mean[:, leds] = mean[leds] + gain @ centred[np.ix_(rows, leds)]
        unexplained = np.maximum(1 - np.einsum("ij,ij->i", gain, reach[:, rows]), 0)
        field.variance[:, leds] = power * (unexplained[:, None] + noise)
    return field
