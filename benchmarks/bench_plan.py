"""Giving 16 tones to a hall's lamps, against colouring their graph with networkx.

The peer only keeps lamps on one tone apart. `assign_tones` also leaves no two places alike, and
the command goes on to predict the light, the accuracy and the look-alikes.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.halls import SPACING_M, hall
from benchmarks.harness import Result, best_times, compare_command
from lifilab.positioning import assign_tones
from lifilab.rig.files import save_rig

TONES, PEER = 16, "networkx greedy_color (DSATUR)"
_COLOUR = f"""import networkx
def colours(places):
    graph = networkx.random_geometric_graph(len(places), 3.1 * {SPACING_M}, pos=places)
    return networkx.greedy_color(graph, "DSATUR")
"""
_FILE = """import tomllib
leds = tomllib.load(open({!r}, "rb"))["led"]
print(colours(dict(enumerate(led["position_m"][:2] for led in leds))))
"""


def run(scratch: Path) -> Iterator[Result]:
    exec(_COLOUR, peer := {})
    for columns, rows in ((10, 10), (40, 25)):
        rig, path = hall(columns, rows, planned=False), str(scratch / f"{columns}.toml")
        save_rig(rig, path)
        places = dict(enumerate(led.position_m[:2] for led in rig.leds))
        seconds = best_times(partial(assign_tones, rig, TONES), partial(peer["colours"], places))
        case = f"{len(places):,} LEDs"
        yield Result("plan --tones", "Python", case, seconds[0], PEER, seconds[1])
        words: list[object] = ["plan", "--rig", path, "--tones", TONES]
        yield compare_command("plan --tones", case, words, PEER, _COLOUR + _FILE.format(path))
