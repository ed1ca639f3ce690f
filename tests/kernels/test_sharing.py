import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from mercer._conventions.kernel_names import NAMES
from mercer.kernels import RBF, Cauchy, FeatureMap, Laplacian, Polynomial, as_kernel
from mercer.kernels.formula import FormulaGram
from mercer.kernels.sharing import SharedGrams, what_to_store

X = np.random.default_rng(0).normal(size=(40, 200))
ROWS, MEMORY = np.arange(40), 1 << 20


def shared_values(kernels):
    shared = SharedGrams(X, ROWS % 3, len(kernels))
    for kernel in kernels:
        gram, memory = shared.gram(kernel, 5, MEMORY)
        assert memory in (MEMORY - 8 * 40**2, MEMORY - 16 * 40**2)
        yield gram.values(ROWS, ROWS)


def rbf_on(columns, widths):
    kernel = RBF(0.01 if widths is None else 0.01 / np.square(widths))
    return kernel if columns is None else kernel.on(columns)


def test_kernels_of_one_measure_compute_it_once(monkeypatch):
    kernels, unmapped, measures = [RBF(0.01), Cauchy(9), Laplacian(0.01), RBF(0.02)], FormulaGram.unmapped, []
    monkeypatch.setattr(
        FormulaGram, "unmapped", lambda gram, dtype: measures.append(gram.measure) or unmapped(gram, dtype)
    )
    assert_allclose(list(shared_values(kernels)), [kernel(X) for kernel in kernels], atol=1e-12)
    assert [measure.power for measure in measures] == [2, 1]


def test_feature_maps_do_not_take_each_others_products():
    kernels = [FeatureMap(np.sin), FeatureMap(np.cos), Polynomial(1, 1, 0)]
    assert_allclose(list(shared_values(kernels)), [A @ A.T for A in (np.sin(X), np.cos(X), X)], atol=1e-11)


def test_measures_of_other_columns_or_widths_are_stored_apart():
    kernels = [RBF(0.01), rbf_on(tuple(range(100)), None), rbf_on(None, (2.0,) * 200)]
    expected = [np.exp(-0.01 * cdist(A, A, "sqeuclidean")) for A in (X, X[:, :100], X / 2)]
    assert_allclose(list(shared_values(kernels)), expected, atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, sp.csr_matrix])
def test_new_rows_are_read_by_the_same_columns_and_widths(form):
    part = X[:, [7, 2]] / [0.5, 3]
    expected = np.exp(-0.01 * cdist(part[:30], part[30:], "sqeuclidean"))
    assert_allclose(rbf_on((7, 2), (0.5, 3))(form(X[:30]), form(X[30:])), expected)


def test_each_name_takes_the_estimators_parameters():
    # For x = (1, 2) and z = (3, 1), the product is 5, the squared distance 5 and the L1 distance 3.
    values = {name: as_kernel(name, gamma=0.1, degree=2, coef0=1)([[1, 2]], [[3, 1]]).item() for name in NAMES}
    of_distances = {"rbf": np.exp(-0.5), "laplacian": np.exp(-0.3), "cauchy": 1 / 1.5}
    of_distances |= {"matern": (1 + 3**0.5) * np.exp(-(3**0.5)), "chi2": np.exp(-0.1 * (1 + 1 / 3))}
    overlaps = {"intersection": 2, "minmax": 2 / 5, "tanimoto": 5 / 10}
    assert values == pytest.approx(of_distances | overlaps | {"linear": 5, "poly": 1.5**2, "sigmoid": np.tanh(1.5)})


def test_a_matrix_is_stored_only_where_it_is_dear_and_used_again():
    narrow, wide = (RBF().gram(np.random.default_rng(0).normal(size=(500, d))) for d in (3, 500))
    assert what_to_store(narrow, n_uses=10, n_sharers=6) == (False, False)
    assert what_to_store(wide, n_uses=0.5, n_sharers=1) == (False, False)
    assert what_to_store(wide, n_uses=10, n_sharers=1) == (False, True)
    assert what_to_store(wide, n_uses=2, n_sharers=6) == (True, False)
    assert what_to_store(wide, n_uses=50, n_sharers=6) == (True, True)
