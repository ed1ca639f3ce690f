"""Compiling and loading small functions, with a damaged cache, with Ctrl-C and with a fork."""

import errno
import importlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import codegen, event

from mercer._machine import address_space, jit
from mercer._machine.threads import parallel_map, usable_cores

SOURCE = """
from mercer._machine.jit import jit

@jit
def twice(x):
    return 2 * x

@jit
def total(values):
    return twice(values.sum())

def adder(step):
    @jit
    def add(x):
        return x + step
    return add
"""
forks = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """A function that imports the small module anew, as another process would, with the same cache folder."""
    name = f"small_{uuid.uuid4().hex}"
    (tmp_path / f"{name}.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    def load():
        sys.modules.pop(name, None)
        return importlib.import_module(name)

    yield load
    sys.modules.pop(name, None)


def files(module):
    return sorted(Path(module.twice.stats.cache_path).glob("*.nb*"))


def is_hit(function, argument, expected):
    hits = function.stats.cache_hits.total()
    assert function(argument) == expected
    return function.stats.cache_hits.total() > hits


def flipped(content, position):
    return content[:position] + bytes([content[position] ^ 4]) + content[position + 1 :]


def test_a_damaged_file_is_compiled_again_and_mended(fresh):
    module = fresh()
    assert not is_hit(module.twice, 4, 8)
    (file,) = files(module)
    whole = file.read_bytes()
    cut = [whole[:length] for length in (0, 9, 32, len(whole) // 2, -1)]
    for content in [*cut, bytes(len(whole)), *(flipped(whole, place) for place in range(0, len(whole), 1500))]:
        file.write_bytes(content)
        assert not is_hit(fresh().twice, 4, 8)
        assert is_hit(fresh().twice, 4, 8)


def test_a_file_that_can_be_neither_read_nor_replaced_is_a_miss(fresh):
    (module := fresh()).twice(4)
    (file,) = files(module)
    file.unlink()
    file.mkdir()
    assert not is_hit(fresh().twice, 4, 8)
    assert files(module) == [file]


def test_a_full_disk_is_no_error_and_leaves_no_litter(fresh, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    module = fresh()
    monkeypatch.setattr(os, "replace", full)
    assert module.twice(4) == 8
    assert not files(module)


def test_the_code_of_another_signature_cpu_or_source_is_never_loaded(fresh, monkeypatch):
    (module := fresh()).twice(4)
    (ours,) = files(module)
    module.twice(0.25)
    with monkeypatch.context() as patch:
        patch.setattr(codegen.JITCPUCodegen, "magic_tuple", lambda _: ("another", "cpu", "+avx1024"))
        assert not is_hit(fresh().twice, 4, 8)
    assert is_hit(fresh().twice, 4, 8)
    first, second = set(files(module)) - {ours}
    for other in (first, second):
        ours.write_bytes(other.read_bytes())
        assert not is_hit(fresh().twice, 4, 8)
    Path(module.__file__).write_text(SOURCE.replace("2 * x", "30 * x"))
    assert not is_hit(fresh().twice, 4, 120)


def test_processes_that_write_at_once_keep_their_own_code(fresh, tmp_path):
    """Each adder is its process's first function, so by Numba's count alone both would get the same symbol."""
    name, environment = fresh().__name__, os.environ | {"NUMBA_CACHE_DIR": ""}
    script = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import {name} as m; "
    calls = ["m.adder(1)(0); m.twice(4)", "m.adder(2)(0); m.twice(0.25)"]
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(lambda call: subprocess.check_call([sys.executable, "-c", script + call], env=environment), calls)
        )
    module = fresh()
    one, two = module.adder(1), module.adder(2)
    assert all([is_hit(module.twice, 4, 8), is_hit(module.twice, 0.25, 0.5), is_hit(one, 0, 1), is_hit(two, 0, 2)])
    assert numba.njit(lambda: (one(0), two(0)))() == (1, 2)


class Calls(event.Listener):
    def __init__(self, function):
        self.function = function

    def on_start(self, _):
        self.function()

    def on_end(self, _):
        pass


def test_the_working_clock_stands_still_while_compiling(fresh, monkeypatch):
    module, now = fresh(), [1.0]
    monkeypatch.setattr(jit, "monotonic", lambda: now[0])
    monkeypatch.setattr(jit._Passes, "seconds", 0.0)
    with event.install_listener("numba:run_pass", Calls(lambda: now.insert(0, now[0] + 1))):
        assert module.total(np.ones(3)) == 6
    assert now[0] > 20 and jit.working_clock() == 1
    now[0] += 5
    assert jit.working_clock() == 6


class DroppedCtrlC:
    def __del__(self):  # Python drops an exception that is raised here
        signal.raise_signal(signal.SIGINT)


@pytest.fixture
def ctrl_c():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


@pytest.mark.parametrize("n_passes", [1, 10, 20, 30, 40])
def test_ctrl_c_while_compiling_stops_at_the_next_pass(fresh, ctrl_c, n_passes):
    module, seen = fresh(), []

    def count():
        seen.append(None)
        if len(seen) == n_passes:
            DroppedCtrlC()

    with event.install_listener("numba:run_pass", Calls(count)), pytest.raises(KeyboardInterrupt):
        module.total(np.ones(3))
    assert len(seen) <= n_passes + 1
    with ThreadPoolExecutor(1) as pool:  # another thread would hang on a lock that was left held
        assert pool.submit(module.total, np.ones(3)).result(60) == 6


@pytest.mark.parametrize("n_passes", [1, 10, 20, 30, 40])
def test_running_out_of_room_while_compiling_can_be_survived(fresh, monkeypatch, n_passes):
    module, room = fresh(), [0] + [2**40] * n_passes
    with monkeypatch.context() as patch, pytest.raises(MemoryError, match="Compiling needs"):
        patch.setattr(address_space, "free_address_space", room.pop)
        module.total(np.ones(3, np.int16))
    assert module.total(np.ones(3, np.int16)) == 6


def test_ctrl_c_while_loading_is_not_lost(fresh, ctrl_c):
    fresh().twice(4)
    module = fresh()
    with event.install_listener("numba:llvm_lock", Calls(DroppedCtrlC)), pytest.raises(KeyboardInterrupt):
        module.twice(4)
    assert module.twice(4) == 8


@pytest.mark.skipif(usable_cores() < 2, reason="needs a second core")
def test_ctrl_c_stops_a_compilation_on_another_thread(fresh, ctrl_c):
    module, compiling = fresh(), threading.Event()

    def slowly():
        compiling.set()
        time.sleep(0.05)

    def task(_):
        if threading.current_thread() is threading.main_thread():
            compiling.wait(60)
            signal.raise_signal(signal.SIGINT)
        module.total(np.ones(3))

    with event.install_listener("numba:run_pass", Calls(slowly)), pytest.raises(KeyboardInterrupt):
        parallel_map(task, range(2))
    assert not module.total.signatures
    assert module.total(np.ones(3)) == 6


def works_in_a_fork(check):
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(not check()), daemon=True)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode == 0


@forks
@pytest.mark.parametrize("cached", [False, True])
def test_a_fork_while_another_thread_compiles_or_loads(fresh, cached):
    if cached:
        fresh().twice(4)
    module, inside = fresh(), threading.Event()

    def linger():
        if not inside.is_set():
            inside.set()
            time.sleep(0.3)

    with event.install_listener("numba:llvm_lock", Calls(linger)), ThreadPoolExecutor(1) as pool:
        pool.submit(module.twice, 4)
        inside.wait(60)
        assert works_in_a_fork(lambda: module.twice(4) == 8 and module.twice(0.25) == 0.5)


@forks
def test_a_fork_while_another_thread_imports(tmp_path, monkeypatch):
    name = f"mercer.slow_{uuid.uuid4().hex}"
    (tmp_path / f"{name.partition('.')[2]}.py").write_text("import time\nbegun = True\ntime.sleep(0.3)\nwhole = True")
    monkeypatch.setattr("mercer.__path__", [*sys.modules["mercer"].__path__, str(tmp_path)])
    with ThreadPoolExecutor(1) as pool:
        importing = pool.submit(importlib.import_module, name)
        while not importing.done() and not hasattr(sys.modules.get(name), "begun"):
            time.sleep(0.001)
        assert works_in_a_fork(lambda: importlib.import_module(name).whole)
    del sys.modules[name]
