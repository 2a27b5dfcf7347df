"""What kind of thing a changed span of text is."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

from cachetop.domain.calls.verdict import Kind
from cachetop.domain.prompts.prompt import shared_ends, shared_length

LONGEST_LINE = 240
"""Characters. Up to this length, an insertion that holds a time or an id is taken to be there for that value."""
_STRETCH = 60
"""Characters. Texts that agree for so long after a change have met again, and a time or an id is seldom longer."""
_WINDOW = 2 * _STRETCH
"""Characters beside a change that are searched, so that a long text costs no more than a short one."""
_MOST_RESPELLED = 8 * _STRETCH
"""Characters in which a stretch is looked for once spaces are dropped. Indented text may be mostly spaces."""
MARGIN = 8
"""Characters on each side of a change that are normalised with it, since the order of accents depends on them."""
_CLOCK_REACH = 16
"""Characters on each side of a changed digit that are searched for a clock. "14:32:05.123456" fits."""
_KEY_REACH = 40
"""Characters past moved words in which a quote and a colon show them to be keys. Keys may end alike."""
_LONGEST_PERMUTATION = 200_000
"""Characters. Sorting the words of a longer change takes too long, so it counts as an edit."""
_CLOCK = re.compile(r"(?<=[T ])[0-2]\d:[0-5]\d:[0-5]\d(?:\.\d+)?")
_TIME_OF_DAY = re.compile(r"(?i)\d(?::\d|[T_]\d| \d\d-|\d{7}-?\d\d| ?(?:h|[ap]\.?m\b|uhr|[時时点시]))")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_RANDOM_ID = re.compile(r"(?<![A-Za-z0-9])(?=(?:[A-Za-z]*\d){2})(?=\d*[A-Za-z])[A-Za-z0-9]{12,}")

_MONTHS = """
january february march april may june july august september october november december jan feb mar apr jun
jul aug sep sept oct nov dec januar februar märz mai juni juli oktober dezember janvier février mars
avril juin juillet août septembre octobre novembre décembre enero febrero marzo abril mayo junio julio
agosto septiembre octubre noviembre diciembre janeiro fevereiro março maio junho julho setembro outubro
novembro dezembro gennaio febbraio aprile maggio giugno luglio settembre ottobre dicembre januari
februari maart mei augustus
"""
_WEEKDAYS = """
monday tuesday wednesday thursday friday saturday sunday montag dienstag mittwoch donnerstag freitag
samstag sonntag lundi mardi mercredi jeudi vendredi samedi dimanche lunes martes miércoles jueves viernes
sábado domingo segunda-feira terça-feira quarta-feira quinta-feira sexta-feira lunedì martedì mercoledì
giovedì venerdì sabato domenica maandag dinsdag woensdag donderdag vrijdag zaterdag zondag понедельник
вторник среда четверг пятница суббота воскресенье
"""


@cache
def _time_pattern() -> re.Pattern[str]:
    month = rf"\b(?:{'|'.join(_MONTHS.split())})\b\.?"
    day, year = r"\d{1,2}(?:st|nd|rd|th|er|º|\.)?", r"(?:19|20)\d\d"
    clock = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]\.?m\b\.?)?(?:Z|\s?[+-]\d\d:?\d\d)?"
    spellings = (
        rf"{year}[-/.] ?\d\d?[-/.] ?\d\d?(?:[T _](?:{clock}|\d\d-\d\d(?:-\d\d)?))?",
        rf"{year}-W?\d\d(?!\d)",
        rf"\d\d?[-/.] ?\d\d?[-/.] ?{year}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d",
        rf"{year}[01]\d[0-3]\d(?:[T_-]?\d{{4,6}}Z?)?(?!\w)",
        rf"{day}(?: de| of| tháng)?[ -][^\W_]+\.?,?(?: de| del| năm)?[ -]{year}",
        rf"{year}\.? [^\W\d]+\.? {day}",
        rf"{month} +{day}(?!\d)(?:,? {year})?|{day}(?: de| of)? {month}|{month},?(?: de)? {year}",
        clock,
        r"\d\d?\s?h\s?\d\d\b|\d\d?(?:\.\d\d)?\s?(?:[ap]\.?m\b|uhr\b)",
        r"1[4-9]\d{8}(?:\d{3}){0,3}(?:\.\d+)?(?!\w)",
    )
    unspaced = (
        r"(?:\d{1,4} ?[年月日時时点分秒년월일시분초] ?){2,}"
        "|(?:星期|周)[一二三四五六日天]|[月火水木金土日]曜"
    )
    words = rf"\b(?:{'|'.join(_WEEKDAYS.split())})\b"
    return re.compile(rf"{unspaced}|{words}|(?<![0-9A-Za-z])(?:{'|'.join(spellings)})", re.IGNORECASE)


@cache
def _identifier_pattern() -> re.Pattern[str]:
    return re.compile(
        r"[\w.+-]+@[\w-]+\.[\w.]+"
        r"|(?=[A-Za-z0-9_-]*\d)[A-Za-z0-9][A-Za-z0-9_-]{5,}"
        r"|\b(?:[0-9a-f]{8,}|(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{4,})\b"
        r"|(?i:(?:\b|_)(?:id|uuid|nonce|token)\W{1,4}[\w-]+|(?:#|\b(?:session|user|request|trace)[-_:=# ]{1,3})\d+)"
    )


def changed_span(old: str, new: str) -> tuple[int, int, int]:
    """Where the difference starts, and where it ends in each text."""
    start, tail = shared_ends(old, new)
    return start, len(old) - tail, len(new) - tail


def volatile_spans(text: str, at: int) -> list[tuple[int, int]]:
    """The times and identifiers near a position."""
    return [*_spans(_time_pattern(), text, at), *_spans(_identifier_pattern(), text, at)]


def classify(old: str, new: str) -> Kind:
    """Names the first change. A second one further on does not alter the answer."""
    if _is_plain_time(old, new):
        return "timestamp"
    start, old_end, new_end = span = changed_span(old, new)
    if kind := respelling(old, new, span):
        return kind
    if _is_time(old, new, start) and not _touches(_UUID, old, start):
        return "timestamp"
    if kind := _kind_of_line(old, new, start) or _kind_of_line(new, old, start):
        return kind
    if _is_permutation(old, new, start, old_end, new_end):
        return "key_order" if re.search(r"""["']\s*:""", old[start : old_end + _KEY_REACH]) else "reordered"
    if all(_touches(_identifier_pattern(), text, start) for text in (old, new)):
        return "identifier"
    return "edited"


def respelling(old: str, new: str, span: tuple[int, int, int]) -> Kind | None:
    """`whitespace` or `unicode`, where that is all that the texts' `changed_span` begins with."""
    start, old_end, new_end = span
    start = max(0, start - MARGIN)
    changed = old[start : old_end + MARGIN], new[start : new_end + MARGIN]
    if _equal_once(_without_spaces, *changed):
        return "whitespace"
    return "unicode" if _equal_once(_normalised, *changed) else None


def _equal_once(reduce: Callable[[str], str], old: str, new: str) -> bool:
    """Whether two texts, once reduced, are equal throughout or for their first `_STRETCH` characters."""
    old, new = reduce(old[:_MOST_RESPELLED]), reduce(new[:_MOST_RESPELLED])
    return old == new or shared_length(old, new) >= _STRETCH


def _without_spaces(text: str) -> str:
    return re.sub(r"[ \t\r\n\f\v]+", "", text)


def _normalised(text: str) -> str:
    if text.isascii():
        return _without_spaces(text)
    visible = "".join(character for character in text if unicodedata.category(character) != "Cf")
    return _without_spaces(unicodedata.normalize("NFKD", visible))


def _spans(pattern: re.Pattern[str], text: str, at: int) -> list[tuple[int, int]]:
    return [found.span() for found in pattern.finditer(text, max(0, at - _STRETCH), at + _WINDOW)]


def _touches(pattern: re.Pattern[str], text: str, at: int) -> bool:
    return any(start <= at <= end for start, end in _spans(pattern, text, at))


def _is_plain_time(old: str, new: str) -> bool:
    """The commonest change, a digit of a clock. The pattern of every spelling takes a hundred times as long."""
    at = shared_length(old, new)
    clocks = (_CLOCK.finditer(text, max(0, at - _CLOCK_REACH), at + _CLOCK_REACH) for text in (old, new))
    digits = old[at : at + 1].isdigit() and new[at : at + 1].isdigit()
    return digits and all(any(clock.start() <= at < clock.end() for clock in found) for found in clocks)


def is_new_date(old: str, new: str) -> bool:
    """Whether the first change is of a date with no time of day, which changes again only at midnight."""
    times = [_time_at(text, shared_length(old, new)) for text in (old, new)]
    return all(time and not _TIME_OF_DAY.search(time) for time in times)


def _is_time(old: str, new: str, at: int) -> bool:
    times = [_time_at(text, at) for text in (old, new)]
    return None not in times and times[0] != times[1]


def _kind_of_line(without: str, text: str, at: int) -> Kind | None:
    """`timestamp` or `identifier`, where `text` is `without` plus a short insertion at `at` that holds one."""
    follows = without[at : at + _STRETCH]
    end = text.find(follows, at + 1, at + LONGEST_LINE + len(follows)) if follows else len(text)
    if not 0 < end - at <= LONGEST_LINE or (len(follows) < _STRETCH and text[end:] != follows):
        return None
    return volatile_kind(text, at, end) or ("identifier" if _RANDOM_ID.search(text, at, end) else None)


def volatile_kind(text: str, start: int = 0, end: int | None = None) -> Kind | None:
    """`timestamp` or `identifier`, where a stretch of text holds a time in figures or a UUID.

    A weekday alone is too common in prose to count.
    """
    end = len(text) if end is None else end
    if _UUID.search(text, start, end):
        return "timestamp" if _CLOCK.search(text, start, end) else "identifier"
    times = _time_pattern().finditer(text, max(0, start - _STRETCH), end + _STRETCH)
    found = any(time.end() > start and time.start() < end and re.search(r"\d", time[0]) for time in times)
    return "timestamp" if found else None


def _time_at(text: str, at: int) -> str | None:
    """The time at a position, or just after the word there: a weekday in any language."""
    for start, end in _spans(_time_pattern(), text, at):
        if start <= at <= end or (start > at and re.fullmatch(r"[^\W\d]*[.,]{0,2} (?:\w{1,3} )?", text[at:start])):
            return text[start:end]
    return None


def _is_permutation(old: str, new: str, start: int, old_end: int, new_end: int) -> bool:
    if old_end != new_end or old_end - start > _LONGEST_PERMUTATION:
        return False
    words = [re.findall(r"\w+", text[max(0, start - _WINDOW) : old_end + _WINDOW]) for text in (old, new)]
    return words[0] != words[1] and sorted(words[0]) == sorted(words[1])
