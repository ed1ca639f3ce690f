from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_iris, load_sample_image, make_blobs
from sklearn.decomposition import PCA

from mercer import plot


def is_picture(path):
    return np.asarray(Image.open(path)).std() > 0


def test_pca_of_iris(run):
    iris = load_iris(as_frame=True)
    iris.frame.to_csv("iris.csv", index=False)
    got = run("pca iris.csv -k 0.99 --out scores.csv --plot pca.png --json").json
    np.testing.assert_allclose(np.cumsum(got["explained_variance_ratio"]), [0.924619, 0.977685, 0.994788], atol=1e-6)
    np.testing.assert_allclose(pd.read_csv("scores.csv"), PCA(3).fit_transform(iris.data), atol=1e-9)
    assert is_picture("pca.png")
    assert "2 of 4 hold 97.77%" in run("pca iris.csv").out
    assert "--scale" not in run("pca iris.csv").err
    (iris.frame * [1, 1000, 1, 1, 1]).to_csv("units.csv", index=False)
    assert "add --scale standard" in run("pca units.csv").err


def test_cluster_finds_planted_groups(run):
    X, y = make_blobs(90, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    table = pd.DataFrame(X, columns=["a", "b"])
    table.assign(label=y).to_csv("labelled.csv", index=False)
    got = run("cluster labelled.csv --plot groups.png --json").json
    assert (got["sizes"], got["error"], got["n_features"]) == ([30, 30, 30], 0, 2)
    assert is_picture("groups.png")
    table.to_csv("plain.csv", index=False)
    assert "--clusters" in run("cluster plain.csv").failure
    run("cluster plain.csv -k 3 --out groups.csv")
    assert len(set(zip(pd.read_csv("groups.csv").cluster, y, strict=True))) == 3


@pytest.mark.parametrize("shape", [(40, 120), (40, 10, 12)])
def test_separate_recovers_a_planted_low_rank(run, shape):
    rng = np.random.default_rng(0)
    low = (rng.normal(size=(40, 2)) @ rng.normal(size=(2, 120))).reshape(shape)
    np.save("clip.npy", low + 9 * (rng.random(shape) < 0.02))
    assert run("separate clip.npy --plot split.png --json").json["rank"] == 2
    np.testing.assert_allclose(np.load("clip-split.npz")["low_rank"], low, atol=1e-3)
    assert is_picture("split.png")


def test_deblur_recovers_a_signal(run):
    signal = np.random.default_rng(0).normal(size=12).repeat(10)
    np.savetxt("blurred.txt", np.convolve(signal, np.ones(5) / 5))
    np.savetxt("psf.txt", np.ones(5) / 5)
    for blur in ("--box 5", "--psf psf.txt"):
        assert run("deblur blurred.txt --method least_squares --plot it.png --json", blur).json["shape"] == [120]
        np.testing.assert_allclose(np.loadtxt("blurred-restored.csv"), signal, atol=1e-8)
    assert "one of --psf" in run("deblur blurred.txt").failure
    assert "at most the data's" in run("deblur blurred.txt --gaussian 1e9").failure


def test_deblur_sharpens_a_photograph_and_keeps_its_size(run):
    sharp = np.kron(np.random.default_rng(0).integers(40, 210, (6, 8, 3)), np.ones((8, 8, 1)))
    blurred = gaussian_filter(sharp, (1.5, 1.5, 0)).round()
    Image.fromarray(blurred.astype(np.uint8)).save("photo.png")
    assert run("deblur photo.png --gaussian 1.5 --plot both.png").status == 0
    assert "a grey matrix" in run("deblur photo.png --psf photo.png").failure
    restored = np.asarray(Image.open("photo-restored.png"), float)
    assert np.linalg.norm(restored - sharp) < 0.8 * np.linalg.norm(blurred - sharp)


def test_detect_finds_the_chosen_class_in_a_scene(run):
    rng = np.random.default_rng(0)
    patterns = rng.integers(30, 220, (2, 20, 24))
    for name, pattern in zip(("cat", "dog"), patterns, strict=True):
        Path("pets", name).mkdir(parents=True)
        for number in range(4):
            noisy = pattern + rng.integers(-9, 9, pattern.shape)
            Image.fromarray(noisy.astype(np.uint8)).save(f"pets/{name}/{number}.png")
    scene = rng.integers(30, 220, (100, 120))
    scene[10:30, 70:94], scene[60:80, 5:29] = patterns
    Image.fromarray(scene.astype(np.uint8)).save("scene.png")
    (box,) = run("detect pets scene.png --class dog --plot found.png --json").json["detections"]
    assert [box[key] for key in ("row", "column", "height", "width")] == [60, 5, 20, 24]
    assert run("detect pets/cat scene.png").out.splitlines()[1].startswith("10,70,20,24,")
    assert f"best place scores {box['score']:.1f}." in run("detect pets/dog scene.png --threshold 1e6").err
    assert "cat, dog; choose one with --class" in run("detect pets scene.png").failure
    assert "is an input" in run("detect pets scene.png --plot pets/cat/0.png").failure


def test_detect_takes_more_examples_than_they_span(run):
    rng = np.random.default_rng(0)
    pattern, scene = rng.normal(size=(6, 6)), rng.normal(size=(60, 60)) / 3
    scene[10:16, 30:36] += pattern
    np.save("examples.npy", pattern + rng.normal(size=(80, 6, 6)) / 5)
    np.save("scene.npy", scene)
    assert run("detect examples.npy scene.npy").out.splitlines()[1].startswith("10,30,6,6,")


def test_evaluate_counts_test_rows_in_the_clusters_that_training_labelled(run):
    X, y = make_blobs(90, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    table = pd.DataFrame(X, columns=["a", "b"])
    table.assign(label=np.array(["x", "y", "z"])[y]).to_csv("train.csv", index=False)
    table.assign(label=np.array(["x", "y", "x"])[y]).to_csv("test.csv", index=False)
    run("fit train.csv --model cluster --grid n_clusters=3")
    got = run("evaluate train.mercer test.csv --json").json["clusters"]
    counts = dict(zip(got["assigned"], got["cluster_by_true"], strict=True))
    assert counts == {"x": [30, 0, 0], "y": [0, 30, 0], "z": [30, 0, 0]}
    text = run("evaluate train.mercer test.csv").out
    assert "Assigned" in text and text.count("n = 90, errors = 30") == 2


def test_pca_tells_a_count_from_a_share_and_draws_every_eigenvalue(run, monkeypatch):
    np.save("iris.npy", load_iris().data)
    counts = [run("pca iris.npy --json -k", k).json["n_components"] for k in ("1", "1.0", "2.0", "0.99")]
    assert counts == [1, 4, 2, 3]
    assert "a whole number, or a share" in run("pca iris.npy -k many").failure
    drawn, spectrum = [], plot.spectrum
    monkeypatch.setattr(plot, "spectrum", lambda *given, **more: drawn.append(spectrum(*given, **more)))
    run("pca iris.npy -k 1 --plot it.png")
    np.testing.assert_allclose(drawn[0].lines[0].get_ydata(), PCA().fit(load_iris().data).explained_variance_)


def test_separate_describes_a_noisy_split_by_its_main_parts(run):
    rng = np.random.default_rng(0)
    low, outliers = rng.normal(size=(80, 2)) @ rng.normal(size=(2, 200)), 9.0 * (rng.random((80, 200)) < 0.02)
    np.save("noisy.npy", low + outliers + rng.normal(0, 0.01, low.shape))
    got = run("separate noisy.npy --json").json
    assert got["rank"] > 20 and got["sparse_share"] > 0.5
    assert (got["main_rank"], got["main_sparse_share"]) == (2, pytest.approx(0.9 * outliers.mean() / 9, rel=0.02))
    assert "rank 2 holds 99.9%" in run("separate noisy.npy").out
    np.save("zero.npy", 0 * low)
    assert run("separate zero.npy --json").json["main_rank"] == 0


@pytest.mark.parametrize("name", ["one.png", "one.npy"])
def test_detect_takes_one_image_as_its_example(run, name):
    scene = load_sample_image("china.jpg")[100:190, 100:200, 0]
    Image.fromarray(scene).save("scene.png")
    Image.fromarray(scene[10:35, 40:70]).save("one.png")
    np.save("one.npy", scene[10:35, 40:70])
    assert run("detect", name, "scene.png").out.splitlines()[1].startswith("10,40,25,30,")


def test_predict_gives_an_interval_on_request(run):
    x = np.linspace(0, 6, 120)
    pd.DataFrame({"x": x[np.arange(120) * 7 % 120], "y": np.sin(x[np.arange(120) * 7 % 120])}).to_csv(
        "a.csv", index=False
    )
    assert "kernel ridge" in run("fit a.csv").out
    run("predict a.mercer a.csv --interval 0.9 --out said.csv")
    said = pd.read_csv("said.csv")
    assert list(said) == ["prediction", "lower", "upper"] and (said.upper - said.lower).between(0, 0.1).all()
    assert "between 0 and 1" in run("predict a.mercer a.csv --interval 90").err


def test_a_blur_is_the_same_in_any_format_of_image(run):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(24, 24), dtype=np.uint8)).save("photo.gif")
    for suffix in ("png", "gif"):
        Image.fromarray(np.full((3, 3), 200, np.uint8)).save(f"blur.{suffix}")
        run(f"deblur photo.gif --psf blur.{suffix} --parameter 0.01 --out {suffix}.npy")
    assert np.array_equal(np.load("gif.npy"), np.load("png.npy"))
    assert run("deblur photo.gif --box 3 --json").json["out"] == "photo-restored.png"
