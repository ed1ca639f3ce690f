"""Scores, detection and the filter bank."""

import tarfile
import warnings

import imageio.v3 as iio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.io import loadmat
from sklearn.datasets import load_sample_image
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from mercer.filters import (
    ASEF,
    ECPSDF,
    MACE,
    MMCF,
    MOSSE,
    OTSDF,
    FilterBank,
    find_peaks,
    peak_to_correlation_energy,
    peak_to_sidelobe,
)
from mercer.metrics import roc_area


def patterns(n_classes, n_each, shape=(24, 20), seed=0):
    rng = np.random.default_rng(seed)
    labels = np.tile(np.arange(n_classes), n_each)
    return rng.normal(size=(n_classes, *shape))[labels] + rng.normal(0, 0.3, (len(labels), *shape)), labels


@given(st.integers(0, 999), st.sampled_from([(30, 27), (21, 40), (8, 9)]))
def test_scores_follow_their_definitions(seed, shape):
    plane = np.random.default_rng(seed).normal(3, 1, shape)
    peak, middle = np.unravel_index(plane.argmax(), shape), np.array(shape) // 2
    centred = np.roll(plane, middle - peak, (0, 1))
    distance = abs(np.indices(shape) - middle[:, None, None]).max(axis=0)
    sidelobes = centred[(distance > 2) & (distance <= 10)]
    assert peak_to_sidelobe([plane]) == pytest.approx((plane.max() - sidelobes.mean()) / sidelobes.std())
    assert peak_to_correlation_energy([plane]) == pytest.approx(plane.max() ** 2 / (plane**2).sum())
    assert plane[tuple(find_peaks([plane]).shift[0])] == plane.max()


def test_scores_of_degenerate_planes():
    spike = np.pad([[2.0]], (0, 8))
    planes = [0 * spike, 0 * spike + 5, spike, -1 - spike]
    assert peak_to_sidelobe(planes)[:3] == pytest.approx([0, 0, 1e12])
    assert peak_to_correlation_energy(planes) == pytest.approx([0, 1 / 81, 1, 0])
    with pytest.raises(ValueError, match="must be odd"):
        peak_to_sidelobe(planes, window=20)


@given(
    st.tuples(st.integers(2, 50)) | st.tuples(st.integers(2, 50), st.integers(1, 50), st.integers(1, 3)),
    st.integers(1, 11),
    st.sampled_from(["circular", "zero-filled"]),
)
def test_bank_scores_equal_those_of_the_planes(shape, n_classes, support):
    images, labels = patterns(n_classes, 2, shape)
    bank = FilterBank(OTSDF(1, support=support)).fit(images[:n_classes], labels[:n_classes])
    peaks = bank.peaks(images)
    for k, one in enumerate(bank.estimators_):
        for got, expected in zip(peaks, find_peaks(one.correlate(images)), strict=True):
            clear = peaks.height[:, k] > 1e-9  # the zeros of a zero-filled plane tie
            np.testing.assert_allclose(got[clear, k], expected[clear], rtol=1e-7, atol=1e-12)
    np.testing.assert_array_equal(bank.set_params(n_jobs=1).peaks(images).psr, peaks.psr)


@pytest.mark.parametrize("kind", [MACE, OTSDF, MOSSE, ASEF, MMCF])
@pytest.mark.parametrize("criterion", [None, "psr", "peak"])
def test_bank_recognises_and_locates_shifted_patterns(kind, criterion):
    images, labels = patterns(4, 5)
    bank = FilterBank(kind(), criterion=criterion).fit(images[:12], labels[:12])
    moved = np.roll(images[12:], (3, -5), (1, 2))
    assert bank.score(moved, labels[12:]) == 1
    assert (bank.peaks(moved).shift[np.arange(8), labels[12:]] == (3, -5)).all()


@pytest.mark.parametrize("kind", [ECPSDF, MACE, MOSSE, ASEF, MMCF])
def test_filters_trained_together_equal_those_trained_alone(kind):
    images, labels = patterns(3, 3)
    bank = FilterBank(kind(), negatives=True, criterion="origin", image_shape=(24, 20))
    scores = bank.fit(images.reshape(9, -1), labels).class_scores(images.reshape(9, -1))
    np.testing.assert_allclose(scores[:, 1], kind().fit(images, labels == 1).decision_function(images), atol=1e-5)


def test_unknowns_are_rejected_and_the_threshold_can_be_searched():
    images, labels = patterns(3, 6)
    strangers = patterns(6, 1, seed=1)[0]
    names = np.array(["a", "b", "c"])[labels]
    assert set(FilterBank(threshold=0.1).fit(images, labels).predict(strangers)) == {-1}
    assert set(FilterBank(threshold=0.1).fit(images, names).predict(strangers)) == {"unknown"}
    grid = {"threshold": [0.0, 0.1, 1.0], "filter__alpha": [0.1, 0.5]}
    search = GridSearchCV(FilterBank(OTSDF(), unknown_label="nobody"), grid, cv=2)
    search.fit(np.r_[images, strangers], np.r_[names, ["nobody"] * 6])
    assert (search.best_params_["threshold"], search.best_score_) == (0.1, 1)
    assert list(search.classes_) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="set unknown_label"):
        FilterBank(threshold=0.1).fit(images, labels - 1).predict(images)


def test_a_refitted_bank_forgets_its_old_filters():
    images, labels = patterns(4, 2)
    bank = FilterBank()
    for names in (labels, 3 - labels, labels % 3):
        assert bank.fit(images, names).score(images, names) == 1


def test_mismatched_sizes_are_named():
    images, labels = patterns(2, 2)
    fitted = MACE().fit(images)
    for use in (FilterBank().fit(images, labels).predict, fitted.correlate, fitted.peaks):
        with pytest.raises(ValueError, match=r"\(24, 20\), but these have shape \(20, 24\)"):
            use(images.swapaxes(1, 2))
        with pytest.raises(ValueError, match="batch"):
            use(images[0])
    with pytest.raises(ValueError, match=r"images of shape \(24, 20\), but image_shape"):
        FilterBank(image_shape=(20, 24)).fit(images, labels)
    for scene in (np.ones((99, 19)), np.ones((99, 99, 3))):
        with pytest.raises(ValueError, match="at least its size"):
            fitted.detect(scene)
    with pytest.raises(ValueError, match=r"In class 1: .* all zero"):
        FilterBank().fit(images * (labels == 0)[:, None, None], labels)


@parametrize_with_checks([FilterBank(MOSSE())])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("support", ["circular", "zero-filled"])
@pytest.mark.parametrize("shape", [(300,), (24, 21), (24, 21, 3)])
def test_detect_reaches_the_corners_and_does_not_wrap(shape, support):
    images = patterns(1, 4, shape)[0]
    fitted, size = OTSDF(support=support).fit(images), np.array(shape[:2])
    scene = np.random.default_rng(1).normal(size=(*5 * size, *shape[2:]))
    corners = [0 * size, 2 * size + 1, 4 * size]
    for corner, image in zip(corners, images, strict=False):
        scene[tuple(map(slice, corner, corner + size))] = image
    positions, scores = fitted.detect(scene)
    np.testing.assert_array_equal(sorted(positions.tolist()), corners)
    assert list(scores) == sorted(scores, reverse=True)
    np.testing.assert_array_equal(fitted.detect(scene, max_detections=2).positions, positions[:2])
    assert len(fitted.detect(np.roll(scene, -size[0] // 4, axis=0)).positions) == 2
    assert not fitted.detect(images[0]).positions.any()
    for level in (0, 200):
        assert fitted.detect(np.full(scene.shape, level, np.uint8)).positions.shape == (0, len(size))


def test_mace_on_pie(data, reference):
    expected = reference["mace_pie"]
    images = loadmat(data / expected["file"])["X"].reshape(-1, 44, 55).swapaxes(1, 2)
    labels, train = np.arange(210) // 21, np.arange(210) % 7 == 0
    bank = FilterBank(MACE(), criterion="psr").fit(images[train], labels[train])
    assert (bank.predict(images[~train]) != labels[~train]).sum() == expected["mistakes_of_180"]
    scores, own, first = (
        bank.class_scores(images[~train]),
        labels[~train, None] == range(10),
        bank.estimators_[0],
    )
    measured = {
        "min_psr_genuine": scores[own].min(),
        "max_psr_impostor": scores[~own].max(),
        "median_psr_genuine": np.median(scores[own]),
        "median_psr_impostor": np.median(scores[~own]),
        "roc_auc": roc_area(own.ravel(), scores.ravel()),
        "subject1_filter_norm": np.linalg.norm(first.filter_),
        "subject1_average_correlation_energy": (first.correlate(images[:21:7]) ** 2).sum() / 3,
    }
    assert measured == pytest.approx({name: expected[name] for name in measured})


@pytest.mark.parametrize("kind", [MACE, OTSDF, MOSSE, MMCF])
def test_detect_finds_faces_among_other_faces(data, kind):
    with tarfile.open(data / "images/orl_faces.tar.xz") as archive:
        files = {m.name: archive.extractfile(m).read() for m in archive if m.name.endswith(".pgm")}
    faces = np.array([iio.imread(files[f"orl_faces/s{s}/{i}.pgm"]) for s in range(1, 8) for i in range(1, 6)])
    scene = ndimage.zoom(np.block([list(row) for row in faces[5:].reshape(5, 6, 112, 92)]), 1.1, order=1)
    scene, corners = scene[:512, :512].astype(float), [[0, 7], [33, 300], [190, 150], [300, 420], [400, 20]]
    for (row, column), face in zip(corners, faces, strict=False):
        scene[row : row + 112, column : column + 92] = face
    scene += np.random.default_rng(0).normal(0, faces[:5].std() / 10, scene.shape)
    assert sorted(kind().fit(faces[:5]).detect(scene).positions.tolist()) == corners


@pytest.mark.parametrize("kind", [MACE, OTSDF, MOSSE, ASEF, MMCF])
def test_detect_finds_every_coil_training_image_on_black(data, kind):
    for poses in loadmat(data / "images/COIL20.mat")["X"].reshape(20, 72, 32, 32):
        assert kind().fit(poses).detect(np.pad(poses[0], 20)).positions.tolist().count([20, 20]) == 1


def test_detect_finds_an_example_that_scores_no_more_than_clutter():
    rng = np.random.default_rng(0)
    *examples, stranger = ndimage.gaussian_filter(rng.normal(size=(61, 24, 24)), (0, 1.5, 1.5), mode="wrap")
    fitted, scene = MOSSE().fit(examples), ndimage.gaussian_filter(rng.normal(size=(150, 150)), 1.5)
    scene[10:34, 90:114], scene[100:124, 20:44] = 3 * examples[7], stranger
    assert fitted.detect(scene).positions.tolist() == [[10, 90]]
    assert not len(fitted.detect(scene, threshold=8).positions)
    del fitted.examples_  # as in a file that an earlier release saved
    assert not len(fitted.detect(scene).positions)


def test_one_image_is_not_silently_taken_for_signals():
    photo = load_sample_image("china.jpg")[100:200, 100:220, 0]
    with pytest.warns(UserWarning, match=r"looks like one image.*\[image\]"):
        mistaken = MOSSE().fit(photo[20:60, 30:70])
    for use, images in ((mistaken.detect, photo), (mistaken.peaks, [photo[:40, :40]])):
        with pytest.raises(ValueError, match=r"trained on signals.*\[image\]"):
            use(images)
    with warnings.catch_warnings(action="error"):
        MOSSE().fit(photo[0] + np.random.default_rng(0).normal(size=(30, 120)))
        MOSSE().fit(photo, np.ones(100))


def test_a_bank_takes_images_that_were_flattened_by_columns():
    images, labels = patterns(3, 4, (24, 17))
    images = ndimage.gaussian_filter(images, (0, 2, 2))
    rows, expected = images.reshape(12, -1, order="F"), FilterBank().fit(images, labels).class_scores(images)
    with warnings.catch_warnings(action="error"):
        bank = FilterBank(image_shape=(24, 17), image_order="columns").fit(rows, labels)
    np.testing.assert_allclose([bank.class_scores(rows), bank.class_scores(images)], [expected] * 2)
    with pytest.warns(UserWarning, match="image_order='columns'"):
        FilterBank(image_shape=(24, 17)).fit(rows, labels)
