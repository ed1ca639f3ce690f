"""The real data sets, against their documented shapes and each format's usual reader."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.io.arff
from sklearn.datasets import load_svmlight_file

from mercer.io import ReadError, read, read_array

# The file, its options, the features' shape, the number of distinct targets, and the images' shape.
FILES = [
    ("classic/diabetes_scaled.mat", {}, (768, 8), 2, None),
    ("classic/face_emotion_data.mat", {}, (128, 9), 2, None),
    ("classic/blurringData.mat", {}, (529, 500), 529, None),
    ("classic/mnist_01.mat", {}, (12665, 784), 2, (28, 28)),
    ("classic/iris_uci.csv", {}, (150, 4), 3, None),
    ("images/orl_faces.tar.xz", {}, (400, 10304), 40, (112, 92)),
    ("images/warpPIE10P.mat", {}, (210, 2420), 10, (55, 44)),
    ("images/PIE_32x32.mat", {}, (1700, 1024), 10, (32, 32)),
    ("images/COIL20.mat", {}, (1440, 1024), 20, (32, 32)),
    ("images/shop_frames.npz", {}, (157, 27648), 0, (144, 192)),
    ("bench/a9a.xz", {}, (32561, 123), 2, None),
    ("bench/a9a.t.xz", {}, (16281, 123), 2, None),
    ("bench/w8a.xz", {}, (49749, 300), 2, None),
    ("bench/ijcnn1.mat", {}, (49990, 22), 2, None),
    ("bench/cod_rna_scaled.mat", {}, (59535, 8), 2, None),
    ("bench/mushrooms.mat", {}, (8124, 112), 2, None),
    ("bench/usps.h5", {}, (7291, 256), 10, (16, 16)),
    ("bench/mnist-t10k-images-idx3-ubyte.gz", {}, (10000, 784), 10, (28, 28)),
    ("bench/covtype_15120.csv.xz", {}, (15120, 55), 7, None),
    ("bench/BASEHOCK.mat", {}, (1993, 4862), 2, None),
    ("bench/PCMAC.mat", {}, (1943, 3289), 2, None),
    ("bench/cal_housing.data.xz", {}, (20640, 8), 3842, None),
    ("bench/abalone.csv", {}, (4177, 8), 28, None),
    ("wild/smtp_v73.mat", {}, (95156, 3), 2, None),
    ("wild/all_types_v73.mat", {"variable": "data.sparse_"}, (10, 8), 0, None),
    ("wild/FaceData_56_46.mat", {"target": "FaceData.Image.row"}, (400, 2576), 40, (56, 46)),
    ("wild/video_struct.mat", {}, (51, 6912), 0, (48, 48, 3)),
    ("wild/yalefaces_cell.mat", {}, (132, 4096), 0, (64, 64)),
    ("wild/voting_with_missing.arff", {}, (435, 16), 2, None),
    ("wild/winequality-red.csv", {}, (1599, 11), 6, None),
    ("wild/winequality-white.csv", {}, (4898, 11), 7, None),
    ("wild/breast-cancer-wisconsin.data", {}, (699, 10), 2, None),
    ("wild/parkinsons.data", {"target": "status"}, (195, 23), 2, None),
]


@pytest.mark.parametrize(("name", "options", "shape", "n_targets", "image_shape"), FILES)
def test_documented_shapes(data, name, options, shape, n_targets, image_shape):
    found = read(data / name, **options)
    assert (found.features.shape, found.image_shape) == (shape, image_shape)
    assert (0 if found.target is None else len(set(found.target))) == n_targets


def test_values_agree_with_the_usual_readers(data):
    features, target = load_svmlight_file(data / "bench/heart_scale")
    found = read(data / "bench/heart_scale")
    np.testing.assert_array_equal(np.c_[found.features.toarray(), found.target], np.c_[features.toarray(), target])
    found = read(path := data / "wild/horse-colic.data")
    np.testing.assert_array_equal(np.c_[found.features, found.target], np.genfromtxt(path))
    records = scipy.io.arff.loadarff(path := data / "wild/credit_approval.arff")[0]
    found = read(path).features
    np.testing.assert_array_equal(found.A2, records["A2"])
    assert found.A6.fillna("?").tolist() == records["A6"].astype(str).tolist()


def test_a_status_before_measurements_is_offered_as_the_target(data):
    with pytest.raises(ReadError, match="Use target='status'"):
        read(data / "wild/parkinsons.data")


def test_numbered_answers_are_no_amounts(data):
    found = read(data / "tables/wage.csv.xz")
    assert (found.target_name, found.layout["levels"]["health_ins"]) == ("wage", ["1. Yes", "2. No"])


def test_two_targets_in_a_workbook(data):
    with pytest.raises(ReadError, match=r"'Y1', 'Y2'\. Use target='Y1'"):
        read(path := data / "wild/ENB2012_data.xlsx")
    assert "Kept 'Y2' among the features" in read(path, target="Y1").notes[-1]
    found, table = read(path, target="Y1", drop="Y2"), pd.read_excel(path, engine="openpyxl")
    np.testing.assert_array_equal(np.c_[found.features, found.target], table.iloc[:768, :9])


def test_faces_are_upright_and_labelled(data):
    found = read(path := data / "classic/yalefaces.mat", labels=data / "classic/yalefaces_subjects.txt")
    np.testing.assert_array_equal(found.images()[7], scipy.io.loadmat(path)["yalefaces"][:, :, 7])
    assert set(found.target) == set(range(1, 39))
    found = read(path := data / "images/warpPIE10P.mat")
    np.testing.assert_array_equal(found.images()[3], scipy.io.loadmat(path)["X"][3].reshape(44, 55).T)
    with pytest.raises(ReadError, match=r"target='FaceData\.Image\.row'"):
        read(path := data / "wild/FaceData_56_46.mat", labelled=True)
    found = read(path, target="FaceData.Image.row")
    np.testing.assert_array_equal(
        found.images()[found.target == 3][4], scipy.io.loadmat(path)["FaceData"][2, 4]["Image"]
    )


def test_test_parts(data):
    found = read(data / "classic/mnist_01.mat").test
    digits = read(data / "bench/mnist-t10k-images-idx3-ubyte.gz")
    np.testing.assert_allclose(found.images() * 255, digits.images()[digits.target < 2], atol=1e-4)
    assert read(data / "bench/usps.h5").test.target.shape == (2007,)


def test_version_7_3_axes(data):
    array = read_array(data / "wild/all_types_v73.mat", variable="arr_two_three")
    assert array.tolist() == [[1, 2], [3, 4], [5, 6]]


def test_video(data):
    pytest.importorskip("av")
    frames = read_array(data / "images/shop.avi")
    assert abs(frames - np.load(data / "images/shop_frames.npz")["frames"]).mean() < 2
