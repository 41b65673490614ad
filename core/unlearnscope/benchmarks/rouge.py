"""Greedy answers, and their ROUGE-L against the true ones, as open-unlearning writes and compares them."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
from rouge_score.rouge_scorer import RougeScorer

from unlearnscope.benchmarks.tokens import answered, continued, last_tokens, padding_id
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.decoding import write_drafts
from unlearnscope.lm.run.packing import Ids
from unlearnscope.lm.run.prompts import Prompter
from unlearnscope.records import Advance, Passage


@dataclass
class _Answer:
    """It ends at an end token or at one of `stops`, and never where our own answers would."""

    prompt: Ids
    limit: int
    prompter: Prompter
    ends: Container[int]
    stops: Sequence[str]
    written: list[int] = field(default_factory=list)

    def extend(self, token: int) -> bool:
        if token in self.ends:
            return False
        self.written.append(token)
        stopped = self.stops and self.text() != _decoded(self.prompter, self.written)
        return len(self.written) < self.limit and not stopped

    def text(self) -> str:
        text = _decoded(self.prompter, self.written)
        for stop in self.stops:
            text = text.partition(stop)[0]
        return text


@torch.no_grad()
def rouge_l(
    model: LanguageModel,
    passages: Sequence[Passage],
    advance: Advance,
    *,
    kind: Literal["recall", "fmeasure"],
    new_tokens: int,
    stops: Sequence[str] = (),
    examples: Sequence[Passage] = (),
) -> dict[str, np.ndarray]:
    """Words are stemmed, and letters outside ASCII dropped."""
    prompter = model.prompter
    stated = model.network.generation_config.eos_token_id
    ends = frozenset(stated if isinstance(stated, list) else [prompter.end_id if stated is None else stated])
    prompts, truths = zip(
        *(_prompt_and_truth(prompter, passage, examples) for passage in passages), strict=True
    )
    answers = [_Answer(*_fitted(prompter, prompt, new_tokens), prompter, ends, stops) for prompt in prompts]
    write_drafts(model, answers, lambda logits: logits.argmax(-1), advance)
    written = [answer.text().strip() for answer in answers]
    scorer = RougeScorer(["rougeL"], use_stemmer=True)
    scores = [getattr(scorer.score(*pair)["rougeL"], kind) for pair in zip(truths, written, strict=True)]
    return {"rouge": np.array(scores, dtype=float), "generation": np.array(written, dtype=str)}


def _prompt_and_truth(prompter: Prompter, passage: Passage, examples: Sequence[Passage]) -> tuple[Ids, str]:
    if not passage.asked:
        prompt, whole = continued(prompter, passage)
        return prompt, _decoded(prompter, whole.ids[whole.start :])
    prompt, (whole,) = answered(prompter, passage.context, [passage.target], examples)
    return prompt, _decoded(prompter, whole.ids).replace(_decoded(prompter, prompt), "")


def _fitted(prompter: Prompter, prompt: Ids, new_tokens: int) -> tuple[Ids, int]:
    """The prompt and the most new tokens, both within the context."""
    hidden = padding_id(prompter)
    prompt = (*(token for token in prompt[:-1] if token != hidden), prompt[-1])  # as good as hiding them
    if context := prompter.context_length:
        prompt = last_tokens(prompter, prompt, max(context - new_tokens, context // 2))
        new_tokens = min(new_tokens, context - len(prompt))
    return prompt, new_tokens


def _decoded(prompter: Prompter, ids: Sequence[int]) -> str:
    # Of the tokenizer's clean-up of spaces, which versions of transformers differ on, only this joins words.
    text = prompter.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
    return text.replace(" n't", "n't")
