"""The API reference is built from docstrings, so every exported name needs one."""

import ast
import importlib
import inspect
import itertools
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def exports(stub):
    """Each exported name but a subpackage, with the module that defines it."""
    package = ".".join(stub.parent.relative_to(ROOT).parts)
    for line in ast.parse(stub.read_text("utf-8")).body:
        if isinstance(line, ast.ImportFrom) and line.module:
            home = importlib.import_module("." * line.level + line.module, package)
            yield from ((alias.name, home) for alias in line.names)


def has_docstring(name, home):
    """Read from the source, since at run time a class may inherit one, or be given one."""
    value = getattr(home, name)
    if callable(value):
        source = inspect.getsource(value)
        return bool(ast.get_docstring(ast.parse(source).body[0]))
    lines = ast.parse(inspect.getsource(home)).body
    return any(
        re.match(rf"{name}\b", ast.unparse(line)) and isinstance(after, ast.Expr)
        for line, after in itertools.pairwise(lines)
    )


def test_every_exported_name_has_a_docstring():
    names = [pair for stub in (ROOT / "lifilab").rglob("__init__.pyi") for pair in exports(stub)]
    assert len(names) > 100
    assert [
        f"{home.__name__}.{name}" for name, home in names if not has_docstring(name, home)
    ] == []
