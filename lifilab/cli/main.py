"""The `lifilab` command."""

import atexit
import gc
import importlib
import io
import logging
import sys
from typing import Annotated

import typer

from lifilab import __version__
from lifilab.cli.console import say
from lifilab.cli.stopping import stop_gently
from lifilab.errors import LifilabError

# Each is a module of this package, holding a function or a Typer group of the same name.
# The help lists them in this order, which is that of a lab's work.
COMMANDS = (
    "gui", "demo", "plan", "doctor", "record", "campaign", "demod", "align", "train", "evaluate",
    "locate", "live", "replay", "info", "export", "proactive", "sequences", "study", "link", "sim",
)  # fmt: skip
# The library's arguments whose options are spelled differently.
_OPTIONS = {
    "overwrite": "--force",
    "rate_hz": "--rate",
    "height_m": "--height",
    "ahead_s": "--ahead",
}


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"lifilab {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Visible light positioning and LiFi, on real or simulated instruments."""


def build_app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for name in [name for name in COMMANDS if name in arguments[:1]] or COMMANDS:
        command = getattr(importlib.import_module(f"lifilab.cli.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main() -> None:
    atexit.register(gc.freeze)  # Collecting the libraries' objects at exit takes up to 0.3 s.
    stop_gently()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As standard error does.
    logging.basicConfig(format="lifilab: %(message)s")
    if sys.stderr.isatty():  # Tell a person who is waiting that code is being compiled.
        logging.getLogger("lifilab.support.kernels").setLevel(logging.INFO)
    try:
        build_app(sys.argv[1:])(prog_name="lifilab")
    except LifilabError as error:
        _fail(f"{error} ({_option_for(error.setting)})" if error.setting else str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        _fail("there is not enough memory for this input")


def _option_for(setting: str) -> str:
    return _OPTIONS.get(setting, f"--{setting.replace('_', '-')}")


def _fail(message: str) -> None:
    say(f"lifilab: error: {message}")
    sys.exit(1)
