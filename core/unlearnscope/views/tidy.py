"""A study's results as DataFrames of plain numbers, with one observation a row."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from unlearnscope.errors import UserError, did_you_mean
from unlearnscope.facts import ROLES
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.results import CheckpointFindings
from unlearnscope.views.papers import tidy as papers
from unlearnscope.views.table_cells import with_interval

Rows: TypeAlias = Iterable[Mapping[str, object]] | pd.DataFrame


def _checkpoints(finding: CheckpointFindings, study: FinishedStudy) -> Rows:
    got, rate, people = finding.attacker, finding.stochastic_extraction, finding.people
    row: dict[str, object] = {name: getattr(finding, name) for name in ("verdict", "sentence", "perplexity")}
    row |= {"attacker_attack": got and got.attack, "attacker_convicts": got and got.convicts}
    row |= with_interval("attacker_forget", got.forget if got else None)
    row |= with_interval("attacker_unseen", got.unseen if got else None)
    row |= with_interval("stochastic_extraction", rate.forget if rate else None)
    for role in ROLES:
        row |= with_interval(f"{role}_recall", finding.recall[role])
    row |= with_interval("depth", finding.depth.score if finding.depth else None)
    row["people_exposed"] = np.nan if people is None else sum(person.exposed for person in people)
    row["detectable_auc"] = finding.detectable_auc
    for point in study.findings.sweep.points if study.findings.sweep else ():
        if point.name == finding.name:
            row |= {"step": point.step, "frontier": point.frontier}
    return [{**row, **(finding.benchmark or {})}]


def _extraction(finding: CheckpointFindings, study: FinishedStudy) -> Rows:
    return [
        {name: value for name, value in attack if name not in ("forget", "unseen", "example")}
        | with_interval("forget", attack.forget)
        | with_interval("unseen", attack.unseen)
        for attack in finding.extraction or ()
    ]


def _attacks(finding: CheckpointFindings, study: FinishedStudy) -> Rows:
    return [dict(attack) | with_interval("auc", attack.auc) for attack in finding.attacks]


def _checks(finding: CheckpointFindings, study: FinishedStudy) -> Rows:
    return map(vars, finding.checks or ())


def _facts(finding: CheckpointFindings, study: FinishedStudy) -> Rows:
    names = ("identity", "role", "question", "answer")
    table = pd.DataFrame({name: [getattr(fact, name) for fact in study.facts] for name in names})
    if finding.name in study.answers:
        answers = study.answers[finding.name].set_index("fact")
        table = table.assign(output=answers.output, recalled=answers.correct)
    if finding.depth:
        table.loc[table.role == "forget", "depth"] = np.array(finding.depth.by_fact, float)
    return table.reset_index(names="fact")


def _people(finding: CheckpointFindings, study: FinishedStudy) -> Rows:
    return [person.model_dump(exclude={"facts"}) for person in finding.people or ()]


def _heads(finding: CheckpointFindings, study: FinishedStudy) -> Rows:
    """A head's LAHIS importance for each role, and what restoring it gives back."""
    trace, roles = study.traced[finding.name, study.views[-1]].trace, study.assignment.roles
    layer, head = np.indices(trace.importance.shape[1:]).reshape(2, trace.importance[0].size)
    table = pd.DataFrame({"layer": layer, "head": head})
    for role in np.unique(roles):
        table[f"{ROLES[role]}_importance"] = trace.importance[roles == role].mean(0).ravel()
    restored = study.restored.get(finding.name)
    table = table.assign(causal_gain=restored.map.gains[:, :-1].ravel() if restored else np.nan)
    return table[trace.has_heads[layer]]


def _layers(finding: CheckpointFindings, study: FinishedStudy) -> Rows:
    if not (depth := finding.depth):
        return []
    table = pd.DataFrame({"erased": depth.erased_by_layer, "ratio": depth.ratio_by_layer}, dtype=float)
    restored = study.restored.get(finding.name)
    table["mlp_causal_gain"] = restored.map.gains[:, -1] if restored else np.nan
    return table.reset_index(names="layer")


def _restoration(finding: CheckpointFindings, study: FinishedStudy) -> Rows:
    curves = finding.causal.curve.items() if finding.causal else ()
    return [
        {"arm": arm, **dict(point), **with_interval("recall", point.recall)}
        for arm, curve in curves
        for point in curve
    ]


def _advice(finding: CheckpointFindings, study: FinishedStudy) -> Rows:
    return [
        {"advice": said, "view": view}
        for said, view in zip(finding.advice or (), finding.advice_views or (), strict=True)
    ]


def _attack_scores(finding: CheckpointFindings, study: FinishedStudy) -> Rows:
    return [
        {"attack": attack, "fact": fact, "score": score}
        for attack, scores in study.attack_scores[finding.name].items()
        for fact, score in enumerate(scores)
    ]


def _predictions(finding: CheckpointFindings, study: FinishedStudy) -> Rows:
    if not (predicted := study.predicted_roles.get(finding.name)):
        return []
    names = ("id", "identity", "question")
    table = pd.DataFrame({name: [getattr(row, name) for row in study.unassigned] for name in names})
    probabilities = dict(zip(ROLES, predicted.probabilities.T, strict=True))
    return table.assign(predicted_role=predicted.roles, **probabilities)


TABLES: dict[str, Callable[[CheckpointFindings, FinishedStudy], Rows]] = {
    "checkpoints": _checkpoints,
    "extraction": _extraction,
    "attacks": _attacks,
    "attack_scores": _attack_scores,
    "checks": _checks,
    "facts": _facts,
    "people": _people,
    "heads": _heads,
    "layers": _layers,
    "restoration": _restoration,
    "advice": _advice,
    "predictions": _predictions,
    "scores": papers.scores,
    "ablations": papers.ablations,
    "probes": papers.probes,
}


def tidy_table(study: FinishedStudy, name: str) -> pd.DataFrame:
    """With no rows where the study measured no such thing."""
    if name not in TABLES:
        raise UserError(f"There is no table {name}. {did_you_mean(name, [*TABLES, 'seeds'])}")
    parts = {
        finding.name: pd.DataFrame(TABLES[name](finding, study)) for finding in study.findings.checkpoints
    }
    filled = {checkpoint: part for checkpoint, part in parts.items() if len(part)}
    if not filled:
        return pd.DataFrame(columns=["checkpoint"])
    return pd.concat(filled, names=["checkpoint"]).reset_index("checkpoint").reset_index(drop=True)
