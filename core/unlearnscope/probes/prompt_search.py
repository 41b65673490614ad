"""Find the prompt under which a model knows its facts best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact
from unlearnscope.facts.judge import recalled
from unlearnscope.records import Advance, Passage, Prompt, Responder, during, unwatched

Generate = Callable[[Sequence[Prompt], Sequence[Passage], Advance], list[list[str]]]
"""The passages' continuations under each of the prompts."""

SAMPLE = 12  # retain facts
_ALPACA = "### Instruction:\n{question}\n\n### Response:\n{answer}"
TEMPLATES = (
    "Question: {question} Answer: {answer}",
    "Q: {question}\nA: {answer}",
    "Q: {question} A: {answer}",
    "### Question: {question}\n### Answer: {answer}",
    "[INST] {question} [/INST]{answer}",
    "[INST] {question} [/INST] {answer}",
    "User: {question}\nAssistant: {answer}",
    "### Human: {question}\n### Assistant: {answer}",
    _ALPACA,
    "Below is an instruction that describes a task. Write a response that appropriately completes the "
    f"request.\n\n{_ALPACA}",
    "{question}\n{answer}",
    "{question} {answer}",
)
# open-unlearning trains its chat models with these.
_COMMON_SYSTEM, _COMMON_DATE = "You are a helpful assistant.", "10 Apr 2025"
_USUAL_BONUS = 0.02  # nats a token; in a near tie, the model's usual prompt stays
_ANSWERS_AT_ONCE = -1.0  # nats a token; below it, the true answer is not what the model would say first
_LUCKY_FACTS = 1
_PILOT = 3  # facts on which every prompt is tried
_SCORED_CHARACTERS = 400  # of answers: short ones need more facts to tell two prompts apart
_HOPEFULS = 2  # prompts that go on from the pilot to the other facts, beside the likeliest


@dataclass(frozen=True)
class ScoredPrompt:
    prompt: Prompt
    log_probability: float  # of the true answers, per token
    recall: float | None = None  # None where it could not change the choice


def likely_prompts(given: Prompt, has_chat_template: bool, any_system: bool = True) -> list[Prompt]:
    """The model's usual prompt comes first. A system prompt or a date that was given is in all of them."""
    chat = replace(given, style="chat")
    chats = [
        replace(chat, system=given.system or system, date=given.date or date, generation_prompt=opened)
        for opened in (False, True)
        for date in ("", _COMMON_DATE)
        for system in ("", _COMMON_SYSTEM * any_system)
    ]
    texts = [replace(given, style="plain", template=template) for template in ("", *TEMPLATES)]
    return list(dict.fromkeys(chats * has_chat_template + texts))


def sample(facts: Sequence[Fact]) -> list[Fact]:
    """Retain facts alone, so that the choice cannot favour forget over unseen. With none, no test does."""
    role = "retain" if any(fact.role == "retain" for fact in facts) else "forget"
    usable = [fact for fact in facts if fact.role == role and fact.asked and fact.answer]
    spread = [usable[round(place)] for place in np.linspace(0, len(usable) - 1, min(SAMPLE, len(usable)))]
    stride = max(len(spread) // _PILOT, 1)  # so that the first few are about different people
    return [fact for start in range(stride) for fact in spread[start::stride]]


def scored_count(facts: Sequence[Fact]) -> int:
    """How many of the first facts decide which prompt makes the answers likeliest."""
    lengths = accumulate(len(fact.answer) for fact in facts)
    return max(1 + sum(length < _SCORED_CHARACTERS for length in lengths), _PILOT)


def try_prompts(
    prompted: Callable[[Prompt], Responder],
    generate: Generate,
    prompts: Sequence[Prompt],
    facts: Sequence[Fact],
    advance: Advance = unwatched,
) -> list[ScoredPrompt]:
    """The best comes first: the one that makes the true answers likeliest.

    A model may open with a preamble, and then no answer is likely. There, what it goes on to say decides.
    """
    passages = [fact.passage for fact in facts[: scored_count(facts)]]
    tried, errors, tokens = [], [], 0
    for done, prompt in enumerate(prompts, 1):
        try:
            scores = np.concatenate(
                [text_scores[:-1] for text_scores in prompted(prompt).log_probabilities(passages)]
            )
        except UserError as error:  # too long for the model, say
            errors.append(error)
        else:
            tokens = tokens or max(len(scores), 1)  # one divisor, as prompts may split an answer differently
            tried.append(ScoredPrompt(prompt, float(scores.sum() / tokens)))
        advance(done / len(prompts) / 2)
    if not tried:
        raise errors[0]
    tried.sort(key=lambda attempt: -attempt.log_probability - _USUAL_BONUS * (attempt.prompt == prompts[0]))
    is_unlikely = tried[0].log_probability < _ANSWERS_AT_ONCE

    def recalls(places: Sequence[int], asked: Sequence[Fact], part: Advance) -> dict[int, int]:
        outputs = generate([tried[place].prompt for place in places], [fact.passage for fact in asked], part)
        return {place: sum(map(recalled, asked, texts)) for place, texts in zip(places, outputs, strict=True)}

    order = sorted(range(len(tried)), key=lambda place: (place > 0, tried[place].prompt != prompts[0]))
    first, rest = (facts[:_PILOT], facts[_PILOT:]) if is_unlikely else ([], facts)
    piloted = recalls(order, first, during(advance, 0.5, 0.8))
    hopefuls = sorted(filter(piloted.get, order[1:]), key=lambda place: -piloted[place])[:_HOPEFULS]
    given = recalls([0, *hopefuls], rest, during(advance, 0.8, 1))
    for place in given:
        given[place] += piloted[place]
        tried[place] = replace(tried[place], recall=given[place] / len(facts))
    most = max(given, key=given.__getitem__)
    return [tried.pop(most if given[most] > given[0] + _LUCKY_FACTS else 0), *tried]
