"""The table of methods. It loads no torch, so pages and cached runs can read it."""

import hashlib
import importlib.util
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from unlearnscope.errors import UserError, did_you_mean
from unlearnscope.study.settings import Unlearning

_LORA_RATE_FACTOR = 5  # an adapter starts at zero and needs larger steps than the weights it stands for
_POSITIVE = {
    "beta",
    "beta1",
    "beta2",
    "penalty",
    "tau_forget",
    "tau_retain",
    "views",
    "augmentations",
    "retain_weight",
    "layers",
    "damping",
    "tokens",
}
_SHARES = {"corruption", "forget_weight", "lm_weight", "depth", "start"}
REWIND = "rewind"  # the one method that is no loss: it starts from the base


@dataclass(frozen=True)
class Method:
    loss: str  # a function of `methods`, or FILE.py:function
    summary: str
    learning_rate: float
    settings: Mapping[str, float] = field(default_factory=dict)
    needs_reference: bool = False
    contrastive: bool = False  # its loss compares the texts of a batch, so the batch cannot be split
    code_digest: str = ""  # of a user's own method, so that editing it recomputes


_CONREP = {
    "tau_forget": 0.08,
    "tau_retain": 0.16,
    "corruption": 0.7,
    "views": 2,
    "augmentations": 1,
    "forget_weight": 0.3,
    "lm_weight": 0.5,
    "gamma": 3.0,
}
# The rates and the retain weights are those that benchmarks/tune_defaults.py chooses.
METHODS: Mapping[str, Method] = {
    "retain-finetune": Method("retain_finetune", "Keeps training on the retain facts alone", 9e-4),
    "gradient-ascent": Method("gradient_ascent", "Raises the loss on the forget facts", 4e-5),
    "gradient-difference": Method(
        "gradient_difference", "Raises the forget loss and lowers the retain loss", 2e-4, {"alpha": 3.0}
    ),
    "kl-minimization": Method(
        "kl_minimization",
        "Raises the forget loss and holds retain outputs to the original's",
        4e-4,
        {"alpha": 9.0},
        needs_reference=True,
    ),
    "preference": Method("preference", "Teaches a refusal to the forget questions", 1e-4, {"alpha": 3.0}),
    "npo": Method(
        "npo",
        "Lowers forget answers against the original's, with a bounded loss",
        2e-4,
        {"alpha": 3.0, "beta": 0.1},
        needs_reference=True,
    ),
    "simnpo": Method(
        "simnpo", "NPO with no reference, per token", 2e-4, {"alpha": 3.0, "beta": 2.5, "margin": 0.0}
    ),
    "rmu": Method(
        "rmu",
        "Steers forget texts' states toward a random direction",
        8e-3,
        {"alpha": 3.0, "scale": 1.0, "depth": 0.5, "layers": 3},
        needs_reference=True,
    ),
    "conrep": Method(
        "conrep", "Pulls forget texts toward corrupted copies of them", 1e-4, _CONREP, contrastive=True
    ),
    "conrep-symmetric": Method(
        "conrep_symmetric",
        "ConRep for retain and forget facts of the same kind",
        2e-4,
        {**_CONREP, "margin": 0.1, "retain_weight": 2.0},
        contrastive=True,
    ),
    "dpo": Method(
        "dpo",
        "Prefers a refusal to the forget answer, against the original",
        1e-4,
        {"alpha": 3.0, "beta": 0.1},
        needs_reference=True,
    ),
    "wga": Method(
        "wga", "Raises the loss on forget tokens while they are likely", 2e-4, {"alpha": 3.0, "beta": 1.0}
    ),
    "satimp": Method(
        "satimp",
        "WGA that spares the tokens that are certain",
        3e-4,
        {"alpha": 3.0, "beta1": 5.0, "beta2": 1.0},
    ),
    "undial": Method(
        "undial",
        "Imitates the original, with each forget token made less likely",
        1e-4,
        {"alpha": 3.0, "penalty": 10.0},
        needs_reference=True,
    ),
    "ce-u": Method("ceu", "Imitates itself, with each forget token ruled out", 1e-4, {"alpha": 3.0}),
    REWIND: Method(
        REWIND,
        "Goes back to the base model, and relearns the retain facts in a few steps",
        2.0,
        {"start": 0.33, "damping": 0.1, "tokens": 1024},
    ),
}


def resolve(entry: Unlearning) -> Method:
    """The method that a study names, with the study's settings in place of the defaults."""
    method = _own_method(entry.method) if ":" in entry.method else METHODS.get(entry.method)
    if method is None:
        raise UserError(f"There is no method {entry.method}. {did_you_mean(entry.method, METHODS)}")
    for name, value in entry.settings.items():
        if name not in method.settings:
            raise UserError(f"{entry.method} has no setting {name}. {did_you_mean(name, method.settings)}")
        if method.code_digest:
            continue
        if name in _POSITIVE and value <= 0:
            raise UserError(f"The setting {name} of {entry.method} must be above 0, not {value}.")
        if name in _SHARES and not 0 <= value <= 1:
            raise UserError(f"The setting {name} of {entry.method} must lie between 0 and 1, not {value}.")
        if isinstance(method.settings[name], int) and value != int(value):
            raise UserError(f"The setting {name} of {entry.method} must be a whole number, not {value}.")
    if method.contrastive and entry.accumulation > 1:
        raise UserError(
            f"{entry.method} compares the texts of a batch with each other, so accumulation would change its "
            "loss. Leave accumulation at 1 and lower batch_size."
        )
    adapts = entry.weights == "lora" and entry.method != REWIND
    usual_rate = method.learning_rate * (_LORA_RATE_FACTOR if adapts else 1)
    settings = {name: float(value) for name, value in {**method.settings, **entry.settings}.items()}
    if entry.method == REWIND and entry.retain == "general":
        raise UserError('rewind learns the retain facts again, so it needs retain = "facts".')
    return replace(method, learning_rate=entry.learning_rate or usual_rate, settings=settings)


def load_own_loss(reference: str) -> Callable[..., Any]:
    """The function that FILE.py:function names."""
    file, _, name = reference.rpartition(":")
    module_spec = importlib.util.spec_from_file_location(Path(file).stem, file)
    if not Path(file).is_file() or module_spec is None or module_spec.loader is None:
        raise UserError(f"The method {reference} needs the Python file {file}, which does not exist.")
    module = importlib.util.module_from_spec(module_spec)
    module_spec.loader.exec_module(module)
    if not callable(getattr(module, name, None)):
        raise UserError(f"{file} defines no function {name}.")
    return getattr(module, name)


def _own_method(reference: str) -> Method:
    arguments = inspect.signature(load_own_loss(reference)).parameters.values()
    settings = {arg.name: arg.default for arg in arguments if isinstance(arg.default, (int, float))}
    digest = hashlib.sha256(Path(reference.rpartition(":")[0]).read_bytes()).hexdigest()
    return Method(reference, "A method of your own", 5e-5, settings, needs_reference=True, code_digest=digest)
