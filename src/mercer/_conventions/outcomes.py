"""Which column of a table is the outcome, by the columns' names and by what they hold."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mercer._conventions.names import IDENTIFIER, column_role, is_like, target_rank
from mercer._conventions.spelling import SEXES, folded

_ENOUGH_ROWS = 20
_FEW_CLASSES = 10
_MANY_MEASUREMENTS = 8

Columns = Mapping[str, Any]  # each has a kind ("number", "text" or "date"), values, and its categories as levels


class Guess(NamedTuple):
    """The target and why; or, where there is no ``target``, why the user must pick one of ``choices``."""

    target: str | None
    sentence: str
    choices: list[str] = []


def named_target(names: list[str]) -> Guess | None:
    ranks = {name: rank for name in names if (rank := target_rank(name))}
    coordinates = [name for name in ranks if folded(name) == "y"]
    if coordinates and "x" in map(folded, names) and folded(names[-1]) != "y":
        ranks = {name: rank for name, rank in ranks.items() if name not in coordinates}
    if not ranks:
        return None
    surest = min(ranks.values())
    marked = [name for name, rank in ranks.items() if rank == surest]
    if len(marked) > 1:
        return Guess(None, "Several columns may be the target.", marked)
    return Guess(marked[0], f"Took column {marked[0]!r} as the target, by its name.")


def last_column(names: list[str]) -> Guess:
    return Guess(names[-1], f"Took the last column, {names[-1]!r}, as the target.")


def unnamed_target(columns: Columns) -> Guess:
    """The last column, unless that is implausible, or is a measurement where another holds the outcome's classes."""
    *names, last = columns
    if doubt := "is named like an identifier" if is_like(last, IDENTIFIER) else _doubt(columns[last]):
        return Guess(None, f"The last column, {last!r}, {doubt}, so it is unlikely to be the target.", [*columns])
    found, is_plain = _classes_before(columns) if columns[last].kind == "number" else ([], False)
    if found and is_plain:
        why = "it holds classes, and the last column a measurement"
        return Guess(found[0], f"Took column {found[0]!r} as the target: {why}.")
    if found:
        doubt = f"the target may instead be {', '.join(map(repr, found))}"
        return Guess(None, f"The last column, {last!r}, is a measurement, and {doubt}.", [*found, last])
    return last_column([*names, last])


def _classes_before(columns: Columns) -> tuple[list[str], bool]:
    """The columns of classes that may be the outcome if the last is a measurement, and whether one plainly is."""
    *names, last = columns
    if _are_classes(columns[last]):
        return [], False
    roles = {name: column_role(name) for name in columns}
    found = [name for name in names if roles[name] == "outcome" and _are_classes(columns[name])]
    if found or roles[last] == "response":
        is_run = len(found) == 1 and len(names) >= _MANY_MEASUREMENTS and _stands_alone(found[0], columns)
        return found, is_run and roles[last] not in ("response", "size")
    if found := [name for name in names if roles[name] == "state" and _are_classes(columns[name])]:
        return found, False
    # Classes come first, or after an identifier, and then a run of measurements of one sort.
    for name in names[:2]:
        if (roles[name] in ("none", "unnamed") or folded(name) == "type") and _stands_alone(name, columns):
            is_run = len(names) >= _MANY_MEASUREMENTS and _holds_integers(columns[last]) == _holds_integers(
                columns[names[-1]]
            )
            signs = [is_run, roles[name] == "unnamed", columns[name].kind == "text"]
            if all(signs[1:]) and roles[last] != "unnamed":  # A header that leaves out one name leaves out a label's.
                return [name], True
            if sum(signs) > 1 or (is_run and (len(pd.unique(columns[name].values)) == 2 or folded(name) == "type")):
                return [name], all(signs)
    return [], False


def _holds_integers(column: Any) -> bool:
    return column.kind == "number" and not (np.floor(column.values) < column.values).any()


def _are_classes(column: Any) -> bool:
    n_values = len(pd.Series(column.values).dropna().unique()) if _holds_integers(column) else len(column.levels)
    return 1 < n_values < len(column.values) and (column.kind == "text" or n_values <= _FEW_CLASSES)


def _stands_alone(name: str, columns: Columns) -> bool:
    """Whether a column holds classes, other than sexes, and no other column is like it."""
    column = columns[name]
    others = (other for other in columns.values() if other is not column and other.kind in ("text", column.kind))
    is_sex = column.levels and SEXES.issuperset(map(folded, column.levels))
    return _are_classes(column) and not is_sex and not any(map(_are_classes, others))


def _doubt(column: Any) -> str | None:
    if column.kind == "date":
        return "holds dates"
    if len(column.values) < _ENOUGH_ROWS:
        return None
    if 2 * pd.isna(column.values).sum() > len(column.values):
        return "is mostly empty"
    if column.kind == "text":
        return None if 2 * len(column.values.unique()) <= len(column.values) else "differs in most rows"
    return "has one value, as if of one class" if np.nanmin(column.values) == np.nanmax(column.values) else None
