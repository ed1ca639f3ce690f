"""``mercer export``, from a file of data to onnxruntime's answers."""

import io

import numpy as np
import onnxruntime
import pandas as pd
import pytest


def graph_answers(path, table):
    session = onnxruntime.InferenceSession(path)
    kinds = {"tensor(string)": object, "tensor(double)": float}
    return session.run(None, {one.name: table[[one.name]].to_numpy(kinds[one.type]) for one in session.get_inputs()})


@pytest.mark.parametrize("options", ["", "--model svm"])
@pytest.mark.parametrize("target", ["outcome", "dose"])
def test_the_graph_predicts_as_the_command_does(run, patients, target, options):
    assert not run(f"fit patients.csv --target {target} --estimate none", options).status
    said = run("export patients.mercer").out
    assert "'ward'" in said and "'admitted': double, rows x 1, days since 1970-01-01" in said and "'id'" not in said
    later = patients.iloc[:30].copy()
    later.loc[:3, "ward"], later.loc[4:6, "weight"] = ["east", None, "NORTH", " south"], [1e9, np.nan, -5]
    later.to_csv("later.csv", index=False)
    expected = pd.read_csv(io.StringIO(run("predict patients.mercer later.csv", "--proba" * (target == "outcome")).out))
    days = (later["admitted"] - pd.Timestamp(0)).dt.days
    prediction, *others = graph_answers("patients.onnx", later.assign(admitted=days))
    if target == "outcome":
        assert prediction.tolist() == expected["prediction"].tolist()
        np.testing.assert_allclose(others[0], expected[["probability_ill", "probability_well"]], atol=1e-3)
    else:
        np.testing.assert_allclose(prediction, expected["prediction"], atol=1e-3)


def test_a_matrix_is_one_input_and_refusals_write_nothing(run, tmp_path):
    rows, labels = np.random.default_rng(0).random((40, 16)), np.arange(40) % 2
    np.savez("data.npz", X=rows + labels[:, None], y=labels)
    run("fit data.npz --model ridge --estimate none")
    said = run("export data.mercer --out graph.onnx --json").json
    assert said["inputs"] == [{"name": "X", "type": "double", "shape": ["rows", 16], "note": ""}]
    found = onnxruntime.InferenceSession(said["onnx_file"]).run(["prediction"], {"X": rows + labels[:, None]})
    assert found[0].tolist() == labels.tolist()
    assert "would be overwritten" in run("export data.mercer --out data.mercer").failure
    assert "not a Mercer model" in run("export data.npz").failure
    run("fit data.npz --model filter --estimate none")
    assert "FilterBank has no ONNX graph" in run("export data.mercer").failure
    assert not (tmp_path / "data.onnx").exists()
