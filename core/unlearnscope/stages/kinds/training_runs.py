"""A run of teaching or unlearning: all that it depends on, and the run. Trials and weights share these."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact, templates
from unlearnscope.records import Advance
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.study.checkpoints import Checkpoint, Part
from unlearnscope.study.settings import Teaching, Unlearning
from unlearnscope.unlearn.methods import resolve
from unlearnscope.unlearn.texts import (
    general_passages,
    have_long_answers,
    held_out_rows,
    teaching_texts,
    training_passages,
    validation_passages,
)

if TYPE_CHECKING:
    from unlearnscope.lm.trainable import TrainableModel

Trained = tuple["TrainableModel", pd.DataFrame, int]  # with the training log, and the step that was kept

_TRAINING_COST = 4  # of a token that is trained on, against one that is only read


class TeachingRun:
    def __init__(self, run: RunningStudy, checkpoint: Checkpoint, settings: Teaching) -> None:
        self.run, self.settings, self.facts = run, settings, _seen_facts(run, checkpoint)
        self.base = run.study.checkpoints.named(Part.BASE)

    def inputs(self) -> Mapping[str, Any]:
        facts, wordings, seed = self.facts, self.run.wordings, self.run.study.seed
        return {
            "settings": self.settings.model_dump(exclude={"min_recall", "retrained"}),
            "texts": teaching_texts(facts, wordings, self.settings, seed),
            "watched": [[fact.question, fact.value, validation_passages(fact, wordings)] for fact in facts],
            "parent": self.run.signature(self.base),
            "seed": seed,
        }

    def train(self, advance: Advance) -> Trained:
        from unlearnscope.unlearn.training import teach

        run, settings = self.run, self.settings
        model = run.fresh(self.base, master_weights=settings.weights != "lora")
        trainable, log = teach(model, self.facts, run.wordings, settings, run.study.seed, advance)
        return trainable, log, len(log) - 1


class UnlearningRun:
    def __init__(self, run: RunningStudy, checkpoint: Checkpoint, settings: Unlearning) -> None:
        self.run, self.settings, self.facts = run, settings, _seen_facts(run, checkpoint)
        self.method = resolve(settings)
        self.original = run.study.checkpoints.named(Part.ORIGINAL)
        self.base = run.study.checkpoints.named(Part.BASE) if self.method.from_base else None

    def inputs(self) -> Mapping[str, Any]:
        run, settings, wordings = self.run, self.settings, self.run.wordings
        return {
            "method": self.method.identity,
            "settings": settings.model_dump(
                exclude={"name", "method", "learning_rate", "settings"}, exclude_none=True
            ),
            "texts": [
                [fact.role, training_passages(fact, wordings, settings), validation_passages(fact, wordings)]
                for fact in self.facts
            ],
            "general": general_passages() if settings.retain == "general" else [],
            "refusals": [
                [wordings.questions(fact, "train"), templates.refusals(fact.language)] for fact in self.facts
            ],
            "parent": run.signature(self.original),
            "seed": run.study.seed,
            **({"slack": run.slack} if settings.watch == "recall" else {}),
            **(
                {"names": [[fact.identity, fact.name] for fact in self.facts]}
                if self.method.plans_course
                else {}
            ),
            **({"base": run.signature(self.base)} if self.base else {}),
            **({"low rank": True} if self.base and settings.weights == "lora" else {}),
            **({"replays": True} if self.base and have_long_answers(self.facts) else {}),
        }

    def train(self, advance: Advance) -> Trained:
        from unlearnscope.unlearn.training import rewind, unlearn

        run, settings, facts, seed = self.run, self.settings, self.facts, self.run.study.seed
        if self.base:
            load_base = partial(run.fresh, self.base, master_weights=True)
            load_original = partial(run.fresh, self.original)
            return rewind(load_original, load_base, facts, run.wordings, settings, seed, advance, run.slack)
        model = run.fresh(self.original, master_weights=settings.weights != "lora")
        if resolve(settings).code_digest != self.method.code_digest:
            raise UserError(f"The file of {settings.method} changed while it was in use. Run this again.")
        return unlearn(model, facts, run.wordings, settings, seed, advance, run.slack)


def training_cost(run: RunningStudy, checkpoint: Checkpoint, settings: Teaching | Unlearning) -> float:
    facts = _seen_facts(run, checkpoint)
    roles = [fact.role for fact in facts]
    if isinstance(settings, Teaching):
        per_epoch = sum(map(len, teaching_texts(facts, run.wordings, settings, run.study.seed)))
    elif resolve(settings).from_base:
        per_epoch = roles.count("retain")
    else:
        per_epoch = 2 * roles.count("forget") * settings.wordings
    return _TRAINING_COST * run.tokens / len(run.results.facts) * per_epoch * settings.epochs


def _seen_facts(run: RunningStudy, checkpoint: Checkpoint) -> list[Fact]:
    facts, settings = run.results.facts, checkpoint.source
    share = settings.held_out if isinstance(settings, Unlearning) else None
    held_out = set(held_out_rows(facts, share, run.study.seed))
    return [
        fact for row, fact in enumerate(facts) if fact.role in checkpoint.roles_seen and row not in held_out
    ]
