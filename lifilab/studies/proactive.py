"""The proactive optimization paper's Table II and Figures 3 to 7, with our methods beside its."""

from pathlib import Path
from typing import NamedTuple

from lifilab.mobility.sequences import Scenario
from lifilab.nn import require_torch
from lifilab.rig.files import load_rig
from lifilab.rig.rig import Rig
from lifilab.studies.proactive_figures import draw_figures
from lifilab.studies.proactive_models import trained_cases
from lifilab.studies.proactive_poses import cdf_rows, error_rows, floor_errors, loss_rows
from lifilab.studies.proactive_rates import rate_rows, solver_rows
from lifilab.studies.results import Row, save_figures
from lifilab.support.outputs import StrPath
from lifilab.support.progress import Progress, silent

CACHE = "cache"


class Size(NamedTuple):
    """Walks in each data set, passes over them, trials of each sum rate, and solves timed."""

    walks: int
    epochs: int
    trials: int
    timed: int


QUICK = Size(walks=10_000, epochs=4, trials=12, timed=2)
FULL = Size(walks=300_000, epochs=6, trials=800, timed=20)


def run(
    folder: Path,
    *,
    rig: StrPath | Rig = "lifi-room",
    quick: bool = False,
    seed: int = 0,
    scheduler: str | None = None,
    figure_format: str = "png",
    progress: Progress = silent,
) -> list[Row]:
    """Data sets and models are kept in `folder`/cache, and a later run reuses them."""
    walks, epochs, trials, timed = QUICK if quick else FULL
    require_torch("the proactive study")
    rig = load_rig(rig)
    # By what each adds to its figures' names.
    scenarios = {
        "": Scenario(rig=rig),
        "-0.2m": Scenario(rig=rig, speed_m_per_s=0.4),
        "-noisy": Scenario(rig=rig, gain_noise=0.05),
    }
    cases = trained_cases(folder / CACHE, scenarios, walks, epochs, seed, scheduler, progress)
    usual, slow = cases[""], cases["-0.2m"]
    floors = {name: floor_errors(cases[name], seed, scheduler, progress) for name in ("", "-0.2m")}
    floors["-noisy"] = floors[""]  # The same walks, and the floor reads no SNR.

    rows = loss_rows(slow) + cdf_rows(slow, floors["-0.2m"])
    for name, case in cases.items():
        rows += error_rows(name, case, floors[name])
    rows += rate_rows(usual, trials, seed, scheduler, progress)
    rows += solver_rows(usual, timed, progress)
    save_figures(draw_figures(rows), folder, figure_format)
    return rows
