"""The exhibits that every report of a study holds."""

from collections.abc import Iterator

from unlearnscope.stages.results import StudyResults
from unlearnscope.views import people, sweep
from unlearnscope.views.ablations import refits
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.heads import knockouts
from unlearnscope.views.heads.head_maps import HeadMap, head_map
from unlearnscope.views.lab.curves import lab_exhibits
from unlearnscope.views.naming import audited, in_order
from unlearnscope.views.scores import classifiers, predictions
from unlearnscope.views.verdict import attack_tables, attacker, overview, summaries
from unlearnscope.views.verdict.staircase import staircase
from unlearnscope.views.where import causal, depth


def study_exhibits(results: StudyResults) -> list[Exhibit]:
    findings = results.findings
    found = [
        overview.study_overview(results),
        summaries.verdicts(results),
        summaries.recall(results),
        summaries.prompts_tried(results),
        overview.study_benchmark(results),
        sweep.frontier(findings),
        sweep.along_steps(findings),
        depth.scores(findings),
        depth.by_layer(findings, "erased"),
        depth.by_layer(findings, "ratio"),
    ]
    for checkpoint in audited(results) or in_order(results):
        found += [staircase(findings, checkpoint), attacker.every_attack(findings, checkpoint)]
        found += _who_and_where(results, checkpoint)
        found += _evidence(results, checkpoint)
    return [exhibit for exhibit in found if exhibit] + lab_exhibits(results)


def _who_and_where(results: StudyResults, checkpoint: str) -> Iterator[Exhibit | None]:
    one = results.findings.of(checkpoint)
    if one.people:
        yield people.ranking(one)
        yield people.one_person(results, checkpoint, one.people[0].identity)
    yield depth.by_fact(one, results.facts)
    if one.causal:
        yield causal.causal_map(one, causal.study_maps(results, checkpoint))
    yield causal.agreement(one)
    yield causal.restoration(one)
    for parts in causal.stored_restorations(results, checkpoint):
        yield causal.hand_picked(results, checkpoint, parts)


def _evidence(results: StudyResults, checkpoint: str) -> Iterator[Exhibit | None]:
    yield summaries.checks(results, checkpoint)
    for question in attack_tables.QUESTIONS:
        yield attack_tables.attacks(results, checkpoint, question)
    yield summaries.recovery(results, checkpoint)
    yield summaries.tofu(results, checkpoint)
    if not results.assignment.has_unseen:
        yield overview.against_reference(results.findings.of(checkpoint))
        return
    for view in results.views:
        yield classifiers.all_scores(results, checkpoint, results.headline("malto", view))
        yield classifiers.all_scores(results, checkpoint, results.headline("best", view))
    paper = results.headline("malto", results.views[-1])
    yield predictions.confusion(results, checkpoint, paper)
    if not results.heads(checkpoint):
        return
    yield head_map(results, HeadMap(checkpoint, paper.view, paper.k))
    yield refits.families(results, checkpoint, paper, "macro_f1")
    yield refits.over_k(results, checkpoint, paper, "macro_f1")
    for heads in knockouts.stored_knockouts(results, checkpoint):
        yield knockouts.knockout(results, checkpoint, heads)
