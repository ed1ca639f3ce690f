"""Progress for an exact SVM, whose solver cannot know how much is left. It uses the clock, so no choice may use it."""

import contextlib
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from mercer._machine.jit import working_clock
from mercer._parts import Progress
from mercer.tuning.splits import subset, take

_FEWEST_ROWS = 20_000  # of a fit that is worth a forecast
_TRIAL_SHARE, _MOST_TRIED = 1 / 8, 50_000  # of the rows, so that the trial adds under 2% to the time
_TICK = 0.5  # seconds


def forecast(model: Any, X: Any, y: np.ndarray) -> float:
    """The seconds to fit all the rows, from a fit to a subset. The time grows about as the square of the rows."""
    rows = subset(y, min(round(_TRIAL_SHARE * len(y)), _MOST_TRIED), stratify=is_classifier(model), seed=0)
    some, start = take(X, rows), working_clock()
    with warnings.catch_warnings(action="ignore"):
        clone(model).fit(some, y[rows])
    return (working_clock() - start) * (len(y) / len(rows)) ** 2


@contextlib.contextmanager
def timed(progress: Progress | None, model: Any, X: Any, y: np.ndarray) -> Iterator[None]:
    """Around a long fit, tell ``progress`` the milliseconds gone and forecast. Once overdue, the total is unknown."""
    if progress is None or len(y) < _FEWEST_ROWS:
        yield
        return
    progress(0, 0)
    try:
        total = round(1000 * forecast(model, X, y))
    except ValueError:  # A subset may be unfit where all the rows are not. If they are too, the fit will say so.
        total = 0
    start, ended = working_clock(), threading.Event()

    def tick() -> None:
        while not ended.wait(_TICK) and (done := round(1000 * (working_clock() - start))) < total:
            progress(done, total)
        progress(0, 0)

    progress(0, total)
    (ticker := threading.Thread(target=tick, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        ticker.join()
