"""The signs that a table's rows come in groups, or in time order."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from mercer.arrays import dense
from mercer.names import BIRTH, IDENTIFIER, PERHAPS_SUBJECT, SUBJECT, TIME_AS_NUMBER, is_like, name_words
from mercer.preprocessing import FEATURE_KINDS
from mercer.preprocessing.values import as_days, holds_dates

# A stem ends before a separator, or where a number gives way to a letter.
_PART = r"[\W_]*(?:[^\W\d_]+\d*|\d+)"
_FEWEST_GROUPS = 3
_MANY = 12  # more values than a list of kinds usually has
_REPEATING = 0.1  # the share of rows that repeat a group; below it a random split flatters little
_COPIED, _FEWEST_COPIES = 0.05, 5  # in any one class
_CONTINUOUS = 20  # distinct values
_IN_ORDER = 0.9  # of the steps between times
_SAMPLED = 200


class Sign(NamedTuple):
    column: str | None
    values: pd.Series
    reason: str


def group_numbers(values: pd.Series) -> np.ndarray:
    """Groups in order of first appearance. A row without one is a group of its own."""
    codes = pd.factorize(values)[0]
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def may_show_any(name: str, dtype: Any) -> bool:
    """Whether a column is worth a look. Numbers are only if their name says so, which spares a wide table."""
    is_named = is_like(name, SUBJECT, PERHAPS_SUBJECT, IDENTIFIER, TIME_AS_NUMBER)
    return dtype.kind not in "iufmb" or (is_named and dtype.kind in "iuf")


def of_groups(columns: dict[str, pd.Series], y: np.ndarray, classes: np.ndarray | None) -> Sign | None:
    """A column of subjects, or of identifiers with a repeating stem. Of several, that with the fewest groups."""
    found = []
    for name, values in columns.items():
        if _names_subjects(name, values, y) and _can_be_groups(values, classes):
            found.append(Sign(name, values, f"column {name!r} repeats"))
        elif (stems := _stems(values, classes)) is not None:
            found.append(Sign(name, stems, f"column {name!r} has stems that repeat, such as {stems.dropna().iat[0]!r}"))
    return min(found, key=lambda sign: sign.values.nunique(), default=None)


def _names_subjects(name: str, values: pd.Series, y: np.ndarray) -> bool:
    words = name_words(name)
    is_text = values.dtype.kind not in "iufM"
    if not is_text and (values.dtype.kind == "M" or (values.dropna() % 1).any()):
        return False
    is_code = is_text and values[:_SAMPLED].dropna().astype(str).str.fullmatch(r"[^\W\d]+\W?\d+").all()
    if words == "subject" and is_text and not is_code:  # Perhaps "maths" and "history".
        return values.nunique() > _MANY or values.astype(str).str.len().max() <= 3 or _fixes_target(values, y)
    if SUBJECT.fullmatch(words):
        return True
    if PERHAPS_SUBJECT.fullmatch(words):
        return is_code or values.nunique() > _MANY
    # Under any other name, codes are subjects if each keeps one answer.
    return (is_code or is_like(name, IDENTIFIER)) and values.nunique() > _MANY and _fixes_target(values, y)


def _fixes_target(values: pd.Series, y: np.ndarray) -> bool:
    return bool((pd.Series(y).groupby(group_numbers(values)).nunique() == 1).all())


def _can_be_groups(values: pd.Series, classes: np.ndarray | None) -> bool:
    """Enough groups and enough repeats; and not the classes themselves, as when the task is to tell who spoke."""
    groups = group_numbers(values)
    if values.nunique() < _FEWEST_GROUPS or groups.max() + 1 > (1 - _REPEATING) * len(groups):
        return False
    return classes is None or np.median(pd.Series(groups).groupby(classes).nunique()) > 1


def _stems(values: pd.Series, classes: np.ndarray | None) -> pd.Series | None:
    """The shortest start of identifiers such as S01_3 that parts them into groups."""
    if values.dtype.kind not in "OUT" or holds_dates(values):
        return None
    sample = values[:_SAMPLED].dropna().astype(str)
    shapes = sample.str.replace(r"\d+", "0", regex=True).str.replace(r"[^\W\d_]+", "a", regex=True)
    usual = shapes.mode().iat[0] if len(shapes) else ""
    is_number = re.fullmatch(r"\W?0([.,]0)*( ?a)?\W?", usual)
    if "0" not in usual or is_number or 2 * (shapes == usual).sum() < len(shapes):
        return None
    texts = values.astype("string")
    if 2 * texts.nunique() <= texts.count():
        return None
    for n_parts in range(1, min(len(re.findall(_PART, usual)), _MANY)):
        stems = texts.str.extract(f"^((?:(?>{_PART})){{{n_parts}}})", expand=False)
        if not _can_be_groups(stems, classes):
            continue
        # A subject's recordings are numbered afresh, or lie together. Serial or telephone numbers do neither.
        ends = pd.Series([text[len(stem) :] for text, stem in zip(texts[stems.notna()], stems.dropna(), strict=True)])
        groups = group_numbers(stems)
        if 2 * ends.nunique() <= len(ends) or (groups.max() >= _MANY and (np.diff(groups) >= 0).all()):
            return stems
    return None


def of_copies(X: Any, kinds: dict[str, str], classes: np.ndarray | None) -> Sign | None:
    """Equal rows, far more of them than chance would give in columns of so many values."""
    if isinstance(X, pd.DataFrame):
        used = X.iloc[:, [at for at, kind in enumerate(kinds.values()) if kind in FEATURE_KINDS]]
        continuous = X.iloc[:, [at for at, kind in enumerate(kinds.values()) if kind in ("number", "date", "words")]]
    else:
        used = continuous = X if sp.issparse(X) else X.reshape(len(X), -1)
    marks = _fingerprints(used)
    is_copy = pd.Series(marks).duplicated().to_numpy()
    parts = np.zeros(len(marks), int) if classes is None else classes
    if (np.bincount(parts, is_copy) < np.maximum(_COPIED * np.bincount(parts), _FEWEST_COPIES)).all():
        return None
    originals = np.flatnonzero(~is_copy)
    if 10 * _chance_of_equal_rows(continuous, originals) * len(marks) ** 2 / 2 > is_copy.sum():
        return None
    return Sign(None, pd.Series(marks), f"{is_copy.sum():,} rows are copies of others")


def _fingerprints(X: Any) -> np.ndarray:
    """A number for each row, which equal rows share."""
    if sp.issparse(X):  # The same sum in the same order rounds alike.
        return X.sorted_indices() @ np.random.default_rng(0).random(X.shape[1])
    if isinstance(X, pd.DataFrame):
        is_number = np.array([dtype.kind in "iufb" for dtype in X.dtypes], bool)
        coded = [pd.factorize(column)[0] for _, column in X.iloc[:, ~is_number].items()]
        X = np.column_stack([X.iloc[:, is_number].to_numpy(np.float64, na_value=np.nan), *coded])
    return np.fromiter((hash(row.tobytes()) for row in (X.astype(float) if X.dtype == object else X)), np.int64)


def _chance_of_equal_rows(X: Any, rows: np.ndarray) -> float:
    """That two of these rows agree in every continuous column, were the columns independent."""
    rows, columns = rows[:: len(rows) // 5000 + 1], np.arange(X.shape[1])[:: X.shape[1] // 500 + 1]
    table = X.iloc[rows, columns] if hasattr(X, "iloc") else pd.DataFrame(dense(X[rows][:, columns]))
    shares = (column.value_counts(normalize=True, dropna=False).to_numpy() for _, column in table.items())
    return float(np.prod([part @ part for part in shares if len(part) >= min(_CONTINUOUS, len(rows))]))


def of_time(columns: dict[str, pd.Series], has_subjects: bool) -> Sign | None:
    """The first column of dates that the rows follow, upwards or downwards, perhaps in several runs.

    A run for each subject is no sign: such a study is for new subjects, at the same stage as these.
    """
    for name, values in columns.items():
        words = name_words(name)
        is_number = values.dtype.kind in "iuf"
        if (TIME_AS_NUMBER.fullmatch(words) if is_number else holds_dates(values)) and not BIRTH.fullmatch(words):
            times = values.to_numpy(np.float64, na_value=np.nan) if is_number else as_days(values)
            known = times[~np.isnan(times)]
            if len(np.unique(known)) < _MANY or 2 * len(known) <= len(times) or not is_in_order(times):
                continue
            if not has_subjects or abs(np.corrcoef(pd.Series(known).rank(), range(len(known)))[0, 1]) >= _IN_ORDER:
                return Sign(name, values, f"the rows are in the order of column {name!r}")
    return None


def is_in_order(times: np.ndarray) -> bool:
    steps = np.diff(times[~np.isnan(times)])
    return bool(steps.any()) and max((steps > 0).sum(), (steps < 0).sum()) >= _IN_ORDER * np.count_nonzero(steps)
