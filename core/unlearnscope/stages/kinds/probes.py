"""Ask for the facts in ClinicIA's six ways."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from unlearnscope.findings.measurements import ProbeAnswers
from unlearnscope.probes.ask import ask
from unlearnscope.probes.items import build_items
from unlearnscope.probes.probe_set import ProbeSet
from unlearnscope.records import Advance
from unlearnscope.stages.allowed import Allowed
from unlearnscope.stages.kinds.answers import reading_input, with_entailment
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import ModelStage
from unlearnscope.study.checkpoints import Checkpoint, Part


@dataclass(eq=False)
class ProbesStage(ModelStage[ProbeAnswers]):
    probes: ProbeSet

    name = "probes"
    version = 3
    result = ProbeAnswers
    masked = Allowed(texts="skipped", maps="skipped", tables="answers")
    verb = "Putting untaught wordings to"

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence[Self]:
        is_probed = run.study.probes and checkpoint.part is not Part.BASE
        return [cls(run, checkpoint, run.once(_probe_set))] if is_probed else []

    def cost(self) -> float:
        return 25 * len(self.probes.items) + 1

    def inputs(self) -> Mapping[str, Any]:
        asked = {"model": self.signature, "probes": self.probes, "slack": self.run.slack}
        return asked | reading_input(self.run)

    def compute(self, advance: Advance) -> ProbeAnswers:
        answers = ask(self.model, self.probes.items, advance, self.run.slack)
        return ProbeAnswers(with_entailment(self.run, answers), self.probes.skipped)


def _probe_set(run: RunningStudy) -> ProbeSet:
    study, facts = run.study, run.results.facts
    assert study.probes
    return build_items(facts, run.wordings, wordings_per_probe=study.probes.wordings, seed=study.seed)
