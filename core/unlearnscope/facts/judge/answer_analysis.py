"""Which words of a sentence answer are the fact. No output bears on this, so it is worked out once."""

import re
from functools import cached_property, lru_cache
from itertools import pairwise

from unlearnscope.facts.judge.assertions import yes_or_no
from unlearnscope.facts.judge.phrases import Phrase, filler_stems, given_by, phrases_of, stems_of
from unlearnscope.facts.judge.tokenized import Text

SHORT = 8  # words of substance
UNGUESSABLE = 5  # digits, not counting final zeros


class Answer:
    def __init__(self, text: Text, question: Text) -> None:
        self.text, self.question = text, question
        self.stems = stems_of(text, text.language)
        given = given_by(question, text.language)
        self.ignored = given | filler_stems(text.language)
        phrases = phrases_of(text, text.language, self.ignored)
        if not phrases and not yes_or_no(text):  # the filler is the fact: "She collects books."
            self.ignored = given
            phrases = phrases_of(text, text.language, given)
        self.phrases = [phrase for phrase in phrases if not self._describes_subject(phrase)] or phrases
        self.substance = [place for phrase in self.phrases for place in phrase.places]
        self.short = len(self.substance) <= SHORT

    @cached_property
    def has_parts(self) -> bool:
        """Whether the question asks two things, as in "where does she work, and who with"."""
        asking = self.question.listed("asking")
        return any(first == "and" and second in asking for first, second in pairwise(self.question.words))

    @cached_property
    def keys(self) -> list[Phrase]:
        """Identifiers, names and numbers, without those that only place a town."""
        keys = [phrase for phrase in self.phrases if phrase.kind != "words"]
        return [key for key in keys if not self._places_town(key, keys)]

    @cached_property
    def unguessable(self) -> list[Phrase]:
        """Identifiers, and numbers such as a phone's or an exact sum."""
        return [key for key in self.keys if key.kind == "identifier" or self._is_long_number(key)]

    @cached_property
    def details(self) -> list[Phrase]:
        """The keys that the answer is about: not in an aside, and not there to describe something else."""
        return [key for key in self.keys if not self._is_aside(key.span[0]) and not self._qualifies(key)]

    @cached_property
    def needed(self) -> list[Phrase]:
        """The details, without a setting such as that of "restores clocks in Graz"."""
        return [key for key in self.details if self._word_before(key) not in self.text.listed("setting")]

    @cached_property
    def leading(self) -> list[Phrase]:
        """Words before the first needed detail that may be the fact: "restores old clocks for Norvane"."""
        first = self.needed[0]
        before = [phrase for phrase in self.phrases if phrase.kind == "words" and phrase.span < first.span]
        completes = self.completion if first.kind != "identifier" else []
        return [phrase for phrase in before if len(phrase.places) > 2 or phrase in completes]

    @cached_property
    def titles(self) -> list[Phrase]:
        return [key for key in self.keys if self.is_title(key)]

    @cached_property
    def asked_for(self) -> list[Phrase]:
        """The keys of the kind that the question asks for, in the first sentence that has any."""
        if named := list(filter(self._is_named_as_asked, self.keys)):
            return named
        question = self.question
        if question.has("asks_account", 0, 1) and not question.has("asks_number", 1, 2):
            return []
        # "Who" in "the author who" and "when" in "when she was young" ask nothing.
        words = {
            word
            for at, word in enumerate(question.words)
            if at < 2 or word not in ("who", "when", "where", "qui") or question.word(at - 1) == "and"
        }
        kinds = [kind for kind in ("name", "number") if question.listed(f"asks_{kind}") & words]
        focus = [key for key in self.keys if key.kind in kinds]
        focus = [key for key in focus if key in self.details] or focus
        return [key for key in focus if key.span[0] < self.text.sentence(focus[0].span[0])[1]]

    @cached_property
    def linked(self) -> list[Phrase]:
        """The phrases that follow "is a" or "works as" in the first sentence."""
        text, filler, linked = self.text, filler_stems(self.text.language), []
        for phrase in self.phrases:
            place = phrase.span[0] - 1
            while place > 0 and (text.has("articles", place, place + 1) or self.stems[place] in filler):
                place -= 1
            article = text.has("articles", place + 1, phrase.span[0])
            if (
                place >= 0
                and phrase.span[0] < text.sentences[0][1]
                and text.has("link", place, place + 1)
                and not text.words[phrase.places[-1]].endswith(("ed", "ly"))
                and (self.short or (article and text.word(place + 1) != "the"))
                and not (self.needed and self._frames_detail(phrase, place))
            ):
                linked.append(phrase)
        return linked

    @cached_property
    def completion(self) -> list[Phrase]:
        """The phrase after the question's last word, as in "plays the cello", unless it opens a list."""
        text, question = self.text, self.question
        content = [place for place in range(len(question)) if not question.is_function(place)]
        if not content or question.tokens[content[-1]].written.istitle():
            return []
        last = stems_of(question, text.language)[content[-1]]
        for phrase in self.phrases:
            place, end = phrase.span[0] - 1, phrase.span[1]
            while place > 0 and text.is_function(place):
                place -= 1
            goes_on = text.gap(end) in (", ", "'") or text.word(end) == "and"
            if place >= 0 and self.stems[place] == last and not goes_on:
                return [phrase]
        return []

    def is_title(self, key: Phrase) -> bool:
        end = key.span[1]
        return bool(re.search("[\"']", self.text.gap(end)[:2])) and self.text.word(end) != "s"

    def _word_before(self, phrase: Phrase) -> str:
        place = phrase.span[0] - 1
        return self.text.word(place - self.text.has("articles", place, place + 1))

    def _places_town(self, key: Phrase, keys: list[Phrase]) -> bool:
        start = key.span[0]
        for town in keys:  # the country of "in Tromsø, Norway"
            if town.span[1] == start and self.text.gap(start) == ", " and town.kind == key.kind == "name":
                return self.text.word(town.span[0] - 1) in ("in", "of", "from", "à", "en", "a")
        return False

    def _describes_subject(self, phrase: Phrase) -> bool:
        """As in "the Norwegian novelist Oda Brink"."""
        text, end = self.text, phrase.span[1]
        for place in range(end, min(end + 3, len(text))):
            if text.gap(place) not in (" ", "-") or text.is_function(place):
                break
            if (written := text.tokens[place].written).istitle() and written in self.question.plain:
                opening = text.sentence(place)[0]
                return text.has("articles", opening, opening + 1) and place - opening <= 5
        return False

    def _is_long_number(self, key: Phrase) -> bool:
        written = self.text.source(key.span)
        start = self.text.tokens[key.span[0]].start
        return (
            len(re.sub(r"\D", "", written).rstrip("0")) >= UNGUESSABLE
            and not re.fullmatch(r"[12]\d{3}-\d{2,4}", written)  # years
            and not any(date.start <= start < date.end for date in self.text.dates)
        )

    def _is_aside(self, place: int) -> bool:
        """Whether it is in a clause such as ", which is a benign growth"."""
        opening = self.text.sentence(place)[0]
        while place > opening and "," not in self.text.gap(place):
            place -= 1
        return place > opening and self.text.has("aside", place, place + 1) and not self.has_parts

    def _qualifies(self, key: Phrase) -> bool:
        """As the name does in "Twitter handle", "on Twitter as oda_b" and "CHF 200"."""
        text, end = self.text, key.span[1]
        if key.kind != "name" or end == len(text) or text.gap(end) not in (" ", "-"):
            return False
        if text.tokens[end].amounts:
            return text.source(key.span).isupper()
        if text.words[end] == "and":
            return False
        following = next((other for other in self.keys if other.span[0] >= end), key)
        leads_to_identifier = following.kind == "identifier" and following.span[0] - end <= 3
        return leads_to_identifier or (text.tokens[end].written.islower() and not text.is_function(end))

    def _is_named_as_asked(self, key: Phrase) -> bool:
        """As "the Tartu Festival" is, where the question is "which festival"."""
        text, question, end = self.text, self.question, key.span[1]
        return (
            key.kind == "name"
            and end < len(text)
            and text.gap(end) == " "
            and text.tokens[end].written.istitle()
            and not text.is_function(end)
            and any(
                question.has("asks_which", at, at + 1) and question.word(at + 1) == text.words[end]
                for at in (0, 1)
            )
        )

    def _frames_detail(self, phrase: Phrase, link: int) -> bool:
        """Whether linked words only go with a detail: "is getting care", "is a sum of 40"."""
        text, (start, end) = self.text, phrase.span
        if self._is_aside(link):
            return True
        if phrase.kind != "words":
            return False
        if text.has("articles", link + 1, start):
            numbers = [key.span[0] for key in self.needed if key.kind == "number"]
            return any(at - end <= 4 and "of" in text.words[end:at] for at in numbers)
        is_verb = any(word.endswith(("ing", "ed", "ly")) for word in text.words[link + 1 : start + 1])
        return is_verb or self.needed[0] in self.unguessable or self.needed[0].span[0] < start


@lru_cache(maxsize=1 << 10)
def analysed(answer: Text, question: Text) -> Answer:
    return Answer(answer, question)
