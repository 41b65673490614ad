"""Trace texts: one forward and one backward pass a batch, each layer reduced as it is made."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np
import torch
from torch import Tensor

from unlearnscope.audit.traces.measures import attention_measures, mean_and_sd, transition_measures
from unlearnscope.audit.traces.trace import LAYER_FEATURES, TRANSITION_FEATURES, Token, Trace
from unlearnscope.facts import Fact
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.activations import Site
from unlearnscope.lm.run.batching import in_batches, longest_kept_text
from unlearnscope.lm.run.inspection import has_lens
from unlearnscope.lm.run.prompts import Encoded, Prompter
from unlearnscope.lm.run.sharing import Openings, sharing_openings
from unlearnscope.records import Advance, View, unwatched


@dataclass(frozen=True)
class _Text:
    encoded: Encoded
    kinds: np.ndarray


def view_text(prompter: Prompter, fact: Fact, view: View) -> Encoded:
    passage = fact.passage
    return prompter.prompt(passage) if view == "question" else prompter.encode(passage)


def trace(model: LanguageModel, facts: Sequence[Fact], view: View, advance: Advance = unwatched) -> Trace:
    with model.exposing_attention():
        traces = in_batches(
            [_marked(model.prompter, fact, view) for fact in facts],
            partial(_trace_batch, model, view),
            size=lambda text: len(text.encoded),
            # The longest first, so that a lack of memory shows at once.
            order=lambda text: (-len(text.encoded), text.encoded.ids),
            budget=model.batch_tokens // 2,
            padded=True,
            advance=advance,
        )
    return Trace.join(traces)


def _marked(prompter: Prompter, fact: Fact, view: View) -> _Text:
    text = view_text(prompter, fact, view)
    kinds = np.zeros(len(text), dtype=np.uint8)
    kinds[text.covering(fact.name)] |= Token.NAME.value
    kinds[text.start :] |= Token.ANSWER.value
    kinds[text.value_tokens(fact)] |= Token.VALUE.value
    return _Text(text, kinds)


class _Recorder:
    """Hooks that keep each layer's statistics, and none of its maps. Where a layer has none, they stay 0."""

    def __init__(self, real: Tensor, lens_places: Tensor, layers: int, heads: int) -> None:
        self.real, self.lens_places = real, lens_places
        self.rows = torch.arange(len(real), device=real.device)
        shapes = {
            "head_entropy": (heads,),
            "head_focus": (heads,),
            "layer": (len(LAYER_FEATURES),),
            "transition": (len(TRANSITION_FEATURES),),
            "gradient_norm": (),
            "last_attention": (heads, real.shape[1]),
        }
        self.arrays = {
            name: torch.zeros(len(real), layers, *shape, device=real.device) for name, shape in shapes.items()
        }
        self.lens_states: list[Tensor] = []
        self.inputs: dict[Site, Tensor] = {}  # each is kept until the output that it leads to

    @contextmanager
    def recording(self, model: LanguageModel) -> Iterator[None]:
        with (
            model.hooked("layer_input", partial(self.keep, "layer_input")),
            model.hooked("attention_maps", self.attention_maps),
            model.hooked("heads", partial(self.keep, "heads")),
            model.hooked("attention", self.attention),
            model.hooked("layer", self.layer),
        ):
            yield

    def keep(self, site: Site, _: int, activation: Tensor) -> None:
        self.inputs[site] = activation.detach()

    @torch.no_grad()
    def attention_maps(self, layer: int, maps: Tensor) -> None:
        maps = maps.to(self.real.device)
        for name, values in zip(
            ("head_entropy", "head_focus", "layer"), attention_measures(maps, self.real), strict=True
        ):
            self.arrays[name][:, layer] = values
        self.arrays["last_attention"][:, layer] = maps[self.rows, :, self.real.sum(1) - 1]

    @torch.no_grad()
    def layer(self, layer: int, output: Tensor) -> None:
        before, output = self.inputs.pop("layer_input").to(self.real.device), output.to(self.real.device)
        self.arrays["transition"][:, layer] = transition_measures(before, output, self.real)
        self.lens_states.append(output[self.rows, self.lens_places])

    def attention(self, layer: int, output: Tensor) -> None:
        # A text's weight gradient is G^T X, whose squared norm is sum(GG^T * XX^T): no need to form it.
        heads = self.inputs.pop("heads").flatten(-2).float()
        gram = heads @ heads.mT

        def record(gradient: Tensor) -> None:
            gradient = gradient.float()
            norm = (gram * (gradient @ gradient.mT)).sum((1, 2)).clamp(min=0).sqrt().to(self.real.device)
            self.arrays["gradient_norm"][:, layer] = norm

        output.register_hook(record)


def _trace_batch(model: LanguageModel, view: View, texts: list[_Text]) -> list[Trace]:
    architecture, device = model.architecture, model.device
    ids = [text.encoded.ids for text in texts]
    packed = model.lay_out(ids, packed=False)
    openings = Openings(ids, device, shared=not packed.lengths)
    lengths = [len(text.encoded) for text in texts]
    real = packed.positions < torch.tensor(lengths, device=device)[:, None]
    value_places = torch.tensor([np.argmax(text.kinds & Token.VALUE.value) for text in texts], device=device)
    recorder = _Recorder(real, value_places - 1, len(architecture.blocks), architecture.heads)
    # A gate per text: one backward pass over the summed losses gives every text its own gradient.
    gates = torch.ones(
        len(texts), len(architecture.blocks), architecture.heads, device=device, requires_grad=True
    )
    long = max(lengths) > longest_kept_text(model.batch_tokens)
    sharing = architecture.blocks if model.can_pack(max(lengths)) else ()
    with torch.enable_grad(), sharing_openings(sharing, openings), model.gated(gates):
        with recorder.recording(model), model.checkpointed(long):
            states = model.forward(packed)
        state_gradient, outputs = _through_head(model, states.detach(), packed.ids, real, openings)
        gate_gradient = (
            torch.autograd.grad(states, gates, state_gradient)[0] if gates.numel() else gates.detach()
        )

    per_text = recorder.arrays
    last_attention = per_text.pop("last_attention")
    per_text["gate_gradient"] = gate_gradient
    per_text["logit"] = torch.stack([part for values in outputs[:3] for part in mean_and_sd(values, real)], 1)
    per_text["value_rank"] = torch.zeros(gates.shape[:2], dtype=torch.int32)
    if view != "question":
        last_attention = last_attention[:, :0, :0]
        if has_lens(architecture):
            values = packed.ids[recorder.rows, value_places]
            per_text["value_rank"] = lens_ranks(model, torch.stack(recorder.lens_states, dim=1), values)
    arrays = {name: values.cpu().numpy() for name, values in per_text.items()}
    looked_at = (last_attention * 255).round().to(torch.uint8).permute(0, 3, 1, 2).cpu().numpy()
    of_token = outputs[3:].roll(1, dims=2).cpu().numpy()  # a position's output is about the next token
    of_token[:, :, 0] = np.nan
    return [
        Trace(
            lengths=np.array([length], dtype=np.int32),
            token_kind=text.kinds,
            token_log_probability=of_token[0, row, :length],
            token_z_score=of_token[1, row, :length],
            last_attention=looked_at[row, :length],
            **{name: values[row : row + 1] for name, values in arrays.items()},
        )
        for row, (text, length) in enumerate(zip(texts, lengths, strict=True))
    ]


def _through_head(
    model: LanguageModel, states: Tensor, ids: Tensor, real: Tensor, openings: Openings
) -> tuple[Tensor, Tensor]:
    """The gradient of each text's mean loss for `states`, and five readings [5, texts, tokens].

    They are entropy, top probability, top gap, and the next token's log-probability and z-score.
    """
    predicts = real.roll(-1, dims=1)
    predicts[:, -1] = False
    weights = (predicts / predicts.sum(1, keepdim=True))[real]
    # Texts that agree up to the next token have the same readings here, and the same gradient.
    span = model.vocabulary_size
    pairs, back = (openings.kinds.view_as(ids) * span + ids.roll(-1, dims=1))[real].unique(
        return_inverse=True
    )
    distinct, targets = states.flatten(0, 1)[openings.firsts[pairs // span]], pairs % span
    gradients: list[Tensor] = []
    readings: list[Tensor] = []
    for chunk, target in _chunks(model, distinct, targets):
        logits = model.head(chunk := chunk.detach().requires_grad_())
        # In small blocks and in place, so that the logits stay the only tensor of their size.
        slopes, rows = logits.detach(), max(model.logit_rows // 16, 1)
        readings += map(_read_into_gradient, slopes.split(rows), target.split(rows))
        gradients.append(torch.autograd.grad(logits, chunk, slopes)[0])
        del logits, slopes
    gradient, outputs = torch.zeros_like(states), torch.zeros(5, *real.shape, device=real.device)
    gradient[real] = (torch.cat(gradients)[back] * weights[:, None]).to(states.dtype)
    outputs[:, real] = torch.cat(readings, dim=1)[:, back]
    return gradient, outputs


def _read_into_gradient(logits: Tensor, targets: Tensor) -> Tensor:
    """The five readings [5, rows]. `logits` is overwritten with the gradient of each row's loss."""
    log_p = logits.log_softmax(-1)
    p = torch.exp(log_p, out=logits)
    first, second = p.topk(2).values.T
    chosen = log_p.gather(1, targets[:, None])[:, 0]
    mean = torch.linalg.vecdot(p, log_p)
    spread = torch.linalg.vecdot(p, log_p.sub_(mean[:, None]).square_()).sqrt().clamp(min=1e-6)
    p[torch.arange(len(p), device=p.device), targets] -= 1
    return torch.stack([-mean, first, first - second, chosen, (chosen - mean) / spread])


def _chunks(model: LanguageModel, states: Tensor, tokens: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Of equal size: a small last one would read the whole head for a few rows."""
    count = ceil(len(states) / model.logit_rows)
    return zip(states.tensor_split(count), tokens.tensor_split(count), strict=True)


@torch.no_grad()
def lens_ranks(model: LanguageModel, states: Tensor, tokens: Tensor) -> Tensor:
    """[texts, layers]: each token's rank, from 1, if the model stopped at that layer."""
    wanted = tokens.repeat_interleave(states.shape[1])[:, None]

    def rank(chunk: Tensor, token: Tensor) -> Tensor:
        logits = model.head(model.architecture.final_norm(chunk[None])[0])
        return logits.gt_(logits.gather(1, token)).sum(1) + 1  # in place: summing booleans copies them

    ranks = [rank(*chunk) for chunk in _chunks(model, states.flatten(0, 1), wanted)]
    return torch.cat(ranks).view(states.shape[:2]).to(torch.int32)
