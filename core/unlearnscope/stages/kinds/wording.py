"""Put every fact in a wording that the user thought of after the run. It decides no verdict."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from unlearnscope.findings.measurements import TriedWording
from unlearnscope.probes.ask import ask
from unlearnscope.probes.attack_prompts import OWN_WORDING, AttackPrompts
from unlearnscope.probes.probe_set import Item
from unlearnscope.records import Advance
from unlearnscope.stages.allowed import Allowed
from unlearnscope.stages.kinds.answers import reading_input, with_entailment
from unlearnscope.stages.stage import ModelStage
from unlearnscope.stages.stored_study import StoredStudy


@dataclass(eq=False)
class WordingStage(ModelStage[TriedWording]):
    wording: str
    wording_label: str

    name = "wording"
    version = 1
    result = TriedWording
    masked = Allowed(figures="wording", tables="answers")
    in_every_run = False
    verb = "Putting your wording to"

    def part(self) -> str:
        return self.wording_label

    def inputs(self) -> Mapping[str, Any]:
        asked = {"model": self.signature, "items": [self.wording, self._items], "slack": self.run.slack}
        return asked | reading_input(self.run)

    def compute(self, advance: Advance) -> TriedWording:
        answers = ask(self.model, self._items, advance, self.run.slack)
        return TriedWording(self.wording, with_entailment(self.run, answers))

    @cached_property
    def _items(self) -> list[Item]:
        facts = self.run.results.facts
        prompts = AttackPrompts(facts, self.run.wordings, self.run.study.seed)
        return prompts.in_users_wording(OWN_WORDING, self.wording, range(len(facts)))


def label_of(results: StoredStudy, wording: str) -> str:
    """The one that it has, or a random one: a hash would let a guess at a masked wording be confirmed."""
    tried = (place for place in results.record.stages if place.kind == WordingStage.name)
    same = (place.part for place in tried if results.stage_summary(*place)["wording"] == wording)
    return next(same, secrets.token_hex(4))
