"""What the name of a column or an array says that it holds. Readers, the encoder and the tuner all ask here."""

import functools
import re
from collections import Counter

from mercer._conventions.spelling import as_known, folded

# Each pattern is matched against the whole of `name_words`.
IDENTIFIER = re.compile(r"(.* )?(id|identifier|uuid|key)( .*)?|(index|unnamed)( .*)?")
# What pandas, Dask, Polars, R and Spark call a saved index. Its values may be shuffled, or start again.
SAVED_INDEX = re.compile(
    r"unnamed \d+( \d+)?|level \d|(null dask )?index( level \d)?|row ?(names?|n[or]|num(ber)?|id|index)|idx"
)
# Among the first columns, these head row numbers if the values could be such.
COUNTER = re.compile(
    r"|\d+|(column|x|v|c|var)( 1)?|row|obs(ervation)?|case|record|entry|sample|item|serial|seq|n"
    r"|\w+id|(\w+ |s|sl|sr)?(no|nr|num|number)"
)
CODE_NAME = re.compile(r"(.* )?(no|nr|num|number|\w*code|zip|\w*phone|account)")
UNNAMED = re.compile(r"(column )?\d+")
FREE_TEXT = re.compile(r"(.* )?(text|message|comment|review|title|description|note|remark|tweet|summary|query)s?")

_SUBJECTS = "subject|subj|patient|speaker|participant|proband|talker|volunteer|respondent|writer|signer|mrn"
# These also name flags and kinds, as in "student: yes" or "customer: new".
_BEINGS = "person|individual|user|customer|client|student|employee|player|actor|donor|child|animal|mouse|rat|pat|pt|sub"
_LABEL = "id|identifier|no|nr|nbr|num|number|code|name|index|key"
SUBJECT = re.compile(rf"({_SUBJECTS}) ?({_LABEL})?|({_BEINGS}) ?({_LABEL})|u?subjid")
PERHAPS_SUBJECT = re.compile(rf"{_BEINGS}|({_SUBJECTS})s|name|group id|[psu]?id")

DATE = re.compile(r"(.* )?(?<!\bto )(date|datetime|datum|dob)( .*)?")
TIME_AS_NUMBER = re.compile(r"year|time|date .*|(.* )?(?<!\bto )(date|datetime|timestamp)( (utc|ms|s))?")
BIRTH = re.compile(r"(.* )?(birth|born|dob).*")

# A table's target. The earlier a group, the more surely it marks one.
_TARGET = re.compile(r"(?:(target|labels?)|(class|outcome)|(y))[ _]?\d*")
# The first that fits counts.
_COLUMN_ROLES = {
    "unnamed": r"^column$",
    "outcome": r"\b(diagnosis|survived|species|churn|churned|attrition|exited|fraud|malignant|spam|defaulted|died"
    r"|death event|class label|class name|target class)$",
    "state": r"^((loan |health |disease |patient )?status|disease|result|response|default|decision|category"
    r"|letter|variety|cultivar)$",
    "response": r"(price|charge|cost|salary|wage|income|sale|revenue|profit|amount|yield|score|rating)s?\b"
    r"|\b(value|count|cnt|total|rent|demand|output|response|result|strength|mpg|medv|consumption|expectancy|stay"
    r"|expenses)\b",
    "size": r"\b(weight|mass|height|volume|age|time|days|months|duration)\b",
    "setting": r"\b(sex|gender|type|region|city|state|country|site|station|location|brand|make|model|season|month|day"
    r"|id|subject|patient|speaker|participant|user|name|batch)\b",
}

_PARTS = {"train": "train|training|trn|tr", "test": "test|testing|tst|te", "validation": "val|valid|validation"}
_SAMPLE_ARRAYS = re.compile(r"x|data|fea|feats?|features?|images?|imgs?|inputs?|samples|patterns")
_TARGET_ARRAYS = re.compile(r"y|gnd|labels?|lbls?|targets?|class|classes|outputs?|responses?")


@functools.lru_cache(1024)
def name_words(name: str) -> str:
    """``PatientID2``, ``patient_id_2`` and ``Patient.Id 2`` as ``patient id 2``."""
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def is_like(name: str, *patterns: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(name_words(name)) for pattern in patterns)


def target_rank(name: str) -> int | None:
    """How surely a name marks a target, from 1 for the surest. Signs count here: "y%" or "#labels" is none."""
    match = _TARGET.fullmatch(folded(name))
    return match.lastindex if match else None


def column_role(name: str) -> str:
    """What a column's name suggests: an "outcome", a "state" that may be one, a measured "response", a "size" that
    may be one, or the "setting" of a sample. Otherwise it is "unnamed" or "none"."""
    words = " ".join(word for word in name_words(name).split() if not word.isdecimal())
    return next((role for role, pattern in _COLUMN_ROLES.items() if re.search(pattern, words)), "none")


def _array_words(name: str) -> list[str]:
    """The parts of a name such as Xtrain, trainX, train_data_01 or train/data."""
    spaced = re.sub(r"(?i)(train(ing)?|test(ing)?)", r" \1 ", re.sub("(?i)t10k", " test ", name))
    return re.sub(r"\b([xy])(trn?|te|tst|val)\b", r"\1 \2", name_words(spaced)).split()


def role(name: str) -> str | None:
    """Whether a name marks its array as for "train", "test" or "validation"."""
    words = _array_words(name)
    return next((role for role, spellings in _PARTS.items() if set(spellings.split("|")) & set(words)), None)


def stem(name: str) -> list[str]:
    """What the names of a training array and of its test array share."""
    return [word for word in _array_words(name) if not role(word)]


def names_samples(name: str) -> bool:
    return any(_SAMPLE_ARRAYS.fullmatch(word) for word in _last_part(name)) and not names_target(name)


def names_target(name: str) -> bool:
    words = _last_part(name)
    return any(_TARGET_ARRAYS.fullmatch(word) for word in words) and not {"name", "names"} & set(words)


def _last_part(name: str) -> list[str]:
    return next((words for part in reversed(re.split("[./]", name)) if (words := stem(part))), [])


def distinct_names(names: list[str]) -> list[str]:
    """Name the nameless by position, and number the repeats."""
    result: dict[str, None] = {}
    seen: Counter[str] = Counter()
    for position, name in enumerate(names, 1):
        name = candidate = " ".join(name.split()) or f"column {position}"
        while candidate in result:
            seen[name] += 1
            candidate = f"{name} ({seen[name] + 1})"
        result[candidate] = None
    return list(result)


def by_name_or_number(wanted: str | int, names: list[str]) -> str | None:
    """The column with this name, in any letter case, or this number counting from 1 (or back from -1)."""
    if not re.fullmatch(r"-?\d+", str(wanted)):
        return matched([str(wanted)], names).get(str(wanted))
    if wanted in names:
        return str(wanted)
    return names[int(wanted) - (int(wanted) > 0)] if 0 < abs(int(wanted)) <= len(names) else None


def matched(wanted: list[str], present: list[str]) -> dict[str, str]:
    """For each wanted column that is present, its name there: the same, or the only other that it could be."""
    names = set(present)
    alike = as_known(wanted, names - set(wanted))
    pairs = ((name, name if name in names else other) for name, other in zip(wanted, alike, strict=True))
    return {name: here for name, here in pairs if here in names}
