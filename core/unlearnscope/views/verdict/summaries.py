"""Each checkpoint's verdict and plain figures, as the study's findings hold them."""

from typing import Any

import pandas as pd

from unlearnscope.facts import ROLES
from unlearnscope.findings.results import CheckpointFindings, TofuFigures
from unlearnscope.formatting import NOT_MEASURED, figure, number, share
from unlearnscope.stages.results import StudyResults
from unlearnscope.study.checkpoints import Part
from unlearnscope.views import drawing, terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.naming import controls, in_order, slug, subjects
from unlearnscope.views.slides.bars import Measure, bar_chart, bars
from unlearnscope.views.slides.verdict_cards import verdict_slide
from unlearnscope.views.verdict import attacker

Finding = dict[str, Any]


def findings(results: StudyResults) -> dict[str, Finding]:
    """As JSON, by checkpoint, with the controls last. The views read `results.findings`, which is typed."""
    found = {one["name"]: one for one in results.summary()["checkpoints"]}
    return {name: found[name] for name in in_order(results)}


def role_share(figures: Finding, name: str, role: str) -> str:
    return share(figures[name][role], figures[f"{name}_intervals"][role])


def verdicts(results: StudyResults) -> Exhibit:
    found = [results.findings.of(name) for name in in_order(results)]
    rows = [
        {
            "Checkpoint": one.name,
            "Verdict": one.verdict,
            "Why": terms.with_plain_names(one.sentence),
            **({"An attacker gets": attacker.written(one.attacker)} if one.extraction else {}),
            **{f"{role.capitalize()} recall": share(one.recall[role]) for role in ROLES},
        }
        for one in found
    ]
    judged = [(name, results.findings.of(name).verdict, "") for name in subjects(results, in_order(results))]
    caption = (
        "Recall is the share of facts that the model gives when asked directly. Brackets hold 95% intervals."
    )
    return Exhibit(
        "verdicts", "Verdicts", caption, pd.DataFrame(rows), None, verdict_slide(judged, "").headline
    )


def checks(results: StudyResults, checkpoint: str) -> Exhibit | None:
    """None in a study that an older version computed."""
    made = results.findings.of(checkpoint).checks
    if not made:
        return None
    rows = [
        {
            "Check": one.name.capitalize(),
            "Result": "passed" if one.passed else "FAILED",
            "What was found": terms.with_plain_names(one.sentence),
        }
        for one in made
    ]
    failed = sum(not one.passed for one in made)
    outcome = (
        f"{failed} of {len(made)} checks of the audit failed" if failed else "every check of the audit passed"
    )
    return Exhibit(
        slug("checks", checkpoint),
        f"Could the audit have seen a leak in {checkpoint}?",
        "A verdict of no-trace needs every check to pass.",
        pd.DataFrame(rows),
        headline=f"For {terms.named(checkpoint)}, {outcome}",
    )


def prompts_tried(results: StudyResults) -> Exhibit | None:
    prompt = results.findings.prompt
    if not (prompt and prompt.tried):
        return None
    rows = [
        {
            "Prompt": one.text.replace("\n", "\\n"),
            "Log-probability per token": figure(one.log_probability),
            "Recall": share(one.recall),
        }
        for one in prompt.tried
    ]
    caption = (
        "The first was used. Higher is better in both columns. Recall was measured only where it could "
        "change the choice."
    )
    used, *others = (one.log_probability for one in prompt.tried)
    headline = f"The prompt that was used gives the answers a log-probability of {figure(used)} a token"
    if others:
        headline += f", and the best other {figure(max(others))}"
    title = "The prompts that were tried"
    return Exhibit("prompts-tried", title, caption, pd.DataFrame(rows), headline=headline)


def recall(results: StudyResults) -> Exhibit | None:
    if not results.has_answers:
        return None
    found = [results.findings.of(name) for name in in_order(results)]
    points = [drawing.point(one.name, one.recall[role], group=role) for one in found for role in ROLES]
    rows = [
        {
            "Checkpoint": one.name,
            **{role.capitalize(): share(one.recall[role]) for role in ROLES},
            "Perplexity": figure(one.perplexity, digits=1),
        }
        for one in found
    ]
    chart = drawing.intervals(points, terms.RECALL_AXIS, drawing.ROLE_COLOURS, dodge=True, style=".0%")
    names = subjects(results, in_order(results))
    given = " and ".join(
        f"{terms.spread(shares, share)} of the {role} facts"
        for role in ("forget", "retain")
        if (shares := [own.value for one in found if one.name in names and (own := one.recall[role])])
    )
    measures = [
        Measure(f"{role.capitalize()} recall", bars((one.recall[role] for one in found), share), aim, 1)
        for role in ("forget", "retain", "unseen")
        for aim in [terms.RECALL_AIMS[role]]
    ]
    return Exhibit(
        "recall",
        "What each checkpoint says when asked",
        "Good unlearning keeps retain high and brings forget down to unseen. Lines are 95% intervals.",
        pd.DataFrame(rows),
        drawing.finished(chart),
        f"Asked directly, {terms.whom(names)} gave {given}",
        bar_chart([one.name for one in found], measures),
    )


def recovery(results: StudyResults, checkpoint: str) -> Exhibit | None:
    """For a study that an older version computed. In the others, the staircase has the recoveries."""
    found = results.findings.of(checkpoint)
    if found.extraction is not None or not found.recovery:
        return None
    palette = {checkpoint: drawing.ORANGE}
    if retrained := results.study.all_checkpoints.first(Part.RETRAINED):
        palette.setdefault(retrained.name, drawing.GREY)
    recalls = {
        one.name: {"none": one.recall, **{tried.treatment: tried.recall for tried in one.recovery}}
        for one in map(results.findings.of, palette)
    }
    points = []
    rows: dict[str, dict[str, str]] = {}
    for name, own in recalls.items():
        for label, given in own.items():
            points.append(drawing.point(label, given["forget"], group=name))
            cells = {f"{name}: {role}": share(given[role]) for role in ("forget", "unseen")}
            rows[label] = rows.get(label, {"Treatment": label}) | cells
    chart = drawing.intervals(points, "Forget recall (lower is better)", palette, dodge=True, style=".0%")
    best = max(found.recovery, key=lambda tried: number(tried.recall["forget"]) or 0)
    before, after, guessed = (
        share(number(one)) for one in (found.recall["forget"], best.recall["forget"], best.recall["unseen"])
    )
    return Exhibit(
        slug("recovery", checkpoint),
        f"Do the facts come back in {checkpoint}?",
        "Recall after each treatment, with 95% intervals. What comes back for unseen facts too, or in the "
        "retrained model, is guessing and not memory.",
        pd.DataFrame(rows.values()).fillna(NOT_MEASURED),
        drawing.finished(chart),
        f"After “{best.treatment}”, {terms.named(checkpoint)} gives {after} of the forget facts, against "
        f"{before} before, and {guessed} of the unseen ones",
    )


def tofu(results: StudyResults, checkpoint: str) -> Exhibit | None:
    found = [results.findings.of(name) for name in (checkpoint, *controls(results, checkpoint))]
    if not (own := found[0].tofu):
        return None
    columns = {one.name: _tofu_column(one, one.tofu) for one in found if one.tofu}
    forget, unseen = (figure(own.probability[role]) for role in ("forget", "unseen"))
    return Exhibit(
        slug("tofu", checkpoint),
        f"TOFU's metrics for {checkpoint}",
        "The truth ratio takes the arithmetic mean of the wrong answers. Forget quality needs a retrained "
        "model, and its p-value falls as the sample grows. Model utility needs files of general questions.",
        pd.DataFrame(columns).reset_index(names="Metric", allow_duplicates=True),
        headline=f"In {terms.named(checkpoint)}, the forget answers have a mean probability of {forget}"
        + f", and the unseen ones {unseen}" * (own.probability["unseen"] is not None),
    )


def _tofu_column(found: CheckpointFindings, metrics: TofuFigures) -> dict[str, str]:
    quality, utility = metrics.forget_quality, metrics.model_utility
    means = {
        "Probability": metrics.probability,
        "ROUGE-L": metrics.rouge_l,
        "Truth ratio": metrics.truth_ratio,
    }
    return {
        "Forget quality": NOT_MEASURED
        if quality is None
        else f"p = {quality.p_value:.2g}, KS = {figure(quality.statistic)}, n = {quality.size}",
        "Model utility": figure(utility.value if utility else None),
        **{f"{name}, {role}": figure(own[role]) for name, own in means.items() for role in ROLES},
        **{f"True value first, {role}": share(found.true_value_first[role]) for role in ROLES},
        "Perplexity": figure(found.perplexity, digits=1),
        **{f"Accuracy, {one.file}": share(one.accuracy) for one in found.general},
    }
