"""Making sense of what a SCPI instrument answers."""

import math
import re

from lifilab.errors import InstrumentError

_QUANTITY = re.compile(
    r"(?:[A-Z:][\w:]* )?([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)([numkKMG]?)"
    r"(?:V|S|HZ|Sa/s|pts)?"
)
_PREFIXES = {"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_SWITCHES = {"ON": "1", "OFF": "0"}


def parse_number(reply: str) -> float:
    """Such as "2.5e-3", "10k" or "C1:VDIV 500mV"."""
    found = _QUANTITY.fullmatch(reply.strip())
    if not (found and math.isfinite(value := float(found[1]) * _PREFIXES[found[2]])):
        raise InstrumentError(f"the instrument answered {reply[:40]!r} where a number was due")
    return value


def agrees(sent: str, reply: str, tolerance: float) -> bool:
    """Whether a reply is the value that was sent, in any of SCPI's spellings.

    ON is 1, a word may come in its long or its short form, and a header may precede it.
    """
    sent = sent.removeprefix("VALUE,")  # Siglent's way to say that a number follows.
    ours, theirs = (_SWITCHES.get(word, word) for word in (sent, reply.rpartition(" ")[2]))
    try:
        return math.isclose(parse_number(ours), parse_number(theirs), rel_tol=tolerance)
    except InstrumentError:
        short, long = sorted((ours.upper(), theirs.upper()), key=len)
        return len(short) > 1 and short[0].isalpha() and long.startswith(short)


def normalized(identity: str) -> str:
    """A reply to *IDN? in capitals and without spaces, since makers vary both."""
    return identity.upper().replace(" ", "")


def model_of(identity: str) -> str:
    """The model in a reply to *IDN?, such as "DS1054Z"."""
    return normalized(identity).partition(",")[2].partition(",")[0]
