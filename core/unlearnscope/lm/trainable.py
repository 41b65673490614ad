"""Open a model's weights to training, in full or through LoRA, and save the result."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import nn

from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.reference import ReferenceStates
from unlearnscope.lm.run.batching import kept_tokens, rooms
from unlearnscope.lm.run.forward_pass import Reading
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.study.training_settings import Training


class TrainableModel:
    """A model under training, which can also read as it did before the first step."""

    def __init__(
        self, model: LanguageModel, settings: Training, seed: int, layers: Sequence[int] | None = None
    ) -> None:
        """`layers` confines training to those blocks."""
        self.model = model
        self._adapter: Any = None
        self._reference_states = ReferenceStates()
        blocks = model.architecture.blocks
        chosen = nn.ModuleList(blocks if layers is None else [blocks[layer] for layer in layers])
        if settings.weights == "lora":
            from unlearnscope.lm.lora import add_lora  # peft is slow to import

            with torch.random.fork_rng():  # an adapter is drawn from the process's own generator
                self._adapter = add_lora(model, chosen, settings.lora_rank, seed)
        elif settings.weights == "full" and layers is None:
            model.network.requires_grad_(True)
        else:
            chosen.requires_grad_(True)
        self.parameters = [weight for weight in model.network.parameters() if weight.requires_grad]
        model.kept_tokens = (
            0 if settings.gradient_checkpointing else kept_tokens(rooms(model.network, blocks))
        )

    def keep_reference(self) -> None:
        """Call before the first step if `read_reference` will be used."""
        if self._adapter is None:
            _ = self._frozen_copy

    @torch.no_grad()
    def read_reference(self, texts: Sequence[Encoded], layer: int | None = None) -> Reading:
        states = self._reference_states
        if self._adapter is None:
            return states.read(self._frozen_copy, texts, layer)
        # peft walks the whole network to switch an adapter off, and again to switch it on.
        with self._adapter.disable_adapter() if states.lacks(texts, layer) else nullcontext():
            return states.read(self.model, texts, layer)

    def save(self, folder: Path, parent: Path) -> None:
        """`parent` is the folder of the model that training began from."""
        if self._adapter is None:
            self.model.network.save_pretrained(folder)
            self.model.prompter.tokenizer.save_pretrained(folder)
        else:
            self._adapter.peft_config["default"].base_model_name_or_path = str(parent)
            self._adapter.save_pretrained(folder, save_embedding_layers=False)

    @cached_property
    def _frozen_copy(self) -> LanguageModel:
        untrained = (weight for weight in self.model.network.parameters() if not weight.requires_grad)
        shared = {id(part): part for part in (self.model.prompter, *untrained)}
        frozen = copy.deepcopy(self.model, shared)
        frozen.network.requires_grad_(False)
        return frozen
