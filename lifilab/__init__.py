"""A toolkit for visible light positioning and LiFi testbeds.

The names below load their modules on first use, so that importing lifilab costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from lifilab.bench.bench import Bench as Bench
    from lifilab.bench.campaigns.plan import Plan as Plan
    from lifilab.bench.campaigns.plan import Points as Points
    from lifilab.bench.campaigns.plan import Sweep as Sweep
    from lifilab.bench.campaigns.run import check_campaign as check_campaign
    from lifilab.bench.campaigns.run import run_campaign as run_campaign
    from lifilab.bench.doctor import examine as examine
    from lifilab.bench.locator import Locator as Locator
    from lifilab.dsp.demodulation import demodulate as demodulate
    from lifilab.dsp.windows import demodulate_windows as demodulate_windows
    from lifilab.errors import LifilabError as LifilabError
    from lifilab.positioning.methods import make_estimator as make_estimator
    from lifilab.positioning.tracking import Tracker as Tracker
    from lifilab.positioning.tracking import smooth as smooth
    from lifilab.rig.files import load_rig as load_rig
    from lifilab.storage.data import load_data as load_data
    from lifilab.storage.export import export_recording as export_recording
    from lifilab.storage.models import load_model as load_model
    from lifilab.storage.models import save_model as save_model
    from lifilab.storage.recording import Recording as Recording
    from lifilab.storage.tables import read_leds as read_leds
    from lifilab.storage.tables import read_table as read_table
    from lifilab.storage.tables import write_table as write_table
    from lifilab.storage.waveforms import read_waveform as read_waveform

_HOMES = {
    "Bench": "bench.bench",
    "LifilabError": "errors",
    "Locator": "bench.locator",
    "Plan": "bench.campaigns.plan",
    "Points": "bench.campaigns.plan",
    "Recording": "storage.recording",
    "Sweep": "bench.campaigns.plan",
    "Tracker": "positioning.tracking",
    "check_campaign": "bench.campaigns.run",
    "demodulate": "dsp.demodulation",
    "demodulate_windows": "dsp.windows",
    "examine": "bench.doctor",
    "export_recording": "storage.export",
    "load_data": "storage.data",
    "load_model": "storage.models",
    "load_rig": "rig.files",
    "make_estimator": "positioning.methods",
    "read_leds": "storage.tables",
    "read_table": "storage.tables",
    "read_waveform": "storage.waveforms",
    "run_campaign": "bench.campaigns.run",
    "save_model": "storage.models",
    "smooth": "positioning.tracking",
    "write_table": "storage.tables",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lifilab' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"lifilab.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
