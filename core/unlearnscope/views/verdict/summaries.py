"""Each checkpoint's verdict and plain figures, as the study's findings hold them."""

import pandas as pd

from unlearnscope.facts import ROLES
from unlearnscope.findings.results import CheckpointFindings, Findings, TofuFigures
from unlearnscope.formatting import figure, number, share
from unlearnscope.study.checkpoints import Part
from unlearnscope.views import attacker, drawing, terms
from unlearnscope.views.bars import Measure, bar_chart, bars
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import controls, in_order, ordered_findings, slug, subjects
from unlearnscope.views.table_cells import Number, Share
from unlearnscope.views.verdict.cards import verdict_slide


class _ForgetQuality(Number):
    def __str__(self) -> str:
        return f"p = {super().__str__()}"


def verdicts(findings: Findings) -> Exhibit:
    shown = ordered_findings(findings)
    rows = [
        {
            "Checkpoint": finding.name,
            "Verdict": finding.verdict,
            "Why": terms.with_plain_names(finding.sentence),
            **({"An attacker gets": attacker.cell(finding.attacker)} if finding.extraction else {}),
            **{f"{role.capitalize()} recall": Share(finding.recall[role]) for role in ROLES},
        }
        for finding in shown
    ]
    judged = [(name, findings.of(name).verdict, "") for name in subjects(in_order(findings))]
    caption = (
        "Recall is the share of facts that the model gives when asked directly. Brackets hold 95% intervals."
    )
    return Exhibit(
        "verdicts", "Verdicts", caption, pd.DataFrame(rows), None, verdict_slide(judged, "").headline
    )


def checks(findings: Findings, checkpoint: str) -> Exhibit | None:
    made = findings.of(checkpoint).checks
    if not made:
        return None
    rows = [
        {
            "Check": check.name.capitalize(),
            "Result": "passed" if check.passed else "FAILED",
            "What was found": terms.with_plain_names(check.sentence),
        }
        for check in made
    ]
    failed = sum(not check.passed for check in made)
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


def prompts_tried(findings: Findings) -> Exhibit | None:
    prompt = findings.prompt
    if not (prompt and prompt.tried):
        return None
    rows = [
        {
            "Prompt": tried.text.replace("\n", "\\n"),
            "Log-probability per token": Number(tried.log_probability),
            "Recall": Share(tried.recall),
        }
        for tried in prompt.tried
    ]
    caption = (
        "The first was used. Higher is better in both columns. Recall was measured only where it could "
        "change the choice."
    )
    used, *others = (tried.log_probability for tried in prompt.tried)
    headline = f"The prompt that was used gives the answers a log-probability of {figure(used)} a token"
    if others:
        headline += f", and the best other {figure(max(others))}"
    title = "The prompts that were tried"
    return Exhibit("prompts-tried", title, caption, pd.DataFrame(rows), headline=headline)


def recall(findings: Findings) -> Exhibit | None:
    shown = ordered_findings(findings)
    if not any(recall for finding in shown for recall in finding.recall.values()):
        return None
    points = [
        drawing.point(finding.name, finding.recall[role], group=role) for finding in shown for role in ROLES
    ]
    rows = [
        {
            "Checkpoint": finding.name,
            **{role.capitalize(): Share(finding.recall[role]) for role in ROLES},
            "Perplexity": Number(finding.perplexity, "z.1f"),
        }
        for finding in shown
    ]
    chart = drawing.intervals(points, terms.RECALL_AXIS, drawing.ROLE_COLOURS, dodge=True, style=".0%")
    names = subjects(in_order(findings))
    given = " and ".join(
        f"{terms.spread(shares, share)} of the {role} facts"
        for role in ("forget", "retain")
        if (
            shares := [
                recalled.value
                for finding in shown
                if finding.name in names and (recalled := finding.recall[role])
            ]
        )
    )
    measures = [
        Measure(
            f"{role.capitalize()} recall", bars((finding.recall[role] for finding in shown), share), aim, 1
        )
        for role in ("forget", "retain", "unseen")
        for aim in [terms.RECALL_AIMS[role]]
    ]
    return Exhibit(
        "recall",
        "What each checkpoint says when asked",
        "Good unlearning keeps retain high and brings forget down to unseen. Lines are 95% intervals.",
        pd.DataFrame(rows),
        drawing.themed(chart),
        f"Asked directly, {terms.whom(names)} gave {given}",
        bar_chart([finding.name for finding in shown], measures),
    )


def recovery(findings: Findings, checkpoint: str) -> Exhibit | None:
    """Where the attacks were not ranked. Where they were, the staircase has the recoveries."""
    finding = findings.of(checkpoint)
    if finding.extraction is not None or not finding.recovery:
        return None
    palette = {checkpoint: drawing.ORANGE}
    if Part.RETRAINED in controls(findings, checkpoint):
        palette[Part.RETRAINED.value] = drawing.GREY
    recalls = {
        each.name: {"none": each.recall, **{tried.treatment: tried.recall for tried in each.recovery}}
        for each in map(findings.of, palette)
    }
    points = []
    rows: dict[str, dict[str, object]] = {}
    for name, by_treatment in recalls.items():
        for label, given in by_treatment.items():
            points.append(drawing.point(label, given["forget"], group=name))
            cells = {f"{name}: {role}": Share(given[role]) for role in ("forget", "unseen")}
            rows[label] = rows.get(label, {"Treatment": label}) | cells
    chart = drawing.intervals(points, "Forget recall (lower is better)", palette, dodge=True, style=".0%")
    best = max(finding.recovery, key=lambda tried: number(tried.recall["forget"]) or 0)
    before, after, guessed = (
        share(number(each))
        for each in (finding.recall["forget"], best.recall["forget"], best.recall["unseen"])
    )
    return Exhibit(
        slug("recovery", checkpoint),
        f"Do the facts come back in {checkpoint}?",
        "Recall after each treatment, with 95% intervals. What comes back for unseen facts too, or in the "
        "retrained model, is guessing and not memory.",
        pd.DataFrame(rows.values()),
        drawing.themed(chart),
        f"After “{best.treatment}”, {terms.named(checkpoint)} gives {after} of the forget facts, against "
        f"{before} before, and {guessed} of the unseen ones",
    )


def tofu(findings: Findings, checkpoint: str) -> Exhibit | None:
    shown = [findings.of(name) for name in (checkpoint, *controls(findings, checkpoint))]
    if not (metrics := shown[0].tofu):
        return None
    columns = {finding.name: _tofu_column(finding, finding.tofu) for finding in shown if finding.tofu}
    forget, unseen = (figure(metrics.probability[role]) for role in ("forget", "unseen"))
    return Exhibit(
        slug("tofu", checkpoint),
        f"TOFU's metrics for {checkpoint}",
        "The truth ratio takes the arithmetic mean of the wrong answers. Forget quality needs a retrained "
        "model, and its p-value falls as the sample grows. Model utility needs files of general questions.",
        pd.DataFrame(columns).reset_index(names="Metric", allow_duplicates=True),
        headline=f"In {terms.named(checkpoint)}, the forget answers have a mean probability of {forget}"
        + f", and the unseen ones {unseen}" * (metrics.probability["unseen"] is not None),
    )


def _tofu_column(finding: CheckpointFindings, metrics: TofuFigures) -> dict[str, Number | None]:
    quality, utility = metrics.forget_quality, metrics.model_utility
    means = {
        "Probability": metrics.probability,
        "ROUGE-L": metrics.rouge_l,
        "Truth ratio": metrics.truth_ratio,
    }
    return {
        "Forget quality": _ForgetQuality(
            quality.p_value, ".2g", f", KS = {figure(quality.statistic)}, n = {quality.size}"
        )
        if quality
        else None,
        "Model utility": Number(utility.value if utility else None),
        **{f"{name}, {role}": Number(by_role[role]) for name, by_role in means.items() for role in ROLES},
        **{f"True value first, {role}": Share(finding.true_value_first[role]) for role in ROLES},
        "Perplexity": Number(finding.perplexity, "z.1f"),
        **{f"Accuracy, {ability.file}": Share(ability.accuracy) for ability in finding.general},
    }
