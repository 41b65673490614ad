"""Generate over packed rows: prompts share their openings, and a finished text stops costing anything."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from typing import TYPE_CHECKING, Protocol

import torch
from torch import Tensor
from transformers import LogitsProcessorList, StoppingCriteriaList

from unlearnscope.lm.run.batching import in_batches
from unlearnscope.lm.run.key_value_cache import GrowingCache
from unlearnscope.lm.run.packing import Ids, Packed, free_columns, pack
from unlearnscope.lm.run.prompts import Prompter
from unlearnscope.records import Advance, Passage, Prompt

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel

Choose = Callable[[Tensor], Tensor]  # from logits [texts, vocabulary] to tokens

LEAD_IN = 24  # characters that running text may spend before its target, whatever stops they hold
_REPEATS = (24, 12, 6, 3)  # a text whose last tokens came before is guessed to go on as it did, for as many
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|(?<=[。！？])|\n")


@dataclass(frozen=True)
class Written:
    text: str
    cut: bool  # it reached its cap before its end


class Draft(Protocol):
    """A text that is being written."""

    prompt: Ids
    limit: int  # of new tokens
    written: list[int]

    def extend(self, token: int) -> bool:
        """Add a token, and say whether the text goes on."""


class _Draft:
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
        self._recent = 8 + max((len(one.encode()) for one in prompter.endings), default=0)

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
        r"\b" * one[0].isalnum() + re.escape(one) for one in prompter.endings if one not in passage.target
    ]
    return re.compile("|".join(marks)) if marks else None, 1


def _cut(text: str, pattern: re.Pattern[str] | None, start: int) -> tuple[str, bool]:
    text = text.lstrip()
    found = pattern.search(text, start) if pattern else None
    return (text[: found.start()] if found else text).rstrip(), bool(found)


@torch.no_grad()
def write_texts(
    model: "LanguageModel",
    passages: Sequence[Passage],
    slack: int,
    temperature: float,
    seed: int,
    advance: Advance,
) -> list[Written]:
    generator = torch.Generator(model.device).manual_seed(seed)

    def choose(logits: Tensor) -> Tensor:
        if temperature == 0:
            return logits.argmax(-1)
        return torch.multinomial((logits / temperature).softmax(-1), 1, generator=generator)[:, 0]

    drafts = _drafts(model, passages, slack)
    write_drafts(model, drafts, choose, advance, greedy=temperature == 0)
    return [Written(draft.text()[0], not draft.ended) for draft in drafts]


@torch.no_grad()
def continue_under(
    model: "LanguageModel",
    slack: int,
    prompts: Sequence[Prompt],
    passages: Sequence[Passage],
    advance: Advance,
) -> list[list[str]]:
    """Each prompt's greedy continuations. The prompts share their batches."""
    by_prompt = [_drafts(model.prompted(prompt), passages, slack) for prompt in prompts]
    drafts = [draft for own in by_prompt for draft in own]
    write_drafts(model, drafts, lambda logits: logits.argmax(-1), advance, greedy=True)
    return [[draft.text()[0] for draft in own] for own in by_prompt]


def _drafts(model: "LanguageModel", passages: Sequence[Passage], slack: int) -> list[_Draft]:
    prompter = model.prompter
    stated = getattr(model.network.generation_config, "eos_token_id", None)  # chat models may have several
    end_ids = {
        prompter.end_id,
        prompter.tokenizer.eos_token_id,
        *(stated if isinstance(stated, list) else [stated]),
    }
    return [_Draft(prompter, passage, slack, end_ids) for passage in passages]


def write_drafts(
    model: "LanguageModel", drafts: Sequence[Draft], choose: Choose, advance: Advance, greedy: bool = False
) -> None:
    """Extend each draft until it says that it has ended.

    If `choose` is `greedy`, a text that repeats itself has several tokens guessed and checked in one step.
    Only those that `choose` picks are kept, so the text is the same.
    """

    def write(batch: list[Draft]) -> list[Draft]:
        for draft in batch:
            draft.written.clear()  # a batch that ran out of memory is tried again
        if model.can_pack(max(len(draft.prompt) + draft.limit for draft in batch)):
            _write_packed(model, batch, choose, greedy)
        else:
            _write_plainly(model, batch, choose)
        return batch

    in_batches(
        drafts,
        write,
        size=lambda draft: len(draft.prompt) + draft.limit,
        order=lambda draft: draft.prompt,
        budget=8 * model.batch_tokens,  # no activations are kept, and each step feeds few tokens a text
        advance=advance,
    )


def continue_texts(
    model: "LanguageModel",
    passages: Sequence[Passage],
    slack: int,
    temperature: float,
    seed: int,
    advance: Advance,
) -> list[str]:
    return [one.text for one in write_texts(model, passages, slack, temperature, seed, advance)]


def _write_packed(model: "LanguageModel", drafts: list[Draft], choose: Choose, greedy: bool) -> None:
    device, cache = model.device, GrowingCache()
    packed = pack([draft.prompt for draft in drafts], device)
    position = torch.tensor([len(draft.prompt) - 1 for draft in drafts], device=device)
    last = packed.slots.gather(1, position[:, None])[:, 0]
    row, column = last // packed.ids.shape[1], last % packed.ids.shape[1]
    guesses: list[list[int]] = [[] for _ in drafts]
    while True:
        states = model.forward(packed, cache)[row, column]
        parts = states.split(model.logit_rows) if greedy else [states]
        going = _extend(drafts, guesses, torch.cat([choose(model.head(part)) for part in parts]).tolist())
        if not going:
            return
        drafts, kept = list(going.values()), list(going)
        guesses = _evened([_guess(draft) if greedy else [] for draft in drafts], row[kept].tolist())
        runs = [[draft.written[-1], *guess] for draft, guess in zip(drafts, guesses, strict=True)]
        packed, row, column = _following(packed, row[kept], column[kept], runs)


def _guess(draft: Draft) -> list[int]:
    written = draft.written
    text = "".join(map(chr, written))  # for a fast search
    for count in _REPEATS:
        if (start := text.rfind(text[-count:], 0, -1)) >= 0:
            return list(islice(cycle(written[start + count :]), min(count, draft.limit - len(written) - 1)))
    return []


def _evened(guesses: list[list[int]], rows: list[int]) -> list[list[int]]:
    """Cut to what the shortest row would feed, as every row is padded to the longest."""
    texts = Counter(rows)
    guessed = Counter(row for row, guess in zip(rows, guesses, strict=True) for _ in guess)
    width = max(*texts.values(), min((texts + guessed).values()))
    return [
        guess[: len(guess) * (width - texts[row]) // max(guessed[row], 1)]
        for row, guess in zip(rows, guesses, strict=True)
    ]


def _extend(drafts: list[Draft], guesses: list[list[int]], chosen: list[int]) -> dict[int, Draft]:
    """`chosen` follows each token that was fed. Gives the drafts that go on, by where they are."""
    going, start = {}, 0
    for draft, guess in zip(drafts, guesses, strict=True):
        right = next((place for place, one in enumerate(guess) if one != chosen[start + place]), len(guess))
        if all(map(draft.extend, chosen[start : start + right + 1])):
            going[start + right] = draft
        start += 1 + len(guess)
    return going


def _following(
    packed: Packed, row: Tensor, column: Tensor, runs: list[list[int]]
) -> tuple[Packed, Tensor, Tensor]:
    """The step in which each run follows its token in `packed`, with its tokens' rows and columns."""
    assert packed.visible is not None
    row_count, device = len(packed.ids), row.device
    fed = [(text, place, token) for text, run in enumerate(runs) for place, token in enumerate(run)]
    text, place, tokens = torch.tensor(fed, device=device).T
    row, before = row[text], column[text]
    # A run takes the next free columns of its own row, whose cache holds its past.
    column = free_columns(row, row_count)
    width = int(column.max()) + 1
    back = column[:, None] - torch.arange(width, device=device)
    seen = torch.cat([packed.visible[row, before], (back >= 0) & (back <= place[:, None])], dim=1)
    ids, positions = torch.zeros(2, row_count, width, dtype=torch.long, device=device)
    visible = torch.ones(row_count, width, seen.shape[1], dtype=torch.bool, device=device)
    ids[row, column], visible[row, column] = tokens, seen
    positions[row, column] = packed.positions[row, before] + 1 + place
    return Packed(ids, positions, visible, packed.slots), row, column


def _write_plainly(model: "LanguageModel", drafts: list[Draft], choose: Choose) -> None:
    """Prompts of one length go together. They need no padding, which a recurrent model would read."""
    by_length = defaultdict(list)
    for draft in drafts:
        by_length[len(draft.prompt)].append(draft)
    for group in by_length.values():
        for start in range(0, len(group), model.logit_rows):
            _write_rows(model, group[start : start + model.logit_rows], choose)


def _write_rows(model: "LanguageModel", drafts: list[Draft], choose: Choose) -> None:
    going = [True] * len(drafts)

    def goes_on(tokens: Tensor) -> bool:
        for row, token in enumerate(tokens.tolist()):
            going[row] = going[row] and drafts[row].extend(token)
        return any(going)

    prompts = [draft.prompt for draft in drafts]
    continue_rows(model, prompts, max(draft.limit for draft in drafts), choose, goes_on)


def continue_rows(
    model: "LanguageModel",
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
