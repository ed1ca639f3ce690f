import io

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from mercer import plot


def test_precision_recall_steps_enclose_the_average_precision(ax, drawn):
    y = np.arange(200) < 20
    scores = (np.random.default_rng(0).normal(size=200) + 2 * y).round(1)
    plot.precision_recall(y, scores, point=(0.6, 0.4), ax=ax)
    recall, precision = drawn(ax, "Average").get_path().vertices.T
    assert np.trapezoid(precision, recall) == pytest.approx(average_precision_score(y, scores))
    assert list(drawn(ax, "Chance: 10%").get_ydata()) == [0.1, 0.1]
    assert drawn(ax, "The model: recall 60.0%").get_xydata().tolist() == [[0.6, 0.4]]


def test_importances_rank_the_greatest_with_their_own_whiskers(ax):
    values = pd.Series({f"x{number}": number - 10.0 for number in np.random.default_rng(0).permutation(25)})
    plot.importances(values, spread={"x24": 2}, ax=ax)
    assert [text.get_text() for text in ax.get_yticklabels()] == [f"x{number}" for number in range(24, 4, -1)]
    assert [bar.get_width() for bar in ax.patches] == list(range(14, -6, -1))
    assert ax.yaxis_inverted() and "20 of 25" in ax.get_ylabel()
    assert ax.collections[0].get_segments()[0].tolist() == [[12, 0], [16, 0]]


def test_importances_keep_names_literal_and_distinct(ax):
    plot.importances({r"$\nope$": 0.3, "long " * 40 + "left": 0.2, "long " * 40 + "right": 0.1}, percent=True, ax=ax)
    ax.figure.savefig(io.BytesIO(), format="svg")
    _, left, right = (text.get_text() for text in ax.get_yticklabels())
    assert left.endswith("left") and right.endswith("right") and len(left) == 32
    assert all(text.get_text().endswith("%") for text in ax.get_xticklabels())


@pytest.mark.parametrize("values", [{}, {"a": np.nan}])
def test_importances_need_numbers(values, ax):
    with pytest.raises(ValueError, match="finite number"):
        plot.importances(values, ax=ax)
