import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from mercer import plot
from mercer.bayes import BayesRule, UniformBall, UniformPolygon

H, F = [[2, -1], [-1, 2]], [3, -2]
A, B = [[-1, -1], [1, -1], [0, 1]], [-2, 2, 3]


def corners(patch):
    return {tuple(point) for point in patch.get_xy().round(6).tolist()}


def test_qp_contours_show_the_triangle_and_both_minima(ax, drawn):
    plot.qp_contours(H, F, A, B, constant=4, ax=ax)
    assert corners(drawn(ax, "Feasible")) == {(2, 0), (5, 3), (-1, 3)}
    assert_allclose(drawn(ax, "Constrained minimum 3.917").get_xydata(), [[1 / 6, 11 / 6]])
    assert_allclose(drawn(ax, "Free").get_xydata(), [[-4 / 3, 1 / 3]])


def test_an_equality_leaves_a_segment(ax, drawn):
    plot.qp_contours(H, F, A[1:], B[1:], A[:1], B[:1], ax=ax)
    assert corners(drawn(ax, "Feasible")) == {(2, 0), (-1, 3)}


def test_a_linear_program_has_no_free_minimum(ax):
    plot.qp_contours(None, [1, 2], lower=0, ax=ax)
    assert ax.get_legend_handles_labels()[1][2:] == ["Constrained minimum 0\nat (0, 0)"]


def test_gaussian_contours_and_first_axis(ax, drawn):
    plot.gaussian_contours([1, 2], [[1, 1], [1, 2]], ax=ax)
    start, tip = drawn(ax, "Mean and first axis").get_xydata()
    assert_allclose(start, [1, 2])
    assert_allclose(tip - start, np.sqrt((3 + 5**0.5) / 2) * np.array([0.525731, 0.850651]), atol=1e-6)
    offsets = [line for line in ax.lines if len(line.get_xdata())][1].get_xydata() - start
    assert_allclose((offsets @ [[2, -1], [-1, 1]] * offsets).sum(axis=1), 4)


@pytest.mark.parametrize(("power", "text"), [(1, "ρ = -1.000"), (2, "ρ = 0.000"), (0, "ρ is undefined")])
def test_scatters_are_labelled_with_rho(ax, drawn, power, text):
    x = np.linspace(-1, 1, 21)
    plot.correlation_scatter(x, -(x**power), ax=ax)
    assert len(drawn(ax, text).get_offsets()) == 21


def test_regions_of_the_laplace_pair(ax):
    plot.decision_regions(BayesRule([stats.laplace(), stats.laplace(scale=0.2)]), ax=ax)
    _, middle, _ = ax.patches
    assert_allclose([middle.get_x(), middle.get_width() / 2], [-0.402359, 0.402359], atol=3e-3)


def test_regions_in_the_plane_leave_impossible_points_blank(ax):
    plot.decision_regions(BayesRule([UniformBall([0, 0], 2), UniformBall([0, 0], 1)]), ax=ax)
    ring, disc = (area.get_paths()[0] for area in ax.collections if area.filled)
    assert_allclose(np.hypot(*disc.vertices.T), 1, atol=0.02)
    assert ax.get_aspect() == 1
    assert np.hypot(*ring.vertices.T).max() == pytest.approx(2, abs=0.02)


def test_each_gaussian_has_its_own_colour(ax, drawn):
    for name in "ab":
        plot.gaussian_contours([0, 0], np.eye(2), radii=[1], label=name, ax=ax)
    first, first_axis, second, second_axis = (line.get_color() for line in ax.lines if len(line.get_xdata()))
    assert first == first_axis != second == second_axis
    assert ax.get_legend_handles_labels()[1] == ["Radius 1, mass 39.3%", "a, λ₁ = 1", "b, λ₁ = 1"]


def test_axes_in_unlike_units_fill_the_plot(ax):
    plot.decision_regions(BayesRule([[stats.norm(mean), stats.norm(0, 100)] for mean in (0, 1)]), ax=ax)
    assert ax.get_aspect() == "auto"


def test_a_region_is_drawn_clear_of_the_edges(ax):
    plot.decision_regions(BayesRule([UniformPolygon([(0, 0), (2, 0), (0, 2)]), UniformBall([0, 0], 1)]), ax=ax)
    assert 2.1 < ax.get_xlim()[1] < 2.5 and 2.1 < ax.get_ylim()[1] < 2.5
