"""Sequences of uplink SNR and poses, which the pose predictors learn from."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lifilab.core.sequences import FUTURE_SLOTS, PAST_SLOTS, SPLITS, Sequences
from lifilab.errors import InputError
from lifilab.mobility.orwp import Orwp, Walkers
from lifilab.optics.phone import PhoneLink
from lifilab.parallel import run_jobs
from lifilab.rig.rig import Rig
from lifilab.rig.section import Fraction, NonNegative, Positive, Section
from lifilab.rig.toml import validate
from lifilab.storage.sequence_file import SequenceHeader, read_header, write_sequence_file
from lifilab.support.arrays import FloatArray
from lifilab.support.limits import require_within
from lifilab.support.outputs import StrPath
from lifilab.support.progress import Progress, silent

MAX_SEQUENCES = 100_000_000
_FEWEST_SEQUENCES = 100
_WALKS_PER_JOB = 5000


class Scenario(Section):
    """A room, how its users walk, and what spoils their uplink."""

    rig: Rig
    speed_m_per_s: Positive = 1.0
    slot_s: Positive = 0.5
    mean_pause_s: NonNegative = 0.0
    gain_noise: Fraction = 0.0
    blockage: bool = False

    @property
    def settings(self) -> dict[str, Any]:
        """All but the rig."""
        return self.model_dump(exclude={"rig"})

    @property
    def link(self) -> PhoneLink:
        """The uplink and the downlink between a phone and this room's APs."""
        return PhoneLink(self.rig, blockage=self.blockage)

    @property
    def mobility(self) -> Orwp:
        """How phones are carried about this room."""
        room = self.rig.room
        low, high = (room.origin_m[2] + z for z in self.link.link.phone_height_m)
        if not room.origin_m[2] <= low <= high < room.far_corner_m[2]:
            raise InputError(f"{self.rig.name}: link.phone_height_m is outside the room")
        return Orwp(room.area_m, self.speed_m_per_s, self.slot_s, self.mean_pause_s, (low, high))


def read_scenario(path: StrPath) -> Scenario:
    """The scenario of a sequence file."""
    header = read_header(path)
    return validate(Scenario, header.settings | {"rig": header.rig}, str(path))


def split_counts(count: int) -> dict[str, int]:
    """A tenth is for testing, as in the paper. A fiftieth is for validation."""
    test, validation = count // 10, count // 50
    return dict(zip(SPLITS, (count - test - validation, validation, test), strict=True))


def write_sequences(
    path: StrPath,
    scenario: Scenario,
    count: int,
    seed: int = 0,
    *,
    overwrite: bool = False,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> None:
    """Simulate `count` walks into a file, whole or not at all, in bounded memory."""
    if count < _FEWEST_SEQUENCES:
        raise InputError(f"a sequence set needs at least {_FEWEST_SEQUENCES} sequences")
    require_within(count, MAX_SEQUENCES, "sequences")
    header = SequenceHeader(scenario.rig, scenario.settings, seed, split_counts(count))

    def blocks_of(split: str) -> Iterator[Sequences]:
        return sequence_blocks(scenario, header.counts[split], split, seed, scheduler, progress)

    write_sequence_file(path, header, blocks_of, overwrite)


def checked_snr(snr: ArrayLike, *row_shape: int) -> FloatArray:
    """As float32, refusing what is not rows of linear SNR of that shape."""
    values = np.asarray(snr, np.float32)
    if values.shape[1:] != row_shape:
        raise InputError(f"each user's SNR must have the shape {row_shape}, not {values.shape[1:]}")
    if (values < 0).any():
        raise InputError("an SNR is negative: it must be linear, not in dB")
    return values


def make_sequences(
    scenario: Scenario,
    count: int,
    split: str = "train",
    seed: int = 0,
    progress: Progress = silent,
) -> Sequences:
    """In memory, the very rows that a sequence file of this seed has in `split`."""
    blocks = sequence_blocks(scenario, count, split, seed, progress=progress)
    return Sequences(*map(np.concatenate, zip(*blocks, strict=True)))


def sequence_blocks(
    scenario: Scenario,
    count: int,
    split: str,
    seed: int,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Iterator[Sequences]:
    """A few thousand walks at a time. No two splits or seeds share a random stream."""
    jobs = [
        (scenario, min(_WALKS_PER_JOB, count - start), (seed, SPLITS.index(split), start))
        for start in range(0, count, _WALKS_PER_JOB)
    ]
    task = f"{split} sequences"
    return run_jobs(_walk_block, jobs, scheduler=scheduler, progress=progress, task=task)


def _walk_block(scenario: Scenario, count: int, stream: tuple[int, int, int]) -> Sequences:
    rng = np.random.default_rng(np.random.SeedSequence(stream[0], spawn_key=stream[1:]))
    walkers = Walkers(scenario.mobility, count, rng)
    past = walkers.walk(PAST_SLOTS)
    leg_start_m = np.where(walkers.pause_left_s[:, None] > 0, np.nan, walkers.leg_start_m)
    poses = np.concatenate([past, walkers.walk(FUTURE_SLOTS)], axis=1)
    snr = scenario.link.uplink_snr(past, gain_noise=scenario.gain_noise, seed=rng)
    return Sequences(*(column.astype(np.float32) for column in (snr, poses, leg_start_m)))
