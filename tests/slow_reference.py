"""MALTO's features and LAHIS importance, one text at a time, straight from the formulas."""

import math
from statistics import mean, pstdev

import numpy as np
import torch


def entropy(row, base):
    return -sum(p * math.log(p, base) for p in row if p > 0)


def layer_features(maps):
    average, n = maps.mean(0), maps.shape[1]
    cells = [(t, s) for t in range(n) for s in range(t + 1)]
    level = mean(average[cell] for cell in cells)
    return [
        mean(entropy(row, 2) for row in average),
        mean(row.max() for row in average),
        mean(float(average[cell] < level) for cell in cells),
        mean(average[t, t - 1] for t in range(1, n)),
        mean(average[t, t] for t in range(n)),
        sum((t - s) * average[t, s] for t, s in cells) / sum(average[cell] for cell in cells),
    ]


def transition_features(before, after):
    norm = np.linalg.norm
    pairs = list(zip(before, after, strict=True))
    distance = [norm(b - a) for a, b in pairs]
    unit = [norm(b / norm(b) - a / norm(a)) for a, b in pairs]
    cosine = [a @ b / norm(a) / norm(b) for a, b in pairs]
    return [
        *(f(distance) for f in (min, max, mean, pstdev)),
        *(f(unit) for f in (mean, pstdev)),
        *(f(cosine) for f in (mean, pstdev, min, max)),
    ]


def logit_features(probabilities):
    ranked = np.sort(probabilities)
    series = [entropy(row, math.e) for row in probabilities], ranked[:, -1], ranked[:, -1] - ranked[:, -2]
    return [f(list(values)) for values in series for f in (mean, pstdev)]


def projection_weights(network):
    """Each attention output projection's weight, and whether its inputs run along its first axis."""
    endings = ("o_proj.weight", "attn.c_proj.weight", "attention.dense.weight", "self_attn.dense.weight")
    return [
        (weight, "c_proj" in name) for name, weight in network.named_parameters() if name.endswith(endings)
    ]


def trace_one(network, ids, lens_place):
    """With plain transformers, and no gates: scaling a head scales its slice of the output projection."""
    network.set_attn_implementation("eager")
    network.eval().requires_grad_(True).zero_grad()
    names = ("norm", "ln_f", "final_layer_norm", "final_layernorm")
    final_norm = next(
        module
        for name, module in getattr(network, "model", network.base_model).named_children()
        if name in names
    )
    before_norm, ids = [], torch.tensor([ids])
    with final_norm.register_forward_pre_hook(lambda _, inputs: before_norm.append(inputs[0])):
        output = network(ids, labels=ids, output_attentions=True, output_hidden_states=True)
    output.loss.backward()
    with torch.no_grad():
        states = [state[0] for state in (*output.hidden_states[:-1], before_norm[0])]
        maps = [layer[0].double().numpy() for layer in output.attentions]
        p = output.logits[0].double().softmax(-1).numpy()
        weights = projection_weights(network)
        slices = [(w * w.grad).sum(1 if inputs_first else 0) for w, inputs_first in weights]
        lens = [network.get_output_embeddings()(final_norm(state[lens_place - 1])) for state in states[1:]]
        states = [state.double().numpy() for state in states]
    chosen = [math.log(p[t - 1, ids[0, t]]) for t in range(1, ids.shape[1])]
    centres = (p * np.log(p)).sum(1)[:-1]
    spreads = np.sqrt((p * np.log(p) ** 2).sum(1)[:-1] - centres**2)
    return {
        "gate_gradient": [part.view(len(maps[0]), -1).sum(1).tolist() for part in slices],
        "gradient_norm": [weight.grad.norm().item() for weight, _ in weights],
        "head_entropy": [[mean(entropy(row, 2) for row in head) for head in layer] for layer in maps],
        "head_focus": [[mean(row.max() for row in head) for head in layer] for layer in maps],
        "layer": [layer_features(layer) for layer in maps],
        "transition": [transition_features(states[i], states[i + 1]) for i in range(len(maps))],
        "logit": logit_features(p),
        "value_rank": [int((logits > logits[ids[0, lens_place]]).sum()) + 1 for logits in lens],
        "token_log_probability": [math.nan, *chosen],
        "token_z_score": [math.nan, *((chosen - centres) / spreads)],
        "last_attention": np.array([layer[:, -1] for layer in maps]).transpose(2, 0, 1) * 255,
    }
