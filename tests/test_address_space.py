"""Fits under ``ulimit -v``. Each runs in a process of its own, which sets the limit above what it already uses."""

import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")

START = """
import resource, threading
import numpy as np, psutil, pytest
from mercer._machine.memory import memory_budget, require_memory
from mercer._machine.threads import parallel_map, thread_count, usable_cores

MB = 1 << 20

def leave(megabytes):
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + megabytes * MB, -1))

def lift():
    resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
"""


def run(script):
    done = subprocess.run([sys.executable, "-c", START + textwrap.dedent(script)], capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()


def test_the_budget_is_a_steady_share_of_what_is_left():
    run("""
        reserved = np.empty(2000 * MB, np.uint8)
        leave(900)
        first = memory_budget()
        assert 900 * MB / 16 <= first <= 900 * MB / 4 and memory_budget(1e6) == 2 * first
        parallel_map(lambda _: np.ones(1000), range(50))
        some = np.empty(100 * MB, np.uint8)
        assert memory_budget() == first
        left = resource.getrlimit(resource.RLIMIT_AS)[0] - psutil.Process().memory_info().vms
        most = np.empty(left - 40 * MB, np.uint8)
        assert memory_budget() <= 10 * MB
        with pytest.raises(MemoryError, match=r"This needs 50 MB, and only \\d+ MB are left .* `ulimit -v`"):
            require_memory(50 * MB, "This")
    """)


def test_threads_start_only_where_they_fit():
    run("""
        leave(6)
        assert thread_count(4) == 1
        assert parallel_map(abs, range(-3, 0)) == [3, 2, 1] and threading.active_count() == 1
        leave(1000)
        assert thread_count(2) == min(2, usable_cores())
        ballast = np.empty(994 * MB, np.uint8)
        assert parallel_map(abs, range(-3, 0)) == [3, 2, 1] and threading.active_count() == 1
    """)


def test_the_compiler_and_blas_are_not_called_without_room(tmp_path):
    (tmp_path / "small.py").write_text("from mercer._machine.jit import jit\ntwice = jit(lambda x: 2 * x)")
    run(f"""
        import sys; sys.path.insert(0, {str(tmp_path)!r})
        from small import twice
        from mercer.linear_model import Ridge
        X = np.random.default_rng(0).normal(size=(400, 200))
        for megabytes in (1, 20):
            leave(megabytes)
            with pytest.raises(MemoryError, match="ulimit -v"):
                twice(4)
        with pytest.raises(MemoryError, match="ulimit -v"):
            Ridge().fit(X, X[:, 0])
        lift()
        assert twice(4) == 8 and Ridge().fit(X, X[:, 0]).score(X, X[:, 0]) > 0.99
    """)


def test_a_fit_under_a_limit_is_repeatable_on_any_number_of_threads():
    run("""
        from mercer.svm import SVC
        random = np.random.default_rng(0)
        X, y = random.normal(size=(6500, 100)), random.integers(2, size=6500)
        free = SVC(n_jobs=1).fit(X, y).decision_function(X[:50])
        for megabytes in (100, 400):
            leave(megabytes)
            first, *others = (SVC(n_jobs=n).fit(X, y).decision_function(X[:50]) for n in (1, None, 1))
            assert all(np.array_equal(first, other) for other in others)
            assert np.allclose(first, free, atol=0.01)
    """)
