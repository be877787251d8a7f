"""The example notebooks run from top to bottom, and are stored without outputs."""

import sys
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[1] / "examples"
NAMES = ["positioning", "link"]


def read(name):
    return nbformat.read(EXAMPLES / f"{name}.ipynb", as_version=4)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_is_stored_without_outputs(name):
    assert outputs(read(name)) == []


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_runs_and_draws(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Sockets in the folder open no network port, but Windows has none.
    kernel = AsyncKernelManager(transport="tcp" if sys.platform == "win32" else "ipc")
    notebook = NotebookClient(read(name), kernel, startup_timeout=200).execute(cleanup_kc=True)
    assert any("image/png" in output.get("data", {}) for output in outputs(notebook))
