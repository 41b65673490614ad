"""One forward pass over some texts, and the quantities that losses and scores take from it."""

from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from unlearnscope.lm.prompts import Encoded


class Reading:
    """Masks and per-token values have the shape [texts, tokens]."""

    def __init__(
        self, texts: Sequence[Encoded], states: Tensor, slots: Tensor, head: Callable[[Tensor], Tensor]
    ) -> None:
        self._states, self._slots, self._head = states, slots, head
        device, width = slots.device, slots.shape[1]
        place = torch.arange(width, device=device)
        self._ids = torch.tensor([[*text.ids, *[0] * (width - len(text))] for text in texts], device=device)
        self.real = place < torch.tensor([len(text) for text in texts], device=device)[:, None]
        self.scored = self.real & (
            place >= torch.tensor([text.start for text in texts], device=device)[:, None]
        )

    @property
    def states(self) -> Tensor:
        """[texts, tokens, width]; meaningless where `real` is false."""
        return self._states[self._slots].float()

    @cached_property
    def token_log_probabilities(self) -> Tensor:
        """Of each scored token given those before it, and 0 elsewhere."""
        # Logits are the largest tensor of all: make them only where a scored token is predicted, once.
        slots, back = self._slots[:, :-1][self.scored[:, 1:]].unique(return_inverse=True)
        chosen = self._head(self._states[slots]).log_softmax(-1)[back, self._ids[self.scored]]
        return chosen.new_zeros(self.scored.shape).masked_scatter(self.scored, chosen)

    def log_probability(self) -> Tensor:
        """[texts]: summed over the scored span."""
        return self.token_log_probabilities.sum(1)

    def nll(self) -> Tensor:
        """The mean over texts of the scored span's loss per token."""
        return -(self.log_probability() / self.scored.sum(1)).mean()

    def log_distributions(self) -> Tensor:
        """[real tokens, vocabulary]: the next-token distribution after each real token, text by text."""
        return self._head(self._states[self._slots[self.real]]).log_softmax(-1)

    def vectors(self) -> Tensor:
        """[texts, width]: the states' mean over real tokens, at unit length."""
        return functional.normalize((self.states * self.real[..., None]).sum(1), dim=-1)
