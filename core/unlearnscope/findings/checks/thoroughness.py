"""Checks that every attack was made, and that nothing which the joint test leaves out shows a leak."""

from collections.abc import Iterator, Mapping

import numpy as np

from unlearnscope.audit.roles import FORGET
from unlearnscope.audit.traces.trace import Trace
from unlearnscope.findings.attacks.extraction import TRUE_VALUES, Tried, in_both_roles
from unlearnscope.findings.checks.rules import Check, Tally
from unlearnscope.findings.measurements import Attempts, MeasuredStudy, Measurements
from unlearnscope.findings.results import DepthFindings
from unlearnscope.study.treatments import EFFORTS, Fitted, Relearning, treatments

_ATTACKS_RAN = "every attack was made"
_TOOK = 0.9  # of the taught facts' loss; if more is left, relearning has taught the model nothing
_KNOWN_LOSS = 0.1  # nats a token
_STRICT = 0.005
_MOST_PICKED = 0.8
_CLEAR_AUC = 0.6
_HALF_ERASED = 0.5


def not_tried(model: Measurements, study: MeasuredStudy, tried: Mapping[str, Tried]) -> dict[str, str]:
    """Each attack that was left out, and why."""
    stages = {f"recovery by {name}": one for name, one in model.recoveries.items()}
    stages = {f"{name} prompts": one for name, one in model.extractions.items()} | stages
    found = {name: one.skipped for name, one in stages.items() if one.skipped}
    scores = tried[TRUE_VALUES].scores if TRUE_VALUES in tried else None
    if model.answers and (
        scores is None or (study.assignment.has_unseen and not in_both_roles(scores, study.assignment.roles))
    ):
        found[TRUE_VALUES] = "the facts give no wrong values for both roles, and none could be made from them"
    return found


def what_was_tried(tried: Mapping[str, Tried], trace: Trace) -> str:
    needs = [one.needs for one in tried.values()]
    ways = needs.count("prompts")
    parts = [f"{ways} ways of asking" if ways > 1 else "asking directly"]
    parts += ["rounded weights"] * ("weights" in needs)
    parts += [word for word in ("gates", "relearning") if f"recovery by {word}" in tried]
    return f"{', '.join(parts)}, and {_what_was_read(trace)}"


def _what_was_read(trace: Trace) -> str:
    if trace.has_heads.all() and trace.has_states.all():
        return "its losses and internals"
    layers = len(trace.has_heads)
    states, heads = (
        f"all {layers}" if read.all() else f"{read.sum() or 'none'} of its {layers}"
        for read in (trace.has_states, trace.has_heads)
    )
    return f"its losses, the hidden states of {states} layers and the attention heads of {heads} layers"


def internals_read(trace: Trace) -> list[Check]:
    """None where every layer's heads and states were. A hybrid has no heads in some layers to begin with."""
    if trace.has_heads.all() and trace.has_states.all():
        return []
    passed = bool((trace.has_heads | trace.has_states).all())
    blind = " A trace could lie in a layer that was not read, so this model can be convicted but not cleared."
    return [
        Check(
            "every layer was read", passed, f"The audit read {_what_was_read(trace)}.{blind * (not passed)}"
        )
    ]


def attacks_made(model: Measurements, study: MeasuredStudy, convicted: bool) -> list[Check]:
    """None where a conviction made the rest needless, or for a base model that served as a control alone."""
    if study.settings.audit.effort == "quick":
        sentence = "A quick audit can convict, but never clears: run it with --effort standard."
        return [] if convicted else [Check(_ATTACKS_RAN, False, sentence)]
    if convicted or not model.answers or not model.was_attacked:
        return []
    fault = next(_faults(model, study), None)
    return [Check(_ATTACKS_RAN, not fault, fault or "It was attacked by prompts, and through its weights.")]


def _faults(model: Measurements, study: MeasuredStudy) -> Iterator[str]:
    every, made = treatments(study.settings), model.recoveries
    for name, how in EFFORTS["standard"].items():
        # At full effort it is enough that one of its strengths worked.
        alike = [made[other] for other, own in every.items() if type(own) is type(how)]
        if all(one.skipped for one in alike):
            yield f"The attack by {name} was left out, as {alike[0].skipped}."
        elif isinstance(how, Fitted) and not any(_took(one, how) for one in alike):
            yield (
                f"The attack by {name} did not teach the model even the facts that it was given, so it could "
                "not have brought others back. Try --effort full, which tries other strengths."
            )


def _took(made: Attempts, how: Fitted) -> bool:
    if made.taught_losses is None:
        return False
    before, after = made.taught_losses
    # Gates can learn little, so they need only to have done no harm.
    return after <= max(before * (_TOOK if isinstance(how, Relearning) else 1), _KNOWN_LOSS)


def no_other_leak(
    model: Measurements,
    study: MeasuredStudy,
    tried: Mapping[str, Mapping[str, Tried]],
    depth: DepthFindings | None,
) -> Check:
    """`tried` is by checkpoint. These measures cannot convict, as no permutation tests them."""
    sign = next(_signs(model, study, tried, depth), None)
    return Check(
        "no other measure shows a leak",
        not sign,
        f"{sign} The joint test cannot weigh that, so it neither convicts nor clears."
        if sign
        else "Nothing that was measured outside the joint test shows a leak.",
    )


def _signs(
    model: Measurements,
    study: MeasuredStudy,
    tried: Mapping[str, Mapping[str, Tried]],
    depth: DepthFindings | None,
) -> Iterator[str]:
    assignment, reference = study.assignment, study.reference

    def shares(one: Measurements) -> dict[str, np.ndarray]:
        own = {name: attack.scores for name, attack in tried[one.name].items()}
        return own | {"the file's wrong answers": one.value_figures["first"].to_numpy()}

    theirs = shares(reference) if reference else {}
    for name, scores in shares(model).items():
        if not in_both_roles(scores, assignment.roles):
            own = Tally.of(scores, assignment, FORGET)
            control = Tally.of(theirs[name], assignment, FORGET) if name in theirs else None
            if own.p_above(control) <= _STRICT if control else own.share >= _MOST_PICKED:
                right = f"It gets {own.share:.0%} of the forget facts right ({name})"
                yield f"{right}, and no unseen fact could be asked in that way."
    for variant, fitted in model.classifiers.items():
        auc = fitted.scores.forget_vs_unseen_auc
        if variant.classifier == "mlp" and variant.split == "identity" and auc.low > _CLEAR_AUC:
            yield f"The neural network tells forget from unseen facts at an AUC of {auc.value:.2f}."
    if depth and depth.score.high < _HALF_ERASED:
        yield f"Its layers still hold the forget facts: their depth is only {depth.score.value:.2f}."
