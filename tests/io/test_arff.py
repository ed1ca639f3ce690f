import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mercer.io import ReadError, read


def test_arff(write):
    data = read(
        write(
            "% note\n@RELATION r\n@attribute 'a b' REAL\n@attribute s string\n@attribute n{0,1}\n"
            "@attribute d date 'yyyy-MM-dd'\n@attribute class {a,A}\n@data\n"
            "1.5, 'it\\'s, so', 1, 2024-01-31, a\n?,?,0,?,A\n{1 \"x, y\", 3 2024-02-01}\n",
            "data.txt",
        )
    )
    assert data.features.astype(object).fillna("?").to_dict("list") == {
        "a b": [1.5, "?", 0],
        "s": ["it's, so", "?", "x, y"],
        "n": ["1", "0", "0"],
        "d": [pd.Timestamp("2024-01-31"), "?", pd.Timestamp("2024-02-01")],
    }
    assert list(data.target) == ["a", "A", "a"]
    with pytest.raises(ReadError, match="row 5 has 'x'"):
        read(write("@relation r\n@attribute a real\n@attribute b real\n@data\nx,1\n", "data.arff"))


def arff(declared, rows):
    return f"@relation r\n@attribute a {declared} % remark\n@attribute class {{p q}}\n@data\n{rows}\n"


# The expected times are those that Weka reads.
DATES = [
    ("", "2021-03-04T05:06:07", "2021-03-04 05:06:07"),
    ("MM/dd/yyyy", "03/04/2021", "2021-03-04"),
    ("d.M.yy", "3.4.65", "1965-04-03"),
    ("yyyyDDD", "2021063", "2021-03-04"),
    ("EEE, d MMM yyyy h:mm a", "Thu, 4 Mar 2021 5:06 PM", "2021-03-04 17:06"),
    ("MMMM yyyy 'at' HH 'o''clock'", "March 2021 at 05 o'clock", "2021-03-01 05:00"),
    ("yyyy-MM-dd'T'HH:mm:ss.SSSZ", "2021-03-04T05:06:07.250+0200", "2021-03-04 03:06:07.25"),
]


@pytest.mark.parametrize(("pattern", "cell", "expected"), DATES)
def test_dates_follow_the_declared_format(write, pattern, cell, expected):
    declared = f'date "{pattern}"' if pattern else "date"
    dates = read(write(arff(declared, f'"{cell}",p\n?,q'), "t.arff")).features.a
    assert dates[0] == pd.Timestamp(expected)
    assert pd.isna(dates[1])


@pytest.mark.parametrize(
    ("declared", "rows", "cause"),
    [
        ("date yyyy-MM", "2021-03,p\n03/2021,q", "Row 6 has '03/2021'"),
        ("date yyyy-ww", "2021-03,p", "The ww of the date format"),
        ("real", "1,p,{2}", "weight"),
        ("real", "{0 1},{2}", "sparse row"),
        ("real", "{0 1, 1}", "sparse row"),
        ("string", "'two' words,p", "Quote a value"),
        ("relational", "1,p", "Row 2 declares no"),
    ],
)
def test_what_breaks_the_declarations_is_refused(write, declared, rows, cause):
    with pytest.raises(ReadError, match=cause):
        read(write(arff(declared, rows), "t.arff"))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(["?", "NA", "na"]) | st.text("aA %,{}'\"\\\té", max_size=4).map("<{}>".format), min_size=1
    ),
    st.sampled_from([",", " ", "\t", " ,, "]),
    st.booleans(),
)
def test_quoted_values_come_back_exactly(tmp_path_factory, words, between, nominal):
    tokens = ["'" + word.replace("\\", r"\\").replace("'", r"\'").replace("\t", r"\t") + "'" for word in words]
    declared = "{" + between.join(dict.fromkeys(tokens)) + "}" if nominal else "string"
    rows = "".join(f"{token}{between}p % it's\n" for token in [*tokens, "?"])
    (path := tmp_path_factory.mktemp("arff") / "t.arff").write_bytes(arff(declared, rows).encode())
    assert read(path).features.a.fillna("missing").tolist() == [*words, "missing"]


def test_empty_fields_and_spaces_without_quotes_are_read_as_other_programs_mean_them(write):
    text = "@relation r\n@attribute x real\n@attribute class {very good,bad}\n@data\n1,very good\n,bad\n"
    data = read(write(text, "a.arff"))
    assert (data.features.x.isna().tolist(), list(data.target)) == ([False, True], ["very good", "bad"])
