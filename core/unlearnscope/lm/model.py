"""A loaded causal language model, with the few operations that the science needs."""

import copy
import inspect
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unlearnscope.errors import UserError
from unlearnscope.lm.architecture import model_width
from unlearnscope.lm.devices import holds, refusing_failure
from unlearnscope.lm.run.activations import Hook, Site, checkpointed, first_output, giving, hooked, with_state
from unlearnscope.lm.run.batching import (
    activation_bytes,
    batch_tokens,
    cache_bytes,
    in_batches,
    logit_rows,
    rooms,
)
from unlearnscope.lm.run.decoding import continue_rows, write_texts
from unlearnscope.lm.run.forward_pass import Likelihoods, Reading
from unlearnscope.lm.run.gradient_check import gradient_agrees, in_float32
from unlearnscope.lm.run.inspection import WatchedPass, left_out
from unlearnscope.lm.run.packing import Ids, Packed, pack, pad
from unlearnscope.lm.run.prompts import Encoded, Prompter
from unlearnscope.lm.run.rotary import by_own_length, switch_length
from unlearnscope.lm.run.row_cache import RowCache
from unlearnscope.records import Advance, Passage, Prompt, Written, unwatched

_TRIAL_TEXTS: list[Ids] = [(5, 6, 7, 8, 9), (5, 6, 10, 11, 12)]
_TRIAL_OPENING = 2  # tokens that they share
_MASKED_LAYERS = {"full_attention", "sliding_attention"}  # a mask alone decides what these see


class _Reached(Exception):
    """Ends a forward pass whose rest nobody needs."""


def context_length(config: Any) -> int | None:
    names = ("max_position_embeddings", "max_seq_len", "max_target_positions")
    return next((length for name in names if (length := getattr(config, name, None) or 0) > 0), None)


class LanguageModel:
    """Each shortcut is held against the network's plain forward here, and is taken only if they agree."""

    kept_tokens = math.inf  # a larger pass of `read` or `score` keeps only each block's input

    def __init__(
        self, network: Any, tokenizer: Any, prompt: str | Prompt = "auto", mixed: bool = False
    ) -> None:
        """With `mixed`, float32 weights compute in bfloat16."""
        self.network = network.eval().requires_grad_(False)
        self.device: torch.device = network.device  # on a split model, where inputs go and results return
        self.mixed = mixed
        config = network.config.get_text_config()
        self.prompter = Prompter(tokenizer, prompt, context_length(config))
        self.width = model_width(network)
        self._tolerance = 1e-3 if network.dtype == torch.float32 and not mixed else 5e-2
        self._switch = switch_length(config)
        self._window = min(getattr(config, "sliding_window", None) or math.inf, self._switch)
        self._cache_argument = "past_key_values"
        self._asking_for_maps: dict[str, bool] = {}
        self._more_inputs: dict[str, bool] = {}  # of every pass, for now
        with torch.no_grad():
            watched = self._plain_pass()
            if not watched.has_maps():  # some families form them only when asked to
                self._asking_for_maps = {"output_attentions": True}
                with suppress(UserError):
                    watched = self._plain_pass()
                self._asking_for_maps = self._asking_for_maps if watched.has_maps() else {}
            logits = watched.logits.to(self.device).float()
            self._decoder, self._decoded = self._find_decoder(watched, logits)
            if "cache" in inspect.signature(self._decoder.forward).parameters:
                self._cache_argument = "cache"
            states = (watched.calls[self._decoder].output[0] if self._decoded else logits).to(self.device)
            self.architecture = watched.architecture(states)
            self.vocabulary_size: int = logits.shape[-1]
            self.batch_tokens = batch_tokens(self.device, rooms(network, self.architecture.blocks))
            self.logit_rows = logit_rows(self.vocabulary_size, self.device)
            cache = RowCache(len(_TRIAL_TEXTS), len(_TRIAL_TEXTS[0]), self.device)
            self._packs = holds(partial(self._packing_agrees, states, cache))
            room = cache_bytes(self.batch_tokens, activation_bytes(self.architecture.blocks).total())
            self.cached_tokens = room // max(cache.token_bytes, 1)
            self.can_skip_layers = holds(partial(self._skipping_agrees, watched, states))
            self.generates_with_cache = True
            self.generates_with_cache = self._packs or holds(partial(self._generation_agrees, logits))
        self._checkpointed_blocks = self._check_gradient()
        self.notes = tuple(left_out(self.architecture))  # what a user should know about how it is read

    def prompted(self, prompt: Prompt) -> "LanguageModel":
        """The same network, asked in another way."""
        other = copy.copy(self)
        other.prompter = Prompter(self.prompter.tokenizer, prompt, self.prompter.context_length)
        return other

    @property
    def shape(self) -> str:
        config = self.network.config.get_text_config()
        layers, heads = len(self.architecture.blocks), self.architecture.heads
        return f"{config.model_type} of {layers} layers, {heads} heads and width {self.width}"

    def lay_out(self, texts: Sequence[Ids], last_token: bool = True, packed: bool = True) -> Packed:
        """Packed where that is exact, and else padded. A text's last token predicts nothing."""
        fed = [text if last_token else text[:-1] or text for text in texts]
        if max(lengths := [len(text) for text in texts]) > self._switch:
            return replace(pad(fed, self.device), lengths=lengths)
        return (pack if packed and self.can_pack(max(map(len, fed))) else pad)(fed, self.device)

    def forward(self, packed: Packed, cache: Any = None, shown: Tensor | None = None) -> Tensor:
        """[rows, width, model width]: the states that the head reads. `shown` masks padded rows."""
        inputs = {} if shown is None else {"attention_mask": shown}
        if packed.visible is not None:
            dtype = self.network.dtype
            mask = torch.where(packed.visible[:, None], 0.0, torch.finfo(dtype).min).to(dtype)
            inputs = {"position_ids": packed.positions, "attention_mask": mask, self._cache_argument: cache}
        caught: list[Tensor] = []

        def catch(_: Any, __: Any, output: Any) -> None:
            caught.append(output[0] if self._decoded else output.logits)
            raise _Reached

        with ExitStack() as stack, self.precision(), self._decoder.register_forward_hook(catch):
            if packed.lengths:
                stack.enter_context(by_own_length(self.network, packed.lengths))
            try:
                self.network(input_ids=packed.ids, use_cache=cache is not None, **inputs, **self._more_inputs)
            except _Reached:
                if not caught:  # it was raised for `_forward_to`
                    raise
        return caught[0].to(self.device)

    def head(self, states: Tensor) -> Tensor:
        """Logits, in float32."""
        return self._after(self._decoder, self._decoded, states) if self._decoded else states.float().clone()

    def can_pack(self, longest: int) -> bool:
        # A mask of our own replaces the model's, and with it any sliding window.
        return self._packs and longest <= self._window

    def can_pad(self, longest: int) -> bool:
        """Whether prompts may be padded on the left, under the model's own mask."""
        return self._packs and longest <= self._switch

    def checkpointed(self, wanted: bool) -> AbstractContextManager[None]:
        """Each block keeps only its input, if `wanted`, and if running it again gives the same gradient."""
        return checkpointed(self._checkpointed_blocks if wanted else ())

    def read(self, texts: Sequence[Encoded], layer: int | None = None) -> Reading:
        """With `layer`, the reading holds that block's output, and later blocks do not run."""
        return self.read_together(texts, layer=layer)[0]

    def read_together(self, *groups: Sequence[Encoded], layer: int | None = None) -> list[Reading]:
        """A reading of each group, from one pass."""
        states, slots = self._pass([[text.ids for text in group] for group in groups], layer=layer)
        return [
            Reading(group, states, group_slots, self)
            for group, group_slots in zip(groups, slots, strict=True)
        ]

    def score(self, *groups: Sequence[Encoded]) -> list[Likelihoods]:
        """As `read_together`, but cheaper: a text's last token predicts nothing, and is not fed."""
        states, slots = self._pass([[text.ids for text in group] for group in groups], last_token=False)
        return [
            Likelihoods(group, states, group_slots, self)
            for group, group_slots in zip(groups, slots, strict=True)
        ]

    @torch.no_grad()
    def log_probabilities(
        self, passages: Sequence[Passage], advance: Advance = unwatched
    ) -> list[np.ndarray]:
        def score(batch: list[Encoded]) -> list[np.ndarray]:
            values = self.score(batch)[0].token_log_probabilities.cpu().numpy()
            return [row[text.start : len(text)] for row, text in zip(values, batch, strict=True)]

        texts = [self.prompter.encode(passage) for passage in passages]
        return in_batches(
            texts, score, size=len, order=lambda text: text.ids, budget=self.batch_tokens, advance=advance
        )

    def write(
        self,
        passages: Sequence[Passage],
        slack: int,
        advance: Advance = unwatched,
        *,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> list[Written]:
        """Each context's continuation, at most `slack` tokens longer than its target. Greedy by default."""
        return write_texts(self, passages, slack, temperature, seed, advance)

    def hooked(
        self, site: Site, hook: Hook, layers: Iterable[int] | None = None
    ) -> AbstractContextManager[None]:
        """Read or replace an activation in every pass inside the block. See `activations`."""
        return hooked(self.architecture, site, hook, layers)

    @contextmanager
    def gated(self, gates: Tensor) -> Iterator[None]:
        """Scale each head's output, before the output projection, by `gates` [rows or 1, layers, heads]."""
        with self.hooked(
            "heads", lambda layer, heads: heads * gates[:, None, layer, :, None].to(heads.device)
        ):
            yield

    @contextmanager
    def exposing_attention(self) -> Iterator[None]:
        """Fused attention never forms the attention maps."""
        usual = self.network.config._attn_implementation
        self.network.set_attn_implementation("eager")
        self._more_inputs = self._asking_for_maps
        try:
            yield
        finally:
            self._more_inputs = {}
            self.network.set_attn_implementation(usual)

    def precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed)

    def _after(self, decoder: nn.Module, output_type: Any, states: Tensor) -> Tensor:
        """The network's own way from states to logits, with whatever scale or cap its family has."""
        decoded = output_type(last_hidden_state=states.reshape(1, -1, states.shape[-1]))
        ids = torch.tensor([_TRIAL_TEXTS[0][:1]], device=self.device)
        with self.precision(), giving({decoder: decoded}):
            logits = self.network(input_ids=ids, use_cache=False).logits
        return logits.view(*states.shape[:-1], logits.shape[-1]).to(self.device).float()

    def _pass(
        self, groups: list[list[Ids]], layer: int | None = None, last_token: bool = True
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """The flattened states, and each group's slots in them."""
        packed = self.lay_out([text for group in groups for text in group], last_token)
        with self.checkpointed(torch.is_grad_enabled() and packed.ids.numel() > self.kept_tokens):
            states = self.forward(packed) if layer is None else self._forward_to(layer, packed)
        return states.flatten(0, 1), packed.slots.split([len(group) for group in groups])

    def _forward_to(self, layer: int, packed: Packed) -> Tensor:
        if self.architecture.readable_blocks[layer] is None:
            raise UserError(f"This model's layer {layer} has no states to read. Choose another method.")
        caught: list[Tensor] = []

        def catch(_: int, output: Tensor) -> None:
            caught.append(output)
            raise _Reached

        with self.hooked("layer", catch, [layer]), suppress(_Reached):
            self.forward(packed)
        return caught[0].to(self.device)

    def _agree(self, actual: Tensor, expected: Tensor) -> bool:
        error = (actual.float() - expected.float()).norm()
        return bool(error <= self._tolerance * expected.float().norm())

    def _plain_pass(self) -> WatchedPass:
        family, ids = self.network.config.model_type, torch.tensor(_TRIAL_TEXTS, device=self.device)
        refusal = f"transformers cannot run this {family} model on text alone"
        with refusing_failure(refusal), self.precision(), self.exposing_attention():
            watched = WatchedPass(self.network, ids, **self._more_inputs)
        if not watched.logits.isfinite().all():
            raise UserError("The model gives logits that are not numbers: its weights are damaged.")
        if not self._agree(*watched.logits[:, :_TRIAL_OPENING]):
            raise UserError(
                f"This {family} model reads ahead: a token's logits depend on later tokens. Give a causal "
                "(decoder-only) model."
            )
        return watched

    def _find_decoder(self, watched: WatchedPass, logits: Tensor) -> tuple[nn.Module, Any]:
        """With the class of its output. Where there is none, the network's logits serve as the states."""

        def leads_to_logits(decoder: nn.Module, output: Any) -> bool:
            return self._agree(self._after(decoder, type(output), output[0]), logits)

        for decoder in watched.decoders():
            if holds(partial(leads_to_logits, decoder, output := watched.calls[decoder].output)):
                return decoder, type(output)
        return self.network, None

    def _packing_agrees(self, expected: Tensor, cache: RowCache) -> bool:
        """In two steps, so that the cache is tried too."""
        kinds = getattr(self.network.config.get_text_config(), "layer_types", None) or ()
        # A short trial misses what goes by a token's column, as GPT-Neo's window and Llama 4's chunks do.
        if not (self.network.is_backend_compatible() and set(kinds) <= _MASKED_LAYERS):
            return False
        packed, _ = cache.admit([text[:-1] for text in _TRIAL_TEXTS])
        opened = self.forward(packed, cache).flatten(0, 1)[packed.slots]
        last = self.forward(cache.step([text[-1] for text in _TRIAL_TEXTS]), cache)
        return self._agree(torch.cat([opened, last], dim=1), expected)

    def _skipping_agrees(self, watched: WatchedPass, expected: Tensor) -> bool:
        """Whether a layer needs nothing of the earlier ones but their output. Gemma 4 shares their keys."""
        skipped = {block: watched.calls[block].output for block in self.architecture.blocks[:-1]}
        states = {block: first_output(output) for block, output in skipped.items()}
        with giving({block: with_state(skipped[block], state) for block, state in states.items()}):
            actual = self.forward(pad(_TRIAL_TEXTS, self.device))
        return all(state.ndim == 3 for state in states.values()) and self._agree(actual, expected)

    def _generation_agrees(self, expected: Tensor) -> bool:
        """Whether transformers' `generate` makes the same logits from its cache."""
        given = iter(torch.tensor(_TRIAL_TEXTS)[:, -2:].T)
        steps: list[Tensor] = []

        def follow(logits: Tensor) -> Tensor:
            steps.append(logits)
            return next(given)

        continue_rows(self, [text[:-2] for text in _TRIAL_TEXTS], 2, follow)
        return self._agree(steps[-1].to(self.device), expected[:, -2])

    def _check_gradient(self) -> tuple[nn.Module, ...]:
        """Gives the blocks that may be checkpointed."""

        unmixed = copy.copy(self)
        unmixed.mixed = False

        def agrees(blocks: tuple[nn.Module, ...], text: Ids) -> bool:
            with in_float32(self.network, self.architecture.blocks), checkpointed(blocks):
                return gradient_agrees(
                    lambda rows: unmixed.forward(pad([text] * rows, self.device)),
                    self.network.get_input_embeddings(),
                )

        # A second text, in case a mixture's routing is on an edge at the first.
        texts, blocks = [text[-3:] for text in _TRIAL_TEXTS], self.architecture.blocks
        if any(holds(partial(agrees, blocks, text)) for text in texts):
            return blocks
        with refusing_failure(f"On {self.device}, this model's gradient cannot be checked in float32"):
            if any(agrees((), text) for text in texts):
                return ()
        raise UserError(
            f"On {self.device}, this model's gradient differs from a finite difference of its outputs, so "
            "every figure that rests on gradients would be wrong. One of its layers has no true backward "
            "pass. If a package brings a kernel for it, run without that package, or on the device cpu."
        )
