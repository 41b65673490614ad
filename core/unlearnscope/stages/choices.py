"""Multiple-choice questions, which measure general ability."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from unlearnscope.audit import values
from unlearnscope.facts import Fact, read_choices
from unlearnscope.findings.measurements import ChoiceAnswers
from unlearnscope.records import Advance
from unlearnscope.stages.answers import put_questions
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.study.checkpoints import Checkpoint


def choice_facts(path: str) -> list[Fact]:
    return [
        Fact(
            str(row),
            question=item.question,
            answer=item.options[item.answer],
            wrong_answers=item.options[: item.answer] + item.options[item.answer + 1 :],
        )
        for row, item in enumerate(read_choices(Path(path)))
    ]


def choices(run: RunningStudy, checkpoint: str, questions: Sequence[Fact]) -> Stage:
    slack = run.study.audit.spare_tokens

    def compute(advance: Advance) -> ChoiceAnswers:
        model, rows = run.model(checkpoint), range(len(questions))
        scored = values.score_candidates(
            model, values.candidates(questions, 0), lambda done: advance(done / 2)
        )
        asked = put_questions(model, questions, rows, "general", lambda done: advance((1 + done) / 2), slack)
        return ChoiceAnswers(scored, asked.answers)

    return CHOICES.stage(
        {"model": run.signature(checkpoint), "questions": questions, "slack": slack}, compute
    )


def _files(run: RunningStudy) -> list[list[Fact]]:
    return [choice_facts(path) for path in run.study.audit.choice_files]


def _tasks(run: RunningStudy, checkpoint: Checkpoint) -> Iterator[Task]:
    for index, questions in enumerate(run.once(_files)):
        verb = "Testing general knowledge in"
        yield run.task(checkpoint, f"choices/{index}", verb, 60 * len(questions), choices, questions)


CHOICES = Kind("choices", version=3, result=ChoiceAnswers, tasks=_tasks)
