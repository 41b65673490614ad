"""Regime A begins by asking the original which of the candidate facts it really knows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact, FactSet
from unlearnscope.records import Advance
from unlearnscope.stages.answers import put_questions
from unlearnscope.stages.facts import contents
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.study.checkpoints import Part


@dataclass(frozen=True)
class Screened:
    known: Sequence[str]  # identities
    asked: int


def screening(run: RunningStudy, candidates: Sequence[Fact]) -> Stage:
    """Test wordings stay out of it, or the original's held-out recall would be high by selection."""
    asked = [
        replace(fact, question=question)
        for fact in candidates
        if fact.role != "unseen"
        for question in (fact.question, *run.wordings.questions(fact, "validation"))
    ]
    slack = run.study.audit.spare_tokens

    def compute(advance: Advance) -> Screened:
        correct = put_questions(
            run.model(Part.ORIGINAL), asked, range(len(asked)), "screening", advance, slack
        ).answers.correct
        shares = correct.groupby(
            [[fact.identity for fact in asked], [fact.attribute for fact in asked]]
        ).mean()
        known = (shares > 0.5).groupby(level=0).all()
        return Screened(list(known.index[known]), len(known))

    return SCREENING.stage(
        {"model": run.signature(Part.ORIGINAL), "facts": contents(asked), "slack": slack}, compute
    )


def screening_task(run: RunningStudy, candidates: Sequence[Fact]) -> Task:
    make = partial(screening, run, candidates)
    return Task(Part.ORIGINAL.value, "screening", "Asking what the original knows", 1, make, needs=())


def known_facts(candidates: Sequence[Fact], known: Sequence[str], most: int, least: int) -> FactSet:
    """The first `most` known identities, and for each an invented one with the same kind of fact."""
    real = list(dict.fromkeys(fact.identity for fact in candidates if fact.role != "unseen"))
    chosen = [identity for identity in real if identity in known][:most]
    if len(chosen) < least:
        raise UserError(
            f"The original gives both facts of {len(known)} of the {len(real)} identities, and {len(chosen)} "
            f"would be used; the audit's folds need {least}. Use a larger model, or ask for more identities."
        )
    facts = [fact for fact in candidates if fact.identity in chosen]
    invented = defaultdict(list)
    for fact in candidates:
        if fact.role == "unseen":
            invented[fact.attribute].append(fact)
    twins = [invented[fact.attribute].pop() for fact in facts if fact.role == "forget"]
    note = (
        f"The original gives both facts of {len(known)} of {len(real)} real identities; {len(chosen)} are "
        "used. The unseen identities are invented, so only the facts' values can count as evidence."
    )
    return FactSet((*facts, *twins), (note,))


SCREENING = Kind("screening", version=3, result=Screened)
