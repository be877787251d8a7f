"""Campaigns and the doctor on simulated instruments, against the scripts that a lab would write.

Each side's time includes starting the simulator, and all that it spends on the records.
"""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import lab_scripts
from benchmarks.halls import hall
from benchmarks.harness import Result, best_times, compare_command, run_python
from lifilab.bench import Plan, Points, examine, run_campaign
from lifilab.rig.files import load_rig, save_rig

RIG = "mmbp-cell"
SMALL_SIDE, LARGE_SIDE = 4, 13
PLAIN, TUNED = "a pyvisa script", "the script, tuned"
_names = (f"run-{number}.h5" for number in itertools.count())


def campaigns(scratch: Path) -> Iterator[Result]:
    def ours(side: int) -> None:
        run_campaign(Plan(points=Points(grid=side)), scratch / next(_names), rig=RIG)

    ours(1)
    theirs = partial(lab_scripts.survey, RIG, path=scratch / "script.h5")
    for side, peers in ((SMALL_SIDE, (PLAIN, TUNED)), (LARGE_SIDE, (TUNED,))):
        scripts = [partial(theirs, side, tuned=peer == TUNED) for peer in peers]
        our_s, *their_s = best_times(partial(ours, side), *scripts)
        for peer, seconds in zip(peers, their_s, strict=True):
            yield Result("Campaign", "Python", _case(side), our_s, peer, seconds)


def campaign_commands(scratch: Path) -> Iterator[Result]:
    for side in (SMALL_SIDE, LARGE_SIDE):
        (plan := scratch / "plan.toml").write_text(f"points.grid = {side}")
        our_s, peak = run_python("-m", "lifilab", "campaign", plan, "-o", scratch / next(_names))
        their_s, _ = run_python("-c", _script("survey", RIG, side, str(scratch / "script.h5")))
        yield Result("Campaign", "CLI", _case(side), our_s, TUNED, their_s, peak_mb=peak)


def doctor(scratch: Path) -> Iterator[Result]:
    save_rig(_many_boards(), large := scratch / "boards.toml")
    for rig, peers in ((RIG, (PLAIN, TUNED)), (str(large), (TUNED,))):
        case = f"{len(load_rig(rig).leds)} LEDs"
        scripts = [partial(lab_scripts.check_leds, rig, peer == TUNED) for peer in peers]
        our_s, *their_s = best_times(partial(examine, rig), *scripts)
        for peer, seconds in zip(peers, their_s, strict=True):
            yield Result("Doctor", "Python", case, our_s, peer, seconds)
        script = _script("check_leds", rig)
        yield compare_command("Doctor", case, ["doctor", "--rig", rig], TUNED, script)


def _many_boards():
    """36 LEDs on nine boards, with a tone each, close enough that one place sees them all."""
    rig = hall(6, 6, tones=36)
    leds = [
        led.model_dump()
        | {"modulator": f"B{k // 4}", "channel": k % 4 + 1, "signal": None, "power_w": 0.5}
        | {"position_m": (6.5 + 0.4 * (k % 6), 6.5 + 0.4 * (k // 6), led.position_m[2])}
        for k, led in enumerate(rig.leds)
    ]
    boards = [{"name": f"B{number}"} for number in range(9)]
    return rig.with_changes(leds=leds, modulators=boards, simulation={"clock_error": 1e-4})


def _case(side: int) -> str:
    return f"{side**2} points of 5 readings"


def _script(name: str, *arguments: object) -> str:
    return f"from benchmarks.lab_scripts import {name}; {name}(*{arguments!r})"


def run(scratch: Path) -> Iterator[Result]:
    yield from campaigns(scratch)
    yield from campaign_commands(scratch)
    yield from doctor(scratch)
