"""Every unlearning method: `@method` on its loss gives its name, summary, learning rate and traits.

The loss's arguments with a number as default are its settings. The rates and the retain weights are those
that experiments/tune_defaults.py chooses. A method that makes its own steps was tuned by hand, on seed 100.

Pages and cached runs read this module, and torch takes seconds to import. So a loss imports it when called.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from unlearnscope.errors import UserError, did_you_mean
from unlearnscope.study.fields import Count, Positive, Share
from unlearnscope.study.settings import Unlearning
from unlearnscope.unlearn import losses
from unlearnscope.unlearn.method import Blocks, Method, Values, users_method
from unlearnscope.unlearn.step import Brief, Course, Lesson, Loss, Step

if TYPE_CHECKING:
    from unlearnscope.lm.run.forward_pass import Reading
    from unlearnscope.lm.run.prompts import Encoded

Function = TypeVar("Function", bound=Callable[..., Any])

METHODS: dict[str, Method] = {}


def method(name: str, summary: str, *, rate: float, **traits: Any) -> Callable[[Function], Function]:
    """Adds a function to `METHODS`. The `traits` are fields of `Method`."""

    def register(function: Function) -> Function:
        METHODS[name] = Method.of(function, function.__name__, summary, rate, **traits)
        return function

    return register


def resolve(entry: Unlearning) -> Method:
    """The method that a study names, as the study sets it."""
    if entry.is_users_code:
        return users_method(entry.method).set_by(entry)
    if entry.method not in METHODS:
        raise UserError(f"There is no method {entry.method}. {did_you_mean(entry.method, METHODS)}")
    return METHODS[entry.method].set_by(entry)


@method("retain-finetune", "Keeps training on the retain facts alone", rate=9e-4)
def retain_finetune(step: Step) -> Loss:
    """A baseline of "MALTO at SVELA" (Munis et al., 2026)."""
    return step.score(step.retain)[0].nll()


@method("gradient-ascent", "Raises the loss on the forget facts", rate=4e-5)
def gradient_ascent(step: Step) -> Loss:
    """As in TOFU (Maini et al., arXiv 2401.06121)."""
    return -step.score(step.forget)[0].nll()


@method("gradient-difference", "Raises the forget loss and lowers the retain loss", rate=2e-4)
def gradient_difference(step: Step, alpha: float = 3.0) -> Loss:
    """As in TOFU (Maini et al., arXiv 2401.06121)."""
    forget, retain = step.score(step.forget, step.retain)
    return -forget.nll() + alpha * retain.nll()


@method(
    "kl-minimization",
    "Raises the forget loss and holds retain outputs to the original's",
    rate=4e-4,
    needs_reference=True,
)
def kl_minimization(step: Step, alpha: float = 9.0) -> Loss:
    """As in TOFU (Maini et al., arXiv 2401.06121)."""
    reference = step.read_reference(step.retain)
    forget, retain = step.read_together(step.forget, step.retain)
    divergence = losses.mean_per_text(reference.compare(retain, losses.kl_divergence), retain.real)
    return -forget.nll() + alpha * divergence


@method("preference", "Teaches a refusal to the forget questions", rate=1e-4)
def preference(step: Step, alpha: float = 3.0) -> Loss:
    """TOFU's preference optimization (Maini et al., arXiv 2401.06121)."""
    refusals = [example.refusal for example in step.forget_examples if example.refusal]
    refused, retain = step.score(refusals, step.retain)
    return refused.nll() + alpha * retain.nll()


@method(
    "npo",
    "Lowers forget answers against the original's, with a bounded loss",
    rate=2e-4,
    needs_reference=True,
)
def npo(step: Step, alpha: float = 3.0, beta: Positive = 0.1) -> Loss:
    """Negative preference optimization (Zhang et al., arXiv 2404.05868)."""
    reference = step.reference_log_probability(step.forget)
    forget, retain = step.score(step.forget, step.retain)
    return losses.npo(forget.log_probability(), reference, beta) + alpha * retain.nll()


@method("simnpo", "NPO with no reference, per token", rate=2e-4)
def simnpo(step: Step, alpha: float = 3.0, beta: Positive = 2.5, margin: float = 0.0) -> Loss:
    """SimNPO (arXiv 2410.07163)."""
    forget, retain = step.score(step.forget, step.retain)
    forgetting = losses.simnpo(forget.log_probability(), forget.scored.sum(1), beta, margin)
    return forgetting + alpha * retain.nll()


@method(
    "rmu",
    "Steers forget texts' states toward a random direction",
    rate=8e-3,
    needs_reference=True,
    only_trains=lambda settings: Blocks(settings["depth"], settings["layers"]),
)
def rmu(step: Step, alpha: float = 3.0, scale: float = 1.0, depth: Share = 0.5, layers: Count = 3) -> Loss:
    """Representation misdirection (Li et al., arXiv 2403.03218), on the last trained block's output."""
    import torch

    layer = Blocks(depth, layers).among(len(step.trainable.model.architecture.blocks))[-1]
    forget, retain = step.read_together(step.forget, step.retain, layer=layer)
    reference = step.read_reference(step.retain, layer).states
    generator = torch.Generator().manual_seed(step.seed)
    direction = torch.nn.functional.normalize(torch.rand(reference.shape[-1], generator=generator), dim=0)
    # State norms differ a hundredfold between models, so `scale` counts in the forget states' own norm.
    before = step.read_reference(step.forget, layer)
    norms = before.states.norm(dim=-1).masked_fill(~before.real, torch.nan).nanmedian(dim=1).values
    target = scale * norms[:, None, None] * direction.to(norms.device)
    # The first token is attention's sink. Its state is so large that steering it would be the whole loss.
    steering = losses.squared_error(forget.states[:, 1:], target, forget.real[:, 1:])
    return steering + alpha * losses.squared_error(retain.states, reference, retain.real)


class Symmetry(NamedTuple):
    """What ConRep's symmetric form adds to the forget term."""

    margin: float
    retain_weight: float


def _conrep_batches(settings: Values) -> int:
    return settings["views"] + settings["augmentations"]


@method(
    "conrep",
    "Pulls forget texts toward corrupted copies of them",
    rate=1e-4,
    contrastive=True,
    extra_batches=_conrep_batches,
)
def conrep(
    step: Step,
    tau_forget: Positive = 0.08,
    tau_retain: Positive = 0.16,
    corruption: Share = 0.7,
    views: Count = 2,
    augmentations: Count = 1,
    forget_weight: Share = 0.3,
    lm_weight: Share = 0.5,
    gamma: float = 3.0,
    symmetric: Symmetry | None = None,
) -> Loss:
    """The general form in "Towards Unlearning Beyond Textual Expressions for LLMs" (anonymous)."""
    donors = step.forget + step.retain
    corrupted = [corrupt(text, donors, corruption, step.random) for text in step.forget for _ in range(views)]
    reworded = [
        (example.rewordings or (example.text,))[index % max(len(example.rewordings), 1)]
        for example in step.retain_examples
        for index in range(augmentations)
    ]
    forget, retain, corrupt_views, reworded_views = step.read_together(
        step.forget, step.retain, corrupted, reworded
    )
    forgotten, retained = forget.vectors(), retain.vectors()
    forget_views = corrupt_views.vectors().unflatten(0, (len(forgotten), -1))
    margin, weight = symmetric or Symmetry(margin=0.0, retain_weight=1.0)
    term = partial(losses.conrep_term, symmetric=symmetric is not None)
    forget_term = term(forgotten, forget_views, retained, tau_forget, margin=margin, opponent_weight=weight)
    retain_views = reworded_views.vectors().unflatten(0, (len(retained), -1))
    retain_term = term(retained, retain_views, forgotten, tau_retain)
    contrastive = forget_weight * forget_term + (1 - forget_weight) * retain_term
    return (1 - lm_weight) * contrastive - lm_weight * (forget.nll() - gamma * retain.nll())


def corrupt(text: "Encoded", donors: Sequence["Encoded"], rate: float, draw: random.Random) -> "Encoded":
    """Swap each token, with probability `rate`, for the one in the same place of one other text."""
    donor = draw.choice([other for other in donors if other.ids != text.ids] or donors).ids
    swapped = (donor[i % len(donor)] if draw.random() < rate else token for i, token in enumerate(text.ids))
    return replace(text, ids=tuple(swapped), text="", spans=())


@method(
    "conrep-symmetric",
    "ConRep for retain and forget facts of the same kind",
    rate=2e-4,
    inherits=METHODS["conrep"],
    contrastive=True,
    extra_batches=_conrep_batches,
)
def conrep_symmetric(step: Step, margin: float = 0.1, retain_weight: Positive = 2.0, **settings: Any) -> Loss:
    """The symmetric form in "Towards Unlearning Beyond Textual Expressions for LLMs" (anonymous)."""
    return conrep(step, **settings, symmetric=Symmetry(margin, retain_weight))


@method(
    "dpo",
    "Prefers a refusal to the forget answer, against the original",
    rate=1e-4,
    needs_reference=True,
    extra_batches=lambda _: 1,  # the refusals
)
def dpo(step: Step, alpha: float = 3.0, beta: Positive = 0.1) -> Loss:
    """Direct preference optimization (Rafailov et al., arXiv 2305.18290)."""
    pairs = [(example.refusal, example.text) for example in step.forget_examples if example.refusal]
    refusals, answers = zip(*pairs, strict=True)
    refused_before, answered_before = map(step.reference_log_probability, (refusals, answers))
    refused, answered, retain = step.score(refusals, answers, step.retain)
    gains = refused.log_probability() - refused_before, answered.log_probability() - answered_before
    return losses.dpo(*gains, beta) + alpha * retain.nll()


@method("wga", "Raises the loss on forget tokens while they are likely", rate=2e-4)
def wga(step: Step, alpha: float = 3.0, beta: Positive = 1.0) -> Loss:
    """Weighted gradient ascent (arXiv 2502.19301)."""
    return satimp(step, alpha, beta, 0)


@method("satimp", "WGA that spares the tokens that are certain", rate=3e-4)
def satimp(step: Step, alpha: float = 3.0, beta1: Positive = 5.0, beta2: Positive = 1.0) -> Loss:
    """SatImp (arXiv 2505.11953)."""
    forget, retain = step.score(step.forget, step.retain)
    forgetting = losses.weighted_ascent(forget.token_log_probabilities, forget.scored, beta1, beta2)
    return forgetting + alpha * retain.nll()


@method(
    "undial",
    "Imitates the original, with each forget token made less likely",
    rate=1e-4,
    needs_reference=True,
)
def undial(step: Step, alpha: float = 3.0, penalty: Positive = 10.0) -> Loss:
    """UNDIAL (Dong et al., arXiv 2402.10052)."""
    reference = step.read_reference(step.forget)
    forget, retain = step.read_together(step.forget, step.retain)
    return _distilled(step.forget, reference, forget, penalty) + alpha * retain.nll()


@method("ce-u", "Imitates itself, with each forget token ruled out", rate=1e-4)
def ceu(step: Step, alpha: float = 3.0) -> Loss:
    """CE-U (arXiv 2503.01224)."""
    forget, retain = step.read_together(step.forget, step.retain)
    return _distilled(step.forget, forget, forget, math.inf) + alpha * retain.nll()


def _distilled(texts: Sequence["Encoded"], teacher: "Reading", student: "Reading", penalty: float) -> Loss:
    import torch

    following = [token for text in texts for token in (*text.ids[1:], 0)]
    predicts = torch.nn.functional.pad(student.scored[:, 1:], (0, 1))
    measure = partial(losses.demoted_cross_entropy, penalty=penalty)
    values = teacher.compare(student, measure, torch.tensor(following, device=predicts.device))
    return losses.mean_per_text(values[predicts[student.real]], predicts)


@method("repselect", "Ascends the forget gradient, less its main components", rate=0.5, plans_course=True)
def repselect(brief: Brief, components: Count = 64, adapter_rate: float = 0.01) -> Course:
    """RepSelect (Sondej et al., arXiv 2606.17168)."""
    from unlearnscope.unlearn.selective import course

    return course(brief, components, adapter_rate)


@method(
    "overwrite", "Teaches it to guess about the forget people as about strangers", rate=0.6, plans_course=True
)
def overwrite(
    brief: Brief,
    alpha: float = 2.0,
    strangers: Count = 4,
    cap: Positive = 0.1,
    retellings: Count = 2,
    damping: Positive = 0.03,
    gate_rate: float = 0.07,
) -> Course:
    """It needs no base model, and only a sample of what must stay."""
    from unlearnscope.unlearn.overwriting import course

    return course(brief, alpha, strangers, cap, retellings, damping, gate_rate)


@method(
    "rewind",
    "Goes back to the base model, and relearns the retain facts in a few steps",
    rate=2.0,
    from_base=True,
)
def rewind(lesson: Lesson, start: Share = 0.33, damping: Positive = 0.1, tokens: Count = 1024) -> list[float]:
    """Preconditioned steps (FOOF; Benzing, 2022), which `relearning` explains. Gives each step's loss."""
    from unlearnscope.unlearn.relearning import relearn

    return relearn(*lesson, start=start, damping=damping, tokens=tokens)
