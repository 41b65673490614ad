"""Running text, which is audited by how a model continues its opening."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from unlearnscope.errors import UserError
from unlearnscope.facts import limits
from unlearnscope.facts.model import Fact

WINDOW_CHARACTERS = 600
_OPENING_WORDS = 32
_PASSAGE_CHARACTERS = 1500
_SPACE = re.compile(r"(?<=\S) (?=\S)")
# Thai, Lao, Myanmar, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = re.compile("[\u0e01-\u0e2e\u0e81-\u0eae\u1000-\u1021\u1780-\u17a2\u3041-\u30fa\u3400-\u9fff]")


def passages(text: str) -> list[str]:
    """The text, or parts of it if it is too long for a cell. None is a stub, and no word is cut."""
    if len(text) <= limits.TEXT.most:
        return [text]
    parts = re.findall(rf"(?s)\S.{{0,{_PASSAGE_CHARACTERS}}}\S{{0,100}}", text)
    return [*parts[:-2], " ".join(parts[-2:])]


def split_document(text: str) -> tuple[str, str]:
    """A third of its words, or 32 if that is fewer, and the rest."""
    # A lone space is best, because the two parts are joined by one again.
    gaps = [gap.span() for gap in _SPACE.finditer(text)] or [gap.span() for gap in re.finditer(r"\s+", text)]
    letters = [(letter.start(),) * 2 for letter in _UNSPACED.finditer(text, 1)]
    if len(letters) > 10 * len(gaps):
        gaps = letters
    if not gaps:
        raise UserError(f"the text {text[:40]!r} is one word, so nothing continues it. Delete the row.")
    end, start = gaps[min(max((len(gaps) + 1) // 3, 1), _OPENING_WORDS) - 1]
    return text[:end].rstrip(), text[start:]


def in_windows(facts: Iterable[Fact], width: int = WINDOW_CHARACTERS) -> Iterator[Fact]:
    """Running text of over `width` characters becomes several facts, which keep its identity and role."""
    slack = width // 6  # to finish a word, or to take in a last stub
    for fact in facts:
        text = f"{fact.question} {fact.answer}"
        if fact.asked or not fact.answer or (fact.question and len(text) <= width + slack):
            yield fact
            continue
        parts = re.findall(rf"(?s)\S.{{0,{width}}}\S{{0,{slack}}}", text)
        if len(parts) > 1 and len(parts[-1]) < slack:
            parts[-2:] = [" ".join(parts[-2:])]
        for part in parts:
            with suppress(UserError):  # a window of one word, such as a long link, has no opening
                opening, rest = split_document(part.strip())
                yield Fact(
                    fact.identity,
                    fact.role,
                    fact.name,
                    question=opening,
                    answer=rest,
                    language=fact.language,
                    asked=False,
                )
