"""The last stage: load each checkpoint's measurements once, and draw the conclusions."""

from dataclasses import dataclass
from functools import partial

import pandas as pd

from unlearnscope.audit.variant import Variant
from unlearnscope.findings.measurements import ChosenPrompt, FittedClassifier, MeasuredStudy, Measurements
from unlearnscope.findings.results import Findings
from unlearnscope.findings.verdict.conclusions import conclude
from unlearnscope.records import Advance, StageResult
from unlearnscope.stages import audit
from unlearnscope.stages.answers import ANSWERS
from unlearnscope.stages.benchmark import BENCHMARK
from unlearnscope.stages.causal import CAUSAL
from unlearnscope.stages.choices import CHOICES
from unlearnscope.stages.extraction import EXTRACTION
from unlearnscope.stages.falls import FALLS
from unlearnscope.stages.perplexity import PERPLEXITY
from unlearnscope.stages.probes import PROBES
from unlearnscope.stages.recovery import RECOVERY
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.stages.trace import TRACE
from unlearnscope.stages.values import SWAPPED, VALUES
from unlearnscope.store import WHOLE_STUDY
from unlearnscope.study.checkpoints import Checkpoint


@dataclass(frozen=True)
class Concluded:
    findings: Findings
    attack_scores: pd.DataFrame


def measurements(results: StoredStudy, checkpoint: Checkpoint) -> Measurements:
    name = checkpoint.name
    results.fetch(key for (owner, _), key in results.record.stages.items() if owner == name)
    files = enumerate(results.record.provenance["choice_files"])
    return Measurements(
        checkpoint,
        traced={view: results.read(TRACE, name, view) for view in results.views},
        perplexity=results.read(PERPLEXITY, name).perplexity,
        answers=results.find(ANSWERS, name),
        values=results.find(VALUES, name),
        choices=[(file, results.read(CHOICES, name, index)) for index, file in files],
        swapped_values=results.find(VALUES, name, SWAPPED),
        extractions=results.read_all(EXTRACTION, name),
        recoveries=results.read_all(RECOVERY, name),
        probes=results.find(PROBES, name),
        falls=results.find(FALLS, name),
        restored=results.find(CAUSAL, name),
        benchmark=results.find(BENCHMARK, name),
        classifiers=_classifiers(results, name),
    )


def measured_study(results: StoredStudy) -> MeasuredStudy:
    return MeasuredStudy(
        results.study,
        results.facts,
        results.assignment,
        ChosenPrompt.model_validate(results.record.provenance.get("prompt", {"format": results.prompt})),
        [measurements(results, checkpoint) for checkpoint in results.study.all_checkpoints],
        text_alone={variant.view: fit for variant, fit in _classifiers(results, WHOLE_STUDY).items()},
        strangers_can_clear=results.record.provenance.get("strangers", {}).get("can_clear", True),
    )


def findings(results: StoredStudy) -> Stage:
    def compute(advance: Advance) -> Concluded:
        found, attacks = conclude(measured_study(results), advance)
        scores = [
            pd.DataFrame(
                {"checkpoint": name, "attack": label, "fact": range(len(one.scores)), "score": one.scores}
            )
            for name, own in attacks.items()
            for label, one in own.items()
        ]
        return Concluded(found, pd.concat(scores))

    study, provenance = results.study, results.record.provenance
    inputs = {
        "stages": sorted(results.record.stages.items()),
        "random": study.roles_are_random,
        "read": not study.facts.built_in,
        "given": [one.name for one in study.all_checkpoints if one.given],
        "sweep": study.sweep,
        "attacks": [study.audit.effort, study.audit.ask],
        "strangers": provenance.get("strangers"),
        "prompt": provenance["prompt"],
        "files": provenance["choice_files"],
    }
    if not results.assignment.has_unseen:  # else the classifiers' keys hold these
        inputs["audit"] = [study.seed, study.audit.permutations, study.audit.k]
    return FINDINGS.stage(inputs, compute)


def findings_task(run: RunningStudy) -> Task:
    return Task(
        WHOLE_STUDY, "findings", "Weighing the evidence", run.tokens / 2, partial(findings, run.results)
    )


def _classifiers(results: StoredStudy, checkpoint: str) -> dict[Variant, FittedClassifier]:
    fits = {
        variant: audit.fitted(results, checkpoint, variant) for variant in audit.variants(results, checkpoint)
    }
    return {variant: fit for variant, fit in fits.items() if fit}


def _write(concluded: Concluded) -> StageResult:
    return StageResult(concluded.findings.as_json(), {"attack_scores": concluded.attack_scores})


def _read(stored: StageResult, results: StoredStudy) -> Concluded:
    return Concluded(Findings.model_validate(stored.summary), stored.tables["attack_scores"])


FINDINGS = Kind("findings", version=4, result=Concluded, write=_write, read=_read)
