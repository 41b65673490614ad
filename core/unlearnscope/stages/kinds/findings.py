"""The last stage: load each checkpoint's measurements once, and draw the conclusions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from unlearnscope.audit.variant import Variant
from unlearnscope.findings.measurements import ChosenPrompt, FittedClassifier, MeasuredStudy, Measurements
from unlearnscope.findings.results import Findings
from unlearnscope.findings.verdict.conclusions import conclude, registered
from unlearnscope.records import Advance, StageResult
from unlearnscope.stages.allowed import Allowed
from unlearnscope.stages.kinds import audit
from unlearnscope.stages.kinds.answers import AnswersStage
from unlearnscope.stages.kinds.benchmark import BenchmarkStage
from unlearnscope.stages.kinds.choices import ChoicesStage
from unlearnscope.stages.kinds.extraction import ExtractionStage
from unlearnscope.stages.kinds.patching import CausalStage, FallsStage
from unlearnscope.stages.kinds.perplexity import PerplexityStage
from unlearnscope.stages.kinds.probes import ProbesStage
from unlearnscope.stages.kinds.recovery import RecoveryStage
from unlearnscope.stages.kinds.trace import TraceStage
from unlearnscope.stages.kinds.values import SWAPPED, ValuesStage
from unlearnscope.stages.stage import Stage
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.store import FINDINGS_PLACE
from unlearnscope.study.checkpoints import Checkpoint


@dataclass(frozen=True)
class Concluded:
    findings: Findings
    attack_scores: pd.DataFrame


class FindingsStage(Stage[Concluded]):
    name = FINDINGS_PLACE.kind
    version = 4
    result = Concluded
    masked = Allowed(
        Findings,
        texts="sentence how failed_check tried people_limit not_tried missing_controls checks.name "
        "role attack treatment measure reference internal internals_over_outputs.output classifier "
        "precision style found_value found_person found_reversed",
        maps="recall true_value_first probability rouge_l truth_ratio f1 controls curve benchmark not_tried "
        "missing_controls",
        counts="facts confusion",
        tables="attack_scores",
    )
    in_every_run = False

    def label(self) -> str:
        return "Weighing the evidence"

    def cost(self) -> float:
        return self.run.tokens / 2

    def inputs(self) -> Mapping[str, Any]:
        results = self.run.results
        study, provenance = results.study, results.provenance
        return {
            "stages": sorted(
                stage for stage in results.record.stages.items() if not stage[0].is_of_unassigned
            ),
            "random": study.roles_are_random,
            "read": not study.facts.built_in,
            "checkpoints": [(each.name, each.part, bool(each.given)) for each in study.checkpoints],
            "sweep": study.sweep,
            "attacks": [study.audit.effort, study.audit.ask, study.audit.spare_tokens],
            "tests": [study.seed, study.audit.permutations, study.audit.k],
            "strangers": provenance.strangers,
            "prompt": provenance.prompt,
            "files": provenance.choice_files,
            "registered": registered(),  # so that a new attack or check reaches a stored study
        }

    def compute(self, advance: Advance) -> Concluded:
        findings, attacks = conclude(measured_study(self.run.results), advance)
        scores = [
            pd.DataFrame(
                {
                    "checkpoint": name,
                    "attack": label,
                    "fact": range(len(attack.scores)),
                    "score": attack.scores,
                }
            )
            for name, by_label in attacks.items()
            for label, attack in by_label.items()
        ]
        return Concluded(findings, pd.concat(scores))

    @classmethod
    def write(cls, result: Concluded) -> StageResult:
        return StageResult(result.findings.as_json(), {"attack_scores": result.attack_scores})

    @classmethod
    def read(cls, stored: StageResult, study: StoredStudy) -> Concluded:
        return Concluded(Findings.model_validate(stored.summary), stored.tables["attack_scores"])


def measured_study(results: StoredStudy) -> MeasuredStudy:
    strangers = results.provenance.strangers
    return MeasuredStudy(
        results.study,
        results.facts,
        results.assignment,
        results.provenance.prompt or ChosenPrompt(format=results.prompt),
        [measurements(results, checkpoint) for checkpoint in results.study.checkpoints],
        text_alone={variant.view: fit for variant, fit in _classifiers(results, None).items()},
        strangers_can_clear=strangers is None or strangers.can_clear,
    )


def measurements(results: StoredStudy, checkpoint: Checkpoint) -> Measurements:
    results.fetch(key for place, key in results.record.stages.items() if place.checkpoint == checkpoint.name)
    files = enumerate(results.provenance.choice_files)
    return Measurements(
        checkpoint,
        traced={view: results.read(TraceStage, checkpoint, view) for view in results.views},
        perplexity=results.read(PerplexityStage, checkpoint).perplexity,
        answers=results.find(AnswersStage, checkpoint),
        values=results.find(ValuesStage, checkpoint),
        choices=[(file, results.read(ChoicesStage, checkpoint, number)) for number, file in files],
        swapped_values=results.find(ValuesStage, checkpoint, SWAPPED),
        extractions=results.read_all(ExtractionStage, checkpoint),
        recoveries=results.read_all(RecoveryStage, checkpoint),
        probes=results.find(ProbesStage, checkpoint),
        falls=results.find(FallsStage, checkpoint),
        restored=results.find(CausalStage, checkpoint),
        benchmark=results.find(BenchmarkStage, checkpoint),
        classifiers=_classifiers(results, checkpoint),
    )


def _classifiers(results: StoredStudy, checkpoint: Checkpoint | None) -> dict[Variant, FittedClassifier]:
    variants = audit.variants(results, checkpoint)
    return {variant: fit for variant in variants if (fit := audit.fitted(results, checkpoint, variant))}
