"""Run the scored spans of some texts again and again with activations replaced, and all else only once.

An activation here is that of the tokens which predict a span's, text after text: [span tokens, ...].
With `every_token` it is that of the prompts' tokens too, and all of them run every time.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from transformers import DynamicCache

from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.activations import Hook, Site, first_output, giving, with_state
from unlearnscope.lm.run.packing import Packed, free_columns
from unlearnscope.lm.run.prompts import Encoded

Activations = dict[tuple[Site, int], Tensor]  # by site and layer, as layers may differ in width


def span_length(text: Encoded, every_token: bool = False) -> int:
    return len(text) - (1 if every_token else text.start)


@torch.no_grad()
def record_spans(
    model: LanguageModel, texts: Sequence[Encoded], sites: Sequence[Site], every_token: bool = False
) -> list[Activations]:
    """Each text's, in main memory."""
    packed = _lay_out(model, texts)
    places, lengths = _places(packed, texts, every_token), [span_length(text, every_token) for text in texts]
    kept: Activations = {}

    def keep(site: Site, layer: int, activation: Tensor) -> None:
        kept[site, layer] = _by_token(activation)[places.to(activation.device)].cpu()

    with ExitStack() as hooks:
        for site in sites:
            hooks.enter_context(model.hooked(site, partial(keep, site)))
        model.forward(packed)
    by_text = [activation.split(lengths) for activation in kept.values()]
    return [dict(zip(kept, pieces, strict=True)) for pieces in zip(*by_text, strict=True)]


class Spans:
    """One plain pass over the texts, from which `run` starts."""

    @torch.no_grad()
    def __init__(self, model: LanguageModel, texts: Sequence[Encoded], every_token: bool = False) -> None:
        device = model.device
        self._model = model
        self._lengths = torch.tensor(list(map(span_length, texts)), device=device)
        self.text_of = torch.repeat_interleave(self._lengths)  # [span tokens]
        self._targets = torch.tensor(
            [token for text in texts for token in text.ids[text.start :]], device=device
        )
        whole = _lay_out(model, texts)
        places = _places(whole, texts)
        self._cache: _ReusedCache | None = None
        if every_token or whole.visible is None:  # where the model's own mask must stay, no token is left out
            self._packed, self._places = whole, places
            sources = torch.arange(whole.ids.numel(), device=device).view_as(whole.ids)
        else:
            starts = torch.tensor([text.start - 1 for text in texts], device=device)[self.text_of]
            self._packed, self._places, sources = _spans_alone(whole, places, self.text_of, starts)
            self._cache = _ReusedCache()
        self._patched = _places(whole, texts, True) if every_token else self._places
        self._outputs: list[Any] = []

        def keep(_: Any, __: Any, output: Any) -> None:
            state = first_output(output)
            self._outputs.append(with_state(output, state.flatten(0, 1)[sources.to(state.device)]))

        with ExitStack() as hooks:
            for block in model.architecture.blocks if model.can_skip_layers else ():
                hooks.enter_context(block.register_forward_hook(keep))
            model.forward(whole, self._cache)

    def run(self, hooks: Mapping[Site, Hook], first_layer: int) -> tuple[Tensor, Tensor]:
        """For each text: its span's mean log-probability, and whether each token of it is the most likely.

        Layers below `first_layer` are not computed again, where the model allows that.
        """
        model = self._model
        skipped = zip(model.architecture.blocks[:first_layer], self._outputs, strict=False)
        with ExitStack() as stack:
            stack.enter_context(giving(dict(skipped)))
            for site, hook in hooks.items():
                stack.enter_context(model.hooked(site, partial(self._on_spans, hook)))
            states = model.forward(self._packed, self._cache).flatten(0, 1)[self._places]

        def read(chunk: Tensor, targets: Tensor) -> Tensor:
            logits = model.head(chunk)
            losses = functional.cross_entropy(logits, targets, reduction="none")
            return torch.stack([-losses, (logits.argmax(-1) != targets).float()], dim=1)

        # Only one chunk's logits exist at a time: a backward pass makes them again.
        reader = partial(checkpoint, read, use_reentrant=False) if states.requires_grad else read
        chunks = states.split(model.logit_rows), self._targets.split(model.logit_rows)
        readings = torch.cat(list(map(reader, *chunks)))
        log_probability, misses = (
            readings.new_zeros(len(self._lengths), 2).index_add(0, self.text_of, readings).T
        )
        return log_probability / self._lengths, misses == 0

    def _on_spans(self, hook: Hook, layer: int, activation: Tensor) -> Tensor | None:
        flat, places = _by_token(activation), self._patched.to(activation.device)
        replacement = hook(layer, flat[places])
        return None if replacement is None else flat.index_copy(0, places, replacement.to(flat))


class _ReusedCache(DynamicCache):
    """It keeps the first pass's keys and values, and no later one's."""

    def update(self, keys: Tensor, values: Tensor, layer: int, *others: Any, **named: Any) -> Any:
        if not self.get_seq_length(layer):
            return super().update(keys, values, layer, *others, **named)
        kept: Any = self.layers[layer]
        return torch.cat([kept.keys, keys], dim=-2), torch.cat([kept.values, values], dim=-2)


def _lay_out(model: LanguageModel, texts: Sequence[Encoded]) -> Packed:
    return model.lay_out([text.ids for text in texts], last_token=False)


def _by_token(activation: Tensor) -> Tensor:
    return activation.flatten(0, 1) if activation.ndim > 2 else activation


def _places(packed: Packed, texts: Sequence[Encoded], every_token: bool = False) -> Tensor:
    """Where the tokens that predict the spans lie in the rows. Texts that begin alike share places."""
    laid_out = zip(packed.slots, texts, strict=True)
    return torch.cat([slots[: len(text) - 1][-span_length(text, every_token) :] for slots, text in laid_out])


def _spans_alone(
    whole: Packed, places: Tensor, text_of: Tensor, starts: Tensor
) -> tuple[Packed, Tensor, Tensor]:
    """Rows of the tokens at `places`, which see their prompts in the cache of `whole`, and their own span.

    With them come the tokens' new places, and each new place's old one [rows, width].
    """
    assert whole.visible is not None
    row_count, cached = whole.ids.shape
    row = places // cached
    column = free_columns(row, row_count)
    width = int(column.max()) + 1
    sources = places.new_zeros(row_count, width)
    owners, prompt_lengths = torch.full_like(sources, -1), torch.zeros_like(sources)
    sources[row, column], owners[row, column], prompt_lengths[row, column] = places, text_of, starts
    positions = whole.positions.flatten()[sources]
    of_prompt = whole.visible.flatten(0, 1)[sources] & (whole.positions[:, None] < prompt_lengths[..., None])
    of_span = (owners[..., None] == owners[:, None]) & (positions[..., None] >= positions[:, None])
    visible = torch.cat([of_prompt, of_span], dim=2)
    return (
        Packed(whole.ids.flatten()[sources], positions, visible, whole.slots),
        row * width + column,
        sources,
    )
