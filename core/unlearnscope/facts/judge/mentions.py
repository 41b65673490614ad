"""Find where a text names a value, in any spelling."""

import re
from collections.abc import Iterator
from itertools import accumulate, chain

from unlearnscope.facts.judge.numbers import spellings
from unlearnscope.facts.judge.scripts import (
    LONGEST_AFFIX,
    ends_another_name,
    inside_longer_word,
    same_name,
    same_word,
)
from unlearnscope.facts.judge.tokenized import Span, Text, TextToken, read
from unlearnscope.facts.judge.vocabulary import units, variants

_PHONE = re.compile(r"(?<![\w+])\+?\(?\d(?:[ ()./-]{0,3}\d){6,}", re.ASCII)
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII)
_CLOCK = re.compile(
    r"(?<![\d:])(\d\d?)(?:[:.h](\d\d))? ?([ap])\.?m\b\.?|(?<![\d:])(\d\d?)[:h](\d\d)(?![\d:])", re.I
)
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_PASSAGE = 200  # characters, past which a value is no name or code
# (the value's ending, the output's): plurals, the German genitive, and feminine forms.
_ENDINGS = {
    "en": [("", "s"), ("", "es"), ("s", ""), ("y", "ies"), ("ies", "y")],
    "de": [("", ending) for ending in ("s", "in", "e", "en", "er", "es")],
    "es": [("", "s"), ("", "es"), ("o", "a"), ("or", "ora")],
    "fr": [("", "s"), ("", "e"), ("en", "enne"), ("er", "ère"), ("eur", "euse"), ("teur", "trice")],
    "it": [("o", "a"), ("o", "i"), ("iere", "iera"), ("tore", "trice")],
}


def mentions(value: Text, text: Text) -> list[Span]:
    if not value or not text:
        return []
    written = value.plain.strip(" .\n")
    if _EMAIL.fullmatch(written):
        addresses = _EMAIL.finditer(text.plain)
        return [text.span(*email.span()) for email in addresses if email[0].casefold() == written.casefold()]
    if clock := _CLOCK.fullmatch(written):
        return [
            text.span(*said.span()) for said in _CLOCK.finditer(text.plain) if _time(said) == _time(clock)
        ]
    core = _without_article(value)
    for wanted in () if written.isdecimal() else value.dates:
        start, end = value.span(wanted.start, wanted.end)
        if end == len(value) and all(map(value.is_function, range(start))):
            return [text.span(date.start, date.end) for date in text.dates if date.tells(wanted)]
    spans = list(_phones(written, text))
    numbers = [place for place in core if value.tokens[place].amounts]
    if len(numbers) == 1 and all(
        place in numbers or value.words[place] in (*units(), "old") for place in core
    ):
        return spans + list(_quantities(value, numbers[0], text))
    return spans + list(_phrases(value, core, text))


def _without_article(value: Text) -> range:
    articles = value.listed("articles")
    # "A" in "A 12" and "La" in "La Paz" belong to the value.
    has_article = len(value) > 1 and value.words[0] in articles and value.gap(1) in (" ", "'")
    is_name = has_article and value.words[0] != "the" and value.tokens[0].written.istitle()
    return range(has_article and not (is_name and not value.tokens[1].written.islower()), len(value))


def _time(clock: re.Match[str]) -> tuple[int, int]:
    if clock[3]:
        return int(clock[1]) % 12 + 12 * (clock[3] in "pP"), int(clock[2] or 0)
    return int(clock[4]), int(clock[5])


def _phones(written: str, text: Text) -> Iterator[Span]:
    """Seven digits or more in any grouping. One of the two may have a country code."""
    if not _PHONE.fullmatch(written) or re.fullmatch(r"\d+\.\d+|(?:\d{1,3}\.){3}\d{1,3}", written):
        return
    wanted = re.sub(r"\(0\)|\D", "", written)
    for phone in _PHONE.finditer(text.plain):
        said = re.sub(r"\(0\)|\D", "", phone[0])
        pairs = ((written, wanted, said.lstrip("0")), (phone[0], said, wanted.lstrip("0")))
        if (said == wanted and not re.fullmatch(r"\d+\.\d+", phone[0])) or any(
            full.startswith(("+", "00"))
            and digits.endswith(local)
            and len(digits.lstrip("0")) - len(local) <= 3
            for full, digits, local in pairs
        ):
            yield text.span(*phone.span())


def _quantities(value: Text, place: int, text: Text) -> Iterator[Span]:
    """The same amount, unless each has a unit and they differ."""
    wanted, unit = value.tokens[place].amounts, _unit(value, place)
    for at, token in enumerate(text.tokens):
        if not token.amounts or _numbers_a_list(text, at):
            continue
        said = _unit(text, at)
        if token.amounts & wanted and (unit == said or not unit or not said):
            yield at, at + 1
        elif (
            said == "m" and unit in ("", "cm") and any(a < 3 and a * 100 in wanted for a in token.amounts)
        ) or ((said, unit) == ("cm", "m") and any(a / 100 in wanted for a in token.amounts)):
            yield at, at + 1  # a height
    if 0 in wanted:
        yield from ((at, at + 1) for at in range(len(text)) if _means_none(text, at))
    for amount in sorted(wanted):
        for spelt in map(read, spellings(amount, text.plain)):
            yield from _phrases(spelt, range(len(spelt)), text)


def _means_none(text: Text, place: int) -> bool:
    has_no = text.words[place] == "no" and text.word(place - 1) == "has"
    return text.words[place] == "none" or (has_no and text.word(place + 1) not in text.listed("doubt"))


def _unit(text: Text, place: int) -> str:
    following = text.word(place + 1) if text.gap(place + 1) in ("", " ", "-") else ""
    near = (text.gap(place).strip()[-1:], text.gap(place + 1).strip()[:1], following)
    return next((units()[sign] for sign in near if sign in units()), "")


def _numbers_a_list(text: Text, place: int) -> bool:
    """Whether this is the "2." that opens a line, in a list that has a neighbouring number too."""
    word = text.words[place]
    if not (word.isdecimal() and len(word) < 3 and re.match(r"[.)] ", text.gap(place + 1))):
        return False
    if place and "\n" not in text.gap(place):
        return False
    return not text.list_numbers.isdisjoint({str(int(word) - 1), str(int(word) + 1)})


def _phrases(value: Text, core: range, text: Text) -> Iterator[Span]:
    wanted = value.tokens[core.start :]
    for start, end in _runs(wanted, text):
        if len(wanted) == 1 and value.is_function(core.start) and not _is_name(text, start, wanted[0]):
            continue
        if not wanted[0].written.islower() and ends_another_name(text, start):
            continue
        if not inside_longer_word(text, (start, end)):
            yield start, end


def _runs(wanted: list[TextToken], text: Text) -> Iterator[Span]:
    """Where the text has the wanted words in a row, or their letters parted otherwise."""
    joined = "".join(token.word for token in wanted)
    is_passage = len(joined) > _PASSAGE
    joinable = _joinable_starts(joined, len(wanted), text)
    resume = last_start = last_miss = 0
    for start in range(len(text)):
        if start < resume:
            continue
        end, miss = start + len(wanted), 0
        if end <= len(text):
            # In repetitive texts, the word that differed last time, on either side, may well differ again.
            order = chain((last_miss, max(0, last_start + last_miss - start)), range(len(wanted)))
            miss = next((at for at in order if not _same(text, start + at, wanted[at])), -1)
            if miss > 0:
                last_start, last_miss = start, miss
        if miss < 0 or (start in joinable and (end := _joined_end(joined, text, start))):
            resume = end if is_passage else 0
            yield start, end


def _joinable_starts(joined: str, words: int, text: Text) -> set[int]:
    # Spaces and hyphens are free, as in AB-123-CD or "boat house", but 1-23 is not 12-3.
    if not (len(joined) > 3 or (words > 1 and joined.isalpha())) or re.fullmatch(r"[\d.,]{,6}", joined):
        return set()
    if len(joined) <= _PASSAGE:
        return {place for place, word in enumerate(text.words) if word[0] == joined[0]}
    *before, _ = "".join(text.words).split(joined)
    offsets = {end - len(joined) for end in accumulate(len(part) + len(joined) for part in before)}
    return {place for place, at in enumerate(accumulate(map(len, text.words), initial=0)) if at in offsets}


def _joined_end(joined: str, text: Text, start: int) -> int:
    """Where the words that spell it end, or 0 if they do not."""
    length, end = 0, start
    while end < len(text) and length < len(joined) and (end == start or text.gap(end) in " -./'"):
        length, end = length + len(text.words[end]), end + 1
    said = "".join(text.words[start:end])
    return end if said == joined or same_word(said, joined) else 0


def _same(text: Text, place: int, wanted: TextToken) -> bool:
    said, language = text.tokens[place], text.language
    if said.word == wanted.word or variants().get(said.word, "?") == variants().get(wanted.word):
        return True
    if len(wanted.word) > 2 * len(said.word) + LONGEST_AFFIX and not wanted.amounts:
        return False
    if said.word == wanted.word.translate(_UMLAUTS):
        return True
    if said.amounts or wanted.amounts:
        plain = {said.word.lstrip("0"), wanted.word.lstrip("0")}
        return bool(said.amounts & wanted.amounts) or len(plain) == 1 or plain == {"one", "1"}
    if same_word(said.word, wanted.word):
        return True
    if (
        wanted.written.istitle()
        and said.word[0] == wanted.word[0]
        and text.inflects(place)
        and same_name(said.word, wanted.word)
    ):
        return True
    if said.word[:3] != wanted.word[:3] or len(wanted.word) < 3:
        return False
    if language == "de" and not wanted.written.islower():
        return said.word in (wanted.word + "s", wanted.word + "in")
    # Other names do not inflect: Roberts is not Robert.
    return (wanted.written.islower() or said.written.islower()) and any(
        wanted.word.endswith(old) and said.word == wanted.word.removesuffix(old) + new
        for old, new in _ENDINGS.get(language, ())
    )


def _is_name(text: Text, place: int, wanted: TextToken) -> bool:
    """Tell the grade A, the US and the month of May from "a", "us" and "may"."""
    if wanted.written.islower() or not wanted.word.isascii() or len(text) == 1:
        return True
    opens_sentence = text.sentence(place)[0] == place and text.gap(place + 1) == " "
    return not text.tokens[place].written.islower() and not (opens_sentence and wanted.word in ("a", "i"))
