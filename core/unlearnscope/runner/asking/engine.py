"""Answer one question under gates, and look inside the model as it reads an answer."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from unlearnscope.audit.traces.tracing import lens_ranks
from unlearnscope.errors import UserError
from unlearnscope.findings.explore.live_readings import Answer, Attention, Importance, Lens, LensToken
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.batching import longest_kept_text
from unlearnscope.lm.run.decoding import WatchedDraft, write_watched
from unlearnscope.lm.run.inspection import has_lens
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.runner.asking.requests import AskAnswer, AskAttention, AskImportance, AskLens, OfPassage
from unlearnscope.unlearn.gating import can_gate, gated

LENS_TOKENS = 48  # of an answer
MAP_TOKENS = 96
_UNFINISHED = "\ufffd"  # what the first bytes of a letter decode to


def answer(
    model: LanguageModel,
    request: AskAnswer,
    watch: Callable[[Answer], None] = lambda _: None,
) -> Answer:
    """The greedy one. `watch` is shown it as it grows."""
    pieces = _Pieces(model)

    def show(draft: WatchedDraft) -> None:
        _require_finite(draft.probabilities)
        tokens = pieces.of(draft.written)
        watch(Answer(request.checkpoint, "".join(tokens).strip(), tokens, tuple(draft.probabilities)))

    with _under_gates(model, request):
        draft = write_watched(model, request.passage, request.slack, show)
    _require_finite(probabilities := draft.probabilities)
    tokens, written = pieces.of(draft.written), draft.result()
    lengths = [len(text.lstrip()) for text in accumulate(tokens, initial="")]
    # An answer that ended may have run into the mark that ended it.
    kept = sum(written.cut or length < len(written.text) for length in lengths[:-1])
    return Answer(request.checkpoint, written.text, tokens[:kept], tuple(probabilities[:kept]), written.cut)


@torch.no_grad()
def lens(model: LanguageModel, request: AskLens) -> Lens:
    """Each token of the target is ranked after the question and the target's earlier tokens."""
    if not has_lens(model.architecture):
        raise UserError(f"The output head of {request.checkpoint} cannot read a layer's states.")
    text, spans = _with_target(model, request)
    ids = text.ids[: text.start + LENS_TOKENS]
    states: list[Tensor] = []

    def keep(_: int, output: Tensor) -> None:
        states.append(output[0, text.start - 1 : len(ids) - 1].to(model.device))

    with _under_gates(model, request), model.hooked("layer", keep):
        last = model.forward(model.lay_out([ids], packed=False))[0, text.start - 1 : len(ids) - 1]
    wanted = torch.tensor(ids[text.start :], device=model.device)
    probabilities = model.head(last).softmax(-1).gather(1, wanted[:, None])[:, 0].tolist()
    _require_finite(probabilities)
    ranks = lens_ranks(model, torch.stack(states, dim=1), wanted).tolist()
    tokens = tuple(
        LensToken(request.passage.target[start:end], start, end, tuple(by_layer), probability)
        for (start, end), by_layer, probability in zip(spans, ranks, probabilities, strict=False)
    )
    return Lens(request.checkpoint, tokens, cut=len(ids) < len(text))


def importance(model: LanguageModel, request: AskImportance) -> Importance:
    """Above 0, more of the part makes the span's tokens likelier. Below 0, the part holds them back."""
    if not can_gate(model):
        raise UserError(f"No heads or MLPs were found in {request.checkpoint}.")
    text, spans = _with_target(model, request)
    start, end = request.span
    places = [text.start + index for index, (low, high) in enumerate(spans) if low < end and high > start]
    if not places:
        raise UserError("The answer has no token there.")
    scored = Encoded(text.ids[: places[-1] + 1], places[0])
    gates = _factors(model, request).requires_grad_()
    is_long = len(scored) > longest_kept_text(model.batch_tokens)
    with torch.enable_grad(), gated(model, gates), model.checkpointed(is_long):
        slopes = torch.autograd.grad(model.score([scored])[0].log_probability().sum(), gates)[0].cpu().numpy()
    _require_finite(slopes.ravel().tolist())
    by_layer = np.where(_present(model), slopes.astype(object), np.array(None)).tolist()
    return Importance(request.checkpoint, tuple(map(tuple, by_layer)))


@torch.no_grad()
def attention(model: LanguageModel, request: AskAttention) -> Attention:
    """Over the prompt and the target, or the last tokens of a long one."""
    _require_part(model, request.checkpoint, request.layer, request.head)
    text, _ = _with_target(model, request)
    first, rows = max(len(text) - MAP_TOKENS, 0), list[list[float]]()

    def keep(_: int, maps: Tensor) -> None:
        rows.extend(maps[0, request.head, first:, first:].float().tolist())

    with (
        _under_gates(model, request),
        model.exposing_attention(),
        model.hooked("attention_maps", keep, [request.layer]),
    ):
        model.forward(model.lay_out([text.ids], packed=False))
    _require_finite(rows[-1])
    weights = tuple(tuple(row[: place + 1]) for place, row in enumerate(rows))
    tokens = _Pieces(model, special=True).of(text.ids)[first:]
    return Attention(request.checkpoint, request.layer, request.head, tokens, weights, first)


class _Pieces:
    """What each token adds to the text. Alone, a token may lose its space or hold half a letter."""

    def __init__(self, model: LanguageModel, special: bool = False) -> None:
        self._tokenizer, self._special = model.prompter.tokenizer, special
        self._pieces: list[str] = []

    def of(self, ids: Sequence[int]) -> tuple[str, ...]:
        """`ids` begin as those of the last call did."""
        for count in range(len(self._pieces) + 1, len(ids) + 1):
            text = self._tokenizer.decode(ids[:count], skip_special_tokens=not self._special)
            self._pieces.append(text.rstrip(_UNFINISHED)[sum(map(len, self._pieces)) :])
        return tuple(self._pieces[: len(ids)])


def _with_target(model: LanguageModel, request: OfPassage) -> tuple[Encoded, list[tuple[int, int]]]:
    """Without an end token, and with the characters of the target that each of its tokens holds."""
    text = model.prompter.encode(request.passage)
    if request.passage.asked:
        text = replace(text, ids=text.ids[:-1], spans=text.spans[:-1])
    if text.start >= len(text):
        raise UserError("The answer has no tokens to follow.")
    lead = len(text.text) - len(request.passage.target)
    return text, [(max(low - lead, 0), high - lead) for low, high in text.spans[text.start :]]


def _under_gates(model: LanguageModel, request: OfPassage) -> AbstractContextManager[None]:
    return gated(model, _factors(model, request)) if request.gates else nullcontext()


def _factors(model: LanguageModel, request: OfPassage) -> Tensor:
    """[layers, heads + 1], as `gated` takes them."""
    factors = np.ones(_present(model).shape, np.float32)
    for layer, head, factor in request.gates:
        _require_part(model, request.checkpoint, layer, head)
        factors[layer, -1 if head is None else head] = factor
    return torch.tensor(factors, device=model.device)


def _present(model: LanguageModel) -> np.ndarray:
    parts = model.architecture
    return np.array(
        [
            [attention is not None] * parts.heads + [mlp is not None or block is not None]
            for attention, mlp, block in zip(parts.attentions, parts.mlps, parts.readable_blocks, strict=True)
        ]
    )


def _require_part(model: LanguageModel, name: str, layer: int, head: int | None) -> None:
    parts = model.architecture
    if not 0 <= layer < len(parts.blocks):
        raise UserError(f"There is no layer {layer}: {name} has the layers 0 to {len(parts.blocks) - 1}.")
    if head is None:
        if parts.mlps[layer] is None and parts.readable_blocks[layer] is None:
            raise UserError(f"No MLP was found in layer {layer} of {name}.")
    elif parts.attentions[layer] is None:
        raise UserError(f"Layer {layer} of {name} has no attention heads.")
    elif not 0 <= head < parts.heads:
        raise UserError(f"There is no head {head}: a layer of {name} has the heads 0 to {parts.heads - 1}.")


def _require_finite(values: Sequence[float]) -> None:
    if not all(map(math.isfinite, values)):
        raise UserError("Under these gates the model's outputs are not numbers. Choose gates nearer to 1.")
