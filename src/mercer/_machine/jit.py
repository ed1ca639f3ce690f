"""How Mercer compiles its sweeps: cached on disk, free of the GIL, and announced the first time."""

import contextlib
import contextvars
import functools
import gc
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from time import monotonic
from typing import Any

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from mercer._machine import bounds
from mercer._machine.address_space import COMPILER_BYTES, require_address_space
from mercer._machine.code_cache import CodeCache
from mercer._machine.interrupts import check_cancelled, postponed_interrupts

_LOAD_BYTES = 8 << 20  # ample for one function
_PATIENCE = 1e9  # nanoseconds of slow work, after which a function is compiled after all
_INTRINSICS = ("simd.py", "tags.py", "aligned.py", "panels.py")
_njit: Any = numba.njit  # its type hints leave out options that save compile time
_njit = functools.partial(_njit, boundscheck=bounds.CHECKED)


def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile ``function`` with Numba; ``options`` go to ``numba.njit``."""
    if function is None:
        return functools.partial(jit, **options)
    function.__qualname__ += "_" + _callee_digest(function.__module__)
    compiled = _njit(error_model="numpy", no_cfunc_wrapper=True, **{"nogil": True} | options)(function)
    # Numba tries the package's folder, then the user's. With neither writable we compile in each process.
    with contextlib.suppress(RuntimeError):
        compiled._cache = CodeCache(function)
    compiled._compile_for_args = functools.partial(_compile_safely, compiled._compile_for_args)
    return compiled


def array_jit(function: Callable[..., Any]) -> Any:
    """``jit`` for a function that returns arrays to Python.

    Numba runs Python code to hand them over. A Ctrl-C that was waiting is raised there, and comes out as a
    ``SystemError``, which a search would take for one failed fit.
    """
    compiled = jit(function)

    def call(*arguments: Any) -> Any:
        try:
            return compiled(*arguments)
        except SystemError as error:
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None

    call.__dict__.update(compiled=compiled, py_func=function)
    return call


def can_do_without(function: Any, nanoseconds: float) -> bool:
    """Whether some work should take so long in Python or NumPy, since the function for it has never been compiled."""
    compiled = getattr(function, "compiled", function)
    if compiled.overloads or (hasattr(compiled._cache, "has_entries") and compiled._cache.has_entries()):
        return False
    compiled.time_without = getattr(compiled, "time_without", 0.0) + nanoseconds
    return compiled.time_without < _PATIENCE


one_precision = contextvars.ContextVar("one_precision", default=False)


@contextlib.contextmanager
def in_one_precision(wanted: bool) -> Iterator[None]:
    """For a job so small that float32 would save far less time than compiling for it takes."""
    token = one_precision.set(wanted)
    try:
        yield
    finally:
        one_precision.reset(token)


def _compile_safely(compile_for: Callable[..., Any], *arguments: Any) -> Any:
    """Load or compile a function for a call with new types. Ctrl-C takes effect between the compiler's passes."""
    lock = global_compiler_lock._lock
    with postponed_interrupts() as deliver:
        passes = _Passes(deliver)
        while not lock.acquire(timeout=0.1):
            passes.heed()
        collects = gc.isenabled()
        try:
            gc.disable()  # the compiler makes many objects and little garbage, and a sixth of its time went on looking
            require_address_space(_LOAD_BYTES, "Loading compiled code")
            # Some releases import much of the compiler before its first pass, so the start is watched too.
            with event.install_listener("numba:compile", passes), event.install_listener("numba:run_pass", passes):
                return compile_for(*arguments)
        finally:
            if collects:
                gc.enable()
            lock.release()


class _Passes(event.Listener):
    """Follows one compilation, and stops it only where Numba is ready for an exception."""

    seconds = 0.0  # of all the compilations so far, which never overlap

    def __init__(self, deliver: Callable[[], None]) -> None:
        self.deliver, self.last_seen = deliver, 0.0

    def heed(self) -> None:
        self.deliver()
        check_cancelled()

    def on_start(self, _: event.Event) -> None:
        self.last_seen = self.last_seen or monotonic()
        self.heed()
        require_address_space(COMPILER_BYTES, "Compiling")

    def on_end(self, _: event.Event) -> None:
        now = monotonic()
        _Passes.seconds += now - (self.last_seen or now)
        self.last_seen = now


def working_clock() -> float:
    """Seconds on a clock that stands still while the compiler runs, for judging the pace of a job."""
    return monotonic() - _Passes.seconds


def inlined(function: Callable[..., Any]) -> Any:
    """Mark a helper that only compiled code calls, to be folded into its caller."""
    return _njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


def pasted(function: Callable[..., Any]) -> Any:
    """Like ``inlined``, but folded in before it is compiled: quicker for a long helper that has one caller."""
    return _njit(inline="always", error_model="numpy")(function)


@functools.cache
def _callee_digest(module_name: str) -> str:
    """Fingerprint the other files whose compiled code a module imports.

    Numba's cache misses a change in them, but it names its files after the function, so the name holds this.
    """
    digest = hashlib.sha256(b"".join(Path(__file__).with_name(name).read_bytes() for name in _INTRINSICS))
    if bounds.CHECKED:  # so checked and unchecked code never share an entry
        digest.update(Path(bounds.__file__).read_bytes())
    imported, package = vars(sys.modules[module_name]).values(), module_name.rpartition(".")[0]
    names = {value.py_func.__module__ for value in imported if isinstance(value, numba.core.dispatcher.Dispatcher)}
    names |= {value.__name__ for value in imported if inspect.ismodule(value) and value.__package__ == package}
    for name in sorted(names - {module_name}):
        digest.update(Path(str(sys.modules[name].__file__)).read_bytes() + _callee_digest(name).encode())
    return digest.hexdigest()[:8]


class _CompileNotice(event.Listener):
    """Tell a waiting person, once, why the first run is slow."""

    always = False
    given = False

    def on_start(self, compiling: event.Event) -> None:
        if self.given or not compiling.data["dispatcher"].py_func.__module__.startswith("mercer."):
            return
        if sys.stderr and (self.always or sys.stderr.isatty() or "ipykernel" in sys.modules):
            self.given = True
            print("Mercer is compiling its solvers for this machine; later runs reuse them.", file=sys.stderr)

    def on_end(self, compiling: event.Event) -> None:
        pass


_notice = _CompileNotice()
event.register("numba:compile", _notice)


def announce_compiling() -> None:
    """Give the compile notice even where standard error is no terminal."""
    _notice.always = True
