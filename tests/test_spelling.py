import re

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mercer._conventions.spelling import AMOUNT, as_known, folded, slips


@pytest.mark.parametrize(
    ("values", "known", "expected"),
    [
        (["aa", "AA", "Aa"], ["AA", "Aa"], ["aa", "AA", "Aa"]),
        ([" YES", "no.", "maybe", ""], ["Yes", "No"], ["Yes", "No", "maybe", ""]),
        (["st", "ST."], ["St", "St."], ["St", "St."]),
        (["3.0", "03", "-04", "30", "3.5"], ["3", "-4"], ["3", "3", "-4", "30", "3.5"]),
        (["1.0", "01 "], ["1", "01"], ["1.0", "01"]),
        (["0" + "9" * 5000], ["9" * 5000], ["9" * 5000]),
    ],
)
def test_a_value_becomes_the_only_known_spelling_that_it_could_be(values, known, expected):
    assert as_known(iter(values), iter(known)) == expected


def test_plain_slips_become_the_commonest_spelling():
    counts = {"yes": 3, "Yes": 9, "YES": 1, "No": 5, "no ": 1, "<=50K": 7, "<=50K.": 2, "PayPal": 4, "paypal": 1}
    assert slips(counts) == {"yes": "Yes", "YES": "Yes", "no ": "No", "<=50K.": "<=50K", "paypal": "PayPal"}
    assert slips({"a": 5, "A": 5, " a": 1, "A.": 1}) == {" a": "a", "A.": "A"}


@pytest.mark.parametrize(
    "spellings",
    ["hid,hId,hed,hEd", "AA,Aa,aa", "AABB,aabb,Aabb", "a,A", "type A,type a", "mW,MW", "V,v,VII,vii", "1,01"],
)
def test_codes_stay_apart(spellings):
    assert slips({spelling: 10**i for i, spelling in enumerate(spellings.split(","))}) == {}


@given(st.dictionaries(st.text("abAB .", max_size=4), st.integers(1, 9)))
def test_a_slip_leads_to_a_commoner_lookalike_that_is_no_slip(counts):
    found = slips(counts)
    for rare, usual in found.items():
        assert (folded(rare), counts[rare] <= counts[usual], usual in found) == (folded(usual), True, False)


def test_amounts_part_alike_in_python_and_arrow():
    parts = {"1.37kg": ("1.37", "kg"), "-1 200,5 m2": ("-1 200,5", "m2"), "2e3 µg/l": ("2e3", "µg/l")}
    parts |= {"5%": ("5", "%")} | dict.fromkeys(["12", "1e5", "1 - 10%", "A4", "3 big dogs", "1h30"])
    assert [(found := re.match(AMOUNT, text)) and found.groups() for text in parts] == list(parts.values())
    in_arrow = pc.extract_regex(pa.array(list(parts)), AMOUNT).to_pylist()
    assert [found and tuple(found.values()) for found in in_arrow] == list(parts.values())
