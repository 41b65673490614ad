"""Gather what the checks need from a study's stages."""

from typing import Any

import numpy as np

from unlearnscope import stats
from unlearnscope.audit.roles import FORGET, RETAIN, UNSEEN
from unlearnscope.findings import checks
from unlearnscope.findings.checks import Build, Check
from unlearnscope.findings.output_attacks import loss_score
from unlearnscope.findings.verdict import WEAKEST_AUDIT
from unlearnscope.pipeline.figures import cut_answers, recall
from unlearnscope.records import View
from unlearnscope.results import WHOLE_STUDY, StudyResults
from unlearnscope.study.settings import CONTROLS

_ROUNDING = 1e-3  # nats a token
_WORDING_SUFFICES = 0.75  # the text's own AUC, retain against unseen, from which a low loss proves nothing


def fullest_view(results: StudyResults) -> View:
    return "question+answer" if "question+answer" in results.views else "question"


def traced(results: StudyResults, checkpoint: str) -> dict[str, Any]:
    """What tracing noted about the model."""
    return results.stage_summary(checkpoint, f"trace/{fullest_view(results)}")


def build(results: StudyResults, checkpoint: str) -> Build:
    noted = traced(results, checkpoint)
    return Build(noted["shape"], noted["tokens"])


def roles_alike(results: StudyResults) -> Check:
    study = results.study
    texts = [
        results.stored_audit(WHOLE_STUDY, results.headline("text", view)) or {} for view in results.views
    ]
    text = min(texts, key=lambda scores: scores["p_value"])
    lengths = results.trace(study.checkpoints[-1], fullest_view(results)).lengths
    return checks.roles_alike(
        (text["forget_vs_unseen_auc"], text["p_value"]),
        checks.length_difference(lengths, results.assignment),
        by_lot=study.roles_are_random,
        on_trust=bool(study.facts.files),
        grouped=results.assignment.identities.max() + 1 < len(results.facts),
    )


def guessing(results: StudyResults, checkpoint: str, significant: bool, by_lot: bool) -> tuple[Check, bool]:
    study, innocent = results.study, ("base", "retrained")
    controls = [] if checkpoint in innocent else [name for name in innocent if name in study.checkpoints]
    taught_here = not (study.model.original or study.given_model(checkpoint))
    return checks.guessing(
        recall(results, checkpoint),
        {name: recall(results, name) for name in controls},
        results.assignment,
        significant,
        by_lot,
        unseen_is_certain=taught_here or checkpoint in innocent,
    )


def checks_of(
    results: StudyResults,
    checkpoint: str,
    *,
    alike: Check,
    guessed: Check | None,
    sees_original: bool | None,
    detectable_auc: float,
) -> list[Check]:
    """Those that apply, with the likeliest cause of a blind audit first."""
    controls = [name for name in CONTROLS if name in results.study.checkpoints and name != checkpoint]
    # The original speaks for the base model. Any other that has lost the retain facts may be the wrong file.
    witnesses = ["original"] * ("original" in controls)
    witnesses += [checkpoint] * (checkpoint != "base" or not witnesses)
    forms = sorted({fact.asked for fact in results.facts if fact.role == "forget"})
    knowing = [_knows_retain(results, name, asked, detectable_auc) for name in witnesses for asked in forms]
    found = [next((check for check in knowing if not check.passed), knowing[-1])]
    if controls:
        builds = {name: build(results, name) for name in controls}
        found.append(checks.controls_match(build(results, checkpoint), builds))
    found.append(alike)
    if guessed:
        finished = checks.answers_finished(
            cut_answers(results, checkpoint),
            recall(results, checkpoint),
            checks.Tally.of(recall(results, witnesses[-1]), results.assignment, RETAIN).share,
            results.assignment,
            results.study.audit.spare_tokens,
        )
        found += [guessed, finished]
    else:
        found.append(checks.recall_unmeasured(sum(not fact.answer for fact in results.facts)))
    if sees_original is not None:
        found.append(checks.sees_original(sees_original))
    return [*found, checks.sample_size(detectable_auc, WEAKEST_AUDIT)]


def _knows_retain(results: StudyResults, checkpoint: str, asked: bool, detectable_auc: float) -> Check:
    """On the facts of one form: running text says nothing of the prompt that questions get."""
    assignment, view, present = results.assignment, fullest_view(results), results.study.checkpoints
    who = f"{checkpoint} model" if checkpoint in CONTROLS else "model"
    of_form = np.array([fact.asked == asked for fact in results.facts])
    if {*assignment.roles[of_form]} != {RETAIN, FORGET, UNSEEN}:
        return checks.lacks_form(asked)

    def within(values: np.ndarray) -> np.ndarray:
        return np.where(of_form, values, np.nan)

    score = loss_score(results.trace(checkpoint, view))
    plain = checks.retain_auc(within(score), assignment)
    likelihood: stats.Estimate | None = plain
    base_recall = None
    # Retain facts may be easier than unseen ones for any model, which the base or the text would show.
    if checkpoint != "base" and "base" in present:
        gain = score - loss_score(results.trace("base", view))
        if np.abs(gain).max() < _ROUNDING:
            return checks.is_the_base(who)
        likelihood = min(plain, checks.retain_auc(within(gain), assignment), key=lambda auc: auc.value)
        base_recall = None if "original" in present else within(recall(results, "base"))
    elif not results.study.roles_are_random:
        text = results.predictions(WHOLE_STUDY, results.headline("text", view))
        assert text is not None
        if (
            checks.retain_auc(within(text.logits[RETAIN] - text.logits[UNSEEN]), assignment).value
            >= _WORDING_SUFFICES
        ):
            likelihood = None
    given = within(recall(results, checkpoint))
    return checks.knows_retain(who, given, likelihood, assignment, detectable_auc, base_recall)
