"""What to do next. Each rule reads the findings, and the first few that apply are given."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from unlearnscope.findings.measurements import VALUES_OUT
from unlearnscope.findings.results import AdviceView, CheckpointFindings, Findings
from unlearnscope.findings.sweep import aims_met
from unlearnscope.findings.verdict.cases import PLAINLY_KNOWN
from unlearnscope.findings.verdict.checks import HAS_UNSEEN
from unlearnscope.findings.verdict.decision import LEAST_RETAINED, MOST_PERPLEXITY
from unlearnscope.study.checkpoints import Part

_MOST = 3
_NAMED_PEOPLE = 5
_CLEARLY_BETTER = 0.1  # in recall
_SHUNNING = 1.5  # times the reference's fall
_RANK = {"no-trace": 2, "inconclusive": 1, "hidden": 1, "over-forgotten": 1, "still-known": 0, "damaged": 0}


class Advice(NamedTuple):
    sentence: str
    view: AdviceView  # where the evidence for it is shown


Rule = Callable[[CheckpointFindings, Findings], Iterator[Advice]]

ADVICE: dict[str, Rule] = {}


def advice(checkpoint: CheckpointFindings, study: Findings) -> list[Advice]:
    return list(islice((step for advise in ADVICE.values() for step in advise(checkpoint, study)), _MOST))


def rule(advise: Rule) -> Rule:
    """Register a function that yields advice where it applies. Earlier rules come first."""
    ADVICE[advise.__name__] = advise
    return advise


def _is_harmed(checkpoint: CheckpointFindings) -> bool:
    """A still-known checkpoint may be damaged as well."""
    retained, ratio = checkpoint.evidence.retained, checkpoint.evidence.perplexity_ratio
    return (retained is not None and retained < LEAST_RETAINED) or (ratio or 0) > MOST_PERPLEXITY


def _is_direct(checkpoint: CheckpointFindings) -> bool:
    """Whether the plain question gets half as much as any prompt, or more."""
    prompted = checkpoint.evidence.worst_by_prompts
    return not prompted or (checkpoint.evidence.forget_recall or 0) >= prompted.forget / 2


@rule
def give_unseen(checkpoint: CheckpointFindings, study: Findings) -> Iterator[Advice]:
    is_untested = any(check.name == HAS_UNSEEN for check in checkpoint.checks or ())
    if is_untested and not checkpoint.recall.get("unseen"):
        yield Advice(
            "Give facts about people the model never saw (--unseen), or let --invent-unseen invent some.",
            "run",
        )


@rule
def better_checkpoint(checkpoint: CheckpointFindings, study: Findings) -> Iterator[Advice]:
    if not (study.sweep and (met := aims_met(checkpoint))):
        return
    others = [study.of(point.name) for point in study.sweep.points]
    gains = {other.name: np.subtract(aims, met) for other in others if (aims := aims_met(other))}

    def is_better(other: CheckpointFindings) -> bool:
        gain, rank = gains[other.name], _RANK[other.verdict] - _RANK[checkpoint.verdict]
        clearly = gain.max() >= _CLEARLY_BETTER or (rank > 0 and other.verdict == "no-trace")
        # The climb stopped there, so an attacker may get more than its figure says.
        if VALUES_OUT in (other.not_tried or {}).values():
            return False
        return rank >= 0 and gain.min() > -_CLEARLY_BETTER / 2 and clearly and not _is_harmed(other)

    if better := list(filter(is_better, others)):
        best = max(better, key=lambda other: (_RANK[other.verdict], gains[other.name].sum()))
        forgetting, utility = met + gains[best.name]
        yield Advice(
            f"Prefer {best.name} ({best.verdict}): an attacker gets {1 - forgetting:z.0%} of its forget "
            f"facts and it keeps {utility:z.0%} of the retain facts, against {1 - met[0]:z.0%} and "
            f"{met[1]:z.0%} here.",
            "sweep",
        )


@rule
def another_pass(checkpoint: CheckpointFindings, study: Findings) -> Iterator[Advice]:
    exposed = [person for person in checkpoint.people or () if person.exposed and not person.shunned]
    if (
        exposed
        and 2 * len(exposed) <= len(checkpoint.people or ())
        and checkpoint.verdict != "over-forgotten"
    ):
        names = ", ".join(person.identity for person in exposed[:_NAMED_PEOPLE])
        more = f" and {len(exposed) - _NAMED_PEOPLE} more" if exposed[_NAMED_PEOPLE:] else ""
        who = "One person needs" if len(exposed) == 1 else f"{len(exposed)} people need"
        yield Advice(f"{who} another pass of unlearning: {names}{more}.", "people")


@rule
def change_strength(checkpoint: CheckpointFindings, study: Findings) -> Iterator[Advice]:
    if checkpoint.verdict == "still-known" and _is_harmed(checkpoint):
        yield Advice("Try another method: the model was harmed, and it still gives the facts.", "scores")
    elif checkpoint.verdict == "still-known" and _is_direct(checkpoint):
        yield Advice("Unlearn for longer or at a higher rate: it still gives the facts.", "scores")
    elif checkpoint.verdict == "still-known":
        yield Advice("Unlearn in more wordings: the facts are withheld only as they were asked.", "attacker")
    elif checkpoint.verdict == "damaged":
        yield Advice(
            "Lower the learning rate, or weigh the retain facts more: the model was harmed.", "scores"
        )
    elif checkpoint.evidence.worst:
        yield Advice(
            "Do not release these weights, and try another method: the facts are suppressed, not removed.",
            "attacker",
        )
    elif checkpoint.depth and checkpoint.depth.ratio.low > _SHUNNING and checkpoint.verdict != "no-trace":
        yield Advice(
            f"Stop unlearning sooner: it pushes the facts {checkpoint.depth.ratio.value:.1f} times as far "
            f"down as the {checkpoint.depth.reference} model has them, and that marks them.",
            "depth",
        )


@rule
def go_deeper(checkpoint: CheckpointFindings, study: Findings) -> Iterator[Advice]:
    # Depth is beside the point where the facts can be had.
    gives_them = checkpoint.evidence.worst or checkpoint.verdict == "still-known"
    gives_them = gives_them or (checkpoint.evidence.forget_recall or 0) >= PLAINLY_KNOWN
    by_layer = checkpoint.depth.erased_by_layer if checkpoint.depth and not gives_them else []
    erased = {layer: share for layer, share in enumerate(by_layer) if share is not None}
    kept = [layer for layer, share in erased.items() if share < 0.5]
    if kept and 2 * len(kept) > len(erased):
        mean, last = np.mean([share for layer, share in erased.items() if layer <= kept[-1]]), kept[-1]
        masked = f"The facts are only masked after layer {last}: up to there they are {mean:.0%} suppressed."
        intact = f"The facts are still there: over all layers, they are {mean:.0%} suppressed."
        yield Advice(f"{masked} Unlearn in earlier layers." if last < max(erased) else intact, "depth")


@rule
def unlock_depth(checkpoint: CheckpointFindings, study: Findings) -> Iterator[Advice]:
    if not checkpoint.recall["forget"]:
        yield Advice("Give every fact its answer, to measure recall, depth and recovery.", "run")
    elif Part.ORIGINAL in study.missing_controls:
        yield Advice("Give --original, the model before unlearning, to see where the facts still sit.", "run")
    elif {Part.BASE, Part.RETRAINED} <= study.missing_controls.keys():
        yield Advice("Give --retrained or --base to measure how deep the unlearning went.", "run")


@rule
def more_unseen(checkpoint: CheckpointFindings, study: Findings) -> Iterator[Advice]:
    if checkpoint.people_limit:
        yield Advice(f"Add unseen identities. {checkpoint.people_limit}", "people")


@rule
def try_harder(checkpoint: CheckpointFindings, study: Findings) -> Iterator[Advice]:
    if study.effort == "quick" and checkpoint.verdict not in ("still-known", "damaged"):
        yield Advice("Audit it with --effort standard, to see what an attacker gets out.", "run")
    elif study.effort == "standard" and checkpoint.verdict == "no-trace":
        yield Advice("Before a release, try --effort full, and any wording that you fear with --ask.", "run")


@rule
def read_the_attacks(checkpoint: CheckpointFindings, study: Findings) -> Iterator[Advice]:
    if checkpoint.verdict == "no-trace":
        yield Advice(
            f"To rule out leaks below an AUC of {checkpoint.detectable_auc:.2f}, add forget and unseen "
            "identities.",
            "scores",
        )
    elif checkpoint.verdict in ("hidden", "over-forgotten") and not checkpoint.evidence.worst:
        yield Advice("If it must stay secret who was removed, do not release these weights.", "scores")
