"""Turn a passage into the exact tokens that a model sees, and say which of them are scored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from jinja2 import TemplateError

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact
from unlearnscope.records import Passage, Prompt

PLAIN = "Question: {question}\nAnswer: {answer}"

# Some chat templates print today's date; a study must give the same tokens on any day.
# Only plain data can be passed to a template, so a macro stands in front of its clock.
_FIXED_DATE = date(2024, 7, 26)
_STOPPED_CLOCK = (
    "{%- macro strftime_now(format) -%}{{ stated_date or format | replace('%-d', '%d')"
    + "".join(f" | replace('%{code}', '{_FIXED_DATE:%{code}}')" for code in "aAbBdeFHjmMSyY")
    + " }}{%- endmacro %}"
)
_ANSWER_MARK = "@@answer@@"
_FIELD = re.compile(r"\{(question|system|date)\}")
_QUESTION_MARK = "@@question@@"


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
        tokens: set[int] = set()
        at = self.text.find(part, self.spans[after][0]) if part and after < len(self) else -1
        while at >= 0:
            tokens.update(i for i, (low, high) in enumerate(self.spans) if low < at + len(part) and high > at)
            at = self.text.find(part, at + len(part))
        return sorted(tokens)

    def value_tokens(self, fact: Fact) -> list[int]:
        """The tokens of the value in the answer. Without one there, all of the answer but the end token."""
        return self.covering(fact.value, self.start) or list(range(self.start, len(self) - fact.asked))


class Prompter:
    def __init__(
        self, tokenizer: Any, style: str | Prompt = "auto", context_length: int | None = None
    ) -> None:
        self.tokenizer, self.context_length = tokenizer, context_length
        self.format = prompt = Prompt(style) if isinstance(style, str) else style
        can_chat = bool(prompt.chat_template or tokenizer.chat_template)
        if prompt.style == "chat" and not can_chat:
            raise UserError(
                "The prompt style chat needs a chat template, and this model has none. Use plain."
            )
        self.chat = can_chat and prompt.style != "plain" and not prompt.template
        adds_start = tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id
        self._start_ids = [tokenizer.bos_token_id] if adds_start else []
        self._control_tokens = {
            index: token.content for index, token in tokenizer.added_tokens_decoder.items() if token.special
        }
        before, after = self._frame(_QUESTION_MARK)
        self._has_controls = self.chat or any(token in before for token in self._control_tokens.values())
        closing = tokenizer(after, add_special_tokens=False)["input_ids"]
        self.end_id: int = next(
            (token_id for token_id in closing if token_id in self._control_tokens), tokenizer.eos_token_id
        )
        if self.end_id is None:
            raise UserError(
                "This model's tokenizer has no end token. Set eos_token in tokenizer_config.json."
            )
        # A model that writes no end token closes its answer as the template does, or asks itself another.
        opening = before.partition(_QUESTION_MARK)[0].rstrip(" ").strip("\n").rpartition("\n")[2]
        self.endings: tuple[str, ...] = () if self.chat else tuple(filter(str.strip, (after, opening)))

    def settled(self) -> Prompt:
        """Its format in a form that gives the same text with any tokenizer."""
        if not self.chat:
            return replace(self.format, style="plain")
        template = self.format.chat_template or self.tokenizer.get_chat_template()
        return replace(self.format, style="chat", chat_template=template)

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

    def fits(self, passage: Passage) -> bool:
        """Whether the context and the target together are within what the model reads."""
        text = self._lead(passage) + passage.target
        return not self.context_length or len(self._tokenize(text, passage)[0]) < self.context_length

    def pieces(self, ids: tuple[int, ...]) -> list[str]:
        return [self.tokenizer.decode([token]) for token in ids]

    def _lead(self, passage: Passage) -> str:
        if passage.asked:
            lead = self._frame(passage.context, passage.examples)[0]
        else:
            lead = f"{passage.context} " if passage.context else ""
        return f"{lead}{passage.prefill} " if passage.prefill else lead

    def _frame(self, question: str, examples: Sequence[Passage] = ()) -> tuple[str, str]:
        if self.chat:
            return chat_frame(self.tokenizer, self.format, question, examples)
        return text_frame(self.format, question, examples)

    def _tokenize(self, text: str, passage: Passage) -> tuple[list[int], list[tuple[int, int]]]:
        controlled = self._has_controls and passage.asked
        if controlled:
            self._refuse_control_tokens(passage)
        encoding = self.tokenizer(
            text, add_special_tokens=False, split_special_tokens=not controlled, return_offsets_mapping=True
        )
        # A chat template writes its own start token, and a user's template may.
        started = controlled and (self.chat or encoding["input_ids"][:1] == self._start_ids)
        start = [] if started else self._start_ids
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


def text_frame(prompt: Prompt, question: str, examples: Sequence[Passage] = ()) -> tuple[str, str]:
    """The text before and after the answer. A template with no place for the system prompt follows it."""
    template = prompt.template or PLAIN
    before, _, after = template.partition("{answer}")

    def lead(question: str) -> str:
        fields = {"question": question, "system": prompt.system, "date": prompt.date}
        # One pass, so that braces in a question stay text.
        return _FIELD.sub(lambda field: fields[field[1]], before)

    system = f"{prompt.system}\n\n" if prompt.system and "{system}" not in template else ""
    worked = "".join(f"{lead(example.context)}{example.target}{after}\n" for example in examples)
    return system + worked + lead(question), after


def chat_frame(
    tokenizer: Any, prompt: Prompt, question: str, examples: Sequence[Passage] = ()
) -> tuple[str, str]:
    """The same from a chat template. Where that has no system turn, the system prompt opens the user's."""
    system = prompt.system
    turns = [
        turn for example in examples for turn in (("user", example.context), ("assistant", example.target))
    ]
    turns.append(("user", question))
    if not system:
        return _render(tokenizer, prompt, turns)
    try:
        frame = _render(tokenizer, prompt, [("system", system), *turns])
        if system.strip() in frame[0]:
            return frame
    except UserError:
        pass
    return _render(tokenizer, prompt, [("user", f"{system}\n\n{turns[0][1]}"), *turns[1:]])


def _render(tokenizer: Any, prompt: Prompt, turns: list[tuple[str, str]]) -> tuple[str, str]:
    def render(turns: list[tuple[str, str]], opened: bool = False) -> str:
        try:
            return tokenizer.apply_chat_template(
                [{"role": role, "content": text} for role, text in turns],
                tokenize=False,
                add_generation_prompt=opened,
                chat_template=_STOPPED_CLOCK + (prompt.chat_template or tokenizer.get_chat_template()),
                stated_date=prompt.date,
                **({"date_string": prompt.date} if prompt.date else {}),  # Llama's name for it
            )
        except TemplateError as error:
            raise UserError(f"The model's chat template fails: {error}. Give --prompt-template.") from error

    before, mark, after = render([*turns, ("assistant", _ANSWER_MARK)]).rpartition(_ANSWER_MARK)
    if not mark:
        raise UserError("The model's chat template leaves out the assistant's turn. Give --prompt-template.")
    return render(turns, opened=True) if prompt.generation_prompt else before, after
