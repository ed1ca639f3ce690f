"""The signs that a table's rows come from a smaller number of subjects."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mercer._contract.arrays import dense
from mercer._conventions.names import IDENTIFIER, PERHAPS_SUBJECT, SUBJECT, column_role, is_like, name_words
from mercer.preprocessing.values import column_names, some_texts, spells_dates
from mercer.preprocessing.words import words_per_text

# A part of an identifier ends before a separator, or where a number gives way to a letter.
_PART = re.compile(r"[\W_]*(?:[^\W\d_]+\d*|\d+)")
_SEPARATORS = "_-./ "
_CODE = r"[^\d\s]+ ?\d+\w?"
_FEWEST_GROUPS = 3
MANY = 12  # more values than a list of kinds usually has
_REPEATING = 0.1  # the share of rows that repeat a group; below it a random split flatters little
_ALIKE = 0.2
_MEASURED_COLUMNS = 30


class Sign(NamedTuple):
    column: str | None
    values: pd.Series
    reason: str


def group_numbers(values: Any) -> np.ndarray:
    """Groups in order of first appearance. A row without one is a group of its own."""
    codes = pd.factorize(values)[0]
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def find_subjects(columns: dict[str, pd.Series], X: Any, y: np.ndarray, classes: np.ndarray | None) -> Sign | None:
    """A column that is plainly of subjects; or else another column, or a part of an identifier, that seems to be.

    Of several, the coarsest wins whose rows are at least half as alike as those of any.
    """
    plain: list[Sign] = []
    possible: list[Sign] = []
    for name, values in columns.items():
        if values.dtype.kind == "M" or (values.dtype.kind == "f" and (values.dropna() % 1).any()):
            continue
        sign = Sign(name, values, f"column {name!r} repeats")
        repeats = _can_be_groups(values, classes)
        if repeats and _plainly_subjects(name, values):
            plain.append(sign)
        elif repeats and _seem_subjects(sign, X, y, classes):
            possible.append(sign)
        else:
            possible += _identifier_parts(name, values, X, classes)
    found = plain or possible
    if len(found) > 1 and max(likeness := [_likeness(sign, X, classes) for sign in found]) >= _ALIKE:
        found = [sign for sign, alike in zip(found, likeness, strict=True) if 2 * alike >= max(likeness)]
    return min(found, key=lambda sign: sign.values.nunique(), default=None)


def _can_be_groups(values: pd.Series, classes: np.ndarray | None) -> bool:
    """Enough groups and enough repeats; and not the classes themselves, as when the task is to tell who spoke."""
    groups = group_numbers(values)
    if values.nunique() < _FEWEST_GROUPS or groups.max() + 1 > (1 - _REPEATING) * len(groups):
        return False
    return classes is None or np.median(pd.Series(groups).groupby(classes).nunique()) > 1


def _are_codes(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf" or bool(some_texts(values).str.fullmatch(rf"{_CODE}|\d+|\w\w?").all())


def _plainly_subjects(name: str, values: pd.Series) -> bool:
    """A few words under such a name may be kinds, as "maths" and "outpatient" are, and phrases may be of email."""
    many = values.nunique() > MANY
    if is_like(name, SUBJECT):
        return _are_codes(values) or (many and words_per_text(some_texts(values)) < 3)
    return many and is_like(name, PERHAPS_SUBJECT) and _are_codes(values)


def _seem_subjects(sign: Sign, X: Any, y: np.ndarray, classes: np.ndarray | None) -> bool:
    """Whether the name leaves it open and the rows bear it out; or, under any name, the target does too."""
    name, values = str(sign.column), sign.values
    many = values.nunique() > MANY
    if values.dtype.kind not in "iuf" and words_per_text(some_texts(values)) >= 3:
        return False
    if is_like(name, SUBJECT) or (is_like(name, PERHAPS_SUBJECT) and (many or name_words(name) != "name")):
        return _likeness(sign, X, classes) >= _ALIKE
    groups = group_numbers(values)
    if (
        not many
        or column_role(name) in ("size", "response")
        or (y != y[np.unique(groups, return_index=True)[1]][groups]).any()
    ):
        return False
    return is_like(name, IDENTIFIER) or _likeness(sign, X, classes) >= _ALIKE


def _likeness(sign: Sign, X: Any, classes: np.ndarray | None) -> float:
    """The mean share of the other columns' variance that lies between the groups, less what chance would put there.

    It is what lets a model recognise a subject. What the classes explain is taken out first.
    """
    names = column_names(X)
    X = X if X.ndim == 2 else X.reshape(len(X), -1)
    groups, shares = group_numbers(sign.values), []
    sizes = np.bincount(groups)
    for position in range(0, X.shape[1], X.shape[1] // _MEASURED_COLUMNS + 1):
        column = X.iloc[:, position] if names else pd.Series(dense(X[:, [position]]).ravel())
        if names and names[position] == sign.column:
            continue
        values = (
            column.astype(float) if column.dtype.kind in "iufb" else pd.Series(pd.factorize(column)[0], dtype=float)
        )
        means = values.mean() if classes is None else values.groupby(classes).transform("mean")
        deviations = (values - means).fillna(0).to_numpy()
        if (total := deviations @ deviations) > 0:
            within = total - np.sum(np.bincount(groups, deviations) ** 2 / sizes)
            shares.append(1 - within / (len(groups) - len(sizes)) / (total / (len(groups) - 1)))
    # With few repeats the share is uncertain, so its standard error is taken off.
    return float(np.mean(shares) - (2 / len(shares) / (len(groups) - len(sizes))) ** 0.5) if shares else 0.0


def _identifier_parts(name: str, values: pd.Series, X: Any, classes: np.ndarray | None) -> Iterator[Sign]:
    """The shortest start of identifiers such as S01_3 that makes groups, and any other part whose rows are alike."""
    if not (n_parts := _usual_parts(values)):
        return
    parts = pd.DataFrame([_PART.findall(text)[:n_parts] for text in values.astype("string").fillna("").tolist()])
    stems, has_stem = pd.Series("", parts.index, "string"), False
    for position, part in parts.astype("string").items():
        stems = stems + part
        if position < n_parts - 1 and not has_stem and _can_be_groups(stems, classes):
            sign = Sign(name, stems, f"column {name!r} has stems that repeat, such as {stems.dropna().iat[0]!r}")
            # A subject's recordings are numbered afresh, or lie together. Serial or telephone numbers do neither.
            groups, n_ends = group_numbers(stems), parts.groupby(list(parts)[position + 1 :], dropna=False).ngroups
            are_together = groups.max() >= MANY and (np.diff(groups) >= 0).all()
            has_stem = bool(2 * n_ends <= len(parts) or are_together)
            # Unless the rows bear it out, it must look like S01_3, and not like a price, a size or a postcode.
            is_plain = groups.max() >= MANY and parts[position + 1].dropna().str.match("[-_]").all()
            if has_stem and (is_plain or _likeness(sign, X, classes) >= _ALIKE):
                yield sign
        if position and _can_be_groups(part, classes):
            example = part.dropna().iat[0].lstrip(_SEPARATORS)
            sign = Sign(name, part, f"column {name!r} has a part that repeats, such as {example!r}")
            if _likeness(sign, X, classes) >= _ALIKE:
                yield sign


def _usual_parts(values: pd.Series) -> int:
    """The parts in each of a column's identifiers, or 0 if it holds no compound ones."""
    if values.dtype.kind not in "OUT" or spells_dates(values):
        return 0
    shapes = some_texts(values).str.replace(r"\d+", "0", regex=True).str.replace(r"[^\W\d_]+", "a", regex=True)
    usual = shapes.mode().iat[0] if len(shapes) else ""
    is_measured = re.fullmatch(r"\W?0([.,:/]0)*( ?a)?\W?", usual)  # as are 1.5kg, 22:20 and 120/80
    if "0" not in usual or is_measured or 2 * (shapes == usual).sum() < len(shapes):
        return 0
    n_parts = len(_PART.findall(usual))
    return n_parts if 1 < n_parts <= MANY and 2 * values.nunique() > values.count() else 0
