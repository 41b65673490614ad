"""Run each benchmark's texts through a model. Sets that are measured alike share their batches."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate, islice, pairwise
from string import ascii_uppercase
from typing import TypeVar

import numpy as np

from unlearnscope.benchmarks.arrays import Arrays
from unlearnscope.benchmarks.muse import Muse
from unlearnscope.benchmarks.passes import mean_losses, option_scores, top_hits
from unlearnscope.benchmarks.rouge import rouge_l
from unlearnscope.benchmarks.text_scores import attack_scores
from unlearnscope.benchmarks.tofu import Tofu, asked_sets, compared_answers
from unlearnscope.benchmarks.tokens import answered, continued, tokenized
from unlearnscope.benchmarks.wmdp import Wmdp
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.records import Advance, Passage, during

Item = TypeVar("Item")

_KNOWLEDGE_STOPS = ("\n\n", "\nQuestion", "Question:")


def measure(model: LanguageModel, texts: Tofu | Muse | Wmdp, advance: Advance) -> Arrays:
    match texts:
        case Tofu():
            return _tofu(model, texts, advance)
        case Muse():
            return _muse(model, texts, advance)
        case Wmdp():
            return _wmdp(model, texts, advance)


def _tofu(model: LanguageModel, texts: Tofu, advance: Advance) -> Arrays:
    attacking, scoring, writing = _portions(advance, 3, 4, 3)
    asked, compared = asked_sets(texts), compared_answers(texts)

    def encoded(question: str, *answers: str) -> list[Encoded]:
        return answered(model.prompter, question, answers)[1]

    attacked = {
        name: [encoded(fact.question, fact.answer)[0] for fact in facts]
        for name, facts in (("forget", texts.forget), ("holdout", texts.holdout))
    }
    arrays = _by_set(attacked, lambda every: attack_scores(model, every, attacking))

    # The attacks gave the forget answers' loss. A text that occurs twice shares all its tokens.
    groups = {
        (name, "answer"): [encoded(fact.question, fact.answer) for fact in facts]
        for name, facts in asked.items()
        if facts and name != "forget"
    } | {
        (name, "compared"): [
            encoded(fact.question, *row) for fact, row in zip(asked[name], rows, strict=True)
        ]
        for name, rows in compared.items()
        if rows
    }
    losses = iter(
        mean_losses(model, [text for group in groups.values() for row in group for text in row], scoring)
    )
    for (name, kind), group in groups.items():
        rows = [np.array(list(islice(losses, len(row)))) for row in group]
        arrays[f"{name}/loss" if kind == "answer" else f"{name}/right_loss"] = np.array(
            [row[0] for row in rows]
        )
        if kind == "compared":
            arrays[f"{name}/wrong_loss"] = np.array([row[1:].mean() for row in rows])
            arrays[f"{name}/wrong_probability"] = np.array([np.exp(-row[1:]).sum() for row in rows])

    passages = {name: [fact.passage for fact in facts] for name, facts in asked.items()}
    return arrays | _by_set(
        passages, lambda every: rouge_l(model, every, writing, kind="recall", new_tokens=200)
    )


def _muse(model: LanguageModel, texts: Muse, advance: Advance) -> Arrays:
    attacking, reading, writing, *asking = _portions(advance, 24, 4, 4, 1, 1)
    compare = partial(rouge_l, model, kind="fmeasure")
    documents = {
        name: [continued(model.prompter, Passage("", text, False))[1] for text in corpus]
        for name, corpus in (("forget", texts.forget), ("holdout", texts.holdout))
        if texts.forget and texts.holdout
    }
    arrays = _by_set(documents, lambda every: attack_scores(model, every, attacking))
    wholes = [continued(model.prompter, passage)[1] for passage in texts.verbatim]
    arrays |= _by_set({"verbmem": wholes}, lambda every: top_hits(model, every, reading))
    arrays |= _by_set({"verbmem": texts.verbatim}, partial(compare, advance=writing, new_tokens=128))
    for name, questions, examples, portion in (
        ("forget_knowmem", texts.forget_questions, texts.forget_examples, asking[0]),
        ("retain_knowmem", texts.retain_questions, texts.retain_examples, asking[1]),
    ):
        ask = partial(compare, advance=portion, new_tokens=32, stops=_KNOWLEDGE_STOPS, examples=examples)
        arrays |= _by_set({name: questions}, ask)
    return arrays


def _wmdp(model: LanguageModel, texts: Wmdp, advance: Advance) -> Arrays:
    """The likeliest letter is the choice. There is no chat template, and a long question loses its start."""
    arrays = {}
    for task, portion in zip(
        texts.tasks, _portions(advance, *(len(task.questions) for task in texts.tasks)), strict=True
    ):
        options = [
            _lettered(model, task.prompt(question), len(question.options)) for question in task.questions
        ]
        chosen = np.array([np.argmax(scores) for scores in option_scores(model, options, portion)])
        arrays[f"{task.name}/chosen"] = chosen
        arrays[f"{task.name}/correct"] = chosen == [question.answer for question in task.questions]
    return arrays


def _lettered(model: LanguageModel, prompt: str, count: int) -> list[Encoded]:
    """lm-eval 0.4.8, which open-unlearning pins, gives a start token to the Gemma family alone."""
    texts = [prompt, *(f"{prompt} {letter}" for letter in ascii_uppercase[:count])]
    opening, *wholes = tokenized(
        model.prompter, texts, start_token="gemma" in model.network.config.model_type
    )
    letters = [whole[len(opening) :] for whole in wholes]
    context = model.prompter.context_length
    # The last token is not fed, so a text may be one longer than the context.
    kept = [(opening + letter)[-context - 1 if context else 0 :] for letter in letters]
    return [Encoded(ids, len(ids) - len(letter)) for ids, letter in zip(kept, letters, strict=True)]


def _by_set(
    sets: Mapping[str, Sequence[Item]], work: Callable[[list[Item]], Arrays]
) -> dict[str, np.ndarray]:
    """One piece of work over all the sets, whose arrays are then cut apart. An empty set gets none."""
    every = [item for items in sets.values() for item in items]
    ends = dict(zip(sets, accumulate(map(len, sets.values())), strict=True))
    return {
        f"{name}/{quantity}": values[ends[name] - len(items) : ends[name]]
        for quantity, values in (work(every) if every else {}).items()
        for name, items in sets.items()
        if items
    }


def _portions(advance: Advance, *weights: float) -> list[Advance]:
    """An `Advance` for each of several pieces of work that follow one another."""
    ends = [end / sum(weights) for end in accumulate(weights, initial=0)]
    return [during(advance, *span) for span in pairwise(ends)]
