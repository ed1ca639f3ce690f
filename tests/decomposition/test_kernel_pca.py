import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.decomposition
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from mercer.decomposition import PCA, KernelPCA
from mercer.kernels import Cauchy, Linear

X, NEW = np.split(np.random.default_rng(0).normal(size=(620, 4)) * [3, 2, 1, 0.5], [600])


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid", "cosine", lambda u, v: (u @ v) ** 2])
def test_agrees_with_scikit_learn(kernel):
    train, invert = X[:40] if callable(kernel) else X, kernel != "sigmoid"
    ours = KernelPCA(3, kernel=kernel, fit_inverse_transform=invert)
    theirs = sklearn.decomposition.KernelPCA(3, kernel=kernel, fit_inverse_transform=invert, eigen_solver="dense")
    assert_allclose(ours.fit_transform(train), theirs.fit_transform(train), atol=1e-8)
    scores = ours.transform(NEW)
    assert_allclose(scores, theirs.transform(NEW), atol=1e-8)
    if invert:
        assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-3)


def test_kernel_objects_equal_their_precomputed_matrix():
    def gram(A, B):
        return 1 / (1 + cdist(A, B, "sqeuclidean") / 4) + 0.1 * A @ B.T

    expected = KernelPCA(4, kernel="precomputed").fit(gram(X, X)).transform(gram(NEW, X))
    model = KernelPCA(4, kernel=Cauchy(2.0) + 0.1 * Linear()).fit(sp.csr_array(X))
    assert_allclose(model.transform(NEW), expected, atol=1e-9)


@pytest.mark.parametrize("count", [3, 70])
@pytest.mark.parametrize("gamma", [1e-3, 2.0])
def test_training_rows_transform_to_their_scores(count, gamma):
    model = KernelPCA(count, kernel="laplacian", gamma=gamma)
    assert_allclose(model.fit_transform(X), model.transform(X), atol=1e-10)


def test_the_linear_kernel_is_pca_at_any_offset():
    assert_allclose(abs(KernelPCA().fit(X + 1e8).transform(NEW + 1e8)), abs(PCA().fit(X).transform(NEW)), atol=1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_kernel_values_that_overflow_are_refused():
    model = KernelPCA(2, kernel="poly")
    for method, rows in ((model.fit(X).transform, NEW), (model.fit, X)):
        with pytest.raises(ValueError, match="overflow"):
            method(rows * 1e120)


def test_an_indefinite_kernel_is_refused():
    with pytest.raises(ValueError, match="not positive semidefinite"):
        KernelPCA(kernel="precomputed").fit(cdist(NEW, NEW))
