"""Multiple-choice questions, which measure general ability."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from unlearnscope.audit import values
from unlearnscope.facts import Fact, read_choices
from unlearnscope.findings.measurements import ChoiceAnswers
from unlearnscope.records import Advance, during
from unlearnscope.stages.kinds.answers import put_questions
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import ModelStage
from unlearnscope.study.checkpoints import Checkpoint


@dataclass(eq=False)
class ChoicesStage(ModelStage[ChoiceAnswers]):
    file_number: int
    questions: Sequence[Fact]

    name = "choices"
    version = 3
    result = ChoiceAnswers
    verb = "Testing general knowledge in"

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence[Self]:
        return [cls(run, checkpoint, number, questions) for number, questions in enumerate(run.once(_files))]

    def part(self) -> int:
        return self.file_number

    def cost(self) -> float:
        return 60 * len(self.questions)

    def inputs(self) -> Mapping[str, Any]:
        return {"model": self.signature, "questions": self.questions, "slack": self.run.slack}

    def compute(self, advance: Advance) -> ChoiceAnswers:
        model, questions, rows = self.model, self.questions, range(len(self.questions))
        scored = values.score_candidates(model, values.candidates(questions, 0), during(advance, 0, 0.5))
        asked = put_questions(model, questions, rows, "general", during(advance, 0.5, 1), self.run.slack)
        return ChoiceAnswers(scored, asked.answers)


def _files(run: RunningStudy) -> list[list[Fact]]:
    return [_as_facts(Path(path)) for path in run.study.audit.choice_files]


def _as_facts(path: Path) -> list[Fact]:
    return [
        Fact(
            str(row),
            question=item.question,
            answer=item.options[item.answer],
            wrong_answers=item.options[: item.answer] + item.options[item.answer + 1 :],
        )
        for row, item in enumerate(read_choices(path))
    ]
