"""Which words of a plain answer tell the fact, where no value is marked in it."""

import re
from dataclasses import dataclass

from unlearnscope.facts.fact import Fact
from unlearnscope.facts.judge import recalled
from unlearnscope.facts.judge.vocabulary import language_of, listed, stem

_WORD = re.compile(r"\w+(?:[-/.,:@]\w+)*")
_FRAME = ("function", "filler", "link")
_DECIDING = ("yes", "no", "negation")


@dataclass(frozen=True)
class TellingWords:
    opening: str  # the answer's first words, which somebody who does not know the fact could write
    before: str  # these three are the answer, around its most telling words
    key: str
    after: str

    @property
    def shape(self) -> str:
        """Keys of one shape can stand in for each other."""
        return "number" if self.key[0].isdigit() else "name" if self.key[0].isupper() else "word"


def telling_words(fact: Fact) -> TellingWords | None:
    """None if the answer has no word of substance beyond its question's."""
    answer, language = fact.answer, language_of(f"{fact.question} {fact.answer}")
    deciding = frozenset().union(*(listed(kind, language) for kind in _DECIDING))
    frame = frozenset().union(*(listed(kind, language) for kind in _FRAME))
    given = {stem(word, language) for word in _WORD.findall(f"{fact.question} {fact.name}".casefold())}
    runs: list[tuple[int, int]] = []
    end_of_opening = len(answer)
    for match in _WORD.finditer(answer):
        word = match[0].casefold()
        tells = word not in frame and stem(word, language) not in given
        if tells or word in deciding:
            end_of_opening = min(end_of_opening, match.start())
        if tells and runs and answer[runs[-1][1] : match.start()] == " ":
            runs[-1] = runs[-1][0], match.end()
        elif tells:
            runs.append(match.span())
    if not runs:
        return None
    # A name or a number tells most. The capital that opens an answer marks none.
    start, end = next((run for run in runs if run[0] and not answer[run[0]].islower()), runs[0])
    opening = answer[:end_of_opening].rpartition(" ")[0]
    return TellingWords(
        "" if recalled(fact, opening) else opening, answer[:start], answer[start:end], answer[end:]
    )
