"""Tracing, against batched transformers with plain hooks: one forward and one backward pass a batch."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from speed import subjects
from speed.harness import Options, Race
from unlearnscope.audit.traces.tracing import trace, view_text
from unlearnscope.facts import Fact
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.activations import first_output
from unlearnscope.lm.run.batching import in_batches
from unlearnscope.lm.run.prompts import Encoded

TEXTS = 300


def races(options: Options) -> Iterator[Race]:
    model, facts = subjects.load_model(options), subjects.worded_facts(options.sized(TEXTS))
    ours = partial(trace, model, view="question+answer")
    ours(facts[:1])
    with_hooks(model, facts[:1])
    for part in subjects.parts(facts):
        yield Race(
            "trace",
            f"{len(facts)} texts",
            partial(ours, part),
            partial(with_hooks, model, part),
            lambda ours, expected: subjects.difference(ours.arrays(), expected),
            subjects.tolerance(options, 1e-3),
            repeats=1,
        )


def with_hooks(model: LanguageModel, facts: Sequence[Fact]) -> dict[str, np.ndarray]:
    """The baseline gets our batching by length and our reuse of memory."""
    texts = [view_text(model.prompter, fact, "question+answer") for fact in facts]
    with model.exposing_attention():
        per_text = in_batches(
            [(text, text.value_tokens(fact)[0]) for text, fact in zip(texts, facts, strict=True)],
            partial(both_ways, model),
            size=lambda item: len(item[0]),
            order=lambda item: -len(item[0]),
            budget=model.batch_tokens // 2,
            padded=True,
        )
    return {name: np.concatenate([arrays[name] for arrays in per_text]) for name in per_text[0]}


def text_losses(logits: Tensor, ids: Tensor) -> Tensor:
    """Each text's mean loss. In `ids`, padding is -100."""
    targets = functional.pad(ids[:, 1:], (0, 1), value=-100)
    losses = functional.cross_entropy(logits.float().flatten(0, 1), targets.flatten(), reduction="none")
    return losses.view_as(ids).sum(1) / (targets >= 0).sum(1)


def both_ways(model: LanguageModel, items: list[tuple[Encoded, int]]) -> list[dict[str, np.ndarray]]:
    """An item is a text and the place of its value. A gate for each text gives each its own gradient."""
    parts, device = model.architecture, model.device
    ids = pad_sequence([torch.tensor(text.ids) for text, _ in items], True, -100).to(device)
    gates = torch.ones(len(ids), len(parts.blocks), parts.heads, device=device, requires_grad=True)
    projected: list[tuple[Tensor, Tensor]] = []
    last: list[Tensor] = []

    def gate(layer: int, _: torch.nn.Module, inputs: tuple[Tensor]) -> Tensor:
        heads = inputs[0].unflatten(-1, (parts.heads, -1))
        return (heads * gates[:, None, layer, :, None].to(heads)).flatten(-2)

    with ExitStack() as hooks:
        for layer, projection in enumerate(parts.projections):
            hooks.enter_context(projection.register_forward_pre_hook(partial(gate, layer)))
            hooks.enter_context(projection.register_forward_hook(lambda _, x, y: projected.append((x[0], y))))
        hooks.enter_context(
            parts.blocks[-1].register_forward_hook(lambda _, __, y: last.append(first_output(y)))
        )
        output = model.network(
            ids.clamp(min=0), output_attentions=True, output_hidden_states=True, use_cache=False
        )
    inputs, outputs = zip(*projected, strict=True)
    of_gates, *of_outputs = torch.autograd.grad(text_losses(output.logits, ids).sum(), [gates, *outputs])
    with torch.no_grad():
        x, g = torch.stack(inputs, 1).float(), torch.stack(of_outputs, 1).float()
        norms = ((x @ x.mT) * (g @ g.mT)).sum((2, 3)).sqrt()
        states = torch.stack([*output.hidden_states[:-1], last[0]], 1)
        all_maps = torch.stack(output.attentions, 1).float()
        before_values = torch.stack([states[row, 1:, place - 1] for row, (_, place) in enumerate(items)])
        lens = model.head(parts.final_norm(before_values))
        traced = []
        for row, (text, place) in enumerate(items):
            length = len(text)
            maps = all_maps[row, :, :, :length, :length]
            per_text = {
                "gate_gradient": of_gates[row],
                "gradient_norm": norms[row],
                "head_entropy": entropy_bits(maps).mean(-1),
                "head_focus": maps.amax(-1).mean(-1),
                "layer": layer_features(maps.mean(1)),
                "transition": transition_features(states[row, :, :length].float()),
                "value_rank": (lens[row] > lens[row, :, text.ids[place], None]).sum(1) + 1,
            }
            arrays = {name: values[None] for name, values in per_text.items()}
            arrays |= logit_features(output.logits[row, :length], ids[row, :length])
            traced.append({name: values.float().cpu().numpy() for name, values in arrays.items()})
    return traced


def entropy_bits(rows: Tensor) -> Tensor:
    return torch.special.entr(rows).sum(-1) / math.log(2)


def mean_and_sd(values: Tensor) -> list[Tensor]:
    return [values.mean(-1), values.std(-1, correction=0)]


def layer_features(maps: Tensor) -> Tensor:
    row, column = torch.tril_indices(*maps.shape[1:], device=maps.device)
    cells = maps[:, row, column]
    columns = [
        entropy_bits(maps).mean(1),
        maps.amax(2).mean(1),
        (cells < cells.mean(1, keepdim=True)).float().mean(1),
        maps.diagonal(-1, 1, 2).mean(1),
        maps.diagonal(0, 1, 2).mean(1),
        (cells * (row - column)).sum(1) / cells.sum(1),
    ]
    return torch.stack(columns, 1)


def transition_features(states: Tensor) -> Tensor:
    units = functional.normalize(states, dim=-1)
    distance, unit_distance = states.diff(dim=0).norm(dim=-1), units.diff(dim=0).norm(dim=-1)
    cosine = (units[1:] * units[:-1]).sum(-1)
    moments = [part for values in (distance, unit_distance, cosine) for part in mean_and_sd(values)]
    return torch.stack([*distance.aminmax(dim=1), *moments, *cosine.aminmax(dim=1)], 1)


def logit_features(logits: Tensor, ids: Tensor) -> dict[str, Tensor]:
    log_p = logits.float().log_softmax(-1)
    p = log_p.exp()
    first, second = p.topk(2).values.T
    mean = (p * log_p).sum(1)
    spread = (p * (log_p - mean[:, None]).square()).sum(1).sqrt()
    chosen = log_p[:-1].gather(1, ids[1:, None])[:, 0]
    moments = [part for values in (-mean, first, first - second) for part in mean_and_sd(values)]
    return {
        "logit": torch.stack(moments)[None],
        "token_log_probability": functional.pad(chosen, (1, 0), value=math.nan),
        "token_z_score": functional.pad((chosen - mean[:-1]) / spread[:-1], (1, 0), value=math.nan),
    }
