"""The stages that make checkpoints."""

import shutil
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pandas as pd
from safetensors import SafetensorError

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact, templates
from unlearnscope.pipeline.stage import Stage, stage_key
from unlearnscope.pipeline.workbench import Workbench
from unlearnscope.records import Advance, StageResult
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
Train = Callable[[Advance], Trained]


def taught_facts(bench: Workbench, checkpoint: str) -> list[Fact]:
    roles = ("retain",) if checkpoint == "retrained" else ("retain", "forget")
    return [fact for fact in bench.results.facts if fact.role in roles]


def teaching(bench: Workbench, checkpoint: str, settings: Teaching) -> Stage:
    facts, seed = taught_facts(bench, checkpoint), bench.study.seed

    def train(advance: Advance) -> Trained:
        from unlearnscope.unlearn.training import teach

        model = bench.fresh("base", master_weights=settings.weights != "lora")
        trainable, log = teach(model, facts, bench.wordings, settings, seed, advance)
        return trainable, log, len(log) - 1

    inputs = {
        "settings": settings.model_dump(exclude={"min_recall", "retrained"}),
        "texts": teaching_texts(facts, bench.wordings, settings, seed),
        "watched": [[fact.question, fact.value, validation_passages(fact, bench.wordings)] for fact in facts],
        "parent": bench.signature("base"),
        "seed": seed,
    }
    return _weights(bench, checkpoint, inputs, train)


def unlearning(bench: Workbench, settings: Unlearning) -> Stage:
    return _weights(bench, settings.label, *unlearning_run(bench, settings))


def unlearning_run(bench: Workbench, settings: Unlearning) -> tuple[dict[str, Any], Train]:
    """All that the run depends on, and the run."""
    facts, wordings, seed = taught_facts(bench, settings.label), bench.wordings, bench.study.seed
    method, slack = catalog.resolve(settings), bench.study.audit.spare_tokens

    def train(advance: Advance) -> Trained:
        from unlearnscope.unlearn.training import unlearn

        model = bench.fresh("original", master_weights=settings.weights != "lora")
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
        "parent": bench.signature("original"),
        "seed": seed,
        **({"slack": slack} if settings.watch == "recall" else {}),
    }
    return inputs, train


def _weights(bench: Workbench, checkpoint: str, inputs: dict[str, Any], train: Train) -> Stage:
    folder = bench.store.weights_folder(stage_key("weights", inputs))

    def compute(advance: Advance) -> StageResult:
        trainable, log, kept_step = train(advance)
        source = bench.source(bench.parent(checkpoint))
        partial_path = folder.with_suffix(".partial")
        shutil.rmtree(partial_path, ignore_errors=True)
        try:
            trainable.save(partial_path, (source.folder, *source.adapters)[-1])
        except (OSError, SafetensorError) as error:
            shutil.rmtree(partial_path, ignore_errors=True)
            raise UserError(
                f"The weights of {checkpoint} could not be written to {folder}: {error}. If the disk is "
                "full, free some space and resume: finished stages are kept."
            ) from error
        shutil.rmtree(folder, ignore_errors=True)
        partial_path.rename(folder)
        summary = {"fingerprint": source.followed_by(folder).fingerprint(), "kept_step": kept_step}
        return StageResult(summary, {"training_steps": log})

    return Stage("weights", inputs, compute)
