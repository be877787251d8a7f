"""The HDF5 file of sequences that the pose predictors learn from."""

import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from lifilab.core.sequences import FUTURE_SLOTS, PAST_SLOTS, SPLITS, Sequences
from lifilab.errors import InputError, StorageError
from lifilab.rig.files import dump_rig, parse_rig
from lifilab.rig.rig import Rig
from lifilab.support.hdf5 import create_hdf5, read_hdf5, require_stored
from lifilab.support.limits import require_within
from lifilab.support.outputs import StrPath, new_file

SEQUENCE_SET = "sequence-set"
SEQUENCES_VERSION = 1
MAX_READ_BYTES = 4_000_000_000


class SequenceHeader(NamedTuple):
    """`settings` are those of the `Scenario`, and `counts` the walks in each split."""

    rig: Rig
    settings: dict[str, Any]
    seed: int
    counts: dict[str, int]


def write_sequence_file(
    path: StrPath,
    header: SequenceHeader,
    blocks_of: Callable[[str], Iterator[Sequences]],
    overwrite: bool = False,
) -> None:
    """Write the blocks of each split, whole or not at all, in bounded memory."""
    shapes, count = _row_shapes(header.rig), sum(header.counts.values())
    with new_file(path, overwrite=overwrite) as scratch:
        needed = 4 * count * sum(int(np.prod(shape)) for shape in shapes)
        if needed > shutil.disk_usage(scratch.parent).free:
            raise StorageError(f"cannot write {path}: the disk lacks {needed / 1e9:.2g} GB")
        with create_hdf5(scratch, SEQUENCE_SET, SEQUENCES_VERSION) as file:
            file["rig"] = dump_rig(header.rig)
            file.attrs["scenario"] = json.dumps(header.settings | {"seed": header.seed})
            for split, rows in header.counts.items():
                columns = [
                    file.create_dataset(f"{split}/{name}", (rows, *shape), np.float32)
                    for name, shape in zip(Sequences._fields, shapes, strict=True)
                ]
                _fill(columns, blocks_of(split))


def read_header(path: StrPath) -> SequenceHeader:
    with read_hdf5(Path(path), SEQUENCE_SET, SEQUENCES_VERSION) as file:
        settings = json.loads(file.attrs["scenario"])
        seed = settings.pop("seed")
        rig = parse_rig(file["rig"].asstr()[()], str(path))
        for split in SPLITS:
            require_stored(file[split]["snr"])
        return SequenceHeader(
            rig, settings, seed, {split: len(file[split]["snr"]) for split in SPLITS}
        )


def read_sequences(path: StrPath, split: str = "train", rows: slice = slice(None)) -> Sequences:
    """`split` is "train", "validation" or "test"."""
    header = read_header(path)
    if split not in SPLITS:
        raise InputError(f"no split is named {split!r}; try {', '.join(SPLITS)}")
    shapes, count = _row_shapes(header.rig), header.counts[split]
    with read_hdf5(Path(path), SEQUENCE_SET, SEQUENCES_VERSION) as file:
        columns = [file[split][name] for name in Sequences._fields]
        if [column.shape for column in columns] != [(count, *shape) for shape in shapes]:
            raise ValueError(f"the arrays of {split} do not have the shapes that its rig implies")
        share = len(range(count)[rows]) / max(count, 1)
        size = share * sum(column.nbytes for column in columns)
        require_within(size, MAX_READ_BYTES, "bytes of sequences to read at once")
        sequences = Sequences(*(np.asarray(column[rows], np.float32) for column in columns))
    if not all(np.isfinite(values).all() for values in (sequences.snr, sequences.poses)):
        raise InputError(f"{path}: {split} holds NaN or infinity")
    if (sequences.snr < 0).any():
        raise InputError(f"{path}: {split} holds a negative SNR; it must be linear, not in dB")
    return sequences


def sequence_summary(path: StrPath) -> dict[str, Any]:
    """What `lifilab info` shows."""
    rig, settings, seed, counts = read_header(path)
    described = {"kind": SEQUENCE_SET, "rig": rig.name, "seed": seed}
    return described | {"sequences": sum(counts.values())} | counts | settings


def _row_shapes(rig: Rig) -> list[tuple[int, ...]]:
    return [(PAST_SLOTS, len(rig.leds)), (PAST_SLOTS + FUTURE_SLOTS, 6), (2,)]


def _fill(columns: list[h5py.Dataset], blocks: Iterator[Sequences]) -> None:
    start = 0
    for block in blocks:
        for column, values in zip(columns, block, strict=True):
            column[start : start + len(values)] = values
        start += len(block.snr)
