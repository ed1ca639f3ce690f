"""Each filter against a dense solve in the space domain."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import fractional_matrix_power
from sklearn.svm import SVC

from mercer.filters import ASEF, ECPSDF, MACE, MMCF, MOSSE, OTSDF
from mercer.qp import solve_qp

KINDS = [ECPSDF, MACE, OTSDF, MOSSE, ASEF, MMCF]
PEAKS = np.array([1, 0.5, 0, 1, -1])
each_layout = pytest.mark.parametrize("shape", [(9,), (12,), (4, 6), (5, 3), (6, 1), (3, 4, 2)])
each_support = pytest.mark.parametrize("support", ["circular", "zero-filled"])


def sample(shape, n=5, seed=0):
    return np.random.default_rng(seed).normal(0.5, 1, (n, *shape))


def all_shifts(image, support):
    """The matrix with a row for each shifted copy of the image, and the shifts."""
    size, circular = image.shape[:2], support == "circular"
    steps = list(itertools.product(*(range(-(n // 2), n - n // 2) if circular else range(1 - n, n) for n in size)))
    padded = np.pad(image, [(n, n) for n in size] + [(0, 0)] * (image.ndim - 2), "wrap" if circular else "constant")
    rows = [padded[tuple(slice(n + s, 2 * n + s) for n, s in zip(size, step, strict=True))] for step in steps]
    return np.reshape(rows, (len(steps), -1)), np.array(steps)


def dense(images, support="circular"):
    """X, and the matrix R of the mean correlation energy."""
    shifted = [all_shifts(image, support)[0] for image in images]
    return images.reshape(len(images), -1), np.mean([A.T @ A for A in shifted], axis=0)


def assert_close(got, expected, tolerance=1e-8):
    np.testing.assert_allclose(np.ravel(got), np.ravel(expected), atol=tolerance * np.abs(expected).max(), rtol=0)


@each_layout
@each_support
def test_planes_are_products_with_shifted_images(shape, support):
    images = sample(shape)
    fitted = OTSDF(support=support).fit(images)
    for image, plane in zip(images, fitted.correlate(images), strict=True):
        A, steps = all_shifts(image, support)
        expected = np.zeros(plane.shape)
        expected[tuple(steps.T)] = A @ fitted.filter_.ravel()
        assert_close(plane, expected)


@each_layout
@each_support
def test_exact_peak_filters(shape, support):
    images = sample(shape)
    X, R = dense(images, support)
    for template, alpha in [(ECPSDF(), 1), (MACE(), 0), (OTSDF(0), 0), (OTSDF(0.3), 0.3), (OTSDF(1), 1)]:
        solved = np.linalg.solve((1 - alpha) * R + alpha * R.diagonal().mean() * np.eye(len(R)), X.T)
        fitted = template.set_params(support=support).fit(images, PEAKS)
        assert fitted.filter_.shape == shape
        assert_close(fitted.filter_, solved @ np.linalg.solve(X @ solved, PEAKS))
        assert_close(fitted.decision_function(images), PEAKS)


@each_layout
@each_support
def test_plane_filters(shape, support):
    images = sample(shape)
    shifted, steps = zip(*(all_shifts(image, support) for image in images), strict=True)
    wanted = np.exp(-(steps[0] ** 2).sum(axis=1) / (2 * 1.5**2))
    left, right = np.array([A.T @ A for A in shifted]), PEAKS[:, None] * [A.T @ wanted for A in shifted]
    ridge = 0.7 * np.eye(left.shape[1])
    options = {"sigma": 1.5, "delta": 0.7, "relative": False, "support": support}
    assert_close(MOSSE(**options).fit(images, PEAKS).filter_, np.linalg.solve(left.sum(0) + ridge, right.sum(0)))
    assert_close(ASEF(**options).fit(images, PEAKS).filter_, np.linalg.solve(left + ridge, right[..., None]).mean(0))


@pytest.mark.parametrize("n", [6, 70])
@each_layout
@each_support
def test_mmcf_solves_its_primal(shape, support, n):
    images, y = sample(shape, n), np.resize([1, -1, -1], n)
    images[y > 0] += 0.5
    X, R = dense(images, support)
    d, alpha, C, epsilon = len(R), 0.6, 40.0, 0.2
    H = np.zeros((d + 1 + n, d + 1 + n))
    H[:d, :d] = alpha * np.eye(d) + (1 - alpha) * (n * R - X.T @ X)
    cost, margins = np.r_[np.zeros(d + 1), np.full(n, C)], np.where(y > 0, 1, epsilon)
    A, lower = -np.c_[y[:, None] * X, y, np.eye(n)], np.r_[np.full(d + 1, -np.inf), np.zeros(n)]
    best = solve_qp(H, cost, A, -margins, lower=lower)
    fitted = MMCF(alpha, C, epsilon=epsilon, relative=False, tol=1e-9, support=support).fit(images, y)
    w, slack = fitted.filter_.ravel(), np.maximum(0, margins - y * fitted.decision_function(images))
    assert_close(w, best.x[:d], 1e-4)
    assert w @ H[:d, :d] @ w / 2 + C * slack.sum() == pytest.approx(best.value, rel=1e-6)


@pytest.mark.parametrize(("alpha", "epsilon"), [(1, 1), (0.4, 0.1)])
def test_mmcf_is_a_plain_svm_on_transformed_images(alpha, epsilon):
    images, y, C, m = sample((4, 5), 8), np.resize([1, -1], 8), 50, (1 + epsilon) / 2
    X, R = dense(images)
    root = fractional_matrix_power(alpha * np.eye(20) + (1 - alpha) * (8 * R - X.T @ X), -0.5)
    svm = SVC(kernel="linear", C=C / m, tol=1e-9).fit(X @ root, y)
    fitted = MMCF(alpha, C, epsilon=epsilon, relative=False).fit(images, y)
    assert_close(fitted.filter_, m * root @ svm.coef_[0], 1e-5)
    assert fitted.intercept_ == pytest.approx(m * svm.intercept_[0] + (1 - epsilon) / 2, abs=1e-5)


def test_energies_in_space_and_frequency():
    images, d = sample((4, 5)), 20
    X, R = dense(images)
    spectra = np.fft.fft2(images).reshape(5, d).T
    D = (abs(spectra) ** 2).mean(axis=1)
    fitted = MACE().fit(images, PEAKS)
    h, h_hat, planes = fitted.filter_.ravel(), np.fft.fft2(fitted.filter_).ravel(), fitted.correlate(images)
    inner = np.linalg.solve(spectra.conj().T / D @ spectra, PEAKS)
    assert_close(h_hat, d * spectra @ inner / D)
    assert_close(h_hat, np.linalg.pinv(spectra.conj().T / np.sqrt(D)) @ (d * PEAKS) / np.sqrt(D))
    assert_close([h @ R @ h, D @ abs(h_hat) ** 2 / d, d * PEAKS @ inner], [(planes**2).sum() / 5] * 3)
    Z, Z_hat = 5 * R - X.T @ X, 5 * np.diag(D) - spectra @ spectra.conj().T / d
    assert_close([h @ Z @ h, h_hat.conj() @ Z_hat @ h_hat / d], [(planes**2).sum() - PEAKS @ PEAKS] * 2)
    assert_close(np.linalg.eigvalsh(Z_hat), np.maximum(np.linalg.eigvalsh(Z), 0))


@pytest.mark.parametrize("kind", [MOSSE, ASEF])
def test_one_image_gets_the_wanted_plane(kind):
    image, steps = sample((7, 7), 1), np.array([0, 1, 2, 3, -3, -2, -1])
    assert_close(kind(2, 0).fit(image).correlate(image), np.exp(-np.add.outer(steps**2, steps**2) / 8))
    assert_close(kind(0, 0).fit(image).filter_, MACE().fit(image).filter_)


@pytest.mark.parametrize("kind", KINDS)
@given(st.integers(0, 99), st.integers(-30, 30))
def test_defaults_suit_any_pixel_scale(kind, seed, exponent):
    images, scale = sample((6, 5), seed=seed), 10.0**exponent
    assert_close(kind().fit(images * scale, PEAKS).filter_ * scale, kind().fit(images, PEAKS).filter_, 1e-4)


@pytest.mark.parametrize("kind", KINDS)
@each_support
def test_bytes_and_repeated_channels(kind, support):
    images = np.random.default_rng(0).integers(0, 256, (3, 6, 7), np.uint8)
    grey = kind(support=support).fit(images)
    assert_close(grey.filter_, kind(support=support).fit(images.astype(float)).filter_)
    assert (grey.decision_function(images) > 0.1).all()
    colour = kind(support=support).fit(np.stack([images] * 3, axis=3)).filter_
    assert_close(colour[..., 0], colour[..., 2])


@each_support
def test_repeated_channels_share_the_grey_mace(support):
    images = sample((6, 7))
    colour = MACE(support=support).fit(np.stack([images] * 3, axis=3))
    assert_close(3 * colour.filter_[..., 0], MACE(support=support).fit(images).filter_)


@each_support
def test_empty_frequencies_give_the_shortest_filter(support):
    stripes = np.repeat(sample((8, 1), 3), 6, axis=2)
    for images in (stripes - stripes.mean(axis=(1, 2), keepdims=True), np.full((2, 5, 4), 7.0)):
        X, R = dense(images, support)
        solved = np.linalg.pinv(R, 1e-10) @ X.T
        assert_close(MACE(support=support).fit(images).filter_, solved @ np.linalg.pinv(X @ solved, 1e-10).sum(1))


@pytest.mark.parametrize("kind", [MOSSE, ASEF])
def test_constant_image_without_a_regulariser(kind):
    images = np.full((1, 4, 4), 3.0)
    assert_close(kind(0, 0).fit(images).correlate(images), np.full(16, 1 / 16))


def test_duplicates_and_near_duplicates():
    images = sample((5, 5), 3)
    assert_close(MACE().fit(np.r_[images, images]).filter_, MACE().fit(images).filter_)
    images[2] = images[1] + 1e-7 * images[2]
    assert_close(ECPSDF().fit(images, [1, 1, 0]).filter_, np.linalg.pinv(images.reshape(3, -1)) @ [1, 1, 0], 1e-6)


@pytest.mark.parametrize(
    ("images", "y", "cause"),
    [
        (np.ones((2, 4, 4)), [1, 0], "copy, multiple or mix"),
        ([np.eye(4), np.zeros((4, 4))], None, "image 1 is blank"),
        (sample((2, 2), 9), None, "9 images span only 4 dimensions"),
        (np.zeros((2, 4, 4)), None, "all zero"),
        (np.full((2, 4, 4), 1e200), None, "too large"),
        (np.full((2, 4, 4), np.nan), None, "NaN"),
        ([np.eye(4), np.eye(5)], None, r"image 1 has shape \(5, 5\)"),
        (np.ones((1, 2, 2, 2, 2)), None, "Expected signals"),
        (np.ones((2, 4, 4)), [1], "one peak for each of 2"),
        (np.ones((2, 4, 4)), [0, -1], "no image as a target"),
    ],
)
def test_bad_training_input_names_its_cause(images, y, cause):
    with pytest.raises(ValueError, match=cause):
        MACE().fit(images, y)
