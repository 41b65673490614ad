"""Run a study, or add to one that is stored."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.audit.variant import Variant
from unlearnscope.facts import FactSet
from unlearnscope.pipeline import interventions, prompting
from unlearnscope.pipeline.auditing import audit_tasks
from unlearnscope.pipeline.inputs import facts_stage, provenance, study_facts
from unlearnscope.pipeline.plan import check_teaching, plan
from unlearnscope.pipeline.progress import Progress, Report, Task, run_tasks
from unlearnscope.pipeline.screening import known_facts, screening
from unlearnscope.pipeline.stage import ensure
from unlearnscope.pipeline.workbench import Workbench
from unlearnscope.records import unwatched
from unlearnscope.results import WHOLE_STUDY, StudyResults
from unlearnscope.runner.cluster.connection import Cluster, connected
from unlearnscope.runner.cluster.spreading import spread_tasks
from unlearnscope.store import Store, StudyRecord
from unlearnscope.study.settings import Study
from unlearnscope.unlearn import catalog


def checked_facts(study: Study) -> FactSet:
    """The study's facts, after every check that needs no model."""
    for entry in study.unlearn:
        catalog.resolve(entry)
    found = study_facts(study)
    RoleAssignment.of(found.facts, study.audit.folds)
    return found


def prepare(store: Store, study: Study, report: Report, cluster: Cluster | None = None) -> Workbench:
    """Settle the study's facts and fetch its models. The study is not stored yet."""
    report(Progress("Reading the facts", 0))
    found = checked_facts(study)
    if cluster:
        cluster.share_of_a_worker(study.model.device)
    elif study.model.device not in ("auto", "cpu"):  # an absent device is an error even if all is cached
        from unlearnscope.lm.devices import pick_device

        pick_device(study.model.device)
    prompt = {"format": asdict(prompting.given_prompt(study, found))}
    origin = {"prompt": prompt}  # the rest is known once the facts are settled
    record = StudyRecord(study.name, study.model_dump(mode="json"), origin, {})
    bench = Workbench(StudyResults(store, record))
    notes = []
    for checkpoint in study.checkpoints:
        if name := study.given_model(checkpoint):
            report(Progress(f"Fetching {name}", 0))
            notes += [f"{checkpoint}: {note}" for note in bench.source(checkpoint).notes]

    def summary_of(task: Task) -> dict[str, Any]:
        work_through(bench, [task], lambda progress: report(Progress(progress.label, 0)), cluster)
        return bench.results.stage_summary(task.checkpoint, task.slot)

    if lead := prompting.trained_elsewhere(study):
        make = partial(prompting.prompt_choice, bench, lead, found.facts)
        prompt = summary_of(Task(lead, "prompt", f"Finding the prompt of {lead}", 1, make, needs=()))
    if study.facts.known:
        make = partial(screening, bench, found.facts)
        task = Task("original", "screening", "Asking what the original knows", 1, make, needs=())
        known = summary_of(task)["known"]
        found = known_facts(found.facts, known, study.facts.known.identities, study.audit.folds)
    ensure(store, facts := facts_stage(found), set(), unwatched)
    record.stages[WHOLE_STUDY, "facts"] = facts.key
    origin |= provenance(study, replace(found, notes=(*found.notes, *notes)))
    origin["prompt"] = prompting.described(study, lead, prompt)
    return bench


def work_through(
    bench: Workbench, tasks: Sequence[Task], report: Report, cluster: Cluster | None = None
) -> None:
    """Do the tasks, and enter their stages in the bench's record."""

    def finished(checkpoint: str, slot: str, key: str) -> None:
        bench.results.enter(checkpoint, slot, key)
        if slot == "answers":
            check_teaching(bench.results, checkpoint)

    if cluster:
        spread_tasks(cluster, bench, tasks, finished, report)
    else:
        run_tasks(bench.store, tasks, finished, report)


def run_study(store: Store, study: Study, report: Report, ray: str | None = None) -> None:
    """`ray` is a cluster's address. A study of the same name stays as it is until this run has finished."""
    with nullcontext() if ray is None else connected(ray) as cluster:
        bench = prepare(store, study, report, cluster)
        work_through(bench, plan(bench, batch_mlps=cluster is None), report, cluster)
    store.save_study(bench.results.record)


def add_audits(store: Store, name: str, variants: Sequence[tuple[str, Variant]], report: Report) -> None:
    results = StudyResults.open(store, name)
    run_tasks(store, audit_tasks(results, variants), partial(store.link, name), report)


def add_knockout(
    store: Store, name: str, checkpoint: str, heads: Sequence[interventions.Head], report: Report
) -> None:
    make = partial(interventions.knockout, Workbench(StudyResults.open(store, name)), checkpoint, heads)
    task = Task(
        checkpoint, interventions.knockout_slot(heads), f"Knocking out heads in {checkpoint}", 1, make
    )
    run_tasks(store, [task], partial(store.link, name), report)
