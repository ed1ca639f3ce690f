import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mercer.io import ReadError, read, read_chunks

WORDS = ["red,round,yes", "blue,flat,no", "red,flat,no", "green,round,yes", "blue,round,no"]
NUMBERS = [f"{i}.5,{i * i % 7},{'ab'[i % 2]}" for i in range(5)]
TOPS = ["{}", "\ufeff{}", "North\n{}", "North,,\n,,\n{}", "# one, two, three\n{}", "Site 4,,\nExported,today,\n\n{}"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from([WORDS, NUMBERS]), st.sampled_from(TOPS), st.integers(2, 4), st.integers(10, 120))
def test_blocks_under_one_header_are_one_table(tmp_path_factory, rows, top, n_blocks, chunk_bytes):
    if rows is WORDS and top.startswith(("#", "Site")):
        top = "{}"  # Above words alone, a row as wide as the table is the header.
    path = tmp_path_factory.mktemp("blocks") / "t.csv"
    path.write_bytes(("\n".join([top.format("first,second,label"), *rows, ""]) * n_blocks).encode())
    data = read(path)
    assert list(data.features) == ["first", "second"]
    assert list(data.target) == [row.split(",")[2] for row in rows] * n_blocks
    assert any("header comes again" in note for note in data.notes)
    pieces = [piece.features for piece in read_chunks(path, data.layout, chunk_bytes=chunk_bytes)]
    pd.testing.assert_frame_equal(pd.concat(pieces, ignore_index=True), data.features)


def test_a_repeat_far_down_keeps_the_row_numbers(write):
    text = "dose,label\nmg,-\n" + "1.5,a\n2.5,b\n" * 200 + 'Later\n"Dose", "Label"\nmg,-\n3.5,a\n'
    assert read(write(text)).features.dose.tolist() == [1.5, 2.5] * 200 + [3.5]
    with pytest.raises(ReadError, match="row 407 has 'lost'"):
        read(write(text + "lost,b\n"))
    with pytest.raises(ReadError, match="Row 407 has 3 fields"):
        read(write(text + "1,2,b\n"))


def test_rows_without_answers_above_a_repeat_are_no_titles(write):
    path = write("colour,label\n" + "red,a\nblue,b\n" * 150 + "red,\nblue,\ncolour,label\nred,a\n")
    assert len(read(path, labelled=False).features) == 303


def test_each_block_may_end_with_its_totals(write):
    block = "town,sold,label\n" + "Ayr,1,a\nEly,2,b\n" * 3 + "Total,9,3\n"
    assert read(write(block * 2)).features.sold.tolist() == [1, 2] * 6


def test_blocks_in_a_workbook_are_one_table(tmp_path):
    rows = [["North", None], ["mass", "label"], [1.5, "a"], [2.5, "b"], ["South", None], ["mass", "label"], [3.5, "a"]]
    pd.DataFrame(rows).to_excel(tmp_path / "t.xlsx", header=False, index=False, engine="openpyxl")
    assert read(tmp_path / "t.xlsx").features.mass.tolist() == [1.5, 2.5, 3.5]


def test_a_header_in_another_order_is_refused(write):
    with pytest.raises(ReadError, match="Row 7 has the header's names in another order"):
        read(write("\n".join(["colour,shape,label", *WORDS, "shape,colour,label", "flat,red,no"])))


@pytest.mark.parametrize(
    "firsts", [["SKY", "PATH"] * 3, ['"7"', '"2"', '"2.1"', '"40"'], [str(i * 7 % 31) for i in range(1, 13)]]
)
def test_a_header_may_lack_the_first_name(write, firsts):
    text = "mass,label\n" + "".join(f"{first},{i}.5,{i % 2}\n" for i, first in enumerate(firsts))
    data = read(write(text))
    assert data.features.mass.tolist() == [i + 0.5 for i in range(len(firsts))]
    assert list(data.layout["columns"]) == ["column 1", "mass", "label"]


def test_classes_at_both_ends_leave_the_missing_name_open(write):
    with pytest.raises(ReadError, match="Row 1 has 2 names"):
        read(path := write("colour,mass\n" + "red,1.5,yes\nblue,2.5,no\n" * 3))
    assert read(path, header=0).features.shape == (6, 2)


def test_commas_that_pad_lines_with_semicolons(write):
    data = read(write("mass;age;label,,\n1,5;20;0,25\n2;30;1,,\n3,5;40;7,\n;;,,\n"))
    assert data.features.to_dict("list") == {"mass": [1.5, 2, 3.5], "age": [20, 30, 40]}
    assert data.target.tolist() == [0.25, 1, 7]
    data = read(write("label,tags,age\n0,a;b,\n1,c;d,3\n0,a;d,\n"))
    assert data.features.tags.tolist() == ["a;b", "c;d", "a;d"]


@pytest.mark.parametrize(("separator", "padding"), [(",", ";;;"), ("\t", ",,")])
def test_padding_of_another_mark(write, separator, padding):
    lines = [line.replace(",", separator) + padding for line in ["a,b,label", *NUMBERS]]
    assert list(read(write("\n".join(lines) + "\n")).target) == list("ababa")


@pytest.mark.parametrize("header", ["#,a,b,label", ",0,1,2"])
def test_a_header_may_start_with_a_number_sign_or_count_its_columns(write, header):
    data = read(write("\n".join([header, *(f"{i},{row}" for i, row in enumerate(NUMBERS))])))
    assert (data.target_name, list(data.target)) == (header.split(",")[-1], list("ababa"))


def test_a_named_header_may_lie_far_down_a_wide_table(tmp_path):
    def line(word):
        return ",".join(f"{word}{j}" for j in range(3000))

    lines = [line(f"a_long_note_{i}_on_") for i in range(20)] + [line("gene"), *(line(i) for i in (1, 2, 3))]
    (path := tmp_path / "genes.csv").write_text("\n".join(lines))
    data = read(path, header=21, target="gene0")
    assert data.features.shape == (3, 2999) and data.target.tolist() == [10, 20, 30]
