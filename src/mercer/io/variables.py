"""The named arrays of a file, and what their names say about them."""

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mercer.gate import plain
from mercer.io.errors import ReadError
from mercer.io.limits import check_declared

_ROLES = {
    "train": "train|training|trn|tr",
    "test": "test|testing|tst|te|t10k",
    "validation": "val|valid|validation",
}
_SAMPLES = re.compile(r"x|data|fea|feats?|features?|images?|imgs?|inputs?|samples|patterns")
_TARGET = re.compile(r"y|gnd|labels?|lbls?|targets?|class|classes|outputs?|responses?")


class Variable(NamedTuple):
    """An array of numbers, or a vector of text, that is loaded only if it is chosen."""

    shape: tuple[int, ...]
    load: Callable[[], Any]
    stacked: bool = False  # made of cells, one for each sample, along the first axis
    implied: bool = False  # another view of the file, used only when it is asked for by name

    @property
    def sides(self) -> tuple[int, ...]:
        return tuple(length for length in self.shape if length != 1)


def held(array: Any, **traits: bool) -> Variable:
    return Variable(array.shape, lambda: array, **traits)


def held_sparse(matrix: Any, name: str, file_size: int) -> Variable:
    check_declared([max(matrix.shape)], f"A side of {name!r}", file_size)
    try:
        return held(plain(matrix, repr(name)))
    except ValueError as error:
        raise ReadError(str(error)) from None


def usable(name: str, shape: tuple[int, ...], dtype: np.dtype, load: Callable[[], Any]) -> dict[str, Variable]:
    """An array as variables: itself, each field of its records, or none if it is empty or of another type."""
    if dtype.names:
        found: dict[str, Variable] = {}
        for field in dtype.names:
            load_field = functools.partial(lambda field: load()[field], field)
            found |= usable(f"{name}.{field}", shape + dtype[field].shape, dtype[field].base, load_field)
        return found
    variable = Variable(shape, load)
    is_usable = dtype.kind in "biuf" or (dtype.kind in "USTO" and len(variable.sides) <= 1)
    return {name: variable} if is_usable and shape and 0 not in shape else {}


def _words(name: str) -> list[str]:
    """The parts of a name such as Xtrain, trainX, train_data_01 or train/data."""
    spaced = re.sub(r"(?i)(train(ing)?|test(ing)?|t10k)", r" \1 ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    spaced = re.sub(r"(?i)\b([xy])(trn?|te|tst|val)\b", r"\1 \2", spaced)
    return re.findall(r"t10k|[^\W\d_]+|\d+", spaced.lower())


def role(name: str) -> str | None:
    """Whether a name marks its array as for "train", "test" or "validation"."""
    words = _words(name)
    return next((role for role, marks in _ROLES.items() if set(marks.split("|")) & set(words)), None)


def stem(name: str) -> list[str]:
    """What the names of a training array and of its test array share."""
    return [word for word in _words(name) if not role(word)]


def names_samples(name: str) -> bool:
    return any(_SAMPLES.fullmatch(word) for word in _last_part(name)) and not names_target(name)


def names_target(name: str) -> bool:
    words = _last_part(name)
    return any(_TARGET.fullmatch(word) for word in words) and not {"name", "names"} & set(words)


def _last_part(name: str) -> list[str]:
    return next((words for part in reversed(re.split("[./]", name)) if (words := stem(part))), [])
