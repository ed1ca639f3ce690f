"""What a column of text is taken to hold, which column is the target, and what is asked when that is not plain."""

import datetime
import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mercer.io import ReadError, read, read_chunks
from mercer.preprocessing.values import as_days


def table(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def labelled(labels):
    return table(x=np.arange(len(labels)) % 7, label=labels)


def feature(cells):
    return table(x=cells, label=np.arange(len(cells)) % 2)


@pytest.mark.parametrize(
    "classes",
    [
        "had hAd hed hEd hYd",
        "AA Aa aa",
        "AaBb aabb AABB",
        "NA EU AS",
        "NA EMEA",
        "US NA ZA",
        "None Mild Severe",
        "1st 2nd",
    ],
)
def test_classes_are_kept(write, classes):
    labels = classes.split() * 6
    data = read(path := write(labelled(labels)))
    assert list(data.target) == list(read(path, like=data.layout, labelled=True).target) == labels
    assert data.layout["levels"]["label"] == sorted(classes.split())
    assert read(write(feature(labels))).features.x.tolist() == labels


@pytest.mark.parametrize("classes", [["yes", "no"], ["TRUE", "FALSE"], [3, 4]])
def test_na_among_answers_or_numbers_is_a_gap(write, classes):
    assert list(read(write(labelled([*classes, "NA", "null"] * 3))).target) == classes * 3


@pytest.mark.parametrize("word", ["NA", "null", "N/A"])
def test_a_word_that_may_be_a_class_or_a_gap_is_asked_about(write, word):
    with pytest.raises(ReadError, match=f"row 4 has '{word}'.*text='label'.*missing='{word}'"):
        read(path := write(labelled(["cat", "dog", word, ""] * 3)))
    assert list(read(path, missing=word).target) == ["cat", "dog"] * 3
    assert list(read(path, text="label").target) == ["cat", "dog", word] * 3


def test_a_rare_odd_spelling_is_asked_about(write):
    with pytest.raises(ReadError, match="case='ignore'"):
        read(path := write(labelled(["yes"] * 40 + ["Yes", "yEs", "no"])))
    assert set(read(path, case="ignore").target) == {"yes", "no"}


def measured(names, classes, header=True, whole=False):
    """A table whose column marked * holds the classes, with measurements in the others."""
    rng, names = np.random.default_rng(0), names.split()
    frame = pd.DataFrame(rng.uniform(0, 16, (60, len(names))).round(0 if whole else 2), columns=names)
    frame[next(name for name in names if "*" in name)] = np.resize(classes.split(), 60)
    return frame.to_csv(index=False, header=header).replace("*", "")


RUN = " a b c d e f g h i"


@pytest.mark.parametrize(
    ("text", "target"),
    [
        (measured("id Diagnosis*" + RUN, "B M"), "Diagnosis"),
        (measured("a isFraud*" + RUN, "0 1"), "isFraud"),
        (measured("id k*" + RUN, "B M", header=False), "column 2"),
        (measured("k*" + RUN, "A B C D E F G H I J K L M", header=False, whole=True), "column 1"),
        (measured("*" + RUN, "SKY GRASS PATH"), "column 1"),
        (measured("k*" + RUN, "M F I", header=False), "column 10"),
        (measured("type* a b c", "flat house"), "c"),
        (measured("status* area SalePrice", "new old"), "SalePrice"),
        (measured("marital_status* age hours", "single married"), "hours"),
        (measured("fuel* size emission", "petrol diesel"), "emission"),
    ],
    ids=range(10),
)
def test_the_outcome_is_found_where_it_is_plain(write, text, target):
    assert read(write(text)).target_name == target


@pytest.mark.parametrize(
    ("text", "choices"),
    [
        (measured("a status* b", "0 1"), ["status", "b"]),
        (measured("churn* tenure TotalCharges", "Yes No"), ["churn", "TotalCharges"]),
        (measured("species* length weight", "pike perch"), ["species", "weight"]),
        (measured("age diagnosis* bmi LOS", "flu asthma"), ["diagnosis", "LOS"]),
        (measured("Bankrupt?*" + RUN, "0 1"), ["Bankrupt?", "i"]),
        (measured("lettr*" + RUN, "A B C"), ["lettr", "i"]),
        (measured("k* a b", "x y z", header=False), ["column 1", "column 3"]),
        (measured("k*" + RUN, "1 2 3", header=False), ["column 1", "column 10"]),
    ],
    ids=range(8),
)
def test_a_possible_outcome_is_asked_about(write, text, choices):
    with pytest.raises(ReadError, match="is a measurement") as caught:
        read(path := write(text))
    assert caught.value.choices == choices == [read(path, target=name).target_name for name in choices]


@pytest.mark.parametrize(
    "cells",
    [
        ["0%", "0%", "0%", "1 - 10%"] * 5,
        ["<5", "10-19", "65+"],
        ["0", "1", "2", "2", "3+"] * 5,
        ["< 1 year", "2 years", "3 years", "10+ years"] * 5,
        ["0", "0", "0", "1 to 5", "6 or more"] * 5,
        ["2", "3", "4", "5more"] * 10,
        ["2", "4", "more"] * 10,
        ["1st", "2nd", "3rd"],
        ["2A", "3A", "4A"],
        ["1. Yes", "2. No"],
        ["1.6 diesel", "2.0 petrol"] * 2,
        ["36 months", "60 months"] * 2,
        [f"{row}{seat}" for row in range(1, 9) for seat in "ABC"],
        [f"{i} {street}" for i in range(5) for street in ("Elm", "Oak", "Ash", "High", "Low")],
        ["I would buy it again, and again.", "i would buy it again, and again", "5 stars"],
    ],
)
def test_bins_codes_and_sentences_are_text(write, cells):
    assert read(write(feature(cells))).features.x.tolist() == cells


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(-9999, 9999), min_size=1, max_size=15), st.sampled_from(["kg", " m", "°C", " mg/dL", "V"]))
def test_amounts_are_numbers_however_few(tmp_path_factory, hundredths, unit):
    (path := tmp_path_factory.mktemp("t") / "t.csv").write_text(
        feature([f"{n / 100}{unit}" for n in hundredths]), "utf-8"
    )
    assert read(path).features.x.tolist() == [n / 100 for n in hundredths]


def test_a_unit_may_vary_in_spelling(write):
    assert read(write(feature(["1 year", "2 Years", "7years", "4"]))).features.x.tolist() == [1, 2, 7, 4]


@pytest.mark.parametrize(
    "cells",
    [["1.5kg", "2kg", "3lb"], ["$1", "$2", "€3"], ["1.5mW", "2mW", "3MW"], ["1", "2", "3k"], ["1.5", "2", "<1"]],
)
def test_mixed_units_are_asked_about_and_never_called_missing(write, cells):
    with pytest.raises(ReadError, match=r"row 4 has .* Use text='x'"):
        read(path := write(feature(cells)))
    assert read(path, text="x").features.x.tolist() == cells


def test_a_model_takes_only_its_own_unit(write):
    like = read(write(feature(["1.5kg", "2.5kg"]))).layout
    for cell in ("3 KG", "3"):
        assert read(write(f"x\n{cell}\n"), like=like).features.x[0] == 3
    for cell in ("3lb", "3%", "$3"):
        with pytest.raises(ReadError, match="in kg, but row 2"):
            read(write(f"x,label\n{cell},0\n"), like=like)
    with pytest.raises(ReadError, match="no unit, but row 2 has '5k'"):
        read(write(feature(["5k"]), "new.csv"), like=read(write(feature([1, 2]))).layout)


DOUBTS = table(
    a=["1", "2", "3", "lost", "4", "n.d.", "5"],
    b=["1,234", "2,345", "3,456", "- -", "4,567", "5,678", "gone"],
    c=["01/02/2024"] * 6 + ["soon"],
    d=list("MMmFFFM"),
    e=["1", "inf", "2", "3", "4", "5", "6"],
    label=["cat", "dog", "NA", "cat", "dog", "cat", "dog"],
)


@pytest.mark.parametrize("more", [{}, {"f": [f"{i}kg" for i in range(6)] + ["2lb"]}])
def test_one_error_asks_everything_and_its_advice_works_at_once(write, more):
    lines = zip(DOUBTS.splitlines(), table(**more).splitlines() if more else [""] * 8, strict=True)
    path = write("".join(f"{extra}{',' * bool(extra)}{line}\n" for line, extra in lines))
    with pytest.raises(ReadError) as caught:
        read(path, missing="gone")
    assert all(repr(name) in caught.value.cause for name in [*"abcde", "label", *more])
    first = [fix for number, fix in enumerate(caught.value.fixes) if fix.also or not number]
    assert all(f"{fix.option}={fix.value!r}" in str(caught.value) for fix in first)
    assert read(path, **{fix.option: fix.value for fix in first}).features.b[0] == 1.234
    flags = {}
    for advice in caught.value.for_command().split(" Use ")[1].split(". Also use "):
        words = shlex.split(advice.split(", or ")[0])
        for flag, value in zip(words[::2], words[1::2], strict=False):
            if flag.startswith("--"):
                flags.setdefault(flag[2:], []).append(value)
    assert {option: values if values[1:] else values[0] for option, values in flags.items()} == {
        fix.option: fix.value for fix in first
    }


def test_long_whole_numbers_are_not_rounded_into_one_another(write):
    ids = [str(2**62 + i) for i in range(3)]
    data = read(write(table(id=ids, mass=["1e30", "2e30", "3"], label=ids)))
    assert (data.features.id.tolist(), list(data.target), data.features.mass[0]) == (ids, ids, 1e30)


def test_columns_that_the_model_does_not_use_are_set_aside_as_written(write):
    data = read(write("id,row,a,label\n007,1,5,0\nNA,2,6,\n1.0,3,7,1\n"), drop="id")
    assert {name: list(values) for name, values in data.aside.items()} == {"id": ["007", "1.0"]}
    like = data.layout | {"unused": ["row"]}
    (piece,) = read_chunks(write(f"note,ID,a,Row,label\nx,{10**18 + 1},5,01,1\n"), like)
    assert {name: values[0] for name, values in piece.aside.items()} == {
        "note": "x",
        "id": str(10**18 + 1),
        "row": "01",
    }


@given(st.lists(st.dates(datetime.date(1000, 1, 1)), min_size=1, max_size=4), st.sampled_from(["%Y-%m-%d", "%d.%m.%Y"]))
def test_dates_of_any_century(tmp_path_factory, days, spelling):
    """pandas 2 alone reads only those from 1677 to 2262."""
    days = [datetime.date(2024, 1, 31), *days, datetime.date(1600, 2, 29), datetime.date.max]
    path = tmp_path_factory.mktemp("dates") / "t.csv"
    path.write_text("until,y\n" + "".join(f"{day:{spelling}},{row % 2}\n" for row, day in enumerate(days)))
    assert read(path).features["until"].to_numpy("M8[D]").tolist() == days
    assert as_days(pd.Series(map(str, days))).tolist() == [(day - datetime.date(1970, 1, 1)).days for day in days]


@pytest.mark.parametrize("debit", ["(126.7)", "126.7-", "($126.70)"])
def test_an_accountants_negative_is_not_offered_as_a_gap(write, debit):
    with pytest.raises(ReadError, match=r"row 4 has .* minus sign in front") as caught:
        read(write(f"owed,y\n1.5,0\n2.5,1\n{debit},1\n"))
    assert [fix.option for fix in caught.value.fixes] == ["text"]
