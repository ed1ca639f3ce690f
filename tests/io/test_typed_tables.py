import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from mercer._contract.private import text_dtype
from mercer.io import ReadError, read, read_chunks

FRAME = pd.DataFrame(
    {
        "a": [1.5, np.nan, 3],
        "day": np.array(["2024-01-31", "NaT", "2024-02-01"], "M8[us]"),
        "w": pd.array(["x", "y", None], text_dtype()),
    }
)


def test_parquet(tmp_path):
    stored = FRAME.assign(day=FRAME.day.dt.tz_localize("UTC"), w=FRAME.w.astype("category"), label=[True, False, True])
    stored.set_axis([5, 9, 2]).to_parquet(tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(read(tmp_path / "t.parquet").features, FRAME)
    (tmp_path / "parts.parquet").mkdir()
    for part in range(2):
        stored.to_parquet(tmp_path / "parts.parquet" / f"part-{part}.parquet")
    assert list(read(tmp_path / "parts.parquet").target) == ["true", "false", "true"] * 2


def test_a_workbook_with_a_title_and_a_margin(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx", engine="openpyxl") as writer:
        FRAME.assign(label=[1, 2, 1]).to_excel(writer, sheet_name="One", index=False, startrow=2, startcol=1)
        writer.sheets["One"]["A1"] = "Results"
    pd.testing.assert_frame_equal(read(path).features, FRAME)
    book = openpyxl.load_workbook(path)
    book.copy_worksheet(book["One"])["B5"] = "oops"
    book.save(path)
    with pytest.raises(ReadError, match=r"'One', 'One Copy'\. Use sheet='One'"):
        read(path)
    pd.testing.assert_frame_equal(read(path, sheet="one").features, FRAME)
    with pytest.raises(ReadError, match="row 5 has 'oops'"):
        read(path, sheet=2)


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())])
def test_declared_strings_stay_as_they_are(tmp_path, kind):
    words = ["00123", "123", "NA", "?", "", " Yes", "yes", "2024-01-31", None]
    table = pa.table({"w": pa.array(words, kind), "n": ["1", "2", "3"] * 3, "label": ["null", "a", "A"] * 3})
    pyarrow.parquet.write_table(table, path := tmp_path / "t.parquet")
    trained = read(path)
    assert trained.layout["levels"]["w"] == sorted(words[:-1])
    for data in (trained, read(path, like=trained.layout), *read_chunks(path, trained.layout)):
        assert data.features.w.fillna("gap").tolist() == [*words[:-1], "gap"]
        assert (data.features.n[0], list(data.target[:3])) == ("1", ["null", "a", "A"])


def test_a_model_that_learned_from_guessed_strings_still_gets_them(tmp_path):
    frame = pd.DataFrame({"zip": ["007", "8"], "w": ["NA", "US"], "label": [0, 1]}, pd.Index([5, 3], name="id"))
    frame.to_parquet(path := tmp_path / "t.parquet")
    columns = {"zip": "number", "w": "text", "label": "number", "id": "number"}
    like = {"columns": columns, "named": True, "levels": {"w": ["US"]}, "target": "label", "n_features": 3}
    features = read(path, like=like).features.fillna({"w": "gap"})
    assert features.to_dict("list") == {"zip": [7, 8], "w": ["gap", "US"], "id": [5, 3]}


@pytest.mark.parametrize(
    ("index", "aside"),
    [
        (pd.Index([2**62 + 1, 4, 9], name="id"), {"id": [2**62 + 1, 4, 9]}),
        (pd.RangeIndex(10, 16, 2, name="id"), {"id": [10, 12, 14]}),
        (pd.Index(["07", "b", "c"]), {"index": ["07", "b", "c"]}),
        (pd.Index([8, 1, 3]), {}),
        (pd.Index([8, 1, 3], name="__null_dask_index__"), {}),
        (pd.MultiIndex.from_arrays([list("aab"), [1, 2, 1]], names=["p", "q"]), {"p": list("aab"), "q": [1, 2, 1]}),
    ],
)
def test_a_saved_index_is_set_aside(tmp_path, index, aside):
    pd.DataFrame({"a": [0.5, 1, 2], "sick": [0, 1, 0]}, index).to_parquet(path := tmp_path / "t.parquet")
    for data in (read(path), read(path, drop=list(aside.keys() - {"index"}))):
        assert (list(data.features), data.target_name) == (["a"], "sick")
        assert {name: np.asarray(values).tolist() for name, values in data.aside.items()} == aside
    pieces = list(read_chunks(path, data.layout, chunk_bytes=1))
    assert {name: [piece.aside[name][0] for piece in pieces] for name in pieces[0].aside} == aside


def test_parts_come_in_natural_order(tmp_path):
    (folder := tmp_path / "t.parquet").mkdir()
    for part in (10, 2, 1):
        pd.DataFrame({"x": [part], "label": [0]}).to_parquet(folder / f"part.{part}.parquet")
    assert read(folder).features.x.tolist() == [1, 2, 10]


def test_columns_of_lists_are_dropped_on_one_advice(tmp_path):
    FRAME.assign(p=[[1], [], None], q=[{"k": 1}] * 3, label=[0, None, 1]).to_parquet(path := tmp_path / "t.parquet")
    with pytest.raises(ReadError, match=r"Use drop=\['p', 'q'\]"):
        read(path)
    assert list(read(path, drop=["p", "q"]).aside["q"]) == [{"k": 1}] * 2


def workbook(path, rows, merged=(), epoch=None):
    book = openpyxl.Workbook()
    book.epoch = epoch or book.epoch
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path := path / "t.xlsx")
    return path


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(-(10**9), 10**9), st.sampled_from([("1,5", 1.5), ("1.5", 1.5), ("2.000,5", 2000.5), ("-", -1)]))
def test_number_cells_keep_their_values_beside_any_text(tmp_path_factory, thousandths, typed):
    number, (text, meant) = thousandths / 1000, typed
    rows = [["x", "t", "label"], [number, "2,5", 0], [text, "3,5", 1], [1.125, 4.375, 1]]
    features = read(workbook(tmp_path_factory.mktemp("book"), rows)).features.fillna(-1)
    assert features.to_dict("list") == {"x": [number, meant, 1.125], "t": [2.5, 3.5, 4.375]}


def test_text_cells_stay_text_and_other_cells_keep_their_types(tmp_path):
    day = datetime.date(2024, 1, 31)
    rows = [["zip", "size", "id", "day", "label"], ["00123", 1.5, 7, day, True], [123, "big", None, None, False]]
    path = workbook(tmp_path, [*rows, ["456", "small", 9, day, True]])
    data = read(path, drop=["id", "day"])
    assert data.features.to_dict("list") == {"zip": ["00123", "123", "456"], "size": ["1.5", "big", "small"]}
    assert (repr(data.aside["id"][2]), data.aside["day"][0], data.target[1]) == ("9", day, "False")


@pytest.mark.parametrize("first", ["1.1", 1.1])
def test_classes_in_text_cells_keep_their_last_zero(tmp_path, first):
    path = workbook(tmp_path, [["dose", "label"], *[["0.5", first], ["0.50", "1.10"], ["2", "1.2"]] * 3])
    trained = read(path)
    for data in (trained, read(path, like=trained.layout)):
        assert data.target.tolist() == ["1.1", "1.10", "1.2"] * 3
        assert data.features.dose.tolist() == [0.5, 0.5, 2] * 3


@pytest.mark.parametrize("values", [["1.1", "1.10", "2.5", "3.7"], ["1.10", "1.20"] * 4, ["1", "1.0", "2"] * 4])
def test_other_targets_in_text_cells_are_numbers(tmp_path, values):
    path = workbook(tmp_path, [["x", "label"], *map(list, enumerate(values))])
    assert read(path).target.tolist() == list(map(float, values))


def test_serial_dates_count_from_the_workbooks_epoch(tmp_path):
    rows = [["d", "label"], [datetime.datetime(2020, 5, 6), 0], [datetime.datetime(2020, 5, 7), 0], [36525.5, 1]]
    data = read(workbook(tmp_path, rows, epoch=CALENDAR_MAC_1904))
    assert data.features.d.astype(str).tolist()[1:] == ["2020-05-07 00:00:00", "2004-01-01 12:00:00"]
    for epoch, expected in ((CALENDAR_MAC_1904, "2004-01-01"), (None, "1999-12-31")):
        path = workbook(tmp_path, [["d"], [36525]], epoch=epoch)
        assert read(path, like=data.layout).features.d[0] == pd.Timestamp(expected)


def test_merged_cells_fill_their_range_and_a_title_stays_one(tmp_path):
    rows = [
        ["Trial"],
        ["site", "Size", None, "label"],
        [None, "a", "b"],
        ["N", 1, None, 0],
        [None, 2, 3, 1],
        ["S", 4, 5, 1],
    ]
    data = read(workbook(tmp_path, rows, ["A1:D1", "A2:A3", "B2:C2", "D2:D3", "A4:A5", "B4:C4"]))
    assert data.features.to_dict("list") == {"site": ["N", "N", "S"], "a": [1, 2, 4], "b": [1, 3, 5]}
    assert data.target_name == "label"
