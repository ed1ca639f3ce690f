import gzip
import shutil
import struct
import subprocess
import sys
import zlib

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.datasets import dump_svmlight_file, load_digits, load_svmlight_file

from mercer.io import ReadError, read, read_array

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(6, 4)), np.array([1, 2, 1, 2, 2, 1])
IMAGES = RANDOM.integers(256, size=(6, 5, 7), dtype=np.uint8)


def cells(items, shape):
    return np.fromiter(items, object).reshape(shape)


@pytest.fixture
def mat(tmp_path):
    def mat(**variables):
        scipy.io.savemat(tmp_path / "data.mat", variables)
        return tmp_path / "data.mat"

    return mat


@given(st.integers(0, 1000), st.booleans())
def test_libsvm_agrees_with_scikit_learn(tmp_path_factory, seed, zero_based):
    matrix = scipy.sparse.random_array((12, 9), density=0.2, rng=seed).toarray()
    path = str(tmp_path_factory.mktemp("libsvm") / "data")
    dump_svmlight_file(
        matrix, np.arange(12) / 2, path, zero_based=zero_based, comment="made up", query_id=np.ones(12, int)
    )
    data, (features, target) = read(path), load_svmlight_file(path)
    np.testing.assert_array_equal(data.features.toarray(), features.toarray())
    np.testing.assert_array_equal(data.target, target)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 2:x", "'2:x'"),
        ("1 2", "'2'"),
        ("1 1:inf", "'1:inf'"),
        ("1,2 1:1", "one numeric label"),
        ("1 2:1 2:3", "twice"),
    ],
)
def test_a_faulty_libsvm_line_is_named(write, line, cause):
    with pytest.raises(ReadError, match=f"Row 4 .*{cause}"):
        read(write(f"+1 1:1\n\n-1 3:2 1:1\n{line}\n", "data"))


@pytest.mark.parametrize("gap", [" ", "\t", " \t "])
def test_libsvm_queries_are_set_aside(write, gap):
    data = read(write("2 qid:7 1:0.5 # qid:9\n1 qid:30 2:4\n".replace(" ", gap), "data"))
    assert (data.features.toarray().tolist(), data.aside["qid"].tolist()) == ([[0.5, 0], [0, 4]], [7, 30])


@pytest.mark.parametrize("rows", [[0, 1, 2, 3, 4, 5], [4, 0, 2]])
def test_a_precomputed_kernel_is_told_from_features_that_start_at_zero(tmp_path, rows):
    def saved(values):
        dump_svmlight_file(np.c_[1:7, values][rows], Y[rows], str(tmp_path / "t.svm"))
        return tmp_path / "t.svm"

    with pytest.raises(ReadError, match="precomputed kernel"):
        read(saved(X @ X.T))
    for values in (X, X @ X[::-1].T, np.c_[np.zeros((6, 6)), X]):
        np.testing.assert_allclose(read(saved(values)).features.toarray()[:, 1:], values[rows])


@pytest.mark.parametrize(
    "variables",
    [
        {"X": X, "y": Y},
        {"fea": X.T, "gnd": Y[:, None], "note": "text", "k": 3},
        {"set": {"inputs": X, "labels": Y, "weights": Y * 2}},
        {"A": scipy.sparse.csc_array(X.T), "b": Y},
        {"rows": cells(X, (1, 6)), "kinds": cells(Y, (6, 1))},
        {"trial": np.array(list(zip(X, Y, strict=True)), [("signal", object), ("label", object)])},
    ],
)
def test_matlab_layouts(mat, variables):
    data = read(mat(**variables))
    np.testing.assert_array_equal(scipy.sparse.csr_array(data.features).toarray(), X)
    np.testing.assert_array_equal(data.target, Y)


@pytest.mark.parametrize(
    "names", ["Xtrain ytrain Xtest ytest", "trainX trainY testX testY", "X y X_te y_te", "xTr yTr xTe yTe"]
)
def test_train_and_test_in_one_file(tmp_path, names):
    np.savez(tmp_path / "t.npz", **dict(zip(names.split(), [X, Y, X[:2], Y[:2]], strict=True)))
    data = read(tmp_path / "t.npz")
    assert (data.features.tolist(), data.test.features.tolist()) == (X.tolist(), X[:2].tolist())
    assert data.test.target.tolist() == [1, 2]
    assert read(tmp_path / "t.npz", variable=names.split()[2]).target.tolist() == [1, 2]


def test_ambiguous_arrays(mat):
    with pytest.raises(ReadError, match=r"'A', 'B'\. Use variable='A'"):
        read(mat(A=X, B=X + 1, y=Y))
    assert read(mat(A=X, B=X + 1, y=Y), variable="b").features.tolist() == (X + 1).tolist()
    with pytest.raises(ReadError, match=r"'u', 'v'\. Use target='u'"):
        read(mat(X=X, u=Y, v=-Y))
    with pytest.raises(ReadError, match="samples='rows', or samples='columns'"):
        read(mat(X=X[:4], y=Y[:4]))
    assert read(mat(X=X[:4], y=Y[:4]), samples="columns").features.tolist() == X[:4].T.tolist()
    with pytest.raises(ReadError, match="'X' is 6x4, and 'y' is 1x5"):
        read(mat(X=X, y=Y[:5]), labelled=True)
    assert read(mat(M=np.c_[X, Y]), target=-1).target.tolist() == Y.tolist()
    with pytest.raises(ReadError, match="infinite value in sample 2"):
        read(mat(X=np.array([[1, 2], [np.inf, 1], [1, 1]])))


def test_text_and_one_hot_targets(mat):
    assert list(read(mat(X=X[:2], y=["cat", "horse"])).target) == ["cat", "horse"]
    assert list(read(mat(X=X[:2], y=cells(["cat", "horse"], (2, 1)))).target) == ["cat", "horse"]
    assert read(mat(X=X, Y=np.eye(2)[Y - 1])).target.tolist() == (Y - 1).tolist()


def test_vectors_are_the_columns_of_a_table(mat, tmp_path):
    assert read(mat(height=X[:, 0], y=Y, age=X[:, 1])).features.to_numpy().tolist() == X[:, :2].tolist()
    np.save(tmp_path / "t.npy", np.rec.fromarrays([X[:, 0], Y], names="height,label"))
    assert read(tmp_path / "t.npy").features.to_dict("list") == {"height": X[:, 0].tolist()}


def test_bytes_become_floats_so_that_products_do_not_wrap(mat):
    features = read(mat(X=np.array([[50, 1], [200, 2], [250, 3]], np.uint8))).features
    assert (features @ features.T)[2, 2] == 250**2 + 9


def test_images_come_upright(mat, tmp_path):
    np.save(tmp_path / "t.npy", IMAGES)
    np.testing.assert_array_equal(read(tmp_path / "t.npy").images(), IMAGES)
    np.testing.assert_array_equal(read(mat(I=IMAGES.transpose(1, 2, 0))).images(), IMAGES)
    flat = read(mat(X=IMAGES.reshape(6, -1, order="F"), y=Y), image_shape="5x7")
    np.testing.assert_array_equal(flat.images(), IMAGES)
    np.testing.assert_array_equal(read(tmp_path / "t.npy", like=flat.layout).features, flat.features)
    colour = np.stack([IMAGES, IMAGES // 2, IMAGES // 3], -1)
    np.testing.assert_array_equal(read(mat(I=colour.transpose(1, 2, 3, 0))).images(), colour)
    np.save(tmp_path / "t.npy", colour.transpose(0, 3, 1, 2))
    np.testing.assert_array_equal(read(tmp_path / "t.npy").images(), colour)


def test_pixels_are_told_from_other_numbers(tmp_path):
    digits = load_digits()
    np.savetxt(tmp_path / "t.csv", np.c_[digits.data, digits.target], "%d", ",")
    np.testing.assert_array_equal(read(tmp_path / "t.csv").images(), digits.images)
    for rows in (RANDOM.random((50, 64)), RANDOM.random((50, 100)).cumsum(axis=1)):
        np.save(tmp_path / "t.npy", rows)
        assert read(tmp_path / "t.npy").image_shape is None


def test_matlab_version_7_3(tmp_path):
    with h5py.File(path := tmp_path / "t.mat", "w", userblock_size=512) as file:
        for name, count in (("faces", 6), ("labels", 6)):
            file.create_dataset(name, (1, count), h5py.ref_dtype)
        for i in range(6):
            file["faces"][0, i] = file.create_dataset(f"#refs#/f{i}", data=IMAGES[i].T).ref
            word = file.create_dataset(f"#refs#/w{i}", data=np.array([[ord("é")], [48 + Y[i]]], "u2"))
            word.attrs["MATLAB_class"] = np.bytes_("char")
            file["labels"][0, i] = word.ref
    with open(path, "r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    data = read(path)
    np.testing.assert_array_equal(data.images(), IMAGES)
    assert list(data.target) == [f"é{label}" for label in Y]


def element(kind, content):
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)


def matrix(kind, name, content, shape=(1, 1)):
    sides = element(5, struct.pack("<2i", *shape)) if shape else b""
    return element(14, element(6, struct.pack("<II", kind, 0)) + sides + element(1, name) + content)


def matlab_object(name, kind):
    reference = matrix(13, b"", element(6, struct.pack("<6I", 0xDD000000, 2, 1, 1, 1, 1)), (6, 1))
    return matrix(17, name, element(1, b"MCOS") + element(1, kind) + reference, None)


@pytest.mark.parametrize("compress", [False, True])
def test_matlab_objects_are_skipped(mat, compress):
    fields = element(5, struct.pack("<i", 8)) + element(1, b"when\0\0\0\0gain\0\0\0\0")
    gain = matrix(6, b"", element(9, np.arange(6.0).tobytes()), (6, 1))
    parts = [
        matlab_object(b"title", b"string"),
        matlab_object(b"results", b"table"),
        matrix(2, b"info", fields + matlab_object(b"", b"datetime") + gain),
        matrix(9, b"", element(2, bytes(6)), (6, 1)),  # where MATLAB keeps the objects' contents
    ]
    if compress:
        parts = [struct.pack("<II", 15, len(packed)) + packed for packed in map(zlib.compress, parts)]
    plain = (path := mat(X=X, y=Y)).read_bytes()
    path.write_bytes(plain[:128] + parts[0] + plain[128:] + b"".join(parts[1:]))
    data = read(path)
    assert (data.features.tolist(), data.target.tolist(), list(data.aside)) == (X.tolist(), list(Y), ["info.gain"])
    assert "Skipped 'title', 'results', 'info.when'" in data.notes[0]
    path.write_bytes(plain[:128] + parts[1])
    with pytest.raises(ReadError, match=r"no array of numbers.*'results'.*tables"):
        read(path)


def test_matlab_objects_are_skipped_in_version_7_3(tmp_path):
    with h5py.File(path := tmp_path / "t.mat", "w", userblock_size=512) as file:
        file["set/X"], file["set/answers"] = X.T, Y[None]
        for name, kind in (("results", "table"), ("set/when", "datetime"), ("#refs#/a", "string")):
            file[name] = np.uint32([[0xDD000000, 2, 1, 1, 1, 1]])
            file[name].attrs.update(MATLAB_class=np.bytes_(kind), MATLAB_object_decode=3)
        file.create_dataset("words", data=[[file["#refs#/a"].ref] * 6], dtype=h5py.ref_dtype)
    with open(path, "r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    data = read(path)
    assert (data.features.tolist(), data.target.tolist()) == (X.tolist(), list(Y))
    assert "Skipped 'results', 'set.when', 'words':" in data.notes[0]


def test_other_vectors_are_set_aside_for_their_own_part(tmp_path, monkeypatch):
    training = {"X": X, "y": [1, 2, np.nan, 1, 2, 1], "subject": list("aabbcc"), "scale": X[0], "raw": np.eye(6)}
    np.savez(tmp_path / "t.npz", **training, Xtest=X, ytest=Y, subject_test=Y + 5)
    loaded, load = [], np.lib.npyio.NpzFile.__getitem__
    monkeypatch.setattr(np.lib.npyio.NpzFile, "__getitem__", lambda file, name: loaded.append(name) or load(file, name))
    data = read(tmp_path / "t.npz")
    assert {name: list(values) for name, values in data.aside.items()} == {"subject": list("aabcc")}
    assert {name: list(values) for name, values in data.test.aside.items()} == {"subject_test": list(Y + 5)}
    assert not {"raw", "scale"} & set(loaded)


def test_hdf5_and_sparse_npz(tmp_path):
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file["set/x"], file["set/label"] = X.astype(">f4"), list("abcabé")
    data = read(tmp_path / "t.h5")
    assert (data.features.tolist(), list(data.target)) == (X.astype("f4").tolist(), list("abcabé"))
    scipy.sparse.save_npz(tmp_path / "t.npz", scipy.sparse.coo_array(X))
    assert read(tmp_path / "t.npz").features.toarray().tolist() == read_array(tmp_path / "t.npz").tolist() == X.tolist()


def test_pickled_arrays_are_not_loaded(tmp_path):
    np.save(tmp_path / "t.npy", np.array([{}, {}]))
    with pytest.raises(ReadError, match="Python objects"):
        read(tmp_path / "t.npy")


def test_idx(write):
    write(gzip.compress(struct.pack(">2i", 0x801, 6) + bytes(Y.tolist())), "a-labels-idx1-ubyte.gz")
    content = struct.pack(">4i", 0x803, 6, 5, 7) + IMAGES.tobytes()
    data = read(write(gzip.compress(content), "a-images-idx3-ubyte.gz"))
    assert (data.images().tolist(), data.target.tolist()) == (IMAGES.tolist(), Y.tolist())
    with pytest.raises(ReadError, match="truncated"):
        read(write(content[:-1], "cut"))


def save_images(folder, names):
    for name, image in zip(names, IMAGES, strict=False):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).convert("RGB" if "rgb" in name else "L").save(folder / name)
    return folder


@pytest.mark.parametrize("archive", [None, "zip", "gztar"])
def test_a_folder_for_each_class(tmp_path, archive):
    names = ["cat/2.png", "cat/10.PGM", "dog/rgb.bmp", "dog/x/1.tif"]
    path = save_images(tmp_path / "pets", [*names, "dog/.hidden.png"])
    (path / "README").write_text("not an image")
    data = read(shutil.make_archive(path, archive, tmp_path, "pets") if archive else path)
    np.testing.assert_array_equal(data.images(), IMAGES[:4])
    assert list(data.target) == ["cat", "cat", "dog", "dog"]
    assert [name.removeprefix("pets/") for name in data.sample_names] == names


def test_training_and_test_folders_and_single_images(tmp_path):
    data = read(save_images(tmp_path, ["test/b/1.png", "train/a/1.png", "train/b/1.png"]))
    assert (list(data.target), list(data.test.target)) == (["a", "b"], ["b"])
    assert list(read(tmp_path / "test", like=data.layout, labelled=True).target) == ["b"]
    np.testing.assert_array_equal(read(tmp_path / "test/b/1.png", like=data.layout).images(), IMAGES[:1])
    np.testing.assert_array_equal(read_array(tmp_path / "test/b/1.png"), IMAGES[0])


def test_transparency_is_white_and_animation_is_refused(tmp_path):
    Image.fromarray(np.uint8([[[0, 0, 0, 0], [0, 0, 0, 255]]] * 2)).save(tmp_path / "t.png")
    assert read_array(tmp_path / "t.png").tolist() == [[255, 0], [255, 0]]
    first, *rest = map(Image.fromarray, IMAGES)
    first.save(tmp_path / "t.gif", save_all=True, append_images=rest)
    with pytest.raises(ReadError, match="several frames"):
        read(tmp_path / "t.gif")


def test_images_of_several_sizes(tmp_path):
    save_images(tmp_path, ["a/1.png", "b/1.png"])
    Image.new("RGB", (14, 10), (9, 8, 7)).save(tmp_path / "b/2.png")
    with pytest.raises(ReadError, match=r"b/2\.png is 10x14") as caught:
        read(tmp_path)
    assert "--image-shape 5x7" in caught.value.for_command()
    data = read(tmp_path, image_shape="5x7")
    assert (data.image_shape, data.images()[2, 0, 0].tolist()) == ((5, 7, 3), [9, 8, 7])
    assert read(tmp_path / "b/2.png", like=data.layout).features.tolist() == data.features[2:].tolist()
    (tmp_path / "b/3.png").write_text("broken")
    with pytest.raises(ReadError, match=r"b/3\.png is damaged"):
        read(tmp_path, image_shape=(5, 7))


@pytest.mark.parametrize(
    "suffix", ["mat", "npy", "npz", "h5", "parquet", "xlsx", "zip", "tar.xz", "png", "avi", "arff"]
)
def test_a_damaged_file_gets_a_read_error(write, suffix):
    with pytest.raises(ReadError, match=rf"t\.{suffix}"):
        read(write(bytes(range(7, 256)), f"t.{suffix}"))


def test_a_format_loads_only_its_own_library(mat):
    program = (
        "import sys, mercer.io\n"
        "heavy = {'pandas', 'pyarrow', 'h5py', 'PIL', 'av', 'python_calamine', 'sklearn', 'numba'}\n"
        "assert not (heavy | {'scipy.io'}) & set(sys.modules)\n"
        "mercer.io.read(sys.argv[1])\n"
        "assert not heavy & set(sys.modules), heavy & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program, mat(X=X, y=Y)]).returncode == 0
