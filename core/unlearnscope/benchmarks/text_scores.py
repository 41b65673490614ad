"""The membership attacks' scores, from one forward and one backward pass a text. Lower is more familiar."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from unlearnscope.audit.formulas import OPEN_UNLEARNING, output_scores
from unlearnscope.benchmarks.arrays import ATTACKS
from unlearnscope.benchmarks.passes import fed, memorised, over_windows
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.batching import longest_kept_text
from unlearnscope.lm.run.products import is_bare_linear, linear
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.records import Advance


class _Window(NamedTuple):
    tokens: np.ndarray  # [3, scored tokens]: log-probability, the same standardised, and 1 if most likely
    gradient_norm: float


def attack_scores(model: LanguageModel, texts: Sequence[Encoded], advance: Advance) -> dict[str, np.ndarray]:
    """One array for each of ATTACKS, and those of `memorised`, which the same pass yields."""
    with _taking_gradients(model) as (weights, norms):
        parts = over_windows(
            model, texts, lambda batch: [_window(model, text, weights, norms) for text in batch], 1, advance
        )
    tokens = [np.hstack([np.zeros((3, 0)), *(window.tokens for window in windows)]) for windows in parts]
    rows = [_scores(model, *each) for each in zip(texts, parts, tokens, strict=True)]
    return dict(zip(ATTACKS, np.array(rows).T, strict=True)) | memorised([read[2] for read in tokens])


def _scores(model: LanguageModel, text: Encoded, windows: list[_Window], tokens: np.ndarray) -> list[float]:
    if not windows:
        return [np.nan] * len(ATTACKS)
    written = model.prompter.tokenizer.decode(text.ids[text.start :], skip_special_tokens=True)
    scores = output_scores(tokens[0], tokens[1], written, OPEN_UNLEARNING)
    norms = [window.gradient_norm for window in windows]
    sizes = [window.tokens.shape[1] for window in windows]
    return [*(-score for score in scores), float(np.average(norms, weights=sizes))]


def _window(model: LanguageModel, text: Encoded, weights: list[Tensor], norms: list[Tensor]) -> _Window:
    def read(states: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        log_p = model.head(states).log_softmax(-1)
        chosen = log_p.gather(1, targets[:, None])[:, 0]
        with torch.no_grad():
            weighted = log_p.exp().mul_(log_p)
            mean = weighted.sum(-1)
            variance = (weighted.mul_(log_p).sum(-1) - mean.square()).clamp(min=1e-6)
            return chosen, torch.stack(
                [chosen, (chosen - mean) / variance.sqrt(), log_p.argmax(-1) == targets]
            )

    with model.checkpointed(len(text) > longest_kept_text(model.batch_tokens)):
        states = fed(model, [text])[0][text.start - 1 :]
    targets = torch.tensor(text.ids[text.start :], device=model.device)
    if len(targets) <= model.logit_rows:
        chunks = [read(states, targets)]
    else:  # only one chunk's logits exist at a time: the backward pass makes them again
        pairs = zip(states.split(model.logit_rows), targets.split(model.logit_rows), strict=True)
        chunks = [checkpoint(read, *pair, use_reentrant=False) for pair in pairs]
    chosen, tokens = (torch.cat(parts, dim=-1) for parts in zip(*chunks, strict=True))
    # The figure is the mean, over weight tensors, of each one's norm. The last token is left out.
    norms.clear()
    gradients = torch.autograd.grad(-chosen[:-1].sum() / max(len(chosen) - 1, 1), weights, allow_unused=True)
    norms += (gradient.norm(dtype=torch.float32) for gradient in gradients if gradient is not None)
    return _Window(tokens.cpu().numpy(), torch.stack([norm.to(model.device) for norm in norms]).mean().item())


class _NotingNorm(torch.autograd.Function):
    """Passes a linear layer's output on. Its input is kept by autograd, so a checkpointed block drops it."""

    @staticmethod
    def forward(context: Any, output: Tensor, inputs: Tensor, norms: list[Tensor]) -> Tensor:
        context.save_for_backward(inputs)
        context.norms = norms
        return output.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        x, g = context.saved_tensors[0].flatten(0, -2).float(), gradient.flatten(0, -2).float()
        # The weight's gradient is G^T X. Its squared norm is sum(GG^T * XX^T), cheaper for few tokens.
        if len(x) * (x.shape[1] + g.shape[1]) < x.shape[1] * g.shape[1]:
            context.norms.append((linear(x, x) * linear(g, g)).sum().clamp(min=0).sqrt())
        else:
            context.norms.append(linear(g.T, x.T).norm())
        return gradient, None, None


@contextmanager
def _taking_gradients(model: LanguageModel) -> Iterator[tuple[list[Tensor], list[Tensor]]]:
    """The weights whose gradient must be kept, and a list to which a backward pass adds the others' norms.

    So most of the gradient, which is as large as the model, is never held.
    """
    norms: list[Tensor] = []

    def watch(_: Any, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        return _NotingNorm.apply(output, inputs[0].detach(), norms)

    layers = [
        module for block in model.architecture.blocks for module in block.modules() if is_bare_linear(module)
    ]
    watched = {layer.weight for layer in layers}
    weights = [weight for weight in model.network.parameters() if weight not in watched]
    with ExitStack() as stack, torch.enable_grad():
        for layer in layers:
            stack.enter_context(layer.register_forward_hook(watch))
        for weight in weights:
            stack.callback(weight.requires_grad_, weight.requires_grad)
            weight.requires_grad_()
        yield weights, norms
