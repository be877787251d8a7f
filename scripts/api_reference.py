"""Build the API reference: `python scripts/api_reference.py [FOLDER]`, by default into build/api.

It has a page for each package, with the names that the package's `__init__.pyi` exports.
"""

import sys
from pathlib import Path

import pdoc

from lifilab.support import arrays

ROOT = Path(__file__).resolve().parents[1]


def exporting_packages() -> list[str]:
    folders = sorted(stub.parent for stub in (ROOT / "lifilab").rglob("__init__.pyi"))
    return [".".join(folder.relative_to(ROOT).parts) for folder in folders]


def keep_array_types_short() -> None:
    """pdoc spells an alias out, over a line long. A plain class is shown by its name."""
    for name in ("FloatArray", "IntArray", "BoolArray"):
        setattr(arrays, name, type(name, (), {"__module__": "builtins"}))


def main(folder: Path) -> None:
    keep_array_types_short()
    pdoc.render.configure(docformat="markdown", show_source=False)
    pdoc.pdoc(*exporting_packages(), output_directory=folder)
    print(f"Wrote {folder / 'index.html'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "build" / "api")
