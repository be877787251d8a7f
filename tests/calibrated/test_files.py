"""Stored models of every route, with the positions that the release which wrote them gave."""

import json
import lzma
from pathlib import Path

import numpy as np
import pytest

from lifilab import load_model

FIXTURES = Path(__file__).parents[1] / "fixtures"
ROUTES = json.loads((FIXTURES / "model-calibrated-fixes.json").read_text())


@pytest.mark.parametrize("name", ROUTES)
def test_a_stored_model_gives_the_same_positions(name, tmp_path):
    path = tmp_path / "model.h5"
    path.write_bytes(lzma.decompress((FIXTURES / f"model-{name}.h5.xz").read_bytes()))
    model, expected = load_model(path), ROUTES[name]
    fixes = model.locate(expected["rss"])
    # A search stops within a small share of a standard deviation.
    gaps = np.linalg.norm(fixes.position_m - expected["position_m"], axis=1)
    assert (gaps < np.maximum(0.001, 0.02 * fixes.r95_m)).all() and np.median(gaps) < 0.001
    assert model.report().summary and model.suggest(1).shape == (1, 3)
