import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from mercer.qp import InfeasibleError, UnboundedError, solve_qp

H, F = [[2, -1], [-1, 2]], [3, -2]
A, B = np.array([[-1, -1], [1, -1], [0, 1]]), np.array([-2, 2, 3])


@pytest.mark.parametrize("form", [np.array, sp.csc_matrix, sp.coo_array])
def test_triangle(form):
    solution = solve_qp(form(H), F, form(A), B)
    assert_allclose(solution.x, [1 / 6, 11 / 6], rtol=1e-14)
    assert solution.value == pytest.approx(-1 / 12, rel=1e-13)
    assert_allclose(solution.multipliers, [3 / 2, 0, 0], rtol=1e-14)


def test_active_row_as_an_equality():
    solution = solve_qp(H, F, A[1:], B[1:], A[0], B[0])
    assert_allclose(solution.x, [1 / 6, 11 / 6], rtol=1e-14)
    assert_allclose(solution.eq_multipliers, [3 / 2], rtol=1e-14)


def test_free_minimum_with_column_vectors_empty_blocks_and_a_lopsided_H():
    assert_allclose(solve_qp([[2, -2], [0, 2]], np.c_[F], [], []).x, [-4 / 3, 1 / 3], rtol=1e-14)


def test_bounds_are_met_exactly():
    solution = solve_qp(np.eye(3), [1, -5, -0.25], lower=0.1, upper=[np.inf, 0.7, 1])
    assert list(solution.x) == [0.1, 0.7, 0.25]
    assert_allclose(solution.lower_multipliers, [1.1, 0, 0])
    assert_allclose(solution.upper_multipliers, [0, 4.3, 0])


@pytest.mark.parametrize(
    "blocks",
    [
        {"H": np.eye(2), "f": [0, 0]},
        {"H": np.eye(2), "f": [0, 0], "lower": 0},
        {"H": np.eye(2), "f": [0, 0], "A": [[1, 1]], "b": [1]},
        {"H": np.eye(2), "f": [1, 2], "A": [[-1, -2], [-2, -1], [-1, -1]], "b": [0, 0, 0]},
        {"H": None, "f": [0, 0], "lower": 1, "upper": 2},
        {"H": None, "f": [0, 0], "A": A, "b": B},
        {"H": None, "f": [1, 0], "lower": 0, "upper": [np.inf, 3]},
        {"H": [[1, -1], [-1, 1]], "f": [0, 0], "lower": [1, 2]},
        {"H": np.eye(2), "f": [1, -1], "A_eq": [[1, -1], [2, -2]], "b_eq": [0, 0]},
    ],
)
def test_degenerate_programs_of_value_zero(blocks):
    assert solve_qp(**blocks).value == pytest.approx(0, abs=1e-14)


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(-8, 8), st.integers(-8, 8), st.integers(0, 3))
def test_planted_solution_in_any_units(seed, n, size, cost, spread):
    rng = np.random.default_rng(seed)
    root, rows = rng.normal(size=(rng.integers(1, 2 * n + 1), n)), rng.normal(size=(2 * n, n))
    x, active = rng.normal(size=n), rng.random(2 * n) < 0.4
    multipliers = active * rng.integers(0, 3, 2 * n)
    H = root.T @ root
    f, b = -H @ x - rows.T @ multipliers, rows @ x + ~active
    units, cost = 10.0 ** (size + rng.uniform(-spread, spread, n)), 10.0**cost
    solution = solve_qp(cost * H * np.outer(units, units), cost * f * units, rows * units, b)
    assert solution.value / cost == pytest.approx(x @ H @ x / 2 + f @ x, rel=1e-9)
    assert (rows @ (solution.x * units) <= b + 1e-9).all()


@given(st.integers(0, 10**6))
def test_linear_programs_agree_with_highs(seed):
    rng = np.random.default_rng(seed)
    f, rows, b = rng.normal(size=3), rng.normal(size=(6, 3)), rng.normal(size=6)
    expected = linprog(f, rows, b, bounds=(None, None), options={"presolve": False})
    if expected.status == 0:
        assert solve_qp(None, f, rows, b).value == pytest.approx(expected.fun, rel=1e-9)
    else:
        with pytest.raises({2: InfeasibleError, 3: UnboundedError}[expected.status]):
            solve_qp(None, f, rows, b)


@pytest.mark.parametrize(
    ("error", "blocks"),
    [
        (InfeasibleError, {"A": [[1, 0], [-1, 0]], "b": [0, -1]}),
        (InfeasibleError, {"A_eq": [[1, 1], [1, 1]], "b_eq": [0, 1]}),
        (InfeasibleError, {"A": [[0, 0]], "b": [-1]}),
        (InfeasibleError, {"lower": 1, "upper": 0}),
        (InfeasibleError, {"lower": np.inf}),
        (UnboundedError, {}),
        (UnboundedError, {"lower": 0}),
    ],
)
def test_no_minimum_is_reported(error, blocks):
    with pytest.raises(error):
        solve_qp(np.diag([1, 0]), [0, -1], **blocks)


@pytest.mark.parametrize(
    ("blocks", "cause"),
    [
        ({"H": [[1, 2], [2, 1]]}, "not positive semidefinite"),
        ({"H": [[0, 1], [1, 0]]}, "not positive semidefinite"),
        ({"H": np.diag([1e9, -1])}, "not positive semidefinite"),
        ({"H": np.eye(3)}, "H has shape"),
        ({"f": [np.nan, 0]}, "f contains NaN"),
        ({"A": A}, "given together"),
        ({"A": A, "b": [1, 2]}, "b must be a vector of length 3"),
        ({"A": [[np.inf, 1]], "b": [1]}, "A contains"),
        ({"lower": [0, 0, 0]}, "lower must be"),
    ],
)
def test_bad_blocks_are_named(blocks, cause):
    with pytest.raises(ValueError, match=cause):
        solve_qp(**{"H": H, "f": F} | blocks)
