"""How much work a device takes at a time."""

import math
from collections import Counter
from collections.abc import Iterable

import torch
from torch import nn

_CPU_TOKENS = 1024  # larger products are no faster there
_MPS_TOKENS = 8192
_GPU_TOKENS = (256, 32768)


def batch_tokens(network: nn.Module, blocks: Iterable[nn.Module], device: torch.device) -> int:
    """Tokens in a batch that keeps no activations. One that keeps them takes half as many."""
    if device.type != "cuda":
        return _CPU_TOKENS if device.type == "cpu" else _MPS_TOKENS
    weights: Counter[torch.device] = Counter()
    for weight in network.parameters():
        weights[weight.device] += weight.nbytes
    # Not the free memory: batches, and with them sampled answers, would depend on the GPU's other users.
    return fitting_tokens(
        (torch.cuda.get_device_properties(gpu).total_memory - weights[gpu], kept)
        for gpu, kept in activation_bytes(blocks).items()
    )


def activation_bytes(blocks: Iterable[nn.Module]) -> Counter[torch.device]:
    """About what a token keeps for the backward pass on each device: every matrix's input and output."""
    kept: Counter[torch.device] = Counter()
    for block in blocks:
        for weight in block.parameters():
            if weight.ndim > 1:
                kept[weight.device] += sum(weight.shape[-2:]) * weight.element_size()
    return kept


def fitting_tokens(gpus: Iterable[tuple[int, int]]) -> int:
    """From each GPU's room and bytes a token: a power of two, half of which fills half the room at most."""
    least, most = _GPU_TOKENS
    return 2 ** int(math.log2(min(max(min(room // kept for room, kept in gpus), least), most)))


def logit_rows(vocabulary_size: int, device: torch.device) -> int:
    """States whose logits are made at a time: 64 MB of them on a CPU, 512 MB on a GPU."""
    return max(2 ** (27 if device.type == "cuda" else 24) // vocabulary_size, 1)
