import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mercer.svm.expansion import _find_doubted
from mercer.svm.rules import vote


@given(n_classes=st.integers(2, 4), n_models=st.integers(1, 3), seed=st.integers(0, 1000))
def test_a_row_stands_only_if_no_doubted_sign_can_change_its_class(n_classes, n_models, seed):
    n_pairs, n_rows = n_classes * (n_classes - 1) // 2, 20
    values = np.random.default_rng(seed).normal(size=(n_pairs * n_models, n_rows))
    found = np.empty(n_rows, np.int64)
    doubted = found[: _find_doubted(values, np.full(len(values), 0.3), np.ones(n_rows), 0.0, n_classes, found)]
    for row in np.setdiff1d(np.arange(n_rows), doubted):
        for own in values[:, row].reshape(n_pairs, n_models).T:
            outcomes = np.array(list(itertools.product(*([-1.0, 1.0] if abs(v) <= 0.3 else [v] for v in own))))
            assert len(set(vote(outcomes.T, n_classes))) == 1
    assert not np.isin(np.flatnonzero((abs(values) > 0.3).all(axis=0)), doubted).any()


def test_a_doubt_between_two_losers_does_not_count():
    values, found = np.array([[1.0, 1.0], [1.0, 0.01], [0.01, -1.0]]), np.empty(2, np.int64)
    assert found[: _find_doubted(values, np.full(3, 0.1), np.ones(2), 0.0, 3, found)].tolist() == [1]
