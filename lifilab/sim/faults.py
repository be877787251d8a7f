"""What can go wrong on the wire between a driver and its instrument."""

import random
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from lifilab.errors import InputError

KINDS = ("drop", "silence", "late", "cut", "insert", "overwrite", "digit", "reboot")
_LONGEST_BURST = 4096
_DIGITS = b"0123456789"


class Outcome(NamedTuple):
    """What is sent `now`, what only ahead of the next reply, and what else happens."""

    now: bytes = b""
    late: bytes = b""
    hang_up: bool = False
    reboot: bool = False


class Faults:
    """Spoils each reply with probability `rate`, which may be changed during a run.

    drop: the connection ends in mid-reply. silence: no reply. late: it comes after the driver
    has given up. cut: part of it is lost. insert, overwrite: random bytes within it. digit: one
    digit becomes another. reboot: a device that can reboot does. `injected` counts each kind.
    """

    def __init__(self, rate: float = 0.0, kinds: Sequence[str] = KINDS, seed: int = 0) -> None:
        if not kinds or not set(kinds) <= set(KINDS):
            raise InputError(f"the kinds of fault are {', '.join(KINDS)}")
        self.rate = rate
        self.kinds = kinds
        self.injected: Counter[str] = Counter()
        self._random = random.Random(seed)

    def apply(self, reply: bytes, can_reboot: bool = False) -> Outcome:
        """What becomes of one reply."""
        if self._random.random() >= self.rate:
            return Outcome(reply)
        kind = self._random.choice(self.kinds)
        if kind == "reboot" and not can_reboot:
            return Outcome(reply)
        self.injected[kind] += 1
        return self._spoil(reply, kind)

    def _spoil(self, reply: bytes, kind: str) -> Outcome:
        place = self._random.randrange(len(reply))
        head, tail = reply[:place], reply[place:]
        burst = self._random.randbytes(round(_LONGEST_BURST ** self._random.random()))
        match kind:
            case "drop":
                return Outcome(head, hang_up=True)
            case "late":
                return Outcome(late=reply)
            case "cut":
                return Outcome(head + tail[len(burst) :])
            case "insert":
                return Outcome(head + burst + tail)
            case "overwrite":
                return Outcome(head + burst[: len(tail)] + tail[len(burst) :])
            case "digit":
                return Outcome(self._with_wrong_digit(reply))
            case "reboot":
                return Outcome(reply, reboot=True)
        return Outcome()

    def _with_wrong_digit(self, reply: bytes) -> bytes:
        spoiled = bytearray(reply)
        if places := [place for place, byte in enumerate(reply[:200]) if byte in _DIGITS]:
            place = self._random.choice(places)
            spoiled[place] = self._random.choice([d for d in _DIGITS if d != reply[place]])
        return bytes(spoiled)
