"""Recall with some heads silenced, beside recall with as many others silenced. It runs on request."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from unlearnscope.errors import UserError
from unlearnscope.records import Advance
from unlearnscope.stages import trace
from unlearnscope.stages.answers import put_questions
from unlearnscope.stages.facts import contents
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task

Head = tuple[int, int]  # layer, head
RANDOM_KNOCKOUTS = 3


@dataclass(frozen=True)
class Knockout:
    chosen: Sequence[Head]
    random: Sequence[Sequence[Head]]
    answers: pd.DataFrame  # its probe is "chosen" or "random"


def knockout_slot(heads: Sequence[Head]) -> str:
    return "knockout/" + ",".join(f"{layer}.{head}" for layer, head in sorted(set(map(tuple, heads))))


def knockout(run: RunningStudy, checkpoint: str, heads: Sequence[Head]) -> Stage:
    facts, seed, slack = run.asked_facts, run.study.seed, run.study.audit.spare_tokens
    layers, per_layer = trace.shape(run.results, checkpoint)
    chosen = sorted({(layer, head) for layer, head in heads})
    every = trace.heads(run.results, checkpoint)
    others = [head for head in every if head not in chosen]
    if not chosen or len(chosen) + len(others) != len(every) or len(chosen) > len(others):
        among = f"{len({layer for layer, _ in every})} layers of {per_layer}"
        raise UserError(f"Choose between one and half of the heads, among {among}.")
    if not run.results.has_answers:
        raise UserError("Knocking out heads measures recall, and these facts have no answers.")
    draw = random.Random(seed)
    trials = [chosen, *(sorted(draw.sample(others, len(chosen))) for _ in range(RANDOM_KNOCKOUTS))]

    def compute(advance: Advance) -> Knockout:
        import torch

        model, tables = run.model(checkpoint), []
        for number, silenced in enumerate(trials):
            gates = torch.ones(1, layers, per_layer)
            gates[0, *torch.tensor(silenced).T] = 0
            with model.gated(gates):
                asked = put_questions(
                    model, facts, range(len(facts)), "random" if number else "chosen", slack=slack
                )
            tables.append(asked.answers.assign(wording=max(number - 1, 0)))
            advance((number + 1) / len(trials))
        return Knockout(chosen, trials[1:], pd.concat(tables))

    inputs = {"model": run.signature(checkpoint), "facts": contents(facts), "heads": trials, "slack": slack}
    return KNOCKOUT.stage(inputs, compute)


def knockout_task(run: RunningStudy, checkpoint: str, heads: Sequence[Head]) -> Task:
    make = partial(knockout, run, checkpoint, heads)
    return Task(checkpoint, knockout_slot(heads), f"Knocking out heads in {checkpoint}", 1, make)


KNOCKOUT = Kind("knockout", version=3, result=Knockout)
