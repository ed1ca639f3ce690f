"""What a fit keeps for wild data is checked like any other attribute, and never hides an edit of the others."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mercer._contract.attributes import check_attributes
from mercer.decomposition import PCA, KernelPCA

ROWS = np.random.default_rng(0).normal(size=(40, 5))
WILD = np.r_[ROWS, 1e9 * ROWS[:1]]
MODELS = {"pca": PCA, "linear": lambda: KernelPCA(3), "poly": lambda: KernelPCA(3, kernel="poly", degree=2)}
KEPT = [("pca", name) for name in ("mean_remainder_", "anchor_", "anchor_steps_", "anchor_scores_", "checksums_")]
KEPT += [
    (kind, name) for kind in ("linear", "poly") for name in ("origin_", "weights_", "origin_scores_", "checksums_")
]


@pytest.mark.parametrize(("kind", "name"), KEPT)
def test_a_wrong_shape_is_caught_before_use(kind, name):
    model = MODELS[kind]().fit(WILD)
    check_attributes(model)
    value = vars(model).get(name, np.zeros(5))
    for wrong in (value[:-1], value[None], None):
        setattr(model, name, wrong)
        with pytest.raises(ValueError, match="altered after its fit"):
            check_attributes(model)


@pytest.mark.parametrize("edit", ["mean", "sign", "order", "trim"])
def test_an_edit_of_a_pca_takes_effect(edit):
    model = PCA().fit(WILD)
    assert model.anchor_scores_ is not None
    if edit == "mean":
        model.mean_[:] = 1
    elif edit == "sign":
        model.components_[2] *= -1
    else:
        model.components_ = model.components_[::-1] if edit == "order" else model.components_[:2]
    assert_allclose(model.transform(ROWS), (ROWS - model.mean_) @ model.components_.T, atol=1e-6)


def test_partial_fit_goes_on_from_an_edited_mean():
    model = PCA().partial_fit(ROWS[:3])
    model.mean_ += 5
    expected = np.linalg.svdvals((rows := np.r_[ROWS[:3] + 5, ROWS[3:5]]) - rows.mean(axis=0))
    assert_allclose(model.partial_fit(ROWS[3:5]).singular_values_, expected, atol=1e-12)


@pytest.mark.parametrize("kind", ["linear", "poly"])
@pytest.mark.parametrize("name", ["eigenvalues_", "eigenvectors_", "X_fit_"])
def test_an_edit_of_a_kernel_pca_is_never_ignored(kind, name):
    model = MODELS[kind]().fit(WILD)
    before = model.transform(ROWS)
    getattr(model, name)[:] *= 2
    if (kind, name) == ("poly", "X_fit_"):
        assert not np.allclose(model.transform(ROWS), before)
    else:
        with pytest.raises(ValueError, match="altered after the fit"):
            model.transform(ROWS)
