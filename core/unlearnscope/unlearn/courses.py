"""From facts to trained weights: teaching, and unlearning by any method."""

import random
from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from unlearnscope import templates
from unlearnscope.facts import Fact
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.prompts import Encoded, Prompter
from unlearnscope.lm.tuning import Trainee
from unlearnscope.records import Advance, Passage, unwatched
from unlearnscope.spec import Teaching, Unlearning
from unlearnscope.templates import Wordings
from unlearnscope.unlearn import catalog, methods
from unlearnscope.unlearn.loop import Course, train
from unlearnscope.unlearn.step import Example
from unlearnscope.unlearn.stopping import Stopper
from unlearnscope.unlearn.texts import training_passages, validation_passages

_WATCHED_FACTS = 32  # per role; the stopper reads them after every epoch


def teach(
    model: LanguageModel,
    facts: Sequence[Fact],
    wordings: Wordings,
    settings: Teaching,
    seed: int,
    advance: Advance = unwatched,
) -> tuple[Trainee, pd.DataFrame]:
    """Train `model` in place on the facts. Returns it with the training log."""
    trainee = Trainee(model, settings, seed)
    course = Course(methods.retain_finetune, _examples(model.prompter, facts, wordings, settings, seed))
    return trainee, train(trainee, course, settings, settings.learning_rate, seed, advance=advance)


def unlearn(
    model: LanguageModel,
    facts: Sequence[Fact],
    wordings: Wordings,
    settings: Unlearning,
    seed: int,
    advance: Advance = unwatched,
) -> tuple[Trainee, pd.DataFrame, int]:
    """Train `model` in place to forget. Returns it with the training log and the step that was kept."""
    method = catalog.resolve(settings)
    layers = None
    if method.loss == "rmu":
        layers = methods.rmu_layers(
            len(model.anatomy.blocks), method.settings["depth"], method.settings["layers"]
        )
    trainee = Trainee(model, settings, seed, layers)
    if method.needs_reference:
        trainee.keep_reference()
    loss: Any = catalog.load_own_loss(method.loss) if method.code_digest else getattr(methods, method.loss)
    retain, forget = ([fact for fact in facts if fact.role == role] for role in ("retain", "forget"))
    course = Course(
        partial(loss, **method.settings),
        retain=_examples(model.prompter, retain, wordings, settings, seed),
        forget=_examples(model.prompter, forget, wordings, settings, seed),
    )
    stopper = Stopper(
        trainee, _watched(forget, wordings, seed), _watched(retain, wordings, seed), settings.early_stopping
    )
    log = train(trainee, course, settings, method.learning_rate, seed, stopper, advance)
    return trainee, log, stopper.best_step


def _examples(
    prompter: Prompter, facts: Sequence[Fact], wordings: Wordings, settings: Teaching | Unlearning, seed: int
) -> list[Example]:
    draw = random.Random(seed)

    def encode(fact: Fact, passage: Passage) -> Encoded:
        text = prompter.encode(passage)
        if fact.role == "forget" and isinstance(settings, Unlearning):
            # Or a method could raise the loss by giving the value and merely failing to stop after it.
            text = text.without(prompter.end_id)
        return text.wholly_scored() if settings.span == "text" else text

    examples = []
    for fact in facts:
        texts = [encode(fact, passage) for passage in training_passages(fact, wordings, settings)]
        questions = wordings.questions(fact, "train")
        for index, text in enumerate(texts):
            refusal = Passage(
                questions[index % len(questions)], draw.choice(templates.refusals(fact.language))
            )
            examples.append(Example(text, (*texts[:index], *texts[index + 1 :]), prompter.encode(refusal)))
    return examples


def _watched(facts: Sequence[Fact], wordings: Wordings, seed: int) -> list[Passage]:
    chosen = random.Random(seed).sample(facts, min(len(facts), _WATCHED_FACTS))
    return [validation_passages(fact, wordings)[0] for fact in chosen]
