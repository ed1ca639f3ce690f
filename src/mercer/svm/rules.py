"""From the machines' values, a row of them for each machine, to what ``predict`` and ``decision_function`` give."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mercer._machine.jit import array_jit, can_do_without


class Rule:
    """One machine, whose value is the answer."""

    target = "values"  # what y holds

    @property
    def needs_only_signs(self) -> bool:
        return False

    def predictions(self, decisions: np.ndarray, classes: Any = None) -> np.ndarray:
        return decisions[0]

    def scores(self, decisions: np.ndarray, classes: Any = None) -> np.ndarray:
        return decisions[0]


class InsideOrOut(Rule):
    target = "outliers"
    needs_only_signs = True

    def predictions(self, decisions: np.ndarray, classes: Any = None) -> np.ndarray:
        return np.where(decisions[0] > 0, 1, -1).astype(np.intp)


@dataclass
class Vote(Rule):
    """A machine for each pair of classes."""

    shape: str  # "ovr" or "ovo"
    break_ties: bool
    target = "classes"

    @property
    def needs_only_signs(self) -> bool:
        return not self.break_ties

    def check(self) -> None:
        if self.break_ties and self.shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")

    def predictions(self, decisions: np.ndarray, classes: Any = None) -> np.ndarray:
        self.check()
        if self.break_ties and len(classes) > 2:
            return classes[one_vs_rest(decisions, len(classes)).argmax(axis=1)]
        return classes[vote(decisions, len(classes))]

    def scores(self, decisions: np.ndarray, classes: Any = None) -> np.ndarray:
        if len(classes) == 2:
            return -decisions[0]
        return one_vs_rest(decisions, len(classes)) if self.shape == "ovr" else decisions.T


@array_jit
def _tally(decisions: np.ndarray, n_classes: int, first_wins_zero: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each class's votes, and the sum of the decision values in its favour."""
    votes, support = np.zeros((n_classes, decisions.shape[1])), np.zeros((n_classes, decisions.shape[1]))
    pair = 0
    for first in range(n_classes):
        for second in range(first + 1, n_classes):
            for row in range(decisions.shape[1]):
                value = decisions[pair, row]
                won = (value > 0) | (first_wins_zero & (value == 0))
                votes[first, row] += won
                votes[second, row] += not won
                support[first, row] += value
                support[second, row] -= value
            pair += 1
    return votes, support


def _count_votes(decisions: np.ndarray, n_classes: int, first_wins_zero: bool) -> tuple[np.ndarray, np.ndarray]:
    tally: Any = _tally
    nanoseconds_in_python = 2e7 + 2e4 * decisions.size
    tally = tally.py_func if can_do_without(tally, nanoseconds_in_python) else tally
    return tally(np.ascontiguousarray(decisions), n_classes, first_wins_zero)


def vote(decisions: np.ndarray, n_classes: int) -> np.ndarray:
    """The class with the most votes; the first of them in a tie."""
    if n_classes == 2:
        return (decisions[0] <= 0).astype(np.intp)
    return _count_votes(decisions, n_classes, False)[0].argmax(axis=0)


def one_vs_rest(decisions: np.ndarray, n_classes: int) -> np.ndarray:
    """scikit-learn's score for each class: its votes, plus less than a third of a vote for its confidence."""
    votes, support = _count_votes(decisions, n_classes, True)
    return (votes + support / (3 * (np.abs(support) + 1))).T
