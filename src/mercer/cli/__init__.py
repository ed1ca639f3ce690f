"""The ``mercer`` command. Each subcommand imports what it needs when it runs, for a quick start."""

import atexit
import gc
import os
import shlex
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from mercer import __version__
from mercer.cli import detect, explore, export, fit, predict, restore
from mercer.cli.console import brief_warnings, say

__all__ = ["main"]

_LONGEST_MESSAGE = 600
_OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    fit.fit,
    predict.predict,
    predict.evaluate,
    export.export,
    explore.pca,
    explore.cluster,
    restore.separate,
    restore.deblur,
    detect.detect,
):
    app.command()(_command)


@app.callback(invoke_without_command=True)
def _mercer(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    """Exact, fast kernel machines and classical pattern recognition. Start with: mercer fit data.csv"""
    if version:
        print(f"mercer {__version__}")
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status: 1 for a failure, 2 for wrong usage and 130 for Ctrl-C."""
    if arguments is None:
        # The process is ours. Searching the imported libraries for garbage would take a fifth of a short run.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with brief_warnings():
            return app(arguments, "mercer", standalone_mode=False, obj=shlex.join(["mercer", *arguments])) or 0
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "mercer")
        say(f"mercer: {error.format_message()} See: {command} --help")
        return error.exit_code
    except Exception as error:
        if os.environ.get("MERCER_TRACEBACK"):
            raise
        say(f"mercer: {_explain(error)}")
        return 1


def _explain(error: Exception) -> str:
    if hasattr(error, "for_command"):
        return error.for_command()
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    message = " ".join(str(error).split())[:_LONGEST_MESSAGE]
    if isinstance(error, ValueError | OSError | MemoryError | ImportError):
        return message or type(error).__name__
    return f"{type(error).__name__}: {message} (set MERCER_TRACEBACK=1 to see where)"
