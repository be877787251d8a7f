"""`lifilab info`."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from lifilab.cli.console import print_json
from lifilab.cli.options import Json
from lifilab.cli.table_options import Columns
from lifilab.cli.waveform_options import Channel, Rate
from lifilab.errors import InputError


def info(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A recording, a model, a rig, a waveform or a table."),
    ],
    rate: Rate = None,
    channel: Channel = None,
    columns: Columns = None,
    json: Json = False,
) -> None:
    """Say what a file holds."""
    from lifilab.storage.summary import describe

    try:
        summary = describe(file, channel, rate, columns)
    except InputError as error:
        error.setting = "channel" if error.setting == "body" else error.setting
        raise
    if json:
        print_json(summary)
        return
    width = max(map(len, summary))
    for key, value in summary.items():
        parts = [{name: item} for name, item in value.items()] if key == "instruments" else [value]
        if text := f"\n{'':{width}}  ".join(map(_text, parts)):
            print(f"{key:<{width}}  {text}")


def _text(value: Any, nested: bool = False) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict | list | tuple):
        if isinstance(value, dict):
            items = [f"{key}: {_text(item, True)}" for key, item in value.items()]
        else:
            items = [_text(item, True) for item in value]
        return f"({', '.join(items)})" if nested else ", ".join(items)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        rounded = float(f"{value:.6g}")
        return "unknown" if math.isnan(value) else f"{rounded:.10g}"  # 1000000, not 1e+06.
    return str(value)
