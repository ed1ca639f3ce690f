import io
import tarfile
import tracemalloc

import imageio.v3 as iio
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import sklearn.decomposition
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_iris
from sklearn.utils.estimator_checks import check_estimator

from mercer.decomposition import PCA, FukunagaKoontz, KernelPCA, RobustPCA, low_rank


def sample(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape) * np.linspace(3, 1, shape[1]) + 5


@pytest.mark.parametrize("model", [PCA(), PCA(2, whiten=True), KernelPCA(), FukunagaKoontz(), RobustPCA()], ids=repr)
def test_scikit_learn_contract(model):
    check_estimator(model, on_skip=None)


@pytest.mark.parametrize("shape", [(50, 6), (12, 40), (400, 150), (150, 400)])
@pytest.mark.parametrize("count", [3, 0.8])
@pytest.mark.parametrize("whiten", [False, True])
def test_agrees_with_scikit_learn(shape, count, whiten):
    X = sample(shape)
    ours = PCA(count, whiten=whiten).fit(X)
    theirs = sklearn.decomposition.PCA(count, whiten=whiten, svd_solver="full").fit(X)
    for name in vars(theirs):
        if name.endswith("_"):
            assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10, err_msg=name)
    scores = ours.transform(X)
    assert_allclose(scores, theirs.transform(X), atol=1e-9)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-9)
    theirs.whiten = False  # its model covariance is right only without whitening
    assert_allclose(ours.score_samples(X), theirs.score_samples(X))
    assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-9)
    assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-9)


@given(st.integers(0, 999), st.integers(12, 80))
def test_minkas_rule_agrees_with_scikit_learn(seed, n):
    X = sample((n, 10), seed) * np.r_[5, 3, 2, np.ones(7)]
    assert PCA("mle").fit(X).n_components_ == sklearn.decomposition.PCA("mle").fit(X).n_components_


@given(st.integers(1, 12), st.integers(1, 12), st.booleans(), st.integers(0, 99))
def test_residual_for_every_count(n, d, centre, seed):
    X = sample((n, d), seed)
    model = PCA(centre=centre).fit(X)
    errors = [((X - PCA(k, centre=centre).fit(X).reconstruct(X)) ** 2).sum() for k in range(min(n, d) + 1)]
    assert_allclose(model.residuals_, errors, atol=1e-10)
    assert np.count_nonzero(model.explained_variance_) == min(n - centre, d)
    assert_allclose(model.components_ @ model.components_.T, np.eye(min(n, d)), atol=1e-9)


def test_uniqueness():
    X = np.diag([3.0, 2, 2, 1])
    X = np.r_[X, -X] @ np.linalg.qr(sample((4, 4)))[0]
    assert [PCA(k).fit(X).is_unique_ for k in range(5)] == [True, True, False, True, True]
    assert not PCA().fit(sample((3, 5))).is_unique_


def test_known_values():
    X = load_iris().data
    assert_allclose(PCA(3).fit(X).explained_variance_ratio_.cumsum(), [0.924619, 0.977685, 0.994788], atol=1e-6)
    assert [PCA(share).fit(X).n_components_ for share in (0.95, 0.99)] == [2, 3]
    model, golden = PCA(1, centre=False).fit([[1, 1, 0, 0], [0, 1, 1, 1]]), (1 + 5**0.5) / 2
    assert model.singular_values_[0] ** 2 == pytest.approx((5 + 5**0.5) / 2)
    assert_allclose(model.components_[0] / model.components_[0, 0], [1, 1 + golden, golden, golden])


@pytest.mark.parametrize(
    ("offset", "dtype"), [(1e4, np.float32), (1e9, np.float64), (200, np.uint8), (1e9, np.longdouble)]
)
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_offsets_cost_nothing(offset, dtype, convert):
    base = np.tile([[2, 1], [2, -1], [-2, 1], [-2, -1]], (10, 1))
    model = PCA()
    assert_allclose(model.fit_transform(convert((base + offset).astype(dtype))), base, atol=1e-12)
    assert_allclose(model.explained_variance_, np.array([4, 1]) * 40 / 39)


@pytest.mark.parametrize("shape", [(600, 200), (200, 600)])
@pytest.mark.parametrize("count", [20, 150, None])
def test_ill_conditioned_data_whiten_to_the_identity(shape, count):
    U, _, Vt = np.linalg.svd(sample(shape) - sample(shape).mean(axis=0), full_matrices=False)
    values = np.logspace(0, -10, 190)
    X = U[:, :190] * values @ Vt[:190]
    model = PCA(count, whiten=True).fit(X)
    expected = np.r_[values, np.zeros(10)][:count]
    assert_allclose(model.singular_values_, expected, rtol=1e-6)
    assert_allclose(np.cov(model.transform(X).T), np.diag(expected > 0), atol=1e-5)


@given(st.integers(2, 40), st.integers(3, 30), st.integers(1, 15), st.booleans())
def test_batches_equal_one_fit(n, d, length, centre):
    X, streamed = sample((n + 3, d)) + 1e3 * centre, PCA(3, centre=centre)
    for start in range(0, len(X), length):
        streamed.partial_fit(X[start : start + length])
    whole = PCA(3, centre=centre).fit(X)
    for name in ("components_", "explained_variance_", "mean_", "residuals_", "noise_variance_"):
        assert_allclose(getattr(streamed, name), getattr(whole, name), atol=1e-8, err_msg=name)


def test_partial_fit_after_fit_is_exact_or_refused():
    X = sample((400, 200))
    assert_allclose(PCA().fit(X[:300]).partial_fit(X[300:]).singular_values_, PCA().fit(X).singular_values_)
    with pytest.raises(ValueError, match="the first too"):
        PCA(3).fit(X).partial_fit(X)


@pytest.mark.parametrize("shape", [(2000, 700), (700, 2000)])
def test_sparse_equals_dense(shape):
    X = sp.random_array(shape, density=0.005, rng=0, format="csc")
    assert_allclose(PCA(4).fit_transform(X), PCA(4).fit_transform(X.toarray()), atol=1e-9)


def test_images_go_in_and_come_out():
    images = load_digits().images[:100]
    model = PCA(5).fit(images)
    assert (model.components_.shape, model.mean_.shape) == ((5, 8, 8), (8, 8))
    assert_allclose(model.transform(list(images)), PCA(5).fit_transform(images.reshape(100, 64)))
    assert_allclose(model.inverse_transform(model.transform(images)), model.reconstruct(images))
    with pytest.raises(ValueError, match=r"shape \(4, 16\)"):
        model.transform(images.reshape(100, 4, 16))
    with pytest.raises(ValueError, match="one image"):
        model.transform(images[0])


def test_the_data_are_not_copied():
    X = np.random.default_rng(0).integers(0, 255, (40_000, 200), np.uint8)
    tracemalloc.start()
    PCA(5).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.nbytes


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 10))
def test_low_rank_error_is_the_discarded_spectrum(n, d, rank):
    M = sample((n, d))
    discarded = np.linalg.svd(M, compute_uv=False)[rank:]
    assert ((M - low_rank(M, rank)) ** 2).sum() == pytest.approx(discarded @ discarded)


def test_yale_faces(data, reference):
    faces, expected = (
        scipy.io.loadmat(data / "classic/yalefaces.mat")["yalefaces"],
        reference["yalefaces_pca"],
    )
    models = [PCA(share).fit(faces.transpose(2, 0, 1)) for share in (0.95, 0.99)]
    assert [model.components_.shape for model in models] == [(43, 48, 42), (167, 48, 42)]
    assert_allclose(models[0].explained_variance_[:20] * 2413 / 2414, expected["top20_eigenvalues"], rtol=1e-9)
    assert models[0].residuals_[43] == pytest.approx(expected["residual_sum_of_squares_k43"], rel=1e-9)


def test_orl_eigenfaces(data, reference):
    with tarfile.open(data / "images/orl_faces.tar.xz") as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
    names = [[f"orl_faces/s{person}/{shot}.pgm" for shot in range(1, 11)] for person in range(1, 41)]
    faces = np.array([[iio.imread(io.BytesIO(files[name])) for name in row] for row in names])
    train, test = faces[:, :5].reshape(200, 112, 92), faces[:, 5:].reshape(200, 112, 92)
    for count, mistakes in reference["orl_eigenfaces"]["mistakes"].items():
        model = PCA(int(count)).fit(train)
        nearest = cdist(model.transform(test), model.transform(train)).argmin(axis=1)
        assert (nearest // 5 != np.arange(200) // 5).sum() == mistakes
    assert PCA(0.95).fit(train).n_components_ == reference["orl_eigenfaces"]["k95"]


def test_two_digits(data, reference):
    model = PCA(2).fit(scipy.io.loadmat(data / "classic/mnist_01.mat")["train_data_01"].T)
    assert_allclose(model.singular_values_, reference["mnist01"]["pca"]["singular_values"])
    assert_allclose(model.explained_variance_ratio_, reference["mnist01"]["pca"]["variance_ratio"])
