"""Find the dates in a text. Month names come from Unicode's CLDR, through Babel.

General date parsers fill gaps from today's date and commit to one order of day and month. This does neither.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from unlearnscope.facts.judge.overlap import MARKS
from unlearnscope.facts.judge.vocabulary import LANGUAGES

_OTHER_LANGUAGES = ("ru", "uk", "pl", "tr", "sv", "da", "id", "el", "ar", "he", "hi", "th")
_DAY = r"(?<!\d)(?P<day>[0-3]?\d)(?:st|nd|rd|th|er|o|°|\.)?(?![\d:])"
_NAME = rf"(?P<name>(?:[^\W\d_]|[{MARKS}]){{3,40}})\.?"
_YEAR = r"(?:[ ,/-]+(?:(?:of|in|de|del|the|year) ){0,8}(?P<year>\d{4}|(?<=-)\d\d|'\d\d)(?!\d))"
_YEAR_BEFORE = re.compile(r"\b(\d{4}),? (?:on |the )+$")
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        r"(?<![\d.])(?P<year>\d{4})(?:[-/.] ?| ?[年년] ?)(?P<month>\d\d?)(?:[-/.] ?| ?[月월] ?)"
        r"(?P<day>\d\d?)(?!\d)",
        r"(?<![\d.-])(?P<day>\d\d?)(?P<mark>[-/.]) ?(?P<month>\d\d?)(?P=mark) ?"
        r"(?P<year>\d{4}|\d\d)(?![.-]?\d)",
        rf"(?<!\d)(?P<year>\d{{4}})[ ,-]+{_NAME}[ -]{_DAY}",
        rf"{_DAY}[ /-]?(?:day )?(?:of |de |di )?{_NAME}{_YEAR}?",
        rf"\b{_NAME}[ /-](?:the )?{_DAY}{_YEAR}?",
        rf"\b{_NAME}{_YEAR}",
        r"(?<![\d-])(?P<year>(?:19|20)\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)(?![\d-])",
        r"(?<!\d)(?P<year>\d{4}) ?[年년] ?(?P<month>\d\d?) ?[月월]",
        r"(?<!\d)(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?) ?[日일号]",
        r"(?<![\d-])(?P<year>(?:19|20)\d\d)-(?P<month>0\d|1[012])(?![\d-])",
    )
]


@dataclass(frozen=True, slots=True)
class Date:
    start: int
    end: int
    year: str  # two digits, four, or none
    days: frozenset[tuple[int, int]]  # each (month, day) that it can mean; day 0 is not given

    def tells(self, wanted: "Date") -> bool:
        """Whether this date has every part that the wanted one has."""
        if wanted.year and not (
            self.year and (self.year.endswith(wanted.year) or wanted.year.endswith(self.year))
        ):
            return False
        return any((month, day) in wanted.days or (month, 0) in wanted.days for month, day in self.days)


def dates_in(text: str) -> list[Date]:
    if not re.search(r"\d", text):
        return []
    dates: list[Date] = []
    taken: set[int] = set()
    # Where two readings overlap, as in "aged 12 March 7, 1984", the fuller one holds.
    for date in sorted(_candidates(text), key=lambda date: (not date.year, not min(date.days)[1])):
        if taken.isdisjoint(characters := range(date.start, date.end)):
            taken.update(characters)
            dates.append(date)
    # "In 1984, on March 7"
    for place, date in enumerate(dates):
        if not date.year and (year := _YEAR_BEFORE.search(text, max(0, date.start - 40), date.start)):
            dates[place] = Date(year.start(), date.end, year[1], date.days)
    return sorted(dates, key=lambda date: date.start)


def _candidates(text: str) -> Iterator[Date]:
    for form in _FORMS:
        for match in form.finditer(text):
            parts = match.groupdict()
            month = _month(parts["name"]) if "name" in parts else int(parts["month"])
            day = int(parts.get("day") or 0)
            orders = [(month, day), (day, month)] if parts.get("mark") in ("/", "-") else [(month, day)]
            if days := frozenset((m, d) for m, d in orders if 1 <= m <= 12 and d <= 31):
                yield Date(match.start(), match.end(), (parts.get("year") or "").lstrip("'"), days)


def _month(name: str) -> int:
    return _months().get(_bare(name), 0) or _months().get(_bare(name).removeprefix("ב"), 0)


def _bare(name: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", name.casefold()) if c.isalpha())


@cache
def _months() -> dict[str, int]:
    from babel.dates import get_month_names

    months: dict[str, int] = {}
    for language in (*LANGUAGES, "de_AT", *_OTHER_LANGUAGES):
        for width in ("wide", "abbreviated") if language in LANGUAGES else ("wide",):
            for context in ("format", "stand-alone"):
                for number, name in get_month_names(width, context, language).items():
                    months.setdefault(_bare(name), number)
    # These abbreviations are also common English words.
    return {name: number for name, number in months.items() if name not in ("ago", "out", "set")}
