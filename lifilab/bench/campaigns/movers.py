"""A person who takes the receiver from stop to stop."""

import sys
import time
from collections.abc import Callable
from datetime import timedelta
from enum import Enum

from lifilab.errors import Cancelled
from lifilab.hardware.stage import spelled
from lifilab.support.arrays import FloatArray

Ask = Callable[[str], str | None]
"""Shows a prompt and returns the reply, or None when there is nobody to ask."""


class Answer(Enum):
    """What a person may type at a prompt. Its first letter is enough."""

    CONFIRM = ""
    SKIP = "skip"
    REDO = "redo"


def ask_at_terminal(prompt: str) -> str | None:
    """An `Ask` that prompts on standard error, which leaves standard output for JSON."""
    print(prompt, end="", file=sys.stderr, flush=True)
    try:
        return sys.stdin.readline() or None
    except OSError:  # The terminal has closed.
        return None


class Person:
    """Is asked to bring the receiver to each stop, and told of any trouble with the last."""

    def __init__(self, ask: Ask, stops: int) -> None:
        self._ask = ask
        self._stops = stops
        self._started_s = time.monotonic()
        self._asked = 0
        self._problems: dict[str, None] = {}

    def bring(self, stop: int, position_m: FloatArray) -> Answer:
        """Ask for the receiver at a stop, counted from 0. Quitting raises `Cancelled`."""
        each_s = (time.monotonic() - self._started_s) / max(self._asked, 1)
        left = f", {timedelta(seconds=round(each_s * (self._stops - stop)))} left"
        answer = self._prompt(
            f"Stop {stop + 1} of {self._stops}{left if self._asked else ''}. "
            f"Put the receiver at {spelled(position_m)} m and stand clear.\n"
            "Enter records, s skips, r redoes the stop before, q quits: "
        )
        self._asked += 1
        if answer is None:
            raise Cancelled("there is nobody at the terminal to move the receiver")
        return answer

    def tell(self, problems: list[str]) -> None:
        """Show these with the next prompt."""
        self._problems |= dict.fromkeys(problems)

    def finish(self) -> Answer:
        """Offer to redo the last stop."""
        return self._prompt("That was the last. Enter finishes, r redoes it: ") or Answer.CONFIRM

    def _prompt(self, text: str) -> Answer | None:
        if self._problems:
            text = f"The last stop was flagged: {'; '.join(self._problems)}.\n{text}"
            self._problems = {}
        while (reply := self._ask(text)) is not None:
            word = reply.strip().lower()
            if word in ("q", "quit"):
                raise Cancelled("quit at the prompt")
            for answer in Answer:
                if answer.value.startswith(word):
                    return answer
        return None
