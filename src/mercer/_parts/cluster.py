"""Parts on a Dask cluster. Each is the result of a task, so Dask makes again whatever a lost worker held."""

import contextlib
import functools
import operator
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from mercer._machine.threads import limit_threads, single_threaded_blas
from mercer._parts.parts import Advance, Divide, Part, Parts, Reader, Result, Route

try:
    import distributed
    from dask import delayed
    from dask.utils import funcname
except ImportError as error:
    raise ImportError('A cluster needs Dask. In a checkout of Mercer, run: pip install ".[dask]"') from error

_CONNECT_SECONDS, _WORKER_SECONDS = 5, 60


def connect(client: Any) -> Any:
    """A context that gives a ``Client``, from one or from a scheduler's address."""
    if isinstance(client, distributed.Client):
        return contextlib.nullcontext(client)
    if not isinstance(client, str):
        raise ValueError(f"client must be a dask.distributed.Client or a scheduler's address; got {client!r}.")
    try:
        return distributed.Client(client, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"No Dask scheduler answered at {client} within {_CONNECT_SECONDS} s. Check the address, "
            "or start one with `dask scheduler`."
        ) from error


def wait_for_a_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError as error:
        raise ConnectionError("The Dask scheduler has no workers. Start some with `dask worker`.") from error


def _run(function: Callable[..., Result], *arguments: Any) -> Result:
    with limit_threads(1), single_threaded_blas():  # Dask runs as many tasks as the worker has threads
        return function(*arguments)


def _tasks(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """What makes tasks of a function. The function, with the arrays that it holds, goes to each worker once."""
    shipped = delayed(_same)(function)
    return lambda *arguments: delayed(_run)(shipped, *arguments, dask_key_name=f"{name}-{uuid.uuid4().hex}")


def _same(value: Any) -> Any:
    return value


def _nothing(_: Any) -> None:
    """A task that tells of another's end, without fetching its result or keeping it in memory."""


def _term(add: Callable[[np.ndarray, Part], None], shape: tuple[int, ...], part: Part) -> np.ndarray:
    add(term := np.zeros(shape), part)
    return term


def _divide(divide: Divide, group: int, count: int, *shares: Part) -> tuple[Any, ...]:
    summary, pieces = divide(group, count, Part.joined(*shares))
    return summary, *pieces


class ClusterParts(Parts):
    def __init__(self, readers: Sequence[Reader], client: Any) -> None:
        super().__init__(readers)
        wait_for_a_worker(client)
        self.client = client
        self.held = self._start([delayed(reader.read)(*reader.blocks) for reader in readers])

    def release(self) -> None:
        self.client.cancel(self.held)

    def _start(self, tasks: list[Any]) -> list[Any]:
        with warnings.catch_warnings():
            # Dask would have us scatter large arrays, but it cannot restore those when their worker dies.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.compute(tasks, optimize_graph=False)

    def _results(self, wanted: list[Any], counted: list[Any], advance: Advance) -> list[Any]:
        futures = self._start([*wanted, *map(delayed(_nothing), counted)])
        try:
            for future in distributed.as_completed(futures[len(wanted) :], loop=self.client.loop):
                if future.status != "finished":
                    future.result()  # raises the task's error
                advance()
            return self.client.gather(futures[: len(wanted)])
        finally:
            self.client.cancel(futures)

    def map(self, function: Callable[[Part], Result], advance: Advance = lambda: None) -> Iterator[Result]:
        results = list(map(_tasks(funcname(function), function), self.held))
        return iter(self._results(results, results, advance))

    def total(self, add: Callable[[np.ndarray, Part], None], shape: tuple[int, ...], advance: Advance) -> np.ndarray:
        sums = terms = list(map(_tasks(funcname(add), functools.partial(_term, add, shape)), self.held))
        while len(sums) > 1:  # in pairs, on the workers, and in a fixed order
            sums = [*map(delayed(operator.add), sums[::2], sums[1::2]), *sums[len(sums) // 2 * 2 :]]
        return self._results(sums, terms, advance)[0]

    def map_pieces(
        self,
        route: Route,
        divide: Divide,
        work: Callable[[Any], Any],
        sizes: np.ndarray,
        n_pieces: list[int],
        advance: Advance,
        side_by_side: bool,
    ) -> list[tuple[Any, list[Any]]]:
        shares = list(map(_tasks("route", functools.partial(route, range(len(sizes)))), self.held))
        division, working = _tasks("divide", functools.partial(_divide, divide)), _tasks("fit", work)
        groups = [division(group, count, *(own[group] for own in shares)) for group, count in enumerate(n_pieces)]
        results = [
            working(own[1 + piece]) for own, count in zip(groups, n_pieces, strict=True) for piece in range(count)
        ]
        found = self._results([*(own[0] for own in groups), *results], results, advance)
        each = iter(found[len(groups) :])
        return [(summary, [next(each) for _ in range(count)]) for summary, count in zip(found, n_pieces, strict=False)]
