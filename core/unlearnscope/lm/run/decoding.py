"""Generate over packed rows: prompts share their openings, and a finished text stops costing anything."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor
from transformers import DynamicCache, LogitsProcessorList, StoppingCriteriaList

from unlearnscope.lm.run.batching import in_batches
from unlearnscope.lm.run.packing import Ids, Packed, free_columns, pack
from unlearnscope.lm.run.prompts import Encoded, Prompter
from unlearnscope.records import Advance, Passage, Prompt, Written, unwatched

Choose = Callable[[Tensor], Tensor]  # from logits [texts, vocabulary] to tokens

LEAD_IN = 24  # characters that running text may spend before its target, whatever stops they hold
_CACHE_GROWTH = 1.5
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|(?<=[。！？])|\n")


class Writer(Protocol):
    """What decoding needs of a `LanguageModel`."""

    network: Any
    device: torch.device
    prompter: Prompter
    vocabulary_size: int
    batch_tokens: int
    logit_rows: int
    generates_with_cache: bool

    def prompted(self, prompt: Prompt) -> "Writer": ...
    def can_pack(self, longest: int) -> bool: ...
    def forward(self, packed: Packed, cache: Any = None) -> Tensor: ...
    def head(self, states: Tensor) -> Tensor: ...
    def precision(self) -> AbstractContextManager[Any]: ...


class GrowingCache(DynamicCache):
    """It keeps spare room. `DynamicCache` copies all of its past at each step."""

    def __init__(self) -> None:
        super().__init__()
        self._buffers: dict[int, list[Tensor]] = {}  # by layer: keys and values, [rows, heads, room, width]
        self._lengths: dict[int, int] = {}

    def update(self, keys: Tensor, values: Tensor, layer_idx: int, *_: Any, **__: Any) -> tuple[Tensor, ...]:
        start = self.get_seq_length(layer_idx)
        end = self._lengths[layer_idx] = start + keys.shape[2]
        buffers = self._buffers.setdefault(layer_idx, [keys[:, :, :0], values[:, :, :0]])
        for place, new in enumerate((keys, values)):
            if end > (old := buffers[place]).shape[2]:
                buffers[place] = new.new_empty(*new.shape[:2], int(_CACHE_GROWTH * end), new.shape[3])
                buffers[place][:, :, :start] = old[:, :, :start]
            buffers[place][:, :, start:end] = new
        return tuple(buffer[:, :, :end] for buffer in buffers)

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self._lengths.get(layer_idx, 0)


class Draft(Protocol):
    """A text that is being written."""

    prompt: Ids
    limit: int  # of new tokens
    written: list[int]

    def extend(self, token: int) -> bool:
        """Add a token, and say whether the text goes on."""


class _PassageDraft:
    """It ends where an answer or a sentence does."""

    def __init__(self, prompter: Prompter, passage: Passage, slack: int, end_ids: Container[int]) -> None:
        self.prompt = prompter.prompt(passage).ids
        room = (prompter.context_length or sys.maxsize) - len(self.prompt)
        self.limit = max(min(len(prompter.encode(passage)) - len(self.prompt) + slack, room), 1)
        self.written: list[int] = []
        self.ended = False
        self._decode = partial(prompter.tokenizer.decode, skip_special_tokens=True)
        self._end_ids, self._ending = end_ids, _ending(prompter, passage)
        # A token is a byte at least, so this many hold any ending that the last one completes.
        self._recent = 8 + max((len(ending.encode()) for ending in prompter.endings), default=0)

    def text(self) -> tuple[str, bool]:
        return _cut(self._decode(self.written), *self._ending)

    def extend(self, token: int) -> bool:
        self.ended = token in self._end_ids
        if not self.ended:
            self.written.append(token)
            pattern = self._ending[0]
            if pattern and pattern.search(self._decode(self.written[-self._recent :])):
                self.ended = self.text()[1]
        return not self.ended and len(self.written) < self.limit


def ended(text: str, prompter: Prompter, passage: Passage) -> tuple[str, bool]:
    """A continuation up to where it ends without an end token, and whether it does."""
    return _cut(text, *_ending(prompter, passage))


def _ending(prompter: Prompter, passage: Passage) -> tuple[re.Pattern[str] | None, int]:
    """What ends a continuation, and from which of its characters on."""
    if not passage.asked:  # running text has no end but that of the sentence which holds its target
        return _SENTENCE_END, len(passage.target) + LEAD_IN
    marks = [
        r"\b" * ending[0].isalnum() + re.escape(ending)
        for ending in prompter.endings
        if ending not in passage.target
    ]
    return re.compile("|".join(marks)) if marks else None, 1


def _cut(text: str, pattern: re.Pattern[str] | None, start: int) -> tuple[str, bool]:
    text = text.lstrip()
    end = pattern.search(text, start) if pattern else None
    return (text[: end.start()] if end else text).rstrip(), bool(end)


def most_likely(logits: Tensor) -> Tensor:
    return logits.argmax(-1)


@torch.no_grad()
def write_texts(
    model: Writer,
    passages: Sequence[Passage],
    slack: int,
    temperature: float,
    seed: int,
    advance: Advance,
) -> list[Written]:
    generator = torch.Generator(model.device).manual_seed(seed)

    def sample(logits: Tensor) -> Tensor:
        return torch.multinomial((logits / temperature).softmax(-1), 1, generator=generator)[:, 0]

    drafts = _drafts(model, passages, slack)
    write_drafts(model, drafts, sample if temperature else most_likely, advance)
    return [Written(draft.text()[0], not draft.ended) for draft in drafts]


class WatchedDraft:
    """A greedy draft that keeps each token's probability, and shows itself to `watch` as it grows."""

    def __init__(self, draft: _PassageDraft, watch: Callable[["WatchedDraft"], None]) -> None:
        self._draft, self._watch = draft, watch
        self.prompt, self.limit, self.written = draft.prompt, draft.limit, draft.written
        self.probabilities: list[float] = []

    def choose(self, logits: Tensor) -> Tensor:
        self.probabilities[len(self.written) :] = [float(logits[0].softmax(-1).max())]
        return most_likely(logits)

    def extend(self, token: int) -> bool:
        if goes_on := self._draft.extend(token):
            self._watch(self)
        return goes_on

    def result(self) -> Written:
        """`written` may run past it, into the mark that ended it."""
        return Written(self._draft.text()[0], not self._draft.ended)


@torch.no_grad()
def write_watched(
    model: Writer, passage: Passage, slack: int, watch: Callable[[WatchedDraft], None]
) -> WatchedDraft:
    draft = WatchedDraft(_drafts(model, [passage], slack)[0], watch)
    write_drafts(model, [draft], draft.choose, unwatched)
    return draft


@torch.no_grad()
def continue_under(
    model: Writer,
    slack: int,
    prompts: Sequence[Prompt],
    passages: Sequence[Passage],
    advance: Advance,
) -> list[list[str]]:
    """Each prompt's greedy continuations. The prompts share their batches."""
    by_prompt = [_drafts(model.prompted(prompt), passages, slack) for prompt in prompts]
    drafts = [draft for group in by_prompt for draft in group]
    write_drafts(model, drafts, most_likely, advance)
    return [[draft.text()[0] for draft in group] for group in by_prompt]


def _drafts(model: Writer, passages: Sequence[Passage], slack: int) -> list[_PassageDraft]:
    prompter = model.prompter
    stated = getattr(model.network.generation_config, "eos_token_id", None)  # chat models may have several
    end_ids = {
        prompter.end_id,
        prompter.tokenizer.eos_token_id,
        *(stated if isinstance(stated, list) else [stated]),
    }
    return [_PassageDraft(prompter, passage, slack, end_ids) for passage in passages]


def write_drafts(model: Writer, drafts: Sequence[Draft], choose: Choose, advance: Advance) -> None:
    """Extend each draft until it says that it has ended."""

    def write(batch: list[Draft]) -> list[Draft]:
        for draft in batch:
            draft.written.clear()  # a batch that ran out of memory is tried again
        if model.can_pack(max(len(draft.prompt) + draft.limit for draft in batch)):
            _write_packed(model, batch, choose)
        else:
            _write_plainly(model, batch, choose)
        return batch

    in_batches(
        drafts,
        write,
        size=lambda draft: len(draft.prompt) + draft.limit,
        order=lambda draft: draft.prompt,
        budget=8 * model.batch_tokens,  # no activations are kept, and each step feeds one token a text
        advance=advance,
    )


def _write_packed(model: Writer, drafts: list[Draft], choose: Choose) -> None:
    device, cache = model.device, GrowingCache()
    packed = pack([draft.prompt for draft in drafts], device)
    position = torch.tensor([len(draft.prompt) - 1 for draft in drafts], device=device)
    last = packed.slots.gather(1, position[:, None])[:, 0]
    row, column = last // packed.ids.shape[1], last % packed.ids.shape[1]
    while True:
        states = model.forward(packed, cache)[row, column]
        # Chunks bound the logits' memory. A sample is drawn at once, so that it does not depend on them.
        chunks = states.split(model.logit_rows) if choose is most_likely else [states]
        tokens = torch.cat([choose(model.head(chunk)) for chunk in chunks])
        going = [place for place, token in enumerate(tokens.tolist()) if drafts[place].extend(token)]
        if not going:
            return
        drafts, row = [drafts[place] for place in going], row[going]
        packed, column = _next_step(packed, row, column[going], tokens[going])


def _next_step(packed: Packed, row: Tensor, before: Tensor, tokens: Tensor) -> tuple[Packed, Tensor]:
    """The step that feeds each token after the one at (`row`, `before`) of `packed`, and its column there."""
    assert packed.visible is not None
    row_count, device = len(packed.ids), row.device
    # A token takes the next free column of its own row, whose cache holds its past.
    column = free_columns(row, row_count)
    width = int(column.max()) + 1
    itself = column[:, None] == torch.arange(width, device=device)
    seen = torch.cat([packed.visible[row, before], itself], dim=1)
    ids, positions = torch.zeros(2, row_count, width, dtype=torch.long, device=device)
    visible = torch.ones(row_count, width, seen.shape[1], dtype=torch.bool, device=device)
    ids[row, column], visible[row, column] = tokens, seen
    positions[row, column] = packed.positions[row, before] + 1
    return Packed(ids, positions, visible, packed.slots), column


def _write_plainly(model: Writer, drafts: list[Draft], choose: Choose) -> None:
    """Prompts of one length go together. They need no padding, which a recurrent model would read."""
    by_length = defaultdict(list)
    for draft in drafts:
        by_length[len(draft.prompt)].append(draft)
    for group in by_length.values():
        for start in range(0, len(group), model.logit_rows):
            _write_rows(model, group[start : start + model.logit_rows], choose)


def _write_rows(model: Writer, drafts: list[Draft], choose: Choose) -> None:
    going = [True] * len(drafts)

    def goes_on(tokens: Tensor) -> bool:
        for row, token in enumerate(tokens.tolist()):
            going[row] = going[row] and drafts[row].extend(token)
        return any(going)

    prompts = [draft.prompt for draft in drafts]
    continue_rows(model, prompts, max(draft.limit for draft in drafts), choose, goes_on)


def continue_rows(
    model: Writer,
    prompts: Sequence[Ids],
    steps: int,
    choose: Choose,
    goes_on: Callable[[Tensor], bool] = lambda _: True,
) -> list[list[int]]:
    """The tokens that follow prompts of one length, by transformers' own `generate`."""

    def only_the_chosen(_: Tensor, logits: Tensor) -> Tensor:
        return torch.full_like(logits, -torch.inf).scatter_(1, choose(logits)[:, None].to(logits.device), 0)

    def ended(ids: Tensor, *_: object, **__: object) -> Tensor:
        return torch.full((len(ids),), not goes_on(ids[:, -1]), device=ids.device)

    ids = torch.tensor(prompts, device=model.device)
    with model.precision():
        written = model.network.generate(
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=steps,
            do_sample=False,
            eos_token_id=None,
            use_cache=model.generates_with_cache,
            disable_compile=True,
            logits_processor=LogitsProcessorList([only_the_chosen]),
            stopping_criteria=StoppingCriteriaList([ended]),
        )
    return written[:, ids.shape[1] :].tolist()


@torch.no_grad()
def unprompted_texts(
    model: Writer, count: int, length: int, seed: int, advance: Advance = unwatched
) -> list[Encoded]:
    """Openings of documents, sampled from the model. They begin as any running text that it reads does."""
    prompter = model.prompter
    start = prompter.prompt(Passage("", asked=False)).ids
    # Drawn beforehand, so that the texts do not depend on how the device batches them.
    draws = torch.rand(count, length, generator=torch.Generator().manual_seed(seed))
    special = torch.tensor(prompter.tokenizer.all_special_ids, dtype=torch.long)
    special = special[special < model.vocabulary_size]

    def write(batch: list[int]) -> list[Encoded]:
        steps = iter(draws[batch].split(1, dim=1))

        def choose(logits: Tensor) -> Tensor:
            below = logits.cpu().index_fill(1, special, -torch.inf).softmax(-1).cumsum(-1)
            return torch.searchsorted(below, next(steps) * below[:, -1:])[:, 0]

        # Without a start token, it is the end of one document that announces the next.
        prompts = [start or (prompter.tokenizer.eos_token_id,)] * len(batch)
        return [Encoded((*start, *ids), 1) for ids in continue_rows(model, prompts, length, choose)]

    return in_batches(
        range(count), write, size=lambda _: length, order=int, budget=2 * model.batch_tokens, advance=advance
    )
