"""What every kernel must do. The dirty-data generator takes them in tests/dirty and in test_precision.py."""

import functools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
import svm_oracle
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process.kernels import Matern as TheirMatern
from sklearn.metrics.pairwise import chi2_kernel

from mercer import kernels as k
from mercer._conventions.kernel_names import NAMES
from mercer.decomposition import KernelPCA
from mercer.feature_selection import RFE
from mercer.io import load, save
from mercer.kernels.bits import BitPoints
from mercer.kernels.formula import FormulaGram
from mercer.model_selection import GridSearchCV, cross_val_score
from mercer.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM, certify, to_libsvm

D = 24
WIDTHS = np.linspace(0.5, 3, D)


def formula(name, gamma=0.1, widths=1, columns=slice(None)):
    case = SimpleNamespace(kernel=name, shape={"gamma": gamma, "degree": 2, "coef0": 1})
    return lambda A, B: svm_oracle.kernel_values(case, A[:, columns] / widths, B[:, columns] / widths)


def mixed(A, B):
    return formula("rbf", columns=slice(4))(A, B) + 2 * formula("tanimoto", columns=slice(4, D))(A, B)


KERNELS = {
    **{name: (k.as_kernel(name, 0.1, 2, 1), formula(name)) for name in NAMES if name not in ("matern", "sigmoid")},
    **{f"matern {n}/2": (k.Matern(0.1**-0.5, n / 2), formula(f"matern {n}/2")) for n in (1, 3, 5)},
    **{f"matern {n}/2, widths": (k.Matern(list(WIDTHS), n / 2), TheirMatern(WIDTHS, nu=n / 2)) for n in (1, 3, 5)},
    "rbf, widths": (k.RBF(scale=WIDTHS * 3), formula("rbf", 1 / 9, WIDTHS)),
    "cauchy, widths": (k.Cauchy(WIDTHS), formula("cauchy", 1, WIDTHS)),
    "laplacian, widths": (k.Laplacian(0.1 / WIDTHS), formula("laplacian", 0.1, WIDTHS)),
    "chi2, widths": (k.ChiSquared(0.1 / WIDTHS), lambda A, B: chi2_kernel(A / WIDTHS, B / WIDTHS, gamma=0.1)),
    "on": (k.MinMax().on([5, 1, -1]), formula("minmax", columns=[5, 1, -1])),
    "on, twice": ((k.Linear().on([1]) + 0).on(slice(3, 9)), formula("linear", columns=[4])),
    "mixed": (k.RBF(0.1).on(range(4)) + 2 * k.Tanimoto().on(np.arange(D) >= 4), mixed),
}
FORMS = [np.asarray, np.asfortranarray, sp.csr_array, sp.coo_matrix, pd.DataFrame]


def sample(seed, n, kind):
    rng = np.random.default_rng(seed)
    X = rng.exponential(size=(n, D)) * (rng.random((n, D)) < {"dense": 1, "bits": 0.3, "sparse": 0.08}[kind])
    X[-1] = 0
    return (X > 0) * 1.0 if kind == "bits" else X


@pytest.mark.parametrize("name", KERNELS)
@settings(max_examples=12)
@given(
    n=st.sampled_from([1, 33, 900]),
    kinds=st.tuples(*[st.sampled_from(["dense", "bits", "sparse"])] * 2),
    forms=st.tuples(*[st.sampled_from(FORMS)] * 2),
)
def test_the_formula_in_any_form_is_symmetric_and_definite(name, n, kinds, forms):
    (kernel, oracle), A, B = KERNELS[name], sample(n, n, kinds[0]), sample(0, 70, kinds[1])
    assert_allclose(kernel(forms[0](A), forms[1](B)), oracle(A, B), rtol=1e-9, atol=1e-9)
    K = kernel(forms[0](A))
    assert_allclose(K, K.T, rtol=1e-13, atol=1e-13)
    assert_allclose(K[-60:, :60], oracle(A[-60:], A[:60]), rtol=1e-9, atol=1e-9)
    assert np.linalg.eigvalsh(K[:60, :60])[0] >= -1e-9 * max(K.max(), 1)


@pytest.mark.parametrize("name", KERNELS)
def test_in_every_model_and_in_a_file(name, tmp_path):
    (kernel, oracle), X = KERNELS[name], sample(0, 90, "dense")
    y, K = X[:, 4] + X[:, 1] > X[:, 5] + 1, oracle(X, X)
    model, plain = SVC(kernel=kernel, tol=1e-8).fit(X, y), sklearn.svm.SVC(kernel="precomputed", tol=1e-8).fit(K, y)
    assert_allclose(model.decision_function(X), plain.decision_function(K), atol=2e-3)  # LIBSVM keeps K in float32
    save(model, tmp_path / "model.mercer")
    assert_array_equal(load(tmp_path / "model.mercer").decision_function(X), model.decision_function(X))
    for other in (SVR, NuSVR, OneClassSVM, functools.partial(NuSVC, nu=0.7)):
        assert certify(other(kernel=kernel).fit(X, y), X, y).kkt_violation < 2e-3
    expected = KernelPCA(1, kernel="precomputed").fit(K).transform(K)
    assert_allclose(KernelPCA(1, kernel=kernel).fit(X).transform(X), expected, atol=1e-7)
    scores = [
        cross_val_score(SVC(kernel=own, tol=1e-8), data, y, scoring="roc_auc")
        for own, data in ((kernel, X), ("precomputed", K))
    ]
    assert_allclose(*scores)


def test_known_values():
    x, z = [[1, 1, 0, 1]], [[1, 0, 1, 1]]
    assert [kernel(x, z).item() for kernel in (k.Tanimoto(), k.Intersection(), k.ChiSquared())] == pytest.approx(
        [0.5, 2, np.exp(-2)]
    )


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64])
def test_fingerprints_are_packed_and_counts_are_not(dtype):
    rng = np.random.default_rng(0)
    bits = rng.random((1500, 333)) < 0.1
    y, counts = bits[:, :20].sum(axis=1) > 2, rng.poisson(0.3, (9, 333)).astype(np.uint8)
    assert isinstance(k.Tanimoto().gram(bits.astype(dtype)).points, BitPoints)
    model = SVC(kernel="tanimoto").fit(bits.astype(dtype), y)
    assert certify(model, bits, y).kkt_violation < 2e-3
    for rows in (bits[:9], counts):
        values = formula("tanimoto")(rows, bits[model.support_]) @ model.dual_coef_[0] + model.intercept_
        assert_allclose(model.decision_function(rows), values, atol=1e-3)


def test_the_default_width_of_chi_squared_suits_any_unit():
    X = sample(0, 200, "dense")
    first, second = (SVC(kernel="chi2").fit(X * unit, X[:, 0] > 1).kernel_(X * unit) for unit in (1, 1e-3))
    assert_allclose(first, second)
    assert 0.1 < np.median(first) < 0.7


@pytest.mark.parametrize("kernel", ["chi2", "minmax", "intersection", k.RBF() + k.MinMax()])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_negative_values_are_refused(kernel, form):
    X, y = sample(0, 20, "dense"), np.arange(20) % 2
    model = SVC(kernel=kernel).fit(form(X), y)
    for call in (lambda: model.predict(form(X - 1)), lambda: model.fit(form(X - 9), y)):
        with pytest.raises(ValueError, match="Negative values"):
            call()


def test_columns_by_name(tmp_path):
    X = sample(0, 60, "bits")
    table, y = pd.DataFrame(X).add_prefix("c"), X[:, 0] + X[:, 9] > 0
    kernel = k.RBF(0.1).on(table.columns[:4]) + 2 * k.Tanimoto().on([f"c{j}" for j in range(4, D)])
    assert_allclose(kernel(table), mixed(X, X))
    search = GridSearchCV(SVC(kernel=kernel), {"kernel__left__kernel__gamma": [0.1], "C": [1]}).fit(table, y)
    save(search, tmp_path / "search.mercer")
    expected = SVC(kernel="precomputed").fit(mixed(X, X), y).decision_function(mixed(X, X))
    assert_allclose(load(tmp_path / "search.mercer").decision_function(table), expected, atol=5e-3)
    assert_allclose(
        KernelPCA(2, kernel=kernel).fit(table).transform(table),
        KernelPCA(2, kernel="precomputed").fit_transform(mixed(X, X)),
        atol=1e-8,
    )


def test_a_series_goes_by_its_labels_and_a_slice_is_pythons():
    table = pd.DataFrame(sample(0, 9, "dense")[:, :4], columns=list("abcd"))
    assert_allclose(k.RBF(pd.Series({"d": 4, "c": 3, "b": 2, "a": 1}))(table), k.RBF([1, 2, 3, 4])(table))
    flags = pd.Series({"d": True, "c": True, "b": True, "a": False})
    for columns in (flags, slice(3, 0, -1), slice(1, 100), slice("b", "d"), slice(-3, None)):
        assert_allclose(k.RBF().on(columns)(table), k.RBF()(table[["b", "c", "d"]]))
    with pytest.raises(ValueError, match="same order"):
        k.RBF()(table, table[list("dcba")])


def test_what_cannot_hold_a_kernel_says_so():
    X, y = sample(0, 20, "dense"), np.arange(20) % 2
    for call, cause in [
        (lambda: to_libsvm(SVC(kernel=k.RBF(WIDTHS)).fit(X, y)), "one width"),
        (lambda: RFE(SVC(kernel=k.RBF() + k.Linear())).fit(X, y), "one width"),
        (lambda: KernelPCA(2, kernel="chi2", fit_inverse_transform=True).fit(X), "to the scores"),
        (lambda: k.Tanimoto()(X * 1e-170), "too small"),
        (lambda: SVC(kernel="tanimoto").fit(X * 1e160, y), "too large"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_a_function_on_text_beside_a_formula_on_numbers():
    def same_word(A, B):
        return A.to_numpy() == B.to_numpy().T

    table = pd.DataFrame({"word": list("abcab") * 4, "size": np.arange(20.0)})
    kernel = k.Function(same_word).on("word") + k.Linear().on("size")
    assert_allclose(kernel(table), same_word(table[["word"]], table[["word"]]) + np.outer(table["size"], table["size"]))
    assert SVC(kernel=kernel, C=100).fit(table, table.word == "a").score(table, table.word == "a") == 1


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (k.RBF().on(["height"]), "'height', which X does not have. X has no names"),
        (k.RBF().on([D]), "X has 24 columns"),
        (k.RBF().on([]), "no columns"),
        (k.RBF().on([True, False]), "2 entries"),
        (k.RBF([1, 2]), "2 widths, for 24 columns"),
        (k.Cauchy(-WIDTHS), "sigma must be"),
        (k.Matern(nu=2), "0.5, 1.5 or 2.5"),
    ],
)
def test_faults_are_named(kernel, cause):
    with pytest.raises(ValueError, match=cause):
        SVC(kernel=kernel).fit(sample(0, 20, "dense"), np.arange(20) % 2)


def test_a_large_composed_search_computes_each_part_once(monkeypatch):
    X, unmapped, measures = np.random.default_rng(0).normal(size=(1100, 300)), FormulaGram.unmapped, []
    y, kernel = X[:, 0] + X[:, 1] ** 2 > 1, k.RBF(0.003) + 0.01 * k.Linear()
    monkeypatch.setattr(
        FormulaGram, "unmapped", lambda gram, dtype: measures.append(gram.measure) or unmapped(gram, dtype)
    )
    options = {"cv": 3, "scoring": "roc_auc", "refit": False}
    found = GridSearchCV(
        SVC(kernel=kernel), {"kernel__right__weight": [0, 1e-4, 1e-3, 0.01], "C": [1, 9]}, **options
    ).fit(X, y)
    assert sorted(measure.power for measure in measures) == [0, 2]
    expected = GridSearchCV(SVC(kernel="precomputed"), {"C": [1, 9]}, **options).fit(kernel(X), y)
    assert_allclose(found.cv_results_["mean_test_score"][3::4], expected.cv_results_["mean_test_score"], atol=3e-4)


N_VALUES = []


def counted(A, B, gamma):
    N_VALUES.append(len(A) * len(B))
    return k.RBF(gamma)(A, B)


@pytest.mark.parametrize(
    "kernel", [lambda A, B: counted(A, B, 0.1), functools.partial(lambda *given: counted(*given, 0.1))]
)
@pytest.mark.parametrize("nested", [False, True])
def test_a_function_gives_each_value_about_once(kernel, nested):
    X = sample(0, 400, "dense")
    search, y = GridSearchCV(SVC(kernel=kernel), {"C": [0.1, 1, 10]}), X[:, 0] > 1
    N_VALUES.clear()
    found = cross_val_score(search, X, y) if nested else search.fit(X, y).best_score_
    assert sum(N_VALUES) < 0.53 * 400**2
    plain = search.set_params(estimator=SVC(gamma=0.1))
    assert_allclose(found, cross_val_score(plain, X, y) if nested else plain.fit(X, y).best_score_, atol=0.013)
