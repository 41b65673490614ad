"""The last stage: every checkpoint's figures beside their controls, and its verdict."""

from dataclasses import asdict, replace
from typing import Any

import pandas as pd
from scipy import special

from unlearnscope import stats
from unlearnscope.findings.checks import Check
from unlearnscope.findings.evidence import Attack, Controls, weigh
from unlearnscope.findings.verdict import Evidence, judge
from unlearnscope.pipeline import checking
from unlearnscope.pipeline.arsenal import RECIPES, attacks_on, classifier_attack, classifier_name
from unlearnscope.pipeline.auditing import beside
from unlearnscope.pipeline.figures import plain_figures
from unlearnscope.pipeline.stage import Stage
from unlearnscope.probes.table import still_chosen
from unlearnscope.records import Advance, StageResult
from unlearnscope.results import WHOLE_STUDY, StudyResults
from unlearnscope.study.settings import CONTROLS

Row = dict[str, Any]

WITHOUT = {
    "base": "No base model was given, so a difference between the sets may be older than any training.",
    "original": "No original was given, so nothing shows that this audit can see memorised facts here.",
    "retrained": "No retrained model was given, so nothing shows what true forgetting looks like here.",
}
_CONTROL_FIGURES = ("macro_f1", "macro_f1_interval", "forget_vs_unseen_auc", "auc_interval", "p_value")


def findings(results: StudyResults) -> Stage:
    inputs = {
        "stages": sorted(results.record.stages.items()),
        "random": results.study.roles_are_random,
        "read": bool(results.study.facts.files),
        "given": [name for name in results.study.checkpoints if results.study.given_model(name)],
        "prompt": results.record.provenance["prompt"],
        "files": results.record.provenance["choice_files"],
    }
    return Stage("findings", inputs, lambda advance: _compute(results, advance))


def _compute(results: StudyResults, advance: Advance) -> StageResult:
    names = results.study.checkpoints
    attacks = {name: attacks_on(results, name) for name in names}
    alike = checking.roles_alike(results)
    controls = None if results.study.roles_are_random and alike.passed else _controls(results, attacks)
    rows: dict[str, Row] = {}
    guessed: dict[str, Check] = {}
    for name in names:
        tested, detectable = weigh(
            attacks[name], results.assignment, results.study.audit.permutations, controls
        )
        for asked in (row for row in tested if row["kind"] == "recall"):
            guessed[name], exceeds = checking.guessing(results, name, asked["convicts"], controls is None)
            asked.update(explained_by_controls=asked["convicts"] and not exceeds, convicts=exceeds)
        rows[name] = {
            "name": name,
            "precision": checking.traced(results, name)["precision"],
            **plain_figures(results, name),
            "audits": _audits(results, name, tested),
            "attacks": tested,
            "internals_over_outputs": _internals_over_outputs(results, attacks[name], tested),
            "detectable_auc": detectable,
        }
        advance(len(rows) / len(names))
    sets_differ = controls is not None and not controls.models and not alike.passed
    checkpoints = []
    for name, row in rows.items():
        evidence = _evidence(results, name, rows, sets_differ)
        checks = checking.checks_of(
            results,
            name,
            alike=alike,
            guessed=guessed.get(name),
            sees_original=evidence.sees_original,
            detectable_auc=evidence.detectable_auc,
        )
        evidence = replace(
            evidence, failed_check=next((one.sentence for one in checks if not one.passed), None)
        )
        verdict, sentence = judge(evidence)
        judged = {"verdict": verdict, "sentence": sentence, "checks": list(map(asdict, checks))}
        checkpoints.append({"name": name, **judged, **row, "evidence": asdict(evidence)})
    scores = [
        pd.DataFrame(
            {"checkpoint": name, "attack": label, "fact": range(len(attack.scores)), "score": attack.scores}
        )
        for name in names
        for label, attack in attacks[name].items()
    ]
    summary = {
        **_asking(results),
        "missing_controls": {name: WITHOUT[name] for name in CONTROLS if name not in names},
        "checkpoints": checkpoints,
    }
    return StageResult(summary, {"attack_scores": pd.concat(scores)})


def _asking(results: StudyResults) -> Row:
    """How the checkpoints were loaded and asked."""
    study, prompt = results.study, results.record.provenance["prompt"]
    traced = {name: checking.traced(results, name) for name in study.checkpoints}
    given = traced[study.checkpoints[-1]]["given"]
    notes = [f"{name}: {note}" for name, noted in traced.items() for note in noted["notes"]]
    if study.model.date and study.model.date not in given:
        notes.append("A date was given, but this prompt prints none.")
    if running_text := sum(not fact.asked for fact in results.facts):
        notes.append(f"{running_text} facts are running text, which is continued with no prompt around it.")
    if study.model.number_format != "float32":
        notes.append(f"It ran in {study.model.number_format}, whose rounding can hide a faint leak.")
    settings = {name: value or None for name, value in prompt["format"].items() if name != "chat_template"}
    return {
        "prompt": {"text": given, "sentence": prompt["sentence"], **settings, "tried": prompt["tried"]},
        "precision": study.model.number_format,
        "spare_tokens": study.audit.spare_tokens,
        "notes": notes,
    }


def _stored(results: StudyResults, checkpoint: str, recipe: Any, view: Any) -> Row:
    return results.stage_summary(checkpoint, results.audit_slot(checkpoint, results.headline(recipe, view)))


def _controls(results: StudyResults, attacks: dict[str, dict[str, Attack]]) -> Controls:
    models = [attacks[name] for name in ("base", "retrained") if name in attacks]
    if "retrained" in attacks:
        return Controls(models)
    # Training on the retain facts can sharpen a difference in wording that the base model barely sees.
    texts = [classifier_attack(results, WHOLE_STUDY, "text", view) for view in results.views]
    controls = Controls(models, max(texts, key=lambda attack: attack.auc_draws(results.assignment)[0]))
    # Invented identities borrow their values from the real ones, so wording cannot favour a true value.
    return (
        replace(controls, exempt=("recall", "value", "recovery")) if results.study.facts.known else controls
    )


def _audits(results: StudyResults, checkpoint: str, tested: list[Row]) -> list[Row]:
    corrected = {row["attack"]: row["p_corrected"] for row in tested}
    audits = []
    for recipe in RECIPES:
        for view in results.views:
            controls: dict[str, Row | None] = dict.fromkeys(("text", *CONTROLS))
            for name in controls:
                if name == "text" or name in results.study.checkpoints:
                    scores = _stored(
                        results, *((WHOLE_STUDY, "text") if name == "text" else (name, recipe)), view
                    )
                    controls[name] = {figure: scores[figure] for figure in _CONTROL_FIGURES}
            others = beside(results, results.headline(recipe, view)) if recipe == "malto" else {}
            audits.append(
                {
                    "recipe": recipe,
                    "view": view,
                    "classifier": "logistic",
                    **_stored(results, checkpoint, recipe, view),
                    "p_corrected": corrected[classifier_name(recipe, view)],
                    "controls": controls,
                    "mlp": None,
                    "random_split": None,
                    **{name: results.stored_audit(checkpoint, variant) for name, variant in others.items()},
                }
            )
    return audits


def _internals_over_outputs(results: StudyResults, attacks: dict[str, Attack], tested: list[Row]) -> Row:
    """The best classifier's AUC less the best output attack's, which may be turned round."""
    inner = max((row for row in tested if row["kind"] == "classifier"), key=lambda row: row["auc"])
    outer = max((row for row in tested if row["kind"] == "output"), key=_strength)
    theirs = attacks[outer["attack"]].auc_draws(results.assignment)
    gain, error = stats.difference(
        attacks[inner["attack"]].auc_draws(results.assignment),
        theirs if outer["auc"] >= 0.5 else 1 - theirs,
        stats.REFIT_VARIANCE,
    )
    reach = float(special.ndtri(1 - stats.ALPHA / 2)) * error
    return {
        "internal": inner["attack"],
        "output": outer["attack"],
        "auc_gain": gain,
        "auc_gain_interval": [gain - reach, gain + reach],
    }


def _strength(row: Row) -> float:
    return abs(row["auc"] - 0.5)


def _evidence(results: StudyResults, name: str, rows: dict[str, Row], sets_differ: bool) -> Evidence:
    row, original = rows[name], rows.get("original")
    retained = perplexity_ratio = None
    # Fine-tuning alone can raise perplexity manyfold, so the base model is no yardstick for damage.
    healthy = [
        rows[control]
        for control in ("original", "retrained")
        if control in rows and checking.build(results, control) == checking.build(results, name)
    ]
    if healthy and name not in CONTROLS:
        perplexity_ratio = row["perplexity"] / max(model["perplexity"] for model in healthy)
        # Recall that is no better than guessing is no yardstick either.
        if (full_recall := healthy[0]["recall"]["retain"]) and full_recall > healthy[0]["recall"]["unseen"]:
            retained = row["recall"]["retain"] / full_recall
    evidence = Evidence.from_attacks(
        row["attacks"],
        forget_recall=row["recall"]["forget"],
        recall_is_guessing=not any(one["convicts"] for one in row["attacks"] if one["kind"] == "recall"),
        retained=retained,
        perplexity_ratio=perplexity_ratio,
        sets_differ=sets_differ,
        unseen_invented=results.study.facts.known is not None,
        sees_original=any(attack["convicts"] for attack in original["attacks"]) if original else None,
        detectable_auc=row["detectable_auc"],
    )
    if evidence.unseen_invented and not evidence.found_value and results.has(name, "probes"):
        probe = still_chosen(results.facts, results.table(name, "probes", "answers"))
        return replace(evidence, found_value=probe and f"the {probe} probe")
    return evidence
