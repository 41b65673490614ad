"""A loaded causal language model, with the few operations that the science needs."""

import copy
import inspect
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unlearnscope.errors import UserError
from unlearnscope.lm.activations import Hook, Site, checkpointed, hooked
from unlearnscope.lm.architecture import USE_A_DECODER, locate_parts
from unlearnscope.lm.batching import batch_tokens, in_batches, logit_rows
from unlearnscope.lm.decoding import Written, continue_texts, write_texts
from unlearnscope.lm.packing import Ids, Packed, pack, pad
from unlearnscope.lm.prompts import Encoded, Prompter
from unlearnscope.lm.reading import Reading, Scores
from unlearnscope.records import Advance, Passage, Prompt, unwatched


class _LayerReached(Exception):
    """Ends a forward pass whose later layers nobody needs."""


class LanguageModel:
    notes: tuple[str, ...] = ()  # what a user should know about how it was loaded
    kept_tokens = math.inf  # a larger pass of `read` or `score` keeps only each block's input

    def __init__(
        self, network: Any, tokenizer: Any, prompt: str | Prompt = "auto", mixed: bool = False
    ) -> None:
        """With `mixed`, float32 weights compute in bfloat16."""
        self.network = network.eval().requires_grad_(False)
        self.architecture = locate_parts(network)
        self.device: torch.device = network.device  # on a split model, where inputs go and results return
        self.mixed = mixed
        config = network.config.get_text_config()
        self.prompter = Prompter(tokenizer, prompt, getattr(config, "max_position_embeddings", None))
        self.vocabulary_size: int = config.vocab_size
        self.batch_tokens = batch_tokens(network, self.architecture.blocks, self.device)
        self.logit_rows = logit_rows(self.vocabulary_size, self.device)
        self._softcap = getattr(config, "final_logit_softcapping", None)
        self._window = getattr(config, "sliding_window", None) or float("inf")
        arguments = inspect.signature(self.architecture.decoder.forward).parameters
        self._cache_argument = "cache" if "cache" in arguments else "past_key_values"
        self._packs = self._check_head_and_packing()

    def prompted(self, prompt: Prompt) -> "LanguageModel":
        """The same network, asked in another way."""
        other = copy.copy(self)
        other.prompter = Prompter(self.prompter.tokenizer, prompt, self.prompter.context_length)
        return other

    @property
    def shape(self) -> str:
        config = self.network.config.get_text_config()
        layers, heads = len(self.architecture.blocks), self.architecture.heads
        return f"{config.model_type} of {layers} layers, {heads} heads and width {config.hidden_size}"

    def forward(self, packed: Packed, cache: Any = None) -> Tensor:
        """[rows, width, model width]: the states after the final norm."""
        mask = None
        if packed.visible is not None:
            dtype = self.network.dtype
            mask = torch.where(packed.visible[:, None], 0.0, torch.finfo(dtype).min).to(dtype)
        with self._precision():
            return self.architecture.decoder(
                input_ids=packed.ids,
                position_ids=packed.positions,
                attention_mask=mask,
                use_cache=cache is not None,
                **{self._cache_argument: cache},
            ).last_hidden_state.to(self.device)

    def head(self, states: Tensor) -> Tensor:
        """Logits, in float32."""
        with self._precision():
            logits = self.network.get_output_embeddings()(states).to(self.device).float()
        return torch.tanh(logits / self._softcap) * self._softcap if self._softcap else logits

    def can_pack(self, longest: int) -> bool:
        # A mask of our own replaces the model's, and with it any sliding window.
        return self._packs and longest <= self._window

    def read(self, texts: Sequence[Encoded], layer: int | None = None) -> Reading:
        """With `layer`, the reading holds that block's output, and later blocks do not run."""
        return self.read_together(texts, layer=layer)[0]

    def read_together(self, *groups: Sequence[Encoded], layer: int | None = None) -> list[Reading]:
        """A reading of each group, from one pass."""
        states, slots = self._pass([[text.ids for text in group] for group in groups], layer)
        return [Reading(group, states, own, self) for group, own in zip(groups, slots, strict=True)]

    def score(self, *groups: Sequence[Encoded]) -> list[Scores]:
        """As `read_together`, but cheaper: a text's last token predicts nothing, and is not fed."""
        states, slots = self._pass([[text.ids[:-1] or text.ids for text in group] for group in groups])
        return [Scores(group, states, own, self) for group, own in zip(groups, slots, strict=True)]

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

    def generate(
        self,
        passages: Sequence[Passage],
        slack: int,
        advance: Advance = unwatched,
        *,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> list[str]:
        """Each context's continuation, at most `slack` tokens longer than its target. Greedy by default."""
        return continue_texts(self, passages, slack, temperature, seed, advance)

    def write(
        self,
        passages: Sequence[Passage],
        slack: int,
        advance: Advance = unwatched,
        *,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> list[Written]:
        """As `generate`, but it also says which texts were cut."""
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
        try:
            yield
        finally:
            self.network.set_attn_implementation(usual)

    def _precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed)

    def _pass(self, groups: list[list[Ids]], layer: int | None = None) -> tuple[Tensor, Sequence[Tensor]]:
        """The flattened states, and each group's slots in them."""
        ids = [text for group in groups for text in group]
        packed = (pack if self.can_pack(max(map(len, ids))) else pad)(ids, self.device)
        large = torch.is_grad_enabled() and packed.ids.numel() > self.kept_tokens
        with checkpointed(self.architecture.blocks if large else ()):
            states = self.forward(packed) if layer is None else self._forward_to(layer, packed)
        return states.flatten(0, 1), packed.slots.split([len(group) for group in groups])

    def _forward_to(self, layer: int, packed: Packed) -> Tensor:
        caught: list[Tensor] = []

        def catch(_: int, output: Tensor) -> None:
            caught.append(output)
            raise _LayerReached

        with self.hooked("layer", catch, [layer]), suppress(_LayerReached):
            self.forward(packed)
        return caught[0].to(self.device)

    @torch.no_grad()
    def _check_head_and_packing(self) -> bool:
        """Hold our head and packed rows against the model's plain forward. Says if packing is exact."""
        texts: list[Ids] = [(5, 6, 7, 8), (5, 9, 10, 11)]
        plain = pad(texts, self.device)
        with self._precision():
            expected = self.network(input_ids=plain.ids, use_cache=False).logits.to(self.device).float()
        tolerance = 1e-3 if self.network.dtype == torch.float32 and not self.mixed else 5e-2

        def agrees(packed: Packed) -> bool:
            logits = self.head(self.forward(packed).flatten(0, 1)[packed.slots])
            return bool((logits - expected).norm() <= tolerance * expected.norm())

        if not expected.isfinite().all():
            raise UserError("The model gives logits that are not numbers: its weights are damaged.")
        if not agrees(plain):
            raise UserError(
                f"The architecture {self.network.config.model_type} makes its logits in a way that is not "
                f"supported. {USE_A_DECODER}"
            )
        return agrees(pack(texts, self.device))
