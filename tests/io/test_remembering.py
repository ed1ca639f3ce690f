"""The options given in training hold for new files that fit them, and for no others."""

import itertools
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io

from mercer.io import ReadError, read, read_chunks

ROWS = [[f"{i}.5", ["Köln", "Genève"][i % 2], "ab"[i // 3]] for i in range(6)]
X, Y = np.random.default_rng(0).normal(size=(8, 3)), np.arange(8) % 2


def layout(path, **options):
    return json.loads(json.dumps(read(path, labelled=True, **options).layout))


def table(header, separator, encoding, rows=ROWS):
    top = {0: [], 1: [["size", "town", "kind"]], 3: [["Survey"], ["by", "us"], ["size", "town", "kind"]]}[header]
    return "".join(separator.join(row) + "\n" for row in top + rows).encode(encoding)


WAYS = [(0, ",", "utf-16"), (1, ",", "utf-8"), (3, ";", "cp1252"), (0, "|", "cp1252"), (3, "\t", "utf-8")]


@pytest.mark.parametrize(("header", "separator", "encoding"), WAYS)
def test_every_row_is_read_however_the_new_file_is_saved(write, header, separator, encoding):
    like = layout(write(table(header, separator, encoding)), header=header, separator=separator, encoding=encoding)
    for way in itertools.product((0, 1, 3), {separator, ","}, {encoding, "utf-8"}):
        data = read(write(table(*way)), like=like)
        assert data.features.to_numpy().tolist() == [[float(size), town] for size, town, _ in ROWS], way


def test_a_first_row_that_looks_like_names_stays_data(write):
    path = write("0,1,2,3,4,5\n3,1,4,1,5,0\n2,7,1,8,2,1\n")
    assert len(read(path).features) == 2
    assert len(read(path, like=layout(path, header=0)).features) == 3
    assert len(read(path, like=layout(path, header=0), header=1).features) == 2


def test_names_above_categories_are_not_taken_for_a_row(write):
    text = "red,round,yes\n" + "blue,flat,no\n" * 3
    like = layout(write(text), header=0)
    assert len(read(write(text), like=like).features) == 4
    assert len(read(write("colour,shape,ripe\n" + text), like=like).features) == 4


def test_columns_that_pandas_numbered_are_not_taken_for_a_row(write):
    like = layout(write(pd.DataFrame(np.c_[X, Y]).to_csv(index=False, header=False)), header=0)
    for header, matrix in itertools.product((True, False), (X, np.c_[X, Y])):
        data = read(write(pd.DataFrame(matrix).to_csv(index=False, header=header)), like=like)
        np.testing.assert_array_equal(data.features, X)


def test_a_separator_that_cannot_be_guessed(write):
    path = write("a#b#y\n1#2#0\n3#4#1\n")
    assert read(path, like=layout(path, separator="#")).features.b.tolist() == [2, 4]


def test_the_encoding_may_first_matter_in_a_late_piece(write):
    like = layout(write(table(1, ",", "cp1252")), encoding="cp1252")
    rows = [[str(i), "Bern", "a"] for i in range(20_000)] + ROWS
    pieces = list(read_chunks(write(table(1, ",", "cp1252", rows)), like, chunk_bytes=40_000))
    features = pd.concat(data.features for data in pieces)
    assert len(pieces) > 3
    assert features.to_numpy().tolist() == [[float(size), town] for size, town, _ in rows]


@pytest.mark.parametrize("way", [(1, ",", "utf-8"), (3, ";", "cp1252")])
def test_a_fault_of_the_new_file_is_what_the_error_names(write, way):
    like = layout(write(table(3, ";", "cp1252")), header=3, separator=";", encoding="cp1252")
    with pytest.raises(ReadError, match="has 'groß'"):
        read(write(table(*way, [*ROWS, ["groß", "Köln", "a"]])), like=like)


def test_a_doubtful_decimal_mark_is_settled_only_for_the_same_export(write):
    like = layout(write("a;y\n1.250;0\n2.500;1\n"), decimal="comma")
    assert read(write("a;y\n3.750;0\n"), like=like).features.a.tolist() == [3750]
    assert read(write("a,y\n3.75,0\n"), like=like).features.a.tolist() == [3.75]
    with pytest.raises(ReadError, match="decimal or for thousands"):
        read(write("a,y\n3.750,0\n"), like=like)


def test_dates_and_case(write):
    like = layout(write("day,code,y\n01.02.2024,big,0\n03.04.2024,low,1\n"), dates="month-first", case="keep")
    features = read(write("day,code\n05.06.2024,BIG\n"), like=like).features
    assert features.iloc[0].tolist() == [pd.Timestamp("2024-05-06"), "BIG"]
    features = read(write("day,code\n25.06.2024,BIG\n"), like=like, case="ignore").features
    assert features.iloc[0].tolist() == [pd.Timestamp("2024-06-25"), "big"]


def test_the_sheet(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook(write_only=True)
        for name, value in sheets.items():
            sheet = book.create_sheet(name)
            for row in (["a", "y"], [value, 0], [value, 1]):
                sheet.append(row)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    like = layout(path := workbook(raw=1, clean=2), sheet="clean")
    assert read(path, like=like).features.a[0] == 2
    assert read(path, like=like, sheet="raw").features.a[0] == 1
    assert read(workbook(other=3), like=like).features.a[0] == 3


def test_the_variable_target_and_axis(tmp_path):
    scipy.io.savemat(path := tmp_path / "t.mat", {"X": X, "B": -X.T, "y": Y, "grade": 2 * Y})
    like = layout(path, variable="B", target="grade", samples="columns")
    data = read(path, like=like, labelled=True)
    assert (data.features.tolist(), data.target.tolist()) == ((-X).tolist(), list(2 * Y))
    assert read(path, like=like, variable="X").features.tolist() == X.tolist()
    scipy.io.savemat(path, {"new": X[:3].T})
    assert read(path, like=like).features.tolist() == X[:3].tolist()
    np.save(tmp_path / "t.npy", X[:3])
    assert read(tmp_path / "t.npy", like=like).features.tolist() == X[:3].tolist()
    scipy.io.savemat(path, {"X": X, "B": X[:, :2]})
    with pytest.raises(ReadError, match="training data had 3"):
        read(path, like=like)


def test_the_target_column_of_a_matrix(tmp_path):
    np.save(path := tmp_path / "t.npy", np.c_[Y, X])
    like = layout(path, target=1)
    for matrix in (np.c_[Y, X], X):
        np.save(path, matrix)
        assert np.vstack([data.features for data in read_chunks(path, like, chunk_bytes=99)]).tolist() == X.tolist()


def test_a_named_variable_has_no_test_part(tmp_path):
    np.savez(path := tmp_path / "t.npz", Xtrain=X[:5], ytrain=Y[:5], Xtest=X[5:], ytest=Y[5:])
    assert read(path, variable="Xtrain").test is not None
    for like in (layout(path), layout(path, variable="Xtrain")):
        assert read(path, like=like).test.features.tolist() == X[5:].tolist()
        for name, rows in (("Xtrain", slice(5)), ("Xtest", slice(5, None))):
            data = read(path, like=like, variable=name)
            assert (data.features.tolist(), data.target.tolist(), data.test) == (X[rows].tolist(), list(Y[rows]), None)
