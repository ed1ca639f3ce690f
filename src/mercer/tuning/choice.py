"""The record of an automatic choice among models."""

from typing import NamedTuple


class Entry(NamedTuple):
    """A candidate in plain words, its loss on held-out rows, and its share of the final model."""

    name: str
    loss: float
    weight: float


class Choice(NamedTuple):
    """What was chosen, and what it beat.

    Attributes
    ----------
    rounds : list of (int, list of Entry)
        For each comparison, the rows that judged it and its entries, the best first. With many rows there are two: of
        the kinds of model on a subset, and then of the ways to fit the best to all the rows.
    loss_name : str
    loss : float or None
        Of the chosen average. Those rows shaped the choice, so it is no estimate of the error on new ones.
    note : str
        Why no comparison was made, or why the fit is not exact.
    n_wild : int
        The held-out rows that did not count in the last comparison, as their targets are far from every answer.
    """

    rounds: list[tuple[int, list[Entry]]]
    loss_name: str = ""
    loss: float | None = None
    note: str = ""
    n_wild: int = 0

    @property
    def chosen(self) -> list[Entry]:
        """The parts of the final model, the greatest first."""
        entries = self.rounds[-1][1] if self.rounds else []
        return sorted((entry for entry in entries if entry.weight), key=lambda entry: -entry.weight)
