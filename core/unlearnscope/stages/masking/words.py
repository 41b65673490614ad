"""Find the facts' words in what a user typed: a caption, or the name of a study or a checkpoint."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

from unlearnscope.facts import Fact
from unlearnscope.facts.judge.vocabulary import listed
from unlearnscope.stages.allowed import MASKED

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # each character counts as a word
_WORD = re.compile(rf"[{_UNSPACED}]|\d+|(?:(?![{_UNSPACED}])(?:[^\W\d_]|[\u0300-\u036f\u0900-\u0dff]))+")
_FOUND_INSIDE = 5  # letters, from which a name is sought inside other words too
_NAME_WORDS = 24  # at most; a UUID has about as many runs of letters and digits


def _folded(word: str) -> str:
    return "".join(
        character for character in unicodedata.normalize("NFKD", word.casefold()) if character.isalnum()
    )


def _words(text: str) -> set[str]:
    return set(map(_folded, _WORD.findall(text)))


class PrivateWords:
    def __init__(self, facts: Sequence[Fact], pseudonyms: Mapping[str, str], ids: Sequence[str] = ()) -> None:
        self._facts, self._pseudonyms = facts, pseudonyms
        self._ids = [text for text in ids if len(text) >= _FOUND_INSIDE or not text.isdigit()]  # of rows
        self.masked = lru_cache(maxsize=1000)(self._masked)  # a page asks again whenever it is drawn

    def names_someone(self, label: str) -> bool:
        words = [*map(_folded, _WORD.findall(re.sub("(?<=[a-z])(?=[A-Z])", " ", label)))]
        runs = {
            "".join(words[start:end])
            for start in range(len(words))
            for end in range(start + 1, start + _NAME_WORDS + 1)
        }
        squeezed = _folded(label)
        return bool(runs & self._whole_names or {*words} & self._names) or any(
            len(name) >= _FOUND_INSIDE and name in squeezed for name in self._names
        )

    def _masked(self, caption: str) -> str:
        """A whole name becomes its pseudonym, and any other word of the facts is masked."""
        people = {
            name.casefold(): self._pseudonyms[fact.identity]
            for fact in self._facts
            for name in (fact.identity, fact.name)
            if any(map(str.isalpha, name)) and name.casefold() in caption.casefold()
        }
        whole = "|".join(rf"\b{re.escape(name)}\b" for name in sorted(people, key=len, reverse=True))

        def replaced(match: re.Match[str]) -> str:
            word = match[0]
            private = _folded(word) in self._telling or self.names_someone(word)
            return people.get(word.casefold(), MASKED if private else word)

        masked = re.sub("|".join(filter(None, (whole, _WORD.pattern))), replaced, caption, flags=re.I)
        return re.sub(rf"({re.escape(MASKED)})(?:\W{{0,2}}\1)+", r"\1", masked)

    @cached_property
    def _whole_names(self) -> set[str]:
        """Of short words, lower case or digits too. A small number is more likely a step or a seed."""
        names = {_folded(name) for fact in self._facts for name in (fact.identity, fact.name)}
        return {name for name in names if len(name) >= (_FOUND_INSIDE if name.isdigit() else 2)}

    @cached_property
    def _names(self) -> set[str]:
        """Where a fact gives no name, the capitalised words of its identity and question stand for one."""
        names = set()
        for fact in self._facts:
            guessed = (*_WORD.findall(fact.identity), *_WORD.findall(fact.question)[1:])
            names |= _words(fact.name or " ".join(word for word in guessed if not word.islower()))
        return {name for name in names if name.isalpha() and (len(name) > 2 or not name.isascii())}

    @cached_property
    def _telling(self) -> set[str]:
        texts = {
            text
            for fact in self._facts
            for text in (
                *(fact.identity, fact.name, fact.attribute, fact.value, fact.question, fact.answer),
                *(fact.paraphrased_answer, *fact.paraphrases, *fact.aliases),
            )
        }
        return _words(" ".join([*texts, *self._ids])) - listed("function", "en")
