"""Telling a user which cells shared work, and why the rest did not."""

import contextlib
import contextvars
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from mercer.paths import Cell


@dataclass
class Sharing:
    """How the cells of the searches and loops inside a `sharing` block were done. A cell is (candidate, split).

    Attributes
    ----------
    shared : list of (int, int)
        The cells that shared work.
    refitted : list of ((int, int), str)
        Each cell that had a plain refit, with the reason.
    resumed : list of (int, int)
        The cells that came from a checkpoint.
    """

    shared: list[Cell] = field(default_factory=list)
    refitted: list[tuple[Cell, str]] = field(default_factory=list)
    resumed: list[Cell] = field(default_factory=list)

    def __str__(self) -> str:
        total = len(self.shared) + len(self.refitted) + len(self.resumed)
        lines = [f"{len(self.shared):,} of {total:,} cells shared work."]
        lines += [f"{len(self.resumed):,} came from a checkpoint."] * bool(self.resumed)
        counts = Counter(reason for _, reason in self.refitted)
        return "\n".join(lines + [f"{count:,} had a plain refit: {reason}." for reason, count in counts.most_common()])


listener: contextvars.ContextVar[Sharing | None] = contextvars.ContextVar("sharing", default=None)


@contextlib.contextmanager
def sharing() -> Iterator[Sharing]:
    """``with sharing() as report:`` notes how each cell of the searches and loops in the block is done."""
    token = listener.set(report := Sharing())
    try:
        yield report
    finally:
        listener.reset(token)
