"""Who hears of a long fit."""

import copy
import threading
from collections.abc import Callable
from typing import Any, Self

from sklearn.base import BaseEstimator

Progress = Callable[[int, int], None]


class KeepsConnections:
    """An estimator with a ``client`` and a ``progress``. Those are shared by clones, not copied."""

    client: Any
    progress: Progress | None

    def __sklearn_clone__(self) -> Self:
        bare = copy.copy(self)
        bare.client = bare.progress = None
        twin = BaseEstimator.__sklearn_clone__(bare)
        twin.client, twin.progress = self.client, self.progress
        return twin


class Tally:
    """Counts finished work from any thread, and tells ``progress`` how much is done and how much there is in all."""

    def __init__(self, progress: Progress | None, total: int) -> None:
        self.progress, self.done, self.total, self.lock = progress, 0, total, threading.Lock()
        self.advance(0)

    def advance(self, amount: int = 1) -> None:
        with self.lock:
            self.done += amount
            if self.progress:
                self.progress(self.done, self.total)

    def expect_at_least(self, amount: int) -> None:
        """Raise the total if it does not leave room for so much more."""
        self.total = max(self.total, self.done + amount)
