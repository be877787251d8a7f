"""What a survey's rows have in common: the points they were read at, and a floor."""

import numpy as np

from lifilab.support.arrays import FloatArray, IntArray

_FLOOR_REPEATS = 3  # Noisy readings are hardly ever equal by chance this often.


def reading_floors(rss: FloatArray) -> FloatArray:
    """(columns,): the value that a logger stored for anything weaker, or 0.

    It is a lowest reading that keeps recurring: in that column, or else in the whole table.
    """
    lowest = np.fmin.reduce(rss, axis=0, initial=np.inf)
    common = lowest.min() if np.sum(rss == lowest.min()) >= _FLOOR_REPEATS else 0.0
    return np.where(np.sum(rss == lowest, axis=0) >= _FLOOR_REPEATS, lowest, common)


def point_numbers(positions_m: FloatArray) -> IntArray:
    """One number for each row, from 0. Rows within the same millimetre share it."""
    millimetres = np.round(np.nan_to_num(positions_m) * 1000)
    order = np.lexsort(millimetres.T)
    numbers = np.zeros(len(order), int)
    numbers[order[1:]] = np.cumsum(np.diff(millimetres[order], axis=0).any(axis=1))
    return numbers


def pool_points(positions_m: FloatArray, most: int) -> IntArray:
    """`point_numbers`, with neighbouring points sharing one where there would be over `most`."""
    numbers = point_numbers(positions_m)
    offsets = positions_m - positions_m.min(axis=0)
    cell_m = offsets.max() / (1.3 * most**0.5)
    while numbers.max() >= most:
        cells = np.ravel_multi_index(
            tuple((offsets / cell_m).astype(int).T), (most,) * len(offsets.T)
        )
        numbers = np.unique(cells, return_inverse=True)[1]
        cell_m *= 1.1
    return numbers


def group_means(values: FloatArray, groups: IntArray) -> FloatArray:
    """Each column's mean within each group, without NaN; NaN where a group has nothing else."""
    known = ~np.isnan(values)
    sums = [np.bincount(groups, column) for column in np.where(known, values, 0).T]
    counts = [np.bincount(groups, column) for column in known.T]
    with np.errstate(invalid="ignore"):
        return np.stack(sums, axis=1) / np.stack(counts, axis=1)


def squared_distances(first: FloatArray, second: FloatArray) -> FloatArray:
    """Between every row of one and every row of the other."""
    table = first @ (-2 * second.T)
    table += np.einsum("ij,ij->i", first, first)[:, None]
    table += np.einsum("ij,ij->i", second, second)
    return table
