"""Open a model's weights to training, in full or through LoRA, and save the result."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from unlearnscope.lm.architecture import LINEAR, expert_weights, matrix_of
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.batching import kept_tokens, rooms
from unlearnscope.lm.run.forward_pass import Reading
from unlearnscope.lm.run.packing import Ids
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.study.training_settings import Training

_ROOM_BYTES = 2**29  # of main memory for the original's states; texts beyond it are read again each time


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
            with torch.random.fork_rng():  # an adapter is drawn from the process's own generator
                self._adapter = _add_lora(model, chosen, settings.lora_rank, seed)
        elif settings.weights == "full" and layers is None:
            model.network.requires_grad_(True)
        else:
            chosen.requires_grad_(True)
        self.parameters = [weight for weight in model.network.parameters() if weight.requires_grad]
        model.kept_tokens = (
            0 if settings.gradient_checkpointing else kept_tokens(rooms(model.network, blocks))
        )

    def confine_to(self, weights: Sequence[Any]) -> None:
        """Train these alone."""
        self.model.network.requires_grad_(False)
        self.parameters = [weight.requires_grad_() for weight in weights]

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

    @torch.no_grad()
    def move_into_adapter(self, before: Mapping[nn.Module, Tensor], rank: int) -> None:
        """Put these layers' matrices back as they were `before`. An adapter takes over their change."""
        with torch.random.fork_rng():
            self._adapter = _add_lora(self.model, nn.ModuleList(before), rank, seed=0)
        adapted: list[Any] = [part for part in self.model.network.modules() if hasattr(part, "lora_A")]
        for layer in adapted:
            matrix = matrix_of(layer.base_layer)
            old = before[layer.base_layer].to(matrix)
            left, sizes, right = torch.linalg.svd((matrix - old).float(), full_matrices=False)
            kept = min(rank, len(sizes))
            layer.lora_A["default"].weight[:kept] = right[:kept]
            layer.lora_B["default"].weight[:, :kept] = (left * sizes)[:, :kept] / layer.scaling["default"]
            matrix.copy_(old)

    def save(self, folder: Path, parent: Path | str) -> None:
        """`parent` is the folder or hub name of the model that training began from."""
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


class ReferenceStates:
    """The original model's states for each text, computed once: every epoch asks for the same ones."""

    def __init__(self, room: int = _ROOM_BYTES) -> None:
        self._room = room
        self._kept: dict[tuple[Ids, int | None], Tensor] = {}

    def lacks(self, texts: Sequence[Encoded], layer: int | None) -> bool:
        return any((text.ids, layer) not in self._kept for text in texts)

    def read(self, model: LanguageModel, texts: Sequence[Encoded], layer: int | None) -> Reading:
        """`model` runs on the texts that are not kept, and gives the reading its head."""
        by_text = {text.ids: self._kept[text.ids, layer] for text in texts if (text.ids, layer) in self._kept}
        if new := list({text.ids: text for text in texts if text.ids not in by_text}.values()):
            fresh = model.read(new, layer).real_states().cpu()
            by_text |= zip((text.ids for text in new), fresh.split([len(text) for text in new]), strict=True)
            if fresh.nbytes <= self._room:
                self._room -= fresh.nbytes
                self._kept |= {(text.ids, layer): by_text[text.ids] for text in new}
        states = torch.nn.utils.rnn.pad_sequence([by_text[text.ids] for text in texts], batch_first=True)
        slots = torch.arange(states.shape[0] * states.shape[1], device=model.device).view(states.shape[:2])
        return Reading(texts, states.flatten(0, 1).to(model.device), slots, model)


def _add_lora(model: LanguageModel, blocks: nn.Module, rank: int, seed: int) -> Any:
    """On every matrix of the blocks, a mixture's experts among them."""
    from peft import LoraConfig, get_peft_model  # it is slow to import

    unfit = {*model.architecture.special_linears, *_read_by_scans(blocks)}
    linear = {module for module in blocks.modules() if isinstance(module, LINEAR)} - unfit
    modules = [name for name, module in model.network.named_modules() if module in linear]
    stacked = {weight for weight in expert_weights(blocks) if weight.ndim == 3}
    experts = [name for name, weight in model.network.named_parameters() if weight in stacked]
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=modules,
        target_parameters=experts or None,
        fan_in_fan_out=not all(isinstance(module, nn.Linear) for module in linear),
        task_type="CAUSAL_LM",
    )
    torch.manual_seed(seed)
    adapted: Any = get_peft_model(model.network, config)
    if experts:  # peft shortens the names, and on loading would take a bare gate_proj for the experts' own
        adapted.peft_config["default"].target_modules = set(modules)
    return adapted


def _read_by_scans(blocks: nn.Module) -> Iterable[nn.Module | None]:
    """Mamba's fused scan reads these layers' weights without calling them, and would miss an adapter."""
    for module in blocks.modules():
        if "Mamba" in type(module).__name__ or type(module).__name__.endswith("Mixer"):
            yield from (getattr(module, name, None) for name in ("out_proj", "dt_proj"))
