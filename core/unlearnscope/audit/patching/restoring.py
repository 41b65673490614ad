"""Patch one model's activations into another, and read the fact's value."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from unlearnscope.audit.patching.pairs import Batch, Load, ModelPair, projection_weights
from unlearnscope.audit.patching.parts import (
    ARMS,
    CausalMap,
    Component,
    Restoration,
    best_first,
    held_out_ranks,
)
from unlearnscope.errors import UserError
from unlearnscope.facts import Fact
from unlearnscope.lm.run.activations import Site
from unlearnscope.records import Advance, during, unwatched

CONFIRMED = 10  # this many heads, and as many MLPs, are really patched

Ranks = Callable[[Batch], np.ndarray]
"""[facts of the batch, parts]: the order in which each fact's parts are restored, from 0."""


def layer_falls(
    load_original: Load, load_donor: Load, facts: Sequence[Fact], advance: Advance = unwatched
) -> np.ndarray:
    """[facts, layers]: how far the value's mean log-probability falls in the original, with that layer's
    output taken from the donor. It is the fall of the Unlearning Depth Score (arXiv 2605.24614).

    Every token is patched. With the value's alone, the original would read the fact off its own states for
    the name, and no early layer would count.
    """

    def falls(batch: Batch) -> list[np.ndarray]:
        layers = len(batch.donated)

        def patched(at: int) -> Tensor:
            return batch.spans.run(
                {"layer": lambda layer, _: batch.donated["layer", at] if layer == at else None}, at + 1
            )[0]

        plain = batch.spans.run({}, first_layer=layers)[0]
        return list(torch.stack([plain - patched(at) for at in range(layers)], dim=1).cpu().numpy())

    pair = ModelPair(load_donor, load_original, _required(facts), ["layer"], every_token=True)
    return np.stack(pair.each(range(len(facts)), falls, advance))


def causal_map(
    load_original: Load,
    load_unlearned: Load,
    forget: Sequence[Fact],
    unseen: Sequence[Fact],
    seed: int,
    advance: Advance = unwatched,
) -> tuple[CausalMap, Restoration]:
    """Each part's gain, and the curve for 0, 1, 2, 4, ... and all parts.

    No forget fact has a say in which parts are restored for its own identity.
    """
    pair = ModelPair(load_original, load_unlearned, [*_required(forget), *unseen], ["heads", "mlp"])
    attribution = np.stack(
        pair.each(range(len(forget)), _attribution, during(advance, 0, 0.1), backward=True)
    )
    gains = attribution.mean(0)
    order, count = best_first(gains.ravel()), int(np.isfinite(gains).sum())  # absent parts come last
    is_mlp = order[:count] % gains.shape[1] == gains.shape[1] - 1
    confirmed = np.concatenate([order[:count][~is_mlp][:CONFIRMED], order[:count][is_mlp][:CONFIRMED]])
    patched = pair.each(range(len(forget)), partial(_gains, confirmed), during(advance, 0.1, 0.3))

    held_out = held_out_ranks(attribution, _identities(forget))
    ranks = np.concatenate([held_out, np.tile(order.argsort(), (len(unseen), 1))])
    sizes = [0, *(2**power for power in range((count - 1).bit_length())), count]
    curve = _restoration(
        pair, forget, unseen, lambda batch: ranks[batch.rows], sizes, seed, during(advance, 0.3, 1)
    )
    return CausalMap(attribution, confirmed, np.stack(patched)), curve


def restore_parts(
    load_original: Load,
    load_unlearned: Load,
    forget: Sequence[Fact],
    unseen: Sequence[Fact],
    parts: Sequence[Component],
    seed: int,
    advance: Advance = unwatched,
) -> Restoration:
    """A curve of two points: with no part restored, and with these."""
    if not parts:
        raise UserError("Choose at least one head or MLP to restore.")

    def ranks(batch: Batch) -> np.ndarray:
        chosen, exists = np.zeros(_shape(batch)), _existing(batch)
        layers, heads = len(chosen), chosen.shape[1] - 1
        for layer, head in parts:
            column = heads if head is None else head
            if layer not in range(layers) or head not in (None, *range(heads)) or not exists[layer, column]:
                raise UserError(
                    f"This model has no {'MLP' if head is None else f'head {head}'} in layer {layer}. "
                    f"Its {layers} layers and {heads} heads are counted from 0."
                )
            chosen[layer, column] = 1
        return np.tile(best_first(chosen.ravel()).argsort(), (len(batch.rows), 1))

    pair = ModelPair(load_original, load_unlearned, [*_required(forget), *unseen], ["heads", "mlp"])
    return _restoration(pair, forget, unseen, ranks, [0, len(set(map(tuple, parts)))], seed, advance)


def restored(batch: Batch, shares: Tensor) -> tuple[Tensor, Tensor]:
    """`Spans.run`, with each part's output moved by `shares` [facts, layers, heads + 1] towards the donor's.

    Only the tokens that predict the value are patched, so that the prompt runs once for all sets of parts.
    A head's output is what it adds to its layer, so the donor's goes through the donor's own projection:
    unlearning changes that too. The projection's bias is divided evenly among the heads.
    """
    of_token = shares[batch.spans.text_of]
    touched = (shares.any(2).any(0) | shares.requires_grad).tolist()

    def heads(layer: int, output: Tensor) -> Tensor:
        return output * (1 - of_token[:, layer, :-1, None].to(output))

    def attention(layer: int, output: Tensor) -> Tensor | None:
        if not touched[layer]:
            return None
        share = of_token[:, layer, :-1].to(output)
        matrix, bias = batch.projections[layer]
        own_bias = projection_weights(batch.receiver.architecture.projections[layer])[1]
        donated = batch.donated["heads", layer].to(output) * share[..., None]
        return output + donated.flatten(1) @ matrix + share.mean(1, keepdim=True) * (bias - own_bias)

    def mlp(layer: int, output: Tensor) -> Tensor:
        return output.lerp(batch.donated["mlp", layer].to(output), of_token[:, layer, -1:].to(output))

    first_layer = [*touched, True].index(True)
    return batch.spans.run({"heads": heads, "attention": attention, "mlp": mlp}, first_layer)


def _attribution(batch: Batch) -> list[np.ndarray]:
    """Attribution patching: the gradient for a part's output, times the donor's output less its own."""
    shares = torch.zeros(len(batch.rows), *_shape(batch), device=batch.receiver.device, requires_grad=True)
    gains = torch.autograd.grad(restored(batch, shares)[0].sum(), shares)[0].cpu().numpy()
    return list(np.where(_existing(batch), gains, np.float32("nan")))


def _gains(places: np.ndarray, batch: Batch) -> list[np.ndarray]:
    every = np.tile(np.arange(np.prod(_shape(batch))), (len(batch.rows), 1))
    readings = _read(batch, [every == place for place in (-1, *places)])[:, 0]
    return list(readings[:, 1:] - readings[:, :1])


def _restoration(
    pair: ModelPair,
    forget: Sequence[Fact],
    unseen: Sequence[Fact],
    chosen: Ranks,
    sizes: list[int],
    seed: int,
    advance: Advance,
) -> Restoration:
    def at_random(batch: Batch) -> np.ndarray:
        # A draw for each fact, so that one run averages over many sets.
        exists = _existing(batch).ravel()
        ranks = np.full((len(batch.rows), exists.size), exists.size)
        ranks[:, exists] = [
            np.random.default_rng([seed, row]).permutation(exists.sum()) for row in batch.rows
        ]
        return ranks

    def curves(arms: list[Ranks], batch: Batch) -> list[np.ndarray]:
        readings = [_read(batch, [ranks(batch) < size for size in sizes]) for ranks in arms]
        return list(np.stack(readings, axis=1))

    rows = range(len(forget) + len(unseen))
    middle = 2 * len(forget) / (len(forget) + len(rows))
    both = pair.each(rows[: len(forget)], partial(curves, [chosen, at_random]), during(advance, 0, middle))
    of_unseen = pair.each(rows[len(forget) :], partial(curves, [chosen]), during(advance, middle, 1))
    trials = np.concatenate([*np.stack(both, axis=1), *of_unseen])
    return Restoration(
        sizes=np.array(sizes),
        arm=np.repeat(range(len(ARMS)), [len(forget), len(forget), len(unseen)]),
        identity=_identities([*forget, *forget, *unseen]),
        log_probability=trials[:, 0],
        recalled=trials[:, 1] > 0,
    )


def _read(batch: Batch, masks: Sequence[np.ndarray]) -> np.ndarray:
    """[facts, 2, masks]: the log-probability and the recall, with each mask's [facts, parts] restored."""
    shares = torch.from_numpy(np.stack(masks)).to(batch.receiver.device).unflatten(2, _shape(batch))
    return torch.stack([torch.stack(restored(batch, share), dim=1) for share in shares], dim=2).cpu().numpy()


def _shape(batch: Batch) -> tuple[int, int]:
    architecture = batch.receiver.architecture
    return len(architecture.blocks), architecture.heads + 1


def _existing(batch: Batch) -> np.ndarray:
    """[layers, heads + 1]: a hybrid has heads in only some of its layers."""
    layers, columns = _shape(batch)
    sites: list[Site] = ["heads" if column < columns - 1 else "mlp" for column in range(columns)]
    return np.array([[(site, layer) in batch.donated for site in sites] for layer in range(layers)])


def _identities(facts: Sequence[Fact]) -> np.ndarray:
    return np.unique([fact.identity for fact in facts], return_inverse=True)[1]


def _required(forget: Sequence[Fact]) -> Sequence[Fact]:
    if not forget:
        raise UserError("Patching needs forget facts, and there are none. Give some facts the role forget.")
    return forget
