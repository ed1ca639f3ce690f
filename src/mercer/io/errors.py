"""Errors that name their cause and the option that settles it, in Python's spelling and the command's."""

import itertools
import shlex
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mercer._conventions.spelling import listing


class Fix(NamedTuple):
    """An option of `ReadOptions`, a value for it, and what that value would say about the file."""

    option: str
    value: str | int | list[str]
    meaning: str = ""
    also: bool = False  # whether it answers another question, rather than being another answer to the last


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
        return self._message(_flags)

    def _message(self, spell: Callable[[Fix], str]) -> str:
        choices = f" The choices are {listing(self.choices)}." if self.choices else ""
        joints = [". Also use " if fix.also else ", or " for fix in self.fixes[1:]] + ["."]
        fixes = [f"{spell(fix)} {fix.meaning}".strip() + joint for fix, joint in zip(self.fixes, joints, strict=False)]
        return self.cause + choices + (f" Use {''.join(fixes)}" if fixes else "")


def _flags(fix: Fix) -> str:
    values = fix.value if isinstance(fix.value, list) else [str(fix.value)]
    return " ".join(f"--{fix.option.replace('_', '-')} {shlex.quote(value)}" for value in values)


class ModelFileError(ValueError):
    """A model cannot be saved, or a file is not a whole model that this release can open."""


def together(errors: list[ReadError], options: Any) -> ReadError:
    """One error that puts each question once. An option that takes a list keeps its values in ``options``."""
    questions: dict[str, dict[Any, list[Fix]]] = {error.fixes[0].option: {} for error in errors if error.fixes}
    for error in errors:
        for fix in error.fixes:
            # An option can be given only once, so it is not offered for two questions.
            if fix.option == (question := error.fixes[0].option) or fix.option not in questions:
                questions[question].setdefault(fix.option if isinstance(fix.value, list) else fix, []).append(fix)
    fixes: list[Fix] = []
    for answers in questions.values():
        for number, alike in enumerate(answers.values()):
            fix = alike[0]._replace(also=bool(fixes) and not number)
            if lists := [other.value for other in alike if isinstance(other.value, list)]:
                values = list(dict.fromkeys(itertools.chain(getattr(options, fix.option), *lists)))
                fix = fix._replace(value=values if values[1:] else values[0])
            fixes.append(fix)
    return ReadError("\n".join(error.cause for error in errors), *fixes, choices=errors[-1].choices)


def choose(cause: str, option: str, choices: Sequence[str]) -> ReadError:
    """The error for an option that must name one of ``choices``."""
    fixes = [Fix(option, choice, "or another of them" if len(choices) > 1 else "") for choice in choices[:1]]
    return ReadError(cause, *fixes, choices=choices)
