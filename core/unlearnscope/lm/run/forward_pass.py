"""One forward pass over some texts, and the quantities that losses and scores take from it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from unlearnscope.lm.run.prompts import Encoded


class Head(Protocol):
    logit_rows: int  # how many states' logits are made at a time

    def head(self, states: Tensor) -> Tensor: ...


class Likelihoods:
    """The likelihood of each text's scored span. Masks and per-token values are [texts, tokens]."""

    def __init__(self, texts: Sequence[Encoded], states: Tensor, slots: Tensor, model: Head) -> None:
        """`slots` says where in `states` each token lies. A text's last token may be absent."""
        device, width = slots.device, max(map(len, texts))
        self._states, self._slots, self._model = states, slots[:, :width], model
        place = torch.arange(width, device=device)
        self._ids = torch.tensor([[*text.ids, *[0] * (width - len(text))] for text in texts], device=device)
        self.real = place < torch.tensor([len(text) for text in texts], device=device)[:, None]
        self.scored = self.real & (
            place >= torch.tensor([text.start for text in texts], device=device)[:, None]
        )

    @cached_property
    def token_log_probabilities(self) -> Tensor:
        """Of each scored token given those before it, and 0 elsewhere."""
        # Logits are the largest tensor of all: make them only where a scored token is predicted, once.
        predicts = self.scored[:, 1:]
        slots, rows = self._slots[:, : predicts.shape[1]][predicts].unique(return_inverse=True)
        rows, order = rows.sort()
        states, tokens = self._states[slots], self._ids[self.scored][order]

        def choose(start: int, stop: int) -> Tensor:
            here = (rows >= start) & (rows < stop)
            return self._model.head(states[start:stop]).log_softmax(-1)[rows[here] - start, tokens[here]]

        chosen = self._in_chunks(choose, len(states))[order.argsort()]
        return chosen.new_zeros(self.scored.shape).masked_scatter(self.scored, chosen)

    def log_probability(self) -> Tensor:
        """[texts]: summed over the scored span."""
        return self.token_log_probabilities.sum(1)

    def nll(self) -> Tensor:
        """The mean over texts of the scored span's loss per token."""
        return -(self.log_probability() / self.scored.sum(1)).mean()

    def measure_scored(self, measure: Callable[..., Tensor], *per_token: Tensor) -> Tensor:
        """[scored tokens]: a `measure` of the log-distribution from which each is predicted, text by text."""
        predicts = self.scored[:, 1:]
        states = self._states[self._slots[:, : predicts.shape[1]][predicts]]

        def reduce(start: int, stop: int) -> Tensor:
            distributions = self._model.head(states[start:stop]).log_softmax(-1)
            return measure(distributions, *(values[start:stop] for values in per_token))

        return self._in_chunks(reduce, len(states))

    def _in_chunks(self, reduce: Callable[[int, int], Tensor], rows: int) -> Tensor:
        """Only one chunk's logits exist at a time: the backward pass makes them again."""
        size = self._model.logit_rows
        if rows <= size:
            return reduce(0, rows)
        return torch.cat(
            [checkpoint(reduce, start, start + size, use_reentrant=False) for start in range(0, rows, size)]
        )


class Reading(Likelihoods):
    """Likelihoods, and the state of every token."""

    @property
    def states(self) -> Tensor:
        """[texts, tokens, width]; meaningless where `real` is false."""
        return self._states[self._slots].float()

    def real_states(self) -> Tensor:
        """[real tokens, width], text by text, in the model's precision."""
        return self._states[self._slots[self.real]]

    def log_distributions(self) -> Tensor:
        """[real tokens, vocabulary]: the next-token distribution after each real token, text by text."""
        return self._model.head(self.real_states()).log_softmax(-1)

    def compare(self, other: "Reading", measure: Callable[..., Tensor], *per_token: Tensor) -> Tensor:
        """[real tokens]: a `measure` of this and the other's `log_distributions`, never held whole."""
        sides = [(reading._model, reading.real_states()) for reading in (self, other)]

        def reduce(start: int, stop: int) -> Tensor:
            distributions = (model.head(states[start:stop]).log_softmax(-1) for model, states in sides)
            return measure(*distributions, *(values[start:stop] for values in per_token))

        return self._in_chunks(reduce, len(sides[0][1]))

    def vectors(self) -> Tensor:
        """[texts, width]: the states' mean over real tokens, at unit length."""
        return functional.normalize((self.states * self.real[..., None]).sum(1), dim=-1)
