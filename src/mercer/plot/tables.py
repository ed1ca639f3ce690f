"""Confusion and cluster tables, as text, Markdown, HTML, CSV and LaTeX."""

import csv
import html
import io
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from rich.cells import cell_len
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import unique_labels

from mercer._conventions.spreadsheets import inert
from mercer.plot.style import MAX_CLASSES, label_text, require_few

_LATEX = str.maketrans(
    {symbol: "\\" + symbol for symbol in "&%$#_{}"}
    | {symbol: "{" + symbol + "}" for symbol in "[]*-`'"}  # read as options after \\, or joined into ligatures
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
# Every dialect of Markdown reads entities, but only some read a backslash before these.
_MARKDOWN = str.maketrans(
    {symbol: "\\" + symbol for symbol in "\\`*_[]|"} | {symbol: f"&#{ord(symbol)};" for symbol in "<>&$~"}
)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Counts with their headings. It prints as text, and shows as a table in a notebook.

    Attributes
    ----------
    header : list of str
    rows : list of list of str
        The first cell of a row is its heading.
    counts : ndarray of shape (n_rows, n_classes)
        The rows of each true class in each predicted class or cluster.
    classes : ndarray of shape (n_classes,)
    errors : int
    title : str or None
    """

    header: list[str]
    rows: list[list[str]]
    counts: np.ndarray
    classes: np.ndarray
    errors: int
    title: str | None = None

    @property
    def n(self) -> int:
        """The number of samples."""
        return int(self.counts.sum())

    @property
    def error_rate(self) -> float:
        """The share of the samples that are errors."""
        return self.errors / self.n

    @property
    def summary(self) -> str:
        """The line under the table."""
        totals = f"n = {self.n}, errors = {self.errors}, error rate = {self.error_rate:.2%}"
        return totals if self.title is None else f"{label_text(self.title)}: {totals}"

    def to_text(self) -> str:
        """Aligned columns, for a terminal."""
        lines = ["  ".join(row) for row in _aligned([self.header, *self.rows])]
        rule = "-" * cell_len(lines[0])
        return "\n".join([lines[0], rule, *lines[1:], rule, self.summary])

    __repr__ = to_text

    def to_markdown(self) -> str:
        """A pipe table and its summary."""
        header, *rows = _aligned([[c.translate(_MARKDOWN) for c in row] for row in (self.header, *self.rows)])
        rule = ["-" * cell_len(header[0]), *("-" * max(cell_len(cell) - 1, 1) + ":" for cell in header[1:])]
        lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
        return "\n".join([*lines, "", self.summary.translate(_MARKDOWN)])

    def to_html(self) -> str:
        """A ``<table>`` element with no styling."""

        def cells(tag: str, texts: list[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        body = "".join(f"<tr>{cells('th', row[:1])}{cells('td', row[1:])}</tr>" for row in self.rows)
        head = f"{cells('caption', [self.summary])}<thead><tr>{cells('th', self.header)}</tr></thead>"
        return f'<table class="tex2jax_ignore mathjax_ignore">{head}<tbody>{body}</tbody></table>'

    _repr_html_ = to_html

    def to_csv(self) -> str:
        """Comma-separated rows, then the totals. What a spreadsheet would run gets a leading apostrophe."""
        totals = [["n", str(self.n)], ["Errors", str(self.errors)], ["Error rate", f"{self.error_rate:.6g}"]]
        rows = [self.header, *self.rows, *(row + [""] * (len(self.header) - 2) for row in totals)]
        stream = io.StringIO()
        csv.writer(stream, lineterminator="\n").writerows([inert(cell) for cell in row] for row in rows)
        return stream.getvalue()

    def to_latex(self) -> str:
        """A ``tabular`` environment that needs no package."""
        lines = [" & ".join(c.translate(_LATEX) for c in row) + r" \\" for row in (self.header, *self.rows)]
        width = len(self.header)
        summary = rf"\multicolumn{{{width}}}{{l}}{{{self.summary.translate(_LATEX)}}} \\"
        opening = rf"\begin{{tabular}}{{l{'r' * (width - 1)}}}"
        return "\n".join([opening, r"\hline", lines[0], r"\hline", *lines[1:], r"\hline", summary, r"\end{tabular}"])


def confusion_table(y_true: ArrayLike, y_pred: ArrayLike, *, title: str | None = None) -> Table:
    """Count each predicted class (rows) against each true class (columns).

    This is the transpose of scikit-learn's ``confusion_matrix``.

    Parameters
    ----------
    y_true, y_pred : array of shape (n_samples,)
    title : str, optional
        Opens the summary line, such as "Test".

    Returns
    -------
    Table
    """
    truth, predicted = column_or_1d(y_true), column_or_1d(y_pred)
    classes = require_few(unique_labels(truth, predicted))
    counts = _cross_count(np.searchsorted(classes, predicted), len(classes), truth, classes)
    names = [label_text(label) for label in classes]
    rows = [[name, *map(str, row)] for name, row in zip(names, counts, strict=True)]
    return Table(["Predicted \\ True", *names], rows, counts, classes, int(len(truth) - counts.trace()), title)


def cluster_table(
    y_true: ArrayLike,
    clusters: ArrayLike,
    cluster_labels: ArrayLike | None = None,
    *,
    title: str | None = None,
) -> Table:
    """Count each true class in each cluster, with the label that the cluster assigns and its errors.

    Parameters
    ----------
    y_true : array of shape (n_samples,)
    clusters : array of shape (n_samples,)
        Each row's cluster, numbered from 0.
    cluster_labels : array of shape (n_clusters,), optional
        Each cluster's label. Test data needs those learned in training, a `KMeansClassifier`'s
        ``cluster_labels_``. By default the commonest class among these rows, as the heading then says.
    title : str, optional
        Opens the summary line, such as "Test".

    Returns
    -------
    Table
    """
    truth, members = column_or_1d(y_true), column_or_1d(clusters)
    learned = None if cluster_labels is None else column_or_1d(cluster_labels)
    classes = require_few(unique_labels(truth, truth[:1] if learned is None else learned))
    limit = max(len(members), MAX_CLASSES) if learned is None else len(learned)
    if members.dtype.kind not in "iu" or ((members < 0) | (members >= limit)).any():
        raise ValueError(f"clusters must hold whole numbers from 0 to {limit - 1}.")
    counts = _cross_count(members, members.max() + 1 if learned is None else limit, truth, classes)
    assigned = counts.argmax(axis=1) if learned is None else np.searchsorted(classes, learned)
    errors = counts.sum(axis=1) - counts[np.arange(len(counts)), assigned]
    names = [label_text(label) for label in classes]
    rows = [[str(i), *map(str, row), names[assigned[i]], str(errors[i])] for i, row in enumerate(counts)]
    header = ["Cluster \\ True", *names, "Commonest" if learned is None else "Assigned", "Errors"]
    return Table(header, rows, counts, classes, int(errors.sum()), title)


def _cross_count(groups: np.ndarray, n_groups: int, truth: np.ndarray, classes: np.ndarray) -> np.ndarray:
    check_consistent_length(truth, groups)
    if not len(truth):
        raise ValueError("There are no samples to count.")
    cells = groups.astype(np.intp) * len(classes) + np.searchsorted(classes, truth)
    return np.bincount(cells, minlength=int(n_groups) * len(classes)).reshape(n_groups, -1)


def _aligned(rows: list[list[str]]) -> list[list[str]]:
    """Pad the first column on the right and the others on the left."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(column: int, cell: str) -> str:
        space = " " * (widths[column] - cell_len(cell))
        return space + cell if column else cell + space

    return [[padded(column, cell) for column, cell in enumerate(row)] for row in rows]
