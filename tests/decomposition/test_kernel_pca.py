import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.decomposition
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from mercer.decomposition import PCA, KernelPCA
from mercer.kernels import Cauchy, Function, Linear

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


@pytest.mark.parametrize("blocks", [False, True])
@pytest.mark.parametrize(
    "rows",
    [[[1, 2], [1, 3, 4], [7, 8], [7, 2, 5]], ["ab", "abc", "xy", "xa"], np.array([[1, 2], [1, 3], [7, 8], [7, 2]])],
    ids=["ragged", "text", "integers"],
)
def test_a_function_gets_the_rows_as_they_were_given(rows, blocks):
    def shared(a, b):
        assert all(type(row) is type(rows[0]) and type(row[0]) is type(rows[0][0]) for row in (a, b))
        return len(set(a) & set(b))

    def matrix(A, B):
        return np.array([[shared(a, b) for b in B] for a in A])

    expected = sklearn.decomposition.KernelPCA(3, kernel="precomputed").fit_transform(matrix(rows, rows))
    model = KernelPCA(3, kernel=Function(matrix) if blocks else shared).fit(rows)
    for batch in (slice(None), slice(1), slice(1, 2)):
        assert_allclose(abs(model.transform(rows[batch])), abs(expected[batch]), atol=1e-10)


def test_wide_sparse_rows_equal_dense_ones():
    S = sp.random_array((40, 900), density=0.01, rng=0, format="csr")
    assert_allclose(KernelPCA(5).fit(S).transform(S), KernelPCA(5).fit_transform(S.toarray()), atol=1e-10)
