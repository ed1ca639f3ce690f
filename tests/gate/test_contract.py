"""Every public estimator refuses damaged matrices and attributes, and answers alike for any layout."""

import copy
import functools
import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone, is_regressor
from sklearn.utils import get_tags

from mercer import bayes, cluster, decomposition, filters, kernels, svm
from mercer._contract.attributes import check_attributes

WRITER = runpy.run_path(str(Path(__file__).parents[1] / "io" / "write_model_files.py"))
METHODS = ("predict", "decision_function", "predict_proba", "transform", "correlate")

# Enough rows for the vector sweeps, and lengths that fill no vector evenly.
RANDOM = np.random.default_rng(0)
CLASSES = np.arange(74) % 3
TABLE = RANDOM.normal(size=(74, 11)) + 3 * np.eye(3, 11)[CLASSES]
IMAGES = RANDOM.normal(size=(9, 6, 7))

# Searches, selectors, tuners and table encoders hold other estimators, and no arrays of their own.
MODELS = {
    kind.__name__: kind(*WRITER["ARGUMENTS"].get(kind.__name__, ()))
    for name, kind in WRITER["public_classes"]().items()
    if not issubclass(kind, kernels.Kernel)
    and not name.endswith(("SearchCV", "RFE", "RFECV", "TunedModel", "TableEncoder"))
} | {
    "SVC-linear": svm.SVC(kernel="linear"),
    "SVC-probability": svm.SVC(probability=True),
    "SVC-precomputed": svm.SVC(kernel="precomputed"),
    "KernelPCA-rbf": decomposition.KernelPCA(2, kernel="rbf"),
    "KMeans-screened": cluster.KMeans(7),
    "GaussianBayes-shared": bayes.GaussianBayes("shared"),
}
SPARSE = [name for name, model in MODELS.items() if get_tags(model).input_tags.sparse or name == "Scaler"]


def rows_for(name):
    if isinstance(MODELS[name], filters.FilterBank | filters.CorrelationFilter):
        return IMAGES
    return {"SVC-precomputed": TABLE @ TABLE.T, "KMeans-screened": np.tile(TABLE, 13)}.get(name, TABLE)


def fit(name, X):
    model, y = clone(MODELS[name]), CLASSES[: X.shape[0]]
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    if isinstance(model, filters.CorrelationFilter | decomposition.FukunagaKoontz):
        y = (y == 0).astype(int)
    return model.fit(X, TABLE[:, 0] if is_regressor(model) else y)


@functools.cache
def fitted(name, sparse=False):
    rows = sp.csr_array(rows_for(name)) if sparse else rows_for(name)
    return fit(name, rows), rows


def answers(model, X):
    found = [getattr(model, method)(X) for method in METHODS if hasattr(model, method)]
    return np.concatenate([np.ravel(part.toarray() if sp.issparse(part) else part) for part in found])


def assert_close(found, expected, case):
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6, err_msg=case)


@pytest.mark.parametrize("name", MODELS)
def test_damaged_matrices_are_refused(name, damages):
    model, X = fitted(name)
    entries = [functools.partial(fit, name), *(getattr(model, method) for method in METHODS if hasattr(model, method))]
    for damage, _ in damages.values():
        for entry in entries:
            with pytest.raises(ValueError if name in SPARSE else (ValueError, TypeError)) as caught:
                entry(damage(X if name in SPARSE and X.shape[1] < 20 else TABLE))
            assert name not in SPARSE or caught.match("is not a valid")


@pytest.mark.parametrize("name", MODELS)
def test_dense_layouts_change_nothing(name, dense_layouts):
    model, X = fitted(name)
    expected = answers(model, X)
    for case, layout in dense_layouts.items():
        assert_close(answers(model, layout(X)), expected, case)
        assert_close(answers(fit(name, layout(X)), X), expected, case)
    repeated = np.broadcast_to(X[:1], X.shape)
    assert_close(answers(model, repeated), answers(model, repeated.copy()), "no stride")


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("name", SPARSE)
def test_sparse_layouts_change_nothing(name, sparse_layouts):
    model, X = fitted(name, sparse=True)
    expected = answers(model, X)
    for case, layout in sparse_layouts.items():
        assert_close(answers(model, layout(X.toarray())), expected, case)
        assert_close(answers(fit(name, layout(X.toarray())), X), expected, case)


@pytest.mark.parametrize("name", MODELS)
def test_a_sound_model_is_left_as_it_is(name):
    for dtype in (np.float32, np.int32):
        model = fit(name, (4 * rows_for(name)).astype(dtype))
        before = vars(model).copy()
        check_attributes(model)
        assert [attribute for attribute, value in vars(model).items() if value is not before[attribute]] == []


def arrays_of(model):
    return {
        name: value
        for name, value in vars(model).items()
        if name.endswith("_") and isinstance(value, np.ndarray) and value.size and value.ndim
    }


def used(model, X):
    """A copy that has answered once, so that whatever it caches is in place."""
    answers(twin := copy.deepcopy(model), X)
    return twin


@pytest.mark.parametrize("name", MODELS)
def test_attributes_may_have_any_layout(name, views):
    model, X = fitted(name)
    for case, view in (views | {"long": lambda a: a.astype(np.longdouble) if a.dtype == float else a}).items():
        twin = used(model, X)
        vars(twin).update({attribute: view(value) for attribute, value in arrays_of(twin).items()})
        assert_close(answers(twin, X), answers(model, X), case)


def wrong_shapes(value):
    yield from (value[None, None], value[:0])
    for axis, length in enumerate(value.shape):
        yield from (value.take(np.arange(other) % length, axis) for other in (length - 1, 40 * length))


@pytest.mark.parametrize("name", MODELS)
def test_an_attribute_of_the_wrong_shape_is_refused_or_unused(name):
    model, X = fitted(name)
    expected = answers(model, X)
    for attribute, value in arrays_of(model).items():
        for wrong in wrong_shapes(value):
            setattr(twin := used(model, X), attribute, wrong)
            try:
                found = answers(twin, X)
            except ValueError:
                continue
            # With more or fewer centres or components, these are other sound models.
            if (name.split("-")[0], attribute) not in (("KMeans", "cluster_centers_"), ("PCA", "components_")):
                assert_close(found, expected, f"{attribute} of shape {np.shape(wrong)}")


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("name", SPARSE)
def test_sparse_attributes_pass_the_gate_too(name, damages, sparse_layouts):
    model, X = fitted(name, sparse=True)
    for attribute in [attribute for attribute, value in vars(model).items() if sp.issparse(value)]:
        values, twin = getattr(model, attribute).toarray(), used(model, X)
        for case in ("csr-far", "csr-negative", "csc-falling", "coo-far"):
            setattr(twin, attribute, damages[case][0](values + 1))
            with pytest.raises(ValueError, match=f"{attribute} is not a valid"):
                answers(twin, X)
        for case in ("csc", "csr-strided", "csr-swapped", "csr-stale-flag"):
            setattr(twin, attribute, sparse_layouts[case](values))
            assert_close(answers(twin, X), answers(model, X), f"{attribute}: {case}")


@pytest.mark.parametrize("name", MODELS)
def test_an_edit_in_place_leaves_no_stale_cache(name):
    model, X = fitted(name)
    twin = used(model, X)
    for part in [twin, *getattr(twin, "estimators_", ())]:
        for attribute, value in arrays_of(part).items():
            if value.dtype.kind == "f":
                value *= 0.75
                assert_close(answers(twin, X), answers(copy.deepcopy(twin), X), attribute)
