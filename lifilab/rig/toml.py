"""Reading a TOML file into a validated model, with errors that name the key."""

import difflib
import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from lifilab.errors import InputError
from lifilab.support.limits import MAX_TOML_BYTES, require_known_version, require_within
from lifilab.support.outputs import StrPath

Model = TypeVar("Model", bound=BaseModel)
_PROBLEMS_SHOWN = 5
_IN_TOML_TERMS = {
    "tuple_type": "should be a list, such as [1, 2], or a [[table]] in double brackets",
    "model_type": "should be a [table] in single brackets",
    "too_long": "has too many items; the most is {max_length}",
    "too_short": "has too few items; the least is {min_length}",
    "string_type": "should be text in quotes",
    "string_pattern_mismatch": "should be one line of text",
}


def built_in_names(package: str) -> list[str]:
    """The TOML files that a package of data holds, without their suffix."""
    files = resources.files(package).iterdir()
    return sorted(file.name.removesuffix(".toml") for file in files if file.name.endswith(".toml"))


def read_text(source: StrPath, package: str, what: str) -> str:
    """The text of the file `source`, or of the built-in `what` of that name in `package`."""
    if Path(source).is_file():
        return read_file(Path(source), what)
    if str(source) not in (names := built_in_names(package)):
        raise InputError(f"{source}: no such file or built-in {what} ({', '.join(names)})")
    return resources.files(package).joinpath(f"{source}.toml").read_text("utf-8")


def read_file(path: Path, what: str) -> str:
    """The text of a TOML file. `what` says in a refusal what it should hold, such as "rig"."""
    try:
        require_within(path.stat().st_size, MAX_TOML_BYTES, f"bytes in the {what} {path}")
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not a {what} file: it must be TOML, saved as UTF-8") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def parse(model: type[Model], text: str, source: str, newest_version: int) -> Model:
    """The model that this TOML describes. `source` is the file to name in a refusal."""
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source} is not valid TOML: {error}") from error
    except RecursionError as error:
        raise InputError(f"{source} is nested too deeply") from error
    if not values:
        raise InputError(f"{source} is empty")
    if (version := str(values.get("version")).partition(".")[0]).isdecimal():
        require_known_version(int(version), newest_version, source)
    return validate(model, values, source)


def validate(model: type[Model], values: Mapping[str, Any], source: str) -> Model:
    """The model with these values. A refusal names the wrong keys as the file spells them."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        details = error.errors()
        # A list whose only items are wrong is also reported as too short, which would mislead.
        causes = [detail for detail in details if detail["type"] != "too_short"] or details
        problems = dict.fromkeys(_describe(detail, model) for detail in causes)
        raise InputError(f"{source}: {'; '.join(list(problems)[:_PROBLEMS_SHOWN])}") from error


def _describe(detail: Mapping[str, Any], model: type[BaseModel]) -> str:
    # Items count from 1; the members of a union, which pydantic also lists, mean nothing to users.
    parts = [
        f"[{part + 1}]" if isinstance(part, int) else f".{part}"
        for part in detail["loc"]
        if not str(part).startswith(("constrained-", "tuple[", "function-", "list["))
    ]
    key = "".join(parts).lstrip(".")
    if detail["type"] == "extra_forbidden":
        near = difflib.get_close_matches(str(detail["loc"][-1]).lower(), _all_keys(model), 1)
        misplaced = near == [detail["loc"][-1]]
        hint = " (it belongs in another table)" if misplaced else ""
        hint = hint or (f" (did you mean {near[0]}?)" if near else "")
        return f"unknown key {key}{hint}"
    if detail["type"] == "missing":
        return f"{key} is missing"
    message = _IN_TOML_TERMS.get(detail["type"], "").format_map(detail.get("ctx", {}))
    message = message or detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{key}: {message}" if key else message


def _all_keys(model: type[BaseModel]) -> list[str]:
    schema = model.model_json_schema()
    tables = [schema, *schema.get("$defs", {}).values()]
    return [key for table in tables for key in table.get("properties", {})]
