"""Apply the checks to a checkpoint: which of them bear on it, and on which measurements."""

from collections.abc import Mapping

import numpy as np

from unlearnscope import stats
from unlearnscope.audit.roles import FORGET, RETAIN, UNSEEN
from unlearnscope.findings.attacks.extraction import RECALL
from unlearnscope.findings.checks import rules
from unlearnscope.findings.checks.rules import Build, Check
from unlearnscope.findings.measurements import MeasuredStudy, Measurements
from unlearnscope.findings.verdict.decision import WEAKEST_AUDIT
from unlearnscope.study.checkpoints import Part

_ROUNDING = 1e-3  # nats a token
_WORDING_SUFFICES = 0.75  # the text's own AUC, retain against unseen, from which a low loss proves nothing


def build(model: Measurements) -> Build:
    return Build(model.fullest.shape, model.fullest.tokens)


def roles_alike(study: MeasuredStudy) -> Check:
    text = min((fitted.scores for fitted in study.text_alone.values()), key=lambda own: own.p_value or 1)
    return rules.roles_alike(
        (text.forget_vs_unseen_auc.value, text.p_value or 1),
        rules.length_difference(study.checkpoints[-1].fullest.trace.lengths, study.assignment),
        by_lot=study.settings.roles_are_random,
        on_trust=not study.settings.facts.built_in,
        grouped=study.assignment.identities.max() + 1 < len(study.facts),
    )


def guessing(
    model: Measurements,
    study: MeasuredStudy,
    attack: str,
    scores: Mapping[str, Mapping[str, np.ndarray]],
    significant: bool,
    by_lot: bool,
) -> tuple[Check, bool]:
    """`scores` has each checkpoint's attacks that make it say the value."""
    saw_them, parent = model.checkpoint.saw_forget_facts, model.checkpoint.parent
    taught_here = not (model.checkpoint.given or (parent and parent.saw_forget_facts and parent.given))
    untrained = study.playing(Part.BASE, Part.RETRAINED) if saw_them else []
    in_play = study.assignment.roles != RETAIN
    fruitful = sum(np.nansum(own[in_play]) > 0 for own in scores[model.name].values())
    return rules.guessing(
        scores[model.name][attack],
        {one.name: scores[one.name].get(attack, one.recall) for one in untrained},
        study.assignment,
        significant,
        by_lot,
        unseen_is_certain=taught_here or not saw_them,
        tries=1 if attack == RECALL else max(fruitful, 1),
        how="" if attack == RECALL else attack.removeprefix("recovery by "),
    )


def checks_of(
    model: Measurements,
    study: MeasuredStudy,
    *,
    alike: Check,
    guessed: Check | None,
    sees_original: bool | None,
    detectable_auc: float,
) -> list[Check]:
    """Those that apply, with the likeliest cause of a blind audit first."""
    # The original speaks for the base model. Any other that has lost the retain facts may be the wrong file.
    witnesses = [one for one in study.playing(Part.ORIGINAL) if one is not model]
    if model.checkpoint.part is not Part.BASE or not witnesses:
        witnesses.append(model)
    forms = sorted({fact.asked for fact in study.facts if fact.role == "forget"})
    knowing = [_knows_retain(one, study, asked, detectable_auc) for one in witnesses for asked in forms]
    found = [
        next((check for check in knowing if not check.passed), knowing[-1]),
        *matching(model, study),
        alike,
    ]
    if guessed:
        retained = rules.Tally.of(witnesses[-1].recall, study.assignment, RETAIN).share
        spare = study.settings.audit.spare_tokens
        found += [
            guessed,
            rules.answers_finished(model.cut, model.recall, retained, study.assignment, spare),
        ]
    else:
        found.append(rules.recall_unmeasured(sum(not fact.answer for fact in study.facts)))
    if sees_original is not None:
        found.append(rules.sees_original(sees_original))
    return [*found, rules.sample_size(detectable_auc, WEAKEST_AUDIT)]


def matching(model: Measurements, study: MeasuredStudy) -> list[Check]:
    """None where it has no control."""
    controls = {
        one.name: build(one) for one in study.checkpoints if one.checkpoint.is_control and one is not model
    }
    return [rules.controls_match(build(model), controls)] if controls else []


def _knows_retain(model: Measurements, study: MeasuredStudy, asked: bool, detectable_auc: float) -> Check:
    """On the facts of one form: running text says nothing of the prompt that questions get."""
    assignment = study.assignment
    who = f"{model.name} model" if model.checkpoint.is_control else "model"
    of_form = np.array([fact.asked == asked for fact in study.facts])
    if {*assignment.roles[of_form]} != {RETAIN, FORGET, UNSEEN}:
        return rules.lacks_form(asked)

    def within(values: np.ndarray) -> np.ndarray:
        return np.where(of_form, values, np.nan)

    plain = rules.retain_auc(within(model.loss_score), assignment)
    likelihood: stats.Estimate | None = plain
    base_recall = None
    # Retain facts may be easier than unseen ones for any model, which the base or the text would show.
    if base := study.control(Part.BASE, of=model):
        gain = model.loss_score - base.loss_score
        if np.abs(gain).max() < _ROUNDING:
            return rules.is_the_base(who)
        likelihood = min(plain, rules.retain_auc(within(gain), assignment), key=lambda auc: auc.value)
        base_recall = None if study.control(Part.ORIGINAL) else within(base.recall)
    elif not study.settings.roles_are_random:
        logits = study.text_alone[model.fullest_view].predictions.logits
        if rules.retain_auc(within(logits[RETAIN] - logits[UNSEEN]), assignment).value >= _WORDING_SUFFICES:
            likelihood = None
    return rules.knows_retain(who, within(model.recall), likelihood, assignment, detectable_auc, base_recall)
