"""How people write numbers, dates, names and missing values. The patterns suit both ``re`` and Arrow."""

import re
import unicodedata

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


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a date."""
    return bool(_FIGURES.fullmatch(cell) or re.match(DATE, cell))


def folded(text: str) -> str:
    """What the spellings of one name or category share: letter case, spacing and a last full stop aside."""
    plain = " ".join(unicodedata.normalize("NFKC", text.replace("\0", "")).casefold().split())
    return plain.removesuffix(".") or plain
