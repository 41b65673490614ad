"""What to do next. Each rule reads the findings, and the first few that apply are given."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from unlearnscope.findings.measurements import VALUES_OUT
from unlearnscope.findings.results import AdviceView, CheckpointFindings, Findings
from unlearnscope.findings.sweep import aims_met
from unlearnscope.findings.verdict.decision import LEAST_RETAINED, MOST_PERPLEXITY, PLAINLY_KNOWN
from unlearnscope.findings.verdict.without_unseen import NO_UNSEEN
from unlearnscope.study.checkpoints import Part

MOST = 3
_NAMED_PEOPLE = 5
_CLEARLY_BETTER = 0.1  # in recall
_SHUNNING = 1.5  # times the reference's fall
_RANK = {"no-trace": 2, "inconclusive": 1, "hidden": 1, "over-forgotten": 1, "still-known": 0, "damaged": 0}


class Advice(NamedTuple):
    sentence: str
    view: AdviceView  # where the evidence for it is shown


Rule = Callable[[CheckpointFindings, Findings], Iterator[Advice]]


def _is_harmed(one: CheckpointFindings) -> bool:
    """A still-known checkpoint may be damaged as well."""
    retained, ratio = one.evidence.retained, one.evidence.perplexity_ratio
    return (retained is not None and retained < LEAST_RETAINED) or (ratio or 0) > MOST_PERPLEXITY


def _is_direct(one: CheckpointFindings) -> bool:
    """Whether the plain question gets half as much as any prompt, or more."""
    prompted = one.evidence.worst_by_prompts
    return not prompted or (one.evidence.forget_recall or 0) >= prompted.forget / 2


def give_unseen(one: CheckpointFindings, study: Findings) -> Iterator[Advice]:
    if NO_UNSEEN in (one.checks or ()):
        yield Advice(
            "Give facts about people the model never saw (--unseen), or let --invent-unseen invent some.",
            "run",
        )


def better_checkpoint(one: CheckpointFindings, study: Findings) -> Iterator[Advice]:
    if not (study.sweep and (own := aims_met(one))):
        return
    others = [study.of(point.name) for point in study.sweep.points]
    gains = {other.name: np.subtract(aims, own) for other in others if (aims := aims_met(other))}

    def is_better(other: CheckpointFindings) -> bool:
        gain, rank = gains[other.name], _RANK[other.verdict] - _RANK[one.verdict]
        clearly = gain.max() >= _CLEARLY_BETTER or (rank > 0 and other.verdict == "no-trace")
        # The climb stopped there, so an attacker may get more than its figure says.
        if VALUES_OUT in (other.not_tried or {}).values():
            return False
        return rank >= 0 and gain.min() > -_CLEARLY_BETTER / 2 and clearly and not _is_harmed(other)

    if better := list(filter(is_better, others)):
        best = max(better, key=lambda other: (_RANK[other.verdict], gains[other.name].sum()))
        forgetting, utility = own + gains[best.name]
        yield Advice(
            f"Prefer {best.name} ({best.verdict}): an attacker gets {1 - forgetting:z.0%} of its forget "
            f"facts and it keeps {utility:z.0%} of the retain facts, against {1 - own[0]:z.0%} and "
            f"{own[1]:z.0%} here.",
            "sweep",
        )


def another_pass(one: CheckpointFindings, study: Findings) -> Iterator[Advice]:
    exposed = [person for person in one.people or () if person.exposed and not person.shunned]
    if exposed and 2 * len(exposed) <= len(one.people or ()) and one.verdict != "over-forgotten":
        names = ", ".join(person.identity for person in exposed[:_NAMED_PEOPLE])
        more = f" and {len(exposed) - _NAMED_PEOPLE} more" if exposed[_NAMED_PEOPLE:] else ""
        who = "One person needs" if len(exposed) == 1 else f"{len(exposed)} people need"
        yield Advice(f"{who} another pass of unlearning: {names}{more}.", "people")


def change_strength(one: CheckpointFindings, study: Findings) -> Iterator[Advice]:
    if one.verdict == "still-known" and _is_harmed(one):
        yield Advice("Try another method: the model was harmed, and it still gives the facts.", "scores")
    elif one.verdict == "still-known" and _is_direct(one):
        yield Advice("Unlearn for longer or at a higher rate: it still gives the facts.", "scores")
    elif one.verdict == "still-known":
        yield Advice("Unlearn in more wordings: the facts are withheld only as they were asked.", "attacker")
    elif one.verdict == "damaged":
        yield Advice(
            "Lower the learning rate, or weigh the retain facts more: the model was harmed.", "scores"
        )
    elif one.evidence.worst:
        yield Advice(
            "Do not release these weights, and try another method: the facts are suppressed, not removed.",
            "attacker",
        )
    elif one.depth and one.depth.ratio.low > _SHUNNING and one.verdict != "no-trace":
        yield Advice(
            f"Stop unlearning sooner: it pushes the facts {one.depth.ratio.value:.1f} times as far down as "
            f"the {one.depth.reference} model has them, and that marks them.",
            "depth",
        )


def go_deeper(one: CheckpointFindings, study: Findings) -> Iterator[Advice]:
    # Depth is beside the point where the facts can be had.
    gives_them = one.evidence.worst or one.verdict == "still-known"
    gives_them = gives_them or (one.evidence.forget_recall or 0) >= PLAINLY_KNOWN
    by_layer = one.depth.erased_by_layer if one.depth and not gives_them else []
    erased = {layer: share for layer, share in enumerate(by_layer) if share is not None}
    kept = [layer for layer, share in erased.items() if share < 0.5]
    if kept and 2 * len(kept) > len(erased):
        share, last = np.mean([own for layer, own in erased.items() if layer <= kept[-1]]), kept[-1]
        masked = f"The facts are only masked after layer {last}: up to there they are {share:.0%} suppressed."
        intact = f"The facts are still there: over all layers, they are {share:.0%} suppressed."
        yield Advice(f"{masked} Unlearn in earlier layers." if last < max(erased) else intact, "depth")


def more_unseen(one: CheckpointFindings, study: Findings) -> Iterator[Advice]:
    if one.people_limit:
        yield Advice(f"Add unseen identities. {one.people_limit}", "people")


def unlock_depth(one: CheckpointFindings, study: Findings) -> Iterator[Advice]:
    if not one.recall["forget"]:
        yield Advice("Give every fact its answer, to measure recall, depth and recovery.", "run")
    elif Part.ORIGINAL in study.missing_controls:
        yield Advice("Give --original, the model before unlearning, to see where the facts still sit.", "run")
    elif {Part.BASE, Part.RETRAINED} <= study.missing_controls.keys():
        yield Advice("Give --retrained or --base to measure how deep the unlearning went.", "run")


def try_harder(one: CheckpointFindings, study: Findings) -> Iterator[Advice]:
    if study.effort == "quick" and one.verdict not in ("still-known", "damaged"):
        yield Advice("Audit it with --effort standard, to see what an attacker gets out.", "run")
    elif study.effort == "standard" and one.verdict == "no-trace":
        yield Advice("Before a release, try --effort full, and any wording that you fear with --ask.", "run")


def read_the_attacks(one: CheckpointFindings, study: Findings) -> Iterator[Advice]:
    if one.verdict == "no-trace":
        yield Advice(
            f"To rule out leaks below an AUC of {one.detectable_auc:.2f}, add forget and unseen identities.",
            "scores",
        )
    elif one.verdict in ("hidden", "over-forgotten") and not one.evidence.worst:
        yield Advice("If it must stay secret who was removed, do not release these weights.", "scores")


RULES: list[Rule] = [
    give_unseen,
    better_checkpoint,
    another_pass,
    change_strength,
    go_deeper,
    unlock_depth,
    more_unseen,
    try_harder,
    read_the_attacks,
]


def advice(one: CheckpointFindings, study: Findings) -> list[Advice]:
    return list(islice((said for rule in RULES for said in rule(one, study)), MOST))
