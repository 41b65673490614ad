"""MALTO's classifier. Many small ones are trained as one batched model, which fills a GPU."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from unlearnscope.audit.classifiers.logistic import side_by_side
from unlearnscope.audit.classifiers.validation import Predictions, training_sets
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.errors import UserError
from unlearnscope.lm.devices import is_out_of_memory, pick_device
from unlearnscope.study.settings import Split

RATE, EPOCHS = 1e-3, 300  # an epoch is one step on the whole training set
_WIDTH, _BLOCKS, _DROPOUT = 256, 3, 0.2
_AT_ONCE_ON_A_GPU = 128


class _Problem(NamedTuple):
    seen: np.ndarray  # [features, training texts]
    labels: np.ndarray
    held: np.ndarray  # [features, other texts]

    @staticmethod
    def of(features: np.ndarray, labels: np.ndarray, train: np.ndarray) -> "_Problem":
        kept = features[features[:, train].any(1)]
        return _Problem(kept[:, train], labels[train], kept[:, ~train])


@dataclass(frozen=True)
class Mlp:
    """An MLP's result depends on its data and the seed, and up to rounding not on its batch or the device."""

    device: str = "cpu"
    at_once: int = 1  # one MLP keeps a CPU busy
    epochs: int = EPOCHS

    @staticmethod
    def on(requested: str = "auto") -> "Mlp":
        """On the CPU unless that GPU is here: a study made on one can be explored anywhere."""
        with suppress(UserError):
            if (device := pick_device(requested)).type == "cuda":
                return Mlp(str(device), _AT_ONCE_ON_A_GPU)
        return Mlp()

    def __call__(
        self, blocks: Sequence[np.ndarray], labels: np.ndarray, train: np.ndarray, seed: int = 0
    ) -> np.ndarray:
        """Logits [B, 3, other texts]; the arguments are those of `logistic`."""
        features = side_by_side(blocks)
        problems = [_Problem.of(features[i % len(features)], row, train) for i, row in enumerate(labels)]
        return np.stack(self._solve(problems, seed))

    def grid(
        self, feature_sets: Sequence[FeatureSet], assignment: RoleAssignment, split: Split = "identity"
    ) -> list[Predictions]:
        """What `Predictions.fit` gives for each design, with all their folds trained together."""
        trains, roles = training_sets(assignment, split), assignment.roles
        problems = [
            _Problem.of(side_by_side(feature_set.blocks(roles[None], train))[0], roles, train)
            for feature_set in feature_sets
            for train in trains
        ]
        answers, found = iter(self._solve(problems, assignment.seed)), []
        for feature_set in feature_sets:
            logits = np.full((3, len(roles)), np.nan, dtype=np.float32)
            for train in trains:
                logits[:, ~train] = next(answers)
            found.append(Predictions(assignment, assignment.pool(logits) if feature_set.pooled else logits))
        return found

    def _solve(self, problems: Sequence[_Problem], seed: int) -> list[np.ndarray]:
        logits = [np.zeros((3, problem.held.shape[1]), dtype=np.float32) for problem in problems]
        by_texts = defaultdict(list)  # features can be padded, but padded texts would enter the batch norms
        for number, problem in enumerate(problems):
            if len(problem.seen):
                by_texts[len(problem.labels)].append(number)
        size = self.at_once
        for waiting in by_texts.values():
            while batch := waiting[:size]:
                try:
                    trained = self._train([problems[number] for number in batch], seed)
                except RuntimeError as error:
                    if len(batch) == 1 or not is_out_of_memory(error):
                        raise
                    size = len(batch) // 2
                    continue
                for number, one in zip(batch, trained, strict=True):
                    logits[number] = one
                del waiting[:size]
        return logits

    def _train(self, problems: Sequence[_Problem], seed: int) -> np.ndarray:
        seen = _padded([problem.seen for problem in problems]).to(self.device)
        held = _padded([problem.held for problem in problems]).to(self.device)
        labels = torch.tensor(np.stack([problem.labels for problem in problems]), device=self.device)
        members = functional.one_hot(labels.long(), 3).mT.float()
        shares = members / members.sum(-1, keepdim=True).clamp(min=1)  # every class counts alike
        shares /= shares.sum((1, 2), keepdim=True)
        with torch.enable_grad():
            model = _Stack([len(problem.seen) for problem in problems], seed).to(self.device)
            optimizer = torch.optim.Adam(model.parameters(), RATE, fused=True)
            for masks in dropout_masks(labels.shape[1], seed, self.epochs, self.device):
                optimizer.zero_grad()
                # Adam treats each weight apart, so in a sum of losses every MLP learns as if alone.
                (-model(seen, masks).log_softmax(1) * shares).sum().backward()
                optimizer.step()
        with torch.no_grad():
            return model.eval()(held).cpu().numpy()


mlp = Mlp()


def network(inputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in (inputs, *[_WIDTH] * (_BLOCKS - 1)):
        layers += [nn.Linear(width, _WIDTH), nn.BatchNorm1d(_WIDTH), nn.GELU(), nn.Dropout(_DROPOUT)]
    return nn.Sequential(*layers, nn.Linear(_WIDTH, 3))


def seeded_network(inputs: int, seed: int) -> nn.Sequential:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return network(inputs)


def dropout_masks(texts: int, seed: int, epochs: int, device: str) -> Iterator[torch.Tensor]:
    """Each epoch's factors [blocks, width, texts]. torch's own would differ by device and by batch."""
    draw = np.random.default_rng(seed)
    for _ in range(epochs):
        kept = draw.integers(2**16, size=(_BLOCKS, _WIDTH, texts), dtype=np.uint16) >= int(_DROPOUT * 2**16)
        yield torch.from_numpy(kept.view(np.uint8)).to(device).float().div_(1 - _DROPOUT)


class _Stack(nn.Module):
    """One `network` for each count of inputs, on [networks, features, texts].

    The hidden layers' biases are left out, as the batch norm after each takes them away.
    """

    def __init__(self, inputs: Sequence[int], seed: int) -> None:
        super().__init__()
        starts = {
            count: [layer for layer in seeded_network(count, seed) if isinstance(layer, nn.Linear)]
            for count in set(inputs)
        }
        *hidden, last = zip(*(starts[count] for count in inputs), strict=True)
        self.weights = nn.ParameterList(
            _padded([one.weight.detach().T for one in layer]).mT.contiguous() for layer in (*hidden, last)
        )
        self.bias = nn.Parameter(torch.stack([one.bias.detach()[:, None] for one in last]))
        self.norms = nn.ModuleList(nn.BatchNorm1d(len(inputs) * _WIDTH) for _ in hidden)

    def forward(self, states: torch.Tensor, masks: torch.Tensor | None = None) -> torch.Tensor:
        for block, norm in enumerate(self.norms):
            states = self.weights[block].bmm(states)
            states = functional.gelu(norm(states.flatten(0, 1)[None])).view_as(states)
            if masks is not None:
                states = states * masks[block]
        return self.bias.baddbmm(self.weights[-1], states)


def _padded(matrices: Sequence[Any]) -> torch.Tensor:
    """Stacked, with rows of zeros after the shorter."""
    return nn.utils.rnn.pad_sequence([torch.as_tensor(one) for one in matrices], batch_first=True)
