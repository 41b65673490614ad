"""Cut work into batches that fit the device."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import torch
from torch import nn

from unlearnscope.errors import UserError
from unlearnscope.lm.devices import device_bytes, is_out_of_memory
from unlearnscope.records import Advance, unwatched

Item = TypeVar("Item")
Result = TypeVar("Result")

CPU_TOKENS = 1024  # larger products are no faster there
_LEAST_AND_MOST_TOKENS = {"cpu": (CPU_TOKENS, CPU_TOKENS), "mps": (256, 8192), "cuda": (256, 32768)}
_LONG_TEXT = 256  # tokens. Attention maps grow with the square, and from here rival the other activations


def in_batches(
    items: Sequence[Item],
    work: Callable[[list[Item]], Sequence[Result]],
    *,
    size: Callable[[Item], int],
    order: Callable[[Item], Any],
    budget: int,
    padded: bool = False,
    advance: Advance = unwatched,
) -> list[Result]:
    """One result per item, in the items' order. The budget, in units of `size`, halves if memory runs out.

    If `padded`, the order puts the largest first, and every item counts as much as its batch's first.
    """
    queue = sorted(range(len(items)), key=lambda index: order(items[index]))
    total = sum(map(size, items))
    results: dict[int, Result] = {}
    start = done = 0
    while start < len(queue):
        end, load = start + 1, size(items[queue[start]])
        while end < len(queue) and load + (more := size(items[queue[start if padded else end]])) <= budget:
            end, load = end + 1, load + more
        batch = queue[start:end]
        try:
            results.update(zip(batch, work([items[index] for index in batch]), strict=True))
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            if len(batch) == 1:
                raise UserError(
                    f"Memory ran out on a single text of {load} tokens. Use a larger device, "
                    "the precision bfloat16, or shorter texts."
                ) from error
            budget = load // 2
            continue
        start, done = end, done + sum(size(items[index]) for index in batch)
        advance(done / total)
    return [results[index] for index in range(len(items))]


def rooms(network: nn.Module, blocks: Iterable[nn.Module]) -> list[tuple[int, int]]:
    """Each device's bytes that the weights leave, and the bytes that a token keeps there."""
    held: Counter[torch.device] = Counter()
    for weight in network.parameters():
        # A trained weight has a gradient, Adam's two moments, and perhaps a frozen copy.
        held[weight.device] += weight.nbytes * (5 if weight.requires_grad else 1)
    return [(device_bytes(device) - held[device], kept) for device, kept in activation_bytes(blocks).items()]


def activation_bytes(blocks: Iterable[nn.Module]) -> Counter[torch.device]:
    """About what a token keeps for the backward pass on each device: every matrix's input and output."""
    kept: Counter[torch.device] = Counter()
    for block in blocks:
        for weight in block.parameters():
            if weight.ndim > 1:
                kept[weight.device] += sum(weight.shape[-2:]) * weight.element_size()
    return kept


def batch_tokens(device: torch.device, devices: Iterable[tuple[int, int]]) -> int:
    """Tokens in a batch that keeps no activations. One that keeps them takes half as many.

    From `rooms`. On a GPU it is a power of two, half of which fills half the room at most.
    """
    least, most = _LEAST_AND_MOST_TOKENS[device.type]
    fitting = min((room // kept for room, kept in devices), default=most)
    return 2 ** int(math.log2(min(max(fitting, least), most)))


def cache_bytes(batch_tokens: int, kept_bytes: int) -> int:
    """For the keys and values of texts that are being written: as much as a traced batch keeps."""
    return batch_tokens // 2 * kept_bytes


def kept_tokens(devices: Iterable[tuple[int, int]]) -> int:
    """From `rooms`: the most tokens of a training pass that keep all their activations."""
    return min(room // (2 * kept) for room, kept in devices)


def longest_kept_text(batch_tokens: int) -> int:
    """The trace of a longer text keeps no layer's activations or attention maps, but makes them again."""
    return min(_LONG_TEXT, batch_tokens // 2)


def logit_rows(vocabulary_size: int, device: torch.device) -> int:
    """States whose logits are made at a time: 64 MB of them on a CPU, 512 MB on a GPU."""
    return max(2 ** (27 if device.type == "cuda" else 24) // vocabulary_size, 1)
