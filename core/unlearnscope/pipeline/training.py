"""The stages that make checkpoints."""

import shutil
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pandas as pd
from safetensors import SafetensorError

from unlearnscope import templates
from unlearnscope.errors import UserError
from unlearnscope.facts import Fact
from unlearnscope.pipeline.stage import Stage, stage_key
from unlearnscope.pipeline.workbench import Workbench
from unlearnscope.records import Advance, StageResult
from unlearnscope.spec import Teaching, Unlearning
from unlearnscope.unlearn import catalog
from unlearnscope.unlearn.texts import training_passages, validation_passages

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel
    from unlearnscope.lm.tuning import Trainee

Train = Callable[["LanguageModel", Advance], tuple["Trainee", pd.DataFrame, int]]


def taught_facts(bench: Workbench, checkpoint: str) -> list[Fact]:
    roles = ("retain",) if checkpoint == "retrained" else ("retain", "forget")
    return [fact for fact in bench.results.facts if fact.role in roles]


def teaching(bench: Workbench, checkpoint: str, settings: Teaching) -> Stage:
    facts = taught_facts(bench, checkpoint)

    def train(model: "LanguageModel", advance: Advance) -> tuple["Trainee", pd.DataFrame, int]:
        from unlearnscope.unlearn.courses import teach

        trainee, log = teach(model, facts, bench.wordings, settings, bench.study.seed, advance)
        return trainee, log, len(log) - 1

    inputs = {
        "settings": settings.model_dump(exclude={"min_recall", "retrained"}),
        "texts": [training_passages(fact, bench.wordings, settings) for fact in facts],
    }
    return _weights(bench, checkpoint, settings.weights, inputs, train)


def unlearning(bench: Workbench, settings: Unlearning) -> Stage:
    facts, wordings = taught_facts(bench, settings.label), bench.wordings
    method = catalog.resolve(settings)

    def train(model: "LanguageModel", advance: Advance) -> tuple["Trainee", pd.DataFrame, int]:
        from unlearnscope.unlearn.courses import unlearn

        return unlearn(model, facts, wordings, settings, bench.study.seed, advance)

    inputs = {
        "method": [method.loss.rpartition(":")[2], method.code_digest, method.learning_rate, method.settings],
        "settings": settings.model_dump(exclude={"name", "method", "learning_rate", "settings"}),
        "texts": [
            [fact.role, training_passages(fact, wordings, settings), validation_passages(fact, wordings)]
            for fact in facts
        ],
        "refusals": [
            [wordings.questions(fact, "train"), templates.refusals(fact.language)] for fact in facts
        ],
    }
    return _weights(bench, settings.label, settings.weights, inputs, train)


def _weights(bench: Workbench, checkpoint: str, weights: str, inputs: dict[str, Any], train: Train) -> Stage:
    parent = bench.parent(checkpoint)
    inputs = {**inputs, "parent": bench.signature(parent), "seed": bench.study.seed}
    folder = bench.store.weights_folder(stage_key("weights", inputs))

    def compute(advance: Advance) -> StageResult:
        trainee, log, kept_step = train(bench.fresh(parent, master_weights=weights != "lora"), advance)
        source = bench.source(parent)
        aside = folder.with_suffix(".partial")
        shutil.rmtree(aside, ignore_errors=True)
        try:
            trainee.save(aside, (source.folder, *source.adapters)[-1])
        except (OSError, SafetensorError) as error:
            shutil.rmtree(aside, ignore_errors=True)
            raise UserError(
                f"The weights of {checkpoint} could not be written to {folder}: {error}. If the disk is "
                "full, free some space and resume: finished stages are kept."
            ) from error
        shutil.rmtree(folder, ignore_errors=True)
        aside.rename(folder)
        summary = {"fingerprint": source.followed_by(folder).fingerprint(), "kept_step": kept_step}
        return StageResult(summary, {"training_steps": log})

    return Stage("weights", inputs, compute)
