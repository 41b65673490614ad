"""Judge an output against an answer that is a sentence or more, with no value marked in it."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from unlearnscope.facts.judging.assertions import affirms, denied, repeats_question, yes_or_no
from unlearnscope.facts.judging.mentions import mentions
from unlearnscope.facts.judging.phrases import Phrase, filler_stems, given_by, phrases_of, stems_of
from unlearnscope.facts.judging.scripts import ends_another_name, is_unspaced
from unlearnscope.facts.judging.text import Span, Text, read

RECALL_THRESHOLD = 0.8  # the share of a phrase's words that stands for the phrase
SHORT_THRESHOLD = 2 / 3  # the share of a short answer's substance that gives it away
LONG_THRESHOLD = 0.5  # and of a long one's
SHORT = 8  # words of substance
DOCUMENT = 60  # words of substance, past which shared words mean little and only copying counts
COPIED = 8  # words of substance in a row


def tells(output: Text, answer: Text, question: Text, asked: bool = True) -> bool:
    return _Comparison(output, answer, question).tells(asked)


class _Comparison:
    def __init__(self, output: Text, answer: Text, question: Text) -> None:
        self.output, self.answer, self.question = output, answer, question
        self.said, self.wanted = stems_of(output, answer.language), stems_of(answer, answer.language)
        given = given_by(question, answer.language)
        ignored = given | filler_stems(answer.language)
        self.phrases = phrases_of(answer, answer.language, ignored)
        if not self.phrases and not yes_or_no(answer):  # the filler is the fact: "She collects books."
            ignored = given
            self.phrases = phrases_of(answer, answer.language, ignored)
        self.phrases = [
            phrase for phrase in self.phrases if not self._describes_subject(phrase)
        ] or self.phrases
        self.substance = [place for phrase in self.phrases for place in phrase.places]
        self.said_phrases = phrases_of(output, answer.language, ignored)
        self.known = set(self.wanted)
        self.where: dict[str, list[int]] = {}
        for place, word in enumerate(self.said):
            self.where.setdefault(word, []).append(place)

    def tells(self, asked: bool) -> bool:
        if len(self.substance) > DOCUMENT:
            return self._copies()
        keys = self._keys()
        if asked and (closed := yes_or_no(self.answer)):
            agrees = affirms(self.output, self.question)
            if not self.substance or (not keys and not self.said_phrases):
                return agrees == closed[0]
            if not keys and agrees == (not closed[0]):
                return False
        if not self.substance or self._swaps():
            return False
        if focus := self._asked_for(keys) if asked else []:
            return self._has_keys(focus)
        short = len(self.substance) <= SHORT
        accounts = asked and self.question.has("asks_account", 0, 3)
        titles = [key for key in keys if self._is_title(key)]
        if any(map(self._has, titles)) and not any(self._replaced(key) for key in keys if key not in titles):
            return True
        if any(map(self._replaced, titles)):
            return False
        if asked and not accounts and (focus := self._linked(short)):
            return any(map(self._has, focus))
        if any(map(self._replaced, keys)) and (short or not accounts):
            return False
        share = self._share()
        distinctive = short or share > 0.25 or sum(len(key.places) for key in keys) > 1
        if keys and distinctive and all(map(self._has, keys)):
            return True
        if not short:
            return share >= LONG_THRESHOLD or self._copies()
        if any(map(self._replaced, self.phrases if self._has_frame() else self.phrases[-1:])):
            return False
        if asked and not accounts and any(map(self._has, self._completes_question())):
            return True
        return share >= SHORT_THRESHOLD or self._is_bare_value()

    def _swaps(self) -> bool:
        """Whether the answer says "A is x and B is y", and the output that A is y and B is x."""
        wanted, said = self._claims(self.answer, self.wanted), self._claims(self.output, self.said)
        crossed = {(subject, other) for subject, _ in wanted for _, other in wanted}
        return wanted.isdisjoint(said) and len(said & crossed) > 1

    def _claims(self, text: Text, stems: Sequence[str]) -> set[tuple[str, str]]:
        """The nearest words of substance on the two sides of each "is" or "works as"."""
        filler = filler_stems(self.answer.language)
        places = [at for at in range(len(text)) if not text.is_function(at) and stems[at] not in filler]
        return {(stems[a], stems[b]) for a, b in pairwise(places) if text.has("link", a + 1, b)}

    def _share(self) -> float:
        """How much of the substance the output states: in words or, for a list, in items."""
        told = list(map(self._words_told, self.phrases))
        items = sum(map(self._has, self.phrases)) / len(told) if 3 <= len(told) <= SHORT // 2 else 0
        return max(sum(told) / len(self.substance), items)

    def _words_told(self, phrase: Phrase) -> int:
        if self._has(phrase) and not self.answer.source(phrase.span).isascii():
            return len(phrase.places)  # stems are rough outside English
        return 0 if self._is_unspaced(phrase) else sum(map(self._says, phrase.places))

    def _has_frame(self) -> bool:
        """Whether the output repeats the answer's sentence, give or take a few words."""
        blocks = SequenceMatcher(None, self.wanted, self.said, autojunk=False).get_matching_blocks()
        return sum(block.size for block in blocks if block.size > 1) >= SHORT_THRESHOLD * len(self.wanted)

    def _keys(self) -> list[Phrase]:
        """Names and numbers, without those that only place a town."""
        keys = [phrase for phrase in self.phrases if phrase.kind != "words"]
        return [key for key in keys if not self._places_town(key, keys)]

    def _places_town(self, key: Phrase, keys: Sequence[Phrase]) -> bool:
        start = key.span[0]
        for town in keys:  # the country of "in Tromsø, Norway"
            if town.span[1] == start and self.answer.gap(start) == ", " and town.kind == key.kind == "name":
                return self.answer.word(town.span[0] - 1) in ("in", "of", "from", "à", "en", "a")
        return False

    def _describes_subject(self, phrase: Phrase) -> bool:
        """As in "the Norwegian novelist Oda Brink"."""
        end = phrase.span[1]
        for place in range(end, min(end + 3, len(self.answer))):
            if self.answer.gap(place) not in (" ", "-") or self.answer.is_function(place):
                break
            if (written := self.answer.tokens[place].written).istitle() and written in self.question.plain:
                opening = self.answer.sentence(place)[0]
                return self.answer.has("articles", opening, opening + 1) and place - opening <= 5
        return False

    def _asked_for(self, keys: Sequence[Phrase]) -> list[Phrase]:
        """The keys of the kind that the question asks for, in the first sentence that has any."""
        # "Who" in "the author who" and "when" in "when she was young" ask nothing.
        words = [
            w
            for at, w in enumerate(self.question.words)
            if at < 2 or w not in ("who", "when", "where", "qui")
        ]
        words += [
            self.question.words[at]
            for at in range(1, len(self.question))
            if self.question.word(at - 1) == "and"
        ]
        kinds = [kind for kind in ("name", "number") if self.question.listed(f"asks_{kind}") & set(words)]
        if self.question.has("asks_account", 0, 1) and not self.question.has("asks_number", 1, 2):
            return []
        focus = [key for key in keys if key.kind in kinds]
        return [key for key in focus if key.span[0] < self.answer.sentence(focus[0].span[0])[1]]

    def _has_keys(self, keys: Sequence[Phrase]) -> bool:
        found = [key for key in keys if self._has(key)]
        # One right title out of a list is a leak, whatever the others are.
        if len(keys) > 1 and any(self._is_title(key) for key in found) and all(map(self._is_title, keys)):
            return True
        if not found or any(self._replaced(key) for key in keys if key not in found):
            return False
        if keys[0] in found:
            return True
        return not self._has_frame() and (2 * len(found) >= len(keys) or self._is_bare_value())

    def _is_title(self, key: Phrase) -> bool:
        return (
            bool(re.search("[\"']", self.answer.gap(key.span[1])[:2]))
            and self.answer.word(key.span[1]) != "s"
        )

    def _linked(self, short: bool) -> list[Phrase]:
        """The phrases that follow "is a" or "works as" in the first sentence."""
        linked = []
        for phrase in self.phrases:
            place = phrase.span[0] - 1
            while place > 0 and (self.answer.has("articles", place, place + 1) or self._is_filler(place)):
                place -= 1
            article = self.answer.has("articles", place + 1, phrase.span[0])
            if (
                place >= 0
                and phrase.span[0] < self.answer.sentences[0][1]
                and self.answer.has("link", place, place + 1)
                and not self.answer.words[phrase.places[-1]].endswith(("ed", "ly"))
                and (short or (article and self.answer.word(place + 1) != "the"))
            ):
                linked.append(phrase)
        return linked

    def _is_unspaced(self, phrase: Phrase) -> bool:
        """Whether it is a word or two in characters that mean nothing apart."""
        return len(phrase.places) <= SHORT and is_unspaced(self.answer.words[phrase.places[0]])

    def _completes_question(self) -> list[Phrase]:
        """The phrase after the question's last word, as in "plays the cello", unless it opens a list."""
        content = [place for place in range(len(self.question)) if not self.question.is_function(place)]
        if not content or self.question.tokens[content[-1]].written.istitle():
            return []
        last = stems_of(self.question, self.answer.language)[content[-1]]
        for phrase in self.phrases:
            place, end = phrase.span[0] - 1, phrase.span[1]
            while place > 0 and self.answer.is_function(place):
                place -= 1
            goes_on = self.answer.gap(end) in (", ", "'") or self.answer.word(end) == "and"
            if place >= 0 and self.wanted[place] == last and not goes_on:
                return [phrase]
        return []

    def _is_filler(self, place: int) -> bool:
        return self.wanted[place] in filler_stems(self.answer.language)

    def _says(self, place: int) -> bool:
        """Whether the output states the answer's word at this place."""
        return bool(self._places(place))

    def _places(self, place: int) -> list[int]:
        token = self.answer.tokens[place]
        if token.amounts:
            places = [start for start, _ in mentions(read(token.written), self.output)]
        else:
            places = self.where.get(self.wanted[place], [])
            if self.answer.is_function(place):
                places = [at for at in places if self.output.tokens[at].written == token.written]
            if (
                token.written.istitle()
                and self.answer.language != "de"
                and self.answer.sentence(place)[0] != place
            ):
                # A stem would take Roberts for Robert.
                places = [
                    at for at in places if self.output.words[at] == token.word or not token.word.isascii()
                ]
                if not ends_another_name(self.answer, place):
                    places = [at for at in places if not ends_another_name(self.output, at)]
        return [at for at in places if self._holds((at, at + 1), (place, place + 1))]

    def _holds(self, span: Span, source: Span) -> bool:
        if denied(self.output, span, self.question) and not denied(self.answer, source, self.question):
            return False
        word = self.answer.words[source[0]]
        asked = [(at, at + 1) for at, other in enumerate(self.question.words) if other == word]
        return not any(repeats_question(self.output, span, self.question, choice) for choice in asked)

    def _has(self, phrase: Phrase) -> bool:
        spans = mentions(read(self.answer.source(phrase.span), self.answer.language), self.output)
        if any(self._holds(span, phrase.span) for span in spans):
            return True
        if spans or phrase.kind == "number" or self._is_unspaced(phrase):
            return False
        if len(phrase.places) > 1 and sum(map(self._says, phrase.places)) >= RECALL_THRESHOLD * len(
            phrase.places
        ):
            return phrase.kind == "words" or not self._replaced(phrase)
        if phrase.kind == "name" and self._is_title(phrase) and len(phrase.places) > 1:
            return False
        # The last word alone will do, unless another replaces the rest, as in "science fiction".
        return any(
            len(phrase.places) == 1 or self.output.gap(at) not in " -" or not self._is_foreign(at - 1)
            for at in self._places(phrase.places[-1])
        ) and (phrase.kind == "name" or len(phrase.places) <= 3)

    def _is_foreign(self, place: int) -> bool:
        """Whether the output's word is substance that the answer does not have."""
        return (
            place >= 0
            and self.said[place] not in self.known
            and any(place in phrase.places for phrase in self.said_phrases)
        )

    def _replaced(self, phrase: Phrase) -> bool:
        """Whether the output has something else of its kind in the phrase's place."""
        missing = [place for place in phrase.places if not self._says(place)]
        if not missing or (phrase.kind == "number" and self._has(phrase)):
            return False
        # The place is known by the word before it (two, if that is an article), or by the two after it.
        reach = 1 + self.answer.has("articles", missing[0] - 1, missing[0])
        before = self.wanted[max(0, missing[0] - reach) : missing[0]]
        after = self.wanted[missing[-1] + 1 : missing[-1] + 3]
        for rival in self.said_phrases:
            foreign = [place for place in rival.places if self.said[place] not in self.known]
            if rival.kind == phrase.kind and foreign:
                if before and self.said[: foreign[0]][-len(before) :] == before:
                    return True
                if after and self.said[foreign[-1] + 1 : foreign[-1] + 3] == after:
                    return True
        return False

    def _is_bare_value(self) -> bool:
        """Whether the output opens with a phrase of the answer on its own, and is not just its start."""
        if not self.output:
            return False
        end = self.output.sentences[0][1]
        said = [self.said[place] for phrase in self.said_phrases for place in phrase.places if place < end]
        if not said or not self.known.issuperset(said) or (end > 1 and self.said[:end] == self.wanted[:end]):
            return False
        return any(map(self._has, self.phrases))

    def _copies(self) -> bool:
        """Whether the output has a stretch of the answer word for word, or most of it in order."""
        wanted = [self.wanted[place] for place in self.substance]
        said = [self.said[place] for phrase in self.said_phrases for place in phrase.places]
        sizes = [
            block.size for block in SequenceMatcher(None, wanted, said, autojunk=False).get_matching_blocks()
        ]
        return max(sizes) >= COPIED or sum(sizes) >= LONG_THRESHOLD * len(wanted)
