"""A permutation test in plain words."""

from mercer.tuning import METRICS, Tuning

_LEVEL = 0.05
_SCHEMES = {
    "rows": "The labels were shuffled among the rows.",
    "between-groups": "Each group has one label, so whole groups traded labels.",
    "within-groups": "The labels were shuffled within each group, and groups of equal size traded theirs.",
    "shifts": "The rows are in order, so each shuffle slid all the labels along it, wrapping round at the end.",
}


def luck_sentences(tuning: Tuning | None) -> list[str]:
    """The finding, what it means, and then how it was reached. Nothing if there was no test."""
    if not tuning or not (test := tuning.permutation_test):
        return []
    count, as_good, metric = test["n_permutations"], test["n_as_good"], METRICS[test["metric"]]
    shuffles = f"{as_good:,} shuffles" if as_good > 1 else "1 shuffle" if as_good else "No shuffle"
    scored = [error for error in test["shuffled_errors"] if error is not None]
    average = f", and {metric.format(sum(scored) / len(scored))} on average with shuffled ones" if scored else ""
    said = [
        f"{shuffles} of the labels out of {count:,} did as well: p = {_rounded(test['p_value'])}.",
        _meaning(test["p_value"], count),
        _SCHEMES[test["scheme"]],
        f"The test ran one smaller search afresh on each set of labels. Its {metric.title} on held-out folds was "
        f"{metric.format(test['error'])} with the true labels{average}.",
    ]
    if count < test["n_requested"]:
        said += [f"There are only {count:,} ways to slide them, and each was tried."]
    if failed := count - len(scored):
        said += [f"{failed:,} of the shuffles left too little to train or test on, and count as doing as well."]
    if test["n_rows"] < len(tuning.rows):
        said += [
            f"To save time it used a sample of {test['n_rows']:,} of the {len(tuning.rows):,} rows, so it may miss a "
            "weak pattern. --no-subsets uses them all, if they fit in memory."
        ]
    return said


def _rounded(p: float) -> str:
    """Two digits, or as many more as keep it on its side of the level."""
    digits = next(n for n in range(2, 18) if (float(f"{p:.{n}g}") <= _LEVEL) == (p <= _LEVEL))
    return f"{float(f'{p:.{digits}g}'):.10f}".rstrip("0").rstrip(".")


def _meaning(p: float, count: int) -> str:
    if p <= _LEVEL:
        return "Luck alone would seldom do this well, so the data seems to say something about the target."
    if 1 / (1 + count) > _LEVEL:
        return f"So few shuffles cannot rule luck out: it takes {round(1 / _LEVEL) - 1} for p to reach {_LEVEL}."
    return "Luck alone could do this well, so the test does not show that the data says anything about the target."
