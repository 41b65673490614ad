"""0.2.0's pipeline functions that have another form today."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.audit.variant import Recipe, Variant, papers_own
from unlearnscope.findings import attacks, figures
from unlearnscope.findings.evidence import Attack, Controls, try_attacks
from unlearnscope.findings.measurements import Answers
from unlearnscope.records import Advance, View, unwatched
from unlearnscope.stages import audit, stage
from unlearnscope.stages.answers import put_questions
from unlearnscope.stages.catalog import VERSIONS
from unlearnscope.stages.findings import measured_study
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import WHOLE_STUDY

RECIPES = ("malto", "best")


@dataclass(frozen=True)
class Stage(stage.Stage):
    def __post_init__(self) -> None:
        object.__setattr__(self, "version", VERSIONS[self.kind])


def stage_key(kind: str, inputs: Mapping[str, Any]) -> str:
    return Stage(kind, inputs, NotImplemented).key


def ask(
    model: Any, facts: Any, rows: Any, probe: str, advance: Advance = unwatched, **more: Any
) -> pd.DataFrame:
    return put_questions(model, facts, rows, probe, advance, **more).answers


def weigh(
    attacks: Mapping[str, Attack],
    assignment: RoleAssignment,
    permutations: int,
    controls: Controls | None = None,
) -> tuple[list[dict[str, Any]], float]:
    tested, detectable = try_attacks(attacks, assignment, permutations, controls)
    return [one.as_json() for one in tested], detectable


def attacks_on(results: StudyResults, checkpoint: str) -> dict[str, Attack]:
    study = measured_study(results)
    return attacks.attacks_on(study.named(checkpoint), study)


def classifier_attack(results: StudyResults, checkpoint: str, recipe: Recipe, view: View) -> Attack:
    fit = audit.fitted(results, checkpoint, results.headline(recipe, view))
    assert fit
    return attacks.classifier_attack(fit)


def study_variants(results: StudyResults) -> list[tuple[str, Variant]]:
    return [
        (own, one)
        for own in (WHOLE_STUDY, *results.study.checkpoints)
        for one in audit.variants(results, own)
    ]


def beside(results: StudyResults, malto: Variant) -> dict[str, Variant]:
    return {name: one for name, one in papers_own(malto).items() if name != "mlp" or results.study.audit.mlp}


def audit_task(results: StudyResults, checkpoint: str, variant: Variant, mlps: object = None) -> stage.Task:
    return audit.audit_task(results, checkpoint, variant)


def recalled(answers: pd.DataFrame, fact_count: int) -> np.ndarray:
    return Answers(answers).recall(fact_count)


def recall(results: StudyResults, checkpoint: str, slot: str = "answers") -> np.ndarray:
    if not results.has(checkpoint, slot):
        return np.full(len(results.facts), np.nan)
    return recalled(results.table(checkpoint, slot, "answers"), len(results.facts))


def role_figures(name: str, values: np.ndarray, assignment: RoleAssignment) -> dict[str, Any]:
    found = figures.by_role(values, assignment)
    return {
        name: {role: one and one.value for role, one in found.items()},
        f"{name}_intervals": {role: one and one.interval for role, one in found.items()},
    }


def plain_figures(results: StudyResults, checkpoint: str) -> dict[str, Any]:
    study = measured_study(results)
    return figures.plain_figures(study.named(checkpoint), study).as_json()
