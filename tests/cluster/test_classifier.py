import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat

from mercer.cluster import KMeansClassifier


@pytest.fixture(scope="module")
def digits(data):
    file = loadmat(data / "classic/mnist_01.mat")
    return [
        (np.ascontiguousarray(file[f"{part}_data_01"].T), file[f"{part}_labels_01"].ravel())
        for part in ("train", "test")
    ]


@given(st.integers(0, 10**6), st.integers(1, 12))
def test_training_errors_are_sizes_less_majorities(seed, k):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(80, 2)), rng.choice(["a", "b", "c"], 80)
    model = KMeansClassifier(k, random_state=seed).fit(X, y)
    majorities = [np.unique(y[model.labels_ == j], return_counts=True)[1].max() for j in range(k)]
    assert (model.predict(X) != y).sum() == 80 - sum(majorities)


def test_weights_decide_the_vote_and_ties_go_to_the_first_class():
    model = KMeansClassifier(2, init=[[0], [9]]).fit(np.c_[[0, 1, 2, 9, 10]], list("aabba"), [1, 1, 6, 1, 1])
    assert model.predict([[-1], [20]]).tolist() == ["b", "a"]
    assert model.predict_proba([[-1], [20]]).tolist() == [[0.25, 0.75], [0.5, 0.5]]
    assert model.predict_cluster([[-1], [20]]).tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(3))
def test_two_clusters_of_zeros_and_ones(digits, reference, seed):
    model = KMeansClassifier(2, init="random", n_init=1, tol=0, random_state=seed).fit(*digits[0])
    points = reference["mnist01"]["kmeans_K2"]["fixed_points"]
    (point,) = (point for point in points if abs(point["inertia"] - model.inertia_) < 1e-3)
    assert sorted(model.class_counts_.tolist()) == sorted(point["train_counts"])
    assert [(model.predict(X) != y).sum() for X, y in digits] == [point["train_mistakes"], 12]


@pytest.mark.parametrize("k", [5, 10])
def test_more_clusters_of_zeros_and_ones(digits, reference, k):
    expected = reference["mnist01"]["kmeans_other_K"][str(k)]
    for seed, inertia in enumerate(expected["inertia"]):
        model = KMeansClassifier(k, tol=0, random_state=seed).fit(*digits[0])
        assert model.inertia_ == pytest.approx(inertia, abs=1e-3)
        assert (model.predict(digits[1][0]) != digits[1][1]).sum() == expected["test_mistakes"][seed]


def test_a_fit_needs_less_memory_than_a_second_copy(digits):
    X, y = digits[0]
    model = KMeansClassifier(100, max_iter=3, random_state=0).fit(X[:200], y[:200])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes
