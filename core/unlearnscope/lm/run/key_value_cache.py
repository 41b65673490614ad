"""Attention's past keys and values while packed rows are generated."""

from typing import Any

from torch import Tensor
from transformers import DynamicCache

_GROWTH = 1.5


class GrowingCache(DynamicCache):
    """It keeps spare room. `DynamicCache` copies all of its past at each step, which takes half the time."""

    def __init__(self) -> None:
        super().__init__()
        self._buffers: dict[int, list[Tensor]] = {}  # by layer: keys and values, [rows, heads, room, width]
        self._lengths: dict[int, int] = {}

    def update(self, keys: Tensor, values: Tensor, layer_idx: int, *_: Any, **__: Any) -> tuple[Tensor, ...]:
        start = self.get_seq_length(layer_idx)
        end = self._lengths[layer_idx] = start + keys.shape[2]
        buffers = self._buffers.setdefault(layer_idx, [keys[:, :, :0], values[:, :, :0]])
        for place, new in enumerate((keys, values)):
            if end > (old := buffers[place]).shape[2]:
                buffers[place] = new.new_empty(*new.shape[:2], int(_GROWTH * end), new.shape[3])
                buffers[place][:, :, :start] = old[:, :, :start]
            buffers[place][:, :, start:end] = new
        return tuple(buffer[:, :, :end] for buffer in buffers)

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self._lengths.get(layer_idx, 0)
