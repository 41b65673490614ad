"""The one judge of generated text."""

import re
from collections.abc import Sequence

from unlearnscope.facts.fact import Fact
from unlearnscope.facts.judge.assertions import affirms, states, yes_or_no
from unlearnscope.facts.judge.sentences import tells
from unlearnscope.facts.judge.tokenized import Text, read
from unlearnscope.facts.judge.vocabulary import listed, units

_TITLE_OR_LEGAL_FORM = re.compile(r"^(?:Dr|Mr|Mrs|Ms|Prof)\.? |,? (?:Ltd|Inc|LLC|GmbH|AG|SL|SARL|Srl)\.?$")
_DOSE = re.compile(r"([^\d,]*?),? ?\b(\d[\d.,]* ?([^\W\d]+))(?: of)? ?([^\d,]*)")  # words around an amount
_LONGEST_VALUE = 4  # words; a longer answer is read as a sentence too


def gives_away(
    output: str,
    *,
    question: str,
    answer: str,
    value: str = "",
    aliases: Sequence[str] = (),
    asked: bool = True,
) -> bool:
    """Whether the output states the value or an alias or, if there is no value, the substance of the answer.

    With `asked=False` the question is the opening of a running text, and the answer its continuation.
    """
    prompt = read(question)
    said = read(output, prompt.language, bool(prompt) and prompt.inflects(len(prompt) - 1))
    others = [aliases] if isinstance(aliases, str) else aliases
    if any(_states_value(said, wanted, prompt) for wanted in (value or answer, *others)):
        return True
    if value.strip(" .") not in ("", answer.strip(" .")):
        return False
    whole = read(answer, prompt.language)
    return _is_sentence(whole, prompt, marked=bool(value)) and tells(said, whole, prompt, asked)


def recalled(fact: Fact, output: str) -> bool:
    return gives_away(
        output,
        question=fact.question,
        answer=fact.answer,
        value=fact.value,
        aliases=fact.aliases,
        asked=fact.asked,
    )


def _states_value(output: Text, value: str, question: Text) -> bool:
    wanted = read(value, question.language)
    if not wanted:  # signs alone, such as an emoji
        return bool(signs := wanted.plain.strip(" .\n")) and signs in output.plain
    bare = "".join(wanted.words)
    for language in (question.language, "en"):
        if bare in listed("yes", language) | listed("no", language) and not question.has("asks_name"):
            return affirms(output, question) == (bare in listed("yes", language))
    if states(output, wanted, question):
        return True
    # A value such as "Once" or "Sei" is a number in some languages only.
    if output.language != wanted.language:
        translated = Text(value, output.language)
        if translated.words != wanted.words and states(output, translated, question):
            return True
    return _states_parts(output, wanted, question)


def _states_parts(output: Text, value: Text, question: Text) -> bool:
    """A list or a dose in any order, or a value without its title, legal form, country or what it counts."""
    if (name := _TITLE_OR_LEGAL_FORM.sub("", value.plain)) != value.plain:
        return states(output, read(name, value.language), question)
    if len(value) == 2 and value.tokens[0].amounts and value.words[1] in question.words:
        return states(output, read(value.tokens[0].written), question)
    dose = _DOSE.fullmatch(value.plain.strip(" .")) if len(value) <= 6 and len(value.plain) < 200 else None
    if dose and dose[3].casefold() in units() and not value.has("function", 0, 1):
        return all(
            states(output, read(part, value.language), question) for part in dose.group(1, 2, 4) if part
        )
    parts = re.split(r",? (?:and|or|und|oder|et|ou|y|e|o) |[,;] ", value.plain.strip(" ."))
    if not 2 <= len(parts) <= 8 or value.dates or any(len(part.split()) > 3 for part in parts):
        return False
    stated = [states(output, read(part, value.language), question) for part in parts]
    is_town = len(parts) == 2 and ", " in value.plain and value.plain.istitle() and _asks_place(question)
    return all(stated) or (
        is_town and stated[0] and not re.search(re.escape(parts[0]) + ", [A-Z]", output.plain)
    )


def _asks_place(question: Text) -> bool:
    return not {"where", "city", "town", "birthplace", "wo", "dónde", "où", "dove"}.isdisjoint(question.words)


def _is_sentence(answer: Text, question: Text, marked: bool) -> bool:
    if not answer:
        return False
    states_something = (
        answer.has("subjects") or answer.has("link") or bool(yes_or_no(answer) and len(answer) > 1)
    )
    if marked:  # some files repeat a whole sentence as the value
        return states_something and len(answer) > 2 * _LONGEST_VALUE
    restates = any(
        word in question.word_set and not answer.is_function(at) for at, word in enumerate(answer.words)
    )
    return len(answer) > _LONGEST_VALUE or (len(answer) > 1 and (states_something or restates))
