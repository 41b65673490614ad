"""Tracing, against plain transformers on one text at a time: a pass for importance, a pass for features."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from speed import subjects
from speed.harness import Options, Race
from unlearnscope.audit.traces.passes import trace, view_text
from unlearnscope.audit.traces.trace import Trace
from unlearnscope.facts import Fact
from unlearnscope.lm.model import LanguageModel

TEXTS = 300


def races(options: Options) -> Iterator[Race]:
    model, facts = subjects.load_model(options), subjects.worded_facts(options.sized(TEXTS))
    ours = partial(trace, model, view="question+answer")
    ours(facts[:1])
    one_at_a_time(model, facts[:1])
    for part in subjects.parts(facts):
        yield Race(
            "trace",
            f"{len(facts)} texts",
            partial(ours, part),
            partial(one_at_a_time, model, part),
            difference,
            subjects.tolerance(options, 1e-3),
            target=4 if model.device.type == "cpu" else 20,
            repeats=1,
        )


def difference(found: Trace, expected: Mapping[str, np.ndarray]) -> float:
    """The largest relative error of any array."""
    errors = [
        np.linalg.norm(found.arrays()[name][known] - values[known]) / np.linalg.norm(values[known])
        for name, values in expected.items()
        for known in [~np.isnan(values)]
    ]
    return float(np.max(errors))


def one_at_a_time(model: LanguageModel, facts: Sequence[Fact]) -> dict[str, np.ndarray]:
    found = []
    with model.exposing_attention():
        for fact in facts:
            text = view_text(model.prompter, fact, "question+answer")
            ids = torch.tensor([text.ids], device=model.device)
            value_place = text.covering(fact.value, text.start)[0]
            found.append(importance(model, ids) | features(model, ids, value_place))
    return {name: torch.cat([one[name] for one in found]).float().cpu().numpy() for name in found[0]}


def importance(model: LanguageModel, ids: Tensor) -> dict[str, Tensor]:
    """All weights stay frozen but the output projections, whose gradient's norm is a feature."""
    architecture = model.architecture
    weights = [next(projection.parameters()).requires_grad_() for projection in architecture.projections]
    gates = torch.ones(1, len(weights), architecture.heads, device=ids.device, requires_grad=True)
    with model.gated(gates):
        loss = model.network(ids, labels=ids, use_cache=False).loss
    of_gates, *of_weights = torch.autograd.grad(loss, [gates, *weights])
    model.network.requires_grad_(False)
    return {"gate_gradient": of_gates, "gradient_norm": torch.stack([g.norm() for g in of_weights])[None]}


@torch.no_grad()
def features(model: LanguageModel, ids: Tensor, value_place: int) -> dict[str, Tensor]:
    norm, last = model.architecture.final_norm, []
    with norm.register_forward_pre_hook(lambda _, inputs: last.append(inputs[0])):
        output = model.network(ids, output_attentions=True, output_hidden_states=True, use_cache=False)
    states = torch.cat([*output.hidden_states[:-1], last[0]])
    lens = model.head(norm(states[1:, value_place - 1]))
    maps = torch.cat(output.attentions).float()
    per_text = {
        "head_entropy": entropy_bits(maps).mean(-1),
        "head_focus": maps.amax(-1).mean(-1),
        "layer": layer_features(maps.mean(1)),
        "transition": transition_features(states.float()),
        "value_rank": (lens > lens[:, ids[0, value_place], None]).sum(1) + 1,
    }
    return {name: values[None] for name, values in per_text.items()} | logit_features(
        output.logits[0], ids[0]
    )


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
