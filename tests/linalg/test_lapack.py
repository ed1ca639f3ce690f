import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from mercer.decomposition import PCA, FukunagaKoontz, KernelPCA, RobustPCA
from mercer.linalg import centred, eigen, interruption, lapack, leading_eigenpairs, tridiagonal
from mercer.linear_model import Landweber, Ridge, RidgeCV

X, Y = np.random.default_rng(0).normal(size=(120, 50)), np.arange(120) % 2


def test_a_workspace_that_32_bits_cannot_count_is_never_asked_for(monkeypatch):
    space = tridiagonal._divide_and_conquer_space
    assert space(46_338) <= lapack.GREATEST_INTEGER < space(46_339)
    with pytest.raises(ValueError, match="32-bit"):
        lapack.lapack("dsterf", 2**31, np.zeros(1), np.zeros(1))
    monkeypatch.setattr(tridiagonal, "GREATEST_INTEGER", 50**2)
    monkeypatch.delattr(tridiagonal.Tridiagonal, "_by_divide_and_conquer")
    monkeypatch.setattr(eigen, "THREADED_FROM", 0)
    for count in (20, 50):
        values, vectors = leading_eigenpairs(X.T @ X, count)
        assert_allclose(values, np.linalg.svd(X, compute_uv=False)[:count] ** 2)
        assert_allclose(X.T @ X @ vectors, vectors * values, atol=1e-10)


@pytest.mark.parametrize("matrix", [np.eye(8)[::2, ::2], np.eye(4, dtype=np.float32), np.eye(3)])
def test_an_array_that_lapack_would_misread_is_refused(matrix):
    with pytest.raises(ValueError, match="Argument 3"):
        lapack.lapack("dpotrf", "L", 4, matrix, 4)


def test_public_functions_check_their_arguments():
    damaged = sp.csr_array(X)
    damaged.indices[-1] = 50
    for call in (
        lambda: leading_eigenpairs(X, 3),
        lambda: leading_eigenpairs(X.T @ X, 0),
        lambda: centred(damaged),
        lambda: centred(X, np.ones(7)),
        lambda: centred(X, centre=np.ones(7)),
        lambda: centred(X, rows=np.array([120])),
        lambda: centred(X).times(np.ones((50, 2)), np.empty((7, 2))),
    ):
        with pytest.raises(ValueError):
            call()


@pytest.mark.parametrize(
    "model",
    [PCA(3), KernelPCA(3), KernelPCA(3, kernel="rbf"), FukunagaKoontz(), RobustPCA(), Ridge(), Landweber()],
    ids=repr,
)
def test_any_edited_array_gives_an_answer_or_a_value_error(model):
    model.fit(X, Y)
    for name, value in list(vars(model).items()):
        for edited in (value[:2], value[..., :2]) if isinstance(value, np.ndarray) else ():
            setattr(model, name, edited)
            try:
                getattr(model, "transform", getattr(model, "predict", None))(X)
            except ValueError:
                pass
            finally:
                setattr(model, name, value)


@pytest.mark.parametrize(
    "model", [PCA(), KernelPCA(kernel="rbf"), FukunagaKoontz(), RobustPCA(), Ridge(), RidgeCV()], ids=repr
)
def test_ctrl_c_does_not_wait_for_lapack_and_leaves_the_model_as_it_was(model, monkeypatch):
    before, released, finished = dict(vars(model.fit(X[:, :5], Y))), threading.Event(), threading.Event()

    def stuck(*_):
        signal.raise_signal(signal.SIGINT)
        released.wait(60)
        finished.set()

    monkeypatch.setattr(interruption, "LONG_WORK", 1e5)
    routine = lapack._routine
    monkeypatch.setattr(
        lapack, "_routine", lambda library, *rest: stuck if library == "lapack" else routine(library, *rest)
    )
    monkeypatch.setattr(np.linalg, "eigh", stuck)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, Y)
        assert not finished.is_set()
    finally:
        released.set()
        signal.signal(signal.SIGINT, handler)
    assert vars(model).keys() == before.keys() and all(vars(model)[name] is before[name] for name in before)


ABANDONING = """
import os, signal, sys, threading, time, numpy as np
from mercer.linalg import interruption, leading_eigenpairs

def interrupt():
    while not interruption._running:
        time.sleep(0.001)
    signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
A = np.random.default_rng(0).normal(size=(2500, 2500))
threading.Thread(target=interrupt, daemon=True).start()
try:
    leading_eigenpairs(A, 2500)
except KeyboardInterrupt:
    del A
    assert np.allclose(leading_eigenpairs(np.diag(np.arange(700.0)), 100)[0], np.arange(699, 599, -1))
    if sys.argv[1] == "fork" and not os.fork():
        os._exit(0)
    print("carried on", end="")
    sys.exit(7)
"""


@pytest.mark.parametrize("then", ["exit", *["fork"] * hasattr(os, "fork")])
def test_the_process_is_sound_beside_an_abandoned_call(then):
    done = subprocess.run([sys.executable, "-c", ABANDONING, then], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout) == (7, "carried on"), done.stderr
