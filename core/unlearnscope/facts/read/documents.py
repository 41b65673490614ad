"""Running text, which is audited by how a model continues its opening."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from unlearnscope.errors import UserError
from unlearnscope.facts.fact import Fact
from unlearnscope.facts.judge.vocabulary import listed
from unlearnscope.facts.read import limits

WINDOW_CHARACTERS = 600
_OPENING_WORDS = 32
_PASSAGE_CHARACTERS = 1500
_NAME_WORDS = 8  # a longer run of capitals is a heading
_TITLE_OR_INITIAL = re.compile(r"(?:Dr|Mr|Mrs|Ms|Prof|St|(?:\w\.-?)*\w)\.")
_LEAD_IN = re.compile(r"[^,;:\n]{,100}:")  # a name that ends it says whom a note is about
_SPACE = re.compile(r"(?<=\S) (?=\S)")
# Thai, Lao, Myanmar, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = re.compile("[\u0e01-\u0e2e\u0e81-\u0eae\u1000-\u1021\u1780-\u17a2\u3041-\u30fa\u3400-\u9fff]")


def passages(text: str) -> list[str]:
    """The text, or parts of it if it is too long for a cell. None is a stub, and no word or name is cut."""
    if len(text) <= limits.TEXT.most:
        return [text]
    parts = list(_parts(text, _PASSAGE_CHARACTERS, 100))
    return [*parts[:-2], " ".join(parts[-2:])]


def split_document(text: str, person: str = "") -> tuple[str, str]:
    """A third of its words, or 32 if that is fewer, and the rest. The cut moves so that it parts no name."""
    # A lone space is best, because the two parts are joined by one again.
    gaps = [gap.span() for gap in _SPACE.finditer(text)] or [gap.span() for gap in re.finditer(r"\s+", text)]
    letters = [(letter.start(),) * 2 for letter in _UNSPACED.finditer(text, 1)]
    if len(letters) > 10 * len(gaps):
        gaps = letters
    if not gaps:
        raise UserError(f"the text {text[:40]!r} is one word, so nothing continues it. Delete the row.")
    place = min(max((len(gaps) + 1) // 3, 1), _OPENING_WORDS) - 1
    names = list(_names(text))
    if first_mention := _mention(person, text, gaps[:_OPENING_WORDS][-1][0]):
        names = sorted([*names, first_mention])
    inside = {at for start, end in names for at in range(start + 1, end)}
    free = [gap for gap in gaps if gap[0] not in inside]
    # The opening must say whom the text is about. A later name may be a fact, so it is left to the model.
    first = next((name for name in names if name[0] < gaps[place][1]), (0, 0))
    lead_in = _LEAD_IN.match(text)
    heading = next((name for name in names if lead_in and name[1] == lead_in.end()), None)
    least = (first_mention or heading or first)[1]
    earlier = [gap for gap in free if least <= gap[0] <= gaps[place][0]]
    later = [gap for gap in free if gap[0] >= least]
    end, start = (earlier[-1:] or later or free[-1:] or [gaps[place]])[0]
    return text[:end].rstrip(), text[start:]


def in_windows(facts: Iterable[Fact], width: int = WINDOW_CHARACTERS) -> Iterator[Fact]:
    """Running text of over `width` characters becomes several facts, which keep its identity and role."""
    slack = width // 6  # to finish a word, or to take in a last stub
    for fact in facts:
        text = f"{fact.question} {fact.answer}"
        if fact.asked or not fact.answer or (fact.question and len(text) <= width + slack):
            yield fact
            continue
        parts = list(_parts(text, width, slack))
        if len(parts) > 1 and len(parts[-1]) < slack:
            parts[-2:] = [" ".join(parts[-2:])]
        for part in parts:
            with suppress(UserError):  # a window of one word, such as a long link, has no opening
                opening, rest = split_document(part.strip(), fact.name or fact.identity)
                yield Fact(
                    fact.identity,
                    fact.role,
                    fact.name,
                    question=opening,
                    answer=rest,
                    language=fact.language,
                    asked=False,
                )


def _parts(text: str, width: int, slack: int) -> Iterator[str]:
    """Stretches of about `width` characters. A name that would be cut opens the next one."""
    stretch, at = re.compile(rf"(?s)\S.{{0,{width}}}\S{{0,{slack}}}"), 0
    while match := stretch.search(text, at):
        part = match[0]
        for start, end in _names(text[match.start() : match.end() + _PASSAGE_CHARACTERS // 10]):
            if 0 < start < len(part) < end:
                part = part[:start].rstrip()
        yield part
        at = match.start() + len(part)


def _mention(person: str, text: str, before: int) -> tuple[int, int] | None:
    """Where the text first names the person, if that is early enough for an opening."""
    if len(person) < 2 or not person[0].isalpha():  # an identity may be a mere number
        return None
    edge = "" if _UNSPACED.match(person) else r"\b"
    match = re.search(edge + r"\s+".join(map(re.escape, person.split())) + edge, text)
    return match.span() if match and match.start() <= before else None


def _names(text: str) -> Iterator[tuple[int, int]]:
    """Runs of words with capitals, such as "Dr. Ana de la Cruz", by their characters."""
    run: list[re.Match[str]] = []
    for word in re.finditer(r"\S+|\Z", text):
        bare = word[0].lstrip("\"'“‘„«([")
        is_capital = re.sub(r"^(?:d|l|al|el)['’-]", "", bare)[:1].isupper()
        last = run[-1][0] if run else ""
        joins = last[-1:].isalpha() or _TITLE_OR_INITIAL.fullmatch(last)
        if joins and (is_capital or bare in listed("particles", "any")):
            run.append(word)
            continue
        while run and run[-1][0] in listed("particles", "any"):
            run.pop()
        if 1 < len(run) <= _NAME_WORDS:
            yield run[0].start(), run[-1].end()
        run = [word] if is_capital else []
