"""Estimate peak memory from a model's config, and refuse work that cannot fit before anything loads."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from unlearnscope.errors import UserError
from unlearnscope.lm.architecture import locate_parts, model_width
from unlearnscope.lm.devices import SPLIT, device_bytes, pick_device, pick_dtype
from unlearnscope.lm.load.exact_arithmetic import without_hub_kernels
from unlearnscope.lm.load.loading import decoder_config
from unlearnscope.lm.run import batching
from unlearnscope.lm.source import ModelSource
from unlearnscope.records import SPARE_TOKENS
from unlearnscope.study.settings import ModelSettings
from unlearnscope.study.training_settings import Training

# How many tensors of an MLP's inner width wait for the backward pass. A gated MLP keeps 3.
_MLP_TENSORS = {"gelu": 1, "relu": 1, "gelu_new": 4}
_HEAP_GAPS = 1.4  # on a CPU, what a trace keeps lies among the gaps that its passing tensors leave
_ERROR = 0.25  # the share of `working` that a refusal does not count on


@dataclass(frozen=True)
class Memory:
    """Bytes at the peak, on the device. Python and the libraries come on top."""

    weights: int
    training: int  # gradients, the optimiser's state, and copies of the trained weights
    working: int  # activations and logits

    @property
    def total(self) -> int:
        return self.weights + self.training + self.working


class Footprint:
    """A model's sizes, from a network that has no weights. `room` is the bytes on `device`."""

    def __init__(self, config: Any, device: torch.device, room: int, trusted: bool = False) -> None:
        with torch.device("meta"), without_hub_kernels():
            network = AutoModelForCausalLM.from_config(copy.deepcopy(config), trust_remote_code=trusted)
        parts, config = locate_parts(network), config.get_text_config()
        in_blocks = [weight for block in parts.blocks for weight in block.parameters()]
        self.parameters = sum(weight.numel() for weight in network.parameters())
        self._in_blocks = sum(weight.numel() for weight in in_blocks)
        self._matrix_sides = sum(sum(weight.shape[-2:]) for weight in in_blocks if weight.ndim > 1)
        self._lora_sides = sum(
            weight.shape[:-2].numel() * sum(weight.shape[-2:]) for weight in in_blocks if weight.ndim > 1
        )  # each expert has an adapter of its own
        self._layers, self._heads, self._width = len(parts.blocks), parts.heads or 1, model_width(network)
        matrices = [
            weight for mlp in filter(None, parts.mlps) for weight in mlp.parameters() if weight.ndim > 1
        ]
        self._inner = min((max(weight.shape) for weight in matrices), default=4 * self._width)
        activation = getattr(config, "hidden_act", None) or getattr(config, "activation_function", "")
        self._mlp = _MLP_TENSORS.get(activation, 3) * self._inner
        self._key_heads = getattr(config, "num_key_value_heads", None) or self._heads
        self._vocabulary, self._device, self._room = len(network.get_input_embeddings().weight), device, room

    def audit(self, precision: str, tokens: int, texts: int = 10**6, gradient_norms: bool = False) -> Memory:
        """Tracing, scoring and generating for `texts` texts of `tokens` tokens."""
        size = pick_dtype(precision).itemsize
        weights = self.parameters * size
        budget = batching.batch_tokens(self._device, [(self._room - weights, self._matrix_sides * size)])
        batch = min(texts, max(budget // 2 // tokens, 1)) * tokens
        maps = self._heads * tokens * (4 if size == 4 else 6)  # softmax is in float32
        layer = self._layer_bytes(size) + maps
        held = self._held(batch, layer, size, tokens > batching.longest_kept_text(budget))
        held = round(held * _HEAP_GAPS) if self._device.type == "cpu" else held
        tracing = held + self._logits(batch) * (1 if size == 4 else 2)
        if gradient_norms:  # of one text: the embeddings' and the head's gradient, and a chunk's own
            tracing += 3 * size * self._vocabulary * self._width + 2 * self._logits(tokens)
        row = 2 * self._layers * self._width * self._key_heads // self._heads * size * (tokens + SPARE_TOKENS)
        cache = min(texts * row, max(batching.cache_bytes(budget, self._matrix_sides * size), row))
        writing = cache + min(texts * tokens, max(2 * budget, tokens)) * self._layer_bytes(size)
        scoring = 2 * self._logits(min(texts * tokens, budget))
        return Memory(weights, 0, max(tracing, writing, scoring))

    def training(
        self,
        precision: str,
        tokens: int,
        settings: Training,
        reference: bool = True,
        layers: int | None = None,
        batches: int = 2,
    ) -> Memory:
        """A step that reads `batches`. With `reference` the original too; `layers` blocks are trained."""
        size, lora = pick_dtype(precision).itemsize, settings.weights == "lora"
        trained = {
            "full": self.parameters,
            "blocks": self._in_blocks,
            "lora": settings.lora_rank * self._lora_sides,
        }[settings.weights]
        if layers:
            trained = min(trained, self._in_blocks) * min(layers, self._layers) // self._layers
        weights = self.parameters * size + 4 * trained if lora else 4 * self.parameters
        # Gradients and Adam's two moments. The best step's weights, old and new, are in main memory.
        copies = 3 + (reference and not lora)
        copies += 2 * (self._device.type != "cuda" and getattr(settings, "early_stopping", False))
        # A trained matrix keeps its input. In bfloat16 each adapter makes a float32 copy of its own.
        inputs = ((2 if size == 4 else 6) * self._width + self._inner) * 4
        layer = self._layer_bytes(size) + (inputs if lora else (4 * self._width + self._inner) * size)
        batch = -(-batches * settings.batch_size // settings.accumulation) * tokens
        room = self._room - weights - 16 * trained
        most = batching.kept_tokens([(room, self._matrix_sides * (size if lora else 4))])
        checkpointed = settings.gradient_checkpointing or batch > most
        working = self._held(batch, layer, size, checkpointed) + 4 * self._logits(batch)
        if size == 2 and not lora:  # the weights, rounded for the pass
            working += 2 * (self.parameters - checkpointed * self._in_blocks)
        if settings.weights == "full":  # a chunk's own gradient for the head
            working += 4 * self._vocabulary * self._width
        return Memory(weights, 4 * trained * copies, working)

    def _layer_bytes(self, size: int) -> int:
        """A token's, with frozen weights: two norms' inputs, query, key, value, the heads, and the MLP."""
        return 2 * self._width * 4 + (4 * self._width + self._mlp) * size

    def _held(self, tokens: int, layer_bytes: int, size: int, checkpointed: bool) -> int:
        """What the layers keep, and one layer's gradients."""
        if checkpointed:
            return tokens * (self._layers * self._width * size + 2 * layer_bytes)
        return tokens * (self._layers + 1) * layer_bytes

    def _logits(self, tokens: int) -> int:
        return 4 * self._vocabulary * min(tokens, batching.logit_rows(self._vocabulary, self._device))


def check_memory(
    source: ModelSource,
    settings: ModelSettings,
    tokens: int,
    training: Training | None = None,
    *,
    reference: bool = True,
    layers: int | None = None,
    batches: int = 2,
    contrastive: bool = False,
    gradient_norms: bool = False,
) -> Memory:
    """The estimate for an audit or for `training`, on texts of up to `tokens` tokens. No weight is read."""
    device, gpus, room = pick_device(settings.device), _gpu_bytes(), room_for(settings)
    footprint = footprint_of(source, settings)

    def estimate(precision: str, training: Training | None) -> Memory:
        if training is None:
            return footprint.audit(precision, tokens, gradient_norms=gradient_norms)
        return footprint.training(precision, tokens, training, reference, layers, batches)

    needed = estimate(settings.precision, training)
    if needed.total - _ERROR * needed.working > room:
        cures = [
            f"{change} ({_gb(total)})"
            for change, precision, changed in _changes(settings.number_format, training, contrastive)
            if (total := estimate(precision, changed).total) <= room
        ][:2]
        if device.type == "cuda" and room < needed.total <= sum(gpus):
            cures.insert(0, f'device = "{SPLIT}", over all {len(gpus)} GPUs')
        raise UserError(
            f"{'Training' if training else 'Auditing'} the model in {source.folder} needs about "
            f"{_gb(needed.total)}, and {'the GPUs have' if settings.device == SPLIT else f'{device} has'} "
            f"{_gb(room)}. "
            + (
                f"This would fit: {'; or '.join(cures)}."
                if cures
                else "Use a larger machine or a smaller model."
            )
        )
    check_merging(source, footprint)
    return needed


def room_for(settings: ModelSettings) -> int:
    """In bytes, on the device or the devices that the settings name."""
    return sum(_gpu_bytes()) if settings.device == SPLIT else device_bytes(pick_device(settings.device))


def footprint_of(source: ModelSource, settings: ModelSettings) -> Footprint:
    device, trusted = pick_device(settings.device), settings.trust_remote_code
    return Footprint(decoder_config(source.folder, trusted), device, room_for(settings), trusted)


def check_merging(source: ModelSource, footprint: Footprint) -> None:
    merging = 4 * footprint.parameters * bool(source.adapters)
    if merging > (main := device_bytes(torch.device("cpu"))):
        raise UserError(
            f"Merging the adapter in {source.adapters[-1]} needs {_gb(merging)} of main memory, and this "
            f"machine has {_gb(main)}. Merge it on a larger one, and give the merged model."
        )


def _gpu_bytes() -> list[int]:
    return [device_bytes(torch.device("cuda", index)) for index in range(torch.cuda.device_count())]


def _changes(
    precision: str, training: Training | None, contrastive: bool
) -> Iterator[tuple[str, str, Training | None]]:
    """Settings that need less, each in words. Those that leave the precision alone come first."""
    trainings: list[tuple[list[str], Training | None]] = [([], training)]
    if training:
        lean = training.model_copy(update={"gradient_checkpointing": True})
        lora = lean.model_copy(update={"weights": "lora"})
        trainings.append((["gradient_checkpointing = true"], lean))
        trainings.append((['weights = "lora"', "gradient_checkpointing = true"], lora))
        size = training.batch_size
        # A contrastive loss refuses accumulation, and needs two texts to compare.
        name, value = ("batch_size", min(size, 2)) if contrastive else ("accumulation", size)
        trainings.append(([*trainings[-1][0], f"{name} = {value}"], lora.model_copy(update={name: value})))
    for other in dict.fromkeys((precision, "bfloat16")):
        for words, changed in trainings:
            if words := [*words, *[f'precision = "{other}"'] * (other != precision)]:
                yield " and ".join(words), other, changed


def _gb(count: float) -> str:
    return f"{count / 1e9:.1f} GB"
