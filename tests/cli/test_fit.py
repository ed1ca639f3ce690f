import io
import os
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mercer.io
from mercer.cli import options
from mercer.cli.grid import parse_grid
from mercer.linear_model import Ridge
from mercer.model_selection.job import Job
from mercer.svm import SVC
from mercer.tuning import tune

QUICK = "--grid C=1,10 --grid gamma=0.1,0.3 --estimate none"


def table(outcome):
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out))


def test_the_diabetes_experiment_is_one_command(run, data, reference):
    expected = reference["diabetes_cauchy_svm"]
    got = run(
        "fit",
        data / "classic/diabetes_scaled.mat",
        "--kernel cauchy --grid sigma=2^0..2^5 --grid C=2^6..2^11 --grid tol=1e-8",
        "--scale none --contiguous --test-size 268 --json",
    ).json
    assert got["best_params"] == {"C": 256, "sigma": 16, "tol": 1e-8}
    assert (got["cv_error"], got["n_mistakes"], got["n_support_vectors"]) == (0.236, 52, 286)
    assert (got["n_samples"], got["n_features"], got["test_error"]) == (500, 8, 52 / 268)
    mistakes = 500 * np.squeeze(got["search"][0]["cv_errors"]).T
    np.testing.assert_allclose(mistakes, expected["exact_float64"]["cv_mistakes"])


def test_a_real_table_needs_no_options(run, patients):
    outcome = run("fit patients.csv")
    assert float(re.match(r"Nested CV error +([\d.]+)% \(95% interval", outcome.out)[1]) < 3
    for said in (
        "outcome, for classification into 2 classes (ill, well)",
        "id: left out (identifier)",
        "weight: number, standardised, gaps get the mean",
        "ward: category",
        "admitted: date",
        "optimistic",
    ):
        assert said in outcome.out
    assert mercer.io.load("patients.mercer").predict(patients).tolist() == patients.outcome.tolist()


def test_predict_matches_columns_by_name_and_keeps_every_row_in_order(run, patients):
    run("fit patients.csv", QUICK)
    new = patients[["ward", "admitted", "weight", "dose"]][::-1].rename(columns=str.title).assign(note="x")
    new.iloc[0, 0] = "annex"
    new.to_csv("new.csv", index=False, sep=";")
    got = table(outcome := run("predict patients.mercer new.csv --proba"))
    assert "match no category: 'annex'." in outcome.err
    assert list(got) == ["prediction", "probability_ill", "probability_well"]
    assert got.prediction[1:].tolist() == patients.outcome[::-1][1:].tolist()
    assert ((got.probability_well > 0.5) == (got.prediction == "well")).all()
    np.testing.assert_allclose(got.probability_ill + got.probability_well, 1)
    assert run("predict patients.mercer new.csv --json").json == {"prediction": got.prediction.tolist()}


def test_predict_streams_a_file_in_pieces(run, patients, monkeypatch):
    run("fit patients.csv", QUICK)
    sizes = []
    predict = SVC.predict
    monkeypatch.setattr(SVC, "predict", lambda self, X: sizes.append(len(X)) or predict(self, X))
    monkeypatch.setitem(mercer.io.read_chunks.__kwdefaults__, "chunk_bytes", 1000)
    run("predict patients.mercer patients.csv --out answers.csv")
    assert pd.read_csv("answers.csv").prediction.tolist() == patients.outcome.tolist()
    assert max(sizes) < 60


def test_evaluate_repeats_the_test_error_of_fit(run):
    X, y = load_iris(return_X_y=True)
    dump_svmlight_file(X[::2], y[::2], "train.svm")
    dump_svmlight_file(X[1::2], y[1::2], "test.svm")
    fitted = run("fit train.svm --test test.svm --json").json
    judged = run("evaluate train.mercer test.svm --json").json
    mistakes = (table(run("predict train.mercer test.svm")).prediction != y[1::2]).sum()
    assert fitted["test_error"] == judged["test_error"] == mistakes / 75 < 0.1
    assert np.trace(judged["confusion"]["predicted_by_true"]) == 75 - mistakes


def test_a_quantity_is_regressed(run, patients):
    got = run("fit patients.csv --target dose --drop id --drop weight --test-size 0.25 --json").json
    assert (got["task"], got["metric"], got["n_samples"]) == ("regression", "rmse", 90)
    assert got["test_error"] < got["baseline_error"] / 2
    assert "--proba needs a classifier" in run("predict patients.mercer patients.csv --proba").failure


def test_a_filter_bank_takes_shifted_images(run):
    rng = np.random.default_rng(0)
    patterns, y = rng.normal(size=(2, 16, 20)), np.arange(20) % 2
    np.savez("train.npz", X=patterns[y] + rng.normal(size=(20, 16, 20)) / 4, y=y)
    np.save("shifted.npy", np.roll(patterns, (3, 5), axis=(1, 2)))
    assert run("fit train.npz --model filter --json").json["error"] == 0
    assert table(run("predict train.mercer shifted.npy")).prediction.tolist() == [0, 1]


def test_a_model_saved_from_python_predicts_and_is_evaluated(run):
    iris = load_iris(as_frame=True).frame
    X, y = iris.iloc[:, :4], iris.target
    model = make_pipeline(StandardScaler(), SVC()).fit(X, y)
    mercer.io.save(model, "iris.mercer")
    iris.iloc[:, [3, 1, 2, 0, 4]].to_csv("iris.csv", index=False)
    assert table(run("predict iris.mercer iris.csv")).prediction.tolist() == model.predict(X).tolist()
    assert run("evaluate iris.mercer iris.csv --json").json["error"] == pytest.approx(1 - model.score(X, y))


def test_a_model_tuned_in_python_predicts(run, patients):
    tuning = tune(patients.drop(columns="outcome"), patients.outcome, estimate="none")
    mercer.io.save(tuning.model, "model")
    assert table(run("predict model patients.csv")).prediction.tolist() == patients.outcome.tolist()
    assert run("evaluate model patients.csv --json").json["error"] == 0


def test_labels_stay_text_in_a_spreadsheet(run):
    labels = ["=1+1", "@a", "-", "<b>", "-2"]
    pd.DataFrame({"x": np.arange(50) // 10, "label": np.repeat(labels, 10)}).to_csv("odd.csv", index=False)
    run("fit odd.csv --estimate none")
    assert run("predict odd.mercer odd.csv").out.split()[1::10] == ["'=1+1", "'@a", "-", "<b>", "-2"]
    assert run("predict odd.mercer odd.csv --json").json["prediction"][::10] == labels


def test_a_checkpoint_spares_finished_work(run, patients, monkeypatch):
    first = run("fit patients.csv --checkpoint work --estimate hold-out --json").json
    for method in ("score", "refit"):
        monkeypatch.setattr(Job, method, lambda *_: pytest.fail("a finished cell was run again"))
    assert run("fit patients.csv --checkpoint work --estimate hold-out --json").json == first


def test_a_cluster_gives_the_same_result(run, patients):
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", protocol="tcp", **settings) as cluster:
        shared = run("fit patients.csv --json", QUICK, "--scheduler", cluster.scheduler_address).json
        assert cluster.scheduler.n_tasks
    assert shared == run("fit patients.csv --json --jobs 1", QUICK).json


def test_the_memory_budget_reaches_the_model(run, patients):
    run("fit patients.csv --cache-size 64", QUICK)
    assert mercer.io.load("patients.mercer").pipeline[-1].cache_size == 64


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit patients.csv --out patients.csv", "is an input"),
        ("fit patients.csv --report ./link.csv", "is an input"),
        ("fit patients.csv --report patients.mercer", "two outputs"),
        ("fit patients.csv --out nowhere/model", "there is no folder"),
        ("fit patients.csv --target result", "--target"),
        ("fit patients.csv --target id --task classification", "two classes of at least 3 rows"),
        ("fit patients.csv --grid C=-1", "'C' parameter"),
        ("fit patients.csv --grid C", "NAME=VALUES"),
        ("fit patients.csv --model ridge --kernel rbf", "not for 'ridge'"),
        ("fit patients.csv --folds 1", "See: mercer fit --help"),
        ("fit absent.csv", "no such file"),
        ("predict patients.csv patients.csv", "not a Mercer model"),
        ("predict absent.mercer patients.csv", "absent.mercer: No such file"),
        ("predict patients.mercer patients.csv --out patients.mercer", "is an input"),
        ("pca patients.csv --out patients.csv", "is an input"),
    ],
)
def test_a_failure_names_its_cause_and_changes_no_file(run, patients, arguments, cause):
    Path("patients.mercer").write_text("an earlier model")
    os.link("patients.csv", "link.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in run(arguments).failure
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_ctrl_c_leaves_the_old_model(run, patients, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    Path("patients.mercer").write_text("an earlier model")
    monkeypatch.setattr(SVC, "fit", interrupt)
    assert run("fit patients.csv", QUICK).status == 130
    assert Path("patients.mercer").read_text() == "an earlier model"


def test_a_warning_is_given_once(run, patients):
    assert run("fit patients.csv --kernel sigmoid", QUICK).err.count("warning: The kernel is not positive") == 1


def test_grid_syntax():
    assert parse_grid(["C=2^-1..2^3:2,inf", "rank=1..3", "class_weight=balanced,None", "C=0.5,1e3"]) == {
        "C": [0.5, 2, 8, np.inf, 1000],
        "rank": [1, 2, 3],
        "class_weight": ["balanced", None],
    }
    for wrong in (
        "C=3..1",
        "C=1..99999999999999999999999",
        "C=2^1..3^2",
        "C=10^999",
        "C=1,,2",
        "C=1,gamma=2",
    ):
        with pytest.raises(ValueError, match="--grid"):
            parse_grid([wrong])


def test_every_reading_option_is_a_flag():
    assert set(options._READING) == {field.name for field in fields(mercer.io.ReadOptions)}


def test_help_loads_no_numerical_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mercer", "fit", "--help"],
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0 and "Tune and train" in done.stdout
    assert "numpy" not in done.stderr


def test_a_failed_hard_margin_names_rows_of_the_file(run):
    x = np.arange(16.0)
    x[15] = x[7]
    pd.DataFrame({"x": x + 0.5, "label": np.where(np.arange(16) < 8, "a", "b")}).to_csv("it.csv", index=False)
    message = run("fit it.csv --grid C=inf --grid gamma=300").failure
    first, second = (listed.split(", ") for listed in re.findall(r"\[(.*?)\]", message))
    assert "8" in first and "16" in second


def test_a_units_row_of_dashes_gets_no_prediction(run, patients):
    assert run("fit patients.csv --estimate none").status == 0
    header, rows = patients.to_csv(index=False).split("\n", 1)
    Path("new.csv").write_text(f"{header}\n,-,,-,,\n{rows}")
    assert table(run("predict patients.mercer new.csv")).prediction.tolist() == patients.outcome.tolist()


@pytest.mark.parametrize(("codes", "option"), [(["AA", "Aa"], "--case keep"), (["1", "01"], "--text code")])
def test_spellings_that_the_user_keeps_apart_stay_apart(run, codes, option):
    answers = ["ill", "well"] * 20
    pd.DataFrame({"code": codes * 20, "outcome": answers}).to_csv("genes.csv", index=False)
    assert run("fit genes.csv --json", option).json["error"] == 0
    assert table(run("predict genes.mercer genes.csv")).prediction.tolist() == answers


def test_predictions_are_written_exactly_with_a_column_for_each_target(run, monkeypatch):
    monkeypatch.setattr("mercer.cli.table_formats._CELLS_AT_ONCE", 16)
    X = np.random.default_rng(0).normal(size=(30, 2))
    np.save("rows.npy", X)
    mercer.io.save(model := Ridge().fit(X, X * [1e-9, 1e20]), "two.mercer")
    header, *lines = run("predict two.mercer rows.npy").out.splitlines()
    assert header == "prediction_1,prediction_2"
    np.testing.assert_array_equal(np.loadtxt(lines, delimiter=","), model.predict(X))
    labels = np.array(['a "b"', "c,d", "e\nf"] * 10)
    mercer.io.save(model := SVC(C=1e4).fit(X, labels), "words.mercer")
    assert table(run("predict words.mercer rows.npy")).prediction.tolist() == model.predict(X).tolist()


def test_long_labels_and_float_labels_are_written_as_they_are(run):
    np.save("rows.npy", np.tile([[-1.0], [1.0]], (20_000, 1)))
    for labels in (["a" * 500, "b" * 500], [1.0, 12345678901.0], np.array([1, 2], ">i4")):
        mercer.io.save(SVC().fit([[-1], [1]], labels), "two.mercer")
        assert run("predict two.mercer rows.npy").out.splitlines()[1:] == list(map(str, labels)) * 20_000


@pytest.mark.parametrize("kernel", ["matern", "chi2", "intersection", "minmax", "tanimoto"])
def test_each_fields_kernel_from_a_file_to_a_report(run, kernel):
    y = np.arange(90) % 2
    counts = pd.DataFrame(np.random.default_rng(0).poisson(np.array([[6, 1, 3, 0.2], [1, 6, 3, 0.2]])[y])).add_prefix(
        "n"
    )
    counts.assign(label=y).to_csv("counts.csv", index=False)
    assert run(f"fit counts.csv --kernel {kernel} --report counts.html --json").json["error"] < 0.1
    assert (table(run("predict counts.mercer counts.csv")).prediction == y).mean() > 0.9
    if kernel == "chi2":
        counts.assign(day=pd.date_range("2020-01-01", periods=90), label=y).to_csv("dated.csv", index=False)
        assert "'day' holds dates" in run("fit dated.csv --kernel chi2").failure


def test_a_wild_target_is_pointed_out_and_a_quantity_has_no_positive_class(run):
    dose = np.random.default_rng(0).normal(size=80).round(3)
    pd.DataFrame({"dose": dose, "cost": np.r_[999, 3 * dose[1:]]}).to_csv("costs.csv", index=False)
    assert "left out 1 of the held-out rows" in run("fit costs.csv --estimate none").out
    assert "SVR with the RBF kernel" in run("evaluate costs.mercer costs.csv").out
    assert "target is a quantity" in run("evaluate costs.mercer costs.csv --positive 1").failure
