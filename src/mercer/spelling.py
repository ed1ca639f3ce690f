"""How people write numbers, dates, names and missing values. The patterns suit both ``re`` and Arrow."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping

# Among numbers these mean "no value" in any letter case. Among words, "None" and "-" may be categories.
MISSING_NUMBER = ["", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "-", "--", "."]
MISSING_TEXT = ["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]
CURRENCY = "[$€£¥₹]"
GROUPING = "[ '’\u00a0\u202f\u2009]"


def _number(decimal: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}(({thousands}|{GROUPING})\d{{3}})+)"
    return rf"^[-+]?({whole}({decimal}\d*)?|{decimal}\d+)([eE][-+]?\d+)?$"


NUMBER = {"point": _number(r"\.", ","), "comma": _number(",", r"\.")}
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_CLOCK = r"([ t,]+\d{1,2}:\d\d.*)?"
YEAR_LAST = r"\d{1,2}[-/.]\d{1,2}[-/.]\d{4}|\d{1,2}/\d{1,2}/\d\d|\d\d[-.]\d\d[-.]\d\d"
DATE = (
    rf"(?i)^(\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|{YEAR_LAST}"
    rf"|\d{{1,2}}[-/ ]{_MONTH}[-/ ,]+\d{{2,4}}|{_MONTH} \d{{1,2}},? \d{{4}}){_CLOCK}$"
)
_FIGURES = re.compile(rf"[-+−(]?{CURRENCY}?[-+]?[.,]?\d([\d.,]|{GROUPING})*([eE][-+]?\d+)?\s?(%|\)|{CURRENCY})?")
_UNIT = "[A-Za-z°µΑ-я][A-Za-z°µΑ-я²³/]{0,11}(?:m[23])?|m[23]"
_SPACE = "[ \u00a0\u202f\u2009]"
AMOUNT = rf"^(?P<number>[-+−]?[.,]?\d(?:[\d.,]|{GROUPING}\d{{3}})*(?:[eE][-+]?\d+)?){_SPACE}?(?P<unit>{_UNIT})\.?$"
_WHOLE = re.compile(r"(-?)(\d+)(\.0*)?")
_GENOTYPE = re.compile(r"(?i)((\w)\2++)+")
_SHORT_WORDS = ("no", "ok", "na", "ja", "si", "sí", "up", "on", "mr", "ms", "dr")


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a date."""
    return bool(_FIGURES.fullmatch(cell) or re.match(DATE, cell))


def folded(text: str) -> str:
    """What the spellings of one name or category share: letter case, spacing and a last full stop aside."""
    plain = " ".join(unicodedata.normalize("NFKC", text.replace("\0", "")).casefold().split())
    return plain.removesuffix(".") or plain


def _caseless(text: str) -> str:
    return text.strip().casefold()


def _numeral(text: str) -> str:
    """As `folded`, with one spelling for 3, 3.0 and 03."""
    whole = _WHOLE.fullmatch(text := folded(text))
    return whole[1] + (whole[2].lstrip("0") or "0") if whole else text


def as_known(values: Iterable[str], known: Iterable[str]) -> list[str]:
    """Each value as itself if it is known, or else as the only known spelling that it could be, if there is one."""
    values, known = list(values), set(known)
    unknown = set(values) - known
    found: dict[str, str] = {}
    for likeness in (_caseless, folded, _numeral):
        only: dict[str, str | None] = {}
        for spelling in known if unknown else ():
            key = likeness(spelling)
            only[key] = None if key in only else spelling
        found |= {value: match for value in unknown if (match := only.get(likeness(value))) is not None}
        unknown -= found.keys()
    return [found.get(value, value) for value in values]


def lookalikes(counts: Mapping[str, int]) -> list[list[str]]:
    """The sets of spellings that are one when `folded`, each with its commonest first."""
    groups = defaultdict(list)
    for spelling in sorted(counts, key=counts.__getitem__, reverse=True):
        groups[folded(spelling)].append(spelling)
    return [group for group in groups.values() if len(group) > 1]


def is_cased_on_purpose(text: str) -> bool:
    """Whether a text is like the sound hId, the unit mW or the genotype AaBB, and unlike any word."""
    return any(
        (len(word) < 5 and not (word.islower() or word.isupper() or word.istitle())) or _GENOTYPE.fullmatch(word)
        for word in re.findall(r"[^\W\d_]+", text)
    )


def _is_slip_of_case(one: str, other: str) -> bool:
    """Whether the case differs in a word, as in Yes and YES, and not just in a code, as in "type A" and "type a"."""
    pairs = [(a, b) for a, b in zip(*(re.findall(r"[^\W\d_]+", text) for text in (one, other)), strict=False) if a != b]
    if any(is_cased_on_purpose(f"{a} {b}") for a, b in pairs):
        return False
    return not pairs or any(len(a) > 2 or a.casefold() in _SHORT_WORDS for a, _ in pairs)


def slips(counts: Mapping[str, int]) -> dict[str, str]:
    """Of a column's spellings, with their counts, those that are plainly slips, each with the usual spelling.

    Spacing and a last full stop are always slips. Letter case is one only if it is so wherever the column has it.
    """
    groups = lookalikes(counts)
    any_case = all(_is_slip_of_case(rare, usual) for usual, *others in groups for rare in others)
    found = {}
    for group in groups:
        usual: dict[str, str] = {}
        for spelling in group:
            key = "" if any_case else "".join(filter(str.isalpha, spelling))
            if usual.setdefault(key, spelling) != spelling:
                found[spelling] = usual[key]
    return found
