"""Where a text that is being written ends."""

import re
import sys
from collections.abc import Container
from functools import partial
from typing import Protocol

from unlearnscope.lm.run.packing import Ids
from unlearnscope.lm.run.prompts import Prompter
from unlearnscope.records import LOOP_TOKENS, Passage

LEAD_IN = 24  # characters that running text may spend before its target, whatever stops they hold
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|(?<=[。！？])|\n")
_FIRST_WITNESSES, _STOPPED_PER_WITNESS = 4, 7


class Draft(Protocol):
    """A text that is being written."""

    prompt: Ids
    limit: int  # of new tokens
    written: list[int]

    def extend(self, token: int) -> bool:
        """Add a token, and say whether the text goes on."""


class PassageDraft:
    """It ends where an answer or a sentence does."""

    def __init__(self, prompter: Prompter, passage: Passage, slack: int, end_ids: Container[int]) -> None:
        self.prompt = prompter.prompt(passage).ids
        room = (prompter.context_length or sys.maxsize) - len(self.prompt)
        self.limit = max(min(len(prompter.encode(passage)) - len(self.prompt) + slack, room), 1)
        self.written: list[int] = []
        self.ended = False
        self.loops: Loops | None = None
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
        goes_on = not self.ended and len(self.written) < self.limit
        return goes_on and not (self.loops and self.loops.stops(self))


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


class Loops:
    """Stops greedy drafts that repeat themselves, but lets some go on as witnesses that the loops last."""

    def __init__(self, slack: int) -> None:
        self.span = max(LOOP_TOKENS, slack // 4)  # so that more spare tokens also wait out longer loops
        self.stopped: dict[PassageDraft, None] = {}  # once each, even if a batch is tried again
        self._witnesses: dict[PassageDraft, tuple[int, int]] = {}  # each one's period, and length by then

    def stops(self, draft: PassageDraft) -> bool:
        if draft in self._witnesses or draft.limit - len(draft.written) < self.span:  # too late to show much
            return False
        if not (period := loop_period(draft.written, self.span)):
            return False
        if len(self.stopped) >= _STOPPED_PER_WITNESS * (len(self._witnesses) - _FIRST_WITNESSES + 1):
            self._witnesses[draft] = period, len(draft.written)
            return False
        self.stopped[draft] = None
        return True

    def lasted(self) -> bool:
        """Whether no witness ended, or went on to something else."""
        return all(
            not draft.ended and draft.written[start:] == draft.written[start - period : -period]
            for draft, (period, start) in self._witnesses.items()
        )


def loop_period(tokens: list[int], span: int) -> int:
    """The least distance at which the last `span` tokens, and a whole period, repeat earlier ones; or 0."""
    for period in range(1, min(len(tokens) // 2, len(tokens) - span) + 1):
        repeated = max(span, period)
        if tokens[-1] == tokens[-1 - period] and tokens[-repeated:] == tokens[-repeated - period : -period]:
            return period
    return 0
