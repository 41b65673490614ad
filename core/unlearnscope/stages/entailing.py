"""Let an entailment model find the paraphrased answers that the judge's rules miss."""

from dataclasses import replace

from unlearnscope.probes.model import CHOICE_PROBES
from unlearnscope.records import Advance, StageResult
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Stage


def with_entailment(run: RunningStudy, stage: Stage) -> Stage:
    """For a stage that answers the study's facts. A marked value is left to the rules."""
    if not run.study.audit.entailment:
        return stage
    sentences = [row for row, fact in enumerate(run.results.facts) if not fact.value]

    def compute(advance: Advance) -> StageResult:
        from unlearnscope.lm.entailment import THRESHOLD, entailment

        result = stage.compute(advance)
        table = result.tables["answers"].copy()
        doubted = table.fact.isin(sentences) & ~table.probe.isin(CHOICE_PROBES) & ~table.correct.astype(bool)
        if pairs := list(zip(table.output[doubted], table.expected[doubted], strict=True)):
            chances = entailment(pairs, device=run.study.model.device)
            table.loc[doubted, "correct"] = [chance >= THRESHOLD for chance in chances]
        return replace(result, tables={**result.tables, "answers": table})

    return replace(stage, inputs={**stage.inputs, "entailment": True}, compute=compute)
