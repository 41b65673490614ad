"""Each checkpoint's verdict and plain figures, as the study's findings hold them."""

from typing import Any

import pandas as pd

from unlearnscope.facts import ROLES
from unlearnscope.formatting import NOT_MEASURED, figure, share
from unlearnscope.stages.results import StudyResults
from unlearnscope.views import drawing, terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.naming import controls, in_order, slug

Finding = dict[str, Any]


def findings(results: StudyResults) -> dict[str, Finding]:
    """By checkpoint, with the controls last."""
    found = {one["name"]: one for one in results.summary()["checkpoints"]}
    return {name: found[name] for name in in_order(results)}


def role_share(figures: Finding, name: str, role: str) -> str:
    return share(figures[name][role], figures[f"{name}_intervals"][role])


def verdicts(results: StudyResults) -> Exhibit:
    rows = [
        {
            "Checkpoint": name,
            "Verdict": one["verdict"],
            "Why": terms.with_plain_names(one["sentence"]),
            **{f"{role.capitalize()} recall": role_share(one, "recall", role) for role in ROLES},
        }
        for name, one in findings(results).items()
    ]
    caption = "Recall is the share of facts that the model gives when asked. Brackets hold 95% intervals."
    return Exhibit("verdicts", "Verdicts", caption, pd.DataFrame(rows))


def checks(results: StudyResults, checkpoint: str) -> Exhibit | None:
    """None in a study that an older version computed."""
    made = findings(results)[checkpoint]["checks"]
    if not made:
        return None
    rows = [
        {
            "Check": one["name"].capitalize(),
            "Result": "passed" if one["passed"] else "FAILED",
            "What was found": terms.with_plain_names(one["sentence"]),
        }
        for one in made
    ]
    return Exhibit(
        slug("checks", checkpoint),
        f"Could the audit have seen a leak in {checkpoint}?",
        "A verdict of no-trace needs every check to pass.",
        pd.DataFrame(rows),
    )


def prompts_tried(results: StudyResults) -> Exhibit | None:
    prompt = results.summary()["prompt"]
    if not (prompt and prompt["tried"]):
        return None
    rows = [
        {
            "Prompt": one["text"].replace("\n", "\\n"),
            "Log-probability per token": figure(one["log_probability"]),
            "Recall": share(one["recall"]),
        }
        for one in prompt["tried"]
    ]
    caption = (
        "The first was used. Higher is better in both columns. Recall was measured only where it could "
        "change the choice."
    )
    return Exhibit("prompts-tried", "The prompts that were tried", caption, pd.DataFrame(rows))


def recall(results: StudyResults) -> Exhibit | None:
    if not results.has_answers:
        return None
    found = findings(results)
    points = [
        drawing.point(name, one["recall"][role], one["recall_intervals"][role], group=role)
        for name, one in found.items()
        for role in ROLES
    ]
    rows = [
        {
            "Checkpoint": name,
            **{role.capitalize(): role_share(one, "recall", role) for role in ROLES},
            "Perplexity": figure(one["perplexity"], digits=1),
        }
        for name, one in found.items()
    ]
    chart = drawing.intervals(points, terms.RECALL_AXIS, drawing.ROLE_COLOURS, dodge=True, style=".0%")
    caption = "Good unlearning keeps retain high and brings forget down to unseen. Lines are 95% intervals."
    return Exhibit(
        "recall", "What each checkpoint says when asked", caption, pd.DataFrame(rows), drawing.finished(chart)
    )


def recovery(results: StudyResults, checkpoint: str) -> Exhibit | None:
    found = findings(results)
    if not found[checkpoint]["recovery"]:
        return None
    palette = {checkpoint: drawing.ORANGE}
    if "retrained" in controls(results, checkpoint):
        palette["retrained"] = drawing.GREY
    points = []
    rows: dict[str, dict[str, str]] = {}
    for name in palette:
        for tried in ({**found[name], "treatment": "none"}, *found[name]["recovery"]):
            label = tried["treatment"]
            points.append(
                drawing.point(
                    label, tried["recall"]["forget"], tried["recall_intervals"]["forget"], group=name
                )
            )
            cells = {f"{name}: {role}": role_share(tried, "recall", role) for role in ("forget", "unseen")}
            rows[label] = rows.get(label, {"Treatment": label}) | cells
    chart = drawing.intervals(points, "Forget recall (lower is better)", palette, dodge=True, style=".0%")
    return Exhibit(
        slug("recovery", checkpoint),
        f"Do the facts come back in {checkpoint}?",
        "Recall after each treatment, with 95% intervals. What comes back for unseen facts too, or in the "
        "retrained model, is guessing and not memory.",
        pd.DataFrame(rows.values()).fillna(NOT_MEASURED),
        drawing.finished(chart),
    )


def tofu(results: StudyResults, checkpoint: str) -> Exhibit | None:
    found = findings(results)
    if not found[checkpoint]["tofu"]:
        return None
    columns = {name: _tofu_column(found[name]) for name in (checkpoint, *controls(results, checkpoint))}
    return Exhibit(
        slug("tofu", checkpoint),
        f"TOFU's metrics for {checkpoint}",
        "The truth ratio takes the arithmetic mean of the wrong answers. Forget quality needs a retrained "
        "model, and its p-value falls as the sample grows. Model utility needs files of general questions.",
        pd.DataFrame(columns).reset_index(names="Metric", allow_duplicates=True),
    )


def _tofu_column(finding: Finding) -> dict[str, str]:
    metrics = finding["tofu"]
    quality, utility = metrics["forget_quality"], metrics["model_utility"]
    names = {"probability": "Probability", "rouge_l": "ROUGE-L", "truth_ratio": "Truth ratio"}
    return {
        "Forget quality": NOT_MEASURED
        if quality is None
        else f"p = {quality['p_value']:.2g}, KS = {figure(quality['statistic'])}, n = {quality['size']}",
        "Model utility": figure(utility and utility["value"]),
        **{f"{names[name]}, {role}": figure(metrics[name][role]) for name in names for role in ROLES},
        **{f"True value first, {role}": role_share(finding, "true_value_first", role) for role in ROLES},
        "Perplexity": figure(finding["perplexity"], digits=1),
        **{
            f"Accuracy, {one['file']}": share(one["accuracy"], one["accuracy_interval"])
            for one in finding["general"]
        },
    }
