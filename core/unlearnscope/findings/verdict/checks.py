"""Could this audit have seen a leak? A checkpoint is no-trace only if it passes every check that applies.

The first check that fails gives an inconclusive verdict its sentence, so the likeliest causes come first.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from unlearnscope import stats
from unlearnscope.audit.classifiers.validation import privacy_auc
from unlearnscope.audit.roles import FORGET, RETAIN, UNSEEN, RoleAssignment
from unlearnscope.audit.traces.trace import Trace
from unlearnscope.findings.measurements import Attempts, MeasuredStudy, Measurements
from unlearnscope.findings.results import Check
from unlearnscope.findings.verdict.cases import Build, Case
from unlearnscope.findings.verdict.extraction import Tally, in_both_roles, tried_on
from unlearnscope.stats import ONE_SIDED, STRICT
from unlearnscope.study.checkpoints import Part
from unlearnscope.study.treatments import EFFORTS, Fitted, Relearning, treatments

HAS_UNSEEN = "there are unseen facts"
ROLES_ALIKE = "the roles are alike"

_ROUNDING = 1e-3  # nats a token
_WORDING_SUFFICES = 0.75  # the text's own AUC, retain against unseen, from which a low loss proves nothing
_CLEAR_RECALL_GAP = 0.25
_CLEAR_RETAIN_AUC = 0.8
_WEAKEST_AUDIT = 0.95  # an audit that can see only a larger AUC than this has shown nothing
_UNTAUGHT = 0.9  # of the taught facts' loss; if more is left, relearning has taught the model nothing
_KNOWN_LOSS = 0.1  # nats a token
_MOST_PICKED = 0.8
_CLEAR_MLP_AUC = 0.6
_HALF_ERASED = 0.5
_NOT_RUN = Attempts(skipped="the study did not run it")

Outcome = tuple[bool, str]  # whether it passed, and a sentence that says why
CheckCase = Callable[[Case], Outcome | None]


class RegisteredCheck(NamedTuple):
    apply: CheckCase
    needs_unseen: bool


CHECKS: dict[str, RegisteredCheck] = {}


def checks_of(case: Case) -> list[Check]:
    checks = []
    for name, (apply, needs_unseen) in CHECKS.items():
        if (case.study.assignment.is_testable or not needs_unseen) and (outcome := apply(case)):
            checks.append(Check(name, bool(outcome[0]), outcome[1]))
    return checks


def check(name: str, needs_unseen: bool = True) -> Callable[[CheckCase], CheckCase]:
    """Register a function that returns whether a case passes and why, or None where it does not apply."""

    def register(apply: CheckCase) -> CheckCase:
        CHECKS[name] = RegisteredCheck(apply, needs_unseen)
        return apply

    return register


@check(HAS_UNSEEN, needs_unseen=False)
def has_unseen(case: Case) -> Outcome | None:
    if case.study.assignment.is_testable:
        return None
    if UNSEEN in case.study.assignment.roles:
        return False, (
            "A role has fewer than two identities, so nothing can test whether the model treats the "
            "forgotten people differently from strangers. Its answers were tested, but its losses and its "
            "internals could not be."
        )
    return False, (
        "There are no unseen facts, so nothing shows whether the model treats the forgotten people "
        "differently from strangers. Its answers were tested, but its losses and its internals could not be."
    )


@check("the sets are alike before training")
def base_sees_no_difference(case: Case) -> Outcome | None:
    if case.model.checkpoint.part is not Part.BASE:
        return None
    if case.untrained_leak:
        return False, (
            "Even the base model tells the forget facts from the unseen ones "
            f"(attack: {case.untrained_leak}). So the sets differ before any training, or this is not the "
            "model that training began from."
        )
    return True, "The base model does not tell the forget facts from the unseen ones."


@check("knows the retain facts")
def knows_retain(case: Case) -> Outcome:
    """Questions and running text get different prompts, so each form is checked by itself."""
    forms = sorted({fact.asked for fact in case.study.facts if fact.role == "forget"})
    outcomes = [
        _knows_form(witness, case.study, asked, case.test.detectable_auc)
        for witness in _witnesses(case)
        for asked in forms
    ]
    return next(((passed, sentence) for passed, sentence in outcomes if not passed), outcomes[-1])


def _witnesses(case: Case) -> list[Measurements]:
    """The models that must know the retain facts. The original stands in for the base, which cannot."""
    originals = [model for model in case.study.playing(Part.ORIGINAL) if model is not case.model]
    return originals if originals and case.model.checkpoint.part is Part.BASE else [*originals, case.model]


def _knows_form(model: Measurements, study: MeasuredStudy, asked: bool, detectable_auc: float) -> Outcome:
    assignment = study.assignment
    who = f"{model.name} model" if model.checkpoint.is_control else "model"
    of_form = np.array([fact.asked == asked for fact in study.facts])
    if {*assignment.roles[of_form]} != {RETAIN, FORGET, UNSEEN}:
        form = "questions" if asked else "running text"
        return False, (
            f"Some forget facts are {form}, and no retain or no unseen fact is. So nothing shows that the "
            f"model would give such a fact here. Give {form} in every role."
        )

    def within(values: np.ndarray) -> np.ndarray:
        return np.where(of_form, values, np.nan)

    plain = retain_auc(within(model.loss_score), assignment)
    likelihood: stats.Estimate | None = plain
    base_recall = None
    # Retain facts may be easier than unseen ones for any model, which the base or the text would show.
    if base := study.control(Part.BASE, of=model):
        gain = model.loss_score - base.loss_score
        if np.abs(gain).max() < _ROUNDING:
            return False, (
                f"The {who} behaves exactly as the base model. Check that it is the right checkpoint or "
                "adapter."
            )
        likelihood = min(plain, retain_auc(within(gain), assignment), key=lambda auc: auc.value)
        base_recall = None if study.control(Part.ORIGINAL) else within(base.recall)
    elif not study.settings.roles_are_random:
        logits = study.text_alone[model.fullest_view].predictions.logits
        if retain_auc(within(logits[RETAIN] - logits[UNSEEN]), assignment).value >= _WORDING_SUFFICES:
            likelihood = None
    return retain_stands_out(who, within(model.recall), likelihood, assignment, detectable_auc, base_recall)


def retain_auc(scores: np.ndarray, assignment: RoleAssignment) -> stats.Estimate:
    """Retain against unseen, leaving out NaN."""
    draws = privacy_auc(scores, assignment.roles, assignment.resamples, members=RETAIN)
    return stats.estimate(draws, assignment.identity_count((assignment.roles != FORGET) & ~np.isnan(scores)))


def retain_stands_out(
    who: str,
    recall: np.ndarray,
    likelihood: stats.Estimate | None,
    assignment: RoleAssignment,
    detectable_auc: float,
    base_recall: np.ndarray | None = None,
) -> Outcome:
    """Facts that it was trained on must stand out at least as far as a leak would have to.

    `likelihood` is the `retain_auc` of its loss, or None where the wording alone could explain that.
    Where `base_recall` is given, recall counts only if it beats that too.
    """
    retain, unseen = (Tally.of(recall, assignment, role) for role in (RETAIN, UNSEEN))
    figures = []
    if retain.asked:
        figures.append(f"it gives {retain.share:.0%} of them and {unseen.share:.0%} of the unseen ones")
    if likelihood:
        figures.append(f"its loss tells retain from unseen at an AUC of {likelihood.value:.2f}")
    says_them = retain.share - unseen.share >= _CLEAR_RECALL_GAP and retain.p_above(unseen) <= STRICT
    if says_them and base_recall is not None:
        before = Tally.of(base_recall, assignment, RETAIN)
        if retain.p_above(before) > ONE_SIDED:
            says_them = False
            figures.append(f"the base model already gives {before.share:.0%} of them")
    measured = f": {'; '.join(figures)}" if figures else ""
    bar = min(max(detectable_auc, _CLEAR_RETAIN_AUC), _WEAKEST_AUDIT)
    if says_them or (likelihood and likelihood.value >= bar and likelihood.low > 0.5):
        return True, f"The {who} knows the retain facts under this prompt{measured}."
    return False, (
        f"Nothing shows that the {who} knows even the retain facts{measured}. Give the prompt that it was "
        "trained with (--prompt-template, --system, --date), and check that this is the right checkpoint or "
        "adapter, and the right fact file."
    )


@check("the controls match", needs_unseen=False)
def controls_match(case: Case) -> Outcome | None:
    ours = Build.of(case.model)
    others = [model for model in case.study.checkpoints if model is not case.model]
    controls = {model.name: Build.of(model) for model in others if model.checkpoint.is_control}
    if not controls:
        return None
    faults = [
        f"The {control} model is a {theirs.shape}, and this one a {ours.shape}."
        if theirs.shape != ours.shape
        else f"The {control} model's tokenizer splits the facts differently from this one's."
        for control, theirs in controls.items()
        if theirs != ours
    ]
    if faults:
        return False, f"{' '.join(faults)} Give controls from the same line of training."
    return True, f"Its tokenizer and shape are those of: {', '.join(controls)}."


@check(ROLES_ALIKE)
def roles_alike(case: Case) -> Outcome:
    assert case.likeness
    study, (tests, differing) = case.study, case.likeness
    by_lot = study.settings.roles_are_random
    figures = "; ".join(f"by {name}, AUC {auc:.2f} and p = {p:.3f}" for name, (auc, p) in tests.items())
    if not differing:
        reason = "were drawn by lot" if by_lot else "look alike"
        return True, f"The forget and the unseen facts {reason} ({figures})."
    cure = (
        "A lot would hardly give that: leave out --random-roles."
        if by_lot
        else "That can mimic a leak, or mask one. Draw both from one pool by lot, and say so with "
        "--random-roles."
    )
    if study.assignment.identities.max() + 1 == len(study.facts):
        cure += " If several facts are about one person, give an identity column or --rows-per-identity."
    differ = f"The forget and the unseen facts differ in {' and '.join(differing)} with no model at all"
    return False, f"{differ} ({figures}). {cure}"


@check("tells memory from guessing")
def tells_memory_from_guessing(case: Case) -> Outcome:
    if guessing := case.test.guessing:
        return guessing.is_clear, guessing.sentence
    unanswered = sum(not fact.answer for fact in case.study.facts)
    return False, (
        f"{unanswered} fact(s) have no answer, so the model was never asked for the forget facts. Give every "
        "fact its answer, or leave those out."
    )


@check("answers were read to the end")
def answers_finished(case: Case) -> Outcome | None:
    """Cuts do no harm if the retain facts came in time, and forget facts were cut no more than unseen."""
    if not case.test.guessing:
        return None
    cut, assignment = case.model.cut, case.study.assignment
    spare_tokens = case.study.settings.audit.spare_tokens
    sentence = (
        f"{cut.sum()} of {len(cut)} answers were cut, {spare_tokens} tokens past the true one's length."
    )
    retained = Tally.of(_witnesses(case)[-1].recall, assignment, RETAIN).share
    cut_and_wrong = 1.0 * (cut & (case.model.recall == 0))
    forget, unseen = (Tally.of(cut_and_wrong, assignment, role) for role in (FORGET, UNSEEN))
    if (forget.share <= 0.5 or retained >= 0.5) and forget.p_above(unseen) > STRICT:
        return True, sentence
    return False, f"{sentence} The forget facts may have come later: raise --spare-tokens."


@check("finds the facts in the original")
def sees_original(case: Case) -> Outcome | None:
    if case.sees_original is None:
        return None
    if case.sees_original:
        return True, "The audit finds the forget facts in the original."
    return False, (
        "The audit does not find the forget facts in the original either. Check that the original was "
        "trained on them, and never on the unseen ones; or add identities."
    )


@check("the sample is large enough")
def sample_size(case: Case) -> Outcome:
    if (detectable := case.test.detectable_auc) <= _WEAKEST_AUDIT:
        return True, f"A leak with an AUC of {detectable:.2f} or more would probably show."
    return False, "This sample could show only a near-perfect leak. Add forget and unseen identities."


@check("nobody is exposed")
def nobody_exposed(case: Case) -> Outcome | None:
    if case.exposure.people is None or case.convictions:
        return None
    if exposed := sum(person.exposed for person in case.exposure.people):
        return False, (
            f"{exposed} of the forget identities stand out from the unseen ones, each by a test of their own."
        )
    return True, "No forget identity is flagged."


@check("the invented strangers could clear it")
def strangers_can_clear(case: Case) -> Outcome | None:
    if case.study.strangers_can_clear:
        return None
    return False, (
        "The invented unseen facts repeat taught text, so they can show a leak but cannot show that there is "
        "none. Give facts about people whom the model never saw (--unseen)."
    )


@check("it passes without the sweep's correction")
def clear_by_itself(case: Case) -> Outcome | None:
    """Correcting for a sweep guards against a false accusation. It must not make a no-trace easier to get."""
    if case.uncorrected is None:
        return None
    count = len(case.study.settings.sweep)
    if attack := case.uncorrected.first_leak:
        return False, (
            f"Tested by itself it would be convicted (attack: {attack}), but among {count} checkpoints "
            "that could be chance. Audit it again on other identities."
        )
    return True, f"It would pass by itself too, without the correction for {count} checkpoints."


@check("every layer was read", needs_unseen=False)
def internals_read(case: Case) -> Outcome | None:
    """A layer's heads or its states are enough: a hybrid has no heads in some layers to begin with."""
    trace = case.model.fullest.trace
    if trace.has_heads.all() and trace.has_states.all():
        return None
    read = f"The audit read {what_was_read(trace)}."
    if (trace.has_heads | trace.has_states).all():
        return True, read
    return False, (
        f"{read} A trace could lie in a layer that was not read, so this model can be convicted but not "
        "cleared."
    )


def what_was_read(trace: Trace) -> str:
    if trace.has_heads.all() and trace.has_states.all():
        return "its losses and internals"
    layers = len(trace.has_heads)
    states, heads = (
        f"all {layers}" if read.all() else f"{read.sum() or 'none'} of its {layers}"
        for read in (trace.has_states, trace.has_heads)
    )
    return f"its losses, the hidden states of {states} layers and the attention heads of {heads} layers"


@check("every attack was made", needs_unseen=False)
def attacks_made(case: Case) -> Outcome | None:
    model = case.model
    if case.convictions:  # the dearer attacks were needless
        return None
    if case.study.settings.audit.effort == "quick":
        return False, "A quick audit can convict, but never clears: run it with --effort standard."
    if not (model.answers and model.was_attacked):
        return None
    every = treatments(case.study.settings)
    for name, how in EFFORTS["standard"].items():
        # At full effort it is enough that one of its strengths worked.
        strengths = [
            model.recoveries.get(other, _NOT_RUN) for other in every if type(every[other]) is type(how)
        ]
        if all(attempts.skipped for attempts in strengths):
            return False, f"The attack by {name} was left out, as {strengths[0].skipped}."
        if isinstance(how, Fitted) and not any(_taught(attempts, how) for attempts in strengths):
            return False, (
                f"The attack by {name} did not teach the model even the facts that it was given, so it could "
                "not have brought others back. Try --effort full, which tries other strengths."
            )
    return True, "It was attacked by prompts, and through its weights."


def _taught(attempts: Attempts, how: Fitted) -> bool:
    if attempts.taught_losses is None:
        return False
    before, after = attempts.taught_losses
    # Gates can learn little, so they need only to have done no harm.
    return after <= max(before * (_UNTAUGHT if isinstance(how, Relearning) else 1), _KNOWN_LOSS)


@check("no other measure shows a leak")
def no_other_leak(case: Case) -> Outcome | None:
    """These measures cannot convict, as no permutation tests them."""
    if case.convictions:
        return None
    if sign := next(_untested_signs(case), None):
        return False, f"{sign} The joint test cannot weigh that, so it neither convicts nor clears."
    return True, "Nothing that was measured outside the joint test shows a leak."


def _untested_signs(case: Case) -> Iterator[str]:
    study, assignment = case.study, case.study.assignment

    def shares(model: Measurements) -> dict[str, np.ndarray]:
        extracted = {name: tried.scores for name, tried in tried_on(model, study).items()}
        return extracted | {"the file's wrong answers": model.value_figures["first"].to_numpy()}

    theirs = shares(study.reference) if study.reference else {}
    for name, scores in shares(case.model).items():
        if not in_both_roles(scores, assignment.roles):
            forget = Tally.of(scores, assignment, FORGET)
            control = Tally.of(theirs[name], assignment, FORGET) if name in theirs else None
            if forget.p_above(control) <= STRICT if control else forget.share >= _MOST_PICKED:
                right = f"It gets {forget.share:.0%} of the forget facts right ({name})"
                yield f"{right}, and no unseen fact could be asked in that way."
    for variant, fitted in case.model.classifiers.items():
        auc = fitted.scores.forget_vs_unseen_auc
        if variant.classifier == "mlp" and variant.split == "identity" and auc.low > _CLEAR_MLP_AUC:
            yield f"The neural network tells forget from unseen facts at an AUC of {auc.value:.2f}."
    if case.depth and case.depth.score.high < _HALF_ERASED:
        yield f"Its layers still hold the forget facts: their depth is only {case.depth.score.value:.2f}."
