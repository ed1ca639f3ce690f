import numpy as np
import openpyxl
import pandas as pd
import pytest

from mercer.io import ReadError, read

FRAME = pd.DataFrame(
    {
        "a": [1.5, np.nan, 3],
        "day": np.array(["2024-01-31", "NaT", "2024-02-01"], "M8[us]"),
        "w": ["x", "y", None],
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
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as writer:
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
