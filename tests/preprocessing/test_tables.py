import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from mercer.io import load, read, save
from mercer.preprocessing import TableEncoder, as_target, choose_task, column_kinds
from mercer.preprocessing.columns import MAX_CATEGORIES


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "row": np.arange(1, 61),
            "customer_id": rng.permutation(60) + 500,
            "name": [f"person {i}" for i in range(60)],
            "income": rng.permutation(60) * 1000 + 20_000,
            "body mass index": rng.permutation(60),
            "age": np.r_[np.nan, rng.integers(20, 70, 59)],
            "town": ["Leeds", "York", "Hull"] * 20,
            "joined": pd.date_range("2024-01-01", periods=60),
            "planet": "Earth",
            "remark": None,
        }
    )


def test_kinds(table):
    assert list(column_kinds(table).values()) == [
        *["identifier"] * 3,
        *["number"] * 3,
        *["category", "date", "constant", "empty"],
    ]
    assert column_kinds(table, {"ROW": "number"})["row"] == "number"


def test_a_year_or_a_lone_counter_is_a_number():
    assert column_kinds(pd.DataFrame({"year": range(1950, 2000), "x": 0.5}))["year"] == "number"
    assert column_kinds(pd.DataFrame({"step": range(50)})) == {"step": "number"}


def test_columns_are_found_by_name_and_unused_ones_are_not_needed(table):
    encoder = TableEncoder().fit(table)
    other = table[["joined", "town", "age", "income", "body mass index"]].rename(columns=str.upper).assign(extra=1)
    np.testing.assert_array_equal(encoder.transform(other), encoder.transform(table))
    with pytest.raises(ValueError, match="no column named 'age'"):
        encoder.transform(table.drop(columns="age"))


def test_categories_ignore_spelling_and_unseen_ones_are_zero():
    encoder = TableEncoder().fit(pd.DataFrame({"c": ["red", "Blue", None, "3", "RED"]}))
    assert encoder.categories_ == {"c": ["", "3", "Blue", "red"]}
    encoded = encoder.transform(pd.DataFrame({"c": [" blue", "green", None, 3.0]}))
    assert encoded.tolist() == [[0, 0, 1, 0], [0, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0]]


def test_only_the_commonest_categories_get_a_column():
    values = [f"v{i}" for i in range(300)] * 2 + ["z"] * 5
    encoder = TableEncoder().fit(pd.DataFrame({"c": values}))
    assert len(encoder.categories_["c"]) == MAX_CATEGORIES and "z" in encoder.categories_["c"]


def test_dates_give_elapsed_time_and_the_cycles_they_cover(table):
    encoder = TableEncoder().fit(table[["joined"]])
    assert encoder.describe() == {"joined": "date, as elapsed time, time of week"}
    first, later = encoder.transform(pd.DataFrame({"joined": ["2024-01-03", "2024-01-17"]}))
    np.testing.assert_allclose(later - first, [14 / np.arange(60).std(), 0, 0], atol=1e-9)


def test_a_row_is_encoded_the_same_alone(table):
    encoder = TableEncoder().fit(table)
    np.testing.assert_array_equal(encoder.transform(table[5:6]), encoder.transform(table)[5:6])


def test_a_stray_word_is_named_with_its_row():
    encoder = TableEncoder().fit(pd.DataFrame({"x": [1.0, 2.0, 4.0]}))
    with pytest.raises(ValueError, match="'x' holds 'tall' in row 2"):
        encoder.transform(pd.DataFrame({"x": ["1.5", "tall"]}))


def test_a_table_of_identifiers_is_refused(table):
    with pytest.raises(ValueError, match=r"No column is left.*'name' \(identifier\)"):
        TableEncoder().fit(table[["name", "planet"]])


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (["a", "b", "c"], "classification"),
        ([0.5, 1.5] * 5, "classification"),
        ([3.0, 4.0, 5.0] * 5, "classification"),
        (np.arange(40).repeat(10), "classification"),
        (np.random.default_rng(0).poisson(30, 2000), "regression"),
        (np.arange(12), "regression"),
        ([0.1, 0.2, 0.3] * 5, "regression"),
    ],
)
def test_task(y, task):
    assert choose_task(y) == task


def test_targets():
    assert as_target([1.0, -1.0], "classification").tolist() == [1, -1]
    assert as_target([1.0, 1.5], "classification").tolist() == ["1", "1.5"]
    with pytest.raises(ValueError, match="'tall' in row 2"):
        as_target(["1", "tall"], "regression")
    with pytest.raises(ValueError, match="limit is 1,000 classes"):
        as_target([f"n{i}" for i in range(2000)], "classification")


def test_a_code_matches_its_own_spelling_or_else_the_only_one_it_could_be():
    encoder = TableEncoder({"g": "code"}).fit(pd.DataFrame({"g": ["01", "1", "02", "Red"]}))
    new = pd.DataFrame({"g": ["01", "1", "2", "red", "001"]})
    assert encoder.categories_["g"] == ["01", "02", "1", "Red"]
    assert encoder.transform(new).tolist() == [[1, 0, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 0, 0]]
    assert encoder.unseen(new) == {"g": ["001"]}


KEPT = np.delete(np.arange(1, 64), [4, 30, 31])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("row.names", KEPT),
        ("column 1", KEPT[::-1] * 50),
        ("Unnamed: 0", np.arange(60) % 30),
        ("X", np.random.default_rng(0).permutation(KEPT)),
        ("Lfd. Nr.", KEPT),
        ("...1", KEPT**2),
        ("column 1", KEPT // 2 + KEPT % 2 / 10),
        ("patientid", np.arange(1001, 1061)),
    ],
)
def test_row_numbers_with_gaps_shuffled_or_restarted_are_no_features(name, values):
    assert column_kinds(pd.DataFrame({name: values, "x": np.arange(60) / 7}))[name] == "identifier"


def test_a_counter_is_no_feature_in_any_place_but_a_sorted_measurement_is():
    table = pd.DataFrame({"column 1": np.arange(60) // 2 + 18, "column 2": np.arange(60) ** 2, "column 3": KEPT})
    assert list(column_kinds(table).values()) == ["number", "number", "identifier"]
    table = pd.DataFrame({"temperature": 2 * np.arange(60), "age": KEPT + 14, "day": np.arange(60)})
    assert set(column_kinds(table).values()) == {"number"}


def test_amounts_and_dates_that_come_as_text():
    kilos = np.arange(30) / 8
    table = pd.DataFrame(
        {
            "mass": [f"{value}kg" for value in kilos],
            "charge": [" ", *map(str, kilos[1:] + 0.01)],
            "term": ["36 months", "60 months"] * 15,
            "share": ["0%", "1 - 10%", "11 - 23%"] * 10,
            "day": pd.date_range("2024-01-01", periods=30, tz="Europe/London").astype(str),
        }
    )
    encoder = TableEncoder(scaling="none").fit(table)
    assert list(encoder.kinds_.values()) == ["number", "number", "category", "category", "date"]
    np.testing.assert_array_equal(encoder.transform(table)[:, 0], kilos)
    with pytest.raises(ValueError, match=r"'mass' holds '3lb' in row 1.*of kg.*'day' holds 'soon'"):
        encoder.transform(table.assign(mass="3lb", day="soon"))


def test_spellings_that_are_no_slips_stay_apart():
    table = pd.DataFrame({"vowel": ["hid", "hId", "hed"] * 2})
    assert TableEncoder().fit_transform(table)[:3].tolist() == [[0, 0, 1], [1, 0, 0], [0, 1, 0]]


def test_free_text_is_weighed_as_scikit_learn_does_and_is_saved(tmp_path):
    rng = np.random.default_rng(0)
    words = [f"{a}{b}n" for a in "bdfg" for b in "aeiou"]
    texts = [" ".join(rng.choice(words, 6)).capitalize() for _ in range(40)]
    names = [f"Ann Lee {word}{n}" for word in words for n in "ab"]
    table = pd.DataFrame({"x": rng.normal(size=40), "said": texts, "name": names})
    save(TableEncoder().fit(table), tmp_path / "encoder")
    encoder, new = load(tmp_path / "encoder"), ["BAN ban fun unknown", ""]
    assert list(encoder.kinds_.values()) == ["number", "words", "identifier"]
    expected = TfidfVectorizer(sublinear_tf=True).fit(texts).transform(new).toarray()
    got = encoder.transform(pd.DataFrame({"said": [new[0], None], "x": 0}))
    np.testing.assert_allclose(got.toarray()[:, 1:], expected)


def test_text_without_spaces_or_with_vowel_marks_has_words():
    table = pd.DataFrame({"said": [f"今日は雨{chr(0x4E00 + n)} किताब" for n in range(20)]})
    assert {"雨", "किताब"} < set(TableEncoder().fit(table).words_["said"].words)


def saved_indexes():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=120)})
    drawn = pd.Series(rng.integers(1, 121, 120))
    copy = drawn.groupby(drawn).cumcount()
    grid = rows.set_axis(pd.MultiIndex.from_product([range(2018, 2022), range(5, 35)]))
    return {
        "filtered and shuffled": rows[40:].sample(frac=0.7, random_state=0),
        "resampled": rows.sample(120, replace=True, random_state=0),
        "joined": pd.concat([rows[:8]] * 3),
        "joined and shuffled": pd.concat([rows[:40]] * 3).sample(frac=1, random_state=0),
        "exploded": rows.loc[rows.index[50:60].repeat(5)],
        "two levels": grid,
        "two levels, shuffled": grid.sample(frac=0.8, random_state=0),
        "resampled in R": rows.set_axis([f"{row}.{k}" if k else str(row) for row, k in zip(drawn, copy, strict=True)]),
        "reshaped in R": rows.set_axis([f"{row}.{time}" for time in range(1, 7) for row in range(1, 21)]),
    }


@pytest.mark.parametrize("how", saved_indexes())
def test_a_saved_index_is_left_out(tmp_path, how):
    (rows := saved_indexes()[how]).assign(y=rows.x).to_csv(path := tmp_path / "t.csv")
    for table in (read(path).features, pd.read_csv(path).drop(columns="y")):
        assert list(column_kinds(table).values()) == ["identifier"] * rows.index.nlevels + ["number"]


@pytest.mark.parametrize("seed", range(5))
def test_measurements_without_a_name_are_used(tmp_path, seed):
    rng = np.random.default_rng(seed)
    sizes, x = rng.normal(50, 10, 120), rng.normal(size=120)
    for values in (sizes.round(1), np.sort(sizes), sizes.round(), (1e4 * x).round(), rng.integers(1, 4, 120)):
        for has_index in (False, True):
            pd.DataFrame({"": values, "x": x, "y": x}).to_csv(path := tmp_path / "t.csv", index=has_index)
            for table in (read(path).features, pd.read_csv(path)):
                np.testing.assert_allclose(TableEncoder(scaling="none").fit_transform(table)[:, 0], values)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_inches_money_and_whole_numbers_stored_as_text_are_used(tmp_path, suffix):
    k = np.random.default_rng(0).permutation(40) + 60
    columns = {
        "screen": ([f'{v / 10}"' for v in k], k / 10),
        "waist": ([f"{v}″" for v in k], k),
        "worth": ([f"${v / 10}M" if v % 2 else f"${v}K" for v in k], np.where(k % 2, 1e5, 1e3) * k),
        "cap": ([f"${v / 10}T" if v % 2 else f"${v} billion" for v in k], np.where(k % 2, 1e11, 1e9) * k),
        "owed": ([f"-£{v * 100:,}.50" for v in k], -100 * k - 0.5),
        "people": ((k**3 // 3).astype(str), k**3 // 3),
        "price": ((k * 1001).astype(str), k * 1001),
    }
    table = pd.DataFrame({name: texts for name, (texts, _) in columns.items()}).assign(y=k)
    getattr(table, f"to_{suffix}")(path := tmp_path / f"t.{suffix}", index=False)
    encoded = TableEncoder(scaling="none").fit_transform(read(path).features)
    np.testing.assert_allclose(encoded.T, [values for _, values in columns.values()], rtol=1e-14)


def test_a_doubtful_identifier_is_left_out_with_the_cause(tmp_path):
    k = np.random.default_rng(0).permutation(40) + 60
    table = pd.DataFrame(
        {
            "column 1": 37 * k,
            "reading": (1001 * k).astype(str),
            "tall": [f"{v // 12}'{v % 12}\"" for v in k],
            "account number": (k**3 // 3).astype(str),
            "x": k / 7,
        }
    )
    save(TableEncoder().fit(table), tmp_path / "encoder")
    said = list(load(tmp_path / "encoder").describe().values())
    for text, cause in zip(said, ["has no name", "is text of whole numbers", "is text that is not all"], strict=False):
        assert text.startswith(f"left out (identifier), since it {cause}")
    assert said[3] == "left out (identifier)"
    assert column_kinds(table, keep=["reading"])["reading"] == "number"
