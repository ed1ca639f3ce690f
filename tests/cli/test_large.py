import tempfile

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import Pipeline

from mercer import io
from mercer.cli import large
from mercer.kernel_ridge import KernelRidgeClassifier, LearnedMetricClassifier, LearnedMetricRegressor
from mercer.svm import SVC
from mercer.tuning import Average, TunedModel, automatic, streaming
from mercer.tuning.candidates import solved

N = 3000


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(n, 2)).round(4), columns=["a", "b"])
    return rows.assign(label=np.where(np.sin(2 * rows.a) + rows.b + rng.normal(0, 0.3, n) > 0, "yes", "no"))


@pytest.fixture(autouse=True)
def little_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(large, "memory_budget", lambda: 60_000)
    monkeypatch.setattr(streaming, "CENTRES", 100)
    (spool := tmp_path / "spool").mkdir()
    monkeypatch.setenv("TMPDIR", str(spool))
    monkeypatch.setattr(tempfile, "tempdir", str(spool))
    yield
    assert not list(spool.iterdir())


def test_a_streamed_fit_is_as_good_as_one_in_memory_and_says_what_it_did(run, monkeypatch):
    table(N).to_csv("big.csv.gz", index=False)
    table(2000, 1).to_csv("test.csv", index=False)
    streamed = run("fit big.csv.gz --test test.csv --json --out big.mercer").json
    assert streamed["n_samples"] == N and any("3,000 rows were streamed" in note for note in streamed["notes"])
    assert run("evaluate big.mercer test.csv --json").json["error"] == streamed["error"]
    monkeypatch.setattr(large, "memory_budget", lambda: 1 << 30)
    whole = run("fit big.csv.gz --test test.csv --json --grid C=10 --grid gamma=0.5").json
    assert streamed["error"] < whole["error"] + 0.01 and not any("streamed" in note for note in whole["notes"])


def test_a_streamed_fit_does_not_offer_the_exact_fit_that_it_refuses(run, monkeypatch):
    for name, value in {"AFFORDABLE": 0, "JUDGED_ROWS": 100, "MOST_KINDS": 1}.items():
        monkeypatch.setattr(automatic, name, value)
    table(N).to_csv("big.csv", index=False)
    said = run("fit big.csv --estimate none").out
    assert "Ways to fit" in said and "were streamed" in said and "--exact" not in said


@pytest.mark.parametrize("option", ["--exact", "--model ridge", "--kernel linear", "--test-size 0.2"])
def test_what_cannot_stream_is_refused_by_name(run, option):
    table(N).to_parquet("big.parquet")
    failure = run("fit big.parquet", option).failure
    assert (
        "about 3,000 rows" in failure and f"not with {option.removesuffix(' 0.2').removesuffix(' linear')}." in failure
    )


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_sample_of_a_sorted_file_knows_what_only_its_end_shows(tmp_path, suffix):
    rows, late = table(N), np.arange(N) >= 2000
    rows.insert(0, "row", np.arange(N))
    rows.insert(1, "ward", np.where(late, "south", "north"))
    rows.insert(2, "dose", np.where(late, 1.5, np.nan))
    rows.loc[[2500, 2900], "label"], rows.loc[1000:1499, "label"] = "rare", None
    getattr(rows, f"to_{suffix}")(path := tmp_path / f"big.{suffix}", index=False)
    opened = large.open_if_large(path, {"drop": ["row"]}, None)
    sample, whole = opened.draw_sample(0), io.read(path, labelled=True, drop=["row"])
    drawn = np.array(sample.aside["row"], int)
    assert opened.n_rows == 2500 and len(drawn) < 300 and (np.diff(drawn) > 0).all() and {2500, 2900} < set(drawn)
    assert abs(late[drawn].mean() - 0.4) < 0.12
    assert sample.layout == whole.layout and set(sample.notes) == set(whole.notes)
    at = np.array(whole.aside["row"], int).searchsorted(drawn)
    pd.testing.assert_frame_equal(sample.features, whole.features.iloc[at].reset_index(drop=True))
    assert (sample.target == whole.target[at]).all()


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_each_part_is_what_a_fit_in_memory_gives(n_classes):
    X = table(1500)[["a", "b"]].to_numpy()
    y = np.sin(2 * X[:, 0]) + X[:, 1] + np.random.default_rng(1).normal(0, 0.3, len(X))
    y = np.digitize(y, [0, 1][: n_classes - 1]) if n_classes else y
    kind = LearnedMetricClassifier if n_classes else LearnedMetricRegressor
    parts = [kind(n_steps=2, n_centres=40), kind(n_steps=2, cell_size=200)]
    parts += [KernelRidgeClassifier(kernel="rbf", n_centres=40, random_state=0)] * bool(n_classes)
    parts = [part.fit(X[:300], y[:300]) for part in parts]
    stream = streaming.Stream(
        lambda _: zip(np.split(X, 5), np.split(y, 5), strict=True), lambda size, _: (X[:size], y[:size]), len(y), 700
    )
    tuned = TunedModel(Pipeline([("model", Average.of_fitted(parts, [0.5] * len(parts)))]))
    model, counts = streaming.learn_from(stream, tuned, 300, lambda *_: None)
    assert counts == [1500, 700, 1500][: len(parts)]
    answer = "decision_function" if n_classes else "predict"
    for before, after, count in zip(parts, model.pipeline[-1].estimators_, counts, strict=True):
        expected = getattr(solved(before, X[:count], y[:count]), answer)(X)
        assert abs(getattr(after, answer)(X) - expected).mean() < (0.03 if n_classes == 2 else 1e-3)


def test_an_interrupted_fit_leaves_no_file():
    def batches():
        yield np.eye(2), np.ones((2, 1)), np.ones(2)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        streaming._fit_from_disk(None, batches())


def test_an_exact_svm_among_the_parts_moves_into_cells():
    rows = table(900)
    X, y = rows[["a", "b"]].to_numpy(), rows.label.to_numpy(str)
    part = TunedModel(Pipeline([("model", SVC(decision_function_shape="ovo"))])).fit(X[:100], y[:100])
    tuned = TunedModel(Pipeline([("model", Average.of_fitted([part], [1.0]))]))
    stream = streaming.Stream(None, lambda size, _: (X[:size], y[:size]), len(y), 500)
    model, counts = streaming.learn_from(stream, tuned, 100, lambda *_: None)
    assert counts == [500] and (model.predict(X) == SVC().fit(X[:500], y[:500]).predict(X)).all()
