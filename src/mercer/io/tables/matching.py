"""Which column is which: names, the target, and the columns of the training table."""

from mercer._conventions.names import by_name_or_number, matched, target_rank
from mercer._conventions.outcomes import last_column, named_target, unnamed_target
from mercer._conventions.spelling import listing
from mercer.io.dataset import Layout
from mercer.io.errors import Fix, ReadError, choose
from mercer.io.source import Source
from mercer.io.tables.columns import Column


def column_called(wanted: str | int, names: list[str], option: str) -> str:
    if name := by_name_or_number(wanted, names):
        return name
    raise choose(f"There is no column {wanted!r}; columns count from 1.", option, names)


def find_target(columns: dict[str, Column], empty: list[str], ends_empty: bool, source: Source) -> str | None:
    """The column that its name marks, or else the likeliest. Where no target is needed, only a plain one counts."""
    names, guess = list(columns), named_target(list(columns))
    if source.labelled is False and not (guess and guess.target):
        texts = [name for name in names if columns[name].kind == "text"]
        guess = last_column(names) if texts == names[-1:] != names and columns[names[-1]].levels else None
    elif not guess and (len(names) > 1 or source.labelled):
        if not source.like and (ends_empty or any(map(target_rank, empty))):
            raise choose(f"The target is not evident, since there are no values in {listing(empty)}.", "target", names)
        # With a training layout, the table has just one column more than the model needs.
        guess = last_column(names) if source.like else unnamed_target(columns)
    if guess and not guess.target:
        raise choose(guess.sentence, "target", guess.choices)
    if guess:
        source.note(guess.sentence)
    return guess.target if guess else None


def match_training(names: list[str], named: bool, n_filled: int, like: Layout, source: Source) -> dict[str, str]:
    """For each training column that this table has, its name here. Columns past ``n_filled`` are blank."""
    trained, target = list(like["columns"]), like.get("target")
    optional = {target, *like.get("unused", []), *(name for name in trained if like["columns"][name] == "dropped")}
    found: dict[str, str] = {}
    if source.options.target is not None and target:
        found[target] = column_called(source.options.target, names, "target")
    if named and like["named"]:
        found = matched(trained, names) | found
        if absent := [name for name in trained if name not in found and name not in optional]:
            raise ReadError(
                f"Columns of the training data are missing: {listing(absent)}. These are here: {listing(names)}."
            )
        return found
    source.note("Matched the columns to those of the training data by position.")
    rest = [name for name in names if name not in found.values()]
    n_filled -= len(found)
    unlabelled = [name for name in trained if name != target]
    orders = [*[trained] * (not found), unlabelled, [name for name in trained if name not in optional]]
    fitting = [order for order in orders if n_filled <= len(order) <= len(rest)]
    if not fitting or any(fitting[0][: len(order)] != order for order in fitting):
        fixes = [Fix("drop", len(names), "or the like to leave one out")] if n_filled > len(trained) else []
        raise ReadError(
            f"Without names, these {n_filled:,} columns cannot be matched to the training data's "
            f"{len(unlabelled):,}{' and its target' if target else ''}.",
            *fixes,
        )
    return found | dict(zip(fitting[0], rest, strict=False))
