"""MALTO's classifier."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from unlearnscope.audit.logistic import side_by_side

_WIDTH, _BLOCKS, _DROPOUT, _RATE, _EPOCHS = 256, 3, 0.2, 1e-3, 300


def mlp(blocks: Sequence[np.ndarray], labels: np.ndarray, train: np.ndarray, seed: int = 0) -> np.ndarray:
    """Logits [B, 3, other texts]; the arguments are those of `logistic`."""
    features = side_by_side(blocks)
    return np.stack([_fit(features[i % len(features)], row, train, seed) for i, row in enumerate(labels)])


def network(inputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in (inputs, *[_WIDTH] * (_BLOCKS - 1)):
        layers += [nn.Linear(width, _WIDTH), nn.BatchNorm1d(_WIDTH), nn.GELU(), nn.Dropout(_DROPOUT)]
    return nn.Sequential(*layers, nn.Linear(_WIDTH, 3))


def _fit(features: np.ndarray, labels: np.ndarray, train: np.ndarray, seed: int) -> np.ndarray:
    kept = features[features[:, train].any(1)]
    if not len(kept):
        return np.zeros((3, (~train).sum()), dtype=np.float32)
    inputs, targets = torch.tensor(kept.T[train]), torch.tensor(labels[train])
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(seed)
        model = network(len(kept))
        loss = nn.CrossEntropyLoss(weight=1 / targets.bincount(minlength=3).clamp(min=1))
        optimizer = torch.optim.Adam(model.parameters(), _RATE, fused=True)
        for _ in range(_EPOCHS):  # an epoch is one step on the whole training set
            optimizer.zero_grad()
            loss(model(inputs), targets).backward()
            optimizer.step()
    with torch.no_grad():
        return model.eval()(torch.tensor(kept.T[~train])).T.numpy()
