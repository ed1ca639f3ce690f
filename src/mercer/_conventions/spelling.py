"""How people write numbers, dates, names and missing values. The patterns suit both ``re`` and Arrow."""

import decimal
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

# Among numbers these mean "no value" in any letter case. Among words, "None" and "-" may be categories.
MISSING_NUMBER = ["", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "-", "--", "."]
MISSING_TEXT = ["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]
CURRENCY = "[$€£¥₹]"
GROUPING = "[ '’\u00a0\u202f\u2009]"


def _number(decimal: str, thousands: str) -> str:
    digits = rf"(\d+|[1-9]\d{{0,2}}(({thousands}|{GROUPING})\d{{3}})+)"
    return rf"^[-+]?({digits}({decimal}\d*)?|{decimal}\d+)([eE][-+]?\d+)?$"


NUMBER = {"point": _number(r"\.", ","), "comma": _number(",", r"\.")}
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_CLOCK = r"([ t,]+\d{1,2}:\d\d.*)?"
YEAR_LAST = r"\d{1,2}[-/.]\d{1,2}[-/.]\d{4}|\d{1,2}/\d{1,2}/\d\d|\d\d[-.]\d\d[-.]\d\d"
SHORT_ISO = r"^(\d\d)-(\d\d)-(\d\d)\b"
DATE = (
    rf"(?i)^(\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|{YEAR_LAST}"
    rf"|\d{{1,2}}[-/ ]{_MONTH}[-/ ,]+\d{{2,4}}|{_MONTH} \d{{1,2}},? \d{{4}}){_CLOCK}$"
)
_PERIOD = rf"^((1[6-9]|20)\d\d(-(0[1-9]|1[0-2])|[- ]?q[1-4])|{_MONTH}[- ]\d{{4}})$"  # a month or a quarter
DATE_OR_PERIOD = f"{DATE}|{_PERIOD}"
QUARTERS = [(f"[- ]?[qQ]{number}$", f"-{3 * number - 2:02}") for number in range(1, 5)]  # as their first months
_FIGURES = re.compile(rf"[-+−(]?{CURRENCY}?[-+]?[.,]?\d([\d.,]|{GROUPING})*([eE][-+]?\d+)?\s?(%|\)|{CURRENCY})?")
PRIMES = "[\"'″′”’]"  # inches, feet, and seconds or minutes of arc
_UNIT = f"{PRIMES}|" + "sq ?(?:ft|m|km)|[A-Za-z°µΑ-я][A-Za-z°µΑ-я²³/]{0,11}(?:m[23])?|m[23]"
_SPACE = "[ \u00a0\u202f\u2009]"
_QUANTITY = rf"[-+−]?[.,]?\d(?:[.,]?\d|{GROUPING}\d{{3}})*(?:[eE][-+]?\d+)?"
AMOUNT = rf"^(?P<number>{_QUANTITY}){_SPACE}?(?P<unit>{_UNIT}|%|{CURRENCY})\.?$"
_MULTIPLES = {3: "k|thousand", 6: "m|mn|mm|mio|million", 9: "b|bn|billion", 12: "tn|trillion"}
# Substitutions that put a currency last, as other units are, and its multiple in the number: $7.4M is 7.4e6$.
AS_MONEY = [
    (f"^([-+]?)({CURRENCY}){GROUPING}?(.+)", r"\1\3\2"),
    *[
        (rf"(?i)(\d){_SPACE}?(?:{words}){_SPACE}?({CURRENCY})$", rf"\1e{power}\2")
        for power, words in _MULTIPLES.items()
    ],
    (r"(\d)T\$$", r"\1e12$"),  # T€ is a thousand euros in German.
]
CODE = r"\d([A-Z]|st|nd|rd|th|ST|ND|RD|TH| ?[ap]m| ?[AP]M)$"  # ends like an amount, as in 2A, 1st and 5 pm
_END = rf"{CURRENCY}?-?\d[\d.,]* ?(%|{CURRENCY}|{_UNIT})?"
BIN = (
    rf"(?i)^({_END} ?(-|–|—|to|~) ?{_END}|([<>≤≥]=?|under|over|below|above|up to|(less|more) than) ?{_END}"
    rf"|{_END} ?(\+|(or|and) (more|less|over|under|above|below|older|up))( ?({_UNIT}))?|[(\[].*\d.*[,;].*[)\]])$"
)

LISTED = 12
_QUOTED_LENGTH = 60
TOTAL = re.compile(r"(?i)\s*((grand )?totals?|sum):?\s*")
SEXES = frozenset(["m", "f", "i", "w", "male", "female", "infant"])
_ANSWERS = frozenset(["yes", "no", "y", "n", "true", "false", "t", "f", "pos", "neg", "positive", "negative"])
_REGIONS = frozenset(["EU", "AS", "AF", "SA", "OC", "EUR", "EMEA", "APAC", "LATAM", "ASIA"])
_INTEGER = re.compile(r"(-?)(\d+)(\.0*)?")
_GENOTYPE = re.compile(r"(?i)((\w)\2++)+")
_SHORT_WORDS = ("no", "ok", "na", "ja", "si", "sí", "up", "on", "mr", "ms", "dr")


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a date."""
    return bool(_FIGURES.fullmatch(cell) or re.match(DATE, cell))


def to_year_first(order: str) -> list[tuple[str, str]]:
    """The substitutions that turn a date such as 01/02/24 into 2024-02-01, if that is its order."""
    parts = r"^(\d{1,2})[-/.](\d{1,2})[-/.]"
    return [
        *[(SHORT_ISO, r"\3/\2/\1")] * (order == "year-first"),
        (parts + r"(69|[7-9]\d)\b", r"\1/\2/19\3"),  # Years of two digits are 1969 to 2068, as in POSIX.
        (parts + r"(\d\d)\b", r"\1/\2/20\3"),
        (parts + r"(\d{4})", r"\3-\1-\2" if order == "month-first" else r"\3-\2-\1"),
        (r"^\d{4}-(1[3-9]|[2-9]\d).*", "no date"),  # Given a month past 12, pandas would quietly swap it with the day.
    ]


def folded(text: str) -> str:
    """What the spellings of one name or category share: letter case, spacing and a last full stop aside."""
    plain = " ".join(unicodedata.normalize("NFKC", text.replace("\0", "")).casefold().split())
    return plain.removesuffix(".") or plain


def _caseless(text: str) -> str:
    return text.strip().casefold()


def _numeral(text: str) -> str:
    """As `folded`, with one spelling for 3, 3.0 and 03."""
    integer = _INTEGER.fullmatch(text := folded(text))
    return integer[1] + (integer[2].lstrip("0") or "0") if integer else text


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


def doubtful_cases(counts: Mapping[str, int]) -> list[str]:
    """The spellings, such as m beside M, whose letter case is neither plainly a slip nor plainly meant."""
    merged = slips(counts)
    groups = lookalikes({spelling: count for spelling, count in counts.items() if spelling not in merged})
    spellings = [spelling for group in groups for spelling in group]
    n_meant = sum(counts[spelling] for spelling in spellings if is_cased_on_purpose(spelling))
    is_meant = 20 * n_meant > sum(counts[spelling] for spelling in spellings)
    return [] if is_meant else [spelling for group in groups for spelling in group[1:]]


def is_na_a_code(counts: Mapping[str, int]) -> bool:
    """Whether a column's NA is plainly a place: among regions, or among codes of two letters and no rarer than they."""
    others = counts.keys() - MISSING_TEXT
    if "NA" not in counts or not all(map(str.isupper, others)) or _are_answers(others):
        return False
    are_pairs = len(others) > 1 and all(re.fullmatch(r"([A-Z])(?!\1)[A-Z]", other) for other in others)
    return bool(others & _REGIONS) or (are_pairs and counts["NA"] >= min(counts[other] for other in others))


def doubtful_gaps(classes: list[str]) -> list[str]:
    """The words for "no value" that could as well be one more among these classes."""
    is_closed = not classes or _are_answers(classes) or all(map(is_value, classes))
    return [] if is_closed else [word for word in ("NA", "N/A", "n/a", "NULL", "null") if word not in classes]


def _are_answers(values: Iterable[str]) -> bool:
    return _ANSWERS.issuperset(map(folded, values))


def unit_name(unit: str) -> str:
    """One spelling for kg and KG, or year and years. The case still tells mW from MW, and Mb from MB."""
    if len(unit) < 2 or (len(unit) < 5 and (unit[0] == "M" or "B" in unit or unit[0] == "°")):
        return unit
    return unit.lower().removesuffix("s") if len(unit) > 2 and unit.isalpha() else unit.lower()


def without_mark(number: float) -> str:
    """A number exactly, with no decimal mark to be misread: 1.125 is 1125e-3."""
    sign, digits, exponent = decimal.Decimal(repr(number).removesuffix(".0")).as_tuple()
    return "-" * sign + "".join(map(str, digits)) + (f"e{exponent}" if exponent else "")


def natural_order(name: object) -> list[str | int]:
    """A key that sorts part.2 before part.10."""
    return [int(run) if i % 2 else run for i, run in enumerate(re.split(r"(\d+)", str(name)))]


def one_line(text: str) -> str:
    """Without the control characters, perhaps from a user's file, that a terminal would obey or a font would lack."""
    return "".join(character if character.isprintable() else " " for character in text)


def quoted(text: str) -> str:
    """A user's text, short and on one line."""
    return repr(text if len(text) <= _QUOTED_LENGTH else text[:_QUOTED_LENGTH] + "...")


def listing(names: Sequence[str], spell: Callable[[str], str] = quoted, most: int = LISTED) -> str:
    """Names, quoted by default; of more than ``most``, those at both ends."""
    if len(names) <= most:
        return ", ".join(map(spell, names))
    return f"{listing(names[: LISTED - 3], spell)}, ... {listing(names[-3:], spell)} ({len(names):,} in all)"
