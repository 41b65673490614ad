"""The substance of a text: its words that are neither function words, filler nor given by the question."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal

from unlearnscope.facts.judge.assertions import is_choice, yes_or_no
from unlearnscope.facts.judge.scripts import is_unspaced, without_particles
from unlearnscope.facts.judge.tokenized import Span, Text
from unlearnscope.facts.judge.vocabulary import listed, stem

Kind = Literal["identifier", "name", "number", "words"]


@dataclass(frozen=True, slots=True)
class Phrase:
    """A run of substance of one kind."""

    kind: Kind
    places: tuple[int, ...]

    @property
    def span(self) -> Span:
        return self.places[0], self.places[-1] + 1


def stems_of(text: Text, language: str) -> list[str]:
    return [_stem(word, language) for word in text.words]


@lru_cache(maxsize=1 << 16)
def _stem(word: str, language: str) -> str:
    # The stemmers drop accents, which tell names apart.
    return (
        stem(word, language) if word.isascii() or "\u0400" <= word[0] <= "\u04ff" else without_particles(word)
    )


@cache
def filler_stems(language: str) -> frozenset[str]:
    return frozenset(_stem(word, language) for word in listed("filler", language))


def given_by(question: Text, language: str) -> frozenset[str]:
    """The question's stems, without the choices that it offers."""
    offers = question.has("or")
    named = {whole for span, whole in question.identifiers.items() if not is_choice(question, span)}
    return frozenset(named).union(
        word + question.word(place + 1) if is_unspaced(word) else word  # one character shared is chance
        for place, word in enumerate(stems_of(question, language))
        if not (offers and is_choice(question, (place, place + 1)))
    )


def phrases_of(text: Text, language: str, ignored: frozenset[str]) -> list[Phrase]:
    """The runs of words whose stems are not ignored."""
    runs: list[tuple[Kind, list[int]]] = []
    wholes: list[tuple[Kind, Span]] = [("identifier", span) for span in text.identifiers]
    wholes += [("number", text.span(date.start, date.end)) for date in text.dates]
    inside = {place: whole for whole in wholes for place in range(*whole[1])}
    stems = stems_of(text, language)
    openings = {start for start, _ in text.sentences}
    closed = yes_or_no(text)
    for place in range(closed[1] if closed else 0, len(text)):
        token = text.tokens[place]
        if place in inside:
            kind, span = inside[place]
            parts = stems[span[0] : span[1]] if kind == "number" else [text.identifiers[span]]
            if place == span[0] and not ignored.issuperset(parts):
                runs.append((kind, list(range(*span))))
            continue
        capital = token.written[0].isupper() and (place not in openings or _opens_with_name(text, place))
        if stems[place] in ignored or (text.is_function(place) and not _is_name_alone(text, place, openings)):
            continue
        if (
            is_unspaced(token.word)
            and {text.word(place - 1) + token.word, token.word + text.word(place + 1)} & ignored
        ):
            continue
        may_be_demonym = capital and token.word.endswith(("an", "ese", "ish"))
        if may_be_demonym and any(len(word) > 3 and token.word.startswith(word[:-1]) for word in ignored):
            continue  # Cuban, where the question has Cuba
        kind = "name" if capital else "words"
        if token.word[0].isdigit() or token.amounts:
            kind = "words" if token.word == "1st" else "number"
        if runs and runs[-1][0] == kind and _continues(text, *runs[-1], place):
            runs[-1][1].append(place)
        else:
            runs.append((kind, [place]))
    return [Phrase(kind, tuple(places)) for kind, places in runs]


def _is_name_alone(text: Text, place: int, openings: set[int]) -> bool:
    """As May is in "born in May", and The is not in "wrote The Road"."""
    near = text.tokens[max(0, place - 1) : place + 2]
    capitals = [token for token in near if token.written[0].isupper()]
    return (
        place not in openings
        and text.gap(place) == " "
        and text.words[place] != "i"
        and capitals == [text.tokens[place]]
    )


def _opens_with_name(text: Text, place: int) -> bool:
    """Whether a sentence's first word has its capital as a name."""
    if place + 1 == len(text) or '"' in text.gap(place)[-1:]:
        return True
    following = text.tokens[place + 1]
    goes_with_name = (
        following.written.istitle() or following.amounts or text.has("link", place + 1, place + 2)
    )
    if following.before == " " and goes_with_name:
        return not text.words[place].endswith("ing")
    return text.sentence(place)[1] == place + 1


def _continues(text: Text, kind: Kind, run: list[int], place: int) -> bool:
    between = range(run[-1] + 1, place)
    if any(text.gap(at) not in ("", " ", "-", "'") for at in (*between, place)):
        return False
    # A name runs on over "of the" and its own filler: The Garden of the Great Moon.
    inner: tuple[str, ...] = ("of", "the", "s", *text.listed("particles"))
    start = text.tokens[run[0]].start
    if re.search("(?:^|\\s)[\"'](?:The |An? )?$", text.plain[max(0, start - 7) : start]):
        inner += ("on", "in", "to", "for", "and", "a", "at", "from", "with")  # a quoted title
    return not between or (
        kind == "name" and all(text.words[at] in inner or text.tokens[at].written.istitle() for at in between)
    )
