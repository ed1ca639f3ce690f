import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from mercer.export import to_onnx

METHODS = {
    "prediction": "predict",
    "probabilities": "predict_proba",
    "scores": "decision_function",
    "transformed": "transform",
}


def _run(graph, X):
    """The real runtime's outputs by name, fed as docs/deploying.md says."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    types = {"tensor(string)": object, "tensor(float)": np.float32, "tensor(double)": float}
    if isinstance(X, pd.DataFrame):
        feed = {one.name: X[[one.name]].to_numpy(types[one.type]) for one in session.get_inputs()}
    else:
        feed = {session.get_inputs()[0].name: X}
    return dict(zip((one.name for one in session.get_outputs()), session.run(None, feed), strict=True))


@pytest.fixture
def run():
    return _run


@pytest.fixture
def assert_answers_alike():
    """Check a model's graph against each of its methods. ``fed`` is the rows as the graph takes them."""

    def check(model, X, tolerance=1e-9, graph=None, fed=None):
        graph = graph or to_onnx(model, X[:1])
        onnx.checker.check_model(graph, full_check=True)
        found = _run(graph, X if fed is None else fed)
        assert list(found) == [name for name, method in METHODS.items() if hasattr(model, method)]
        for name, values in found.items():
            expected = getattr(model, METHODS[name])(X)
            expected = np.asarray(expected.toarray() if hasattr(expected, "toarray") else expected)
            assert values.shape == expected.shape, name
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(values, expected, rtol=tolerance, atol=tolerance, err_msg=name)
            else:
                assert values.tolist() == expected.tolist(), name

    return check


@pytest.fixture
def people():
    """A table with gaps, its classes and quantities, and later rows that are dirtier still."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": [f"p{number}" for number in range(120)],
            "age (years)": random.normal(50, 10, 120).round(1),
            "serial": 1.7e9 + random.normal(0, 5, 120),
            "visits": random.poisson(3, 120),
            "town": random.choice(["Leeds", "New York", "Zürich", "a+b (c)", None], 120),
            "smokes": random.choice(["yes", "no"], 120),
        }
    )
    amount = (table["age (years)"] - 50) / 10 + (table["serial"] - 1.7e9) / 5 + (table["town"] == "Leeds")
    table.loc[::11, "age (years)"] = np.nan
    later = table.iloc[:40].astype({"visits": float})
    later.loc[:9, "town"] = ["Paris", "", None, " leeds", "NEW  YORK.", "ZÜRICH", "A+B (C)", "aab (c)", "Leeds x", "?"]
    later.loc[10:14, "age (years)"] = [1e6, -1e30, 0, np.nan, 1e12]
    later.loc[15:16, "visits"] = [np.nan, 1e4]
    later.loc[17:18, "smokes"] = [None, "Yes"]
    return table, np.array(["high", "low", "mid"])[np.digitize(amount, [-0.5, 0.7])], amount.to_numpy(), later
