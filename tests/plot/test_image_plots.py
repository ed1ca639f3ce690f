from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_iris
from sklearn.decomposition import PCA

from mercer import decomposition, plot
from mercer.filters import MOSSE

IMAGES = np.random.default_rng(0).random((6, 4, 5))


def shown(axes):
    return np.array([panel.images[0].get_array() for panel in np.ravel(axes)])


@pytest.mark.parametrize(("order", "letter"), [("C", "C"), ("F", "F"), ("rows", "C"), ("columns", "F")])
def test_reshaping_inverts_the_flattening(ax, order, letter):
    rows = np.array([image.ravel(letter) for image in IMAGES])
    assert_array_equal(shown(plot.image_grid(rows, (4, 5), order=order, ax=ax)), IMAGES)


def test_colour_bytes_are_scaled(ax):
    image = np.array([[[0, 51, 255]]], np.uint8)
    assert_allclose(shown(plot.image_grid([image], ax=ax)).ravel(), [0, 0.2, 1])


@pytest.mark.parametrize(
    ("images", "options", "cause"),
    [
        (np.ones((2, 20)), {}, "Give shape"),
        (np.ones((2, 20)), {"shape": (3, 3)}, "does not fill"),
        (np.ones((500, 4)), {}, "1 to 400"),
        (IMAGES, {"order": "matlab"}, "order must be one of"),
        (IMAGES, {"captions": ["a"]}, "1 captions"),
    ],
)
def test_bad_images_are_named(ax, images, options, cause):
    with pytest.raises(ValueError, match=cause):
        plot.image_grid(images, ax=ax, **options)


def test_eigenimages_are_the_mean_and_nineteen_components(ax):
    pca = PCA().fit(load_digits().data)
    axes = plot.eigenimages(pca, ax=ax)
    assert axes[0].get_subplotspec().get_geometry()[:2] == (4, 5)
    assert_array_equal(shown(axes).reshape(20, 64), [pca.mean_, *pca.components_[:19]])


def test_the_spectrum_sums_to_the_trace(ax, drawn):
    X = load_iris().data
    plot.spectrum(PCA().fit(np.c_[X, np.ones(150)]), ax=ax)
    assert ax.get_yscale() == "log"
    assert drawn(ax, "Eigenvalues (and 1").get_ydata().sum() == pytest.approx(np.cov(X.T).trace())
    assert [drawn(ax, share).get_xdata()[0] for share in ("95%", "99%")] == [2, 3]


@pytest.mark.parametrize("shape", [None, (4, 5)])
def test_robust_split_of_a_clip(ax, shape):
    frames = IMAGES.reshape(6, -1) if shape else IMAGES
    axes = plot.robust_split(SimpleNamespace(low_rank_=frames, sparse_=-3 * frames), shape, frames=[2], ax=ax)
    assert_allclose(shown(axes), [-2 * IMAGES[2], IMAGES[2], -3 * IMAGES[2]])


def test_robust_split_of_a_matrix(ax):
    axes = plot.robust_split(SimpleNamespace(low_rank_=IMAGES[0], sparse_=IMAGES[1]), ax=ax)
    assert_allclose(shown(axes), [IMAGES[0] + IMAGES[1], *IMAGES[:2]])


@pytest.mark.parametrize(("circular", "peak"), [(False, [6, 1]), (True, [-1, 1])])
def test_the_correlation_peak_is_marked(ax, drawn, circular, peak):
    plane = np.zeros((6, 7))
    plane[1, 6] = 1
    plot.correlation_plane(plane, circular=circular, ax=ax)
    assert drawn(ax, "Peak 1 ").get_xydata().tolist() == [peak]


def test_a_full_convolution_is_aligned_with_its_signal(ax, drawn):
    spike = np.eye(9)[4]
    plot.signals(np.convolve(spike, [1, 2, 3, 2, 1]), 0.9 * spike, spike, ax=ax)
    at, values = drawn(ax, "Observed").get_data()
    assert at[values.argmax()] == 4
    assert drawn(ax, "Restored").get_label() == "Restored, error 10.0%"


def test_an_uncentred_pca_has_no_mean_to_draw(ax):
    pca = decomposition.PCA(centre=False).fit(IMAGES)
    axes = plot.eigenimages(pca, n_images=4, ax=ax)
    assert_array_equal(shown(axes), pca.components_[:4])
    assert axes[0].get_title().startswith("1: ")


def test_a_partial_spectrum_says_so(ax, drawn):
    plot.spectrum(PCA(2).fit(load_iris().data), kept=1, ax=ax)
    assert drawn(ax, "The first").get_label() == "The first 2 eigenvalues, 97.8% of the total"
    assert drawn(ax, "Kept").get_width() == 1


def test_a_wild_restoration_neither_sets_the_scale_nor_hides_the_others(ax, drawn):
    truth = np.repeat([0.0, 1.0], 50)
    plot.signals(truth, {"Wild": 1e6 * np.cos(np.arange(100)), "Tall": 2 * truth}, ax=ax)
    assert_allclose(ax.get_ylim(), [-0.1, 2.1])
    assert drawn(ax, "Wild").get_zorder() < drawn(ax, "Tall").get_zorder()
    assert "Wild" in [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("shape", [(200,), (20, 30), (20, 30, 3), (20, 30, 5)])
def test_detections_are_boxed(ax, shape):
    pattern = np.random.default_rng(0).normal(size=shape)
    scene = np.pad(pattern, [(40, 9), (15, 9), (0, 0)][: len(shape)])
    plot.detections(MOSSE().fit([pattern]), scene, ax=ax)
    (box,) = (patch.get_bbox() for patch in ax.patches)
    assert list(box.intervalx) == ([39.5, 239.5] if len(shape) == 1 else [14.5, 44.5])
    assert len(shape) == 1 or list(box.intervaly) == [39.5, 59.5]


@pytest.mark.parametrize("opaque", [1, 255])
def test_opacity_is_no_colour(ax, opaque):
    colours = np.linspace(100, 120, 12).reshape(2, 2, 3)
    (picture,) = shown(plot.image_grid([np.dstack([colours, np.full((2, 2), opaque)])], ax=ax))
    assert_allclose(picture, np.dstack([(colours - 100) / 20, np.ones((2, 2))]), atol=1e-12)


def test_frames_and_shapes_may_be_arrays(ax):
    model = decomposition.RobustPCA().fit(IMAGES.reshape(6, -1))
    axes = plot.robust_split(model, np.array([4, 5]), frames=np.array([0, 2]), ax=ax)
    assert_allclose(shown(axes[:, 0]), IMAGES[[0, 2]], atol=1e-5)
