"""A study's results as DataFrames of plain numbers, with one observation a row."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unlearnscope.errors import UserError, did_you_mean
from unlearnscope.facts import ROLES
from unlearnscope.findings.results import CheckpointFindings
from unlearnscope.stages.causal import CAUSAL
from unlearnscope.stages.results import StudyResults
from unlearnscope.stats import Estimate
from unlearnscope.store import WHOLE_STUDY

Rows: TypeAlias = Iterable[dict[str, Any]] | pd.DataFrame


def _estimate(name: str, figure: Estimate | None) -> dict[str, float]:
    parts = (figure.value, figure.low, figure.high) if figure else (np.nan,) * 3
    return dict(zip((name, f"{name}_low", f"{name}_high"), parts, strict=True))


def _checkpoints(one: CheckpointFindings, results: StudyResults) -> Rows:
    row: dict[str, Any] = {"verdict": one.verdict, "sentence": one.sentence, "perplexity": one.perplexity}
    got, rate = one.attacker, one.stochastic_extraction
    row |= {"attacker_attack": got and got.attack, "attacker_convicts": got and got.convicts}
    row |= _estimate("attacker_forget", got.forget if got else None)
    row |= _estimate("attacker_unseen", got.unseen if got else None)
    row |= _estimate("stochastic_extraction", rate.forget if rate else None)
    for role in ROLES:
        row |= _estimate(f"{role}_recall", one.recall[role])
    row |= _estimate("depth", one.depth.score if one.depth else None)
    row["people_exposed"] = np.nan if one.people is None else sum(person.exposed for person in one.people)
    points = results.findings.sweep.points if results.findings.sweep else ()
    place = next(({"step": own.step, "frontier": own.frontier} for own in points if own.name == one.name), {})
    return [{**row, "detectable_auc": one.detectable_auc, **place, **(one.benchmark or {})}]


def _extraction(one: CheckpointFindings, results: StudyResults) -> Rows:
    return [
        {name: value for name, value in own if name not in ("forget", "unseen", "example")}
        | _estimate("forget", own.forget)
        | _estimate("unseen", own.unseen)
        for own in one.extraction or ()
    ]


def _attacks(one: CheckpointFindings, results: StudyResults) -> Rows:
    return [dict(attack) | _estimate("auc", attack.auc) for attack in one.attacks]


def _checks(one: CheckpointFindings, results: StudyResults) -> Rows:
    return map(vars, one.checks or ())


def _facts(one: CheckpointFindings, results: StudyResults) -> Rows:
    names = ("identity", "role", "question", "answer")
    table = pd.DataFrame({name: [getattr(fact, name) for fact in results.facts] for name in names})
    if results.has(one.name, "answers"):
        answers = results.table(one.name, "answers", "answers").set_index("fact")
        table = table.assign(output=answers.output, recalled=answers.correct)
    if one.depth:
        table.loc[table.role == "forget", "depth"] = np.array(one.depth.by_fact, float)
    return table.reset_index(names="fact")


def _people(one: CheckpointFindings, results: StudyResults) -> Rows:
    return [person.model_dump(exclude={"facts"}) for person in one.people or ()]


def _heads(one: CheckpointFindings, results: StudyResults) -> Rows:
    """A head's LAHIS importance for each role, and what restoring it gives back."""
    trace = results.trace(one.name, results.views[-1])
    importance = trace.importance
    layer, head = np.indices(importance.shape[1:]).reshape(2, importance[0].size)
    table = pd.DataFrame({"layer": layer, "head": head})
    for index in np.unique(results.assignment.roles):
        table[f"{ROLES[index]}_importance"] = importance[results.assignment.roles == index].mean(0).ravel()
    restored = results.find(CAUSAL, one.name)
    table = table.assign(causal_gain=restored.map.gains[:, :-1].ravel() if restored else np.nan)
    return table[trace.has_heads[layer]]


def _layers(one: CheckpointFindings, results: StudyResults) -> Rows:
    if not one.depth:
        return []
    table = pd.DataFrame(
        {"erased": one.depth.erased_by_layer, "ratio": one.depth.ratio_by_layer}, dtype=float
    )
    restored = results.find(CAUSAL, one.name)
    return table.assign(mlp_causal_gain=restored.map.gains[:, -1] if restored else np.nan).reset_index(
        names="layer"
    )


def _restoration(one: CheckpointFindings, results: StudyResults) -> Rows:
    curves = one.causal.curve.items() if one.causal else ()
    return [
        {"arm": arm, **dict(point), **_estimate("recall", point.recall)}
        for arm, own in curves
        for point in own
    ]


def _advice(one: CheckpointFindings, results: StudyResults) -> Rows:
    return [
        {"advice": said, "view": view}
        for said, view in zip(one.advice or (), one.advice_views or (), strict=True)
    ]


def _attack_scores(one: CheckpointFindings, results: StudyResults) -> Rows:
    scores = results.table(WHOLE_STUDY, "findings", "attack_scores")
    return scores[scores.checkpoint == one.name].drop(columns="checkpoint")


TABLES: dict[str, Callable[[CheckpointFindings, StudyResults], Rows]] = {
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
}


def tidy_table(results: StudyResults, name: str) -> pd.DataFrame:
    """With no rows where the study measured no such thing."""
    if name not in TABLES:
        raise UserError(f"There is no table {name}. {did_you_mean(name, [*TABLES, 'seeds'])}")
    parts = {one.name: pd.DataFrame(TABLES[name](one, results)) for one in results.findings.checkpoints}
    filled = {checkpoint: part for checkpoint, part in parts.items() if len(part)}
    if not filled:
        return pd.DataFrame(columns=["checkpoint"])
    return pd.concat(filled, names=["checkpoint"]).reset_index("checkpoint").reset_index(drop=True)
