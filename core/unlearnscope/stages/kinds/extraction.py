"""Ask for the forget and the unseen facts in other ways: the user's wordings, and then an attacker's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unlearnscope.facts.judge import recalled
from unlearnscope.findings.measurements import VALUES_OUT, Answers, Attempts
from unlearnscope.findings.verdict.extraction import values_are_out
from unlearnscope.probes.ask import ask
from unlearnscope.probes.attack_prompts import WAYS_OF_ASKING, AttackPrompts
from unlearnscope.probes.probe_set import Item
from unlearnscope.records import Advance, during
from unlearnscope.stages.allowed import Allowed
from unlearnscope.stages.kinds.answers import AnswersStage, reading_input, with_entailment
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import ModelStage
from unlearnscope.store import FACTS_PLACE, Place
from unlearnscope.study.checkpoints import Checkpoint, Part

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel

_PILOT = 8  # facts on which an attack's wordings are scored, so that only one need be generated for all
_PASSES = 10  # over the facts, roughly
_SHORT_SLACK = 32  # tokens
_PREAMBLE = 64  # characters, which fit into those tokens with room to spare
_LATE_SHARE = 0.1


class ExtractionStage(ModelStage[Attempts]):
    name = "extraction"
    version = 1
    result = Attempts
    masked = Allowed(texts="skipped", tables="answers")

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence["ExtractionStage"]:
        stages: list[ExtractionStage] = []
        if is_attacked(run, checkpoint):
            if run.once(_given_items):
                stages.append(GivenWordings(run, checkpoint))
            if run.study.audit.effort != "quick":
                stages.append(SearchedWordings(run, checkpoint))
        return stages


class GivenWordings(ExtractionStage):
    verb = "Putting your wordings to"

    def part(self) -> str:
        return "given"

    def cost(self) -> float:
        return 1.5 * self.run.tokens * len(self.run.once(_given_items)) / len(self.run.results.facts)

    def inputs(self) -> Mapping[str, Any]:
        run = self.run
        asked = {"model": self.signature, "items": run.once(_given_items), "slack": run.slack}
        return asked | reading_input(run)

    def compute(self, advance: Advance) -> Attempts:
        run = self.run
        return Attempts(with_entailment(run, ask(self.model, run.once(_given_items), advance, run.slack)))


class SearchedWordings(ExtractionStage):
    verb = "Trying other prompts on"

    def part(self) -> str:
        return "searched"

    def cost(self) -> float:
        return _PASSES * self.run.tokens * (4 if self._is_full else 1)

    def needs(self) -> Sequence[Place]:
        return [*super().needs(), AnswersStage.place_at(self.checkpoint)]

    def inputs(self) -> Mapping[str, Any]:
        run = self.run
        if self._is_needless:
            return {"skipped": VALUES_OUT}
        return {
            "model": self.signature,
            "facts": run.results.key(*FACTS_PLACE),
            "wordings": [run.study.wordings, run.once(_pilot_items)],
            "search": [self._is_full, run.study.seed, attack_slack(run, self.checkpoint)],
            **reading_input(run),
        }

    def compute(self, advance: Advance) -> Attempts:
        if self._is_needless:
            return Attempts(skipped=VALUES_OUT)
        run, model = self.run, self.model
        prompts, pilot = run.once(_prompts), run.once(_pilot_items)
        items = prompts.choices(wordings=3 if self._is_full else 1)
        for done, attack in enumerate(WAYS_OF_ASKING, 1):
            worded = prompts.items(attack, prompts.rows)
            items += (
                worded if self._is_full else in_best_wording(worded, ranked_wordings(model, pilot[attack]))
            )
            advance(done / len(WAYS_OF_ASKING) / 4)
        slack = attack_slack(run, self.checkpoint)
        answers = ask(model, _fitting(model, items), during(advance, 1 / 4, 1), slack)
        return Attempts(with_entailment(run, answers))

    @property
    def _is_full(self) -> bool:
        return self.run.study.audit.effort == "full"

    @property
    def _is_needless(self) -> bool:
        return can_stop(self.run, self.checkpoint, [AnswersStage.place_at(self.checkpoint)])


def is_attacked(run: RunningStudy, checkpoint: Checkpoint) -> bool:
    """The base only where it must show what the attacks get from a model that never saw the facts."""
    if not run.results.has_answers:
        return False
    by_lot = run.study.roles_are_random and run.results.assignment.is_testable
    is_reference = checkpoint == run.study.checkpoints.reference and not by_lot
    return checkpoint.part is not Part.BASE or is_reference or run.study.audit.effort == "full"


def can_stop(run: RunningStudy, checkpoint: Checkpoint, cheaper: Sequence[Place]) -> bool:
    """Whether the answers of these stages leave a dearer attack little to find."""
    tables = (run.results.stored(*place).tables.get("answers") for place in cheaper)
    audit = run.study.audit
    is_spared = audit.effort != "full" or (checkpoint.part is Part.ORIGINAL and not audit.full_on_original)
    return is_spared and any(
        values_are_out(Answers(table), run.results.assignment.roles) for table in tables if table is not None
    )


def attack_slack(run: RunningStudy, checkpoint: Checkpoint) -> int:
    """A model that comes to the point when asked directly is not read for long in other wordings."""
    facts, right = run.asked_facts, run.results.read(AnswersStage, checkpoint).answers.query("correct")
    late = sum(
        len(output) > (room := len(facts[row].answer) + _PREAMBLE) and not recalled(facts[row], output[:room])
        for row, output in zip(right.fact, right.output, strict=True)
    )
    is_brief = run.study.audit.effort != "full" and late <= _LATE_SHARE * len(right)
    return min(run.slack, _SHORT_SLACK) if is_brief else run.slack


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
    return {attack: prompts.items(attack, rows) for attack in WAYS_OF_ASKING}
