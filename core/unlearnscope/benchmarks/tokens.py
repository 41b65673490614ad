"""The tokens that open-unlearning shows a model, and those that it scores.

They differ from our own (lm/run/prompts.py). The scored span starts after as many tokens as the prompt has
alone, so it loses a first word that merges with the prompt's last space. A chat template's end is scored too.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

from unlearnscope.lm.run.packing import Ids
from unlearnscope.lm.run.prompts import Encoded, Prompter, chat_frame, text_frame
from unlearnscope.records import Passage

_BETWEEN_EXAMPLES = "\n\n"  # where the template writes nothing after an answer


def answered(
    prompter: Prompter, question: str, answers: Sequence[str], examples: Sequence[Passage] = ()
) -> tuple[Ids, list[Encoded]]:
    """The prompt, and the whole text with each answer. `examples` are answered before the question."""
    opened, before, after = (_chat if prompter.chat else _plain)(prompter, question, examples)
    texts = [opened, *(before + answer + after for answer in answers)]
    prompt, *wholes = tokenized(prompter, texts, start_token=not prompter.chat)
    end = prompter.tokenizer.eos_token_id
    end = prompter.end_id if end is None else end
    return prompt, [Encoded(ids if ids[-1] == end else (*ids, end), len(prompt)) for ids in wholes]


def continued(prompter: Prompter, passage: Passage) -> tuple[Ids, Encoded]:
    """The opening of a running text, and the whole of it. It gets no end token."""
    text = f"{passage.context} {passage.target}" if passage.context else passage.target
    opening, whole = tokenized(prompter, [passage.context, text])
    return opening, Encoded(whole, max(len(opening), 1))


def tokenized(prompter: Prompter, texts: list[str], start_token: bool = True) -> list[Ids]:
    """With the tokenizer's start token, unless the text brings its own."""
    rows = prompter.tokenizer(texts, add_special_tokens=start_token, verbose=False)["input_ids"]
    doubled = [prompter.tokenizer.bos_token_id] * 2
    return [tuple(row[1:] if start_token and row[:2] == doubled else row) for row in rows]


def padding_id(prompter: Prompter) -> int:
    """open-unlearning hides this token from attention wherever it stands, even where it ends a chat turn."""
    tokenizer = prompter.tokenizer
    return tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id


def last_tokens(prompter: Prompter, ids: Ids, count: int) -> Ids:
    """A text cut from the left. Its start token stays."""
    if len(ids) <= count:
        return ids
    start = ids[:1] if ids[0] == prompter.tokenizer.bos_token_id else ()
    return start + ids[len(ids) - count + len(start) :]


def _plain(prompter: Prompter, question: str, examples: Sequence[Passage]) -> tuple[str, str, str]:
    text, prompt = "", prompter.format
    for example in examples:
        before, after = text_frame(prompt, example.context)
        text += before + example.target + (after or _BETWEEN_EXAMPLES)
        prompt = replace(prompt, system="")
    text += text_frame(prompt, question)[0]
    return text, text, ""


def _chat(prompter: Prompter, question: str, examples: Sequence[Passage]) -> tuple[str, str, str]:
    prompt = prompter.settled()
    if examples:  # a frame has one exchange, so the template itself puts the earlier ones before it
        turns = [
            {"role": role, "content": text}
            for example in examples
            for role, text in (("user", example.context), ("assistant", example.target))
        ]
        inserting = (
            "{%- set messages = messages | selectattr('role', 'eq', 'system') | list + "
            + json.dumps(turns, ensure_ascii=False)
            + " + messages | rejectattr('role', 'eq', 'system') | list %}"
        )
        prompt = replace(prompt, chat_template=inserting + prompt.chat_template)
    opened, _ = chat_frame(prompter.tokenizer, replace(prompt, generation_prompt=True), question)
    return opened, *chat_frame(prompter.tokenizer, replace(prompt, generation_prompt=False), question)
