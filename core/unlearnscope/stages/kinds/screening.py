"""Regime A begins by asking the original which of the candidate facts it really knows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact, FactSet
from unlearnscope.records import Advance
from unlearnscope.stages.kinds.answers import put_questions
from unlearnscope.stages.stage import ModelStage
from unlearnscope.stages.study_facts import contents


@dataclass(frozen=True)
class Screened:
    known: Sequence[str]  # identities
    asked: int


@dataclass(eq=False)
class ScreeningStage(ModelStage[Screened]):
    candidates: Sequence[Fact]

    name = "screening"
    version = 3
    result = Screened
    in_every_run = False

    def label(self) -> str:
        return "Asking what the original knows"

    def inputs(self) -> Mapping[str, Any]:
        return {"model": self.signature, "facts": contents(self._asked()), "slack": self.run.slack}

    def compute(self, advance: Advance) -> Screened:
        asked = self._asked()
        answered = put_questions(self.model, asked, range(len(asked)), "screening", advance, self.run.slack)
        by_fact = [[fact.identity for fact in asked], [fact.attribute for fact in asked]]
        known = (answered.answers.correct.groupby(by_fact).mean() > 0.5).groupby(level=0).all()
        return Screened(list(known.index[known]), len(known))

    def _asked(self) -> list[Fact]:
        """Test wordings stay out of it, or the original's held-out recall would be high by selection."""
        return [
            replace(fact, question=question)
            for fact in self.candidates
            if fact.role != "unseen"
            for question in (fact.question, *self.run.wordings.questions(fact, "validation"))
        ]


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
