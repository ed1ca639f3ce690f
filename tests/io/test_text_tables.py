import bz2
import csv
import gzip
import io
import lzma
import pickle
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mercer._contract.private import text_dtype
from mercer.io import ReadError, read, read_array

CLEAN = """\
size,when,colour,weight,kind
1234.5,2024-01-15,red,3,yes
0.25,2024-02-03,blue,4,no
-17.75,2024-03-20,red,1500,yes
2.5,2024-12-01,dark green,,no
3.5,2024-11-01,red,7,no
"""
EXPECTED = pd.DataFrame(
    {
        "size": [1234.5, 0.25, -17.75, 2.5, 3.5],
        "when": np.array(["2024-01-15", "2024-02-03", "2024-03-20", "2024-12-01", "2024-11-01"], "M8[us]"),
        "colour": pd.array(["red", "blue", "red", "dark green", "red"], text_dtype()),
        "weight": [3, 4, 1500, np.nan, 7],
    }
)
HEADER, BODY = CLEAN.split("\n", 1)
COMMAS = CLEAN.replace(",", ";").replace(".", ",")


def dates(spelling):
    return re.sub(r"2024-\d\d-\d\d", lambda date: pd.Timestamp(date[0]).strftime(spelling), CLEAN)


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",,", ",NA,").replace("dark green", '"dark green"').replace(",", " \t  "),
    "decimal commas": COMMAS,
    "thousands points": COMMAS.replace("1234,5", "1.234,5").replace("1500", "1.500"),
    "thousands spaces": COMMAS.replace("1234,5", "1\u00a0234,5").replace("1500", "1 500"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1500", '"1,500"'),
    "currency": CLEAN.replace("1234.5", "$1234.5").replace("-17", "-$17"),
    "typographic minus": CLEAN.replace("-17", "−17"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": "Survey, 2024\n\n" + CLEAN,
    "long title": "Survey\n" * 20 + CLEAN,
    "title with a year": "Flats,sold,in,March,2024\n" + CLEAN,
    "padded title": "Survey,,,,\nExported,2024-05-01,,,\n,,,,\n" + CLEAN,
    "comments": "# made, by, a, script, today\n# 5 rows\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "group names": "Measures,,Looks,,Result\n" + CLEAN,
    "units": f"{HEADER}\nmm,date,,kg,\n{BODY}",
    "dashes for units": f"{HEADER}\n,-,,-,\n{BODY}",
    "dashes for all units": f"{HEADER}\n-,-,-,-,-\n{BODY}",
    "one unit among dashes": f"{HEADER}\n-,-,-,kg,-\n{BODY}",
    "empty rows": CLEAN.replace("no\n", "no\n\n   \n,,,,\n,,\n"),
    "totals": CLEAN + "Total,,,1514,\n",
    "stray spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",red", ', "red"'),
    "separator ends rows": CLEAN.replace("\n", ",\n"),
    "separator ends data rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "letter case": CLEAN.replace("red,7", "RED,7").replace("7,no", "7,No."),
    "words for missing": CLEAN.replace(",,", ",N/A,"),
    "day first": dates("%d/%m/%Y"),
    "month first": dates("%m/%d/%y"),
    "dotted dates": dates("%d.%m.%Y"),
    "year first": dates("%Y/%m/%d"),
    "month names": dates("%d %b %Y"),
    "long month names": dates('"%B %d, %Y"'),
    "time zones": dates("%Y-%m-%dT02:00:00+02:00"),
}


@pytest.mark.parametrize("form", SAME)
def test_a_table_reads_the_same_however_it_is_saved(write, form):
    data = read(write(SAME[form]))
    pd.testing.assert_frame_equal(data.features, EXPECTED)
    assert (data.target_name, list(data.target)) == ("kind", ["yes", "no", "yes", "no", "no"])


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".BZ2", bz2), (".xz", lzma)])
def test_compressed_text(write, suffix, module):
    packed = module.compress(CLEAN.encode())
    pd.testing.assert_frame_equal(read(write(packed, "t.csv" + suffix)).features, EXPECTED)
    with pytest.raises(ReadError, match="damaged"):
        read(write(packed[:-20], "t.csv" + suffix))


def test_a_zip_of_one_table(write):
    with zipfile.ZipFile(path := write("", "t.zip"), "w") as archive:
        archive.writestr("export/t.csv", CLEAN)
        archive.writestr("__MACOSX/export/._t.csv", "")
    pd.testing.assert_frame_equal(read(path).features, EXPECTED)


def test_a_quote_for_inches_is_text(write):
    assert read(write('a,y\n5" disk,0\ntape,1\n')).features.a.tolist() == ['5" disk', "tape"]


# The file, what the message says, the option that settles it, and the first column then.
AMBIGUOUS = [
    ("a,y\n1,0\n\n2,1\nabc,0\n4,1\n", "row 5 has 'abc'", {"missing": "abc"}, [1, 2, np.nan, 4]),
    ("a,y\nabc,0\n2,1\n3,0\n4,1\n", "row 2 has 'abc'", {"missing": "abc"}, [np.nan, 2, 3, 4]),
    ("a,y\n1,0\n2,1\n3+,0\n", r"row 4 has '3\+'", {"text": "a"}, ["1", "2", "3+"]),
    ("a,y\n1,0\ninf,1\n", "row 3 has 'inf', which is infinite", {"missing": "inf"}, [1, np.nan]),
    ("a;y\n1,234;0\n5,678;1\n", "row 2 has '1,234'", {"decimal": "comma"}, [1.234, 5.678]),
    ("a;y\n1,234;0\n5,678;1\n", "thousands", {"decimal": "point"}, [1234, 5678]),
    ("a,y\n01/02/2024,0\n", "day or the month", {"dates": "day-first"}, [pd.Timestamp("2024-02-01")]),
    ("a,y\n01/02/2024,0\n", "row 2", {"dates": "month-first"}, [pd.Timestamp("2024-01-02")]),
    (
        "a,y\n2024-01-31,0\n2024-02-31,1\n",
        "row 3",
        {"missing": "2024-02-31"},
        [pd.Timestamp("2024-01-31"), pd.NaT],
    ),
    ("a;y\n1.500;0\n7;1\n", "row 2 has '1.500'", {"decimal": "comma"}, [1500, 7]),
    ("a;y\n1.500;0\n7;1\n", "thousands", {"decimal": "point"}, [1.5, 7]),
    ("a,y\n24-01-15,0\n", "day or the year", {"dates": "year-first"}, [pd.Timestamp("2024-01-15")]),
    ("a,y\nM,0\nm,1\nM,0\n", "row 3 has 'm'", {"case": "ignore"}, ["M", "M", "M"]),
    ("a,y\nM,0\nm,1\nM,0\n", "one category", {"case": "keep"}, ["M", "m", "M"]),
    ("age,2020,1990\n5,6,7\n8,9,9\n", "Row 1 has the word 'age'", {"header": 1}, [5, 8]),
    ("My data\nx y\n1 2\n4 5\n", "in row 1, 'My, data', or in row 2", {"header": 2}, [1, 4]),
    ("a,b\ncm,kg\n1,2\n4,5\n", "may be in row 1", {"header": 1}, [1, 4]),
    ("a,Y1,Y2\n1,2,3\n4,5,6\n", "'Y1', 'Y2'", {"target": "Y1"}, [1, 4]),
    ("a,b,c\n1,2,\n4,5,\n", "no values in 'c'", {"target": "a"}, [2, 5]),
    ("a,b,day\n1,2,2024-01-31\n", "holds dates", {"target": "a"}, [2]),
    ("1\t\t2\t3\n4\t5\t6\n7\t8\t9\n", "Row 1 has 4 fields", {"separator": "space"}, [1, 4, 7]),
    ("a,y\né,0\n".encode("cp1252"), "not text in the encoding", {"encoding": "cp1252"}, ["é"]),
]


@pytest.mark.parametrize(("text", "cause", "option", "first_column"), AMBIGUOUS)
def test_the_option_that_a_message_names_settles_it(write, text, cause, option, first_column):
    with pytest.raises(ReadError, match=cause) as caught:
        read(path := write(text))
    ((name, value),) = option.items()
    assert f"{name}={value!r}" in str(caught.value)
    assert f"--{name} {value}" in caught.value.for_command()
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert read(path, **option).features.iloc[:, 0].equals(pd.Series(first_column).pipe(as_read))


def as_read(column):
    return column.astype({"i": float, "M": "M8[us]", "O": text_dtype()}.get(column.dtype.kind, column.dtype))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("\n \n", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3\n4,5\n", "Row 3 has 1 field"),
        ("1,2\n3,4,5\n6,7,8\n9,1,2\n", "Row 1 has 2 fields"),
        ("a,b\n1,5,x\n2,5,y\n3,7,x\n7,5,y\n", "Row 1 has 2 names"),
        ('a,b\n1,x\n2,"y\n3,x\n4,y\n', "Row 3 has a quote that is not closed"),
        ("a,b\n1,x\n".encode("utf-16-le"), "not UTF-8 text"),
        ('a,b\n"two\nlines",1\nx,2\ny,3\nz,oops\n', "row 6 has 'oops'"),
        ("a,y\n5%,0\n5,1\n6,1\n", "row 2 has '5%'"),
        ("a,y\n" + "".join(f"{i}.5,0\nn.d.,1\nn.d.,0\n" for i in range(20)), "row 3 has 'n.d.'"),
    ],
)
def test_faults_are_named(write, text, cause):
    with pytest.raises(ReadError, match=cause):
        read(write(text))


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        ("1,2,3\n4,5,7\n", ["column 1", "column 2"], 2),
        ("0,1,2\n1,1,0\n", ["column 1", "column 2"], 2),
        ("1,5 2,5 3\n4,5 5,25 7\n", ["column 1", "column 2"], 2),
        ("1,5;2,5;3\n4,5;5,25;7\n", ["column 1", "column 2"], 2),
        ("Title\n1,2,a\n3,4,b\n5,6,a\n", ["column 1", "column 2"], 3),
        ("?,?,a\n3,4,b\n5,6,a\n", ["column 1", "column 2"], 3),
        ("p,x,e\np,y,e\nq,x,f\nq,x,e\n", ["column 1", "column 2"], 4),
        ("cap,stem,kind\np,y,e\nq,x,f\nq,x,e\n", ["cap", "stem"], 3),
        ("0,1,2\n0.5,1.5,1\n2.5,0.5,0\n", ["0", "1"], 2),
        ("2019,2020,2021,kind\n5,3,8,a\n1,9,2,b\n4,4,1,a\n", ["2019", "2020", "2021"], 3),
        (",a,y\n0,5,1\n1,6,0\n", ["column 1", "a"], 2),
        ('"a" "y"\n"1" 5 1\n"2" 6 0\n"3" 6 0\n', ["column 1", "a"], 3),
        ("# a b c\n1 2 3\n4 5 6\n", ["a", "b"], 2),
        ("a,a,<b>,=1+1,$x_1$,50%,y\n1,2,3,4,5,6,7\n", ["a", "a (2)", "<b>", "=1+1", "$x_1$", "50%"], 1),
        ('18.0   8  307.\t"ford torino"\n15.0   8  350.\t"amc"\n', ["column 1", "column 2", "column 3"], 2),
        ("t,v\n2024-01-31 10:00,1\n2024-01-31 11:00,2\n", ["t"], 2),
    ],
)
def test_headers_are_told_from_data(write, text, names, n_rows):
    features = read(write(text)).features
    assert (list(features), len(features)) == (names, n_rows)


def test_the_target(write):
    path = write("Label,a,b\n1,2,3.5\n,5,6\n0,8,9\n")
    data = read(path)
    assert (data.target_name, data.target.tolist(), data.target.dtype) == ("Label", [1, 0], np.int64)
    assert data.features.to_dict("list") == {"a": [2, 8], "b": [3.5, 9]}
    assert "Left out 1 of 3 rows" in data.notes[-1]
    assert len(read(path, labelled=False).features) == 3
    for given_name in ("b", " B", 3, "3", -1):
        assert read(path, target=given_name).target.tolist() == [3.5, 6, 9]
    with pytest.raises(ReadError, match="count from 1") as caught:
        read(path, target=0)
    assert caught.value.choices == ["Label", "a", "b"]
    assert read(write("x,y,z\n1,2,3\n")).target_name == "z"
    assert read(write("a,b\n1,2\n"), labelled=False).target is None


def test_labels_in_another_file(write):
    data = read(write("a,b\n1,2\n3,4\n5,6\n"), labels=write("animal\ncat\ndog\ncat\n", "labels.txt"))
    assert (list(data.features), list(data.target)) == (["a", "b"], ["cat", "dog", "cat"])
    with pytest.raises(ReadError, match="3 samples but 2 labels"):
        read(write("a,b\n1,2\n3,4\n5,6\n"), labels=write("1\n2\n", "labels.txt"))


def test_words_that_may_be_categories_stay(write):
    path = write("a,b,y\nNone,007,+\nNA,1,-\nEU,2,-\n")
    assert read(path).features.a.fillna("missing").tolist() == ["None", "missing", "EU"]
    data = read(path, text=["a", "b"])
    assert data.features.to_dict("list") == {"a": ["None", "NA", "EU"], "b": ["007", "1", "2"]}
    assert list(data.target) == ["+", "-", "-"]


def test_codes_among_numbers_are_text(write):
    tickets = [f"PC {i}" if i % 4 == 0 else str(1000 + i) for i in range(100)]
    data = read(write("ticket,y\n" + "".join(f"{ticket},{i % 2}\n" for i, ticket in enumerate(tickets))))
    assert data.features.ticket.tolist() == tickets


def test_percentages_sentinels_and_dropped_columns(write):
    data = read(write("a,b,c,y\n5%,-999,1,0\n12.5%,2,oops,1\n1%,2,3,1\n"), missing=-999, drop="c")
    np.testing.assert_array_equal(data.features, [[0.05, np.nan], [0.125, 2], [0.01, 2]])


def test_a_unit_after_each_number(write):
    text = "mass,term,y\n" + "".join(f"{i}.5 kg,{i % 2} years,{i % 2}\n" for i in range(20))
    assert read(write(text)).features.iloc[3].tolist() == [3.5, "1 years"]
    with pytest.raises(ReadError, match="row 22 has '3 lb'"):
        read(write(text + "3 lb,0 years,1\n"))


def test_one_date_column_settles_another(write):
    data = read(write("a,b,y\n01/02/2024,13/02/2024 3:45 PM,0\n"))
    assert data.features.iloc[0].tolist() == [pd.Timestamp("2024-02-01"), pd.Timestamp("2024-02-13 15:45")]


def test_a_stray_word_far_down_is_found(write):
    with pytest.raises(ReadError, match="row 400002 has 'n0'"):
        read(write("a,y\n" + "1.25,0\n2.5,1\n" * 200_000 + "n0,1\n"))


def test_a_matrix_or_signal(write):
    np.testing.assert_array_equal(read_array(write("1 2\n3 4\n")), [[1, 2], [3, 4]])
    np.testing.assert_array_equal(read_array(write("1\n2.5\n")), [1, 2.5])


def test_bad_options_and_paths(write, tmp_path):
    for option in (
        {"decimal": "dot"},
        {"separator": "::"},
        {"header": -1},
        {"image_shape": "big"},
        {"encoding": "x"},
    ):
        with pytest.raises(ReadError, match=re.escape(repr(*option.values()))):
            read(write(CLEAN), **option)
    with pytest.raises(ReadError, match="no such file"):
        read(tmp_path / "absent.csv")


@given(
    st.lists(
        st.tuples(st.floats(allow_infinity=False, allow_nan=False), st.text('xz,;"\n |', max_size=6)),
        min_size=1,
    ),
    st.sampled_from(",;\t|"),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, separator):
    rows = [(number, f"w{word}w{i}", i) for i, (number, word) in enumerate(rows)]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([("number", "word", "label"), *rows])
    (path := tmp_path_factory.mktemp("table") / "t.csv").write_bytes(text.getvalue().encode())
    data = read(path)
    assert list(zip(data.features.number, data.features.word, data.target, strict=True)) == rows
