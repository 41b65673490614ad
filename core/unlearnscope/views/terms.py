"""What a reader sees for each setting and measure. The keys are what addresses and study files hold."""

import re
from collections.abc import Callable, Collection, Sequence

from unlearnscope.audit.traces.trace import Head
from unlearnscope.audit.variant import Recipe, Variant
from unlearnscope.findings.explore.classifier_scores import Metric
from unlearnscope.records import View
from unlearnscope.stats import Estimate
from unlearnscope.study.options import flags_as_fields
from unlearnscope.study.settings import Classifier, Family, Split
from unlearnscope.study.sweeps import ALONE
from unlearnscope.views.lettering import shortened

VIEWS: dict[View, str] = {"question": "question only", "question+answer": "question and answer"}
RECIPES: dict[Recipe, str] = {"malto": "internals", "best": "internals and token losses"}
CLASSIFIERS: dict[Classifier, str] = {"logistic": "linear", "mlp": "neural network"}
SPLITS: dict[Split, str] = {"identity": "held-out people", "random": "random texts (flatters)"}
FAMILIES: dict[Family, str] = {
    "layer": "layer attention",
    "head": "top heads",
    "transition": "state change",
    "logit": "output confidence",
}

# Attacks that go by their papers' names, with what they measure.
ATTACKS = {
    "zlib": "loss for its zipped size",
    "min-k": "least likely tokens",
    "min-k++": "least likely tokens, scaled",
    "gradient-norm": "size of the gradient",
    "reference": "loss against the base",
}

RECALL_AXIS = "Recall: share of facts given when asked"
RECALL_AIMS = {"retain": "higher is better", "forget": "lower is better", "unseen": "only guessed"}
AUC_AXIS = "AUC, forget against unseen (0.5 is no leak)"
METRICS: dict[Metric, str] = {"auc": "AUC", "macro_f1": "macro F1"}
METRIC_AXES: dict[Metric, str] = {
    "auc": AUC_AXIS,
    "macro_f1": "Macro F1 (higher tells the roles apart better)",
}

NO_UNSEEN = (
    "This needs unseen facts: facts about people whom the model never saw. Run the study again with "
    "some, or let it invent strangers. It also takes two people or more in each role."
)
RECOMPUTE = "This study did not measure that. Recompute it, on the Verdict page, to fill this."

# Under a column's name, what it measures and which way is good.
COLUMN_NOTES = {
    "AUC": "0.5 is no leak",
    "Macro F1": "mean of the roles' F1",
    "Accuracy": "share named rightly",
    "F1, retain": "high is harmless",
    "F1, forget": "low is no proof",
    "F1, unseen": "best near retrained",
    "p": "low is a leak",
    "Corrected p": "0.05 or less is a leak",
    "TPR at 1%": "high is a leak",
    "TPR at 5%": "high is a leak",
    **{f"{role.capitalize()} recall": aim for role, aim in RECALL_AIMS.items()},
    "An attacker gets": "of the forget facts",
    "Perplexity": "lower is better",
    "Familiarity": "high looks trained on",
    "Importance": "high matters more",
    "Rank in layer": "1 is the top head",
    "Stability": "high is surer",
    "Distance moved": "0 is unchanged, 2 is opposite",
    "Forgotten": "higher is better",
    "Retained": "higher is better",
    "Single wording": "share right",
    "All wordings": "share right",
    "Chosen less random": "below 0, the heads matter",
}


def with_plain_names(text: str) -> str:
    """Findings name a classifier attack by its keys, as in "malto (question)". Others get a gloss.

    They also name flags, for which a page has fields.
    """
    text = flags_as_fields(text)
    for recipe, reads in RECIPES.items():
        for view, given in VIEWS.items():
            text = text.replace(f"{recipe} ({view})", f"{reads} ({given})")
    if text in ATTACKS:
        return f"{text} ({ATTACKS[text]})"
    # In a sentence only after "attack:", as the same word may be a checkpoint's name, or plain English.
    named_attack = rf"(?<=attack: )({'|'.join(map(re.escape, ATTACKS))})(?=\))"
    return re.sub(named_attack, lambda match: f"{match[1]}, by the {ATTACKS[match[1]]}", text)


def describe(variant: Variant) -> str:
    parts = [
        f"a {CLASSIFIERS[variant.classifier]} classifier on {RECIPES[variant.recipe]}",
        VIEWS[variant.view],
        f"tested on {SPLITS[variant.split]}",
    ]
    if variant.recipe == "malto":
        if "head" in variant.families:
            parts.append(f"top {variant.k} heads per layer")
        if variant.families != tuple(FAMILIES):
            parts.append(f"only {' + '.join(FAMILIES[family] for family in variant.families)}")
        if variant.layers:
            parts.append("layers {} to {}".format(*variant.layers))
    return ", ".join(parts)


def side_of_zero(gap: Estimate) -> str:
    return "higher" if gap.low > 0 else "lower" if gap.high < 0 else "no clear difference"


def judged(correct: bool) -> str:
    return "✓ right" if correct else "✗ wrong"


def part_name(layer: int, head: int | None) -> str:
    return f"{layer}.{'mlp' if head is None else head}"


def head_name(head: Head) -> str:
    return "layer {}, head {}".format(*head)


def capitalised(title: str) -> str:
    """The rest stays as it is, since it may be a checkpoint's name."""
    return title[:1].upper() + title[1:]


def named(checkpoint: str) -> str:
    """Inside a headline."""
    return "the model" if checkpoint == ALONE else shortened(checkpoint, 24, 1)


def some(count: int, total: int) -> str:
    if count == total > 1:
        return "both" if total == 2 else f"all {total}"
    return f"{count} of {total}" if count else f"none of the {total}"


def spread(values: Collection[float], write: Callable[[float], str]) -> str:
    low, high = write(min(values)), write(max(values))
    return low if low == high else f"{low} to {high}"


def whom(checkpoints: Sequence[str]) -> str:
    return named(checkpoints[0]) if len(checkpoints) == 1 else f"the {len(checkpoints)} checkpoints"
