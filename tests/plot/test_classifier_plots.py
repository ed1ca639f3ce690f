import io
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.datasets import load_iris, make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from mercer import metrics, plot
from mercer.bayes import GaussianBayes

MOONS, SIDE = make_moons(80, noise=0.2, random_state=0)
IRIS, SPECIES = load_iris(return_X_y=True)


def contour_lines(ax):
    return [c for c in ax.collections if isinstance(c, ContourSet) and not c.filled]


def test_plots_on_given_axes_need_no_pyplot():
    code = (
        "import sys, mercer.plot; assert 'matplotlib' not in sys.modules;"
        "from matplotlib.figure import Figure; mercer.plot.spectrum([2, 1], ax=Figure().add_subplot());"
        "print('matplotlib.pyplot' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_g_is_zero_on_the_boundary_and_support_vectors_are_ringed(ax, drawn):
    model = make_pipeline(StandardScaler(), SVC()).fit(MOONS[20:], SIDE[20:])
    plot.boundary(model, MOONS, SIDE, ax=ax)
    zero, margins = contour_lines(ax)
    assert_allclose(model.decision_function(np.vstack(zero.allsegs[0])), 0, atol=1e-3)
    assert_allclose(model.decision_function(np.vstack(margins.allsegs[1])), 1, atol=1e-3)
    assert_allclose(drawn(ax, "Support").get_offsets(), MOONS[20:][np.sort(model[-1].support_)])


@pytest.mark.parametrize("form", [np.array, sp.csr_array, pd.DataFrame])
def test_many_features_are_sliced(ax, form):
    model = SVC().fit(form(IRIS), SPECIES)
    plot.boundary(model, form(IRIS), SPECIES, resolution=30, ax=ax)
    assert len(contour_lines(ax)) == 3
    assert "slice" in ax.get_legend().get_title().get_text()
    assert ax.get_xlabel() == "Component 1 (92.5% of variance)"


def test_one_feature_shows_the_decision_value(ax, drawn):
    x, y = np.c_[[-2, -1, 1, 2]], [1, -1, -1, 1]
    plot.boundary(SVC(kernel=lambda A, B: A @ B.T + A**2 @ B.T**2, C=1e3, tol=1e-9).fit(x, y), x, y, ax=ax)
    at, g = drawn(ax, "g(x)").get_data()
    assert_allclose(g, (2 * at**2 - 5) / 3, atol=1e-6)


def test_one_axes_is_divided_into_panels(ax):
    figure = ax.figure
    axes = plot.boundary_panels({f"C = {C}": SVC(C=C).fit(MOONS, SIDE) for C in (1, 9)}, MOONS, SIDE, ax=ax)
    assert [panel.get_title() for panel in figure.axes] == ["C = 1", "C = 9"]
    assert list(axes) == figure.axes


def test_a_regressor_has_no_boundary(ax):
    with pytest.raises(ValueError, match="fitted classifier"):
        plot.boundary(SVR().fit(MOONS, SIDE), MOONS, SIDE, ax=ax)


def test_one_projection_serves_all_panels(ax):
    left, right = plot.scatter_panels(IRIS, {"Class": SPECIES, "Halves": np.arange(150) // 75}, ax=ax)
    points = [np.vstack([group.get_offsets() for group in panel.collections]) for panel in (left, right)]
    assert_allclose(*points)
    assert_allclose(points[0].var(axis=0), np.linalg.eigvalsh(np.cov(IRIS.T, ddof=0))[:1:-1])


def test_a_sample_of_large_data_keeps_a_rare_class(ax, drawn):
    X = np.random.default_rng(0).normal(size=(50_000, 2))
    plot.scatter(X, np.arange(len(X)) == 7, ax=ax)
    assert_allclose(drawn(ax, "True").get_offsets(), X[7:8])
    assert ax.texts[0].get_text().endswith("of 50,000 rows")


def test_users_text_is_drawn_as_it_stands(ax):
    names = ["$x_1$", "$\\nonsense{$", "_hidden", "a\\$b"]
    frame = pd.DataFrame(MOONS, columns=["$y_1$", "50%"])
    plot.scatter(frame, np.resize(names, len(frame)), title="$t$", ax=ax)
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    assert [name for name in [*names, *frame.columns, "$t$"] if f"{name}</text>" not in svg.getvalue()] == []


def test_heat_map_shows_the_best_over_other_parameters(ax, drawn):
    grid = {
        "C": [10, 0.1, 1],
        "gamma": [0.1, 1, 10, "scale"],
        "shrinking": [True],
        "kernel": ["rbf", "sigmoid"],
    }
    search = GridSearchCV(SVC(), grid, cv=2).fit(MOONS, SIDE)
    plot.heat_map(search, as_error=True, ax=ax)
    scores = search.cv_results_["mean_test_score"].reshape(3, 4, 2).max(axis=2)[[1, 2, 0]]
    assert_allclose(ax.images[0].get_array(), 1 - scores.T)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["0.1", "1", "10", "scale"]
    column, row = drawn(ax, "Chosen").get_xy()[:4].mean(axis=0).astype(int)
    assert scores[column, row] == search.best_score_


def test_scattered_candidates_are_dots(ax, drawn):
    values = np.exp(np.random.default_rng(0).normal(0, 3, (30, 2)))
    results = {"params": [{"C": C, "gamma": g} for C, g in values], "mean_test_r2": -np.arange(30.0)}
    plot.heat_map(results, ax=ax)
    assert_allclose(drawn(ax, "Chosen").get_offsets(), values[:1])
    assert ax.get_xscale() == "log"
    with pytest.raises(ValueError, match="no parameter 'nu'"):
        plot.heat_map(results, x="nu", ax=ax)


def test_the_locus_meets_each_roc_curve_at_its_equal_error_rate(ax, drawn):
    y = np.arange(400) % 2
    smooth = np.random.default_rng(0).normal(size=400) + 2 * y
    scores = {"smooth": smooth, "tied": smooth.round()}
    plot.roc(y, scores, ax=ax)
    assert ax.get_xscale() == "log"
    for name, values in scores.items():
        far, tar = drawn(ax, name).get_data()
        rate = metrics.equal_error_rate(y, values).rate
        assert far[np.abs(far + tar - 1).argmin()] == pytest.approx(rate)
        assert np.interp(rate, *drawn(ax, "Equal").get_data()) == pytest.approx(1 - rate)


@pytest.mark.parametrize("key", [int, np.int64, np.float32])
def test_roc_of_each_class_against_the_rest(ax, drawn, key):
    plot.roc(SPECIES, {key(0): -IRIS[:, 2], key(2): IRIS[:, 2]}, ax=ax)
    assert drawn(ax, "0:").get_label() == "0: area 1.0000, EER 0.00%"


def test_the_boundaries_of_many_classes_have_no_steps(ax):
    centres = np.array([[0, 0], [1, 0.1], [0.4, 1]])
    plot.boundary(KNeighborsClassifier(1).fit(centres, range(3)), centres, range(3), resolution=50, ax=ax)
    outline = np.vstack([segment for lines in contour_lines(ax) for segment in lines.allsegs[0]])
    nearest, second, _ = np.sort(np.linalg.norm(outline[:, None] - centres, axis=2)).T
    assert (second - nearest).max() < 0.25 / 50  # a fraction of a cell of the grid


def test_a_scatter_can_draw_every_row(ax):
    plot.scatter(np.random.default_rng(0).normal(size=(5000, 2)), max_points=None, ax=ax)
    assert (len(ax.collections[0].get_offsets()), len(ax.texts)) == (5000, 0)


@pytest.mark.parametrize("log_far", [True, False])
@pytest.mark.parametrize(("gap", "lowest", "highest"), [(0.5, 0, 0), (5, 0.9, 0.99), (99, 0.98, 0.99)])
def test_roc_axes_fit_their_curves(ax, log_far, gap, lowest, highest):
    y = np.arange(2000) % 2
    plot.roc(y, np.random.default_rng(0).normal(size=2000) + gap * y, log_far=log_far, ax=ax)
    assert lowest <= ax.get_ylim()[0] <= highest


def test_the_det_curve_of_gaussian_scores_is_straight(ax, drawn):
    scores = norm.ppf((np.arange(5000) + 0.5) / 5000)
    plot.det(np.repeat([0, 1], 5000), np.r_[scores, scores + 2], ax=ax)
    rates = drawn(ax, "EER 15.8").get_xydata()
    assert_allclose(ax.transScale.transform(rates[(rates > 0.01).all(axis=1)]).sum(axis=1), -2, atol=0.01)


def test_curves_take_a_table_of_class_scores(ax, drawn):
    plot.det(SPECIES, {"Exact": np.eye(4)[SPECIES]}, classes=range(4), ax=ax)
    assert drawn(ax, "Exact").get_label() == "Exact: EER 0.00%"


def test_an_error_curve_shows_the_best_over_other_parameters(ax, drawn):
    grid = {"C": [100, 0.1, 1, 10], "gamma": [0.1, 3]}
    search = GridSearchCV(SVC(), grid, cv=2, return_train_score=True).fit(MOONS, SIDE)
    plot.error_curve(search, ax=ax)
    test, train = (search.cv_results_[f"mean_{part}_score"].reshape(4, 2)[[1, 2, 3, 0]] for part in ("test", "train"))
    assert_allclose(drawn(ax, "Validation").get_xydata().T, [[0.1, 1, 10, 100], 1 - test.max(axis=1)])
    assert_allclose(drawn(ax, "Training").get_ydata(), 1 - train[range(4), test.argmax(axis=1)])
    assert_allclose(drawn(ax, "Chosen").get_offsets(), [[search.best_params_["C"], 1 - search.best_score_]])
    assert (ax.get_xlabel(), ax.get_xscale()) == ("C", "log")


@pytest.mark.parametrize(
    ("values", "scale"), [([1, 20, 40], "linear"), ([0, 1, 16], "symlog"), (list("abc"), "linear")]
)
def test_an_error_curve_of_measured_folds(ax, drawn, values, scale):
    plot.error_curve(values, {"Mine": [[1, 3], [0, 2], [5, 5]]}, ax=ax)
    assert (list(drawn(ax, "Mine").get_ydata()), ax.get_xscale()) == ([2, 1, 5], scale)
    with pytest.raises(ValueError, match="3 values of the parameter"):
        plot.error_curve(values, [1, 2], ax=ax)


def test_the_boundary_is_where_the_prediction_changes_under_costs(ax):
    model = GaussianBayes("shared", costs=[[0, 1], [20, 0]]).fit(MOONS, SIDE)
    plot.boundary(model, MOONS, SIDE, ax=ax)
    outline = np.vstack(contour_lines(ax)[0].allsegs[0])
    assert_allclose(model.decision_function(outline), -np.log(20), atol=0.05)


@pytest.mark.parametrize("gap", [np.nan, None, pd.NA])
def test_rows_without_a_label_are_drawn(ax, drawn, gap):
    plot.scatter(MOONS, np.where(SIDE, 1.0, gap), ax=ax)
    assert_allclose(drawn(ax, "No label").get_offsets(), MOONS[SIDE == 0])
    assert_allclose(drawn(ax, "1").get_offsets(), MOONS[SIDE == 1])


@pytest.mark.parametrize(
    "draw", [plot.spectrum, plot.eigenimages, plot.robust_split, plot.heat_map, plot.decision_regions]
)
def test_the_wrong_model_is_named(ax, draw):
    with pytest.raises(ValueError, match=r"needs a .* but SVC has no"):
        draw(SVC(), ax=ax)
