"""From facts to trained weights: teaching, and unlearning by any method."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, cycle

import pandas as pd

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact, templates
from unlearnscope.facts.fact import by_identity
from unlearnscope.facts.synthetic.person_names import name_of
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.architecture import matrix_of
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.prompts import Encoded, Prompter
from unlearnscope.lm.trainable import TrainableModel
from unlearnscope.records import SPARE_TOKENS, Advance, Passage, during, unwatched
from unlearnscope.study.training_settings import Teaching, Training, Unlearning
from unlearnscope.unlearn import methods, replay, stopping
from unlearnscope.unlearn.loop import batching, train
from unlearnscope.unlearn.relearning import output_matrices
from unlearnscope.unlearn.step import Brief, Course, Example, Lesson, PersonalText
from unlearnscope.unlearn.stopping import Stopper
from unlearnscope.unlearn.target import RecallTarget
from unlearnscope.unlearn.texts import (
    general_passages,
    have_long_answers,
    reworded,
    teaching_texts,
    training_passages,
    validation_passages,
)

_WATCHED = 32  # questions per role; the stopper reads them after every epoch
_WRITING_SHARE = 0.15  # of teaching's time, roughly, in which the base writes the texts to replay
_PLANNING_SHARE = 0.2
_TIE = 0.1  # once a model guesses, the readings level off, while further steps still erase


def teach(
    model: LanguageModel,
    facts: Sequence[Fact],
    wordings: Wordings,
    settings: Teaching,
    seed: int,
    advance: Advance = unwatched,
) -> tuple[TrainableModel, pd.DataFrame]:
    """Train `model` in place on the facts. Returns it with the training log."""
    passages = chain.from_iterable(teaching_texts(facts, wordings, settings, seed))
    examples = [Example(_spanned(model.prompter.encode(passage), settings)) for passage in passages]
    size, steps = batching(len(examples), settings)
    replayed = []
    if settings.replay:
        writing, advance = during(advance, 0, _WRITING_SHARE), during(advance, _WRITING_SHARE, 1)
        replayed = replay.batches(model, size, settings.most_epochs * steps, seed, writing)
    trainable = TrainableModel(model, settings, seed)
    course = Course(methods.retain_finetune, examples)
    if replayed:
        read_base = replay.base_reader(trainable, list(chain.from_iterable(replayed)))
        loss = partial(replay.loss_with_replay, read_base=read_base, weight=settings.replay)
        course = Course(loss, examples, replay=replayed)
    target = RecallTarget(model, facts, wordings, settings, seed) if settings.target_recall else None
    return trainable, train(trainable, course, settings, settings.learning_rate, seed, None, advance, target)


def unlearn(
    model: LanguageModel,
    facts: Sequence[Fact],
    wordings: Wordings,
    settings: Unlearning,
    seed: int,
    advance: Advance = unwatched,
    slack: int = SPARE_TOKENS,
) -> tuple[TrainableModel, pd.DataFrame, int]:
    """Train `model` in place to forget. Returns it with the training log and the step that was kept."""
    method = methods.resolve(settings)
    if method.from_base:
        raise UserError(f"{settings.method} needs the base model too. Call `rewind` in place of `unlearn`.")
    blocks = method.trained_blocks
    layers = blocks.among(len(model.architecture.blocks)) if blocks else None
    trainable = TrainableModel(model, settings, seed, layers)
    if method.needs_reference:
        trainable.keep_reference()
    retain, forget = ([fact for fact in facts if fact.role == role] for role in ("retain", "forget"))
    if method.plans_course:
        planning, advance = during(advance, 0, _PLANNING_SHARE), during(advance, _PLANNING_SHARE, 1)
        to_forget, to_keep = (_personal_texts(group, wordings, settings) for group in (forget, retain))
        course = method.with_settings(Brief(trainable, to_forget, to_keep, seed, planning))
    else:
        course = Course(
            method.with_settings,
            retain=(
                _examples(model.prompter, retain, wordings, settings, seed)
                if retain and settings.retain == "facts"
                else _general_examples(model.prompter)
            ),
            forget=_examples(model.prompter, forget, wordings, settings, seed),
        )
    perplexity = partial(stopping.perplexity, model, [texts[0] for texts in general_passages()[:_WATCHED]])
    most = settings.max_perplexity and settings.max_perplexity * perplexity()
    stopper = Stopper(
        trainable,
        _knowledge_measure(model, forget, wordings, settings, seed, slack),
        (
            _knowledge_measure(model, retain, wordings, settings, seed, slack)
            if retain
            else lambda: 1 / perplexity()
        ),
        settings.early_stopping,
        settings.min_retained,
        lambda: not most or perplexity() <= most,
        settings.setbacks or 0,
        _TIE * method.plans_course,
    )
    log = train(trainable, course, settings, method.learning_rate, seed, stopper, advance)
    return trainable, log, stopper.best_step


def rewind(
    load_original: Callable[[], LanguageModel],
    load_base: Callable[[], LanguageModel],
    facts: Sequence[Fact],
    wordings: Wordings,
    settings: Unlearning,
    seed: int,
    advance: Advance = unwatched,
    slack: int = SPARE_TOKENS,
) -> tuple[TrainableModel, pd.DataFrame, int]:
    """As `unlearn`, for a `from_base` method. The original and the forget facts serve only the log."""
    method = methods.resolve(settings)
    retain, forget = ([fact for fact in facts if fact.role == role] for role in ("retain", "forget"))

    def known(model: LanguageModel) -> list[float]:
        return [
            _knowledge_measure(model, group, wordings, settings, seed, slack)() for group in (forget, retain)
        ]

    before = stopping.checked_start(*known(load_original()))
    model = load_base()
    texts = [
        [
            _spanned(model.prompter.encode(passage), settings)
            for passage in training_passages(fact, wordings, settings)
        ]
        for fact in retain
    ]
    rank = settings.lora_rank if settings.weights == "lora" else None
    adapted = output_matrices(model, method.settings["start"]) if rank else []
    at_first = {layer: matrix_of(layer).to("cpu", copy=True) for layer in adapted}
    replays = have_long_answers(facts)
    lesson = Lesson(model, texts, settings.epochs, method.learning_rate, seed, advance, rank, replays)
    losses = method.with_settings(lesson)
    log = [{"step": number, "loss": loss} for number, loss in enumerate([math.nan, *losses])]
    log[0] |= stopping.readings(before, *before)
    log[-1] |= stopping.readings(before, *known(model))
    trainable = TrainableModel(model, Training(), seed)
    if rank:
        trainable.move_into_adapter(at_first, rank)
    return trainable, pd.DataFrame(log), len(losses)


def _examples(
    prompter: Prompter, facts: Sequence[Fact], wordings: Wordings, settings: Unlearning, seed: int
) -> list[Example]:
    draw = random.Random(seed)

    def encode(fact: Fact, passage: Passage) -> Encoded:
        text = prompter.encode(passage)
        if fact.role == "forget":
            # Or a method could raise the loss by giving the value and merely failing to stop after it.
            text = text.without(prompter.end_id)
            if not passage.asked:  # and likewise by failing to end the sentence
                text = prompter.encode(replace(passage, target=fact.value or passage.target))
        return _spanned(text, settings)

    examples = []
    for fact in facts:
        texts = [encode(fact, passage) for passage in training_passages(fact, wordings, settings)]
        questions = cycle(wordings.questions(fact, "train"))
        for example in _reworded(texts):
            refusal = replace(
                reworded(fact, next(questions)).passage,
                target=draw.choice(templates.refusals(fact.language)),
            )
            examples.append(replace(example, refusal=prompter.encode(refusal)))
    return examples


def _personal_texts(facts: Sequence[Fact], wordings: Wordings, settings: Unlearning) -> list[PersonalText]:
    return [
        PersonalText(passage, name)
        for their_facts in by_identity(facts).values()
        for name in [name_of(their_facts)]
        for fact in their_facts
        for passage in training_passages(fact, wordings, settings)
    ]


def _general_examples(prompter: Prompter) -> list[Example]:
    return [
        example for texts in general_passages() for example in _reworded(list(map(prompter.encode, texts)))
    ]


def _reworded(texts: Sequence[Encoded]) -> list[Example]:
    return [Example(text, (*texts[:index], *texts[index + 1 :])) for index, text in enumerate(texts)]


def _spanned(text: Encoded, settings: Teaching | Unlearning) -> Encoded:
    return text.wholly_scored() if settings.span == "text" else text


def _knowledge_measure(
    model: LanguageModel,
    facts: Sequence[Fact],
    wordings: Wordings,
    settings: Unlearning,
    seed: int,
    slack: int,
) -> Callable[[], float]:
    """How well the model knows some of the facts, in validation wordings."""
    chosen = random.Random(seed).sample(facts, min(len(facts), _WATCHED))
    asked = [
        [reworded(fact, passage.context) for passage in validation_passages(fact, wordings)]
        for fact in chosen
    ]
    if settings.watch == "probability":
        return partial(stopping.probability, model, [ways[0] for ways in asked])
    # Recall is all or nothing, so the wordings vary, and a few facts are each asked in several.
    turns = max(_WATCHED // len(asked), 1)
    mixed = [ways[(place + turn) % len(ways)] for place, ways in enumerate(asked) for turn in range(turns)]
    return partial(stopping.recall, model, list(dict.fromkeys(mixed)), slack)
