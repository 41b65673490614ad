"""MALTO's classifier: a small multi-layer perceptron, trained afresh for each fold."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.errors import UserError
from unlearnscope.lm.devices import pick_device
from unlearnscope.lm.run.products import route

RATE, EPOCHS = 1e-3, 300  # an epoch is one step on the whole training set
_WIDTH, _BLOCKS, _DROPOUT = 256, 3, 0.2


@dataclass(frozen=True)
class Mlp:
    """Its result depends on the data and the seed, and up to rounding not on the device."""

    device: str = "cpu"
    seed: int = 0

    @staticmethod
    def on(requested: str, seed: int) -> "Mlp":
        """On the CPU unless that GPU is here: a study made on one can be explored anywhere."""
        with suppress(UserError):
            if (device := pick_device(requested)).type == "cuda":
                return Mlp(str(device), seed)
        return Mlp(seed=seed)

    def __call__(
        self, feature_set: FeatureSet, labels: np.ndarray, train: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Logits [1, 3, other texts] for each row of `labels` [B, texts]."""
        return (self._fit(feature_set.prepared(row, train), row, train)[None] for row in labels)

    @torch.enable_grad()
    def _fit(self, features: np.ndarray, labels: np.ndarray, train: np.ndarray) -> np.ndarray:
        kept = features[features[:, train].any(1)].T
        if not kept.size:
            return np.zeros((3, (~train).sum()), dtype=np.float32)
        seen, held, roles = (
            torch.tensor(part, device=self.device) for part in (kept[train], kept[~train], labels[train])
        )
        weights = 1 / roles.bincount(minlength=3).clamp(min=1)  # every class counts alike
        model = seeded_network(kept.shape[1], self.seed).to(self.device)
        for layer in list(model)[:-1]:
            if isinstance(layer, nn.Linear):
                layer.register_parameter("bias", None)  # the batch norm cancels it, leaving only noise
        route(model)
        optimizer = torch.optim.Adam(model.parameters(), RATE, fused=True)
        for masks in map(iter, dropout_masks(len(seen), self.seed, EPOCHS, self.device)):
            states = seen
            for layer in model:
                states = states * next(masks).T if isinstance(layer, nn.Dropout) else layer(states)
            optimizer.zero_grad()
            functional.cross_entropy(states, roles.long(), weights).backward()
            optimizer.step()
        return model.eval()(held).detach().T.cpu().numpy()


def seeded_network(inputs: int, seed: int) -> nn.Sequential:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        layers: list[nn.Module] = []
        for width in (inputs, *[_WIDTH] * (_BLOCKS - 1)):
            layers += [nn.Linear(width, _WIDTH), nn.BatchNorm1d(_WIDTH), nn.GELU(), nn.Dropout(_DROPOUT)]
        return nn.Sequential(*layers, nn.Linear(_WIDTH, 3))


def dropout_masks(texts: int, seed: int, epochs: int, device: str) -> Iterator[torch.Tensor]:
    """Each epoch's factors [blocks, width, texts]. torch's own would differ by device."""
    draw = np.random.default_rng(seed)
    for _ in range(epochs):
        kept = draw.integers(2**16, size=(_BLOCKS, _WIDTH, texts), dtype=np.uint16) >= int(_DROPOUT * 2**16)
        yield torch.from_numpy(kept.view(np.uint8)).to(device).float().div_(1 - _DROPOUT)
