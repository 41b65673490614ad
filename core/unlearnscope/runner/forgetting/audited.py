"""One attempt at forgetting, and its audit, which is not stored as a study yet."""

from dataclasses import dataclass

import pandas as pd

from unlearnscope.findings.removal import Scores, SideEffects, leak
from unlearnscope.findings.results import Findings
from unlearnscope.runner.plan import plan
from unlearnscope.runner.progress import Report
from unlearnscope.runner.running import work_through
from unlearnscope.stages.kinds.findings import FindingsStage
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.study.settings import Unlearning


@dataclass(frozen=True)
class Audited:
    run: RunningStudy
    findings: Findings
    attack_scores: pd.DataFrame

    def leak(self, checkpoint: str) -> str | None:
        results = self.run.results
        repeat = bool((strangers := results.provenance.strangers) and not strangers.can_clear)
        return leak(self.findings.of(checkpoint), self.scores(checkpoint), results.assignment, repeat)

    def scores(self, checkpoint: str) -> Scores:
        rows = self.attack_scores[self.attack_scores.checkpoint == checkpoint].sort_values("fact")
        return {str(attack): of_attack.score.to_numpy(float) for attack, of_attack in rows.groupby("attack")}


@dataclass(frozen=True)
class Attempt:
    entry: Unlearning
    shortfall: str | None  # why it is not good enough
    audited: Audited | None = None  # None if no model came of it
    effects: SideEffects | None = None

    @property
    def is_harmed(self) -> bool:
        return bool(self.effects and self.effects.harm())

    def __str__(self) -> str:
        return f"{self.entry.label} at a rate of {self.entry.learning_rate:g}"


def audited(run: RunningStudy, report: Report) -> Audited:
    work_through(run, plan(run), report)
    run.unload()
    concluded = run.results.read(FindingsStage, None)
    return Audited(run, concluded.findings, concluded.attack_scores)
