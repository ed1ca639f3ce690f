"""Constructors as scikit-learn's contract wants them: every argument stored, unchanged, under its own name."""

from typing import Any


def keep_arguments(arguments: dict[str, Any]) -> None:
    """Call as ``keep_arguments(locals())``, first thing in ``__init__``."""
    vars(arguments["self"]).update((name, value) for name, value in arguments.items() if name != "self")
