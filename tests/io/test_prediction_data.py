"""Reading new rows as the training rows were read, whole or in pieces."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

from mercer.io import ReadError, read, read_chunks

TRAINING = "id,Size,code,day,kind\n1,2.5,A1,31/01/2024,big\n2,3.5,Small,01/02/2024,low\n3,1,07,02/02/2024,big\n"


@pytest.fixture
def like(write):
    return json.loads(json.dumps(read(write(TRAINING, "train.csv")).layout))


def test_columns_go_by_name_and_keep_their_kinds(write, like):
    data = read(write("DAY;extra; code ;size;id\n03/04/2024;x;07;1,5;9\n;y;SMALL;;8\n;z;new;2;7\n"), like=like)
    assert data.target is None
    assert list(data.features) == ["id", "Size", "code", "day"]
    assert data.features.code.tolist() == ["07", "Small", "new"]
    assert data.features.day[0] == pd.Timestamp("2024-04-03")
    np.testing.assert_array_equal(data.features.Size, [1.5, np.nan, 2])


def test_codes_for_missing_are_remembered(write):
    like = read(write("a,y\n-999,0\n2,1\n"), missing="-999").layout
    np.testing.assert_array_equal(read(write("a\n5\n-999\n-999.0\n"), like=like).features.a, [5, np.nan, np.nan])


def test_one_row_and_empty_columns(write, like):
    features = read(write("id,Size,code,day\n4,,,\n"), like=like).features
    assert [dtype.kind for dtype in features.dtypes] == ["f", "f", "O", "M"]
    assert features.isna().sum().tolist() == [0, 1, 1, 1]


def test_a_word_among_few_numbers_is_still_stray(write, like):
    with pytest.raises(ReadError, match="'Size' holds numbers, but row 2 has 'tall'"):
        read(write("id,Size,code,day\n4,tall,A1,\n"), like=like)


def test_missing_columns_are_named_unless_unused(write, like):
    path = write("Size,code,day\n1,A1,\n")
    with pytest.raises(ReadError, match="missing: 'id'"):
        read(path, like=like)
    assert read(path, like=like | {"unused": ["id"]}).features.id.isna().all()


def test_rows_without_a_target_are_dropped_only_from_test_data(write, like):
    path = write("id,Size,code,day,kind\n1,1,A1,,BIG.\n2,2,A1,,?\n")
    assert len(read(path, like=like).features) == 2
    assert list(read(path, like=like, labelled=True).target) == ["big"]
    with pytest.raises(ReadError, match="'kind' is missing"):
        read(write("id,Size,code,day\n1,1,A1,\n"), like=like, labelled=True)


def test_columns_without_names_go_by_position(write):
    like = read(write("a,1,2\nb,3,4\na,5,6\n"), target=1).layout
    for text in ("b,7,8\n", "7,8\n", "p,q\n7,8\n"):
        assert read(write(text), like=like).features.to_dict("list") == {"column 2": [7], "column 3": [8]}
    for text in ("7\n", "b,7,8,9\n", "7,8,\n"):
        with pytest.raises(ReadError, match="cannot be matched"):
            read(write(text), like=like)


def test_formats_stand_in_for_each_other(write, tmp_path):
    scipy.io.savemat(tmp_path / "t.mat", {"X": np.eye(3)[:, :2], "y": [1, 2, 1]})
    like_array, like_table = read(tmp_path / "t.mat").layout, read(write("a,b,y\n1,2,0\n")).layout
    for text in ("7,8\n", "7,8,1\n"):
        assert read(write(text), like=like_array).features.tolist() == [[7, 8]]
    assert read(write("1 2:5\n"), like=like_table).features.to_dict("list") == {"a": [0], "b": [5]}
    np.save(tmp_path / "one.npy", [7, 8])
    assert read(tmp_path / "one.npy", like=like_array).features.tolist() == [[7, 8]]
    np.save(tmp_path / "wide.npy", np.ones((5, 4)))
    with pytest.raises(ReadError, match="4 features, and the training data had 2"):
        read(tmp_path / "wide.npy", like=like_array)


def test_libsvm_rows_get_the_training_width(write):
    like = read(write("1 0:1 2:1\n")).layout
    assert read(write("1 1:5\n"), like=like).features.toarray().tolist() == [[0, 5, 0]]
    assert read(write("1 1:5 9:1\n"), like=like).features.toarray().tolist() == [[0, 5, 0]]


X = np.random.default_rng(0).normal(size=(300, 3)).round(4)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(label=np.arange(300) % 2)
WRITERS = {
    "t.csv.gz": lambda path: FRAME.to_csv(path, index=False),
    "t.txt": lambda path: np.savetxt(path, FRAME),
    "t.parquet": lambda path: FRAME.to_parquet(path),
    "t.libsvm": lambda path: dump_svmlight_file(X, FRAME.label, str(path)),
    "t.npy": lambda path: np.save(path, np.asfortranarray(X)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_pieces_add_up_to_the_file(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    pieces = [data.features for data in read_chunks(path, read(path).layout, chunk_bytes=1000)]
    assert len(pieces) > 3
    np.testing.assert_array_equal(np.vstack([scipy.sparse.csr_array(piece).toarray() for piece in pieces]), X)


def test_pieces_are_not_cut_inside_a_cell_and_know_their_rows(write):
    text = "a,note,y\n" + '1,"two\nlines",0\n' * 50
    like = read(write(text)).layout
    notes = pd.concat(data.features.note for data in read_chunks(write(text), like, chunk_bytes=37))
    assert notes.tolist() == ["two\nlines"] * 50
    with pytest.raises(ReadError, match="row 102 has 'oops'"):
        list(read_chunks(write(text + "oops,x,0\n"), like, chunk_bytes=100))


def test_sorted_classes_in_pieces_for_a_model_of_arrays(write):
    like = read(write("1 1:1 2:1\n")).layout
    pieces = read_chunks(write("1,2,0\n" * 100 + "3,4,1\n" * 100), like, chunk_bytes=200)
    assert np.vstack([data.features for data in pieces]).tolist() == [[1, 2]] * 100 + [[3, 4]] * 100


def test_streaming_holds_one_piece_at_a_time(write):
    like = read(write("a,b,y\n1,2,0\n")).layout
    path = write("a,b\n" + "1.234567890,2.345678901\n" * 400_000)
    tracemalloc.start()
    n_rows = sum(len(data.features) for data in read_chunks(path, like, chunk_bytes=200_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert n_rows == 400_000
    assert peak < path.stat().st_size / 4


def test_serial_dates_are_dates_beside_dates_and_noted_under_a_dates_name(tmp_path):
    days = np.array(["2024-01-31T00", "1999-12-31T18"], "datetime64[us]")
    (path := tmp_path / "sales.csv").write_text(
        "Order date,ShipDate,seen,sales to date,update,birth_date,due date\n"
        "45322,45322,2024-01-31,45322,45322,1990,45322\n"
        "36525.75,36525.75,36525.75,36525.75,36525.75,45322,36525\n"
        ",,2024-02-01,20000,36000,45322,40000\n"
    )
    data = read(path)
    assert list(data.layout["columns"].values()) == ["number"] * 2 + ["date"] + ["number"] * 4
    np.testing.assert_array_equal(data.features["seen"][:2], days)
    assert sum("serial dates" in note for note in data.notes) == 3

    path.write_text("joined,label\n2024-03-01,a\n2024-03-02,b\n")
    layout = read(path).layout
    path.write_text("joined;label\n45322;a\n36525,75;b\n")
    np.testing.assert_array_equal(read(path, like=layout).features["joined"], days)
    path.write_text("joined\n45322\n99999\n")
    with pytest.raises(ReadError, match="row 3 has '99999'"):
        read(path, like=layout)
