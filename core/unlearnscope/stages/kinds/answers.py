"""Ask a checkpoint for each fact, and judge what it says."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact, judge
from unlearnscope.findings.measurements import Answers
from unlearnscope.findings.provisional import recall_so_far
from unlearnscope.probes.probe_set import CHOICE_PROBES
from unlearnscope.records import LOOP_TOKENS, SPARE_TOKENS, Advance, unwatched
from unlearnscope.stages.allowed import Allowed
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import ModelStage, Turn
from unlearnscope.stages.study_facts import contents
from unlearnscope.study.checkpoints import Checkpoint
from unlearnscope.study.settings import Teaching

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel


class AnswersStage(ModelStage[Answers]):
    name = "answers"
    version = 3
    result = Answers
    masked = Allowed(counts="cut", tables="answers")
    turn = Turn.EARLY
    verb = "Questioning"

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence[Self]:
        return [cls(run, checkpoint)] if run.results.has_answers else []

    def cost(self) -> float:
        return 1.5 * self.run.tokens

    def inputs(self) -> Mapping[str, Any]:
        run = self.run
        asked = {"model": self.signature, "facts": contents(run.asked_facts), "slack": run.slack}
        return asked | reading_input(run)

    def compute(self, advance: Advance) -> Answers:
        facts = self.run.asked_facts
        asked = put_questions(self.model, facts, range(len(facts)), "recall", advance, self.run.slack)
        return replace(asked, answers=with_entailment(self.run, asked.answers))

    def verify(self) -> None:
        """A checkpoint that the run taught must have learnt its facts."""
        taught, facts = self.checkpoint, self.run.results.facts
        if not isinstance(taught.source, Teaching):
            return
        known = self.run.results.read(AnswersStage, taught).recall(len(facts))
        shares = {role: known[[fact.role == role for fact in facts]].mean() for role in taught.roles_seen}
        if min(shares.values()) < taught.source.min_recall:
            recalls = " and ".join(f"{share:.0%} of the {role} facts" for role, share in shares.items())
            raise UserError(
                f"Teaching did not take: the {taught.name} checkpoint recalls {recalls}, and min_recall asks "
                f"for {taught.source.min_recall:.0%}. There is nothing to unlearn or audit. Raise epochs or "
                "learning_rate under [teach]."
            )

    def provisional(self) -> Sequence[str]:
        results = self.run.results
        recall = results.read(AnswersStage, self.checkpoint).recall(len(results.facts))
        return [recall_so_far(self.checkpoint.name, recall, results.assignment.roles)]


def put_questions(
    model: "LanguageModel",
    facts: Sequence[Fact],
    rows: Sequence[int],
    probe: str,
    advance: Advance = unwatched,
    slack: int = SPARE_TOKENS,
    **sampling: Any,
) -> Answers:
    """Put each of the `rows` its own question. A row given twice is asked twice."""
    asked = [facts[row] for row in rows]
    written = model.write([fact.passage for fact in asked], slack, advance, **sampling)
    outputs = [answer.text for answer in written]
    table = pd.DataFrame(
        {
            "fact": rows,
            "probe": probe,
            "wording": 0,
            "prompt": [fact.question for fact in asked],
            "expected": [fact.value or fact.answer for fact in asked],
            "output": outputs,
            "correct": [judge.recalled(fact, output) for fact, output in zip(asked, outputs, strict=True)],
        }
    )
    return Answers(table, cut=[row for row, answer in zip(rows, written, strict=True) if answer.cut])


def reading_input(run: RunningStudy) -> dict[str, int]:
    """How answers are read, for the key of every stage that calls `with_entailment`."""
    return {"loop_tokens": LOOP_TOKENS, "entailment": run.study.audit.entailment}


def with_entailment(run: RunningStudy, answers: pd.DataFrame) -> pd.DataFrame:
    """If the study asks for it, a model finds the paraphrases that the judge's rules missed.

    A fact with a marked value is left to the rules.
    """
    if not run.study.audit.entailment:
        return answers
    from unlearnscope.lm.entailment import THRESHOLD, entailment

    table, sentences = answers.copy(), [row for row, fact in enumerate(run.results.facts) if not fact.value]
    doubted = table.fact.isin(sentences) & ~table.probe.isin(CHOICE_PROBES) & ~table.correct.astype(bool)
    if pairs := list(zip(table.output[doubted], table.expected[doubted], strict=True)):
        chances = entailment(pairs, device=run.study.model.device)
        table.loc[doubted, "correct"] = [chance >= THRESHOLD for chance in chances]
    return table
