"""Build the API reference: `python scripts/api_reference.py [FOLDER]`, by default into build/api.

It has a page for each package, with the names that the package's `__init__.pyi` exports.
"""

import importlib
import re
import sys
from pathlib import Path
from typing import get_type_hints

import numpy.typing
import pdoc
from pydantic import BaseModel

from lifilab.support import arrays

ROOT = Path(__file__).resolve().parents[1]
# What Python writes for a named tuple's members, which tells a reader nothing.
STOCK_DOCSTRING = re.compile(r"Alias for field number|Create new instance of")


def exporting_packages() -> list[str]:
    folders = sorted(stub.parent for stub in (ROOT / "lifilab").rglob("__init__.pyi"))
    return [".".join(folder.relative_to(ROOT).parts) for folder in folders]


def keep_array_types_short() -> None:
    """pdoc spells an alias out, over a line long. A plain class is shown by its name."""
    aliases = {arrays: ("FloatArray", "IntArray", "BoolArray"), numpy.typing: ("ArrayLike",)}
    for module, names in aliases.items():
        for name in names:
            setattr(module, name, type(name, (), {"__module__": "builtins"}))


def load_exports(package: str) -> None:
    """Exports are lazy, and pdoc sees only those that are loaded."""
    module = importlib.import_module(package)
    vars(module).update({name: getattr(module, name) for name in module.__all__})


def tidy(documented: pdoc.doc.Class) -> None:
    """Drop stock docstrings, and give a pydantic table's keys their plain types and defaults."""
    for member in documented.members.values():
        if STOCK_DOCSTRING.match(member.docstring):
            member.docstring = ""
    if issubclass(documented.obj, BaseModel):
        types = get_type_hints(documented.obj)
        for key, field in documented.obj.model_fields.items():
            documented.members[key].annotation = types[key]
            if field.is_required():
                documented.members[key].default_value = pdoc.doc.empty


def main(folder: Path) -> None:
    keep_array_types_short()
    pdoc.render.configure(docformat="markdown", show_source=False)
    packages = exporting_packages()
    for package in packages:
        load_exports(package)
        # pdoc keeps these objects, and renders the same ones below.
        for documented in pdoc.doc.Module.from_name(package).classes:
            tidy(documented)
    # pdoc finds by itself the packages that lifilab exports, and warns if it is given one twice.
    found = pdoc.extract.walk_specs(["lifilab"])
    others = [package for package in packages if package not in found]
    pdoc.pdoc("lifilab", *others, output_directory=folder)
    print(f"Wrote {folder / 'index.html'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "build" / "api")
