"""The manual is complete, and each page's examples run, in order, in an empty folder.

Python and sh blocks run. A block whose first line is `# NAME.toml` is saved under that name.
"""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from lifilab.rig import Rig, built_in_rigs
from lifilab.support import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def run_shell(script, cli):
    if not all(line.startswith(("lifilab ", "#")) for line in script.splitlines() if line):
        subprocess.run(["bash", "-euc", script], check=True)
        return
    for line in script.splitlines():
        if words := shlex.split(line, comments=True):
            result = cli(*words[1:])
            assert result.returncode == 0, f"{line}\n{result.stderr}"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(kind in ("python", "sh") for kind, _ in blocks(page))],
    ids=lambda page: page.stem,
)
def test_examples_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The examples define methods, whose names other tests use too.
    monkeypatch.setattr(registry, "_defined", dict(registry._defined))
    names = {"__name__": "example"}
    for kind, text in blocks(page):
        if kind == "python":
            exec(compile(text, str(page), "exec"), names)
        elif kind == "sh":
            run_shell(text.replace("\\\n", " "), cli)
        elif saved := re.match(r"# ([\w-]+\.toml)\b", text):
            Path(saved[1]).write_text(text, "utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def keys_of(table):
    """The keys of a rig's table and of the tables inside it, as a file spells them."""
    schema = table.model_json_schema()
    return {key for part in [schema, *schema["$defs"].values()] for key in part["properties"]}


def test_every_key_of_a_rig_is_documented():
    pages = ("rig.md", "simulation.md", "link.md", "gm-lstm.md")
    text = "".join((ROOT / "docs" / page).read_text("utf-8") for page in pages)
    in_code_font = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", text))))
    assert keys_of(Rig) - in_code_font == set()


def test_every_built_in_rig_is_documented():
    text = (ROOT / "docs" / "rig.md").read_text("utf-8")
    assert [name for name in built_in_rigs() if f"`{name}`" not in text] == []
