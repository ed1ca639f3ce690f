"""The graph of each transformer, ours or scikit-learn's."""

import functools
import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial import Chebyshev
from scipy.special import ndtri
from sklearn import compose, impute, pipeline, preprocessing
from sklearn import decomposition as their_decomposition
from sklearn.feature_selection import SelectorMixin

from mercer._contract.arrays import dense
from mercer._contract.attributes import check_attributes
from mercer.cluster import KMeans
from mercer.decomposition import PCA, FukunagaKoontz, KernelPCA
from mercer.export import tables
from mercer.export.errors import ExportError, called, is_from
from mercer.export.kernels import gram, squared_distances
from mercer.export.tables import Table, doubles, finite, floats, numbers, select, settled, single_columns
from mercer.export.tensors import (
    TEXT,
    Tensor,
    apply,
    at_most,
    clip,
    constant,
    in_batches,
    interpolate,
    is_nan,
    join,
    unless,
    where,
)
from mercer.kernel_ridge import LearnedMetricClassifier, LearnedMetricRegressor
from mercer.preprocessing import Scaler, TableEncoder
from mercer.preprocessing.encoder import _CYCLE_DAYS

FEWEST_ROWS = 32  # in a batch; with fewer, a matrix product waits on memory
_SUREST = 1e-7  # scikit-learn's quantiles stay this far from 0 and 1 before they become normal scores
_FUNCTIONS = {np.log: "Log", np.exp: "Exp", np.sqrt: "Sqrt"}


def no_graph(model: Any) -> ExportError:
    advice = "skl2onnx.to_onnx may have one, and it knows Mercer's estimators once mercer.export is imported."
    return ExportError(
        f"{called(model)} has no ONNX graph{f' in Mercer. {advice}' if is_from('sklearn', model) else '.'}"
    )


def require_known(model: Any) -> None:
    if not (is_from("mercer", model) or is_from("sklearn", model)):
        raise no_graph(model)
    check_attributes(model)


def transform(step: Any, table: Table) -> Table:
    if step is None or isinstance(step, str):
        return [] if step == "drop" else table
    require_known(step)
    return _transform(step, table)


@functools.singledispatch
def _transform(step: Any, table: Table) -> Table:
    if hasattr(step, "best_estimator_"):
        return transform(step.best_estimator_, table)
    raise no_graph(step)


@_transform.register
def _pipeline(steps: pipeline.Pipeline, table: Table) -> Table:
    for _, step in steps.steps:
        table = transform(step, table)
    return table


def _weighted(step: Any, name: str, table: Table) -> Table:
    weight = (step.transformer_weights or {}).get(name)
    return table if weight is None or not table else [floats(table) * weight]


@_transform.register
def _by_columns(step: compose.ColumnTransformer, table: Table) -> Table:
    parts = ((name, part, step._transformer_to_input_indices[name]) for name, part, _ in step.transformers_)
    results = (_weighted(step, name, transform(part, select(table, at))) for name, part, at in parts if len(at))
    return [block for result in results for block in result]


@_transform.register
def _union(step: pipeline.FeatureUnion, table: Table) -> Table:
    return [block for name, part in step.transformer_list for block in _weighted(step, name, transform(part, table))]


@_transform.register
def _selector(step: SelectorMixin, table: Table) -> Table:
    return select(table, step.get_support(indices=True))


@_transform.register
def _function(step: preprocessing.FunctionTransformer, table: Table) -> Table:
    if step.func is None:
        return table
    if step.func is np.expm1:
        return [_expm1(numbers(table))]
    if step.func is np.log1p:
        return [_log1p(numbers(table))]
    if not isinstance(step.func, np.ufunc) or step.func not in _FUNCTIONS:
        name = getattr(step.func, "__name__", step.func)
        raise ExportError(f"A FunctionTransformer calls a Python function ({name}), which a graph cannot hold.")
    return [apply(_FUNCTIONS[step.func], floats(table))]


def _expm1(x: Tensor) -> Tensor:
    half = apply("Tanh", x / 2)
    return where(abs(x) < 1, 2 * half / (1 - half), apply("Exp", x) - 1)


def _log1p(x: Tensor) -> Tensor:
    """The quotient makes up for the rounding of 1 + x."""
    return where((x + 1).equals(1), x, apply("Log", x + 1) * (x / ((x + 1) - 1)))


@_transform.register
def _power(step: preprocessing.PowerTransformer, table: Table) -> Table:
    def box_cox(logs: Tensor, powers: np.ndarray) -> Tensor:
        powers = np.where(powers, powers, 1e-30)  # at which (xᵖ − 1)/p is log x
        return _expm1(logs * powers) / powers

    x = numbers(table)
    if step.method == "box-cox":
        x = box_cox(apply("Log", x), step.lambdas_)
    else:
        logs = _log1p(abs(x))
        x = where(x < 0, -box_cox(logs, 2 - step.lambdas_), box_cox(logs, step.lambdas_))
    return transform(step._scaler, [x]) if step.standardize else [x]


@_transform.register
def _scaler(step: Scaler, table: Table) -> Table:
    gaps = is_nan(x := numbers(table))
    scaled = (where(gaps, step.means_, x) - step.offset_) / step.spread_
    return [scaled, gaps.take(step.incomplete_).astype(np.float64)]


@_transform.register
def _table_encoder(step: TableEncoder, table: Table) -> Table:
    if step.words_:
        name = next(iter(step.words_))
        raise ExportError(f"The column {name!r} holds free text, which has no ONNX graph. Fit the model without it.")
    columns = dict(zip(step.kinds_, single_columns(table), strict=True))

    def elapsed(name: str) -> Tensor:
        return at_most(numbers([columns[name]]), step.latest_[name]) if name in step.latest_ else columns[name]

    blocks = transform(step.numbers_, [*map(elapsed, step._columns("number"))]) if step.numbers_ else []
    for name, values in step.categories_.items():
        blocks.append(tables.one_hot(tables.category_codes(settled(columns[name], True), values), len(values)))
    blocks += transform(step.times_, [*map(elapsed, step.cycles_)]) if step.times_ else []
    for name, cycles in step.cycles_.items():
        columns[name].settings.update({"doc": "days since 1970-01-01"} if columns[name].op == "Input" else {})
        angles = 2 * np.pi * numbers([columns[name]]) / [_CYCLE_DAYS[cycle] for cycle in cycles]
        # Runtimes have long had a sine in double, but no cosine.
        blocks += [where(is_nan(angles), 0, apply("Sin", angles + shift)) for shift in (np.pi / 2, 0) if cycles]
    for name, unit in step.units_.items():
        columns[name].settings.update({"doc": f"in {unit}"} if columns[name].op == "Input" else {})
    return blocks


@_transform.register
def _pca(step: PCA, table: Table) -> Table:
    scale = np.where(step.explained_variance_ > 0, step._scale(), np.inf) if step.whiten else 1.0
    origin = step.mean_.ravel() if step.anchor_scores_ is None else step.anchor_
    return [(finite(table) - origin) @ (step._basis.T / scale) + step._scores(origin[None], scale)]


@_transform.register
def _fukunaga_koontz(step: FukunagaKoontz, table: Table) -> Table:
    return [(finite(table) - step.mean_.ravel()) @ step._basis.T]


@_transform.register
def _kernel_pca(step: KernelPCA, table: Table) -> Table:
    x, kernel, weights = finite(table), step._kernel(), step.weights_
    if kernel is None and step.kernel != "precomputed":
        raise ExportError("KernelPCA's kernel is a Python function, which a graph cannot hold.")
    if weights is None:
        weights = step.eigenvectors_ / np.sqrt(np.where(step.eigenvalues_ > 0, step.eigenvalues_, np.inf))
        weights -= weights.mean(axis=0)
    if step._is_linear():
        x, origin = unit_rows(x, "l2") if step.kernel == "cosine" else x, step.origin_
        if origin is None:
            points = step._prepared(doubles(step.X_fit_))
            origin = points.mean(axis=0)
            weights = (points - origin).T @ weights
        scores = (x - origin) @ weights
    elif kernel is None:
        scores = (x - step.gram_means_) @ weights
    else:
        means = step.gram_means_ + (kernel.gram(step.X_fit_).offset if kernel.needs_numbers else 0)
        scores = in_batches(lambda rows: (gram(kernel, rows, step.X_fit_) - means) @ weights, x, FEWEST_ROWS)
    return [scores if step.origin_scores_ is None else scores + step.origin_scores_]


@_transform.register(LearnedMetricRegressor)
@_transform.register(LearnedMetricClassifier)
def _learned_metric(step: Any, table: Table) -> Table:
    x, metric = finite(table), step.metric_
    z, order = x * metric.scales, np.arange(x.width)
    if len(metric.warped):
        order[metric.warped] = x.width + np.arange(len(metric.warped))
        z = join([z, interpolate(x.take(metric.warped), metric.knots, metric.heights)]).take(order)
    return [z if metric.mixing is None else z @ metric.mixing]


@_transform.register
def _k_means(step: KMeans, table: Table) -> Table:
    return [apply("Sqrt", squared_distances(finite(table), doubles(step.cluster_centers_)))]


# scikit-learn's scalers keep float32 as it is, and a model was fitted on what that rounding left. So these do too.


@_transform.register
def _standard(step: preprocessing.StandardScaler, table: Table) -> Table:
    x = floats(table)
    mean = np.asarray(step.mean_ if step.with_mean else np.zeros(x.width), x.dtype)
    # Whether it rounds its mean to float32 depends on the release, and shows in what it makes of that rounded mean.
    return [(x - mean) / (step.scale_ if step.with_std else 1) + _probe(step, mean[None].copy())]


@_transform.register
def _robust(step: preprocessing.RobustScaler, table: Table) -> Table:
    return [(floats(table) - (step.center_ if step.with_centering else 0)) / (step.scale_ if step.with_scaling else 1)]


@_transform.register
def _min_max(step: preprocessing.MinMaxScaler, table: Table) -> Table:
    x = floats(table) * step.scale_ + step.min_
    return [clip(x, *step.feature_range) if step.clip else x]


@_transform.register
def _max_abs(step: preprocessing.MaxAbsScaler, table: Table) -> Table:
    x = floats(table) / step.scale_
    return [clip(x, -1, 1) if getattr(step, "clip", False) else x]


@_transform.register
def _normalizer(step: preprocessing.Normalizer, table: Table) -> Table:
    return [unit_rows(finite(table), step.norm, 10 * np.finfo(float).eps)]


def unit_rows(x: Tensor, norm: str, least: float = 0.0) -> Tensor:
    length = apply("Sqrt", (x**2).sum()) if norm == "l2" else abs(x).sum() if norm == "l1" else abs(x).max()
    return x / where(length > least, length, 1)


@_transform.register
def _quantiles(step: preprocessing.QuantileTransformer, table: Table) -> Table:
    x, knots, levels = numbers(table), step.quantiles_.T, [step.references_] * len(step.quantiles_.T)
    # From both sides, which puts a repeated value at the middle of its ranks.
    shares = (interpolate(x, knots, levels) + interpolate(-x, -knots[:, ::-1], [own[::-1] for own in levels])) / 2
    if step.output_distribution == "uniform":
        return [where(x.equals(knots[:, 0]), 0, where(x.equals(knots[:, -1]), 1, shares))]
    return [_normal_scores(where(x - _SUREST < knots[:, 0], 0, where(x + _SUREST > knots[:, -1], 1, shares)))]


def _normal_scores(shares: Tensor) -> Tensor:
    """Φ⁻¹, which ONNX lacks. In t = log(−log p) of the lesser tail it is smooth, and a series gives it to 10⁻¹³."""
    least = _SUREST - np.spacing(1)
    series = Chebyshev.interpolate(lambda t: ndtri(np.exp(-np.exp(t))), 24, np.log(-np.log([0.5, least])))
    shift, scale = series.mapparms()
    u = apply("Log", -apply("Log", clip(where(shares > 0.5, 1 - shares, shares), least, 0.5))) * scale + shift
    last, before = constant(0), constant(0)
    for coefficient in series.coef[:0:-1]:  # Clenshaw's recurrence
        last, before = 2 * u * last - before + coefficient, last
    scores = u * last - before + series.coef[0]
    return where(shares > 0.5, -scores, scores)


@_transform.register
def _polynomial(step: preprocessing.PolynomialFeatures, table: Table) -> Table:
    x, powers = finite(table), step.powers_
    # Each product's factors, filled up with a last column of ones.
    factors = np.full((len(powers), max(powers.sum(axis=1).max(), 1)), x.width)
    for row, own in zip(factors, powers, strict=True):
        row[: own.sum()] = np.repeat(np.arange(x.width), own)
    x = join([x, x.columns(0, 1) ** 0])
    return [functools.reduce(Tensor.__mul__, map(x.take, factors.T))]


@_transform.register
def _their_pca(step: their_decomposition.PCA, table: Table) -> Table:
    scale = np.maximum(np.sqrt(step.explained_variance_), np.finfo(step.components_.dtype).eps) if step.whiten else 1
    return [(finite(table) - step.mean_) @ (step.components_.T / scale)]


@_transform.register
def _truncated_svd(step: their_decomposition.TruncatedSVD, table: Table) -> Table:
    return [finite(table) @ step.components_.T]


def _gaps(block: Tensor, marker: Any) -> Tensor:
    if block.dtype != TEXT:
        return is_nan(floats([block])) if pd.isna(marker) else block.equals(marker)
    return tables.look_up(block, dict.fromkeys([str(marker), *["", "nan"] * pd.isna(marker)], 1), 0).equals(1)


@_transform.register
def _imputer(step: impute.SimpleImputer, table: Table) -> Table:
    fills = step.statistics_
    kept = np.flatnonzero(~pd.isna(fills) | step.keep_empty_features)
    if fills.dtype == object:
        table = [settled(one, isinstance(fill, str)) for one, fill in zip(single_columns(table), fills, strict=True)]
    if any(block.dtype == TEXT for block in table):
        pairs = [
            (table[at], str(fills[at])) if table[at].dtype == TEXT else (floats([table[at]]), fills[at]) for at in kept
        ]
    else:
        pairs = [(floats(select(table, kept)), fills[kept])] if len(kept) else []
    if any(block.dtype != TEXT and any(isinstance(one, str) for one in np.ravel(fill)) for block, fill in pairs):
        raise ExportError("A SimpleImputer fills a column of numbers with text. Give that column as text.")
    filled = [where(_gaps(block, step.missing_values), fill, block) for block, fill in pairs]
    return filled + (transform(step.indicator_, table) if step.add_indicator else [])


@_transform.register
def _indicator(step: impute.MissingIndicator, table: Table) -> Table:
    return [_gaps(block, step.missing_values).astype(np.float64) for block in select(table, step.features_)]


@_transform.register(preprocessing.OneHotEncoder)
@_transform.register(preprocessing.OrdinalEncoder)
@_transform.register(preprocessing.TargetEncoder)
def _categories(step: Any, table: Table) -> Table:
    """The encoder itself says what each category becomes, so that its options need no second reading here."""
    refuses = getattr(step, "handle_unknown", None) == "error"
    answers, blocks = _encoded_categories(step, with_unknown=not refuses), []
    is_one_hot = isinstance(step, preprocessing.OneHotEncoder)
    widths = (
        step._n_features_outs if is_one_hot else [answers.shape[1] // len(step.categories_)] * len(step.categories_)
    )
    for column, values, width, stop in zip(
        single_columns(table), step.categories_, widths, np.cumsum(widths), strict=True
    ):
        own = answers[:, stop - width : stop]
        if settled(column, any(isinstance(value, str) for value in values)).dtype == TEXT:
            gaps = {text: code for code, value in enumerate(values) if pd.isna(value) for text in ("", "nan")}
            codes: dict[Any, int] = gaps | {str(value): code for code, value in enumerate(values)}
        elif any(isinstance(value, str) for value in values):
            raise ExportError(f"{called(step)} was fitted on text, and is given numbers. Pass X with text there.")
        else:
            codes = {np.nan if pd.isna(value) else value: code for code, value in enumerate(values)}
        found = tables.look_up(column, codes, -1)
        if refuses:
            found = unless(found < 0, f"{column.settings.get('name', 'a column')} holds an unknown category", found)
        if is_one_hot:
            blocks.append(tables.one_hot(constant(own @ np.arange(1, width + 1) - 1, np.int64).take(found, 0), width))
        else:
            blocks.append(constant(dense(own)).take(found, 0).reshape(width))
    return blocks


def _encoded_categories(step: Any, with_unknown: bool) -> Any:
    """Row i is the encoding of each column's ith category, and the last row that of an unknown one."""
    count = max(map(len, step.categories_))
    rows = np.empty((count + with_unknown, len(step.categories_)), object)
    for column, values in zip(rows.T, step.categories_, strict=True):
        known = values[~pd.isna(values)].tolist()
        column[:count] = np.resize(values, count)
        column[count:] = max(known) + ("+" if isinstance(known[0], str) else 2 + abs(max(known))) if known else "+"
    return _probe(step, rows)


def _probe(step: Any, rows: np.ndarray) -> Any:
    """What a step makes of some rows, without its warnings that they lack names or are unknown."""
    with warnings.catch_warnings(action="ignore"):
        answers = step.transform(rows)
    return answers if hasattr(answers, "nnz") else np.asarray(answers, np.float64)
