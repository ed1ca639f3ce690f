"""Threads, forks, interrupts, memory and imports."""

import _thread
import multiprocessing
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification

from mercer._machine.threads import thread_count
from mercer.kernels.formula import FormulaGram
from mercer.model_selection import GridSearchCV
from mercer.svm import SVC, SVR, certify

X, Y = make_classification(3000, 30, n_informative=8, n_classes=3, random_state=0)


def coefficients(n_jobs=None):
    return SVC(n_jobs=n_jobs).fit(X, Y).dual_coef_


@pytest.mark.parametrize("model", [SVC(probability=True), SVR(), SVC(kernel="linear"), SVC(cache_size=1)], ids=repr)
def test_results_do_not_depend_on_the_threads(model):
    wide = np.tile(X, 5)
    one = model.set_params(n_jobs=1).fit(wide, Y).dual_coef_, model.predict(wide)
    assert_array_equal(one[0], model.set_params(n_jobs=None).fit(wide, Y).dual_coef_)
    assert_array_equal(one[1], model.predict(wide))


def test_fits_in_callers_threads():
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(coefficients, [None] * 4)), [coefficients()] * 4)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fit_after_fork():
    expected, context = coefficients(), multiprocessing.get_context("fork")
    child = context.Process(target=lambda: sys.exit(not np.array_equal(coefficients(), expected)), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_joblibs_workers_share_the_cores():
    counts = joblib.Parallel(2)(joblib.delayed(thread_count)() for _ in range(2))
    assert counts == [max(joblib.cpu_count() // 2, 1)] * 2


@pytest.mark.parametrize("model", [SVC(), SVR(), GridSearchCV(SVC(), {"gamma": [0.01, 0.1]})], ids=repr)
def test_ctrl_c_stops_every_thread_within_a_few_sweeps(model, monkeypatch):
    sweep, calls, heard, lock = FormulaGram._sweep, [], [], threading.Lock()

    def counted(*arguments):
        with lock:
            calls.append(threading.current_thread())
            if len(calls) == 6:
                _thread.interrupt_main()
        sweep(*arguments)

    def interrupt(*_):
        heard.append(len(calls))
        raise KeyboardInterrupt

    data = np.tile(X, (5, 1)), np.random.default_rng(0).integers(3, size=15_000)
    clone(model).fit(*data)  # Ctrl-C waits while a compiled function is loaded
    monkeypatch.setattr(FormulaGram, "_sweep", counted)
    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(*data)
    finally:
        signal.signal(signal.SIGINT, previous)
    # Only the main thread hears a signal, and while it finishes its own sweep the others may do any number.
    assert calls[6:].count(threading.main_thread()) <= 1
    assert len(calls) - heard[0] < 6 + 4 * thread_count()
    assert not hasattr(model, "support_")


def test_the_budget_bounds_the_memory_of_a_memory_mapped_fit(tmp_path):
    features, labels = make_classification(6000, 300, flip_y=0.3, random_state=0)
    np.save(tmp_path / "X.npy", features)
    mapped, model = np.load(tmp_path / "X.npy", mmap_mode="r"), SVC(cache_size=20)
    model.fit(mapped[:4000], labels[:4000])
    tracemalloc.start()
    model.fit(mapped, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * (20 * 2**20 + features.nbytes)
    assert certify(model, features, labels).kkt_violation <= 2e-3


def test_a_search_over_many_classes_never_holds_every_pairs_decisions():
    labels = np.arange(4000) % 40
    features = np.random.default_rng(0).normal(size=(4000, 2)) + 3 * labels[:, None]
    search = GridSearchCV(SVC(), {"C": [1, 2, 4, 8]}, cv=[(np.arange(200), np.arange(4000))], refit=False)
    search.fit(features, labels)
    tracemalloc.start()
    search.fit(features, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 780 * 4000 * 8 / 2


def test_what_cannot_fit_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"500,000 classes needs [\d,.]+ GB"):
        SVC().fit(np.arange(1e6)[:, None], np.arange(1_000_000) // 2)


def test_the_import_loads_no_plotting_or_file_format_library():
    script = (
        "import sys, sklearn.base; before = set(sys.modules); import mercer.svm;"
        "print({'matplotlib', 'h5py', 'pandas', 'pyarrow', 'PIL', 'scipy.io', 'mercer.io'} & set(sys.modules) - before)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
