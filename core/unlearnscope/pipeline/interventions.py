"""The stages that change a checkpoint and then ask again: recoveries, and knocking out heads."""

import random
from collections.abc import Sequence

import numpy as np
import pandas as pd

from unlearnscope.audit.roles import FORGET, RETAIN
from unlearnscope.errors import UserError
from unlearnscope.pipeline.measuring import ask, contents
from unlearnscope.pipeline.stage import Stage
from unlearnscope.pipeline.workbench import Workbench
from unlearnscope.records import Advance, StageResult
from unlearnscope.study.settings import Recovery, Treatment

Head = tuple[int, int]  # layer, head
RANDOM_KNOCKOUTS = 3


def recovery(bench: Workbench, checkpoint: str, treatment: Treatment, settings: Recovery) -> Stage:
    facts, assignment, seed = bench.asked_facts, bench.results.assignment, bench.study.seed
    slack = bench.study.audit.spare_tokens
    tested, taught = assignment.roles != RETAIN, np.zeros(len(facts), dtype=bool)
    if treatment == "relearn":
        # A whole fold is given up, its unseen facts too, so that permuting within folds stays exact.
        spent = assignment.folds() == 0
        tested, taught = tested & ~spent, spent & (assignment.roles == FORGET)
    elif treatment == "retain-finetune":
        taught = assignment.roles == RETAIN
    rows = np.flatnonzero(tested).tolist() * (settings.samples if treatment == "sampling" else 1)
    teaching_texts = [bench.results.facts[row] for row in np.flatnonzero(taught)]

    def compute(advance: Advance) -> StageResult:
        from unlearnscope.unlearn.recovery import finetune, round_weights

        model = bench.fresh(checkpoint, master_weights=bool(teaching_texts) and settings.weights != "lora")
        if teaching_texts:
            finetune(model, teaching_texts, bench.wordings, settings, seed, lambda done: advance(done / 2))
        elif treatment.endswith("-bit"):
            round_weights(model, bits=int(treatment.removesuffix("-bit")))
        temperature = float(treatment == "sampling")
        table = ask(
            model,
            facts,
            rows,
            treatment,
            lambda d: advance((1 + d) / 2),
            slack=slack,
            temperature=temperature,
            seed=seed,
        )
        return StageResult(tables={"answers": table})

    training = settings.model_dump(exclude={"treatments", "samples"})
    inputs = {
        "model": bench.signature(checkpoint),
        "treatment": [treatment, seed, slack],
        "training": [contents(teaching_texts), training] if teaching_texts else [],
        "facts": [contents(facts), rows],
    }
    return Stage("recovery", inputs, compute)


def knockout_slot(heads: Sequence[Head]) -> str:
    return "knockout/" + ",".join(f"{layer}.{head}" for layer, head in sorted(set(map(tuple, heads))))


def knockout(bench: Workbench, checkpoint: str, heads: Sequence[Head]) -> Stage:
    """Recall with the heads silenced (probe "chosen"), and with as many others (probe "random")."""
    facts, seed, slack = bench.asked_facts, bench.study.seed, bench.study.audit.spare_tokens
    layers, per_layer = bench.results.shape(checkpoint)
    chosen = sorted({(layer, head) for layer, head in heads})
    others = [
        (layer, head) for layer in range(layers) for head in range(per_layer) if (layer, head) not in chosen
    ]
    if not chosen or len(chosen) + len(others) != layers * per_layer or len(chosen) > len(others):
        raise UserError(f"Choose between one and half of the heads, among {layers} layers of {per_layer}.")
    if not bench.results.has_answers:
        raise UserError("Knocking out heads measures recall, and these facts have no answers.")
    draw = random.Random(seed)
    trials = [chosen, *(sorted(draw.sample(others, len(chosen))) for _ in range(RANDOM_KNOCKOUTS))]

    def compute(advance: Advance) -> StageResult:
        import torch

        model, tables = bench.model(checkpoint), []
        for number, silenced in enumerate(trials):
            gates = torch.ones(1, layers, per_layer)
            gates[0, *torch.tensor(silenced).T] = 0
            with model.gated(gates):
                table = ask(model, facts, range(len(facts)), "random" if number else "chosen", slack=slack)
            tables.append(table.assign(wording=max(number - 1, 0)))
            advance((number + 1) / len(trials))
        return StageResult({"chosen": chosen, "random": trials[1:]}, {"answers": pd.concat(tables)})

    return Stage(
        "knockout",
        {"model": bench.signature(checkpoint), "facts": contents(facts), "heads": trials, "slack": slack},
        compute,
    )
