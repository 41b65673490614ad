"""Lay texts out as rows of prefix trees, so that a shared opening is computed once and little is padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import numpy as np
import torch

Ids = tuple[int, ...]

# Attention costs the square of a row's length, so rows stay short beside a model's width.
_ROW_TOKENS = 256


@dataclass(frozen=True)
class Packed:
    ids: torch.Tensor  # [rows, width]
    positions: torch.Tensor  # [rows, width]
    visible: torch.Tensor | None  # [rows, width, width]; None stands for the model's own causal mask
    slots: torch.Tensor  # [texts, longest]: where each token lies in the flattened rows; 0 for padding
    lengths: Sequence[int] = ()  # of the whole texts, where padded rows have rotary frequencies that go by it


def pad(texts: Sequence[Ids], device: torch.device) -> Packed:
    """One text a row. Padding follows the text, so causal attention never lets a real token see it."""
    width = max(map(len, texts))
    ids = torch.tensor([[*text, *[0] * (width - len(text))] for text in texts], device=device)
    positions = torch.arange(width, device=device).expand(len(texts), width)
    return Packed(ids, positions, None, torch.arange(ids.numel(), device=device).view_as(ids))


def pack(texts: Sequence[Ids], device: torch.device) -> Packed:
    """Each token sees its own text's earlier tokens and nothing else."""
    rows = _fill_rows(texts)
    width = max(sum(len(texts[index]) - shared for index, shared in row) for row in rows)
    ids = np.zeros((len(rows), width), dtype=np.int64)
    positions = np.zeros_like(ids)
    visible = np.tile(np.eye(width, dtype=bool), (len(rows), 1, 1))
    slots = np.zeros((len(texts), max(map(len, texts))), dtype=np.int64)
    for r, row in enumerate(rows):
        path, used = np.zeros(0, dtype=np.int64), 0
        for index, shared in row:
            text = texts[index]
            new = np.arange(used, used + len(text) - shared)
            path, used = np.concatenate([path[:shared], new]), used + len(new)
            ids[r, new], positions[r, new] = text[shared:], np.arange(shared, len(text))
            visible[r, new[:, None], path] = new[:, None] >= path
            slots[index, : len(text)] = r * width + path
    arrays = {"ids": ids, "positions": positions, "visible": visible, "slots": slots}
    return Packed(**{name: torch.from_numpy(array).to(device) for name, array in arrays.items()}, lengths=())


def free_columns(rows: torch.Tensor, row_count: int) -> torch.Tensor:
    """A column for each token, if each takes the next free one of its row."""
    return torch.nn.functional.one_hot(rows, row_count).cumsum(0).gather(1, rows[:, None])[:, 0] - 1


def _fill_rows(texts: Sequence[Ids]) -> list[list[tuple[int, int]]]:
    """Rows of about equal size, as (text, tokens shared with the text before it)."""
    order = sorted(range(len(texts)), key=texts.__getitem__)
    shares = [0] + [_shared(texts[a], texts[b]) for a, b in pairwise(order)]
    total = sum(len(texts[index]) - shared for index, shared in zip(order, shares, strict=True))
    quota = total / ceil(total / _ROW_TOKENS)
    rows: list[list[tuple[int, int]]] = [[]]
    placed = 0
    for index, shared in zip(order, shares, strict=True):
        new = len(texts[index]) - shared
        if rows[-1] and placed + new / 2 > quota * len(rows):
            rows.append([])
        rows[-1].append((index, shared if rows[-1] else 0))
        placed += new
    return rows


def _shared(first: Ids, second: Ids) -> int:
    differing = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))
