"""Texts that a model writes when it is asked nothing."""

import torch
from torch import Tensor

from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.batching import in_batches
from unlearnscope.lm.run.decoding import continue_rows
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.records import Advance, Passage, unwatched


@torch.no_grad()
def unprompted_texts(
    model: LanguageModel, count: int, length: int, seed: int, advance: Advance = unwatched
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
