import csv
import datetime
import gzip
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mercer._conventions.spreadsheets import inert, inert_column
from mercer.cli.writing import write_table

READERS = {
    "csv": pd.read_csv,
    "txt": pd.read_csv,
    "v2": pd.read_csv,
    "csv.gz": pd.read_csv,
    "bz2": pd.read_csv,
    "TSV": pd.read_table,
    "tsv.xz": pd.read_table,
    "xlsx": lambda path: pd.read_excel(path, engine="openpyxl"),
    "parquet": pd.read_parquet,
    "json": pd.read_json,
    "jsonl.gz": lambda path: pd.read_json(path, lines=True),
    "npy": lambda path: pd.DataFrame(np.load(path)),
    "npz": lambda path: pd.DataFrame(dict(np.load(path))),
}
IDENTIFIERS = {
    "code": pd.array(["007", None, "=1+1"], "string[pyarrow]"),
    "serial": pd.array([2**63 - 1, None, 12], "Int64"),
    "day": np.array(["2024-02-29", "NaT", "1850-01-02"], "M8[ns]"),
    "time": pd.to_datetime(["2024-02-29 08:30", None, "2024-03-01 00:00"]).array,
    "ward": pd.Categorical(["a", None, "b"]),
    "mixed": np.array([1, None, "x"], object),
    "score": np.array([0.5, np.nan, np.inf]),
    "flag": pd.array([True, None, False], "boolean"),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(name, *pieces):
    write_table(path := Path(name), pieces)
    return path


def sheet_rows(path):
    return list(openpyxl.load_workbook(path).active.values)


@pytest.mark.parametrize("suffix", READERS)
def test_pandas_reads_back_each_format(suffix, monkeypatch):
    monkeypatch.setattr("mercer.cli.table_formats._CELLS_AT_ONCE", 4)
    names = ["Zoë", 'a "b"', "c,d", "e\tf", "g\nh"]
    table = pd.DataFrame({"file": names, "n, all": range(5), "p": np.arange(5) / 8, "ok": np.arange(5) > 2})
    pieces = [{name: table[name].to_numpy()[rows] for name in table} for rows in np.s_[:0, :4, 4:]]
    pd.testing.assert_frame_equal(READERS[suffix](written(f"out.{suffix}", *pieces)), table)
    empty = READERS[suffix](written(f"empty.{suffix}", pieces[0]))
    assert len(empty) == 0 and ("json" in suffix or list(empty) == list(table))


def test_identifiers_in_csv():
    assert written("out.csv", IDENTIFIERS).read_text().splitlines()[1:] == [
        "007,9223372036854775807,2024-02-29,2024-02-29 08:30:00,a,1,0.5,True",
        ",,,,,,,",
        "'=1+1,12,1850-01-02,2024-03-01 00:00:00,b,x,inf,False",
    ]
    assert len(pd.read_csv(written("one.csv", {"code": IDENTIFIERS["code"]}))) == 3


def test_values_that_arrow_lacks_are_written_as_text():
    columns = {"month": pd.period_range("2024-05", periods=1, freq="M").array, "n": [10**20], "file": ["caf\udce9"]}
    assert written("out.csv", columns).read_text().splitlines()[1] == f"2024-05,{10**20},caf\\udce9"


def test_identifiers_in_json():
    first, gap, last = (list(row.values()) for row in json.loads(written("out.json", IDENTIFIERS).read_text()))
    assert first == ["007", 2**63 - 1, "2024-02-29", "2024-02-29 08:30:00", "a", "1", 0.5, True]
    assert gap == [None] * 8 and (last[0], last[6]) == ("=1+1", "inf")


def test_identifiers_in_a_workbook():
    moment = datetime.datetime
    assert sheet_rows(written("out.xlsx", IDENTIFIERS))[1:] == [
        ("007", str(2**63 - 1), moment(2024, 2, 29), moment(2024, 2, 29, 8, 30), "a", "1", 0.5, True),
        (None,) * 8,
        ("=1+1", 12, "1850-01-02", moment(2024, 3, 1), "b", "x", "inf", False),
    ]
    zoned = {"time": pd.to_datetime(["2024-02-29 08:30+01:00"]).array}
    assert sheet_rows(written("zoned.xlsx", zoned))[1] == ("2024-02-29 08:30:00+01:00",)


def test_identifiers_keep_their_types_in_parquet_and_their_digits_in_npz():
    table = pq.read_table(written("out.parquet", IDENTIFIERS))
    assert table["serial"].to_pylist() == [2**63 - 1, None, 12] and table["code"].to_pylist() == ["007", None, "=1+1"]
    np.testing.assert_array_equal(table["day"], IDENTIFIERS["day"])
    with np.load(written("out.npz", IDENTIFIERS)) as arrays:
        assert arrays["serial"].tolist() == [str(2**63 - 1), "", "12"]


@pytest.mark.parametrize(
    ("runs", "expected"),
    [([[None], [1], [2.5]], [None, 1, 2.5]), ([[np.nan], [7], ["A7"]], [None, "7", "A7"])],
)
def test_a_column_may_change_its_type_in_later_pieces(runs, expected):
    path = written("out.parquet", *({"id": np.array(run)} for run in runs))
    assert pq.read_table(path)["id"].to_pylist() == expected


def test_text_stays_text_in_a_workbook():
    texts = ["=A1", "{=A1}", "http://example.org", "1e5", "#N/A", " a ", "a\x01b", "_x0041_", "<r>a</r>", "a\r\nb"]
    path = written("out.xlsx", {"=name": texts})
    assert {(cell.data_type, cell.hyperlink) for (cell,) in openpyxl.load_workbook(path).active} == {("s", None)}
    assert pd.read_excel(path, engine="calamine", na_filter=False).to_dict("list") == {"=name": texts}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text(' \t\r\n\x1c\xa0,"=@+-.1e٣a', max_size=4), min_size=1, max_size=30))
def test_any_text_comes_back_from_csv_with_formulas_made_inert(tmp_path_factory, texts):
    expected = list(map(inert, texts))
    assert inert_column(pa.array(texts)).to_pylist() == expected
    with written(tmp_path_factory.getbasetemp() / "texts.csv", {"text": texts}).open(newline="") as stream:
        assert list(csv.reader(stream))[1:] == [[text] for text in expected]


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"n": np.zeros(2**20, np.int8)}, "1,048,576 rows"), ({"text": ["a" * 40_000]}, "32,767 characters")],
)
def test_what_a_sheet_cannot_hold_is_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        written("out.xlsx", columns)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "json", "xlsx", "parquet", "npz"])
def test_a_late_failure_leaves_the_old_file(suffix):
    def pieces():
        yield {"n": [1]}
        raise ValueError("bad row")

    (path := Path(f"out.{suffix}")).write_text("old")
    with pytest.raises(ValueError, match="bad row"):
        write_table(path, pieces())
    assert path.read_text() == "old" and list(Path().iterdir()) == [path]


def test_gzip_records_neither_the_draft_nor_the_time():
    packed = written("a.csv.gz", {"n": [1]}).read_bytes()
    assert gzip.decompress(packed) == b"n\n1\n" and packed[3:8] == bytes(5)


@pytest.mark.parametrize("command", ["predict a b", "pca a", "cluster a", "detect a b", "deblur a --box 2"])
def test_a_format_that_is_not_written_is_refused_before_reading(run, command):
    for name in "out.XLS", "out.mat", "out.parquet.gz", "out.csv.zip":
        message = run(command, "--out", name).failure
        assert name in message and ".xlsx" in message


def test_commands_write_the_format_that_out_names(run):
    np.save("rows.npy", np.random.default_rng(0).normal(size=(12, 9)))
    for command, header in ("pca rows.npy -k 2", 0), ("cluster rows.npy -k 2", 0), ("deblur rows.npy --box 2", None):
        for suffix in "csv", "xlsx", "npy":
            assert run(command, f"--out out.{suffix}").status == 0
        expected = pd.read_csv("out.csv", header=header)
        np.testing.assert_allclose(pd.read_excel("out.xlsx", header=header, engine="openpyxl"), expected)
        np.testing.assert_allclose(np.load("out.npy"), expected.squeeze())
