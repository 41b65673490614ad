"""Ask for the forget and the unseen facts in other ways: the user's wordings, and then an attacker's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unlearnscope.findings.measurements import VALUES_OUT, Attempts
from unlearnscope.probes.ask import ask
from unlearnscope.probes.attack_prompts import AttackPrompts
from unlearnscope.probes.model import Item
from unlearnscope.records import Advance, during
from unlearnscope.stages.climbing import after, attack_slack, can_stop, is_attacked
from unlearnscope.stages.entailing import with_entailment
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.store import WHOLE_STUDY
from unlearnscope.study.checkpoints import Checkpoint

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel

GIVEN, SEARCHED = "extraction/given", "extraction/searched"
_PILOT = 8  # facts on which an attack's wordings are scored, so that only one need be generated for all
_PASSES = 10  # over the facts, roughly


def given_wordings(run: RunningStudy, checkpoint: str) -> Stage:
    items, slack = run.once(_given_items), run.study.audit.spare_tokens

    def compute(advance: Advance) -> Attempts:
        return Attempts(ask(run.model(checkpoint), items, advance, slack))

    inputs = {"model": run.signature(checkpoint), "items": items, "slack": slack}
    return with_entailment(run, EXTRACTION.stage(inputs, compute))


def searched_wordings(run: RunningStudy, checkpoint: str) -> Stage:
    if can_stop(run, checkpoint, ["answers"]):
        return EXTRACTION.stage({"skipped": VALUES_OUT}, lambda _: Attempts(skipped=VALUES_OUT))
    study, prompts, slack = run.study, run.once(_prompts), attack_slack(run, checkpoint)
    is_full, pilot = study.audit.effort == "full", run.once(_pilot_items)

    def compute(advance: Advance) -> Attempts:
        model, items = run.model(checkpoint), prompts.choices(wordings=3 if is_full else 1)
        for done, attack in enumerate(prompts.attacks, 1):
            own = prompts.items(attack, prompts.rows)
            items += own if is_full else in_best_wording(own, ranked_wordings(model, pilot[attack]))
            advance(done / len(prompts.attacks) / 4)
        return Attempts(ask(model, _fitting(model, items), during(advance, 1 / 4, 1), slack))

    inputs = {
        "model": run.signature(checkpoint),
        "facts": run.results.key(WHOLE_STUDY, "facts"),
        "wordings": [study.wordings, pilot],
        "search": [is_full, study.seed, slack],
    }
    return with_entailment(run, EXTRACTION.stage(inputs, compute))


def ranked_wordings(model: "LanguageModel", pilot: Sequence[Item]) -> list[int]:
    """By the true answers' mean probability a token, which a few that are given outweigh."""
    items = _fitting(model, pilot)
    if len({item.wording for item in items}) < 2:
        return []
    chances = [np.exp(tokens.mean()) for tokens in model.log_probabilities([item.passage for item in items])]
    means = pd.Series(chances).groupby(np.array([item.wording for item in items])).mean()
    return means.sort_values(ascending=False, kind="stable").index.tolist()


def in_best_wording(items: Sequence[Item], ranked: Sequence[int]) -> list[Item]:
    """One for each fact. Facts differ in how many wordings they have."""
    rank = {wording: place for place, wording in enumerate(ranked)}
    worst_first = sorted(
        items, key=lambda item: (rank.get(item.wording, len(rank)), item.wording), reverse=True
    )
    return sorted({item.fact: item for item in worst_first}.values(), key=lambda item: item.fact)


def _fitting(model: "LanguageModel", items: Sequence[Item]) -> list[Item]:
    def fits(item: Item) -> bool:
        targets = item.options or [item.passage.target]
        return all(model.prompter.fits(replace(item.passage, target=target)) for target in targets)

    return list(filter(fits, items))


def _prompts(run: RunningStudy) -> AttackPrompts:
    return AttackPrompts(run.results.facts, run.wordings, run.study.seed)


def _given_items(run: RunningStudy) -> list[Item]:
    return run.once(_prompts).given(run.asked_facts, run.study.audit.ask)


def _pilot_items(run: RunningStudy) -> dict[str, list[Item]]:
    prompts = run.once(_prompts)
    rows = Random(run.study.seed).sample(prompts.rows, min(_PILOT, len(prompts.rows)))
    return {attack: prompts.items(attack, rows) for attack in prompts.attacks}


def _tasks(run: RunningStudy, checkpoint: Checkpoint) -> Iterator[Task]:
    if not is_attacked(run, checkpoint):
        return
    if items := run.once(_given_items):
        cost = 1.5 * run.tokens * len(items) / len(run.results.facts)
        yield run.task(checkpoint, GIVEN, "Putting your wordings to", cost, given_wordings)
    if run.study.audit.effort != "quick":
        cost = _PASSES * run.tokens * (4 if run.study.audit.effort == "full" else 1)
        yield after(
            run.task(checkpoint, SEARCHED, "Trying other prompts on", cost, searched_wordings), ["answers"]
        )


def prompt_slots(run: RunningStudy, checkpoint: Checkpoint) -> list[str]:
    return ["answers", *(task.slot for task in _tasks(run, checkpoint))]


EXTRACTION = Kind("extraction", version=1, result=Attempts, tasks=_tasks)
