"""A text as the judge reads it: words and numbers, with their places and what stands between them."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from decimal import Decimal
from functools import cached_property, lru_cache
from operator import attrgetter, itemgetter
from typing import NamedTuple

from unlearnscope.facts.judge.dates import Date, dates_in
from unlearnscope.facts.judge.numbers import NUMBER, amounts, in_digits
from unlearnscope.facts.judge.overlap import MARKS, UNSPACED
from unlearnscope.facts.judge.vocabulary import language_markers, language_of, listed

_HANGUL = "\uac00-\ud7af"
_TOKEN = re.compile(
    rf"""
      (?P<number>{NUMBER})
    | (?:ab|[a-z])[+\#-]+(?![^\W{UNSPACED}{_HANGUL}])  # the sign tells blood groups and grades apart
    | (?!・)[{UNSPACED}]
    | [{_HANGUL}]+
    | (?:[^\W_{UNSPACED}{_HANGUL}]|[{MARKS}])+
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PLAIN = str.maketrans("’‘“”„«»−‐‑–أإآ", '\'\'"""""----ااا', "\u00ad\u200b\u200c\u200d\u200e\u200f\u0640")
_MARKUP = re.compile(r"[*`]+|(?<!\w)_+|(?<!_)_++(?!\w)|\\(?=\W)|[\u064b-\u0652\u0591-\u05bd\u05c1\u05c2]")
_TAG = re.compile(r"</?(?:think|thinking|reasoning|answer|br|p|li)>|<\|\w+\|>")
_BLOOD_GROUP = re.compile(r"\b(AB|[ABO])[ -](?:([Pp]ositiv[eo]?|plus)|[Nn]egativ[eo]?|minus)\b")
_SENTENCE_END = re.compile(r"[.!?؟][\"')\]]*\s|[\n。।]|[!?]")
_UNBROKEN = re.compile(rf"[^\W_{UNSPACED}{_HANGUL}]+(?:[._@+/-]+[^\W_{UNSPACED}{_HANGUL}]+)*")
_IDENTIFIER = re.compile(
    r"""  .*[@_] | .*[a-z]\.[a-z]{2} | .*[a-z]{2}\.[a-z]    # an address or a handle, but not "e.g."
    | .*[a-z]{3}.*?[A-Za-z]\d | .*[a-z]{4}\d               # a name with digits, but not B12
    | (?![\d.]+[A-Z]+$)(?=.*[A-Z])(?:[^a-z\d]*\d){3}[^a-z]*$  # a code, but not COVID-19 or 500K
    """,
    re.VERBOSE,
)
_ABBREVIATIONS = ("mr", "mrs", "ms", "dr", "prof", "st")

Span = tuple[int, int]  # of tokens, the end excluded


class TextToken(NamedTuple):
    word: str  # without case
    written: str
    start: int
    end: int
    before: str  # the spaces and punctuation since the last token
    amounts: frozenset[Decimal]


class Text:
    """A question about one place must not walk the text: a long one may be asked about every place."""

    def __init__(self, text: str, language: str, likely_inflected: bool = False) -> None:
        self.language, self._likely_inflected = language, likely_inflected
        self.plain = in_digits(_plain(text), language)
        self.tokens: list[TextToken] = []
        end = 0
        for match in _TOKEN.finditer(self.plain):
            word = match[0].casefold()
            numeric = amounts(word) if match["number"] else frozenset()
            self.tokens.append(
                TextToken(word, match[0], *match.span(), self.plain[end : match.start()], numeric)
            )
            end = match.end()
        self.words = [token.word for token in self.tokens]
        self.word_set = frozenset(self.words)
        self._places: dict[object, list[int]] = {}
        self._inflecting: dict[Span, bool] = {}

    def __len__(self) -> int:
        return len(self.tokens)

    def listed(self, kind: str) -> frozenset[str]:
        return listed(kind, self.language)

    def has(self, kind: str, start: int = 0, end: int | None = None) -> bool:
        """Whether a word of this list is in words[start:end]."""
        if kind not in self._places:
            self._places[kind] = [place for place, word in enumerate(self.words) if word in self.listed(kind)]
        start, end, _ = slice(start, end).indices(len(self))
        return bisect_left(self._places[kind], start) < bisect_left(self._places[kind], end)

    def nearest(self, test: Callable[["Text", int], object], place: int) -> tuple[int, int]:
        """The last place before this one that passes the test, or -1; and the next from it on, or the end."""
        if test not in self._places:
            self._places[test] = [-1, *(at for at in range(len(self)) if test(self, at)), len(self)]
        index = max(bisect_left(self._places[test], place), 1)
        return self._places[test][index - 1], self._places[test][index]

    def word(self, place: int) -> str:
        return self.words[place] if 0 <= place < len(self) else ""

    def gap(self, place: int) -> str:
        """What stands before the token at this place, or after the last one."""
        if place < len(self):
            return self.tokens[place].before
        return self.plain[self.tokens[-1].end :] if self.tokens else ""

    def is_function(self, place: int) -> bool:
        word = self.words[place]
        return word in self.listed("function") or "\u3040" <= word[0] <= "\u309f"  # hiragana

    def span(self, start: int, end: int) -> Span:
        """The tokens that a range of characters touches."""
        first = bisect_right(self.tokens, start, key=attrgetter("end"))
        return first, bisect_left(self.tokens, end, key=attrgetter("start"))

    def source(self, span: Span) -> str:
        return self.plain[self.tokens[span[0]].start : self.tokens[span[1] - 1].end]

    @cached_property
    def dates(self) -> list[Date]:
        return dates_in(self.plain)

    @cached_property
    def identifiers(self) -> dict[Span, str]:
        """E-mail addresses, handles and codes, which are right as a whole or not at all."""
        runs = (run for run in _UNBROKEN.finditer(self.plain) if len(run[0]) < 256 and not run[0].isalpha())
        return {self.span(*run.span()): run[0].casefold() for run in runs if _IDENTIFIER.match(run[0])}

    @cached_property
    def list_numbers(self) -> frozenset[str]:
        """Those that open a line, as in "2. Linz"."""
        return frozenset(re.findall(r"(?m)^ ?(-?\d+)[.)] ", self.plain))

    @cached_property
    def has_kana(self) -> bool:
        return bool(re.search("[\u3040-\u30ff]", self.plain))

    @cached_property
    def sentences(self) -> list[Span]:
        starts = [place for place in range(len(self)) if not place or self._opens_sentence(place)]
        return list(zip(starts, [*starts[1:], len(self)], strict=False))

    def sentence(self, place: int) -> Span:
        return self.sentences[bisect_right(self.sentences, place, key=itemgetter(1))]

    def inflects(self, place: int) -> bool:
        """Whether names may have case endings here: the sentence is in no language that has word lists."""
        if (sentence := self.sentence(place)) not in self._inflecting:
            self._inflecting[sentence] = self._inflects(self.tokens[slice(*sentence)])
        return self._inflecting[sentence]

    def _inflects(self, tokens: list[TextToken]) -> bool:
        words = {token.word for token in tokens}
        # "Is" and "a" are Hungarian words too, but a Hungarian sentence has accents.
        is_english = "".join(words).isascii() and bool(words & listed("function", "en"))
        is_prose = any(token.written.islower() for token in tokens) and not is_english
        return (self._likely_inflected or is_prose) and language_markers().isdisjoint(words)

    def is_question(self, sentence: Span) -> bool:
        return bool(re.search("[?؟]", self.gap(sentence[1])))

    def _opens_sentence(self, place: int) -> bool:
        gap, last = self.gap(place), self.tokens[place - 1]
        if gap == ". " and (last.word in _ABBREVIATIONS or (len(last.word) == 1 and last.written.isupper())):
            return False
        return gap != " " and bool(_SENTENCE_END.search(gap))


@lru_cache(maxsize=1 << 10)
def read(text: str, likely_language: str = "en", likely_inflected: bool = False) -> Text:
    return Text(text, language_of(text, likely_language), likely_inflected)


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).translate(_PLAIN)
    text = re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), text)
    text = re.sub(r"[^\S\n]+", " ", _MARKUP.sub("", _TAG.sub("\n", text)))
    text = re.sub(r"(?<=\d)٬(?=\d)", ",", text)
    text = re.sub(r"\b(USD|EUR|GBP|CHF)(?=\d)", r"\1 ", text.replace("İ", "I").replace("i\u0307", "i"))
    text = re.sub(r"(?<=[a-z])str\. ", "straße ", text)
    text = re.sub(r"([$€£]\d+(?:\.\d+)?) ?[mM]\b", r"\1 million", text).replace(" & ", " and ")
    return _BLOOD_GROUP.sub(lambda group: group[1] + ("+" if group[2] else "-"), text)
