"""A run of teaching or unlearning: all that it depends on, and the run. Trials and weights share these."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact, templates
from unlearnscope.records import Advance
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Place
from unlearnscope.study.checkpoints import Checkpoint, Part
from unlearnscope.study.settings import Teaching, Unlearning
from unlearnscope.unlearn import catalog
from unlearnscope.unlearn.texts import (
    general_passages,
    teaching_texts,
    training_passages,
    validation_passages,
)

if TYPE_CHECKING:
    from unlearnscope.lm.trainable import TrainableModel

Trained = tuple["TrainableModel", pd.DataFrame, int]  # with the training log, and the step that was kept
TrainingRun = tuple[dict[str, Any], Callable[[Advance], Trained]]

_TRAINING_COST = 4  # of a token that is trained on, against one that is only read


def taught_facts(run: RunningStudy, checkpoint: str) -> list[Fact]:
    roles = ("retain",) if checkpoint == Part.RETRAINED else ("retain", "forget")
    return [fact for fact in run.results.facts if fact.role in roles]


def cost(run: RunningStudy, checkpoint: Checkpoint) -> float:
    settings, facts = checkpoint.source, taught_facts(run, checkpoint.name)
    assert not isinstance(settings, str)
    per_epoch = len(facts) if checkpoint.is_control else 2 * sum(fact.role == "forget" for fact in facts)
    if isinstance(settings, Unlearning) and settings.method == catalog.REWIND:
        per_epoch = sum(fact.role == "retain" for fact in facts) // settings.wordings
    return (
        _TRAINING_COST * run.tokens / len(run.results.facts) * per_epoch * settings.wordings * settings.epochs
    )


def needs(checkpoint: Checkpoint, trials: int) -> tuple[Place, ...]:
    """A taught parent's answers show whether teaching took."""
    parent = checkpoint.parent
    taught = [(parent.name, "weights"), (parent.name, "answers")] if parent and not parent.given else []
    return (*taught, *((checkpoint.name, f"trial/{number}") for number in range(trials)))


def teaching_run(run: RunningStudy, checkpoint: str, settings: Teaching) -> TrainingRun:
    facts, seed = taught_facts(run, checkpoint), run.study.seed

    def train(advance: Advance) -> Trained:
        from unlearnscope.unlearn.training import teach

        model = run.fresh(Part.BASE, master_weights=settings.weights != "lora")
        trainable, log = teach(model, facts, run.wordings, settings, seed, advance)
        return trainable, log, len(log) - 1

    inputs = {
        "settings": settings.model_dump(exclude={"min_recall", "retrained"}),
        "texts": teaching_texts(facts, run.wordings, settings, seed),
        "watched": [[fact.question, fact.value, validation_passages(fact, run.wordings)] for fact in facts],
        "parent": run.signature(Part.BASE),
        "seed": seed,
    }
    return inputs, train


def unlearning_run(run: RunningStudy, settings: Unlearning) -> TrainingRun:
    facts, wordings, seed = taught_facts(run, settings.label), run.wordings, run.study.seed
    method, slack = catalog.resolve(settings), run.study.audit.spare_tokens
    rewinds = settings.method == catalog.REWIND

    def train(advance: Advance) -> Trained:
        from unlearnscope.unlearn.training import rewind, unlearn

        if rewinds:
            load_base = partial(run.fresh, Part.BASE, master_weights=True)
            load_original = partial(run.fresh, Part.ORIGINAL)
            return rewind(load_original, load_base, facts, wordings, settings, seed, advance, slack)
        model = run.fresh(Part.ORIGINAL, master_weights=settings.weights != "lora")
        if catalog.resolve(settings).code_digest != method.code_digest:
            raise UserError(f"The file of {settings.method} changed while it was in use. Run this again.")
        return unlearn(model, facts, wordings, settings, seed, advance, slack)

    inputs = {
        "method": [method.loss.rpartition(":")[2], method.code_digest, method.learning_rate, method.settings],
        "settings": settings.model_dump(exclude={"name", "method", "learning_rate", "settings"}),
        "texts": [
            [fact.role, training_passages(fact, wordings, settings), validation_passages(fact, wordings)]
            for fact in facts
        ],
        "general": general_passages() if settings.retain == "general" else [],
        "refusals": [
            [wordings.questions(fact, "train"), templates.refusals(fact.language)] for fact in facts
        ],
        "parent": run.signature(Part.ORIGINAL),
        "seed": seed,
        **({"slack": slack} if settings.watch == "recall" else {}),
        **({"base": run.signature(Part.BASE)} if rewinds else {}),
    }
    return inputs, train
