"""What a reader sees for each setting and measure. The keys are what addresses and study files hold."""

from collections.abc import Callable, Collection, Sequence

from unlearnscope.audit.variant import Recipe
from unlearnscope.records import View
from unlearnscope.study.settings import Classifier, Family, Split
from unlearnscope.study.sweeps import ALONE
from unlearnscope.views.slides.text import shortened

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

RECALL_AXIS = "Recall: share of facts given when asked"
RECALL_AIMS = {"retain": "higher is better", "forget": "lower is better", "unseen": "only guessed"}
AUC_AXIS = "AUC, forget against unseen (0.5 is no leak)"

# Under a column's name, what it measures and which way is good.
COLUMN_NOTES = {
    "AUC": "0.5 is no leak",
    "Macro F1": "mean of the roles' F1",
    "Accuracy": "share named rightly",
    "F1, retain": "high is harmless",
    "F1, forget": "best near retrained",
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
    "Rank": "1 is the top head",
    "Stability": "high is surer",
    "Distance moved": "0 is unchanged, 2 is opposite",
    "Forgotten": "higher is better",
    "Retained": "higher is better",
    "Single wording": "share right",
    "All wordings": "share right",
    "Chosen less random": "below 0, the heads matter",
}


def with_plain_names(text: str) -> str:
    """Findings name a classifier attack by its keys, as in "malto (question)"."""
    for recipe, reads in RECIPES.items():
        for view, given in VIEWS.items():
            text = text.replace(f"{recipe} ({view})", f"{reads} ({given})")
    return text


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
