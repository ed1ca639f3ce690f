import io

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.ndimage
import scipy.signal
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.datasets import load_sample_image

from mercer.inverse import blurs, box_psf, deblur, deblur_photograph, gaussian_psf
from mercer.inverse.quiet import noise_ceiling

MODES = ["full", "same", "valid", "circular"]


def box(width):
    return np.ones(width) / width


def steps(n, seed):
    random = np.random.default_rng(seed)
    return random.normal(size=n + 1)[np.cumsum(random.random(n) < 0.05)]


def blurred(signal, psf, mode="full", noise=0.0, seed=0):
    if mode == "circular":
        clean = scipy.ndimage.convolve(signal, psf, mode="wrap", origin=[k % 2 - 1 for k in psf.shape])
    else:
        clean = scipy.signal.convolve(signal, psf, mode)
    return clean + noise * np.random.default_rng(seed).standard_normal(clean.shape)


def error(result, truth):
    return np.linalg.norm(result.signal - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("largest_svd", [2000, 0])
@pytest.mark.parametrize("kind", ["signal", "separable", "image"])
def test_every_route_equals_the_dense_formula(mode, largest_svd, kind, monkeypatch):
    monkeypatch.setattr(blurs, "_LARGEST_SVD", largest_svd)
    random = np.random.default_rng(0)
    psf = {
        "signal": np.array([1, 3, 0.5, 0.7]),
        "separable": np.outer([1, 3, 1.5], [1, 2.0]),
        "image": random.random((3, 4)),
    }[kind]
    signal = random.normal(size=(30,) if kind == "signal" else (7, 9))
    X = np.array([blurred(unit.reshape(signal.shape), psf, mode).ravel() for unit in np.eye(signal.size)]).T
    observed = blurred(signal, psf, mode, 0.1)
    U, s, Vt = np.linalg.svd(X, full_matrices=False)
    terms = Vt.T * (observed.ravel() @ U / s)
    cases = [("ridge", 0.3, s**2 / (s**2 + 0.3)), ("least_squares", None, s**0), ("tsvd", 10**6, s**0)]
    blur = blurs.blur_of(observed[..., None], psf, mode)
    assert blur.top >= s[0] ** 2 * (1 - 1e-12)
    cases += [("landweber", k, 1 - (1 - s**2 / blur.top) ** k) for k in (1, 7, 900)]
    if mode == "circular" or isinstance(blur, blurs.FactoredBlur):
        cases.append(("tsvd", 6, s >= s[5] * (1 - 1e-12)))
    for method, parameter, factors in cases:
        found = deblur(observed, psf, mode, method=method, parameter=parameter).signal
        assert_allclose(found.ravel(), terms @ factors, atol=1e-6, rtol=1e-5, err_msg=method)


@given(
    st.sampled_from([1, 60, 200, 5000]),
    st.integers(1, 30),
    st.sampled_from(["ridge", "tsvd", "least_squares"]),
)
@example(5000, 2, "tsvd")  # the periodic grid has a null sinusoid that the true blur lacks
def test_no_noise_recovers_the_signal(n, width, method):
    signal = steps(n, width)
    assert_allclose(deblur(blurred(signal, box(width)), box(width), method=method).signal, signal, atol=1e-5)


def test_reference_errors(data, reference):
    saved, expected = scipy.io.loadmat(data / "classic/blurringData.mat"), reference["deblurring"]
    y, truth = saved["y"].ravel(), saved["btrue"].ravel()
    assert_allclose(saved["X"], scipy.linalg.convolution_matrix(box(30), 500))
    rows = [(y, expected)]
    rows += [(blurred(truth, box(row["k"]), noise=row["sigma"]), row) for row in expected["sweep"]["rows"]]
    for observed, row in rows:
        psf = box(row["k"])
        for method, parameter, name in (
            ("least_squares", None, "ls"),
            ("tsvd", row["best_rank"], "tsvd"),
            ("ridge", row["best_lambda"], "ridge"),
        ):
            best = row[f"{name}_rel_error"]
            assert error(deblur(observed, psf, method=method, parameter=parameter), truth) == pytest.approx(best)
            if parameter:
                for noise in (None, row.get("sigma", 0.01)):
                    assert error(deblur(observed, psf, method=method, noise=noise), truth) < 1.25 * best
    for count, best in expected["landweber_rel_error_by_iteration"]["values"].items():
        assert error(deblur(y, box(30), method="landweber", parameter=int(count)), truth) == pytest.approx(best)


def best_error(observed, psf, mode, truth, method, level):
    blur = blurs.blur_of(observed[..., None], psf, mode)
    levels = [level * factor for factor in (0.1, 0.3, 3, 10)]
    return min(np.linalg.norm(blur.solve(method, x)[..., 0] - truth) for x in levels) / np.linalg.norm(truth)


@pytest.mark.parametrize("psf", [box(5), box(20), scipy.signal.windows.gaussian(25, 3)], ids=len)
@pytest.mark.parametrize("noise", [0.001, 0.03, 0.3])
@pytest.mark.parametrize(("n", "mode"), [(300, "full"), (300, "valid"), (4000, "full"), (4000, "same")])
def test_the_choice_is_near_the_best(psf, noise, n, mode):
    truth, psf = steps(n, 1), psf / psf.sum()
    observed = blurred(truth, psf, mode, noise)
    for given_noise in (None, noise):
        result = deblur(observed, psf, mode, noise=given_noise)
        assert error(result, truth) < 1.25 * best_error(observed, psf, mode, truth, "ridge", result.parameter)


@pytest.mark.parametrize("width", [2, 3])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_a_short_blur_never_fools_the_choice_into_keeping_the_noise(width, mode):
    for seed in range(25):
        truth = steps(150, seed)
        observed = blurred(truth, box(width), mode, 0.1, seed)
        result = deblur(observed, box(width), mode)
        assert error(result, truth) < 1.3 * best_error(observed, box(width), mode, truth, "ridge", 0.05)


@pytest.mark.parametrize("width", [2, 3])
@pytest.mark.parametrize(("mode", "most"), [("full", 1.5), ("same", 1.5), ("valid", 2)])
@pytest.mark.parametrize("level", [0, 30])
def test_a_short_blur_with_little_noise_is_near_the_best(width, mode, most, level):
    for seed in range(100, 112):
        truth = steps(150, seed) + level
        observed = blurred(truth, box(width), mode, 0.001, seed)
        blur = blurs.blur_of(observed[:, None], box(width), mode)
        best = min(np.linalg.norm(blur.solve("ridge", alpha)[:, 0] - truth) for alpha in np.logspace(-10, 0, 31))
        assert np.linalg.norm(deblur(observed, box(width), mode).signal - truth) < most * best


@pytest.mark.parametrize("width", [2, 3, 5])
@pytest.mark.parametrize("mode", ["full", "same"])
def test_a_rough_signal_with_little_noise_is_no_worse_than_by_least_squares(width, mode):
    X = scipy.linalg.convolution_matrix(box(width), 150, mode)
    for seed in range(200, 208):
        truth = np.random.default_rng(seed).normal(size=150)
        observed = blurred(truth, box(width), mode, 1e-5, seed + 100)
        plain = np.linalg.norm(np.linalg.lstsq(X, observed)[0] - truth)
        assert np.linalg.norm(deblur(observed, box(width), mode).signal - truth) < 1.1 * plain


def test_the_noise_ceiling_is_near_the_noise_of_steps_and_above_their_rounding():
    clean = blurred(steps(2000, 0), box(3))
    assert 0.0095 < noise_ceiling(blurred(clean, np.ones(1), noise=0.01)[:, None], box(3)) < 0.015
    rounded = clean.round(1)  # which leaves most stretches exactly flat
    assert noise_ceiling(rounded[:, None], box(3)) > np.std(np.diff(rounded - clean)) / 2**0.5


@pytest.mark.parametrize("psf", [gaussian_psf(2, 2), box_psf(5, 2), np.eye(5) / 5], ids=["gaussian", "box", "motion"])
def test_the_sky_of_a_colour_photograph_is_not_mottled(psf):
    scene, edge = load_sample_image("china.jpg")[:150, 60:260].astype(float), len(psf) // 2
    observed, truth = blurred(scene, psf[..., None], "valid", 1).round(), scene[edge:-edge, edge:-edge]
    result, sky = deblur_photograph(observed, psf), np.s_[8:40, 8:60]
    plain = deblur_photograph(observed, psf, parameter=result.parameter)
    assert np.std((result.signal - truth)[sky]) < 0.5 * np.std((plain.signal - truth)[sky])
    assert error(result, truth) < 0.99 * error(plain, truth)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("method", ["ridge", "tsvd", "landweber"])
def test_a_colour_photograph_gets_sharper(mode, method):
    truth = load_sample_image("china.jpg")[150:214, 150:222] / 255
    psf = np.hypot(*np.mgrid[-3:4, -3:4]) <= 3
    psf = psf / psf.sum()
    observed = np.dstack([blurred(truth[..., c], psf, mode, 0.005, c) for c in range(3)])
    inner = np.s_[3:-3, 3:-3]
    before = np.linalg.norm(blurred(truth, psf[..., None], "valid") - truth[inner])
    assert np.linalg.norm((deblur(observed, psf, mode, method=method).signal - truth)[inner]) < 0.75 * before


@pytest.mark.parametrize(("quality", "most"), [(50, 1.2), (75, 1), (90, 1)])
def test_the_errors_of_jpeg_do_not_pass_for_detail(quality, most):
    scene, psf = load_sample_image("flower.jpg")[40:190, 250:420], gaussian_psf(2, 2)
    pixels = blurred(scene, psf[..., None], "valid").round().astype(np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "jpeg", quality=quality)
    observed, truth = np.asarray(Image.open(file), float), scene[8:-8, 8:-8]
    assert np.linalg.norm(deblur_photograph(observed, psf).signal - truth) < most * np.linalg.norm(observed - truth)


def test_a_regular_pattern_does_not_pass_for_noise():
    checks = (np.indices((100, 100)) // 4).sum(axis=0) % 2 * 150.0
    observed = blurred(checks, box_psf(5, 2), "valid").round()
    assert error(deblur_photograph(observed, box_psf(5, 2)), checks[2:-2, 2:-2]) < 0.05


def test_the_named_blurs():
    assert_allclose(box_psf(4, 2), np.full((4, 4), 1 / 16))
    line = scipy.signal.windows.gaussian(13, 1.5)
    assert_allclose(gaussian_psf(1.5, 2), np.outer(line, line) / line.sum() ** 2)
    with pytest.raises(ValueError, match="sigma"):
        gaussian_psf(0)


def test_a_photograph_keeps_its_size_and_level():
    scene, psf = load_sample_image("china.jpg")[150:214, 150:222] / 255, gaussian_psf(1.2, 2)
    observed, truth = blurred(scene, psf[..., None], "valid", 0.002), scene[5:-5, 5:-5]
    result = deblur_photograph(observed, psf)
    assert np.linalg.norm(result.signal - truth) < 0.75 * np.linalg.norm(observed - truth)
    assert_allclose(deblur_photograph(observed + 100, psf).signal, result.signal + 100, atol=1e-6)


def test_the_textbook_rules():
    X, observed = scipy.linalg.convolution_matrix(box(10), 100), blurred(steps(100, 0), box(10), noise=0.05)

    def gcv(alpha):
        residual = np.eye(109) - X @ np.linalg.solve(X.T @ X + alpha * np.eye(100), X.T)
        return np.sum((residual @ observed) ** 2) / residual.trace() ** 2

    alpha = deblur(observed, box(10), rule="gcv").parameter
    assert gcv(alpha) < min(gcv(alpha * 1.3), gcv(alpha / 1.3))
    signal = deblur(observed, box(10), rule="discrepancy", noise=0.05).signal
    assert 0.85 < np.sqrt(np.mean((X @ signal - observed) ** 2)) / 0.05 <= 1


def test_scale_does_not_matter():
    observed = blurred(steps(100, 0), box(10), noise=0.05)
    assert_allclose(deblur(observed * 1e-200, box(10) * 1e6).signal * 1e206, deblur(observed, box(10)).signal)
    assert not deblur(np.zeros(20), box(3)).signal.any()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"psf": box(30)}, "cannot exceed"),
        ({"psf": [0, 0]}, "non-zero"),
        ({"psf": np.ones((2, 2))}, "an axis for each"),
        ({"observed": [1, np.nan, 2]}, "NaN"),
        ({"mode": "wrap"}, "mode"),
        ({"rule": "discrepancy"}, "needs noise"),
        ({"method": "tsvd", "parameter": 0}, ">= 1"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        deblur(**{"observed": np.ones(9), "psf": box(2), **arguments})
