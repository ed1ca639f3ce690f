"""Progress and the time left, on standard error."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

from mercer._machine.jit import working_clock

Report = Callable[[str, int, int], None]  # the activity, the work done, and the work in all or 0 if that is unknown

_SETTLING_SECONDS = 2  # before which an activity's pace says little
_LEAST_GAP, _GAP_SHARE = 10, 0.25  # between two lines: seconds, and a share of the activity's time so far


def duration(seconds: float) -> str:
    """A rough time in words, such as "about 12 minutes"."""
    units = [("day", 86400), ("hour", 3600), ("minute", 60)]
    unit, length = next(((unit, length) for unit, length in units if seconds >= 2 * length), ("second", 1))
    count = max(round(float(f"{seconds / length:.2g}")), 1)
    return f"about {count:,} {unit}{'s' * (count > 1)}"


class _Pace:
    """How the present activity is getting on. One that counts afresh is timed afresh."""

    def __init__(self) -> None:
        self.activity, self.done, self.started = "", 0, working_clock()

    @property
    def elapsed(self) -> float:
        return working_clock() - self.started

    def time_left(self, activity: str, done: int, total: int) -> str:
        if activity != self.activity or done < self.done or not done:
            self.started = working_clock()
        self.activity, self.done = activity, done
        is_known = 0 < done < total and self.elapsed >= _SETTLING_SECONDS
        return f"{duration(self.elapsed * (total - done) / done)} left" if is_known else ""


class _Lines:
    """A line for each activity, and ever fewer while it lasts, which suits a log."""

    def __init__(self) -> None:
        self.pace, self.printed, self.lock = _Pace(), working_clock(), threading.Lock()

    def __call__(self, activity: str, done: int, total: int) -> None:
        with self.lock:
            is_new, left = activity != self.pace.activity, self.pace.time_left(activity, done, total)
            if is_new or (left and working_clock() - self.printed >= max(_LEAST_GAP, _GAP_SHARE * self.pace.elapsed)):
                line = f"{activity}..." if is_new else f"{activity}: {100 * done // total}%, {left}"
                print(line, file=sys.stderr, flush=True)
                self.printed = working_clock()


@contextlib.contextmanager
def display() -> Iterator[Report]:
    """Give ``report(activity, done, total)``, which draws a bar on a terminal and elsewhere prints lines."""
    if not sys.stderr.isatty():
        yield _Lines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), "{task.fields[left]}")
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task, pace = bar.add_task("", total=None, left=""), _Pace()

        def draw(activity: str, done: int, total: int) -> None:
            bar.tasks[0].total = total or None
            bar.tasks[0].finished_time = None
            bar.update(task, description=activity, completed=done, left=pace.time_left(activity, done, total))

        yield draw
