"""The syntax of ``--grid``."""

import re
from typing import Any

_MOST_VALUES = 1000
_WORDS = {"true": True, "false": False, "none": None}
_POWER = r"(\d+(?:\.\d+)?)\^([-+]?\d{1,3})"
_STEP = r"(?::([1-9]\d*))?"


def parse_grid(settings: list[str]) -> dict[str, list[Any]]:
    """Values by name, from settings such as ``C=1,10``, ``C=2^-5..2^15:2`` and ``rank=1..9``."""
    grid: dict[str, list[Any]] = {}
    for setting in settings:
        name, _, text = (part.strip() for part in setting.partition("="))
        items = [item.strip() for item in text.split(",")]
        if not (name and all(items)) or "=" in text:
            raise ValueError(f"--grid takes NAME=VALUES, as in C=1,10,100, once for each name; got {setting!r}.")
        try:
            values = [value for item in items for value in _values(item)]
        except ArithmeticError:
            raise ValueError(f"--grid {setting} holds a number that is too large.") from None
        grid[name] = list(dict.fromkeys(grid.get(name, []) + values))
    return grid


def _values(item: str) -> list[Any]:
    if ".." not in item:
        return [_value(item)]
    if (powers := re.fullmatch(rf"{_POWER}\.\.{_POWER}{_STEP}", item)) and powers[1] == powers[3]:
        return [_value(f"{powers[1]}^{k}") for k in _run(item, powers[2], powers[4], powers[5])]
    if counts := re.fullmatch(rf"(-?\d+)\.\.(-?\d+){_STEP}", item):
        return list(_run(item, *counts.groups()))
    raise ValueError(f"A range in --grid is like 1..9, or like 2^-3..2^5 with one base; got {item!r}.")


def _run(item: str, first: str, last: str, step: str | None) -> range:
    run = range(int(first), int(last) + 1, int(step or 1))
    if not 0 < len(run[: _MOST_VALUES + 1]) <= _MOST_VALUES:
        raise ValueError(f"A range in --grid must rise, through at most {_MOST_VALUES:,} values; got {item!r}.")
    return run


def _value(text: str) -> Any:
    if power := re.fullmatch(_POWER, text):
        value = float(power[1]) ** int(power[2])
        return int(value) if value.is_integer() and 0 < value < 2**53 else value
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return _WORDS.get(text.lower(), text)
