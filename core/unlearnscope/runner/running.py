"""Run a study, or add to one that is stored."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.audit.traces.trace import Head
from unlearnscope.audit.variant import Variant
from unlearnscope.errors import RunStopped, UserError
from unlearnscope.facts import FactSet, facts_of
from unlearnscope.facts.synthetic import Strangers
from unlearnscope.facts.templates import Wordings
from unlearnscope.probes.attack_prompts import AttackPrompts
from unlearnscope.records import unwatched
from unlearnscope.runner.cluster.connection import Cluster, connected
from unlearnscope.runner.cluster.spreading import spread
from unlearnscope.runner.performing import perform, perform_in_turn
from unlearnscope.runner.plan import plan
from unlearnscope.runner.progress import Meter, Progress, Report
from unlearnscope.runner.study_names import save_keeping_earlier
from unlearnscope.runner.sweeping import check_shapes, leave_out
from unlearnscope.stages import memory_needs
from unlearnscope.stages.kinds import prompt, screening
from unlearnscope.stages.kinds.audit import AuditStage
from unlearnscope.stages.kinds.facts import FactsStage
from unlearnscope.stages.kinds.knockout import KnockoutStage
from unlearnscope.stages.kinds.patching import LayerParts, RestorationStage
from unlearnscope.stages.kinds.unassigned import UnassignedStage
from unlearnscope.stages.kinds.wording import WordingStage, label_of
from unlearnscope.stages.local_paths import check_has_files
from unlearnscope.stages.registry import stage_versions
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Stage
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.stages.study_facts import (
    check_predictable,
    fitted,
    may_not_fit,
    provenance,
    study_facts,
    with_strangers,
)
from unlearnscope.store import FACTS_PLACE, UNASSIGNED_PLACE, Store, StudyRecord
from unlearnscope.store.uploads import check_upload
from unlearnscope.study.checkpoints import Part
from unlearnscope.study.settings import Study
from unlearnscope.study.sweeps import unaudited_steps
from unlearnscope.unlearn.methods import resolve

Running = Callable[[StoredStudy], RunningStudy]

_SETTLED = (FACTS_PLACE, UNASSIGNED_PLACE)


def run_study(store: Store, study: Study, report: Report, ray: str | None = None) -> None:
    """`ray` is a cluster's address. A study of the same name stays as it is until this run has finished."""
    saved = store.saved_at(study.name)
    with nullcontext() if ray is None else connected(ray) as cluster:
        run = prepare(store, study, report, cluster)
        work_through(run, plan(run), report, cluster)
    save_run(run, saved)


def save_run(run: RunningStudy, saved: float | None) -> None:
    """`saved` is when a study of its name had last been stored as the run began."""
    store, study = run.store, run.results.record.asked
    if is_taken(store, study, since=saved or 0):
        raise RunStopped(
            f"Another study was stored as {study.name} while this one ran, and it was not replaced. This "
            "one's stages are kept: run it under another name, or resume its job and agree to replace."
        )
    save_keeping_earlier(store, _finished_record(run))


def prepare(
    store: Store,
    study: Study,
    report: Report,
    cluster: Cluster | None = None,
    running: Running = RunningStudy,
) -> RunningStudy:
    """Settle the study's facts and prompt, and fetch its models. The study is not stored yet."""
    report(Progress("Reading the facts", 0))
    for file in study.facts.files:
        check_upload(store.home, Path(file.path))
    facts, strangers = _facts_and_strangers(study)
    if cluster:
        cluster.share_of_a_worker(study.model.device)
    elif study.model.device not in ("auto", "cpu"):  # an absent device is an error even if all is cached
        from unlearnscope.lm.devices import pick_device

        pick_device(study.model.device)
    run = running(StoredStudy(store, new_record(study, facts, strangers)))
    notes = _fetch_models(run, report)
    facts = within_context(run, facts)
    run.unchecked_tokens = memory_needs.longest_text(facts.facts, run.results.prompt)

    def report_label(progress: Progress) -> None:
        report(Progress(progress.label, 0))

    while lead := prompt.trained_elsewhere(run.study):  # again if that checkpoint fails
        work_through(run, [prompt.PromptStage(run, lead, facts.facts)], report_label, cluster)
        if search := run.results.find(prompt.PromptStage, lead):
            run.results.amend(prompt=prompt.chosen_prompt(run.study, facts.facts, search))
            break
    if wanted := study.facts.known:
        original = study.checkpoints.named(Part.ORIGINAL)
        work_through(run, [screening.ScreeningStage(run, original, facts.facts)], report_label, cluster)
        known = run.results.read(screening.ScreeningStage, original).known
        facts = screening.known_facts(facts.facts, known, wanted.identities, study.audit.folds)
    perform(FactsStage(run, None, facts), (), unwatched)
    if facts.unassigned:
        perform(UnassignedStage(run, None, facts.unassigned), (), unwatched)
    run.results.amend(
        facts=len(facts.facts),
        identities=facts.identity_count(),
        roles=facts.role_counts(),
        notes=[*facts.notes, *notes],
    )
    return run


def with_other_models(prepared: StoredStudy, study: Study, running: Running = RunningStudy) -> RunningStudy:
    """A run of `study` on the facts and in the prompt that another has settled."""
    stages = {place: key for place, key in prepared.record.stages.items() if place in _SETTLED}
    record = replace(prepared.record, name=study.name, settings=study.model_dump(mode="json"), stages=stages)
    models = {checkpoint.name: checkpoint.given for checkpoint in study.checkpoints if checkpoint.given}
    run = running(StoredStudy(prepared.store, record.amended(models=models)))
    run.unchecked_tokens = memory_needs.longest_text(prepared.facts, prepared.prompt)
    return run


def checked_facts(study: Study) -> FactSet:
    """The study's facts, after every check that needs no model."""
    return _facts_and_strangers(study)[0]


def new_record(study: Study, facts: FactSet, strangers: Strangers | None = None) -> StudyRecord:
    """With no stages yet, and the prompt that the settings give."""
    given = prompt.chosen_prompt(study, facts.facts, prompt.PromptSearch(prompt.given_prompt(study, facts)))
    return StudyRecord(
        study.name, study.model_dump(mode="json"), provenance(study, facts, strangers, given), {}
    )


def within_context(run: RunningStudy, facts: FactSet) -> FactSet:
    if not may_not_fit([*facts.facts, *facts_of(facts.unassigned)]):
        return facts
    from unlearnscope.lm.load.loading import load_fit_test

    tests = []
    for source, _ in run.given.values():
        with suppress(UserError):  # a damaged checkpoint is reported when it is loaded
            tests.append(load_fit_test(source, run.study.model.trust_remote_code))
    return fitted(facts, tests)


def work_through(
    run: RunningStudy, stages: Sequence[Stage[Any]], report: Report, cluster: Cluster | None = None
) -> None:
    """Perform the stages. A sweep goes on past a checkpoint that fails."""

    def failed(stage: Stage[Any], error: Exception) -> None:
        leave_out(run, stage.checkpoint, error)

    meter = Meter(stages, report)
    if cluster:
        spread(cluster, run, [stage for stage in stages if stage.needs() is not None], meter, failed)
        stages = [stage for stage in stages if stage.needs() is None]  # these may read anything in the store
    perform_in_turn(stages, meter, failed)


def is_taken(store: Store, study: Study, since: float) -> bool:
    """Whether a study with other settings was stored under this one's name after that time."""
    return (store.saved_at(study.name) or 0) > since and store.study(study.name).asked != study


def add_audits(store: Store, name: str, variants: Sequence[tuple[str, Variant]], report: Report) -> None:
    """Each variant comes with its checkpoint's name, or with "" for the text alone."""
    run = _reopened(store, name)
    named = run.study.checkpoints.named
    _add([AuditStage(run, named(owner) if owner else None, variant) for owner, variant in variants], report)


def add_knockout(store: Store, name: str, checkpoint: str, heads: Sequence[Head], report: Report) -> None:
    run = _reopened(store, name)
    _add([KnockoutStage(run, run.measured(checkpoint), heads)], report)


def add_restoration(store: Store, name: str, checkpoint: str, parts: LayerParts, report: Report) -> None:
    run = _reopened(store, name)
    stage = RestorationStage(run, run.measured(checkpoint), parts)
    run.measured(Part.ORIGINAL)
    _add([stage], report)


def add_wording(store: Store, name: str, checkpoints: Sequence[str], wording: str, report: Report) -> None:
    run = _reopened(store, name)
    label = label_of(run.results, wording)
    _add([WordingStage(run, run.measured(checkpoint), wording, label) for checkpoint in checkpoints], report)


def _reopened(store: Store, name: str) -> RunningStudy:
    return RunningStudy(StoredStudy(store, store.study(name)), is_stored=True)


def _add(stages: Sequence[Stage[Any]], report: Report) -> None:
    perform_in_turn(stages, Meter(stages, report))


def _facts_and_strangers(study: Study) -> tuple[FactSet, Strangers | None]:
    check_has_files(study)
    for entry in study.unlearn:
        if resolve(entry).from_base and not study.model.base:
            raise UserError(
                f"{entry.method} starts from the model that the original was made from. Give it as base "
                "under [model]."
            )
    facts, strangers = with_strangers(study, study_facts(study))
    RoleAssignment.of(facts.facts, study.audit.folds)
    check_predictable(study, facts)
    if study.audit.ask:  # a wording that fits no fact is refused before any model is fetched
        AttackPrompts(facts.facts, Wordings(), study.seed).given(facts.facts, study.audit.ask)
    return facts, strangers


def _fetch_models(run: RunningStudy, report: Report) -> list[str]:
    """Returns notes on them."""
    notes = []
    for checkpoint in run.study.checkpoints:
        if checkpoint.given:
            report(Progress(f"Fetching {checkpoint.given}", 0))
            try:
                notes += [f"{checkpoint.name}: {note}" for note in run.source(checkpoint).notes]
            except UserError as error:
                if not os.path.isdir(checkpoint.given):  # noqa: PTH112 (no error if too long)
                    raise  # a mistyped name is mended at once
                leave_out(run, checkpoint, error)
    check_shapes(run)
    return notes + unaudited_steps(run.study.model.audited_by_name)


def _finished_record(run: RunningStudy) -> StudyRecord:
    """It keeps the settings of the checkpoints that failed, so that `recompute` tries them again."""
    record = run.results.record
    stages = {
        place: key for place, key in record.stages.items() if place.checkpoint not in record.provenance.failed
    }
    versions = stage_versions()
    given = [checkpoint for checkpoint in run.study.checkpoints if checkpoint.given]
    return replace(record, stages=stages).amended(
        stage_versions={place.kind: versions[place.kind] for place in stages},
        fingerprints={checkpoint.name: run.fingerprint(checkpoint) for checkpoint in given},
    )
