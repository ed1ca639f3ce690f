import csv
import io
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from sklearn.metrics import confusion_matrix

from mercer.plot import cluster_table, confusion_table

AWKWARD = sorted(["<b>", "=1+1", "$x_1$", "50%", "a|b", "[c](d)", "*e*", "\\input", "@f", "-1", "g&amp;"])
pairs = st.lists(st.tuples(st.integers(-1, 3), st.integers(0, 3)), min_size=4, max_size=40)


@given(pairs)
def test_confusion_is_the_transpose_of_scikit_learns(pairs):
    truth, predicted = np.array([*pairs, (0, 1)]).T
    table = confusion_table(truth, predicted)
    assert table.counts.tolist() == confusion_matrix(truth, predicted).T.tolist()
    assert (table.n, table.errors) == (len(truth), sum(truth != predicted))


def test_text():
    assert str(confusion_table([1.0, 1, -1], [1, -1, -1], title="Test")).splitlines() == [
        "Predicted \\ True  -1  1",
        "-----------------------",
        "-1                 1  1",
        "1                  0  1",
        "-----------------------",
        "Test: n = 3, errors = 1, error rate = 33.33%",
    ]


@given(pairs)
def test_cluster_errors_are_sizes_less_majorities(pairs):
    truth, clusters = np.array(pairs).T
    table = cluster_table(truth, clusters)
    assert table.counts.sum() == len(pairs)
    assert table.errors == len(pairs) - table.counts.max(axis=1).sum()


def test_test_data_keeps_the_training_labels():
    table = cluster_table(["a", "a", "b"], [0, 0, 0], cluster_labels=["b", "c"])
    assert table.rows == [["0", "2", "1", "0", "b", "2"], ["1", "0", "0", "0", "c", "0"]]


@pytest.mark.parametrize("form", ["html", "markdown"])
def test_labels_stay_text_in_pages(form):
    table = confusion_table(AWKWARD, AWKWARD)
    page = table.to_html() if form == "html" else MarkdownIt().enable("table").render(table.to_markdown())
    assert [cell.text for cell in ET.fromstring(f"<p>{page}</p>").findall(".//thead//th")][1:] == AWKWARD


def test_labels_stay_text_in_spreadsheets():
    header = next(csv.reader(io.StringIO(confusion_table(AWKWARD, AWKWARD).to_csv())))
    assert header[1:] == [f"'{label}" if label in ("=1+1", "@f") else label for label in AWKWARD]


def test_labels_stay_text_in_latex():
    labels = ["$x_1$", "50%", "[a]", "\\b&"]
    header = confusion_table(labels, labels).to_latex().splitlines()[2]
    assert header.endswith(r"& \$x\_1\$ & 50\% & {[}a{]} & \textbackslash{}b\& \\")


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize(
    ("make", "arguments", "cause"),
    [
        (confusion_table, ([0, 1], [0]), "inconsistent"),
        (confusion_table, ([0, 1], ["0", "1"]), "Mix of label"),
        (confusion_table, (range(5000), range(5000)), "5,000 distinct labels"),
        (cluster_table, ([0, 1], [0, 2], [0, 1]), "from 0 to 1"),
        (cluster_table, ([0, 1], [0, -1]), "from 0"),
    ],
)
def test_bad_input_is_named(make, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        make(*arguments)


def test_signs_and_signed_numbers_are_not_taken_for_formulas():
    plain, formulas = ["+", "-", "-1e-3", "+2.", "-.5"], ["-1+2", "+a", "@5", " =1", "--1"]
    table = confusion_table(plain + formulas, plain + formulas)
    header = next(csv.reader(io.StringIO(table.to_csv())))
    assert set(header[1:]) == {*plain, *("'" + text for text in formulas)}


def test_a_few_rows_may_lie_in_many_clusters():
    assert cluster_table([0, 1, 1], [0, 5, 5]).counts[5].tolist() == [0, 2]
