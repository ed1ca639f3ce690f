import copy
import functools
import io
import json
import os
import pickle
import runpy
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import sklearn.svm
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays, scalar_dtypes
from sklearn import metrics, model_selection
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, StandardScaler

from mercer import bayes, decomposition, filters, kernels
from mercer._contract.private import OUTPUT_SETTINGS
from mercer.io import ModelFileError, atomic_write, load, load_metadata, model_file, registry, save
from mercer.linear_model import Ridge, RidgeClassifier
from mercer.model_selection import GridSearchCV
from mercer.svm import SVC, SVR

WRITER = runpy.run_path(str(Path(__file__).with_name("write_model_files.py")))
EXAMPLES, FOLDER, X, LABELS, answers = (WRITER[name] for name in ("EXAMPLES", "FOLDER", "X", "LABELS", "answers"))
IMAGES = WRITER["IMAGES"]


@functools.cache
def example(name):
    return EXAMPLES[name]()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.mercer"


@pytest.fixture
def round_trip(path):
    return lambda model: save(model, path) or load(path)


def assert_same(loaded, original):
    assert type(loaded) is type(original)
    if isinstance(original, BaseEstimator):
        assert_same(vars(loaded), vars(original))
    elif isinstance(original, dict):
        assert loaded.keys() == original.keys()
        assert_same([loaded[key] for key in original], list(original.values()))
    elif isinstance(original, list | tuple):
        for pair in zip(loaded, original, strict=True):
            assert_same(*pair)
    elif scipy.sparse.issparse(original):
        assert_same(loaded.toarray(), original.toarray())
    elif isinstance(original, np.ndarray) and original.dtype == object:
        assert_same(loaded.tolist(), original.tolist())
    elif isinstance(original, np.ndarray | float):
        np.testing.assert_array_equal(loaded, original, strict=True)
    else:
        assert repr(loaded).split(" at 0x")[0] == repr(original).split(" at 0x")[0]


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_public_model_comes_back_whole(round_trip, name):
    model, rows = example(name)
    said = answers(model, rows)
    loaded = round_trip(model)
    assert said
    assert_same(loaded, model)
    assert_same(answers(loaded, rows), said)
    if isinstance(model, BaseEstimator):
        assert repr(round_trip(clone(model))).split(" at 0x")[0] == repr(clone(model)).split(" at 0x")[0]


def test_the_current_version_has_a_file_of_every_model():
    files = {path.stem for path in (FOLDER / f"version-{model_file.VERSION}").iterdir()}
    assert files >= set(EXAMPLES), "Run tests/io/write_model_files.py"


def attribute_names(value):
    if isinstance(value, list | tuple):
        return set().union(*map(attribute_names, value))
    if not isinstance(value, BaseEstimator):
        return set()
    own = {(type(value).__name__, name) for name in vars(value) if name != OUTPUT_SETTINGS}
    own = {pair for pair in own if getattr(type(value), pair[1], ...) is not None}  # the class stands in with None
    return own | attribute_names(list(vars(value).values()))


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*/*.mercer")), ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_files_of_every_version_open_whole_and_answer_as_they_did(file):
    fresh, rows = example(file.stem)
    model = load(file)
    assert attribute_names(model) >= attribute_names(fresh), "A new fitted attribute needs a migration."
    said = answers(model, rows)
    for method, expected in load_metadata(file).items():
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(said[method], expected, rtol=1e-4, atol=1e-5)
        else:
            assert said[method].tolist() == expected


def test_every_listed_class_is_exported_by_its_package():
    for name in (f"mercer.{package}.{short}" for package, names in registry.CLASSES.items() for short in names.split()):
        assert registry.name_of(registry.class_called(name)) == name


def test_a_pca_can_go_on_learning_after_it_is_loaded(round_trip):
    model = decomposition.PCA(2).partial_fit(X[:12])
    assert_same(round_trip(model).partial_fit(X[12:]).components_, model.partial_fit(X[12:]).components_)


def test_a_parameter_that_this_scikit_learn_lacks_is_dropped_only_where_it_does_nothing(path, monkeypatch):
    def without_clip(self, *, copy=True):
        self.copy = copy

    for clip in (False, True):
        monkeypatch.setattr(MaxAbsScaler, "get_params", lambda self, deep, clip=clip: {"copy": False, "clip": clip})
        save(MaxAbsScaler(), path.with_stem(str(clip)))
    monkeypatch.setattr(MaxAbsScaler, "__init__", without_clip)
    assert vars(load(path.with_stem("False"))) == {"copy": False}
    with pytest.raises(ModelFileError, match="MaxAbsScaler uses clip, which needs a newer scikit-learn"):
        load(path.with_stem("True"))


def test_a_file_holds_only_public_names():
    for file in FOLDER.glob("*/*.mercer"):
        if file.stem == "pipeline-steps":  # scikit-learn's encoders keep their state in private attributes
            continue
        document = zipfile.ZipFile(file).read("model.json").decode()
        assert '"_' not in document and "._" not in document, file


leaves = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | arrays(scalar_dtypes(), (2, 1))
)


@given(
    st.recursive(
        leaves,
        lambda part: st.lists(part) | st.tuples(part) | st.dictionaries(st.integers() | st.text(), part),
        max_leaves=8,
    )
)
def test_any_tree_of_plain_values_comes_back(tmp_path_factory, value):
    save(value, path := tmp_path_factory.mktemp("model") / "m")
    assert_same(load(path), value)


@pytest.mark.parametrize("name", registry.SPLITTERS)
def test_splitters(round_trip, name):
    arguments = {"LeavePOut": [2], "LeavePGroupsOut": [2], "PredefinedSplit": [[0, 1]]}.get(name, [])
    splitter = getattr(model_selection, name)(*arguments)
    assert_same(round_trip(splitter), splitter)


def test_a_search_keeps_its_scorers_and_leaves_its_surroundings(round_trip, tmp_path):
    scoring = {
        "auc": "accuracy",
        "f2": metrics.make_scorer(metrics.fbeta_score, beta=2, average="macro", pos_label=None),
    }
    grid = [{"alpha": np.array([0.1, 100])}, {"fit_intercept": [False]}]
    search = GridSearchCV(RidgeClassifier(), grid, scoring=scoring, refit="f2", cv=2, progress=lambda *_: None)
    loaded = round_trip(search.set_params(checkpoint=tmp_path / "work").fit(X, LABELS))
    assert loaded.score(X, LABELS[::-1]) == search.score(X, LABELS[::-1])
    pd.testing.assert_frame_equal(pd.DataFrame(loaded.cv_results_), pd.DataFrame(search.cv_results_))
    assert (loaded.progress, loaded.checkpoint) == (None, None)


def test_column_names_output_type_and_random_state(round_trip):
    table = pd.DataFrame(X, columns=["<b>", "=1+1", "é"])
    scaler = StandardScaler().set_output(transform="pandas").fit(table)
    pd.testing.assert_frame_equal(round_trip(scaler).transform(table), scaler.transform(table))
    for random in (np.random.RandomState(1), np.random.default_rng(1)):
        assert round_trip(random).normal() == random.normal()


def test_densities(round_trip):
    stats = scipy.stats
    line = [
        stats.Normal(mu=1, sigma=2),
        stats.Normal(),
        stats.Uniform(a=0, b=3),
        stats.gaussian_kde(X[:, 0]),
        stats.norm,
    ]
    plane = [stats.multivariate_t([0, 1], df=3), bayes.UniformPolygon([[0, 0], [3, 0], [0, 3]])]
    for rule, points in ((bayes.BayesRule(line), X[:, 0]), (bayes.BayesRule(plane), X[:, :2])):
        np.testing.assert_allclose(round_trip(rule).predict_proba(points), rule.predict_proba(points))


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (SVC(kernel=lambda A, B: A @ B.T), r"SVC\.kernel is a Python function"),
        (kernels.RBF() + kernels.FeatureMap(np.square), r"Sum\.right\.\w+ is a Python function \(square\)"),
        (
            GridSearchCV(SVC(), {}, scoring=metrics.make_scorer(lambda a, b: 0)),
            "metric of .* Python function",
        ),
        (GridSearchCV(SVC(), {}, cv=(split for split in ())), "Give a list"),
        (make_pipeline(FunctionTransformer(np.save), SVC()), r"func is a Python function \(save\)"),
        (sklearn.svm.SVC(), r"sklearn\.svm\.SVC, which cannot be saved"),
        (type("SVC", (SVC,), {})(), "cannot be saved"),
    ],
)
def test_what_holds_code_is_refused_and_the_old_file_stays(path, model, reason):
    path.write_text("old")
    with pytest.raises(ModelFileError, match=reason):
        save(model, path)
    assert path.read_text() == "old"


def test_metadata(path):
    save(Ridge(), path, {"names": ["é"], "n": np.int64(3)})
    assert load_metadata(path) == {"names": ["é"], "n": 3}
    with pytest.raises(ModelFileError, match="not plain JSON"):
        save(Ridge(), path, {"when": object()})


def rewrite(path, change=lambda document: None, **members):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    change(document := json.loads(parts["model.json"]))
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (parts | {"model.json": json.dumps(document)} | members).items():
            archive.writestr(name, content)


def test_truncated_flipped_foreign_and_newer_files(path):
    save(model := Ridge().fit(X, X[:, 0] ** 2), path)
    whole = path.read_bytes()
    for length in range(2, len(whole), 41):
        path.write_bytes(whole[:length])
        with pytest.raises(ModelFileError, match="truncated"):
            load(path)
    path.write_bytes(whole.replace(model.coef_.tobytes(), (2 * model.coef_).tobytes()))
    with pytest.raises(ModelFileError, match="damaged"):
        load(path)
    np.savez(other := io.BytesIO(), X=X)
    for content in (pickle.dumps(model), b"a,b\n1,2\n", other.getvalue()):
        path.write_bytes(content)
        with pytest.raises(ModelFileError, match="not a Mercer model"):
            load(path)
    path.write_bytes(whole)
    rewrite(path, lambda document: document.update(version=model_file.VERSION + 1))
    with pytest.raises(ModelFileError, match="newer Mercer"):
        load(path)


@pytest.mark.parametrize(
    "node",
    [
        *(
            {"type": "object", "class": name, "parameters": {}}
            for name in ("pathlib.Path", "mercer.io.Dataset", "mercer.svm.BaseEstimator", "sklearn.svm.SVC")
        ),
        {"type": "object", "class": "mercer.svm.SVC", "parameters": {}, "attributes": {"predict": 1}},
        {"type": "object", "class": "sklearn.pipeline.Pipeline", "parameters": {"steps": [], "memory": "."}},
        {"type": "distribution", "name": "describe", "arguments": [], "keywords": {}},
        {"type": "scorer", "metric": "get_scorer", "keywords": {}},
        {"type": "sparse", "class": "load_npz"},
        {"type": "named", "name": "numpy.save"},
        {"type": "function"},
    ],
)
def test_only_listed_things_are_constructed(path, node):
    save(None, path)
    rewrite(path, lambda document: document.update(model=node))
    with pytest.raises(ModelFileError, match=r"The file (holds|sets|would)"):
        load(path)


def test_pickled_or_oversized_arrays_are_not_read(path):
    np.save(pickled := io.BytesIO(), np.array([{}]))
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(huge := io.BytesIO(), header)
    for content in (pickled, huge):
        save(X, path)
        rewrite(path, **{"arrays/0.npy": content.getvalue()})
        with pytest.raises(ModelFileError, match="damaged"):
            load(path)


def test_an_interrupted_write_leaves_the_old_file_alone(path):
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path, "w") as stream:
        stream.write("new")
        raise KeyboardInterrupt
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])
    with pytest.raises(FileNotFoundError, match=r"absent.+model'"):
        save(None, path.parent / "absent" / "model")


@pytest.mark.skipif(os.name != "posix", reason="links and permissions differ")
def test_a_link_and_permissions_survive_a_write(path):
    path.touch(0o600)
    (link := path.with_name("link")).symlink_to(path)
    with atomic_write(link, "w") as stream:
        stream.write("é")
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (True, "é".encode(), 0o600)


def edits(model):
    """For each attribute in turn, each way to lose or repeat an entry along one of its axes."""
    yield "n_features_in_", model.n_features_in_ + 1
    for name, value in vars(model).copy().items():
        if isinstance(value, list) and name.endswith("_"):
            yield name, value[1:]
        for axis, length in enumerate(value.shape if isinstance(value, np.ndarray) and value.size else ()):
            yield from ((name, value.take(np.arange(length + change) % length, axis)) for change in (-1, 1))


# With a centre or a component more or less, a KMeans or a PCA is another sound model.
@pytest.mark.parametrize("name", [name for name in EXAMPLES if not name.endswith((".KMeans", ".PCA"))])
def test_a_file_with_an_array_of_the_wrong_length_is_refused_or_answers_as_before(path, name):
    model, rows = example(name)
    said = {method: answer for method, answer in answers(model, rows).items() if not method.endswith("_")}
    for attribute, value in edits(model) if "n_features_in_" in vars(model) else ():
        setattr(edited := copy.copy(model), attribute, value)
        save(edited, path)
        try:
            loaded = load(path)
        except ModelFileError as error:
            assert "damaged" in str(error)
        else:
            assert_same({method: getattr(loaded, method)(rows[:3]) for method in said}, said)


def test_counts_of_support_vectors_must_add_up(round_trip):
    model = SVC().fit(X, LABELS)
    model.n_support_ = model.n_support_ + np.array([-100, 100, 0], np.int32)
    with pytest.raises(ModelFileError, match="do not fit its classes"):
        round_trip(model)


@pytest.mark.parametrize(
    ("model", "rows", "y"),
    [
        (SVC(kernel="precomputed"), X @ X.T, LABELS),
        (SVC(kernel="linear", probability=True), scipy.sparse.csr_array(X), LABELS),
        (SVC(class_weight={"ant": 0}), X, LABELS),
        (SVR(epsilon=100), X, X[:, 0]),
        (SVR(kernel="linear"), X, X[:, 0]),
        (Ridge(), X, X[:, :1]),
        (Ridge(fit_intercept=False), X, X[:, :2]),
        (RidgeClassifier(), X, LABELS == "ant"),
        (RidgeClassifier(), X, np.zeros(24)),
        (RidgeClassifier(), X, (X[:, :2] > 0).astype(int)),
        (decomposition.PCA(0), X, None),
        (decomposition.PCA(2), IMAGES, None),
        (decomposition.RobustPCA(), IMAGES, None),
        (decomposition.FukunagaKoontz(2), IMAGES, [0, 1] * 3),
        (decomposition.KernelPCA(2, kernel="precomputed"), X @ X.T, None),
        (decomposition.KernelPCA(2, kernel="rbf", fit_inverse_transform=True), IMAGES, None),
        (bayes.GaussianBayes(covariance="shared"), np.c_[X, np.ones(24)], LABELS == "ant"),
        (bayes.GaussianBayes(covariance="separate"), np.c_[np.tile(X, 9), np.ones(24)], LABELS),
        (filters.FilterBank(), np.stack([IMAGES] * 3, axis=-1), [0, 1] * 3),
        (filters.FilterBank(), IMAGES.reshape(6, -1), [0, 1] * 3),
        (filters.FilterBank(), IMAGES, [0] * 6),
    ],
    ids=lambda value: type(value).__name__,
)
def test_unusual_shapes_of_sound_models_load(round_trip, model, rows, y):
    assert_same(round_trip(model.fit(rows, y)), model)


def test_stale_and_trimmed_arrays_do_not_make_a_file_damaged(round_trip):
    trimmed = decomposition.PCA(3).fit(X)
    trimmed.components_ = trimmed.components_[:2]
    refitted = decomposition.KernelPCA(3, kernel="rbf").fit(X)
    refitted.X_transformed_fit_, refitted.dual_coef_ = np.ones((5, 2)), np.ones((5, 7))
    for model in (trimmed, refitted):
        assert_same(round_trip(model).transform(X), model.transform(X))
    assert not hasattr(refitted.fit(X), "dual_coef_")
