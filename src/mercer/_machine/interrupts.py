"""Stopping work at a safe point, for Ctrl-C or because a task beside it failed."""

import contextlib
import contextvars
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

# The failure lists of the enclosing parallel maps. An entry in any of them tells a task to give up.
enclosing_maps: contextvars.ContextVar[tuple[list[BaseException], ...]] = contextvars.ContextVar("maps", default=())


class Cancelled(BaseException):
    """Unwinds a task whose caller was interrupted, or whose sibling failed."""


def check_cancelled() -> None:
    """Call between sweeps of a long task, so that Ctrl-C stops it on any thread."""
    if any(enclosing_maps.get()):
        raise Cancelled


@contextlib.contextmanager
def postponed_interrupts() -> Iterator[Callable[[], None]]:
    """Hold Ctrl-C back until the block ends, or calls the function that it is given.

    Python drops an exception that is raised in a destructor or in a callback from C, and one raised just anywhere
    can leave a library's tables half written.
    """
    handler: Any = signal.getsignal(signal.SIGINT)
    can_arrive = callable(handler) and threading.current_thread() is threading.main_thread()
    waiting: list[tuple[Any, ...]] = []

    def deliver() -> None:
        while waiting:
            handler(*waiting.pop())

    if can_arrive:
        signal.signal(signal.SIGINT, lambda *arguments: waiting.append(arguments))
    try:
        yield deliver
    finally:
        if can_arrive:
            signal.signal(signal.SIGINT, handler)
        deliver()
