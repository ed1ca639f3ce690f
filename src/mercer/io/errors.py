"""Errors that name their cause and the option that settles it, in Python's spelling and the command's."""

import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple

_LISTED = 12
_QUOTED_LENGTH = 60


class Fix(NamedTuple):
    """An option of `ReadOptions`, a value for it, and what that value would say about the file."""

    option: str
    value: str | int
    meaning: str = ""


class ReadError(ValueError):
    """A data file is faulty or ambiguous.

    ``str(error)`` spells options as Python arguments, and ``error.for_command()`` as flags.

    Attributes
    ----------
    cause : str
    fixes : tuple of Fix
        The options that would settle the matter, if any.
    choices : list of str
        The columns, variables or sheets to choose from.
    """

    def __init__(self, cause: str, *fixes: Fix, choices: Sequence[str] = ()) -> None:
        super().__init__(cause, *fixes)
        self.cause = cause
        self.fixes = fixes
        self.choices = list(choices)

    def __str__(self) -> str:
        return self._message(lambda fix: f"{fix.option}={fix.value!r}")

    def for_command(self) -> str:
        """The message for the command line, where the option ``image_shape`` is ``--image-shape``."""
        return self._message(lambda fix: f"--{fix.option.replace('_', '-')} {shlex.quote(str(fix.value))}")

    def _message(self, spell: Callable[[Fix], str]) -> str:
        choices = f" The choices are {listing(self.choices)}." if self.choices else ""
        fixes = ", or ".join(f"{spell(fix)} {fix.meaning}".strip() for fix in self.fixes)
        return self.cause + choices + (f" Use {fixes}." if fixes else "")


class ModelFileError(ValueError):
    """A model cannot be saved, or a file is not a whole model that this release can open."""


def choose(cause: str, option: str, choices: Sequence[str]) -> ReadError:
    """The error for an option that must name one of ``choices``."""
    fixes = [Fix(option, choice, "or another of them" if len(choices) > 1 else "") for choice in choices[:1]]
    return ReadError(cause, *fixes, choices=choices)


def quoted(text: str) -> str:
    """A user's text, short and on one line."""
    return repr(text if len(text) <= _QUOTED_LENGTH else text[:_QUOTED_LENGTH] + "...")


def listing(names: Sequence[str]) -> str:
    """Quoted names; of many, those at both ends."""
    if len(names) <= _LISTED:
        return ", ".join(map(quoted, names))
    return f"{listing(names[: _LISTED - 3])}, ... {listing(names[-3:])} ({len(names):,} in all)"
