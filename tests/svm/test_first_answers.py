import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from mercer.io import save
from mercer.svm import SVC
from mercer.svm.first_answers import first_decisions

X, Y = load_iris(return_X_y=True)


def by_numpy(model):
    return first_decisions(model.kernel_, model.support_vectors_, model._expansion(), X, model.tol)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "cauchy", "poly", "sigmoid"])
def test_numpy_gives_the_sweeps_values(kernel):
    model = SVC(kernel=kernel, gamma=0.01, coef0=0.1 * (kernel == "poly"), decision_function_shape="ovo").fit(X, Y)
    assert_allclose(by_numpy(model).T, model.decision_function(X), atol=1e-9)


def test_huge_coefficients_are_left_to_the_sweep():
    assert by_numpy(SVC(C=1e10, gamma=1e-4).fit(X, Y)) is None


def test_a_first_prediction_compiles_nothing(tmp_path):
    save(model := SVC().fit(X, Y), tmp_path / "model.mercer")
    np.save(tmp_path / "rows.npy", X[::15])
    script = "import numpy, mercer.io; print(mercer.io.load('model.mercer').predict(numpy.load('rows.npy')))"
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=settings, capture_output=True, text=True)
    assert run.stdout.strip() == str(model.predict(X[::15])), run.stderr
    assert not list(tmp_path.rglob("*.nbc"))
