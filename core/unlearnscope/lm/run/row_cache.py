"""Keys and values of the texts that are being written, a row for each, so that none attends to another's."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from unlearnscope.lm.run.packing import Ids, Packed, pack


class RowCache(DynamicCache):
    """Texts come and go between steps. `admit` and `step` each lay out the pass that must follow."""

    def __init__(self, rows: int, room: int, device: torch.device) -> None:
        super().__init__()
        self._rows, self._room, self._device = rows, room, device
        self._lengths: list[int] = []
        self._buffers: dict[int, list[Tensor]] = {}  # by layer: keys and values, [rows, heads, room, width]
        self._cleared: dict[int, int] = {}  # columns. Later ones take no memory yet, and may hold NaN
        self._is_admitting = False
        self._places = torch.zeros(0)  # of the prompts' tokens in the pass, or of each new token in its row

    @property
    def token_bytes(self) -> int:
        return sum(buffer[0, :, 0].nbytes for pair in self._buffers.values() for buffer in pair)

    def admit(self, prompts: Sequence[Ids]) -> tuple[Packed, Tensor]:
        """The prompts share their openings. With the pass come their last tokens' places in it."""
        packed, lengths = pack(prompts, self._device), list(map(len, prompts))
        self._lengths += lengths
        self._is_admitting, self._places = True, packed.slots
        return packed, packed.slots[range(len(prompts)), [length - 1 for length in lengths]]

    def step(self, tokens: Sequence[int]) -> Packed:
        """One more token for every row."""
        ids, positions = torch.tensor([tokens, self._lengths], device=self._device)[..., None]
        self._lengths = [length + 1 for length in self._lengths]
        self._is_admitting, self._places = False, positions[:, 0]
        visible = torch.arange(max(self._lengths), device=self._device) <= positions[..., None]
        return Packed(ids, positions, visible, positions)

    def keep(self, rows: Sequence[int]) -> list[int]:
        """Drops the other rows, and fills their gaps from the end. Gives each new row's old number."""
        kept, longest = set(rows), max(self._lengths)
        late = (row for row in rows if row >= len(rows))
        order = [row if row in kept else next(late) for row in range(len(rows))]
        if gaps := [row for row, old in enumerate(order) if row != old]:
            new, old = torch.tensor([gaps, [order[row] for row in gaps]])
            for pair in self._buffers.values():
                for buffer in pair:
                    buffer[new, :, :longest] = buffer[old, :, :longest]
        self._lengths = [self._lengths[row] for row in order]
        return order

    def update(self, keys: Tensor, values: Tensor, layer_idx: int, *_: Any, **__: Any) -> tuple[Tensor, ...]:
        count, longest, places = len(self._lengths), max(self._lengths), self._places.to(keys.device)
        if layer_idx not in self._buffers:
            self._buffers[layer_idx] = [
                new.new_empty(self._rows, new.shape[1], self._room, new.shape[3]) for new in (keys, values)
            ]
        buffers, cleared = self._buffers[layer_idx], self._cleared.get(layer_idx, 0)
        self._cleared[layer_idx] = max(cleared, longest)
        for buffer, new in zip(buffers, (keys, values), strict=True):
            if cleared < longest:
                buffer[:, :, cleared:longest] = 0
            if self._is_admitting:
                by_text = new.transpose(1, 2).flatten(0, 1)[places].transpose(1, 2)
                buffer[count - len(places) : count, :, : places.shape[1]] = by_text
            else:
                buffer[torch.arange(count, device=keys.device), :, places] = new[:, :, 0]
        return (keys, values) if self._is_admitting else tuple(part[:count, :, :longest] for part in buffers)

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return 0 if self._is_admitting else max(self._lengths) - 1
