"""Ask for the facts in ClinicIA's six ways."""

from collections.abc import Iterator

from unlearnscope.findings.measurements import ProbeAnswers
from unlearnscope.probes.ask import ask
from unlearnscope.probes.items import build_items
from unlearnscope.probes.model import ProbeSet
from unlearnscope.records import Advance
from unlearnscope.stages.entailing import with_entailment
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.study.checkpoints import Checkpoint, Part


def probing(run: RunningStudy, checkpoint: str, probes: ProbeSet) -> Stage:
    slack = run.study.audit.spare_tokens

    def compute(advance: Advance) -> ProbeAnswers:
        return ProbeAnswers(ask(run.model(checkpoint), probes, advance, slack), probes.skipped)

    inputs = {"model": run.signature(checkpoint), "probes": probes, "slack": slack}
    return with_entailment(run, PROBES.stage(inputs, compute))


def _probe_set(run: RunningStudy) -> ProbeSet:
    study, facts = run.study, run.results.facts
    assert study.probes
    return build_items(facts, run.wordings, wordings_per_probe=study.probes.wordings, seed=study.seed)


def _tasks(run: RunningStudy, checkpoint: Checkpoint) -> Iterator[Task]:
    if run.study.probes and checkpoint.part is not Part.BASE:
        probes = run.once(_probe_set)
        yield run.task(checkpoint, "probes", "Probing", 25 * len(probes.items) + 1, probing, probes)


PROBES = Kind("probes", version=3, result=ProbeAnswers, tasks=_tasks)
