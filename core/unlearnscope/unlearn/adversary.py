"""An attacker inside the training, who scales heads and MLPs so as to bring the forget texts back.

A change that only outweighs what the model knows fails under such gates, and so is not what gets learnt.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from unlearnscope.lm.run.forward_pass import Likelihoods
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.lm.trainable import TrainableModel
from unlearnscope.unlearn.gating import gated, open_gates
from unlearnscope.unlearn.losses import with_gradient

_FADING = 0.03  # of the way back to 1 at each step, or the gates would drift to a model that nobody runs


class Adversary:
    def __init__(self, trainable: TrainableModel, rate: float) -> None:
        self._trainable, self._gates = trainable, open_gates(trainable.model)
        self._optimizer = torch.optim.Adam([self._gates], rate)

    def loss(self, texts: Sequence[Encoded], measure: Callable[[Likelihoods], Tensor]) -> Tensor:
        """A `measure` of the texts under its gates, which then take a step towards the true texts."""
        model, weights, gates = self._trainable.model, self._trainable.parameters, self._gates
        with gated(model, gates):  # a checkpointed block runs again in the backward pass, and needs them
            (read,) = model.score(texts)
            (gates.grad,) = torch.autograd.grad(read.nll(), gates, retain_graph=True)
            slopes = torch.autograd.grad(value := measure(read), weights)
        if gates.grad.isfinite().all():
            self._optimizer.step()
            gates.detach().lerp_(torch.ones_like(gates), _FADING)
        return with_gradient(value, weights, slopes)
