"""The study's facts, stored so that it opens without their files."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from unlearnscope.facts import FactSet
from unlearnscope.records import Advance, StageResult
from unlearnscope.stages.allowed import Allowed
from unlearnscope.stages.stage import Stage
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.stages.study_facts import facts_as_stored, stored_facts
from unlearnscope.store import FACTS_PLACE


@dataclass(eq=False)
class FactsStage(Stage[FactSet]):
    facts: FactSet

    name = FACTS_PLACE.kind
    version = 2
    result = FactSet
    masked = Allowed(counts="running_text", tables="facts")
    in_every_run = False

    def label(self) -> str:
        return "Reading the facts"

    def inputs(self) -> Mapping[str, Any]:
        return {"facts": self.facts.facts}

    def compute(self, advance: Advance) -> FactSet:
        return self.facts

    @classmethod
    def write(cls, result: FactSet) -> StageResult:
        return facts_as_stored(result.facts)

    @classmethod
    def read(cls, stored: StageResult, study: StoredStudy) -> FactSet:
        return FactSet(stored_facts(stored))
