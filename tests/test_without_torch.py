"""Intel Macs have no torch: what needs none must run there, and the rest must say what it lacks."""

import subprocess
import sys
from pathlib import Path

SCRIPT = """
import sys
sys.modules["torch"] = None
import numpy as np
import lifilab, lifilab.bench.proactive_scene, lifilab.studies.proactive, lifilab.studies.gm_lstm
from lifilab.mobility import GmLstm, LookAhead

lstm = lifilab.load_model("model-v1-lstm.h5")
readings = lifilab.read_table("model-v1-fixes.csv")
assert lstm.locate_readings(readings).located.all()
assert LookAhead(0.3).update_many(np.arange(9) / 10, np.ones((9, 3))).shape == (9, 3)
for needs_it in (
    lambda: lstm.fit_readings(readings, check=False),
    lambda: lifilab.load_model("model-v1-pose-cnn.h5"),
    lambda: GmLstm().fit(np.ones((9, 8, 6)), np.ones((9, 5, 6))),
):
    try:
        needs_it()
    except lifilab.LifilabError as error:
        print(error)
"""


def test_what_needs_no_torch_runs_and_the_rest_says_so():
    fixtures = Path(__file__).parent / "fixtures"
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=fixtures, capture_output=True, text=True, check=False
    )
    assert result.stdout.count("needs PyTorch, which is not installed") == 3, result.stderr
