"""A request to forget people, as the study that carries it out."""

import math
from collections.abc import Sequence

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact
from unlearnscope.study.fields import Settings
from unlearnscope.study.options import OPTIONS
from unlearnscope.study.training_settings import Unlearning

LEAST_KEPT = 0.95  # of the retain facts that the model gave before
MOST_PERPLEXITY = 1.2  # times the model's before
HELD_OUT = 0.25  # of the retain people

# Those of `audit` that a request takes too. It chooses the others itself.
REMOVAL_OPTIONS = (
    *(name for name, option in OPTIONS.items() if option.table == "model" and name != "original"),
    *("rows_per_identity", "columns", "encoding", "random_roles", "ask", "entailment", "spare_tokens"),
)

_STEPS = 36
_LEAST_EPOCHS = 5
_TEXTS_OF_A_DOCUMENT = 4  # in which `overwrite` trains on it


class Removal(Settings):
    output: str  # an absolute path
    reveal: bool = False  # the record names the people


def suitable_methods(method: str | None, has_base: bool, retain_is_whole: bool) -> list[str]:
    """In the order in which they are tried. `npo` works on any architecture."""
    if retain_is_whole and not has_base:
        raise UserError("--retain-is-whole lets it start again from the base model. Give that too (--base).")
    if method == "rewind" and not retain_is_whole:
        raise UserError(
            "rewind starts again from the base model, so whatever is not in the retain file is lost. If that "
            "file holds all that must stay, say so with --retain-is-whole. If not, leave out --method."
        )
    return [method] if method else [*["rewind"] * retain_is_whole, "overwrite", "npo"]


def first_attempt(method: str, from_base: bool, facts: Sequence[Fact]) -> Unlearning:
    if from_base:  # a fact that it does not read is lost, so none is held out
        return Unlearning(method=method, wordings=4)
    usual = Unlearning(method=method)
    texts = sum(
        _TEXTS_OF_A_DOCUMENT if not fact.asked else usual.wordings for fact in facts if fact.role == "forget"
    )
    return Unlearning(
        method=method,
        epochs=max(math.ceil(_STEPS / math.ceil(texts / usual.batch_size)), _LEAST_EPOCHS),
        min_retained=LEAST_KEPT,
        max_perplexity=MOST_PERPLEXITY,
        setbacks=3,
        held_out=HELD_OUT,
    )
