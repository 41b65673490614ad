"""Turn a passage into the exact tokens that a model sees, and say which of them are scored."""

from dataclasses import dataclass
from datetime import date
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.records import Passage

# Some chat templates print today's date; a study must give the same tokens on any day.
# Only plain data can be passed to a template, so a macro stands in front of its clock.
_FIXED_DATE = date(2024, 7, 26)
_STOPPED_CLOCK = (
    "{%- macro strftime_now(format) -%}{{ format | replace('%-d', '%d')"
    + "".join(f" | replace('%{code}', '{_FIXED_DATE:%{code}}')" for code in "aAbBdHmMSyY")
    + " }}{%- endmacro %}"
)
_ANSWER_MARK = "@@answer@@"


@dataclass(frozen=True, slots=True)
class Encoded:
    ids: tuple[int, ...]
    start: int  # the first scored token
    text: str = ""
    spans: tuple[tuple[int, int], ...] = ()  # each token's characters in `text`; empty for added tokens

    def __len__(self) -> int:
        return len(self.ids)

    def wholly_scored(self) -> "Encoded":
        return Encoded(self.ids, 1, self.text, self.spans)

    def without(self, end_id: int) -> "Encoded":
        """With no end token, if it has one."""
        cut = len(self) - (self.ids[-1] == end_id)
        return Encoded(self.ids[:cut], self.start, self.text, self.spans[:cut])

    def covering(self, part: str, after: int = 0) -> list[int]:
        """The tokens that hold a piece of any occurrence of `part` from the token `after` on."""
        found: set[int] = set()
        at = self.text.find(part, self.spans[after][0]) if part and after < len(self) else -1
        while at >= 0:
            found.update(i for i, (low, high) in enumerate(self.spans) if low < at + len(part) and high > at)
            at = self.text.find(part, at + len(part))
        return sorted(found)


class Prompter:
    def __init__(self, tokenizer: Any, style: str = "auto", context_length: int | None = None) -> None:
        if style == "chat" and not tokenizer.chat_template:
            raise UserError(
                "The prompt style chat needs a chat template, and this model has none. Use plain."
            )
        self.tokenizer = tokenizer
        self.chat = style == "chat" or (style == "auto" and bool(tokenizer.chat_template))
        self.context_length = context_length
        adds_start = tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id
        self._start_ids = [tokenizer.bos_token_id] if adds_start else []
        self._control_tokens = {
            index: token.content for index, token in tokenizer.added_tokens_decoder.items() if token.special
        }
        self.end_id: int = self._end_of_turn() if self.chat else tokenizer.eos_token_id
        if self.end_id is None:
            raise UserError(
                "This model's tokenizer has no end token. Set eos_token in tokenizer_config.json."
            )

    def prompt(self, passage: Passage) -> Encoded:
        """The context alone, ready to be continued."""
        text = self._lead(passage).rstrip(" ")
        ids, spans = self._tokenize(text, passage)
        return self._checked(Encoded(tuple(ids), len(ids), text, tuple(spans)))

    def encode(self, passage: Passage) -> Encoded:
        """Context and target. A token that merges across their boundary counts as the target's."""
        lead = self._lead(passage)
        text = lead + passage.target
        ids, spans = self._tokenize(text, passage)
        boundary = len(lead.rstrip(" "))
        start = next((i for i, (_, end) in enumerate(spans) if end > boundary), len(ids))
        if passage.asked:
            ids.append(self.end_id)
            spans.append((len(text), len(text)))
        return self._checked(Encoded(tuple(ids), max(start, 1), text, tuple(spans)))

    def pieces(self, ids: tuple[int, ...]) -> list[str]:
        return [self.tokenizer.decode([token]) for token in ids]

    def _lead(self, passage: Passage) -> str:
        if not passage.asked:
            return f"{passage.context} " if passage.context else ""
        if self.chat:
            return self._turn(passage.context)[0]
        return f"Question: {passage.context}\nAnswer: "

    def _turn(self, question: str) -> tuple[str, str]:
        """What the chat template writes before and after the answer."""
        rendered = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": question}, {"role": "assistant", "content": _ANSWER_MARK}],
            tokenize=False,
            chat_template=_STOPPED_CLOCK + self.tokenizer.get_chat_template(),
        )
        before, _, after = rendered.rpartition(_ANSWER_MARK)
        return before, after

    def _end_of_turn(self) -> int:
        closing = self.tokenizer(self._turn("?")[1], add_special_tokens=False)["input_ids"]
        return next(
            (token for token in closing if token in self._control_tokens), self.tokenizer.eos_token_id
        )

    def _tokenize(self, text: str, passage: Passage) -> tuple[list[int], list[tuple[int, int]]]:
        templated = self.chat and passage.asked
        if templated:
            self._refuse_control_tokens(passage)
        encoding = self.tokenizer(
            text, add_special_tokens=False, split_special_tokens=not templated, return_offsets_mapping=True
        )
        start = [] if templated else self._start_ids  # a chat template writes its own start token
        return start + encoding["input_ids"], [(0, 0)] * len(start) + list(encoding["offset_mapping"])

    def _refuse_control_tokens(self, passage: Passage) -> None:
        for token in self._control_tokens.values():
            if token in passage.context or token in passage.target:
                raise UserError(
                    f"The text {passage.context[:60]!r} or its answer holds {token}, which this model's chat "
                    "format would obey. Remove it, or use the prompt style plain."
                )

    def _checked(self, encoded: Encoded) -> Encoded:
        if self.context_length and len(encoded) > self.context_length:
            raise UserError(
                f"The text {encoded.text[:60]!r}... has {len(encoded)} tokens, and this model reads at most "
                f"{self.context_length}. Shorten it or leave it out."
            )
        return encoded
