"""The gate itself, and the entries behind it that are no estimators."""

import copy
import gc
import pickle
import weakref
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from mercer import filters, plot, qp, tuning
from mercer._contract import attributes, gate
from mercer._contract.attributes import check_attributes
from mercer._contract.checking import checked_array
from mercer._contract.gate import plain
from mercer._machine.rows import as_rows
from mercer.bayes.covariance import TRIANGULAR_FROM, Covariance
from mercer.cluster import KMeans
from mercer.decomposition import PCA
from mercer.io import ReadError, read
from mercer.linear_model import Ridge
from mercer.preprocessing import TableEncoder, choose_scaling
from mercer.svm import SVC, SVR

X = np.random.default_rng(0).normal(size=(24, 4))
Y = np.arange(24) % 3
HOLED = np.where(np.abs(X) > 0.9, X, 0)  # with empty rows


def test_each_damage_is_named(damages):
    for damage, cause in damages.values():
        with pytest.raises(ValueError, match=f"^Z is not a valid .*{cause}|^Z is not a valid {cause}"):
            checked_array(damage(X), accept_sparse="csr", input_name="Z")


@pytest.mark.parametrize("stretch", [1, 5, gate._STRETCH])
def test_sparse_layouts_become_plain_and_the_callers_matrix_stays(sparse_layouts, monkeypatch, stretch):
    monkeypatch.setattr(gate, "_STRETCH", stretch)
    for name, layout in sparse_layouts.items():
        before = pickle.dumps(given := layout(HOLED))
        result = checked_array(given, accept_sparse="csr")
        rows, columns = HOLED.nonzero()
        assert result.indices.tolist() == columns.tolist(), name
        assert result.data.tolist() == HOLED[rows, columns].tolist(), name
        assert result.indices.dtype == result.indptr.dtype
        for part in (result.data, result.indices, result.indptr):
            assert part.flags.c_contiguous and part.flags.aligned and part.dtype.isnative, name
        assert pickle.dumps(given) == before, name
        assert plain(result) is result


def test_one_repeat_is_found_wherever_it_lies(monkeypatch):
    monkeypatch.setattr(gate, "_STRETCH", 3)
    for at in np.flatnonzero(np.arange(24) % 4):
        matrix = sp.csr_array(X[:6])
        assert matrix.has_canonical_format
        matrix.indices[at] -= 1
        assert plain(matrix).nnz == 23


def test_dense_layouts_keep_their_values(dense_layouts):
    for name, layout in dense_layouts.items():
        result = checked_array(layout(X))
        assert result.flags.aligned and result.dtype.isnative and np.array_equal(result, X), name


def test_what_is_plain_or_no_matrix_is_not_copied():
    for thing in (X, X.T, X[::-2], sp.csr_array((3, 4)), sp.csr_array(X[0]), sp.csc_matrix(X), ["a"], None):
        assert plain(thing) is thing


@pytest.mark.parametrize(
    "entry",
    [
        lambda bad: qp.solve_qp(None, np.ones(4), bad, np.ones(24)),
        lambda bad: plot.scatter(bad),
        lambda bad: KMeans(24, init=lambda *_, **__: bad).fit(X),
        lambda bad: TableEncoder().fit(X).transform(bad),
        lambda bad: Ridge().fit(X, bad),
        lambda bad: tuning.tune(bad, Y),
        lambda bad: tuning.take(bad, np.arange(3)),
        choose_scaling,
        filters.find_peaks,
    ],
    ids=["qp", "plot", "init", "encoder", "targets", "tune", "take", "scaling", "peaks"],
)
def test_other_entries_refuse_damage(damages, entry):
    for damage, _ in damages.values():
        with pytest.raises(ValueError, match="is not a valid"):
            entry(damage(X))


def test_a_damaged_matrix_in_a_file_is_refused(damages, tmp_path):
    for name in ("csr-far", "csr-falling", "csr-falling-to-nothing", "csc-negative", "bsr-far"):
        sp.save_npz(tmp_path / "bad.npz", damages[name][0](X))
        with pytest.raises(ReadError):
            read(tmp_path / "bad.npz")


def test_peaks_do_not_depend_on_the_layout(views):
    planes = X.reshape(2, 6, 8)
    for view in views.values():
        np.testing.assert_array_equal(filters.find_peaks(view(planes)).height, planes.max(axis=(1, 2)))


def test_a_float32_covariance_reaches_blas_as_float64():
    size = TRIANGULAR_FROM
    rows = np.random.default_rng(0).normal(size=(5, size))
    measure = Covariance(np.eye(size, dtype="f4"), np.full(size, 4, "f4"), 1.0, 0.0).measure_for(10**6)
    np.testing.assert_allclose(measure(rows.copy()), (rows**2).sum(axis=1) / 4)
    with pytest.raises(ValueError, match="do not fit"):
        measure(rows[:, :3])


def test_a_model_put_together_by_hand_still_knows_its_width():
    model = KMeans(1)
    model.cluster_centers_ = np.zeros((1, 4))
    with pytest.raises(ValueError, match="is expecting 4"):
        model.predict(X[:, :3])


def test_k_means_refuses_columns_that_32_bits_cannot_number():
    with pytest.raises(ValueError, match="32 bits"):
        as_rows(sp.csr_array(([1.0], [1 << 31], [0, 1]), (1, 1 + (1 << 31))))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_centre_that_is_not_finite_is_refused(value):
    model = KMeans(3, random_state=0).fit(X)
    model.predict(X)
    model.cluster_centers_[2, 1] = value
    with pytest.raises(ValueError, match="finite cluster_centers_"):
        model.predict(X)


@pytest.mark.parametrize("most_watched", [12, attributes._MOST_WATCHED])
def test_edits_in_place_are_seen_after_a_pass(monkeypatch, most_watched):
    monkeypatch.setattr(attributes, "_MOST_WATCHED", most_watched)

    def counts(model):
        model.n_support_[0] += 1

    def shape(model):
        model.dual_coef_.shape = -1

    def index(model):
        model.support_vectors_.indices[-1] = 4

    def support(model):
        model.support_[0] = -1

    cases = [(counts, "rbf", X), (shape, "rbf", X), (index, "rbf", sp.csr_array(X)), (support, "precomputed", X @ X.T)]
    for edit, kernel, rows in cases:
        check_attributes(model := SVC(kernel=kernel).fit(rows, Y))
        edit(model)
        with pytest.raises(ValueError):
            check_attributes(model)


def test_a_list_of_classes_that_grows_is_seen():
    model = SVC().fit(X, Y)
    model.classes_ = model.classes_.tolist()
    model.decision_function(X)
    model.classes_.append(3)
    with pytest.raises(ValueError, match="does not fit"):
        model.decision_function(X)


def test_precomputed_support_must_index_the_columns():
    model = SVC(kernel="precomputed").fit(X @ X.T, Y)
    model.support_ = model.support_ + 24 - model.support_.max()
    with pytest.raises(ValueError, match="support_ must index"):
        model.predict(X @ X.T)


@pytest.mark.parametrize(
    "rows", [list("abcdef"), np.array(list("abcdef")), np.ones((6, 2, 2)), pd.DataFrame({"a": list("abcdef")})]
)
def test_a_callable_kernel_may_hold_any_vectors_of_the_right_number(rows):
    model = SVC(kernel=lambda a, b: np.ones((len(a), len(b)))).fit(rows, [0, 1] * 3)
    vectors = model.support_vectors_
    check_attributes(model)
    assert model.support_vectors_ is vectors
    model.support_vectors_ = vectors[1:]
    with pytest.raises(ValueError, match="support_vectors_"):
        check_attributes(model)


def test_a_users_subclass_is_checked_even_if_unhashable():
    @dataclass
    class Mine(Ridge):
        def __init__(self):
            super().__init__()

    model = Mine().fit(X, Y)
    model.predict(X)
    model.coef_ = model.coef_[:3]
    with pytest.raises(ValueError, match=r"coef_, \(3,\), does not fit the rest of this Mine"):
        model.predict(X)


@pytest.mark.parametrize("base", [SVR, Ridge, PCA])
def test_a_subclass_may_have_attributes_that_its_relatives_use(base):
    model = type("Mine", (base,), {})().fit(X, Y)
    model.classes_, model.eigenvalues_ = np.arange(5), np.arange(7)
    assert check_attributes(model) == 4


def test_a_missing_attribute_is_named():
    del (model := SVC().fit(X, Y)).n_support_
    with pytest.raises(ValueError, match="n_support_"):
        model.predict(X)


def test_a_pass_keeps_nothing_alive():
    check_attributes(model := copy.deepcopy(Ridge().fit(X, Y)))
    array = weakref.ref(model.coef_)
    del model
    gc.collect()
    assert array() is None
