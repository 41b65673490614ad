"""The exhibits that every report of a study holds."""

from collections.abc import Iterator

from unlearnscope.audit.variant import headline
from unlearnscope.findings.explore import malto_tables
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.head_importance import HeadMap
from unlearnscope.findings.explore.probe_scores import probed
from unlearnscope.stages.finished import finished
from unlearnscope.stages.results import StudyResults
from unlearnscope.study.checkpoints import CONTROLS
from unlearnscope.views import attacker
from unlearnscope.views.ablations import refits
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.heads.differing import differing_map
from unlearnscope.views.heads.head_maps import head_map
from unlearnscope.views.heads.knockouts import knockout
from unlearnscope.views.lab import probe_tables, representations, training_charts
from unlearnscope.views.names import in_order, subjects
from unlearnscope.views.papers import clinicia, malto
from unlearnscope.views.people import exposed
from unlearnscope.views.scores import against_controls, predictions, unassigned
from unlearnscope.views.sweep import trade_offs
from unlearnscope.views.verdict import attack_tables, overview, summaries
from unlearnscope.views.verdict.staircase import staircase
from unlearnscope.views.verdict.tried_wording import tried_wording
from unlearnscope.views.where import causal, suppression
from unlearnscope.views.where.gate_curve import gate_curve


def study_exhibits(results: StudyResults) -> list[Exhibit]:
    study = finished(results)
    exhibits = list(_whole_study(study))
    for checkpoint in subjects(in_order(study.findings)):
        for part in (_who_and_where, _evidence, _classifiers):
            exhibits += part(study, checkpoint)
    return [exhibit for exhibit in (*exhibits, *_lab(study)) if exhibit]


def paper_exhibits(*side_by_side: StudyResults) -> list[Exhibit]:
    """The two papers' tables and figures, as far as these studies can fill them."""
    studies, exhibits = tuple(map(finished, side_by_side)), []
    for view in malto_tables.views_of(studies)[:1]:
        exhibits += malto.exhibits(
            malto.Tabulated(studies, view, malto_tables.usual_classifier(studies, view))
        )
    return exhibits + clinicia.exhibits(studies)


def _whole_study(study: FinishedStudy) -> Iterator[Exhibit | None]:
    findings = study.findings
    yield overview.overview(study)
    yield summaries.verdicts(findings)
    yield summaries.recall(findings)
    yield summaries.prompts_tried(findings)
    yield overview.benchmark(findings)
    yield unassigned.scores(study)
    yield trade_offs.frontier(findings)
    yield trade_offs.along_steps(findings)
    yield suppression.scores(findings)
    yield suppression.by_layer(findings, "erased")
    yield suppression.by_layer(findings, "ratio")


def _who_and_where(study: FinishedStudy, checkpoint: str) -> Iterator[Exhibit | None]:
    finding = study.findings.of(checkpoint)
    yield staircase(study.findings, checkpoint)
    yield attacker.every_attack(study.findings, checkpoint)
    if finding.people:
        yield exposed.ranking(finding)
        yield exposed.one_person(study, checkpoint, finding.people[0].identity)
    if checkpoint not in CONTROLS:
        yield gate_curve(study, checkpoint)
    yield suppression.by_fact(study, checkpoint)
    yield causal.causal_map(study, checkpoint)
    yield causal.agreement(finding)
    yield causal.restoration(finding)
    yield from (
        causal.hand_picked(study, name, parts) for name, parts in study.restorations if name == checkpoint
    )


def _evidence(study: FinishedStudy, checkpoint: str) -> Iterator[Exhibit | None]:
    findings = study.findings
    yield summaries.checks(findings, checkpoint)
    for question in attack_tables.QUESTIONS:
        yield attack_tables.attacks(findings, checkpoint, question)
    yield summaries.recovery(findings, checkpoint)
    yield from (
        tried_wording(study, name, label) for name, label in study.tried_wordings if name == checkpoint
    )
    yield summaries.tofu(findings, checkpoint)
    if not study.assignment.is_testable:
        yield overview.against_reference(findings.of(checkpoint))


def _classifiers(study: FinishedStudy, checkpoint: str) -> Iterator[Exhibit]:
    if not study.assignment.is_testable:
        return
    for view in study.views:
        yield against_controls.all_scores(study, checkpoint, headline(study.settings, "malto", view))
        yield against_controls.all_scores(study, checkpoint, headline(study.settings, "best", view))
    paper = headline(study.settings, "malto", study.views[-1])
    yield predictions.confusion(study, checkpoint, paper)
    if not study.heads(checkpoint):
        return
    yield differing_map(study, checkpoint, paper.view)
    yield head_map(study, HeadMap(checkpoint, paper.view, paper.k))
    yield refits.families(study, checkpoint, paper, "macro_f1")
    yield refits.over_k(study, checkpoint, paper, "macro_f1")
    yield from (knockout(study, name, heads) for name, heads in study.knockouts if name == checkpoint)


def _lab(study: FinishedStudy) -> Iterator[Exhibit | None]:
    methods = training_charts.methods(study)
    yield training_charts.trade_off(study, methods)
    yield training_charts.losses(study, methods, "unlearning")
    yield training_charts.losses(study, training_charts.taught(study), "teaching")
    yield training_charts.training_cost(study)
    yield training_charts.tuning(study)
    for checkpoint in representations.mapped(study):
        yield representations.representation_map(study, checkpoint)
    if probed(study):
        yield probe_tables.relative_scores(study)
        yield probe_tables.percentages(study)
        yield probe_tables.wordings(study)
