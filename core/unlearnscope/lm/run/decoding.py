"""Generate: prompts share their openings, and a finished text makes room for the next."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import torch
from torch import Tensor
from transformers import LogitsProcessorList, StoppingCriteriaList

from unlearnscope.lm.run.batching import in_batches
from unlearnscope.lm.run.drafts import Draft, Loops, PassageDraft
from unlearnscope.lm.run.packing import Ids, Packed
from unlearnscope.lm.run.prompts import Encoded, Prompter
from unlearnscope.lm.run.row_cache import RowCache
from unlearnscope.records import Advance, Passage, Prompt, Written, during, unwatched

Choose = Callable[[Tensor], Tensor]  # from logits [texts, vocabulary] to tokens

_REFILL_SHARE = 0.2  # of the rows must be free, as a pass over a few prompts would read every weight for them


class Writer(Protocol):
    """What decoding needs of a `LanguageModel`."""

    network: Any
    device: torch.device
    prompter: Prompter
    vocabulary_size: int
    batch_tokens: int
    cached_tokens: int
    logit_rows: int
    generates_with_cache: bool

    def prompted(self, prompt: Prompt) -> "Writer": ...
    def can_pack(self, longest: int) -> bool: ...
    def can_pad(self, longest: int) -> bool: ...
    def forward(self, packed: Packed, cache: Any = None) -> Tensor: ...
    def head(self, states: Tensor) -> Tensor: ...
    def precision(self) -> AbstractContextManager[Any]: ...


def most_likely(logits: Tensor) -> Tensor:
    return logits.argmax(-1)


def _drawn(logits: Tensor, uniform: Tensor) -> Tensor:
    """One random number a row, where `multinomial` draws one for every token of the vocabulary."""
    below = logits.softmax(-1).cumsum(-1)
    return torch.searchsorted(below, uniform.to(below) * below[:, -1:])[:, 0].clamp(max=logits.shape[1] - 1)


@torch.no_grad()
def write_texts(
    model: Writer,
    passages: Sequence[Passage],
    slack: int,
    temperature: float,
    seed: int,
    advance: Advance,
) -> list[Written]:
    generator = torch.Generator().manual_seed(seed)

    def sample(logits: Tensor) -> Tensor:
        return _drawn(logits / temperature, torch.rand(len(logits), 1, generator=generator))

    drafts = _drafts(model, passages, slack)
    if temperature:
        write_drafts(model, drafts, sample, advance)
    else:
        _write_greedily(model, drafts, slack, advance)
    return [Written(draft.text()[0], not draft.ended) for draft in drafts]


class WatchedDraft:
    """A greedy draft that keeps each token's probability, and shows itself to `watch` as it grows."""

    def __init__(self, draft: PassageDraft, watch: Callable[["WatchedDraft"], None]) -> None:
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
    _write_greedily(model, drafts, slack, advance)
    return [[draft.text()[0] for draft in group] for group in by_prompt]


def _drafts(model: Writer, passages: Sequence[Passage], slack: int) -> list[PassageDraft]:
    prompter = model.prompter
    stated = getattr(model.network.generation_config, "eos_token_id", None)  # chat models may have several
    end_ids = {
        prompter.end_id,
        prompter.tokenizer.eos_token_id,
        *(stated if isinstance(stated, list) else [stated]),
    }
    return [PassageDraft(prompter, passage, slack, end_ids) for passage in passages]


def _write_greedily(model: Writer, drafts: list[PassageDraft], slack: int, advance: Advance) -> None:
    loops = Loops(slack)
    for draft in drafts:
        draft.loops = loops
    write_drafts(model, drafts, most_likely, advance)
    if not loops.lasted():  # the facts may come after them
        for draft in loops.stopped:
            draft.loops = None
        write_drafts(model, list(loops.stopped), most_likely, during(advance, 1, 1))


def write_drafts(model: Writer, drafts: Sequence[Draft], choose: Choose, advance: Advance) -> None:
    """Extend each draft until it says that it has ended."""
    finished = 0

    def count(more: int) -> None:
        nonlocal finished
        finished += more
        advance(min(finished / len(drafts), 1))

    def write(batch: list[Draft]) -> list[Draft]:
        for draft in batch:
            draft.written.clear()  # a batch that ran out of memory is tried again
        if model.can_pack(max(map(_size, batch))):
            _write_in_turns(model, batch, choose, count)
        else:
            _write_plainly(model, batch, choose)
            count(len(batch))
        return batch

    for group in _of_like_size(drafts):
        longest = _size(group[0])
        budget = len(group) * longest if model.can_pack(longest) else 8 * model.batch_tokens
        in_batches(group, write, size=_size, order=lambda draft: draft.prompt, budget=budget)


def _size(draft: Draft) -> int:
    return len(draft.prompt) + draft.limit


def _of_like_size(drafts: Sequence[Draft]) -> Iterator[list[Draft]]:
    """Every row has the room of its group's first, which is the largest."""
    rest = sorted(drafts, key=_size, reverse=True)
    while rest:
        yield (group := [draft for draft in rest if 3 * _size(draft) > _size(rest[0])])
        rest = rest[len(group) :]


def _write_in_turns(model: Writer, drafts: list[Draft], choose: Choose, count: Callable[[int], None]) -> None:
    room = max(map(_size, drafts))
    rows = min(max(model.cached_tokens // room, 1), len(drafts))
    cache, waiting, active = RowCache(rows, room, model.device), deque(drafts), list[Draft]()
    while waiting or active:
        if waiting and rows - len(active) >= min(_REFILL_SHARE * rows, len(waiting)):
            fed = _take(waiting, rows - len(active), 2 * model.batch_tokens)
            packed, last = cache.admit([draft.prompt for draft in fed])
            states, active = model.forward(packed, cache).flatten(0, 1)[last], active + fed
        else:
            fed, states = (
                active,
                model.forward(cache.step([draft.written[-1] for draft in active]), cache)[:, 0],
            )
        tokens = torch.cat([choose(model.head(chunk)) for chunk in states.split(model.logit_rows)]).tolist()
        going = [True] * (len(active) - len(fed))
        going += [draft.extend(token) for draft, token in zip(fed, tokens, strict=True)]
        active = [active[row] for row in cache.keep([row for row, goes in enumerate(going) if goes])]
        if not all(going):
            count(going.count(False))


def _take(waiting: deque[Draft], most: int, tokens: int) -> list[Draft]:
    """At least one."""
    taken: list[Draft] = []
    while waiting and len(taken) < most and tokens > 0:
        taken.append(waiting.popleft())
        tokens -= len(taken[-1].prompt)
    return taken


def _write_plainly(model: Writer, drafts: list[Draft], choose: Choose) -> None:
    """A recurrent model would read padding, so only its prompts of one length go together."""
    by_length = defaultdict(list)
    for draft in drafts:
        by_length[0 if model.can_pad(_size(draft)) else len(draft.prompt)].append(draft)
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
    """The tokens that follow the prompts, by transformers' own `generate`."""

    def only_the_chosen(_: Tensor, logits: Tensor) -> Tensor:
        return torch.full_like(logits, -torch.inf).scatter_(1, choose(logits)[:, None].to(logits.device), 0)

    def ended(ids: Tensor, *_: object, **__: object) -> Tensor:
        return torch.full((len(ids),), not goes_on(ids[:, -1]), device=ids.device)

    width = max(map(len, prompts))
    ids = torch.tensor([[*[0] * (width - len(prompt)), *prompt] for prompt in prompts], device=model.device)
    shown = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
    with model.precision():
        written = model.network.generate(
            input_ids=ids,
            attention_mask=ids.new_tensor(shown),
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
            return _drawn(logits.cpu().index_fill(1, special, -torch.inf), next(steps))

        # Without a start token, it is the end of one document that announces the next.
        prompts = [start or (prompter.tokenizer.eos_token_id,)] * len(batch)
        return [Encoded((*start, *ids), 1) for ids in continue_rows(model, prompts, length, choose)]

    return in_batches(
        range(count), write, size=lambda _: length, order=int, budget=2 * model.batch_tokens, advance=advance
    )
