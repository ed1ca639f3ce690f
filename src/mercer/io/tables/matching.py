"""Which column is which: names, the target, and the columns of the training table."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from mercer.io.dataset import Layout
from mercer.io.errors import Fix, ReadError, choose, listing
from mercer.io.source import Source
from mercer.io.tables.columns import Column
from mercer.spelling import SEXES, as_known, folded, name_role

# In order of how surely they mark a target.
_TARGET_NAMES = [re.compile(rf"({names})[ _]?\d*") for names in ("target|labels?", "class|outcome", "y")]
_ENOUGH_ROWS = 20
_FEW_CLASSES = 10
_MANY_MEASUREMENTS = 8


def distinct_names(names: list[str]) -> list[str]:
    """Name the nameless by position, and number the repeats."""
    result: dict[str, None] = {}
    seen: Counter[str] = Counter()
    for position, name in enumerate(names, 1):
        name = candidate = " ".join(name.split()) or f"column {position}"
        while candidate in result:
            seen[name] += 1
            candidate = f"{name} ({seen[name] + 1})"
        result[candidate] = None
    return list(result)


def column_called(given: str | int, names: list[str], option: str) -> str:
    """The column with this name, in any letter case, or this number counting from 1 (or back from -1)."""
    is_number = re.fullmatch(r"-?\d+", str(given))
    if isinstance(given, str) and (name := given if is_number else as_known([given], names)[0]) in names:
        return name
    if is_number and 0 < abs(number := int(given)) <= len(names):
        return names[number - (number > 0)]
    raise choose(f"There is no column {given!r}; columns count from 1.", option, names)


def find_target(columns: dict[str, Column], empty: list[str], ends_empty: bool, source: Source) -> str | None:
    """The column that its name marks, or else the last, unless that is implausible."""
    names = list(columns)
    plain = {name: folded(name) for name in names}
    coordinate = "y" if "x" in plain.values() and plain[names[-1]] != "y" else None
    for pattern in _TARGET_NAMES:
        marked = [name for name in names if pattern.fullmatch(plain[name]) and plain[name] != coordinate]
        if len(marked) == 1:
            source.note(f"Took column {marked[0]!r} as the target, by its name.")
            return marked[0]
        if marked and source.labelled is not False:
            raise choose("Several columns may be the target.", "target", marked)
    last = columns[names[-1]]
    if source.labelled is False:
        only_text = [column.kind for column in columns.values()].count("text") == 1
        if not (only_text and last.levels and len(names) > 1):
            return None
    elif len(names) == 1 and not source.labelled:
        return None
    elif source.like:
        pass  # The table has one column more than the model needs.
    elif ends_empty or any(pattern.fullmatch(folded(name)) for pattern in _TARGET_NAMES for name in empty):
        raise choose(f"The target is not evident, since there are no values in {listing(empty)}.", "target", names)
    elif doubt := _doubt(last):
        raise choose(f"The last column, {names[-1]!r}, {doubt}, so it is unlikely to be the target.", "target", names)
    elif last.kind == "number" and (outcome := _outcome(columns)):
        source.note(f"Took column {outcome!r} as the target: it holds classes, and the last column a measurement.")
        return outcome
    source.note(f"Took the last column, {names[-1]!r}, as the target.")
    return names[-1]


def _outcome(columns: dict[str, Column]) -> str | None:
    """A column of classes that is plainly the outcome, where the last is a measurement. If it only may be, ask."""
    *names, last = columns
    if _are_classes(columns[last]):
        return None
    roles = {name: name_role(name) for name in columns}
    found = [name for name in names if roles[name] == "outcome" and _are_classes(columns[name])]
    is_plain = len(found) == 1 and roles[last] not in ("response", "size")
    if not found and roles[last] != "response":
        found = [name for name in names if roles[name] == "state" and _are_classes(columns[name])]
        # Classes come first, or after an identifier, and then a run of measurements of one sort.
        for name in names[:2]:
            if roles[name] in ("none", "unnamed") and not found and _stands_alone(name, columns):
                is_run = len(names) >= _MANY_MEASUREMENTS and _is_whole(columns[last]) == _is_whole(columns[names[-1]])
                n_signs = sum([is_run, roles[name] == "unnamed", columns[name].kind == "text"])
                found, is_plain = [name] if n_signs > 1 else [], n_signs == 3
    if found and not is_plain:
        cause = f"The last column, {last!r}, is a measurement, and the target may instead be {listing(found)}."
        raise choose(cause, "target", [*found, last])
    return found[0] if found else None


def _is_whole(column: Column) -> bool:
    return column.kind == "number" and not (np.floor(column.values) < column.values).any()


def _are_classes(column: Column) -> bool:
    n_values = len(pd.Series(column.values).dropna().unique()) if _is_whole(column) else len(column.levels)
    return 1 < n_values < len(column.values) and (column.kind == "text" or n_values <= _FEW_CLASSES)


def _stands_alone(name: str, columns: dict[str, Column]) -> bool:
    """Whether a column holds classes, other than sexes, and no other column is like it."""
    column = columns[name]
    others = (other for other in columns.values() if other is not column and other.kind in ("text", column.kind))
    is_sex = column.levels and SEXES.issuperset(map(folded, column.levels))
    return _are_classes(column) and not is_sex and not any(map(_are_classes, others))


def other_targets(target: str, names: list[str]) -> list[str]:
    """The columns named like the target, as Y2 is like Y1."""
    alike = [pattern for pattern in _TARGET_NAMES if pattern.fullmatch(folded(target))]
    return [name for name in names if name != target and any(pattern.fullmatch(folded(name)) for pattern in alike)]


def _doubt(column: Column) -> str | None:
    if column.kind == "date":
        return "holds dates"
    if len(column.values) < _ENOUGH_ROWS:
        return None
    if 2 * pd.isna(column.values).sum() > len(column.values):
        return "is mostly empty"
    if column.kind == "text":
        return None if 2 * len(column.values.unique()) <= len(column.values) else "differs in most rows"
    return "has one value, as if of one class" if np.nanmin(column.values) == np.nanmax(column.values) else None


def match_training(names: list[str], named: bool, n_filled: int, like: Layout, source: Source) -> dict[str, str]:
    """For each training column that this table has, its name here. Columns past ``n_filled`` are blank."""
    trained, target = list(like["columns"]), like.get("target")
    optional = {target, *like.get("unused", []), *(name for name in trained if like["columns"][name] == "dropped")}
    found: dict[str, str] = {}
    if source.options.target is not None and target:
        found[target] = column_called(source.options.target, names, "target")
    if named and like["named"]:
        present = set(names)
        for name, alike in zip(trained, as_known(trained, present - set(trained)), strict=True):
            if (here := name if name in present else alike) in present:
                found.setdefault(name, here)
        if absent := [name for name in trained if name not in found and name not in optional]:
            raise ReadError(
                f"Columns of the training data are missing: {listing(absent)}. These are here: {listing(names)}."
            )
        return found
    source.note("Matched the columns to those of the training data by position.")
    rest = [name for name in names if name not in found.values()]
    n_filled -= len(found)
    unlabelled = [name for name in trained if name != target]
    needed = [name for name in trained if name not in optional]
    fitting = [
        order
        for order in ([unlabelled] if found else [trained, unlabelled]) + [needed]
        if n_filled <= len(order) <= len(rest)
    ]
    if not fitting or any(fitting[0][: len(order)] != order for order in fitting):
        fixes = [Fix("drop", len(names), "or the like to leave one out")] if n_filled > len(trained) else []
        raise ReadError(
            f"Without names, these {n_filled:,} columns cannot be matched to the training data's "
            f"{len(unlabelled):,}{' and its target' if target else ''}.",
            *fixes,
        )
    return found | dict(zip(fitting[0], rest, strict=False))
