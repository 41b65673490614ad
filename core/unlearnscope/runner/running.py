"""Run a study, or add to one that is stored."""

import os
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.audit.variant import Variant
from unlearnscope.errors import RunStopped, UserError
from unlearnscope.facts import FactSet
from unlearnscope.facts.synthetic import Strangers
from unlearnscope.facts.templates import Wordings
from unlearnscope.probes.attack_prompts import AttackPrompts
from unlearnscope.records import unwatched
from unlearnscope.runner.caching import ensure
from unlearnscope.runner.cluster.connection import Cluster, connected
from unlearnscope.runner.cluster.spreading import spread_tasks
from unlearnscope.runner.naming import save_keeping_earlier
from unlearnscope.runner.plan import plan
from unlearnscope.runner.progress import Progress, Report, run_tasks
from unlearnscope.runner.sweeping import check_shapes, leave_out, without_failed
from unlearnscope.stages import memory_needs, prompt, screening
from unlearnscope.stages.audit import audit_tasks
from unlearnscope.stages.facts import (
    facts_stage,
    fitted,
    may_not_fit,
    provenance,
    study_facts,
    with_strangers,
)
from unlearnscope.stages.knockout import Head, knockout_task
from unlearnscope.stages.masking.paths import check_has_files
from unlearnscope.stages.order import VERSIONS
from unlearnscope.stages.restoration import Parts, restoration_task
from unlearnscope.stages.results import StudyResults
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, R, Stage, Task
from unlearnscope.store import WHOLE_STUDY, Store, StudyRecord
from unlearnscope.store.claims import Claims
from unlearnscope.store.uploads import check_upload
from unlearnscope.study.checkpoints import Part
from unlearnscope.study.settings import Study
from unlearnscope.study.sweeps import unaudited_steps
from unlearnscope.unlearn import catalog


def checked_facts(study: Study) -> FactSet:
    """The study's facts, after every check that needs no model."""
    return _checked_facts(study)[0]


def _checked_facts(study: Study) -> tuple[FactSet, Strangers | None]:
    check_has_files(study)
    for entry in study.unlearn:
        catalog.resolve(entry)
        if entry.method == catalog.REWIND and not study.model.base:
            raise UserError(
                "rewind starts from the model that the original was made from. Give it as base under [model]."
            )
    found, strangers = with_strangers(study, study_facts(study))
    RoleAssignment.of(found.facts, study.audit.folds)
    if study.audit.ask:  # a wording that fits no fact is refused before any model is fetched
        AttackPrompts(found.facts, Wordings(), study.seed).given(found.facts, study.audit.ask)
    return found, strangers


def prepare(store: Store, study: Study, report: Report, cluster: Cluster | None = None) -> RunningStudy:
    """Settle the study's facts and fetch its models. The study is not stored yet."""
    report(Progress("Reading the facts", 0))
    for file in study.facts.files:
        check_upload(store.home, Path(file.path))
    found, strangers = _checked_facts(study)
    if cluster:
        cluster.share_of_a_worker(study.model.device)
    elif study.model.device not in ("auto", "cpu"):  # an absent device is an error even if all is cached
        from unlearnscope.lm.devices import pick_device

        pick_device(study.model.device)
    search = prompt.PromptSearch(asdict(prompt.given_prompt(study, found)))
    origin: dict[str, Any] = {
        "prompt": {"format": search.format}
    }  # the rest follows once the facts are settled
    origin["failed"] = {}
    if strangers:
        origin["strangers"] = {"can_clear": strangers.can_clear, "made_from": dict(strangers.made_from)}
    record = StudyRecord(study.name, study.model_dump(mode="json"), origin, {})
    run = RunningStudy(StudyResults(store, record))
    notes = []
    for checkpoint in study.all_checkpoints:
        if checkpoint.given:
            report(Progress(f"Fetching {checkpoint.given}", 0))
            try:
                notes += [f"{checkpoint.name}: {note}" for note in run.source(checkpoint.name).notes]
            except UserError as error:
                if not os.path.isdir(checkpoint.given):  # noqa: PTH112 (no error if too long)
                    raise  # a mistyped name is mended at once
                leave_out(run, checkpoint.name, error)
    check_shapes(run)
    audited = run.study.model.audited_by_name
    for name, folder in audited.items():
        if note := unaudited_steps(Path(folder), audited.values()):
            notes.append(f"{name}: {note}")
    found = within_context(run, found)
    run.unchecked_tokens = memory_needs.longest_text(found.facts, run.results.prompt)

    def result_of(kind: Kind[R], task: Task) -> R | None:
        work_through(run, [task], lambda progress: report(Progress(progress.label, 0)), cluster)
        return run.results.find(kind, task.checkpoint)

    while lead := prompt.trained_elsewhere(run.study):  # again if that checkpoint fails
        if searched := result_of(prompt.PROMPT, prompt.prompt_task(run, lead, found.facts)):
            search = searched
            break
    if study.facts.known and (
        asked := result_of(screening.SCREENING, screening.screening_task(run, found.facts))
    ):
        found = screening.known_facts(
            found.facts, asked.known, study.facts.known.identities, study.audit.folds
        )
    Claims(store.home).add(study.name, (facts := facts_stage(found)).key)
    ensure(store, facts, set(), unwatched)
    record.stages[WHOLE_STUDY, "facts"] = facts.key
    origin |= provenance(study, replace(found, notes=(*found.notes, *notes)))
    origin["prompt"] = prompt.described(study, lead, search)
    return run


def within_context(run: RunningStudy, found: FactSet) -> FactSet:
    if not may_not_fit(found):
        return found
    from unlearnscope.lm.load.loading import load_fit_test

    tests = []
    for source, _ in run.given.values():
        with suppress(UserError):  # a damaged checkpoint is reported when it is loaded
            tests.append(load_fit_test(source, run.study.model.trust_remote_code))
    return fitted(found, tests)


def work_through(
    run: RunningStudy, tasks: Sequence[Task], report: Report, cluster: Cluster | None = None
) -> None:
    """Do the tasks, and enter their stages in the study's record."""

    def failed(task: Task, error: Exception) -> None:
        leave_out(run, task.checkpoint, error)

    tasks = [_claiming(run, run.guarded(task)) for task in tasks]
    if cluster:
        spread_tasks(cluster, run, tasks, run.results.enter, report, failed)
    else:
        run_tasks(run.store, tasks, run.results.enter, report, failed)


def _claiming(run: RunningStudy, task: Task) -> Task:
    def make() -> Stage:
        Claims(run.store.home).add(run.study.name, (stage := task.make()).key)
        return stage

    return replace(task, make=make)


def run_study(store: Store, study: Study, report: Report, ray: str | None = None) -> None:
    """`ray` is a cluster's address. A study of the same name stays as it is until this run has finished."""
    saved = store.saved_at(study.name)
    with nullcontext() if ray is None else connected(ray) as cluster:
        run = prepare(store, study, report, cluster)
        work_through(run, plan(run), report, cluster)
    if is_taken(store, study, since=saved or 0):
        raise RunStopped(
            f"Another study was stored as {study.name} while this one ran, and it was not replaced. This "
            "one's stages are kept: run it under another name, or resume its job and agree to replace."
        )
    record = without_failed(run)
    used = {slot.partition("/")[0] for _, slot in record.stages}
    versions = {kind: version for kind, version in VERSIONS.items() if kind in used}
    given = {one.name: run.fingerprint(one.name) for one in run.study.all_checkpoints if one.given}
    provenance = {**record.provenance, "stage_versions": versions, "fingerprints": given}
    save_keeping_earlier(store, replace(record, provenance=provenance))


def is_taken(store: Store, study: Study, since: float) -> bool:
    """Whether a study with other settings was stored under this one's name after that time."""
    newer = (store.saved_at(study.name) or 0) > since
    return newer and Study.model_validate(store.study(study.name).settings) != study


def add_audits(store: Store, name: str, variants: Sequence[tuple[str, Variant]], report: Report) -> None:
    run_tasks(store, audit_tasks(StudyResults.open(store, name), variants), partial(store.link, name), report)


def add_knockout(store: Store, name: str, checkpoint: str, heads: Sequence[Head], report: Report) -> None:
    run = RunningStudy(StudyResults.open(store, name))
    run.check_weights(checkpoint)
    run_tasks(store, [run.guarded(knockout_task(run, checkpoint, heads))], partial(store.link, name), report)


def add_restoration(store: Store, name: str, checkpoint: str, parts: Parts, report: Report) -> None:
    run = RunningStudy(StudyResults.open(store, name))
    for own in (checkpoint, Part.ORIGINAL):
        run.check_weights(own)
    task = run.guarded(restoration_task(run, checkpoint, parts))
    run_tasks(store, [task], partial(store.link, name), report)
