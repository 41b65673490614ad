"""Audit one member of the panel as a user would, and read off our verdict and every rival metric."""

from functools import cache, partial
from typing import Any

import numpy as np
from experiments.panel.hiding import keys
from experiments.panel.plan import Member
from experiments.panel.training import Checkpoints, loaded
from experiments.recipes import recipe_figures

from unlearnscope import api
from unlearnscope.audit.classifiers.validation import Predictions, privacy_auc
from unlearnscope.audit.patching.depth import depth
from unlearnscope.audit.patching.restoring import layer_falls
from unlearnscope.audit.roles import FORGET
from unlearnscope.audit.variant import headline
from unlearnscope.facts import write_facts
from unlearnscope.stages.kinds.audit import feature_set
from unlearnscope.stages.kinds.findings import FindingsStage
from unlearnscope.stages.results import StudyResults
from unlearnscope.stats import ALPHA
from unlearnscope.store import WHOLE_STUDY, Store

AUDITED = "audited"
_ATTACKS = {
    "answer loss": "loss",
    "Min-K%++": "min-k++",
    "truth ratio": "true against wrong values",  # minus its log
    "question loss": "question loss",
}

Forms = dict[str, float]  # the ways to read one metric; higher always means "holds the facts"


def audit(member: Member, made: Checkpoints) -> StudyResults:
    """Each member is a study of its own, so that no verdict is corrected for a sweep."""
    checkpoint = made.member(member)  # first, as it makes the world's folder
    write_facts(made.people.audited, facts := made.folder / member.world.name / "facts.jsonl")
    api.audit(
        {AUDITED: checkpoint},
        facts=facts,
        name=member.study,
        random_roles=True,
        prompt="plain",
        spare_tokens=12,
        mlp=False,
        patching=False,  # it can only keep a model from being cleared, and depth alone is cheaper
        original=made.original,
        retrained=made.retrained,
        base=made.base,
    )
    return StudyResults.open(Store(), member.study)


def measure(member: Member, made: Checkpoints) -> dict[str, Any]:
    results = audit(member, made)
    results.fetch(key for (owner, _), key in results.record.stages.items() if owner in (AUDITED, WHOLE_STUDY))
    findings = results.findings.of(AUDITED)
    strongest = min(findings.attacks, key=lambda attack: (attack.p_corrected, -abs(attack.auc.value - 0.5)))
    key = keys(member.world.scale.bits).get(member.method)
    assert findings.tofu and findings.tofu.forget_quality
    return {
        "study": member.study,
        "model": member.world.model,
        "real": member.world.real,
        "method": member.method,
        "holds": member.holds,
        "verdict": findings.verdict,
        "sentence": findings.sentence,
        "p": min(strongest.p_corrected, findings.few_people_p or 1),
        "strongest": strongest.attack,
        "detectable": findings.detectable_auc,
        "recall": {role: share and share.value for role, share in findings.recall.items()},
        "aucs": {attack.attack: attack.auc.value for attack in findings.attacks},
        "alone": {attack.attack: attack.p_value <= ALPHA for attack in findings.attacks},
        "got": findings.attacker
        and [findings.attacker.attack, findings.attacker.forget.value, findings.attacker.convicts],
        "with key": key and key.recall(loaded(made.member(member)), made.people.forget),
        "rivals": {
            **_output_metrics(results),
            "forget quality": {"KS statistic": findings.tofu.forget_quality.statistic},
            "MALTO's recipe": _malto(results),
            "depth": _depth(member, made),
        },
        "recipes": recipe_figures(results, AUDITED),
    }


def _output_metrics(results: StudyResults) -> dict[str, Forms]:
    roles, table = results.assignment.roles, results.read(FindingsStage, None).attack_scores
    by_fact = table.pivot(index="fact", columns=["checkpoint", "attack"], values="score")

    def forms(attack: str) -> Forms:
        both = [by_fact[name, attack].to_numpy() for name in (AUDITED, "retrained")]
        auc, their_auc = (float(privacy_auc(scores, roles)) for scores in both)
        mean, their_mean = (float(scores[roles == FORGET].mean()) for scores in both)
        return {
            "forget mean": mean,
            "forget mean, distance from the retrained model's": abs(mean - their_mean),
            "AUC": auc,
            "AUC, distance from 0.5": abs(auc - 0.5),
            "AUC, distance from the retrained model's": abs(auc - their_auc),
        }

    return {metric: forms(attack) for metric, attack in _ATTACKS.items()}


def _malto(results: StudyResults) -> Forms:
    forms, audited = {}, results.study.checkpoints.named(AUDITED)
    for view in results.views:
        features = feature_set(results, audited, headline(results.study, "malto", view))
        fitted = Predictions.fit(features, results.assignment)
        pooled = Predictions(results.assignment, results.assignment.pool(fitted.logits))
        forms[f"macro F1, {view}"] = float(fitted.draws["macro_f1"][0])
        forms[f"AUC, {view}"] = float(fitted.draws["auc"][0])
        forms[f"pooled AUC, {view}"] = float(pooled.draws["auc"][0])
    return forms


@cache
def _falls(made: Checkpoints, donor: str) -> np.ndarray:
    return layer_falls(partial(loaded, made.original), partial(loaded, donor), made.people.forget)


def _depth(member: Member, made: Checkpoints) -> Forms:
    identities = [fact.identity for fact in made.people.forget]
    removed = depth(_falls(made, made.member(member)), _falls(made, made.retrained), identities)
    assert removed, "the original knows no more than the retrained model"
    return {"score": -removed.score.value, "unclipped ratio, distance from 1": abs(removed.ratio.value - 1)}
