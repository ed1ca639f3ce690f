"""Results go to standard output; progress and messages go to standard error."""

import contextlib
import functools
import json
import math
import shutil
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from mercer._conventions.spelling import one_line

_NAME_WIDTH = 17
_LONGEST_NAME = 32  # a longer one gets a line of its own
_MOST_TABLE_CLASSES = 20


def say(*messages: str) -> None:
    for message in messages:
        print(one_line(message), file=sys.stderr, flush=True)


@contextlib.contextmanager
def brief_warnings() -> Iterator[None]:
    """Show each warning on one line, and once, however many of a search's fits repeat it."""
    once = functools.cache(say)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: once(f"warning: {message}")
        yield


def show_facts(facts: Iterable[tuple[str, str]], saved: Iterable[Path | None]) -> None:
    """Names and texts in two columns, wrapped for a terminal, and last the files that were written."""
    facts = [*facts, *under("Saved", [str(path) for path in saved if path])]
    indent = max([_NAME_WIDTH, *(len(name) + 2 for name, _ in facts if len(name) < _LONGEST_NAME)])
    width = max(shutil.get_terminal_size().columns, indent + 30) if sys.stdout.isatty() else sys.maxsize
    for name, text in facts:
        lines = textwrap.wrap(one_line(text), width - indent, break_long_words=False, break_on_hyphens=False)
        start = name.ljust(indent) if len(name) < _LONGEST_NAME else f"{name}\n{' ' * indent}"
        print(start + ("\n" + " " * indent).join(lines))


def under(name: str, texts: Iterable[str]) -> list[tuple[str, str]]:
    """Several lines for `show_facts` under one name."""
    return [("" if position else name, text) for position, text in enumerate(texts)]


def show_table(table: Any) -> None:
    """A `mercer.plot.Table`, if there is one and it is narrow enough to read."""
    if table and len(table.classes) <= _MOST_TABLE_CLASSES:
        print(f"\n{table}")


def show_json(result: dict[str, Any]) -> None:
    print(json.dumps(_for_json(result), allow_nan=False))


def _for_json(value: Any) -> Any:
    """JSON has no arrays of NumPy's kind, and no infinity."""
    if getattr(value, "ndim", 0) and (
        value.dtype.kind in "biuU" or (value.dtype.kind == "f" and math.isfinite(value.sum()))
    ):
        return value.tolist()
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def progress() -> contextlib.AbstractContextManager[Callable[[str, int, int], None]]:
    from mercer.tuning.display import display

    return display()
